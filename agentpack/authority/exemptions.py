"""The only ways in which a changed file passes the default level.

Both versions are parsed. The members that the grants' own comparison has judged are taken out, and so are those that
describe the package. The file passes if what is left is the same.
"""

import copy
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from agentpack.authority.descriptions import descriptive_members
from agentpack.authority.grant_changes import Pair
from agentpack.authority.release_files import ReleaseFiles
from agentpack.authority.roles import Roles
from agentpack.authority.values import same
from agentpack.core.documents import read_document
from agentpack.core.errors import CheckFailed
from agentpack.core.jsondata import Pointer, as_object, dig
from agentpack.frameworks.grants import Grant

_FRONTMATTER = re.compile(r"(?s)---[ \t]*\n(.*?\n)---[ \t]*(?:\n|\Z)(.*)")
# Where a manifest's top-level members can stand among its requests.
_PLACES_IN_REQUESTS = ((), ("authority",), ("environment",))
# A model reads a prompt's frontmatter too, so a narrower list of tools must not carry a sentence.
_MOST_NEW_WORDS = 6
_TAKEN_OUT = object()


@dataclass(frozen=True)
class _Parsed:
    data: Any
    # What is not parsed: a byte-order mark, and the text after frontmatter.
    rest: str
    # The part that `data` comes from.
    source: str


_ABSENT = _Parsed({}, "", "")


def is_exempt(path: str, old: ReleaseFiles, new: ReleaseFiles, grants: Sequence[Pair], roles: Roles) -> bool:
    """`grants` are this file's, and `roles` are those of the new release."""
    was, now = old.files.get(path), new.files.get(path)
    if was and now and (was.real_path, was.entry.executable) != (now.real_path, now.entry.executable):
        return False
    judged_before, judged_after = _judged_members(grants)
    if not (was and now) and not (judged_before or judged_after):
        return False
    before, after = _parse(old, path), _parse(new, path)
    if before is None or after is None or before.rest != after.rest:
        return False
    if not all(path in side.granted.read_paths for side in (old, new) if path in side.files):
        # Nobody knows what reads it, so the order of its keys may matter.
        return repr(before.data) == repr(after.data)
    if now and roles.kind(path) == "instructions" and _says_more(before.source, after.source):
        return False

    requests = list(_judged_requests(before.data, after.data, grants))
    judged_before += requests
    judged_after += requests
    if _is_same_without(before.data, judged_before, after.data, judged_after):
        return True
    if not was or (now and roles.is_named(path)):
        return False
    judged_before += descriptive_members(path, before.data) if now else [("$schema",), ("description",), ("version",)]
    judged_after += descriptive_members(path, after.data)
    return _is_same_without(before.data, judged_before, after.data, judged_after)


def _parse(side: ReleaseFiles, path: str) -> _Parsed | None:
    """`None` if there is any doubt about what a tool would make of it."""
    if path not in side.files:
        return _ABSENT
    suffix = path.rpartition(".")[2].lower()
    is_read = path in side.granted.read_paths
    if suffix not in (("json", "jsonc", "toml", "lock", "yaml", "yml", "md") if is_read else ("json",)):
        return None
    try:
        content = side.tree.read(path)
        # This reader holds the file to the limits, and finds repeated keys.
        document = read_document(path, content, "toml" if suffix == "lock" else suffix)
        text = content.decode().replace("\r\n", "\n")
        return None if document.findings else _strictly(text, suffix, document.data, is_read=is_read)
    except (CheckFailed, ValueError, yaml.YAMLError):
        return None


def _strictly(text: str, suffix: str, tolerant_reading: Any, *, is_read: bool) -> _Parsed | None:
    """YAML's tags and types count here, although the tolerant reader takes them for text."""
    mark = "\ufeff" if text.startswith("\ufeff") else ""
    text = text.removeprefix(mark)
    if suffix == "md":
        found = _FRONTMATTER.fullmatch(text)
        if found is None:
            return _Parsed({}, f"\n{mark}{text}", "")
        return _Parsed(yaml.safe_load(found[1]), f"\n{mark}{found[2]}", found[1])
    if suffix in ("yaml", "yml"):
        return _Parsed(yaml.safe_load(text), mark, text)
    if suffix in ("json", "jsonc") and not _is_plain_json(text):
        # Only some tools read comments, so a file must not gain its first or lose its last.
        return _Parsed(tolerant_reading, f"{mark}//", text) if is_read else None
    return _Parsed(tolerant_reading, mark, text)


