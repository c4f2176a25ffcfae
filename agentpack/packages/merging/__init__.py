"""Finishes a merge or a rebase: resolves git's conflicts where the branches changed different packages.

Each package, entry and ignore line is merged on its own. The rest of a file is the user's, and git merges it.
"""

import tomllib
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TypeVar

from agentpack.core.about import PACKAGE_LOCK_PATH, SETTINGS_PATH
from agentpack.core.errors import CheckFailed, disk_errors, raise_on_errors
from agentpack.core.findings import Finding, info
from agentpack.core.jsondata import texts_in
from agentpack.frameworks.placing import settings_places
from agentpack.packages.editing import is_blank, read_entries, read_entry, remove_entry, set_entry
from agentpack.packages.editing.editor import Key, dotted
from agentpack.packages.lock import LockedPackage, lock_bytes, parse_lock
from agentpack.packages.lock_history import lock_at
from agentpack.packages.merging.conflicts import Conflict, Sides, merge_lines, open_conflicts
from agentpack.packages.ownership import entries_in
from agentpack.packages.receipt import IGNORE_BLOCK
from agentpack.packages.scope import Scope
from agentpack.packages.team_files import read_if_there, save

# The commits whose locks say which entries are agentpack's, whatever kind of merge is under way.
_HEADS = ("HEAD", "MERGE_HEAD", "REBASE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")
_Name = TypeVar("_Name")
_Value = TypeVar("_Value")
_Entries = Mapping[Key, object]


@disk_errors()
def finish_merge(scope: Scope, *, may_change_lock: bool) -> list[Finding]:
    """Resolves every conflict in agentpack's files, or raises and changes none. Adding them is left to the user."""
    if scope.is_user:
        return []
    names = _files(scope)
    conflicts = open_conflicts(scope.root, names)
    if not conflicts or (scope.lock_file in conflicts and not may_change_lock):
        return []
    packages = _packages_involved(scope, conflicts.get(scope.lock_file))
    resolved: dict[Path, bytes | None] = {}
    refusals: list[Finding] = []
    for real, conflict in conflicts.items():
        file = names[real]
        read = partial(_our_entries, scope, file, packages)
        try:
            if file == PACKAGE_LOCK_PATH:
                resolved[real] = _with_line_ends(_merged_lock(conflict), conflict)
            elif file == SETTINGS_PATH or any(map(read, conflict.sides)):
                resolved[real] = _with_line_ends(_merged_file(file, conflict, read), conflict)
        except CheckFailed as failure:
            refusals += failure.findings
    raise_on_errors(refusals)
    # The lock comes last: should this be killed, its conflict still stops every other command.
    for real in sorted(resolved, key=lambda real: real == scope.lock_file):
        save(real, resolved[real])
    hint = "`git add` it, and go on with the merge or rebase"
    return [info("merge-resolved", "git's conflict is resolved", path=names[real], hint=hint) for real in resolved]


def _files(scope: Scope) -> dict[Path, str]:
    """By where each really lies. One behind a link that leaves the project is not git's."""
    files = {}
    for file in (*sorted(settings_places(is_user=False)), IGNORE_BLOCK.file, SETTINGS_PATH, PACKAGE_LOCK_PATH):
        try:
            files[scope.locate(file)] = file
        except CheckFailed:
            continue
    return files


def _packages_involved(scope: Scope, conflict: Conflict | None) -> list[LockedPackage]:
    contents = conflict.sides if conflict else [read_if_there(scope.lock_file)]
    return [
        package
        for lock in (*map(_lock_in, contents), *(lock_at(scope, head) for head in _HEADS))
        for package in lock.values()
    ]


def _lock_in(content: bytes | None) -> dict[str, LockedPackage]:
    return {} if content is None else parse_lock(PACKAGE_LOCK_PATH, content)


def _our_entries(scope: Scope, file: str, packages: Collection[LockedPackage], content: bytes | None) -> _Entries:
    if file == SETTINGS_PATH:
        return read_entries(file, content, ("packages",))
    if file == IGNORE_BLOCK.file:
        block = read_entry(file, content, IGNORE_BLOCK.parts)
        return {} if block is None else {IGNORE_BLOCK.parts: block}
    places = settings_places(is_user=False)
    claims = [claim for package in packages for claim in package.settings or ()]
    names = {
        name
        for name in {claim.key.file for claim in claims} & places.keys()
        if scope.locate(name) == scope.locate(file)
    }
    claimed = {claim.key.parts for claim in claims if claim.key.file in names}
    entries = entries_in(file, content, {parent for name in {file, *names} for parent in places[name]})
    # A version 1 lock does not say which are ours. Merging the user's entries in the same way loses nothing.
    takes_all = any(package.settings is None for package in packages)
    return {key.parts: value for key, value in entries.items() if takes_all or key.parts in claimed}


