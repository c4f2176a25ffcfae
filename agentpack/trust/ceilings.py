"""A policy's rules about the release itself. Where the release is silent, the rule fails.

These read the record alone. `authority/ceilings.py` holds the grants in the files.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, TypeVar

from agentpack.bundle.claims import Claims
from agentpack.bundle.facts import Application, Facts
from agentpack.bundle.record import Record
from agentpack.core.findings import Finding
from agentpack.core.hosts import HostPatterns, split_host
from agentpack.core.jsondata import JsonObject, as_list, as_object, dig
from agentpack.core.versions import is_revision
from agentpack.manifests.claims import stage_name
from agentpack.trust import refusals
from agentpack.trust.policy_file import Layer

_SILENT = "the release does not state it"
_Subject = TypeVar("_Subject", Facts, Claims)
# A table and a key of the policy -> a function from the subject and that key's value to each reason to refuse.
_Checks = Mapping[tuple[str, str], Callable[[_Subject, Any], Iterator[str]]]


def check_release(layer: Layer, record: Record, digests: Collection[str]) -> Iterator[Finding]:
    """One error for each broken rule, at that rule's line. `digests` are all that name this release."""
    revoked = revocation_in(layer, "releases", record, digests)
    if revoked is not None:
        yield refusals.revoked_release(layer, revoked)
    yield from _apply(layer, _ON_FACTS, record.facts)
    yield from _apply(layer, _ON_CLAIMS, record.claims)


def revocation_in(layer: Layer, key: str, record: Record, digests: Collection[str]) -> str | None:
    """The name under which the list `revoked.<key>` has this release."""
    return revoked_name(layer, key, record.facts.application, {*digests, *names_in(record)})


def names_in(record: Record) -> list[str]:
    """Its content digest, and the commit that it says it was built from. So a commit's mirrors are revoked with it."""
    source = record.claims.source
    return [record.facts.lock.digest] if source is None else [record.facts.lock.digest, source.revision]


def revoked_name(layer: Layer, key: str, application: Application, digests: Collection[str]) -> str | None:
    version = application.version.removeprefix("v")
    names = {*digests, f"{application.id}@{version}", f"{application.id}@v{version}"}
    revoked = layer.table("revoked").get(key, ())
    # A mirror revises a version at any change, so what was wrong with it is likely still there.
    of_application = (name for name in revoked if key == "releases" and name.startswith(f"{application.id}@"))
    names.update(name for name in of_application if is_revision(version, of=name.partition("@")[2]))
    return min(names.intersection(revoked), default=None)


def refusal(layer: Layer, table: str, key: str, reason: str) -> Finding:
    hint = "ask the publisher for a release that meets this rule, or change the rule"
    return layer.document.error("policy-refused", f"{table}.{key}: {reason}", table, key, hint=hint)


def differs_only_in_port(ceiling: HostPatterns, host: str) -> bool:
    """Whether `host` has no port, and the ceiling allows it on some ports only."""
    ports = ceiling.ports_of(host)
    return split_host(host)[1] is None and bool(ports) and None not in ports


def states_egress(facts: Facts) -> bool:
    return isinstance(dig(facts.requests, "authority", "network", "egress"), list)


def _may_be_derived(facts: Facts) -> bool:
    """Whether it has the bare form of a package with no manifest of its own, which has no place to state its egress.

    That passes nothing: the check of the grants then refuses whatever in the files may reach a host.
    """
    is_bare = facts.descriptor is None and facts.requests.keys() <= {"instances", "authority"}
    return is_bare and facts.manifest.format == "agentapp"


def _apply(layer: Layer, checks: _Checks[_Subject], subject: _Subject) -> Iterator[Finding]:
    for (table, key), check in checks.items():
        if key not in layer.table(table):
            continue
        for reason in check(subject, layer.table(table)[key]):
            yield refusal(layer, table, key, reason)


def _egress(facts: Facts, allowed: list[str]) -> Iterator[str]:
    requested = dig(facts.requests, "authority", "network", "egress")
    if not states_egress(facts) and not _may_be_derived(facts):
        yield _SILENT
    ceiling = HostPatterns(allowed)
    for host in map(str, as_list(requested)):
        # Only the files show which port a bare host is used on, so the check of the grants decides that case.
        if not ceiling.covers(host) and not differs_only_in_port(ceiling, host):
            yield f"the release asks for {host}"


def _capabilities(facts: Facts, allowed: list[str]) -> Iterator[str]:
    requested = dig(facts.requests, "environment", "capabilities")
    if not isinstance(requested, list):
        yield _SILENT
        return
    for name in map(str, requested):
        if name not in allowed:
            yield f"the release asks for {name}"


def _spending(facts: Facts, ceiling: JsonObject) -> Iterator[str]:
    requested = as_object(dig(facts.requests, "authority", "spending"))
    if not requested:
        yield _SILENT
        return
    if requested.get("currency") != ceiling["currency"]:
        yield f"the release asks for {requested.get('currency')}, not {ceiling['currency']}"
        return
    for key, member in (("per_action", "perAction"), ("per_month", "perMonth")):
        if key not in ceiling:
            continue
        if not isinstance(requested.get(member), int | float):
            yield f"the release states no {member}"
        elif requested[member] > ceiling[key]:
            yield f"the release asks for {member} {requested[member]}, above {ceiling[key]}"


def _descriptor(facts: Facts, wanted: str) -> Iterator[str]:
    if facts.descriptor is None:
        yield "the release has no descriptor"
    elif wanted == "bound" and not facts.descriptor.signed:
        yield "the release's descriptor is a draft, or its subject has not signed it"


def _evaluations(claims: Claims, kinds: list[str]) -> Iterator[str]:
    for kind in kinds:
        suites = [suite for suite in claims.evaluations if suite.kind == kind]
        if not suites:
            yield f"the release has no {kind} evaluation"
        for suite in suites:
            if suite.result != "passed":
                yield f"{suite.path} is {suite.result}"


def _stage(claims: Claims, wanted: str) -> Iterator[str]:
    if claims.stage < wanted:
        yield f"the release is at {stage_name(claims.stage)}, below {stage_name(wanted)}"


_ON_FACTS: _Checks[Facts] = {
    ("ceilings", "egress"): _egress,
    ("ceilings", "capabilities"): _capabilities,
    ("ceilings", "spending"): _spending,
    ("require", "descriptor"): _descriptor,
}
# These ask what the publisher vouches for. They can only refuse, and meeting one proves nothing about the files.
_ON_CLAIMS: _Checks[Claims] = {
    ("require", "evaluations"): _evaluations,
    ("require", "stage"): _stage,
}
