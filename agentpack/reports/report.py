"""What `inspect` and `diff` show, in a form that each output format renders its own way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from agentpack.authority.changes import describe
from agentpack.authority.diff import Diff
from agentpack.authority.snapshot import Snapshot
from agentpack.bundle.claims import Claims
from agentpack.bundle.facts import Facts
from agentpack.core.jsondata import as_object, dig, without_none
from agentpack.core.text import counted, human_size
from agentpack.manifests import descriptor_rules
from agentpack.manifests.claims import stage_name

Row = tuple[str, ...]
# What an operator should see even where the release says nothing.
_ALWAYS_SHOWN = {
    "authority": ("identity", "connections", "secrets", "spending", "approvals"),
    "environment": ("capabilities",),
}


@dataclass(frozen=True)
class Banner:
    is_good: bool
    # agentpack's own words; `details` may hold a release's text.
    headline: str
    details: tuple[str, ...]


@dataclass(frozen=True)
class Section:
    title: str
    columns: Row
    rows: Sequence[Row]
    when_empty: str = "None."


@dataclass(frozen=True)
class Report:
    """Only headlines, section titles and column names are agentpack's own. Everything else must be made inert."""

    title: str
    banners: Sequence[Banner]
    sections: Sequence[Section]
    patches: Sequence[tuple[str, str]] = ()


def inspection(snapshot: Snapshot) -> Report:
    facts = snapshot.record.facts
    components = [(item.type, item.name, item.path, item.digest[:19]) for item in snapshot.parts.components]
    components_title = "Components" if snapshot.contents else "Components, as the publisher lists them"
    sections = [
        Section("Authority", ("Request", "Value"), list(_authority(facts))),
        *_granted_in_files(snapshot),
        Section(components_title, ("Type", "Name", "Path", "Digest"), components),
        Section("Release", ("Fact", "Value"), list(_release(snapshot))),
        Section("Descriptor", ("Member", "Value"), list(_descriptor(snapshot)), "This release has none."),
        Section(
            "Evidence, as the publisher claims it",
            ("Subject", "Status", "Basis"),
            list(_evidence(snapshot.record.claims)),
        ),
    ]
    return Report(f"{facts.application.name} ({facts.application})", [_verdict(snapshot)], sections)


def comparison(old: Snapshot, new: Snapshot, diff: Diff) -> Report:
    widened = sum(change.effect == "widened" for change in diff.changes)
    headline = f"AUTHORITY WIDENED: {counted(widened, 'change')}" if widened else "AUTHORITY NOT WIDENED"
    banners = [_verdict(old, "Old: "), _verdict(new, "New: ")]
    banners.append(Banner(not widened, headline, tuple(finding.message for finding in diff.findings)))
    rows = [(change.effect, change.area, change.subject, change.detail) for change in diff.changes]
    sections = [
        Section(
            "Authority",
            ("Effect", "Area", "Subject", "Change"),
            [row for row in rows if row[0] != "neutral"],
            "No change.",
        ),
        Section("Other changes", ("Area", "Subject", "Change"), [row[1:] for row in rows if row[0] == "neutral"]),
    ]
    title = f"{old.record.facts.application} -> {new.record.facts.application}"
    return Report(title, banners, sections, list(diff.patches.items()))


def _verdict(snapshot: Snapshot, prefix: str = "") -> Banner:
    verdict = snapshot.verdict
    signers = (f"signed by {signer.name} ({signer.fingerprint})" for signer in verdict.signers)
    details = (*([verdict.reason] if verdict.reason else []), *signers)
    return Banner(verdict.verified, prefix + ("VERIFIED" if verdict.verified else "NOT VERIFIED"), details)


def _authority(facts: Facts) -> Iterator[Row]:
    egress = dig(facts.requests, "authority", "network", "egress")
    yield from _rows("egress", "no network" if egress == [] else egress)
    for member, usual in _ALWAYS_SHOWN.items():
        for name, value in (dict.fromkeys(usual) | as_object(facts.requests.get(member))).items():
            yield from _rows(name, value) if name != "network" else ()
    for member in ("instances", "workspace", "triggers", "interfaces"):
        yield from _rows(member, facts.requests.get(member))
    yield from _rows("plugins", [without_none(pin._asdict()) for pin in facts.plugins])


def _rows(label: str, value: object) -> Iterator[Row]:
    """One row for each item of a list, so that nothing is cut off."""
    for index, item in enumerate(value if isinstance(value, list) and value else [value]):
        yield label if index == 0 else "", describe(item)


def _granted_in_files(snapshot: Snapshot) -> Iterator[Section]:
    columns = ("Kind", "Name", "Detail")
    granted = snapshot.granted
    if granted is None:
        yield Section("Granted in its files", columns, [], "Not looked at: the files were not downloaded.")
        return
    rows: list[Row] = [(grant.type, grant.name, f"{grant.source}: {grant.summary}") for grant in granted.grants]
    rows += [("unknown", unknown.source, f"{unknown.member}: {unknown.reason}") for unknown in granted.unknowns]
    yield Section("Granted in its files", columns, rows)


def _release(snapshot: Snapshot) -> Iterator[Row]:
    facts = snapshot.record.facts
    yield "description", describe(facts.application.description)
    yield "publisher", describe(facts.application.publisher)
    yield "license", describe(facts.application.license)
    yield "framework", describe(without_none(facts.framework._asdict()) if facts.framework else None)
    yield "models", describe(list(snapshot.parts.models) or None)
    yield "files", f"{facts.lock.files:,} ({human_size(facts.lock.size)})"
    yield "content digest", facts.lock.digest
    if snapshot.digest:
        yield "tarball digest", snapshot.digest


def _descriptor(snapshot: Snapshot) -> Iterator[Row]:
    reference = snapshot.record.facts.descriptor
    if reference is None:
        return
    is_unsigned = reference.state == "bound" and not reference.signed
    yield "state", reference.state + (", but not signed by its subject" if is_unsigned else "")
    yield "digest", reference.digest
    if snapshot.contents and snapshot.contents.descriptor:
        data = snapshot.contents.descriptor.data
        for member in descriptor_rules.MEMBERS:
            yield from _rows(member, data.get(member))


def _evidence(claims: Claims) -> Iterator[Row]:
    yield "stage", stage_name(claims.stage), f"worked out by {claims.builder}"
    if claims.source is not None:
        state = "uncommitted changes" if claims.source.dirty else "committed"
        yield "source", state, f"{claims.source.revision} {claims.source.repository or ''}"
    for section in claims.sections:
        kinds = sorted({str(entry.get("kind")) for entry in section.provenance})
        owners = [f"by {describe(entry['owner'])}" for entry in section.provenance if "owner" in entry]
        yield section.name, section.status, ", ".join([*kinds, *owners])
    for suite in claims.evaluations:
        yield f"evaluation {suite.path}", suite.result, suite.kind + (", required" if suite.required else "")
    for name, check in claims.assurance.items():
        yield f"assurance {name}", describe(check.get("result")), describe([check.get("tool"), check.get("ran_at")])
