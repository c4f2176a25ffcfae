"""Compares what the manifests of two releases ask for."""

from collections.abc import Iterator
from typing import Any

from agentpack.authority.changes import Change, Kind
from agentpack.authority.comparison import items_by_name
from agentpack.authority.release_files import ReleaseFiles
from agentpack.authority.requests import request_steps
from agentpack.authority.values import describe, masked_at
from agentpack.bundle.facts import Facts
from agentpack.core.jsondata import JsonObject, as_object, dig, texts_in, without_none
from agentpack.frameworks.effects import Effect

# Where a path starts -> its area. The first match wins; any other path is named after its last part here.
_AREAS = {
    ("authority", "network", "egress"): "egress",
    ("environment", "capabilities"): "capabilities",
    ("instances",): "privacy",
}
_PROSE = ("description", "title", "reason")


def compare_manifests(old: ReleaseFiles, new: ReleaseFiles) -> Iterator[Change]:
    facts = new.contents.record.facts
    requests = _own(facts)
    if _lost_its_last_server(old, new):
        requests["authority"] = as_object(requests.get("authority")) | {"network": {"egress": []}}
    yield from _compare(facts.manifest.path, _own(old.contents.record.facts), requests)
    before, after = _others(old), _others(new)
    for path in sorted(before | after):
        yield from _compare(path, before.get(path, {}), after.get(path, {}))


def _lost_its_last_server(old: ReleaseFiles, new: ReleaseFiles) -> bool:
    """A plugin's derived manifest lists its servers' hosts, and states no list once there is none."""
    before, after = old.contents.record.facts, new.contents.record.facts
    egress = set(texts_in(dig(before.requests, "authority", "network", "egress")))
    is_plugin = any(not load.target for load in old.granted.loads)
    has_derived_form = before.requests.keys() <= {"instances", "authority"} and (
        as_object(before.requests.get("authority")).keys() <= {"network", "secrets"}
    )
    only_listed_servers = bool(egress) and egress == _hosts_of_servers(old) and is_plugin and has_derived_form
    return only_listed_servers and dig(after.requests, "authority", "network") is None and not _hosts_of_servers(new)


def _hosts_of_servers(side: ReleaseFiles) -> set[str]:
    return {server.host for server in side.servers if server.host}


def _own(facts: Facts) -> JsonObject:
    return facts.requests | {"plugins": [without_none(pin._asdict()) for pin in facts.plugins]}


def _others(side: ReleaseFiles) -> dict[str, JsonObject]:
    own = side.contents.record.facts.manifest.path
    requests = (grant for grant in side.granted.grants if grant.type == "request")
    return {grant.source: grant.definition for grant in requests if grant.source != own}


def _compare(path: str, old: JsonObject, new: JsonObject) -> Iterator[Change]:
    values = _Values()
    for step in request_steps(_egress_first(old), _egress_first(new)):
        start = next((start for start in _AREAS if step.path[: len(start)] == start), None)
        if start is None:
            start = step.path[: 2 if step.path[0] == "authority" else 1]
        area = _AREAS.get(start, start[-1])
        subject = describe(" ".join(step.path[len(start) :]) or area)
        # These grant nothing, and only the default level stops at them.
        is_content = step.effect == "neutral" and (step.path[-1].startswith(_PROSE) or area == "workspace")
        effect: Effect = "widened" if is_content else step.effect
        kind: Kind = "content" if is_content else "grant"
        before, after = (masked_at(step.path, values.at(side, step.path)) for side in (old, new))
        yield Change(effect, area, subject, step.detail, kind, path, old=before, new=after)


def _egress_first(requests: JsonObject) -> JsonObject:
    """It is the request that operators ask about most."""
    authority = as_object(requests.get("authority"))
    return requests | {"authority": {"network": authority.get("network")} | authority}


class _Values:
    """Looks values up by the names in a step's path, and indexes each list only once."""

    def __init__(self) -> None:
        self._lists: dict[int, JsonObject] = {}

    def at(self, value: Any, path: tuple[str, ...]) -> Any:
        for name in path:
            if isinstance(value, list) and id(value) not in self._lists:
                self._lists[id(value)] = items_by_name(value)
            members = self._lists[id(value)] if isinstance(value, list) else as_object(value)
            value = members.get(name)
        return value
