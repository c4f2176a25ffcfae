"""The rules by which a change of what a manifest asks for is widened, narrowed or neutral."""

from collections.abc import Iterator
from typing import Any

from agentpack.authority.comparison import (
    GRANTS,
    Comparison,
    Rule,
    Step,
    always,
    by_member,
    items_by_name,
    listing,
    ordered,
)
from agentpack.authority.values import from_to
from agentpack.authority.wildcards import Wildcards
from agentpack.core.hosts import HostPatterns
from agentpack.core.jsondata import JsonObject, dig, texts_in
from agentpack.frameworks.effects import Effect

_Path = tuple[str, ...]
_APPROVAL_RULES = ("never", "ask", "report", "silent")


def _egress(_: Comparison, path: _Path, old: Any, new: Any) -> Iterator[Step]:
    if new is None or (old is None and not new):
        # An empty list asks for no network. An absent one says nothing, so anything may be reached.
        yield Step("widened" if new is None else "narrowed", path, from_to(old, new))
        return
    before, after = dict.fromkeys(texts_in(old)), dict.fromkeys(texts_in(new))
    reached_before, reached_after = HostPatterns(before), HostPatterns(after)
    for host in (host for host in after if host not in before):
        yield Step("neutral" if reached_before.covers(host) else "widened", (*path, host), "added")
    for host in (host for host in before if host not in after):
        yield Step("neutral" if reached_after.covers(host) else "narrowed", (*path, host), "removed")


def _spending(_: Comparison, path: _Path, old: Any, new: Any) -> Iterator[Step]:
    if dig(old, "currency") != dig(new, "currency"):
        yield Step("widened", path, from_to(old, new))
        return
    for member in ("perAction", "perMonth"):
        before, after = old.get(member), new.get(member)
        if before != after:
            is_lower = after is not None and (before is None or after < before)
            yield Step("narrowed" if is_lower else "widened", (*path, member), from_to(before, after))


def _approvals(comparison: Comparison, path: _Path, old: Any, new: Any) -> Iterator[Step]:
    earlier = items_by_name(old)
    for action, item in items_by_name(new).items():
        rest_before = earlier.get(action, {"action": action}) | {"rule": None}
        yield from comparison.steps((*path, action), rest_before, item | {"rule": None})
    before, after = ({name: item["rule"] for name, item in items_by_name(side).items()} for side in (old, new))
    related = _overlapping_rules(before, [action for action in after if action not in before])
    for action in before | after:
        was, now = before.get(action), after.get(action)
        if was != now:
            yield Step(_approval_effect({was} if was else related[action], now), (*path, action), from_to(was, now))


def _overlapping_rules(before: dict[str, str], added: list[str]) -> dict[str, set[str]]:
    """A new rule may carve an exception out of a wildcard, or the other way round. Any two wildcards may overlap."""
    old_actions, new_actions = Wildcards(before), Wildcards(added)
    of_wildcards = {rule for action, rule in before.items() if "*" in action}
    related = {action: {before[other] for other in old_actions.matching(action)} for action in added}
    for action in added:
        if "*" in action:
            related[action] |= of_wildcards
    for other, rule in before.items():
        for action in new_actions.matching(other):
            related[action].add(rule)
    return related


def _approval_effect(earlier: set[str], now: str | None) -> Effect:
    strictest = min(map(_APPROVAL_RULES.index, earlier), default=_APPROVAL_RULES.index("ask"))
    if now is None:
        return "neutral" if _APPROVAL_RULES[strictest] == "silent" else "widened"
    return "widened" if _APPROVAL_RULES.index(now) > strictest else "narrowed"


def _access(_: Comparison, path: _Path, old: Any, new: Any) -> Iterator[Step]:
    is_less = isinstance(old, str) and isinstance(new, str) and set(new.split("-")) < set(old.split("-"))
    yield Step("narrowed" if is_less else "widened", path, from_to(old, new))


def _identity(_: Comparison, path: _Path, old: Any, new: Any) -> Iterator[Step]:
    yield Step("narrowed" if old == "either" and new is not None else "widened", path, from_to(old, new))


def _privacy_domain(_: Comparison, path: _Path, old: Any, new: Any) -> Iterator[Step]:
    # Only these nest; whether a job shares less than a channel cannot be told.
    nested = ("person", "household", "organization"), ("person", "team", "organization")
    is_smaller = any(old in scale and new in scale and scale.index(new) < scale.index(old) for scale in nested)
    yield Step("narrowed" if is_smaller else "widened", path, from_to(old, new))


def _prose(comparison: Comparison, path: _Path, old: Any, new: Any) -> Iterator[Step]:
    # A connection or a permission may itself be named "description".
    is_item = any(dig(side, key) is not None for side in (old, new) for key in ("name", "key"))
    yield from (by_member if is_item else _NEUTRAL)(comparison, path, old, new)


_NEUTRAL = always("neutral")
_FLAG_THAT_GUARDS = ordered(True, False, absent=False)
_FLAG_THAT_GRANTS = ordered(False, True)
_MUST_BE_STATED = listing(added="widened", removed="narrowed", unstated="widened")
_RULES: dict[str, Rule] = {
    "authority.network.egress": _egress,
    "authority.spending": _spending,
    "authority.approvals": _approvals,
    "authority.identity": _identity,
    "authority.connections.*.access": _access,
    "authority.permissions.*.access": _access,
    "authority.connections.*.scopes": _MUST_BE_STATED,
    "authority.integrations.*.access.*": _FLAG_THAT_GRANTS,
    **{f"authority.{name}.*.required": ordered(False, True, absent=True) for name in ("connections", "secrets")},
    "authority.operations.*.autoExecute": _FLAG_THAT_GRANTS,
    "environment.capabilities": _MUST_BE_STATED,
    "environment.workflows.*.humanReview": _FLAG_THAT_GUARDS,
    "instances.privacyDomain": _privacy_domain,
    "workspace.*": _NEUTRAL,
    "plugins.*.version": _NEUTRAL,
    "plugins.*.revision": _NEUTRAL,
    **{f"authority.operations.*.{flag}Required": _FLAG_THAT_GUARDS for flag in ("approval", "dryRun", "evidence")},
    **{f"authority.{name}": GRANTS for name in ("connections", "secrets", "permissions", "integrations", "operations")},
    **{
        f"environment.{name}": GRANTS
        for name in ("packages.*", "installModes", "services", "workflows", "environments")
    },
    **dict.fromkeys(("triggers", "interfaces", "plugins", "plugins.*.activate", "authority.toolRefs"), GRANTS),
    **dict.fromkeys(("interfaces.*.permissions", "interfaces.*.requiredCapabilities"), GRANTS),
    **{f"**.{prose}{suffix}": _prose for prose in ("description", "title", "reason") for suffix in ("", "I18n")},
}


def request_steps(old: JsonObject, new: JsonObject) -> Iterator[Step]:
    return Comparison(_RULES).steps((), old, new)
