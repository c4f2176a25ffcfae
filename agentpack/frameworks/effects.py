"""Rules that tell whether a change of one value widens or narrows. `None` stands for a value that is not there.

A rule says "narrowed" or "neutral" only where it can prove it.
"""

import json
from collections.abc import Callable
from typing import Any, Literal

Effect = Literal["widened", "narrowed", "neutral"]
Judge = Callable[[Any, Any], Effect]


def any_change(old: Any, new: Any) -> Effect:
    return "widened"


def allow_list(old: Any, new: Any) -> Effect:
    """Each item allows something. No list allows nothing."""
    before, after = _items(old), _items(new)
    if before is None or after is None or not after <= before or _has_exception(before ^ after):
        return "widened"
    return "neutral" if after == before else "narrowed"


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


def _has_exception(items: set[str]) -> bool:
    """As in an ignore file, `!` turns an item's meaning round."""
    return any(item.startswith("!") or "(!" in item for item in items)


def _is_same(one: object, other: object) -> bool:
    return type(one) is type(other) and one == other
