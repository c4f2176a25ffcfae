"""What `inspect` shows: what a release can do, what cannot be told, and then what it holds."""

from collections.abc import Iterator, Mapping, Sequence

from agentpack.authority.snapshot import NOT_SHOWN, Snapshot
from agentpack.authority.values import describe
from agentpack.bundle.claims import Claims
from agentpack.core.about import DESCRIPTOR_PATH
from agentpack.core.jsondata import as_object, dig, without_none
from agentpack.core.text import human_size
from agentpack.frameworks.grants import UNKNOWN_HOST
from agentpack.frameworks.masking import NOT_STATED
from agentpack.manifests import descriptor_rules
from agentpack.manifests.claims import stage_name
from agentpack.reports.abilities import ShownGrant, is_local, shown_grants
from agentpack.reports.report import Report, Row, Section, verdict_banner

# What an operator should see even where the release says nothing.
_ALWAYS_SHOWN = {
    "authority": ("identity", "connections", "secrets", "spending", "approvals"),
    "environment": ("capabilities",),
}
_NOT_DOWNLOADED = "the files were not downloaded, so hooks, servers and connectors are not listed"


def inspection(snapshot: Snapshot) -> Report:
    facts = snapshot.record.facts
    components = [
        (item.type, item.name, item.path, item.digest[:19])
        for item in snapshot.parts.components
        if not is_local(snapshot, item.path)
    ]
    components_title = "Components" if snapshot.contents else "Components, as the publisher lists them"
    sections = [
        Section("What it can do", ("Type", "Name", "Detail"), list(_abilities(snapshot))),
        Section("What is unknown", ("File", "Member", "Why"), list(_unknowns(snapshot)), "Nothing."),
        Section(components_title, ("Type", "Name", "Path", "Digest"), components, is_minor=True),
        Section("Release", ("Fact", "Value"), list(_release(snapshot))),
    ]
    optional = [
        Section("Descriptor", ("Member", "Value"), list(_descriptor(snapshot)), is_minor=True),
        Section(
            "Evidence, as the publisher claims it",
            ("Subject", "Status", "Basis"),
            list(_evidence(snapshot.record.claims)),
            is_minor=True,
        ),
    ]
    sections += [section for section in optional if section.rows]
    return Report(f"{facts.application.name} ({facts.application})", [verdict_banner(snapshot)], sections)


def _abilities(snapshot: Snapshot) -> Iterator[Row]:
    manifest_path = snapshot.record.facts.manifest.path
    for grant in shown_grants(snapshot):
        # The manifest's own requests follow, from the record.
        if (grant.type, grant.path) != ("request", manifest_path) or is_local(snapshot, grant.path):
            yield from _grant_rows(grant)
    for name, value in _members(_requests(snapshot)):
        yield "request" if name else "", name, value


def _grant_rows(grant: ShownGrant) -> Iterator[Row]:
    yield grant.type, grant.name, f"{grant.summary} (in {grant.path})".lstrip()
    hosts = ["one that cannot be told from the files" if host == UNKNOWN_HOST else host for host in grant.hosts]
    lists: dict[str, Sequence[str]] = {"runs": grant.runs, "hosts": hosts, "secrets": grant.secrets}
    for label, items in lists.items():
        if items:
            yield "", "", f"{label}: {', '.join(items)}"


def _requests(snapshot: Snapshot) -> dict[str, object]:
    facts = snapshot.record.facts
    egress = dig(facts.requests, "authority", "network", "egress")
    requests: dict[str, object] = {"egress": _empty_egress(snapshot) if egress == [] else egress}
    for member, usual in _ALWAYS_SHOWN.items():
        for name, value in (dict.fromkeys(usual) | as_object(facts.requests.get(member))).items():
            if name != "network":
                requests[f"{member}.{name}" if name in requests else name] = value
    for member in ("instances", "workspace", "triggers", "interfaces"):
        requests[member] = facts.requests.get(member)
    return requests | {"plugins": [without_none(pin._asdict()) for pin in facts.plugins] or None}


