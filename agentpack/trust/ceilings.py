"""A policy's rules about the release itself. Where the release is silent, the rule fails."""

from collections.abc import Collection, Iterator

from agentpack.core.findings import Finding
from agentpack.core.hosts import any_covers
from agentpack.core.jsondata import JsonObject, as_list, as_object, dig
from agentpack.manifests.claims import stage_name
from agentpack.trust.policy import Policy

_SILENT = "the release does not state it"


def check_release(policy: Policy, record: JsonObject, digests: Collection[str]) -> Iterator[Finding]:
    """One error for each broken rule, at that rule's line. `digests` are all that name this release."""
    names = {*digests, "{id}@{version}".format_map(record["application"])}
    if revoked := names.intersection(policy.table("revoked").get("releases", ())):
        message = f"revoked.releases: {min(revoked)} is revoked"
        yield policy.document.error("release-revoked", message, "revoked", "releases", hint="use another release")
    for table, rule, check in (
        ("ceilings", "egress", _egress),
        ("ceilings", "capabilities", _capabilities),
        ("ceilings", "spending", _spending),
        ("require", "descriptor", _descriptor),
        ("require", "evaluations", _evaluations),
        ("require", "stage", _stage),
    ):
        for reason in check(record, policy.table(table)[rule]) if rule in policy.table(table) else ():
            hint = "ask the publisher for a release that meets this rule, or change the rule"
            yield policy.document.error("policy-refused", f"{table}.{rule}: {reason}", table, rule, hint=hint)


def _egress(record: JsonObject, allowed: list[str]) -> Iterator[str]:
    requested = dig(record, "authority", "network", "egress")
    if not isinstance(requested, list):
        yield _SILENT
    yield from (
        f"the release asks for {host}" for host in map(str, as_list(requested)) if not any_covers(allowed, host)
    )


def _capabilities(record: JsonObject, allowed: list[str]) -> Iterator[str]:
    requested = dig(record, "environment", "capabilities")
    if not isinstance(requested, list):
        yield _SILENT
    yield from (f"the release asks for {name}" for name in map(str, as_list(requested)) if name not in allowed)


def _spending(record: JsonObject, ceiling: JsonObject) -> Iterator[str]:
    requested = as_object(dig(record, "authority", "spending"))
    if not requested:
        yield _SILENT
    elif requested.get("currency") != ceiling["currency"]:
        yield f"the release asks for {requested.get('currency')}, not {ceiling['currency']}"
    else:
        for rule, member in (("per_action", "perAction"), ("per_month", "perMonth")):
            if rule in ceiling and not isinstance(requested.get(member), int | float):
                yield f"the release states no {member}"
            elif rule in ceiling and requested[member] > ceiling[rule]:
                yield f"the release asks for {member} {requested[member]}, above {ceiling[rule]}"


def _descriptor(record: JsonObject, wanted: str) -> Iterator[str]:
    if record["descriptor"] is None:
        yield "the release has no descriptor"
    elif wanted == "bound" and not record["descriptor"].get("signed"):
        yield "the release's descriptor is a draft, or its subject has not signed it"


def _evaluations(record: JsonObject, kinds: list[str]) -> Iterator[str]:
    for kind in kinds:
        suites = [suite for suite in record["evaluations"] if suite["kind"] == kind]
        if not suites:
            yield f"the release has no {kind} evaluation"
        yield from (f"{suite['path']} is {suite['result']}" for suite in suites if suite["result"] != "passed")


def _stage(record: JsonObject, wanted: str) -> Iterator[str]:
    reached = record["evidence"]["stage"]["level"]
    if reached < wanted:
        yield f"the release is at {stage_name(reached)}, below {stage_name(wanted)}"
