"""What `inspect` and `diff` show, in a form that each output format renders its own way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from agentpack.authority.changes import describe
from agentpack.authority.diff import Diff
from agentpack.authority.grants import hooks_in, permissions_in
from agentpack.authority.snapshot import Snapshot
from agentpack.bundle.record import release_name
from agentpack.core.jsondata import JsonObject, as_object, dig
from agentpack.core.text import counted, human_size
from agentpack.manifests import descriptor_rules
from agentpack.manifests.claims import provenance_kinds, stage_name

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
    record = snapshot.facts
    components = [(item["type"], item["name"], item["path"], item["digest"][:19]) for item in record["components"]]
    sections = [
        Section("Authority", ("Request", "Value"), list(_authority(record))),
        *_granted_in_files(snapshot),
        Section("Components", ("Type", "Name", "Path", "Digest"), components),
        Section("Release", ("Fact", "Value"), list(_release(snapshot))),
        Section("Descriptor", ("Member", "Value"), list(_descriptor(snapshot)), "This release has none."),
        Section("Evidence", ("Subject", "Status", "Basis"), list(_evidence(record))),
    ]
    return Report(f"{record['application']['name']} ({release_name(record)})", [_verdict(snapshot)], sections)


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
    title = f"{release_name(old.record)} -> {release_name(new.record)}"
    return Report(title, banners, sections, list(diff.patches.items()))


def _verdict(snapshot: Snapshot, prefix: str = "") -> Banner:
    verdict = snapshot.verdict
    signers = (f"signed by {signer.name} ({signer.fingerprint})" for signer in verdict.signers)
    details = (*([verdict.reason] if verdict.reason else []), *signers)
    return Banner(verdict.verified, prefix + ("VERIFIED" if verdict.verified else "NOT VERIFIED"), details)


def _authority(record: JsonObject) -> Iterator[Row]:
    egress = dig(record, "authority", "network", "egress")
    yield from _rows("egress", "no network" if egress == [] else egress)
    for member, usual in _ALWAYS_SHOWN.items():
        for name, value in (dict.fromkeys(usual) | as_object(record.get(member))).items():
            yield from _rows(name, value) if name != "network" else ()
    for member in ("instances", "workspace", "triggers", "interfaces"):
        yield from _rows(member, record.get(member))
    yield from _rows("plugins", record["dependencies"]["plugins"])


def _rows(label: str, value: object) -> Iterator[Row]:
    """One row for each item of a list, so that nothing is cut off."""
    for index, item in enumerate(value if isinstance(value, list) and value else [value]):
        yield label if index == 0 else "", describe(item)


def _granted_in_files(snapshot: Snapshot) -> Iterator[Section]:
    columns = ("Kind", "Name", "Detail")
    inventory = snapshot.inventory
    if inventory is None:
        yield Section("Granted in its files", columns, [], "Not looked at: the files were not downloaded.")
        return
    rows = [("MCP server", server.name, f"{server.path}: {describe(server.target)}") for server in inventory.servers]
    rows += [("hook", *hook) for hook in hooks_in(inventory).values()]
    rows += [("permission", *setting) for setting in permissions_in(inventory)]
    unread = inventory.files.doubtful.intersection([*inventory.configs, *inventory.headers])
    rows += [("unknown", path, "this file cannot be read well enough to tell") for path in sorted(unread)]
    yield Section("Granted in its files", columns, rows)


def _release(snapshot: Snapshot) -> Iterator[Row]:
    record = snapshot.facts
    for member in ("description", "publisher", "license"):
        yield member, describe(record["application"].get(member))
    yield "framework", describe(record.get("framework"))
    yield "models", describe(record.get("models") or None)
    yield "source", describe(record["source"])
    yield "files", f"{record['lock']['files']:,} ({human_size(record['lock']['size'])})"
    yield "content digest", record["lock"]["digest"]
    if snapshot.digest:
        yield "tarball digest", snapshot.digest
    yield "built by", describe(record["builder"])


def _descriptor(snapshot: Snapshot) -> Iterator[Row]:
    reference = snapshot.record["descriptor"]
    if reference is None:
        return
    is_unsigned = reference["state"] == "bound" and not reference.get("signed")
    yield "state", reference["state"] + (", but not signed by its subject" if is_unsigned else "")
    yield "digest", reference["digest"]
    if snapshot.contents and snapshot.contents.descriptor:
        data = snapshot.contents.descriptor.data
        for member in descriptor_rules.MEMBERS:
            yield from _rows(member, data.get(member))


def _evidence(record: JsonObject) -> Iterator[Row]:
    evidence = record["evidence"]
    yield "stage", stage_name(evidence["stage"]["level"]), "as its builder worked it out"
    for name, section in evidence["sections"].items():
        owners = [f"by {describe(entry['owner'])}" for entry in section["provenance"] if "owner" in entry]
        yield name, section["status"], ", ".join([*sorted(provenance_kinds(section)), *owners])
    for suite in record["evaluations"]:
        yield (
            f"evaluation {suite['path']}",
            suite["result"],
            suite["kind"] + (", required" if suite["required"] else ""),
        )
    for name, check in evidence["assurance"].items():
        yield f"assurance {name}", describe(check.get("result")), describe([check.get("tool"), check.get("ran_at")])
