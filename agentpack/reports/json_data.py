"""The members that `inspect` and `diff` give with `--json`."""

from dataclasses import asdict
from pathlib import Path

from agentpack.authority.diff import Diff
from agentpack.authority.snapshot import Snapshot
from agentpack.core.jsondata import JsonObject


def snapshot_json(target: str, snapshot: Snapshot) -> JsonObject:
    verdict = snapshot.verdict
    return {
        "verified": verdict.verified,
        "reason": verdict.reason or None,
        "signers": [asdict(signer) for signer in verdict.signers],
        "approvers": [asdict(approver) for approver in verdict.approvers],
        "bundle": target if snapshot.reference is None and Path(target).is_file() else None,
        "digest": snapshot.digest,
        "contentDigest": snapshot.record.facts.lock.digest,
    } | ({"reference": snapshot.reference} if snapshot.reference else {})


def side_json(target: str, snapshot: Snapshot) -> JsonObject:
    side = snapshot_json(target, snapshot) | {"application": snapshot.record.to_json()["application"]}
    if snapshot.is_nothing:
        return dict.fromkeys([*side, "reference"])
    return side


def diff_json(diff: Diff | None, old: JsonObject | None, new: JsonObject | None) -> JsonObject:
    """Without a diff nothing is known, so every member is null."""
    if diff is None:
        return dict.fromkeys(("widened", "widenedGrants", "old", "new", "changes", "patches"))
    return {
        "widened": diff.widened,
        "widenedGrants": diff.widened_grants,
        "old": old,
        "new": new,
        "changes": [asdict(change) for change in diff.changes],
        "patches": diff.patches,
    }
