"""What changed in the release as a whole: its identity, its descriptor and its parts."""

from collections.abc import Iterator
from dataclasses import replace

from agentpack.authority.changes import Change, verb_for
from agentpack.authority.snapshot import Snapshot
from agentpack.authority.values import differences, from_to, same, summarise
from agentpack.bundle.claims import Parts
from agentpack.bundle.contents import Contents
from agentpack.bundle.record import Record
from agentpack.core.findings import Finding, warning
from agentpack.core.jsondata import JsonObject, dig, pick, without_none
from agentpack.manifests.claims import stage_name


def compare_descriptors(old: Contents, new: Contents) -> Iterator[Change]:
    before, after = old.descriptor, new.descriptor
    if before is None or after is None:
        return
    for found in differences(before.data, after.data):
        if found.pointer[:1] == ("signatures",):
            continue
        shown = found.masked()
        subject = " ".join(map(str, found.pointer))
        row = Change("neutral", "descriptor", subject, summarise([found], named=False), "content", after.path)
        # A subject never changes, so another one is another agent.
        if found.pointer == ("subject", "id") and found.old is not None:
            row = replace(row, effect="widened", kind="grant")
        yield replace(row, old=shown.old, new=shown.new)


def compare_models(old: Parts, new: Parts) -> Iterator[Change]:
    for model in sorted(set(old.models) ^ set(new.models)):
        yield Change("neutral", "models", model, "added" if model in new.models else "removed")


def compare_components(old: Parts, new: Parts) -> Iterator[Change]:
    before, after = (
        {(item.type, item.path, item.name): item.digest for item in side.components} for side in (old, new)
    )
    for key in sorted(before | after):
        kind, path, name = key
        if before.get(key) != after.get(key):
            yield Change("neutral", "components", name, f"{kind} {verb_for(key in before, key in after)}: {path}")


def compare_identity(old: Record, new: Record) -> Iterator[Change]:
    def summary(record: Record) -> JsonObject:
        framework = record.facts.framework
        return pick(record.facts.application._asdict(), "id", "name", "version", "publisher", "license") | {
            "framework": without_none(framework._asdict()) if framework else None,
            "stage": stage_name(record.claims.stage),
            **{f"evaluation {suite.path}": suite.result for suite in record.claims.evaluations},
        }

    before, after = summary(old), summary(new)
    for member in before | after:
        if not same(before.get(member), after.get(member)):
            # Another framework reads other settings, and enforces other limits.
            is_other_framework = member == "framework" and dig(before, member, "name") != dig(after, member, "name")
            detail = from_to(before.get(member), after.get(member))
            row = Change("neutral", "release", member, detail, old=before.get(member), new=after.get(member))
            yield replace(row, effect="widened", kind="grant") if is_other_framework else row


def upgrade_warnings(old: Snapshot, new: Snapshot) -> Iterator[Finding]:
    before, after = (dig(side.record.facts.requests, "workspace", "layoutVersion") for side in (old, new))
    migrations = [{item.digest for item in side.parts.components if item.type == "migration"} for side in (old, new)]
    if (before or 1) != (after or 1) and not migrations[1] - migrations[0]:
        message = f"workspace.layoutVersion changes ({from_to(before, after)}), but no migration comes with it"
        yield warning("migration-missing", message, hint="add one under migrations/, or existing workspaces may break")
    if old.record.facts.application.id != new.record.facts.application.id:
        yield warning("other-application", "these are two different applications")