def _merged_lock(conflict: Conflict) -> bytes | None:
    _require_unedited(PACKAGE_LOCK_PATH, conflict)
    sides: Sides[Mapping[str, LockedPackage]] = Sides(*map(_lock_in, conflict.sides))
    packages = _merged(PACKAGE_LOCK_PATH, sides, lambda name: f'the package "{name}"')
    return lock_bytes(packages) if packages else None


def _merged_file(file: str, conflict: Conflict, read: Callable[[bytes | None], _Entries]) -> bytes | None:
    _require_unedited(file, conflict)
    sides = Sides(*map(read, conflict.sides))
    entries = _merged_block(sides) if file == IGNORE_BLOCK.file else _merged(file, sides, dotted)
    changed = [
        key for key in _names_in(sides) if not sides.base.get(key) == sides.ours.get(key) == sides.theirs.get(key)
    ]
    # With our part of every side made alike, only the user's changes are left.
    common = {key: entries.get(key) if all(key in side for side in sides) else None for key in changed}
    rest = Sides(*(_with_entries(file, side, common) for side in conflict.sides))
    if _is_same(file, rest.theirs, rest.base) or _is_same(file, rest.theirs, rest.ours):
        start = conflict.sides.ours
    elif _is_same(file, rest.ours, rest.base):
        start = conflict.sides.theirs
    else:
        start = merge_lines(rest, keeps_both=file == SETTINGS_PATH and _differ_in_comments(rest))
        if start is None:
            raise _refusal(file, "both branches changed lines here that are not agentpack's")
    result = _with_entries(file, start, {key: entries.get(key) for key in changed})
    was_deleted = None in (conflict.sides.ours, conflict.sides.theirs)
    return None if was_deleted and _is_empty(file, result) else result


def _merged(file: str, sides: Sides[Mapping[_Name, _Value]], named: Callable[[_Name], str]) -> dict[_Name, _Value]:
    merged = {}
    for name in _names_in(sides):
        base, ours, theirs = (side.get(name) for side in sides)
        if ours != theirs and base not in (ours, theirs):
            raise _refusal(file, f"both branches changed {named(name)}")
        value = theirs if ours == base else ours
        if value is not None:
            merged[name] = value
    return merged


def _merged_block(sides: Sides[_Entries]) -> _Entries:
    lines = Sides(*(dict.fromkeys(texts_in(side.get(IGNORE_BLOCK.parts)), True) for side in sides))
    # Each package needs the store's line, so a branch that removed the block does not take it from the other's.
    shared = list(lines.base if all(lines) else ())
    merged = [
        line for line in _names_in(lines[1:]) if line not in shared or (line in lines.ours and line in lines.theirs)
    ]
    return {IGNORE_BLOCK.parts: merged} if merged else {}


def _names_in(sides: Iterable[Mapping[_Name, object]]) -> list[_Name]:
    return list(dict.fromkeys(name for side in sides for name in side))


def _with_entries(file: str, content: bytes | None, entries: Mapping[Key, object | None]) -> bytes | None:
    """`None` takes an entry out, with the parents that it leaves empty."""
    for key, value in entries.items():
        if value is not None and read_entry(file, content, key) != value:
            content = set_entry(file, content, key, value)
    for key, value in entries.items():
        if value is None and content is not None:
            content = remove_entry(file, content, key)
            for depth in reversed(range(1, len(key))):
                if read_entry(file, content, key[:depth]) in ({}, []):
                    content = remove_entry(file, content, key[:depth])
    return content


def _is_same(file: str, first: bytes | None, second: bytes | None) -> bool:
    return first == second or (_is_empty(file, first) and _is_empty(file, second))


def _is_empty(file: str, content: bytes | None) -> bool:
    return content is None or is_blank(file, content)


def _differ_in_comments(sides: Sides[bytes | None]) -> bool:
    base, ours, theirs = (tomllib.loads((side or b"").decode("utf-8-sig")) for side in sides)
    return base == ours == theirs


def _with_line_ends(content: bytes | None, conflict: Conflict) -> bytes | None:
    """Git may keep LF, and check out CRLF."""
    if content is not None and 0 < conflict.content.count(b"\r\n") == conflict.content.count(b"\n"):
        return content.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    return content


def _require_unedited(file: str, conflict: Conflict) -> None:
    if conflict.is_edited:
        hint = (
            f"finish resolving it, or undo your edit with `git checkout --merge {file}`; then run `agentpack install`"
        )
        raise CheckFailed.of("merge-conflict", "this file was edited after the merge", path=file, hint=hint)


def _refusal(file: str, message: str) -> CheckFailed:
    hint = "resolve this file by hand, then run `agentpack install`, which resolves the others"
    return CheckFailed.of("merge-conflict", message, path=file, hint=hint)