def _empty_egress(snapshot: Snapshot) -> str:
    if snapshot.granted is None:
        return "no host is requested, but the files were not looked at"
    if any(grant.hosts or grant.urls or grant.type == "connector" for grant in snapshot.granted.grants):
        return "no host is requested, but its grants reach the network"
    if any(unknown.could_grant for unknown in snapshot.granted.unknowns):
        return "no host is requested, but what is unknown may name some"
    return "no network"


def _members(members: Mapping[str, object]) -> Iterator[Row]:
    """One row for each item of a list, so that nothing is cut off, and one for all that are not stated."""
    for label, value in members.items():
        if value is not None:
            for index, item in enumerate(value if isinstance(value, list) and value else [value]):
                yield label if index == 0 else "", describe(item)
    if unstated := [label for label, value in members.items() if value is None]:
        yield NOT_STATED, ", ".join(unstated)


def _unknowns(snapshot: Snapshot) -> Iterator[Row]:
    if snapshot.granted is None:
        yield (
            "every file",
            "",
            f"{_NOT_DOWNLOADED}; fetch it with `agentpack pull {snapshot.reference}` and inspect that",
        )
        return
    for unknown in sorted(snapshot.granted.unknowns, key=lambda unknown: not unknown.could_grant):
        if is_local(snapshot, unknown.source):
            yield unknown.source, "", NOT_SHOWN
        else:
            yield unknown.source, unknown.member, unknown.reason


def _release(snapshot: Snapshot) -> Iterator[Row]:
    facts = snapshot.record.facts
    yield "files", f"{facts.lock.files:,} ({human_size(facts.lock.size)})"
    yield "content digest", facts.lock.digest
    if snapshot.digest:
        yield "tarball digest", snapshot.digest
    parts = snapshot.record.claims.parts if snapshot.local_paths else snapshot.parts
    yield from _members(
        {
            "description": facts.application.description,
            "publisher": facts.application.publisher,
            "license": facts.application.license,
            "framework": without_none(facts.framework._asdict()) if facts.framework else None,
            "models": ", ".join(parts.models) or None,
        }
    )


def _descriptor(snapshot: Snapshot) -> Iterator[Row]:
    reference = snapshot.record.facts.descriptor
    if reference is None:
        return
    is_unsigned = reference.state == "bound" and not reference.signed
    yield "state", reference.state + (", but not signed by its subject" if is_unsigned else "")
    yield "digest", reference.digest
    if snapshot.contents and snapshot.contents.descriptor and not is_local(snapshot, DESCRIPTOR_PATH):
        data = snapshot.contents.descriptor.data
        yield from _members({member: data.get(member) for member in descriptor_rules.MEMBERS})


def _evidence(claims: Claims) -> Iterator[Row]:
    # Every release has a stage, which means something only once a person has decided on a section.
    has_decisions = any(section.status != "proposed" for section in claims.sections)
    if has_decisions:
        yield "stage", stage_name(claims.stage), f"worked out by {claims.builder}"
    if claims.source is not None:
        state = "uncommitted changes" if claims.source.dirty else "committed"
        yield "source", state, f"{claims.source.revision} {claims.source.repository or ''}"
    for section in claims.sections if has_decisions else ():
        kinds = sorted({str(entry.get("kind")) for entry in section.provenance})
        owners = [f"by {describe(entry['owner'])}" for entry in section.provenance if "owner" in entry]
        yield section.name, section.status, ", ".join([*kinds, *owners])
    for suite in claims.evaluations:
        yield f"evaluation {suite.path}", suite.result, suite.kind + (", required" if suite.required else "")
    for name, check in claims.assurance.items():
        yield f"assurance {name}", describe(check.get("result")), describe([check.get("tool"), check.get("ran_at")])
