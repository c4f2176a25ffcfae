"""Compares JSON values member by member, and says how they differ without showing a secret."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from agentpack.core.jsondata import Pointer, dig, dotted
from agentpack.core.secrets.redaction import redact
from agentpack.core.text import shortened
from agentpack.frameworks.effects import fingerprint
from agentpack.frameworks.masking import NO_COMMAND, Surroundings, in_words, masked

_LONGEST_VALUE = 400
# How much is shown before the first character that differs.
_CONTEXT = 80
_MOST_DIFFERENCES = 20
_FEW_ITEMS = 5
_BothSides = tuple[Surroundings, Surroundings]
_ALONE = (NO_COMMAND, NO_COMMAND)


class Difference(NamedTuple):
    pointer: Pointer
    old: Any
    new: Any
    around: _BothSides = _ALONE

    @property
    def member(self) -> str:
        return dotted(self.pointer)

    def masked(self) -> "Difference":
        old = masked_at(self.pointer, self.old, self.around[0])
        new = masked_at(self.pointer, self.new, self.around[1])
        return Difference(self.pointer, old, new)


def differences(old: Any, new: Any, pointer: Pointer = (), around: _BothSides = _ALONE) -> Iterator[Difference]:
    """The innermost members that differ. A list of plain values is one member."""
    if same(old, new):
        return
    before, after = _by_key(old), _by_key(new)
    found: list[Difference] = []
    if before is not None and after is not None:
        inside = around[0].inside(old), around[1].inside(new)
        for key in before | after:
            found += differences(before.get(key), after.get(key), (*pointer, key), inside)
    # Nothing is found where only the order differs, or where one side has null and the other nothing.
    yield from found or [Difference(pointer, old, new, around)]


def summarise(found: list[Difference], *, named: bool = True) -> str:
    parts = [f"{len(found):,} members change"] if len(found) > _FEW_ITEMS else []
    for difference in found[:_MOST_DIFFERENCES]:
        shown = difference.masked()
        text = from_to(shown.old, shown.new) if not same(shown.old, shown.new) else "changed (its value is hidden)"
        parts.append(f"{describe(difference.member)}: {text}" if named and difference.pointer else text)
    if len(found) > _MOST_DIFFERENCES:
        parts.append(f"and {len(found) - _MOST_DIFFERENCES:,} more")
    return "; ".join(parts)


def masked_at(pointer: Pointer, value: Any, around: Surroundings = NO_COMMAND) -> Any:
    """`value` as it would be masked inside the members that `pointer` names."""
    return masked(value, tuple(key for key in pointer if isinstance(key, str)), around)


def same(old: Any, new: Any) -> bool:
    """Equal as JSON, where Python would take `True` for `1`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(same(value, new[key]) for key, value in old.items())
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(same, old, new))
    return bool(old == new) and isinstance(old, bool) == isinstance(new, bool)


def from_to(old: Any, new: Any) -> str:
    """Long values are cut around the place where they differ."""
    before, after = redact(in_words(old)), redact(in_words(new))
    if isinstance(old, list) and isinstance(new, list) and len(before) + len(after) > 2 * _CONTEXT:
        gains, loses = _missing_from(old, new), _missing_from(new, old)
        parts = [f"{verb} {listed(items)}" for verb, items in (("gains", gains), ("loses", loses)) if items]
        if parts:
            return " and ".join(parts)
    common = next(
        (at for at, pair in enumerate(zip(before, after, strict=False)) if pair[0] != pair[1]),
        min(len(before), len(after)),
    )
    if max(len(before), len(after)) > _LONGEST_VALUE and common > _CONTEXT:
        before, after = (f"...{text[common - _CONTEXT :]}" for text in (before, after))
    return f"{shortened(before, _LONGEST_VALUE)} -> {count_of_many(new)}{shortened(after, _LONGEST_VALUE)}"


def describe(value: Any) -> str:
    return shortened(redact(in_words(value)), _LONGEST_VALUE)


def listed(items: list[Any]) -> str:
    """A long list starts with its count, so that no cut can make items vanish unsaid."""
    return f"{count_of_many(items)}{describe(items)}"


def count_of_many(value: Any) -> str:
    is_many = isinstance(value, list | dict) and len(value) > _FEW_ITEMS
    return f"{len(value):,} items: " if is_many else ""


def _missing_from(known: list[Any], items: list[Any]) -> list[Any]:
    prints = set(map(fingerprint, known))
    return [item for item in items if fingerprint(item) not in prints]


def _by_key(value: Any) -> dict[Any, Any] | None:
    """An object's members, or a list's objects by their names or else their places. `None` for a plain value."""
    if value is None:
        return {}
    if isinstance(value, dict):
        return value
    if not isinstance(value, list) or not value or not all(isinstance(item, dict) for item in value):
        return None
    for key in ("id", "name"):
        named = {item[key]: item for item in value if isinstance(dig(item, key), str)}
        if len(named) == len(value):
            return named
    return dict(enumerate(value))
