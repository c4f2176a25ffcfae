"""What stops one release from taking the place of another: its application, its version and its authority."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from agentpack.authority.changes import Change, stops_at
from agentpack.authority.diff import Diff, compare
from agentpack.authority.snapshot import Snapshot, Verdict, nothing_like
from agentpack.bundle.contents import Contents, open_tree
from agentpack.bundle.folder import Folder
from agentpack.bundle.record import parse_record
from agentpack.core.about import LOCK_PATH
from agentpack.core.context import Context
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import Finding, Summary, error, info, summarised, warning
from agentpack.core.text import counted
from agentpack.core.tree import Tree
from agentpack.core.versions import is_older
from agentpack.manifests.descriptor import load_descriptor
from agentpack.manifests.formats import load_manifest
from agentpack.manifests.model import Manifest
from agentpack.reports.summary import refusal_lines
from agentpack.trust.policy_file import UpgradeLevel
from agentpack.trust.verification import read_lock


class Consent(NamedTuple):
    """What the operator has agreed to."""

    allow_downgrade: bool = False
    accept_authority: bool = False
    backup_conflicts: bool = False
    # What the policy says of the release's signers.
    level: UpgradeLevel = "widened"
    # The reviewers who approved the new release.
    approvers: tuple[str, ...] = ()


def read_installed(path: Path) -> Contents:
    """The release as it was unpacked. A file that was edited since cannot be read, so it vouches for nothing."""
    folder = Folder(path, Context())
    record = parse_record(folder.read_record())
    try:
        lock_bytes, lock = read_lock(folder, record)
    except CheckFailed:
        message = "this is not the lock that was unpacked, so your files cannot be told from the release's"
        raise CheckFailed.of(
            "lock-mismatch", message, path=str(path / LOCK_PATH), hint="unpack into a new folder"
        ) from None
    tree = open_tree(lock, folder.read_file, folder.read_head)
    manifest = Manifest(record.facts.manifest.format, record.facts.manifest.path, {}, {})
    descriptor = None
    with suppress(CheckFailed):
        manifest, descriptor = load_manifest(tree), load_descriptor(tree)
    return Contents(record, lock, lock_bytes, tree, manifest, descriptor)


def check_upgrade(old: Contents, new: Contents, consent: Consent) -> Iterator[Finding]:
    """An error for each thing that the operator has not agreed to, and a warning for each that they have."""
    before, after = old.record.facts.application, new.record.facts.application
    if before.id != after.id:
        message = f"this folder holds {before}, not {after.id}"
        raise CheckFailed.of("other-application", message, hint="unpack into another folder")
    yield from _check_version(before.version, after.version, consent)
    yield from _check_authority(_readable_again(old, new), new, consent)


def check_first_install(new: Contents, consent: Consent) -> Iterator[Finding]:
    """Whoever names a release and an empty folder wants all of it. Only a cue is worth stopping for."""
    after = Snapshot(Verdict(False), new.record, contents=new)
    before = nothing_like(after)
    cued = tuple(change for change in compare(before, after).changes if change.cues)
    if cued and consent.approvers:
        yield passed_by_approval(cued, consent.approvers)
    elif cued:
        lines = refusal_lines(before, after, Diff(cued, {}, ()))
        yield from _widening(cued, lines, consent, "inspect")


def _readable_again(old: Contents, new: Contents) -> Contents:
    """A file that the two releases share is read from the new one, whatever the operator has done to their copy."""

    def holder(path: str) -> Tree:
        return new.tree if old.lock.files[path] == new.lock.files.get(path) else old.tree

    tree = Tree(
        old.tree.files, old.tree.links, lambda path: holder(path).read(path), lambda path: holder(path).head(path)
    )
    return old._replace(tree=tree)


def _check_version(installed: str, offered: str, consent: Consent) -> Iterator[Finding]:
    older = is_older(offered, than=installed)
    if offered == installed or older is False:
        return
    relation = "is older than" if older else "cannot be shown to be newer than"
    message = f"{offered} {relation} the installed {installed}"
    if consent.allow_downgrade:
        yield warning("downgrade", message)
    else:
        yield error("downgrade", message, hint="pass --allow-downgrade")


def _check_authority(old: Contents, new: Contents, consent: Consent) -> Iterator[Finding]:
    before, after = (Snapshot(Verdict(False), side.record, contents=side) for side in (old, new))
    diff = compare(before, after)
    yield from diff.findings
    widened = [change for change in diff.changes if stops_at(change, consent.level)]
    yield from passed_by_level(diff, consent.level)
    if widened and consent.approvers:
        yield passed_by_approval(widened, consent.approvers)
    elif widened:
        yield from _widening(widened, refusal_lines(before, after, diff), consent, "diff")


def passed_by_level(diff: Diff, level: UpgradeLevel) -> Iterator[Finding]:
    passed = sum(stops_at(change, "widened") and not stops_at(change, level) for change in diff.changes)
    if passed:
        message = f'the signers have upgrades = "grants", which lets {counted(passed, "widening change")} pass'
        yield warning("upgrade-level", message, hint="`agentpack diff` shows every change")


def passed_by_approval(changes: Sequence[Change], approvers: Sequence[str]) -> Finding:
    names = " and ".join(f'"{name}"' for name in approvers)
    return info("approved", f"the approval of {names} lets {counted(len(changes), 'widening change')} pass")


def in_words(change: Change) -> str:
    place = "" if change.path in (None, change.subject) else f" ({change.path})"
    cues = "".join(f"; {cue.name} on line {cue.line}: {cue.text}" for cue in change.cues)
    return f"{change.area}: {change.subject}: {change.detail}{place}{cues}"


def _widening(
    changes: Sequence[Change], summary_lines: tuple[str, ...], consent: Consent, command: str
) -> list[Finding]:
    """A finding for each change. A terminal shows the summary in their place."""
    messages = [in_words(change) for change in changes]
    amount = counted(len(changes), "widening change")
    if consent.accept_authority:
        findings = [warning("authority-widened", message) for message in messages]
        in_all = warning("authority-widened", f"--accept-authority accepts {amount}")
    else:
        hint = f"review this with `agentpack {command}`, then pass --accept-authority"
        findings = [error("authority-widened", message) for message in messages]
        findings[-1] = replace(findings[-1], hint=hint)
        in_all = error("authority-widened", f"this needs your consent to {amount}", hint=hint)
    return summarised(findings, Summary(summary_lines, in_all))
