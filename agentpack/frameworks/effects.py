"""Rules that tell whether a change of one value widens or narrows. `None` stands for a value that is not there.

A rule says "narrowed" or "neutral" only where it can prove it.
"""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, Literal

Effect = Literal["widened", "narrowed", "neutral"]
Judge = Callable[[Any, Any], Effect]

_TOOL_RULE = re.compile(r"(Bash|Read|Edit|Write|WebFetch|Skill|Agent|Task)\((.{1,300})\)")
# With one of these, a rule may allow a second command, or a path that leads elsewhere.
_LEADS_ELSEWHERE = re.compile(r"[;&|<>$`()\\]|\.\.")


def any_change(old: Any, new: Any) -> Effect:
    return "widened"


def allow_list(old: Any, new: Any) -> Effect:
    """Each item allows something. No list allows nothing."""
    before, after = _items(old), _items(new)
    if before is None or after is None or not _covers(before, after) or _has_exception(before ^ after):
        return "widened"
    return "neutral" if _covers(after, before) else "narrowed"


def deny_list(old: Any, new: Any) -> Effect:
    """Each item forbids something. No list forbids nothing."""
    return allow_list(new, old)


def only_list(old: Any, new: Any) -> Effect:
    """Each item allows something, and no list allows everything. Some tools take an empty list for no list."""
    if not new:
        return "widened"
    if old is None and isinstance(new, list):
        return "narrowed"
    return allow_list(old, new)


def scale(*levels: object, absent: tuple[object, ...] = ()) -> Judge:
    """`levels` run from the narrowest to the widest. `absent` lists what no value may mean; by default, any of them."""

    def positions(value: Any) -> list[int]:
        meanings = (absent or levels) if value is None else (value,)
        return [at for at, level in enumerate(levels) if any(_is_same(level, meaning) for meaning in meanings)]

    def judge(old: Any, new: Any) -> Effect:
        before, after = positions(old), positions(new)
        if not before or not after or max(after) > min(before):
            return "widened"
        return "neutral" if after == before else "narrowed"

    return judge


def worst(*effects: Effect) -> Effect:
    if "widened" in effects:
        return "widened"
    return "narrowed" if "narrowed" in effects else "neutral"


def fingerprint(value: Any) -> str:
    """Equal for equal JSON, where Python would take `True` for `1`."""
    return json.dumps(value, sort_keys=True, default=str)


def _items(value: Any) -> set[str] | None:
    if value is None:
        return set()
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        return None
    return set(value)


def _covers(wider: set[str], items: set[str]) -> bool:
    return all(item in wider or not wider.isdisjoint(_wider_rules(item)) for item in items)


def _wider_rules(item: str) -> Iterator[str]:
    """The rules for a tool that match all that this one does, as `Bash(git:*)` does for `Bash(git status)`."""
    rule = _TOOL_RULE.fullmatch(item)
    if rule is None:
        return
    tool, argument = rule.groups()
    yield tool
    if _LEADS_ELSEWHERE.search(argument):
        return
    if tool == "Bash":
        words = argument.removesuffix(":*").split(" ")
        starts = [" ".join(words[:count]) for count in range(1, len(words) + 1)]
        yield from (f"Bash({start}{wildcard})" for start in starts if "*" not in start for wildcard in (":*", " *"))
    elif tool in ("Read", "Edit", "Write"):
        folders = [argument[:at] for at, char in enumerate(argument) if char == "/"]
        yield from (f"{tool}({folder}/**)" for folder in folders if folder.strip("/"))


def _has_exception(items: set[str]) -> bool:
    """As in an ignore file, `!` turns an item's meaning round."""
    return any(item.startswith("!") or "(!" in item for item in items)


def _is_same(one: object, other: object) -> bool:
    return type(one) is type(other) and one == other
