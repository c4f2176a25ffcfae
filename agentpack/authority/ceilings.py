"""Holds the grants in a release's files to the policy's ceilings. What cannot be read fails any that it could break."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from agentpack.authority.programs import is_program
from agentpack.bundle.contents import Contents
from agentpack.core.findings import Finding
from agentpack.core.hosts import HostPatterns, is_loopback, split_host
from agentpack.core.jsondata import dig, texts_in
from agentpack.core.secrets import redact
from agentpack.core.text import shortened
from agentpack.frameworks.grant_search import find_grants
from agentpack.frameworks.grants import GRANT_TYPES, UNKNOWN_HOST, Grant, Unknown
from agentpack.frameworks.links import with_own_variables
from agentpack.frameworks.native import NativeFiles
from agentpack.trust.ceilings import differs_only_in_port, refusal, states_egress
from agentpack.trust.policy import Policy
from agentpack.trust.server_patterns import ServerPatterns

_LONGEST_NAME = 120
_TOOL_LISTS = ("allowed-tools", "allowedTools")
_READING_TOOLS = {"Glob", "Grep", "LS", "Read"}


class Holder(NamedTuple):
    """What has the grants."""

    name: str
    requested_hosts: Sequence[str] = ()
    # Its files, if it is a release that states no egress.
    silent_release: Contents | None = None


def check_grants(policy: Policy, contents: Contents) -> Iterator[Finding]:
    granted = find_grants(NativeFiles(contents.tree))
    silent_release = None if states_egress(contents.record.facts) else contents
    holder = Holder("the release", _requested_hosts(contents), silent_release)
    return check_ceilings(policy, granted.grants, granted.unknowns, holder)


def check_ceilings(
    policy: Policy, grants: Sequence[Grant], unknowns: Sequence[Unknown], holder: Holder
) -> Iterator[Finding]:
    """One error for each grant or unreadable file that breaks a ceiling, at that ceiling's line."""
    grants = [grant for grant in with_own_variables(grants) if not grant.is_restriction]
    for layer in policy.layers:
        for key, check in _CHECKS.items():
            if key not in layer.table("ceilings"):
                continue
            reasons = check(layer.table("ceilings")[key], grants, unknowns, holder)
            for reason in dict.fromkeys(reasons):
                yield refusal(layer, "ceilings", key, redact(reason))


def _egress(allowed: list[str], grants: Sequence[Grant], unknowns: Sequence[Unknown], holder: Holder) -> Iterator[str]:
    ceiling = HostPatterns(allowed)
    # A use on loopback is exempt on every port, so it explains no request.
    used = {split_host(host)[0] for grant in grants for host in grant.hosts if not is_loopback(host)}
    # The manifest's request with no port stands or falls with the uses of its host, each of which is checked below.
    for host in holder.requested_hosts:
        if differs_only_in_port(ceiling, host) and split_host(host)[0] not in used:
            yield f"the release asks for {host}{_port_note(ceiling, host)}"
    for grant in grants:
        for host in grant.hosts:
            if host == UNKNOWN_HOST:
                yield f"{_named(grant)} connects to a host that cannot be told from the file"
            elif not ceiling.covers(host) and not is_loopback(host):
                yield f"{_named(grant)} connects to {host}{_port_note(ceiling, host)}"
    yield from _unreadable(unknowns, GRANT_TYPES, "a connection")
    if holder.silent_release is not None and (way := next(_ways_to_any_host(grants, holder.silent_release), None)):
        yield f"the release does not state it, and {way} may reach any host"


def _ways_to_any_host(grants: Sequence[Grant], contents: Contents) -> Iterator[str]:
    """A program or a permission need not name its hosts, so only prompts and data can do without a stated egress."""
    yield from (_named(grant) for grant in grants if not _is_offline(grant))
    tree = contents.tree
    for path in tree.paths:
        if contents.lock.files[tree.resolve(path) or path].executable or is_program(tree, path):
            yield f"the code in {path}"


def _is_offline(grant: Grant) -> bool:
    if grant.type == "request":
        return grant.definition.keys() <= {"instances"}
    if grant.type == "permission" and grant.name in _TOOL_LISTS:
        return set(texts_in(grant.definition[grant.name])) <= _READING_TOOLS
    # A subagent's list of tools only narrows the user's own session.
    return grant.type == "subagent" and grant.definition.keys() <= {"tools"}


def _requested_hosts(contents: Contents) -> list[str]:
    return texts_in(dig(contents.record.facts.requests, "authority", "network", "egress"))


def _port_note(ceiling: HostPatterns, host: str) -> str:
    if not differs_only_in_port(ceiling, host):
        return ""
    ports = " or ".join(sorted(map(str, ceiling.ports_of(host))))
    return f" with no port, which means any port; the ceiling allows only port {ports}"


def _deny(denied: list[str], grants: Sequence[Grant], unknowns: Sequence[Unknown], holder: Holder) -> Iterator[str]:
    for grant in grants:
        if grant.type in denied:
            yield f"{holder.name} has {_named(grant)}"
    yield from _unreadable(unknowns, denied, "a denied grant")


def _mcp_servers(allowed: list[str], grants: Sequence[Grant], unknowns: Sequence[Unknown], _: Holder) -> Iterator[str]:
    patterns = ServerPatterns(allowed)
    if patterns.allows_anything:
        return
    # A URL or a command line may hold a secret, so no reason quotes one.
    for server in (grant for grant in grants if grant.type == "mcp-server"):
        if not server.urls and not server.commands:
            yield f"{_named(server)} has neither a URL nor a command line to match"
        if not all(map(patterns.allows_url, server.urls)):
            yield f"{_named(server)} has a URL that matches no pattern"
        if not all(map(patterns.allows_command, server.commands)):
            yield f"{_named(server)} has a command line that matches no pattern"
    yield from _unreadable(unknowns, ["mcp-server"], "a server")


def _unreadable(unknowns: Sequence[Unknown], types: Sequence[str], what: str) -> Iterator[str]:
    for unknown in unknowns:
        if not unknown.could_grant.isdisjoint(types):
            place = f"{unknown.member} in {unknown.source}" if unknown.member else unknown.source
            yield f"{place} could hide {what}: {unknown.reason}"


def _named(grant: Grant) -> str:
    return f'the {grant.type} "{shortened(redact(grant.name), _LONGEST_NAME)}" in {grant.source}'


_CHECKS: dict[str, Callable[[list[str], Sequence[Grant], Sequence[Unknown], Holder], Iterator[str]]] = {
    "egress": _egress,
    "deny": _deny,
    "mcp_servers": _mcp_servers,
}
