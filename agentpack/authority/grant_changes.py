"""Compares two releases' grants, member by member."""

import re
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from agentpack.authority.changes import Change
from agentpack.authority.release_files import ReleaseFiles
from agentpack.authority.values import count_of_many, describe, differences, same, summarise
from agentpack.core.text import counted
from agentpack.frameworks.effects import Effect, any_change, fingerprint, worst
from agentpack.frameworks.grants import Grant, GrantType, Load
from agentpack.frameworks.masking import masked

_AREAS: dict[GrantType, str] = {
    "hook": "hooks",
    "mcp-server": "mcp",
    "lsp-server": "lsp",
    "monitor": "monitors",
    "connector": "connectors",
    "inline-shell": "shell",
    "permission": "permissions",
    "subagent": "subagents",
    "plugin-code": "plugins",
    "package": "packages",
}
# Several hooks share an event. An old and a new one are the same hook if they agree in these, tried in order.
_LIKENESSES: tuple[Callable[[Grant], object], ...] = (
    lambda grant: fingerprint(grant.definition),
    lambda grant: (grant.commands, grant.urls, fingerprint(grant.definition.get("matcher"))),
    lambda grant: (grant.commands, grant.urls),
    lambda grant: fingerprint(grant.definition.get("matcher")),
)
_SELF_STARTING = ("hook", "mcp-server", "lsp-server", "monitor", "connector", "plugin-code", "package")
Pair = tuple[Grant | None, Grant | None]
_Key = tuple[str, str, str]


def paired_grants(old: ReleaseFiles, new: ReleaseFiles) -> dict[_Key, list[Pair]]:
    """By file, type and name: each grant beside its version in the other release, or beside `None`."""
    before, after = _by_name(old.granted.grants), _by_name(new.granted.grants)
    return {key: _pair(before[key], after[key]) for key in sorted(before.keys() | after.keys())}


def compare_grants(old: ReleaseFiles, new: ReleaseFiles) -> Iterator[Change]:
    before = _by_name(old.granted.grants)
    for key, pairs in paired_grants(old, new).items():
        if key[1] == "request":
            continue  # `request_changes.py` compares those.
        for was, now in pairs:
            if was is not None and now is not None:
                yield from _changed(was, now)
            elif now is not None:
                yield from _added(now, is_new_file=now.source not in old.files)
            elif was is not None:
                yield from _removed(was, is_gone_file=was.source not in new.files)
        if _is_reordered(before[key], pairs):
            yield _row("widened", before[key][0], "reordered, and some tools run these in order", None, None)


def compare_loads(old: ReleaseFiles, new: ReleaseFiles, changed: Collection[str]) -> Iterator[Change]:
    """A pointer or a manifest can bring files that did not change into use, or take a guard out of use."""
    before, after = set(old.granted.loads), set(new.granted.loads)
    unknown = (unknown.source for unknown in new.granted.unknowns if unknown.is_loaded)
    granting = sorted(
        {*(grant.source for grant in new.granted.grants if grant.type != "request"), *unknown}.difference(changed)
    )
    guards = sorted({grant.source for grant in old.granted.grants if is_guard(grant)}.difference(changed))
    starting = sorted(
        {grant.source for grant in new.granted.grants if grant.type in _SELF_STARTING}.difference(changed)
    )
    names = {load.name for load in before if load.name}
    for load in sorted(after - before):
        # The prompts of a folder that counted as a plugin before have been judged as loaded all along.
        # That does not hold for a user whose plugin of this name was another folder.
        was_judged = load.target in old.granted.roots and load.name not in names
        if reached := _reached(load, starting if was_judged else granting):
            detail = f"is now loaded, with what {_files(reached)} may grant"
            yield Change("widened", "plugins", load.target or ".", detail, "grant", load.source, new=load.target or ".")
    for load in sorted(before - after):
        if reached := _reached(load, guards):
            detail = f"is no longer loaded from here, and {_files(reached)} may have been a guard"
            yield Change("widened", "plugins", load.target or ".", detail, "grant", load.source, old=load.target or ".")


def is_guard(grant: Grant) -> bool:
    """Whether more may be done without it."""
    if grant.type == "permission":
        return not grant.is_local and _judge(grant, grant.definition, {}) == "widened"
    return grant.removal == "widened" and grant.type != "package"


def _by_name(grants: Iterable[Grant]) -> dict[_Key, list[Grant]]:
    groups: dict[_Key, list[Grant]] = defaultdict(list)
    for grant in grants:
        groups[grant.source, grant.type, grant.name].append(grant)
    return groups


