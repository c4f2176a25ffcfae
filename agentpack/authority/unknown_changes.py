"""Compares what nobody can explain. Any change of it is widened, its removal too."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from agentpack.authority.changes import LOADED_AREA, Change, verb_for
from agentpack.authority.grant_changes import is_guard
from agentpack.authority.release_files import ReleaseFiles
from agentpack.authority.values import describe, differences, masked_at, summarise
from agentpack.core.errors import CheckFailed
from agentpack.core.jsondata import Pointer
from agentpack.frameworks.grants import Unknown

_Key = tuple[str, Pointer]


def compare_unknowns(
    old: Iterable[Unknown], new: Iterable[Unknown], changed: Collection[str], still_read: Collection[str]
) -> Iterator[Change]:
    """`still_read` are the files that the new release holds in a form that was read."""
    before, after = _by_place(old), _by_place(new)
    for key in before | after:
        was, now = before.get(key, []), after.get(key, [])
        unknown = (now or was)[0]
        is_mended = unknown.source in still_read or not unknown.could_grant
        if not now and is_mended and all(item.is_safe_to_remove for item in was):
            continue
        area = LOADED_AREA if any(item.is_loaded for item in (*was, *now)) else "files"
        if not unknown.pointer:
            if unknown.source in changed or not (was and now):
                yield Change("widened", area, unknown.source, describe(unknown.reason), "unknown", unknown.source)
            continue
        old_value, new_value = _value(was), _value(now)
        # The order of keys may matter, and so may a null.
        if was and now and repr(old_value) == repr(new_value):
            continue
        found = list(differences(old_value, new_value, unknown.pointer))
        is_nested = any(item.pointer != unknown.pointer for item in found)
        detail = summarise(found, named=is_nested) or "restated"
        if unknown.could_grant or unknown.member.startswith("("):
            detail = verb_for(bool(was), bool(now))
        yield Change(
            "widened",
            area,
            describe(unknown.member),
            f"{detail}; {unknown.reason}",
            "unknown",
            unknown.source,
            old=masked_at(unknown.pointer, old_value),
            new=masked_at(unknown.pointer, new_value),
        )


def compare_strictness(old: ReleaseFiles, new: ReleaseFiles, changed: Collection[str]) -> Iterator[Change]:
    """agentpack reads comments and trailing commas. A tool that does not would drop the file, and the guards in it."""
    guards = {grant.source for grant in new.granted.grants if is_guard(grant)}
    for path in sorted(guards.intersection(changed)):
        if path.lower().endswith(".json") and path in old.files and _is_strict(old, path) and not _is_strict(new, path):
            detail = "it is no longer plain JSON, so a tool may ignore it and the limits in it"
            yield Change("widened", LOADED_AREA, path, detail, "unknown", path)


def _by_place(unknowns: Iterable[Unknown]) -> dict[_Key, list[Unknown]]:
    groups: dict[_Key, list[Unknown]] = defaultdict(list)
    for unknown in unknowns:
        groups[unknown.source, unknown.pointer].append(unknown)
    return groups


def _value(unknowns: list[Unknown]) -> object:
    values = [unknown.value for unknown in unknowns]
    return values[0] if len(values) == 1 else values or None


def _is_strict(side: ReleaseFiles, path: str) -> bool:
    try:
        json.loads(side.tree.read(path).decode("utf-8-sig"))
    except (ValueError, CheckFailed):
        return False
    return True
