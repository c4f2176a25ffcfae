"""The status of each manifest section, and the stage that the evidence reaches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from agentpack.core.about import SETTINGS_PATH
from agentpack.core.digests import digest_of
from agentpack.core.findings import Finding, error, warning
from agentpack.core.jsondata import JsonObject, as_list, canonical, dig
from agentpack.manifests import gamestage
from agentpack.manifests.claims import STAGES, STATUSES, provenance_kinds, stage_name, unsupported_status
from agentpack.manifests.model import EvidenceClaims, Manifest


class ProjectState(NamedTuple):
    """What the project shows beyond its manifest."""

    has_instructions: bool
    has_descriptor: bool
    unpinned_plugins: Sequence[str]
    # As in the release record: `path`, `kind`, `required` and `result`.
    evaluations: Sequence[JsonObject]
    clean_revision: bool
    ships: Callable[[str], bool]


@dataclass(frozen=True)
class Evidence:
    sections: Mapping[str, JsonObject]
    assurance: JsonObject
    level: str
    # What the next stage needs.
    missing: Sequence[str]

    def to_json(self) -> JsonObject:
        stage = {"level": self.level, "name": STAGES[self.level]}
        return {"sections": dict(self.sections), "assurance": self.assurance, "stage": stage}

    def refuse_claim(self, level: str | None, path: str | None = None, line: int | None = None) -> list[Finding]:
        if level is None or level <= self.level:
            return []
        following = list(STAGES)[list(STAGES).index(self.level) + 1]
        message = f"{stage_name(level)} is claimed, but the evidence shows {stage_name(self.level)}"
        hint = f"{stage_name(following)} needs: {'; '.join(self.missing)}"
        return [error("stage-unsupported", message, path=path, line=line, hint=hint)]


def section_digest(manifest: Manifest, name: str) -> str:
    return digest_of(canonical(manifest.sections[name]))


def assess(manifest: Manifest, decisions: EvidenceClaims, state: ProjectState) -> tuple[Evidence, list[Finding]]:
    """Lay the `decisions` in agentpack.toml over what the manifest says itself, and climb the stages."""
    sections: dict[str, JsonObject] = {}
    findings = []
    for name in manifest.sections:
        # A section that exists, in a format with no status of its own, is proposed until someone looks at it.
        entry = decisions.sections.get(name) or manifest.claims.sections.get(name, {"status": "proposed"})
        section = sections[name] = {"status": entry.get("status", "missing"), "provenance": entry.get("provenance", [])}
        if name not in decisions.sections:
            continue
        is_same = entry.get("digest") == section_digest(manifest, name)
        section["provenance"] = [
            item
            for item in section["provenance"]
            if item["kind"] == "generated_proposal"
            or (is_same and (item["kind"] != "repository_evidence" or state.ships(item["file"])))
        ]
        if _at_least(status := section["status"], "confirmed") and (not is_same or unsupported_status(section)):
            reason = "has lost its evidence" if is_same else f"is not what was {status}"
            message = f"{name} {reason}, so it is proposed again"
            hint = f"look at it, then run `agentpack review {name} --status {status} --owner NAME`"
            findings.append(warning("review-outdated", message, path=SETTINGS_PATH, hint=hint))
            section["status"] = "proposed"

    ladder = _LADDERS.get(manifest.format, _agent_needs)
    needs = list(ladder(manifest, sections, state))
    blocked = min((level for level, _ in needs), default=None)
    level = max(level for level in STAGES if blocked is None or level < blocked)
    missing = [need for at, need in needs if at == blocked]
    evidence = Evidence(sections, manifest.claims.assurance | decisions.assurance, level, missing)
    for claims in (manifest.claims, decisions):
        findings += evidence.refuse_claim(claims.conformance, claims.path, claims.line)
    return evidence, findings


_Sections = Mapping[str, JsonObject]
_Needs = Iterator[tuple[str, str]]


def _at_least(status: object, least: str) -> bool:
    return status in STATUSES[STATUSES.index(least) :]


def _below(level: str, sections: _Sections, least: str, *names: str) -> _Needs:
    for name in names:
        status = sections.get(name, {}).get("status", "missing")
        if name not in sections:
            yield level, f"{name} in the manifest, and {least}"
        elif not _at_least(status, least):
            yield level, f"{name} {least}{'' if least == 'approved' else ' or better'} (it is {status})"


def _agent_needs(manifest: Manifest, sections: _Sections, state: ProjectState) -> _Needs:
    if not state.has_instructions:
        yield "L1", "instructions or a skill"
    if not state.has_descriptor:
        yield "L2", "an Agent Descriptor"
    yield from _below("L2", sections, "confirmed", "instances", "authority")
    for name, section in sections.items():
        if section["status"] == "proposed":
            yield "L3", f"a review of {name} (it is proposed)"
    for name in state.unpinned_plugins:
        yield "L3", f"plugin {name} pinned"
    image = dig(manifest.requests, "environment", "image")
    if image is not None and "@sha256:" not in image:
        yield "L3", "environment.image pinned by digest"
    for suite in state.evaluations:
        if suite["required"] and suite["result"] != "passed":
            yield "L3", f"evaluation {suite['path']} passed (use --run-evals)"
    yield from _below("L4", sections, "approved", "instances", "authority")
    if not any(suite["kind"] == "security" and suite["result"] == "passed" for suite in state.evaluations):
        yield "L4", "a security evaluation that passed"
    if not state.clean_revision:
        yield "L4", "a git revision with no uncommitted change"
    if not any("platform_evidence" in provenance_kinds(section) for section in sections.values()):
        yield "L5", "platform_evidence of a deployment (`agentpack review --platform`)"


def _gamestage_needs(manifest: Manifest, sections: _Sections, _state: ProjectState) -> _Needs:
    yield from _below("L1", sections, "confirmed", "app", "experience")
    platform = ("backend", "identity", "studio_app", "studio_surface", "interaction_cloud")
    yield from _below("L2", sections, "confirmed", *platform)
    yield from _below("L3", sections, "confirmed", "measurement", "deployment")
    yield from _below("L4", sections, "confirmed", "operations")
    yield from _below("L4", sections, "verified", "backend", "identity")
    if "platform_evidence" not in provenance_kinds(sections.get("deployment")):
        yield "L5", "platform_evidence on deployment"
    if "production" not in as_list(dig(manifest.sections.get("deployment"), "environments")):
        yield "L5", "a production environment in deployment"


_LADDERS: dict[str, Callable[[Manifest, _Sections, ProjectState], _Needs]] = {gamestage.FORMAT: _gamestage_needs}