def _pair(old: Sequence[Grant], new: Sequence[Grant]) -> list[Pair]:
    """In the order of `new`, and then the old ones that have no partner."""
    partners: dict[int, int] = {}
    unpaired = set(range(len(old)))
    for likeness in _LIKENESSES:
        waiting: dict[object, deque[int]] = defaultdict(deque)
        for index in sorted(unpaired):
            waiting[likeness(old[index])].append(index)
        for index, grant in enumerate(new) if unpaired else ():
            if index not in partners and waiting[likeness(grant)]:
                partners[index] = waiting[likeness(grant)].popleft()
                unpaired.remove(partners[index])
    if len(old) == len(new) == 1:
        return [(old[0], new[0])]
    pairs: list[Pair] = [(old[partners[at]] if at in partners else None, grant) for at, grant in enumerate(new)]
    return pairs + [(old[index], None) for index in sorted(unpaired)]


def _is_reordered(old: Sequence[Grant], pairs: Sequence[Pair]) -> bool:
    if not old or old[0].type != "hook":
        return False
    places = {id(grant): index for index, grant in enumerate(old)}
    kept = [places[id(was)] for was, now in pairs if was is not None and now is not None]
    return kept != sorted(kept)


def _changed(old: Grant, new: Grant) -> Iterator[Change]:
    if same(old.definition, new.definition) and _in_same_order(old, new):
        return
    effect = _judge(new, old.definition, new.definition)
    found = list(differences(old.definition, new.definition))
    detail = (
        summarise(found, named=new.type != "permission" or len(found) > 1 or len(found[0].pointer) > 1)
        if found
        else "reordered"
    )
    if new.type in ("hook", "inline-shell") and old.commands == new.commands and new.commands:
        detail += f", in {describe(new.summary)}"
    shown = {describe(item.member): item.masked() for item in found}
    old_members = {member: item.old for member, item in shown.items()}
    new_members = {member: item.new for member, item in shown.items()}
    yield _row(effect, new, detail, old_members, new_members)


def _in_same_order(old: Grant, new: Grant) -> bool:
    """Where a judge decides, the order of keys may matter, as when the last match wins."""
    return all(repr(old.definition.get(member)) == repr(new.definition.get(member)) for member in new.judges)


def _added(grant: Grant, *, is_new_file: bool) -> Iterator[Change]:
    effect: Effect = _judge(grant, {}, grant.definition) if grant.type == "permission" else "widened"
    # The limits of a new prompt narrow nothing that was there before.
    if effect == "widened" or not (grant.is_local and is_new_file):
        count = count_of_many(grant.definition.get(grant.name))
        yield _row(effect, grant, f"added: {count}{grant.summary}", None, masked(grant.definition))


def _removed(grant: Grant, *, is_gone_file: bool) -> Iterator[Change]:
    effect = grant.removal
    if grant.type == "permission" and grant.is_local and is_gone_file:
        if grant.is_restriction:
            return
        effect = "narrowed"
    elif grant.type == "permission":
        effect = _judge(grant, grant.definition, {})
    warning = ", and it may have been a guard" if effect == "widened" and grant.type != "permission" else ""
    yield _row(effect, grant, f"removed{warning}: {grant.summary}", masked(grant.definition), None)


def _judge(grant: Grant, old: dict[str, object], new: dict[str, object]) -> Effect:
    effects: list[Effect] = []
    for member in old | new:
        before, after = old.get(member), new.get(member)
        is_restated = member in grant.judges and repr(before) != repr(after)
        if is_restated or not same(before, after):
            effects.append(grant.judges.get(member, any_change)(before, after))
        elif (member in old) != (member in new):
            effects.append("widened")  # A tool may read null differently from no value.
    return worst(*effects)


def _row(effect: Effect, grant: Grant, detail: str, old: object, new: object) -> Change:
    return Change(effect, _AREAS[grant.type], describe(grant.name), detail, "grant", grant.source, old=old, new=new)


def _reached(load: Load, sources: Sequence[str]) -> list[str]:
    start = bisect_left(sources, load.target)
    is_folder = not load.target or load.target.endswith("/")
    end = bisect_left(sources, f"{load.target}\U0010ffff" if is_folder else f"{load.target}\0")
    others = (source for source in sources[start:end] if source != load.source)
    # Another tool's hidden folder is no part of a plugin.
    return [source for source in others if not re.match(r"\.[^/]*(?<!-plugin)/", source[len(load.target) :])]


def _files(paths: Sequence[str]) -> str:
    return paths[0] if len(paths) == 1 else f"{paths[0]} and {counted(len(paths) - 1, 'other file')}"
