"""What one grant means for another, which may be in another file."""

import re
from collections.abc import Sequence

from agentpack.core.jsondata import as_object, leaves
from agentpack.frameworks.endpoints import endpoint_of, endpoints_in
from agentpack.frameworks.grants import UNKNOWN_HOST, Grant

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-[^{}]*)?\}|\{env:(\w+)\}|\$(\w+)")
_ENVIRONMENTS = ("env", "envs", "environment", "set")


def with_named_subagents(grants: Sequence[Grant]) -> tuple[Grant, ...]:
    """Without a subagent that a permission names, another agent, or none, gets that role and may have more tools."""
    named: set[str] = set()
    for grant in grants:
        if grant.type == "permission":
            for text in _texts(grant.definition):
                named.update((text, *re.findall(r"[\w.-]+", text), *re.findall(r"\(([^()]*)\)", text)))

    def linked(grant: Grant) -> Grant:
        if grant.type == "subagent" and str(grant.definition.get("name", grant.name)) in named:
            return grant._replace(removal="widened")
        return grant

    return tuple(map(linked, grants))


def with_own_variables(grants: Sequence[Grant]) -> list[Grant]:
    """A variable that the release itself sets is neither its default nor the user's choice."""
    names: set[str] = set()
    for grant in grants:
        for key, value in grant.definition.items():
            if key.rpartition(".")[2] in _ENVIRONMENTS:
                # A server's `"A": "${A}"` only passes the user's value on.
                names.update(name for name, text in as_object(value).items() if not _passes_on(name, text))

    def blanked(text: str) -> str:
        return _VARIABLE.sub(lambda found: "\0" if names.intersection(found.groups()) else found[0], text)

    def linked(grant: Grant) -> Grant:
        urls = [blanked(url) for url in grant.urls if blanked(url) != url]
        hosts = set(map(endpoint_of, urls))
        texts = _texts(grant.definition)
        if grant.hosts and set(endpoints_in(texts)) != set(endpoints_in(map(blanked, texts))):
            hosts.add(UNKNOWN_HOST)
        return grant._replace(urls=(*grant.urls, *urls), hosts=tuple(sorted({*grant.hosts, *hosts})))

    return list(map(linked, grants)) if names else list(grants)


def _passes_on(name: str, value: object) -> bool:
    return value in (f"${{{name}}}", f"${name}", f"${{env:{name}}}", f"{{env:{name}}}")


def _texts(value: object) -> list[str]:
    return [leaf for _, leaf in leaves(value) if isinstance(leaf, str)]
