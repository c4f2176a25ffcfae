"""What changed between two releases, authority first."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass

from agentpack.authority.changes import Change, Comparison, describe, from_to, same
from agentpack.authority.code import Side, changed_paths, compare_code, owner
from agentpack.authority.grants import compare_hooks, compare_servers, compare_settings
from agentpack.authority.requests import compare_requests
from agentpack.authority.snapshot import Snapshot
from agentpack.bundle.claims import Parts
from agentpack.bundle.record import Record
from agentpack.core.findings import Finding, warning
from agentpack.core.jsondata import JsonObject, dig, pick, without_none
from agentpack.core.limits import MIB
from agentpack.core.secrets import redact
from agentpack.core.text import counted
from agentpack.manifests.claims import stage_name

_EFFECT_ORDER = ("widened", "narrowed", "neutral")
# difflib takes quadratic time at worst.
_LONGEST_PATCHED_FILE, _PATCHED_LINES, _PATCHED_BYTES = 4000, 100_000, 4 * MIB
_NO_PATCH = "(no text diff: it is binary or too large, or only its mode or line ends changed)"


@dataclass(frozen=True)
class Diff:
    """`changes` has what widened first, then what narrowed, then the rest. `patches` are unified diffs by path."""

    changes: tuple[Change, ...]
    patches: dict[str, str]
    findings: tuple[Finding, ...]

    @property
    def widened(self) -> bool:
        return any(change.effect == "widened" for change in self.changes)


def compare(old: Snapshot, new: Snapshot) -> Diff:
    before, after = _side(old), _side(new)
    paths = changed_paths(before, after)
    changes = [
        *compare_requests(old.record.facts, new.record.facts),
        *compare_servers(before.inventory, after.inventory),
        *compare_hooks(before.inventory, after.inventory),
        *compare_settings(before.inventory, after.inventory),
        *compare_code(before, after, paths),
        *_models(old.parts, new.parts),
        *_descriptor(before, after),
        *_components(old.parts, new.parts),
        *_release(old.record, new.record),
        *_files(paths),
    ]
    local = old.local_paths | new.local_paths
    changes = [_without_local_text(change, local) for change in changes]
    changes.sort(key=lambda change: _EFFECT_ORDER.index(change.effect))
    shown = [path for path in paths if local.isdisjoint(side.contents.tree.resolve(path) for side in (before, after))]
    return Diff(tuple(changes), _patches(before, after, shown), tuple(_flags(old, new)))


def _without_local_text(change: Change, local_paths: frozenset[str]) -> Change:
    source = next((path for path in local_paths if path in change.detail), None)
    if source is None or change.area == "files":
        return change
    return Change(change.effect, change.area, source, "this file is the operator's own, so it is not shown")


def _side(snapshot: Snapshot) -> Side:
    if snapshot.contents is None or snapshot.inventory is None:
        raise ValueError("a diff needs the files, not the record alone")
    return Side(snapshot.contents, snapshot.inventory)


def _models(old: Parts, new: Parts) -> Iterator[Change]:
    for model in sorted(set(old.models) ^ set(new.models)):
        yield Change("neutral", "models", model, "added" if model in new.models else "removed")


def _descriptor(old: Side, new: Side) -> Iterator[Change]:
    before, after = (side.contents.descriptor for side in (old, new))
    if before is None or after is None:
        if before is not after:
            yield Change("neutral", "descriptor", "descriptor", "added" if after else "removed")
        return
    for step in Comparison({}).steps((), before.data, after.data):
        # A subject never changes, so another one is another agent.
        is_other_agent = step.path == ("subject", "id") and "subject" in before.data
        if step.path[0] != "signatures":
            yield Change("widened" if is_other_agent else "neutral", "descriptor", " ".join(step.path), step.detail)


def _components(old: Parts, new: Parts) -> Iterator[Change]:
    before, after = (
        {(item.type, item.path, item.name): item.digest for item in side.components} for side in (old, new)
    )
    for key in sorted(before | after):
        kind, path, name = key
        if key not in before:
            yield Change("neutral", "components", name, f"{kind} added: {path}")
        elif key not in after:
            yield Change("neutral", "components", name, f"{kind} removed: {path}")
        elif before[key] != after[key]:
            yield Change("neutral", "components", name, f"{kind} changed: {path}")


def _release(old: Record, new: Record) -> Iterator[Change]:
    def summary(record: Record) -> JsonObject:
        framework = record.facts.framework
        return pick(record.facts.application._asdict(), "id", "name", "version", "publisher", "license") | {
            "framework": without_none(framework._asdict()) if framework else None,
            "stage": stage_name(record.claims.stage),
            **{f"evaluation {suite.path}": suite.result for suite in record.claims.evaluations},
        }

    before, after = summary(old), summary(new)
    for member in before | after:
        if not same(before.get(member), after.get(member)):
            # Another framework reads other settings, and enforces other limits.
            is_other_framework = member == "framework" and dig(before, member, "name") != dig(after, member, "name")
            detail = from_to(before.get(member), after.get(member))
            yield Change("widened" if is_other_framework else "neutral", "release", member, detail)


def _files(paths: list[str]) -> Iterator[Change]:
    if paths:
        yield Change("neutral", "files", counted(len(paths), "file"), describe(paths))


def _patches(old: Side, new: Side, paths: list[str]) -> dict[str, str]:
    readable = ("instructions", "agent-skill", "subagent")
    components = old.paths_of(*readable) | new.paths_of(*readable)
    patches, lines_left, bytes_left = {}, _PATCHED_LINES, _PATCHED_BYTES
    for path in paths:
        # A file that is also reached through a link is shown once.
        is_alias = all(path not in side.contents.lock.files or path in side.contents.lock.links for side in (old, new))
        real = new.contents.tree.resolve(path)
        if not owner(path, components) or (is_alias and real != path and real in patches):
            continue
        patches[path] = _NO_PATCH
        size = sum(side.entries[path].size for side in (old, new) if path in side.entries)
        if size > min(bytes_left, _PATCHED_BYTES // 4):
            continue
        before, after = (side.inventory.files.text(path) if path in side.entries else "" for side in (old, new))
        length = max(before.count("\n"), after.count("\n"))
        if "\0" in before + after or length > min(lines_left, _LONGEST_PATCHED_FILE) or before == after:
            continue
        lines_left, bytes_left = lines_left - length, bytes_left - size
        lines = [redact(text).removesuffix("\n").split("\n") if text else [] for text in (before, after)]
        patches[path] = "\n".join(difflib.unified_diff(lines[0], lines[1], f"old/{path}", f"new/{path}", lineterm=""))
    return patches


def _flags(old: Snapshot, new: Snapshot) -> Iterator[Finding]:
    before, after = (dig(side.record.facts.requests, "workspace", "layoutVersion") for side in (old, new))
    migrations = [{item.digest for item in side.parts.components if item.type == "migration"} for side in (old, new)]
    if (before or 1) != (after or 1) and not migrations[1] - migrations[0]:
        message = f"workspace.layoutVersion changes ({from_to(before, after)}), but no migration comes with it"
        yield warning("migration-missing", message, hint="add one under migrations/, or existing workspaces may break")
    if old.record.facts.application.id != new.record.facts.application.id:
        yield warning("other-application", "these are two different applications")
