"""How status, provenance and assurance are written down, in a Gamestage manifest and in agentpack.toml."""

import datetime
import re
from collections.abc import Iterator

from agentpack.core.documents import Document
from agentpack.core.findings import Finding
from agentpack.core.jsondata import JsonObject, as_object, dig, objects_in, pick, select
from agentpack.core.schema import TEXT, list_of, members, one_of, shaped, when

STATUSES = ("missing", "proposed", "confirmed", "verified", "approved")
STAGES = {
    "L0": "Concept",
    "L1": "Experience built",
    "L2": "Wired to the platform",
    "L3": "Ready to deploy",
    "L4": "Production ready",
    "L5": "Operating live",
}
EVIDENCE_KINDS = ("repository_evidence", "platform_evidence", "external_evidence")

_PROVENANCE_MEMBERS: dict[str, JsonObject] = {
    "human_decision": {
        "owner": TEXT,
        "date": shaped(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T ].+)?", "a date, YYYY-MM-DD"),
    },
    "generated_proposal": {"tool": TEXT},
    "repository_evidence": {"file": TEXT},
    "platform_evidence": {"system": TEXT, "id": TEXT},
    "external_evidence": {"supplier": TEXT},
}
_PROVENANCE = members({"kind": one_of(*_PROVENANCE_MEMBERS)}) | {
    "allOf": [when("kind", [kind], members(required)) for kind, required in _PROVENANCE_MEMBERS.items()]
}
SECTION_MEMBERS: JsonObject = {"status": one_of(*STATUSES), "provenance": list_of(_PROVENANCE)}

_ASSURANCE_CHECKS = ("accessibility", "security", "secrets", "privacy")
_ASSURANCE_RESULTS = ("passed", "issues_fixed", "issues_open")


def stage_name(level: str) -> str:
    return f"{STAGES[level]} ({level})"


def provenance_kinds(section: object) -> set[str]:
    return {str(entry.get("kind")) for entry in objects_in(dig(section, "provenance"))}


def unsupported_status(section: object) -> str | None:
    """What the section's provenance lacks for its status."""
    status, kinds = dig(section, "status"), provenance_kinds(section)
    if status == "approved" and "human_decision" not in kinds:
        return "a human_decision"
    if status == "verified" and kinds.isdisjoint(EVIDENCE_KINDS):
        return "repository, platform or external evidence"
    return None


def check_statuses(document: Document, pattern: str) -> Iterator[Finding]:
    for pointer, section in select(document.data, pattern):
        if lacking := unsupported_status(section):
            message = f"{pointer[-1]} is {section['status']}, but its provenance lacks {lacking}"
            hint = "add that provenance, or lower the status"
            yield document.error("status-unsupported", message, *pointer, "status", hint=hint)


def read_assurance(document: Document) -> tuple[JsonObject, list[Finding]]:
    """The records that count, and a warning for each that does not. Assurance never makes a file invalid."""
    counted, findings = {}, []
    for pointer, record in select(document.data, "assurance.*"):
        if problem := _assurance_problem(str(pointer[-1]), as_object(record)):
            member, rule = problem
            message = f"assurance.{pointer[-1]} is not counted: {member} must be {rule}"
            findings.append(document.warning("assurance-not-counted", message, *pointer, member))
        else:
            known = pick(record, "tool", "ran_at", "result", "owner", "evidence", "note")
            counted[str(pointer[-1])] = {name: str(value) for name, value in known.items()}
    return counted, findings


def _assurance_problem(check: str, record: JsonObject) -> tuple[str, str] | None:
    if check not in _ASSURANCE_CHECKS:
        return "its name", f"one of {', '.join(_ASSURANCE_CHECKS)}"
    if not record.get("tool"):
        return "tool", "the name of what ran"
    if not _is_date(str(record.get("ran_at"))):
        return "ran_at", "a date, YYYY-MM-DD"
    if record.get("result") not in _ASSURANCE_RESULTS:
        return "result", f"one of {', '.join(_ASSURANCE_RESULTS)}"
    return None


def _is_date(text: str) -> bool:
    try:
        datetime.date.fromisoformat(text)
    except ValueError:
        return False
    return re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", text) is not None
