"""Compares two structures by a table of rules. Whatever no rule explains counts as widened."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from agentpack.core.jsondata import as_list, as_object, dig
from agentpack.core.secrets import redact
from agentpack.core.text import shortened

Effect = Literal["widened", "narrowed", "neutral"]
NOT_STATED = "not stated"

_ITEM_NAMES = ("name", "key", "action", "id")
_LONGEST_VALUE = 400


@dataclass(frozen=True)
class Change:
    """One difference. `area` groups it (`egress`, `hooks`), `subject` names it, and `detail` says what happened."""

    effect: Effect
    area: str
    subject: str
    detail: str


@dataclass(frozen=True)
class Step:
    """A difference that a rule found: at `path`, or at an item below it."""

    effect: Effect
    path: tuple[str, ...]
    detail: str


Rule = Callable[["Comparison", tuple[str, ...], Any, Any], Iterator[Step]]


class Comparison:
    """`rules` maps dotted patterns to rules: `*` is any one name, and a leading `**` is any start."""

    def __init__(self, rules: Mapping[str, Rule]) -> None:
        self._rules = [(pattern.split("."), rule) for pattern, rule in rules.items()]

    def steps(self, path: tuple[str, ...], old: Any, new: Any) -> Iterator[Step]:
        if same(old, new):
            return
        rule = next((rule for pattern, rule in self._rules if _matches(pattern, path)), None)
        yield from (rule or by_member)(self, path, old, new)


def by_member(comparison: Comparison, path: tuple[str, ...], old: Any, new: Any) -> Iterator[Step]:
    if all(side is None or isinstance(side, dict) for side in (old, new)):
        for key in as_object(old) | as_object(new):
            yield from comparison.steps((*path, key), dig(old, key), dig(new, key))
    else:
        yield Step("widened", path, from_to(old, new))


def always(effect: Effect) -> Rule:
    def rule(_: Comparison, path: tuple[str, ...], old: Any, new: Any) -> Iterator[Step]:
        yield Step(effect, path, from_to(old, new))

    return rule


def listing(*, added: Effect, removed: Effect, unstated: Effect | None = None) -> Rule:
    """A list, item by item. `unstated` is the effect of dropping the list itself, where that differs from []."""

    def rule(comparison: Comparison, path: tuple[str, ...], old: Any, new: Any) -> Iterator[Step]:
        if (unstated and new is None) or not all(side is None or isinstance(side, list) for side in (old, new)):
            yield Step(unstated if unstated and new is None else "widened", path, from_to(old, new))
            return
        before, after = items_by_name(old), items_by_name(new)
        for name, item in (before | after).items():
            if name in before and name in after:
                yield from comparison.steps((*path, name), before[name], item)
            else:
                effect, verb = (added, "added") if name in after else (removed, "removed")
                rest = describe(_without_name(item)) if isinstance(item, dict) and describe(item) != name else ""
                yield Step(effect, (*path, name), f"{verb}: {rest}" if rest not in ("", "none") else verb)

    return rule


GRANTS = listing(added="widened", removed="narrowed")
LIMITS = listing(added="narrowed", removed="widened")


def ordered(*levels: object, absent: object = None) -> Rule:
    """A value on a scale from the narrowest to the widest. `absent` is what no value means, if that is known."""

    def rule(comparison: Comparison, path: tuple[str, ...], old: Any, new: Any) -> Iterator[Step]:
        if isinstance(old, dict) or isinstance(new, dict):
            yield from by_member(comparison, path, old, new)
            return
        before, after = (
            next((at for at, level in enumerate(levels) if same(level, absent if side is None else side)), None)
            for side in (old, new)
        )
        is_narrower = after is not None and (after == 0 or (before is not None and after < before))
        is_same = before is not None and before == after
        yield Step("neutral" if is_same else "narrowed" if is_narrower else "widened", path, from_to(old, new))

    return rule


def items_by_name(items: object) -> dict[str, Any]:
    """Each item under its name. One that has no name of its own, or shares it, is known by its whole content."""
    named: dict[str, Any] = {}
    for item in as_list(items):
        name = next((item[key] for key in _ITEM_NAMES if isinstance(dig(item, key), str)), None)
        name = describe(_without(item, ("description",))) if name is None else name
        while name in named and not same(named[name], item):
            name = f"{name} ({len(named)})"
        named[name] = item
    return named


def same(old: Any, new: Any) -> bool:
    """Equal as JSON, where Python would take `True` for `1`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(same(value, new[key]) for key, value in old.items())
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(same, old, new))
    return bool(old == new) and isinstance(old, bool) == isinstance(new, bool)


def from_to(old: Any, new: Any) -> str:
    return f"{describe(old)} -> {describe(new)}"


def describe(value: Any) -> str:
    return shortened(redact(_words(value, nested=False)), _LONGEST_VALUE)


def _words(value: Any, *, nested: bool) -> str:
    if value is None:
        return NOT_STATED
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dict):
        text = ", ".join(f"{key}: {_words(item, nested=True)}" for key, item in value.items())
    elif isinstance(value, list):
        text = ", ".join(_words(item, nested=True) for item in value)
    else:
        return str(value)
    return f"({text})" if nested and text and (isinstance(value, dict) or len(value) > 1) else text or "none"


def _without_name(item: dict[str, Any]) -> Any:
    name = next((key for key in _ITEM_NAMES if key in item), "")
    return _without(item, (name,)) if name else {}


def _without(item: Any, keys: Sequence[str]) -> Any:
    return {key: value for key, value in item.items() if key not in keys} if isinstance(item, dict) else item


def _matches(pattern: Sequence[str], path: Sequence[str]) -> bool:
    if pattern[0] == "**":
        pattern = pattern[1:]
        path = path[-len(pattern) :]
    return len(pattern) == len(path) and all(part in ("*", name) for part, name in zip(pattern, path, strict=True))
