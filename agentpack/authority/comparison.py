"""Compares two structures by a table of rules. Whatever no rule explains counts as widened."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from agentpack.authority.values import describe, from_to, same
from agentpack.core.jsondata import as_list, as_object, dig
from agentpack.frameworks.effects import Effect

_ITEM_NAMES = ("name", "key", "action", "id")


class Step(NamedTuple):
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