def _is_plain_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def _says_more(old: str, new: str) -> bool:
    """Whether a model that reads the file itself could find new orders in it, or miss old ones."""
    changed_lines = set(old.split("\n")) ^ set(new.split("\n"))
    new_words = Counter(re.findall(r"[^\W_]+", new)) - Counter(re.findall(r"[^\W_]+", old))
    return any("#" in line for line in changed_lines) or new_words.total() > _MOST_NEW_WORDS


def _judged_members(grants: Sequence[Pair]) -> tuple[list[Pointer], list[Pointer]]:
    """On each side, the members for whose change `compare_grants` gives a verdict."""
    before: list[Pointer] = []
    after: list[Pointer] = []
    for was, now in grants:
        if was and now and repr(was.definition) == repr(now.definition):
            continue
        is_paired = was is not None and now is not None
        before += _members_of(was, is_paired=is_paired) if was else []
        after += _members_of(now, is_paired=is_paired) if now else []
    return before, after


def _members_of(grant: Grant, *, is_paired: bool) -> list[Pointer]:
    if grant.type == "request":
        return []
    if is_paired and grant.type != "permission":
        return [(*grant.pointer, member) for member in grant.judges]
    # Of the grants that belong to a file as a whole, only a package's holds all of that file.
    return [grant.pointer] if grant.pointer or grant.type == "package" else []


def _judged_requests(old: Any, new: Any, grants: Sequence[Pair]) -> Iterator[Pointer]:
    """A manifest's members that stand unchanged among its requests, where `compare_manifests` judges them."""
    for was, now in grants:
        if was is None or now is None or now.type != "request":
            continue
        yield "dependencies", "plugins"
        for key in as_object(old) | as_object(new):
            for place in _PLACES_IN_REQUESTS:
                sides = ((old, was), (new, now))
                if all(same(dig(data, key), dig(grant.definition, *place, key)) for data, grant in sides):
                    yield (key,)


def _is_same_without(old: Any, old_members: list[Pointer], new: Any, new_members: list[Pointer]) -> bool:
    members = {_keys(member) for member in (*old_members, *new_members)}
    holders = {member[:length] for member in members for length in range(len(member))}
    before = _pruned(_marked(old, old_members), (), holders)
    after = _pruned(_marked(new, new_members), (), holders)
    return same(before, after)


def _marked(data: Any, members: Collection[Pointer]) -> Any:
    if () in members:
        return {}
    data = copy.deepcopy(data)
    for *way, last in members:
        holder = data
        for key in way:
            holder = holder[key] if _holds(holder, key) else None
        if _holds(holder, last):
            holder[last] = _TAKEN_OUT
    return data


def _holds(holder: Any, key: str | int) -> bool:
    if isinstance(holder, list):
        return isinstance(key, int) and key < len(holder)
    return isinstance(holder, dict) and key in holder


def _pruned(value: Any, keys: Pointer, holders: Collection[Pointer]) -> Any:
    """Without what was taken out, and without a list or a table that held nothing else."""
    if keys not in holders:
        return value
    if isinstance(value, list):
        items = [_pruned(item, keys, holders) for item in value if not _is_emptied_group(item)]
        return [item for item in items if item is not _TAKEN_OUT] or _TAKEN_OUT
    if isinstance(value, dict):
        members = {key: _pruned(item, (*keys, key), holders) for key, item in value.items()}
        return {key: item for key, item in members.items() if item is not _TAKEN_OUT} or _TAKEN_OUT
    return value


def _is_emptied_group(item: Any) -> bool:
    """A group's matcher is part of each hook in it, and goes with the last one."""
    hooks = dig(item, "hooks")
    return isinstance(hooks, list) and bool(hooks) and all(hook is _TAKEN_OUT for hook in hooks)


def _keys(pointer: Pointer) -> Pointer:
    """Without the places in lists, which shift when an item goes."""
    return tuple(key for key in pointer if isinstance(key, str))
