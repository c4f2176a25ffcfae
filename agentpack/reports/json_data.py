"""The members that `inspect` and `diff` give with `--json`."""

from dataclasses import asdict
from pathlib import Path

from agentpack.authority.diff import Diff
from agentpack.authority.snapshot import Snapshot
from agentpack.core.jsondata import JsonObject
from agentpack.reports.viewing import SourceSnapshot


def snapshot_json(target: str, snapshot: Snapshot) -> JsonObject:
    verdict = snapshot.verdict
    data: JsonObject = {
        "verified": verdict.verified,
        "reason": verdict.reason or None,
        "signers": [asdict(signer) for signer in verdict.signers],
        "approvers": [asdict(approver) for approver in verdict.approvers],
        "bundle": target if snapshot.reference is None and Path(target).is_file() else None,
        "digest": snapshot.digest,
        "contentDigest": snapshot.record.facts.lock.digest,
    }
    if snapshot.reference:
        data["reference"] = snapshot.reference
    if isinstance(snapshot, SourceSnapshot):
        origin = snapshot.origin
        data["origin"] = {"location": origin.location, "commit": origin.commit, "tag": origin.tag, "path": origin.path}
    return data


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
