"""What changed between two releases, authority first. Only what is proven harmless is not widened."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from agentpack.authority.changes import Change, stops_at, urgency
from agentpack.authority.file_changes import compare_files
from agentpack.authority.grant_changes import compare_grants, compare_loads
from agentpack.authority.release_changes import (
    compare_components,
    compare_descriptors,
    compare_identity,
    compare_models,
    upgrade_warnings,
)
from agentpack.authority.release_files import ReleaseFiles, changed_paths
from agentpack.authority.request_changes import compare_manifests
from agentpack.authority.snapshot import NOT_SHOWN, Snapshot
from agentpack.authority.unknown_changes import compare_strictness, compare_unknowns
from agentpack.core.about import DESCRIPTOR_PATH
from agentpack.core.findings import Finding
from agentpack.frameworks.grants import Unknown


@dataclass(frozen=True)
class Diff:
    """`changes` has what widened first, then what narrowed, then the rest. `patches` are unified diffs by path."""

    changes: tuple[Change, ...]
    patches: dict[str, str]
    findings: tuple[Finding, ...]

    @property
    def widened(self) -> bool:
        """Whether anything changed but narrowed grants, formatting and what a manifest says about its package."""
        return any(stops_at(change, "widened") for change in self.changes)

    @property
    def widened_grants(self) -> bool:
        """Whether a grant widened, a cue was added, or automatic code or anything unknown that is loaded changed."""
        return any(stops_at(change, "grants") for change in self.changes)


def compare(old: Snapshot, new: Snapshot) -> Diff:
    """Without patches: whoever shows them works them out."""
    before, after = ReleaseFiles(old), ReleaseFiles(new)
    paths = changed_paths(before, after)
    changed = set(paths)
    changes = [
        *compare_manifests(before, after),
        *compare_grants(before, after),
        *compare_loads(before, after, changed),
        *compare_unknowns(_baseline_unknowns(before), after.granted.unknowns, changed, after.granted.read_paths),
        *compare_strictness(before, after, changed),
        *_as_a_whole(old, new, before, after),
    ]
    changes = list(compare_files(before, after, paths, changes))
    local = _with_links_to(old.local_paths, before) | _with_links_to(new.local_paths, after)
    changes = [_without_text(change) if change.path in local else change for change in changes]
    if old.is_nothing:
        return Diff(tuple(sorted(map(_in_a_first_release, changes), key=urgency)), {}, ())
    return Diff(tuple(sorted(changes, key=urgency)), {}, tuple(upgrade_warnings(old, new)))


def _in_a_first_release(change: Change) -> Change:
    """Whoever installs a package wants its prose. And it may state limits, but it cannot do less than nothing."""
    is_plain_prose = change.kind in ("instructions", "content") and not change.cues
    if is_plain_prose or change.effect == "narrowed":
        return replace(change, effect="neutral")
    return change


def _as_a_whole(old: Snapshot, new: Snapshot, before: ReleaseFiles, after: ReleaseFiles) -> Iterator[Change]:
    # Models and names could come from the operator's own files.
    may_quote = not old.local_paths and not new.local_paths
    if may_quote:
        yield from compare_models(old.parts, new.parts)
    yield from compare_descriptors(before.contents, after.contents)
    if may_quote:
        yield from compare_components(old.parts, new.parts)
    yield from compare_identity(old.record, new.record)


def _baseline_unknowns(side: ReleaseFiles) -> list[Unknown]:
    """An operator may have edited the installed manifest. The record still says what it asked for."""
    own = (side.contents.record.facts.manifest.path, DESCRIPTOR_PATH)
    return [unknown for unknown in side.granted.unknowns if unknown.pointer or unknown.source not in own]


def _with_links_to(paths: frozenset[str], side: ReleaseFiles) -> set[str]:
    return {path for path, file in side.files.items() if file.real_path in paths} if paths else set()


def _without_text(change: Change) -> Change:
    cues = tuple(replace(cue, text=NOT_SHOWN) for cue in change.cues)
    return replace(change, subject=str(change.path), detail=NOT_SHOWN, old=None, new=None, cues=cues)
