"""An audit for people, as SARIF 2.1.0, and as a CycloneDX 1.6 bill of materials."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from agentpack.audit.items import UNLOADED, Audit, Item, summary_of
from agentpack.core.about import VERSION
from agentpack.core.findings import Finding, info, warning
from agentpack.core.jsondata import JsonObject
from agentpack.core.secrets import redact
from agentpack.core.text import counted
from agentpack.reports.render import RENDERERS, as_text
from agentpack.reports.report import Banner, Report, Row, Section, inert

_SARIF_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_LEVELS = {"error": "error", "warning": "warning", "info": "note"}
_LONGEST_NAME = 200


def render(audit: Audit, form: str) -> str:
    if form == "sarif":
        return json.dumps(_sarif(audit), indent=2)
    if form == "cyclonedx":
        return json.dumps(_cyclonedx(audit), indent=2)
    return as_text(_report(audit), "Audit") if form == "text" else RENDERERS[form](_report(audit))


def _report(audit: Audit) -> Report:
    items = audit.items
    errors = [finding for finding in audit.findings if finding.severity == "error"]
    unread = [finding for finding in audit.findings if finding.severity != "error" and finding.code != UNLOADED]
    unloaded = [finding for finding in audit.findings if finding.code == UNLOADED]
    credentials = [(sign.place, _title(item), sign.name) for item in items for sign in item.credentials]
    cues = [(cue.place, _title(item), cue.name, cue.text) for item in items for cue in item.cues]
    grants = [
        (_title(item), grant.type, grant.name, summary_of(grant)) for item in items for grant in item.allowing_grants
    ]
    loaded = [(item.type, item.name, item.place, item.package or "-", ", ".join(sorted(item.tools))) for item in items]
    tables: list[tuple[str, Row, list[Row]]] = [
        ("Revoked, edited or over a ceiling", ("Place", "Problem"), [_finding_row(finding) for finding in errors]),
        ("Literal credentials", ("Place", "Item", "Kind"), list(credentials)),
        ("Cues", ("Place", "Item", "Cue", "Line"), list(cues)),
        ("Revoked and unloaded", ("Place", "Problem"), [_finding_row(finding) for finding in unloaded]),
        ("Not read", ("Place", "Reason"), [_finding_row(finding) for finding in unread]),
        ("Grants", ("Item", "Type", "Name", "What"), list(dict.fromkeys(grants))),
        ("Loaded", ("Type", "Name", "Place", "Package", "Tools"), list(loaded)),
    ]
    sections = [Section(f"{title} ({len(rows):,})", columns, rows) for title, columns, rows in tables if rows]
    counts = [counted(len(errors), "error"), counted(len(credentials), "literal credential"), counted(len(cues), "cue")]
    is_good = not (errors or credentials or cues or unread or unloaded)
    banner = Banner(is_good, "NOTHING FLAGGED" if is_good else "NEEDS A LOOK", (", ".join(counts),))
    types = Counter("settings file" if item.type == "settings" else item.type for item in items)
    title = ", ".join(counted(amount, name) for name, amount in sorted(types.items())) or "nothing is loaded"
    return Report(title, [banner], sections)


def _title(item: Item) -> str:
    return f"{item.type} {inert(item.name, _LONGEST_NAME)}"


def _finding_row(finding: Finding) -> Row:
    return f"{finding.path or ''}{f':{finding.line}' if finding.line else ''}", finding.message


def _sarif(audit: Audit) -> JsonObject:
    findings = [*audit.findings, *(finding for item in audit.items for finding in _findings_of(item))]
    findings.sort(key=lambda finding: list(_LEVELS).index(finding.severity))
    rules = [{"id": code} for code in dict.fromkeys(finding.code for finding in findings)]
    run = {
        "tool": {"driver": {"name": "agentpack", "version": VERSION, "rules": rules}},
        "results": [_result(finding) for finding in findings],
    }
    return {"$schema": _SARIF_SCHEMA, "version": "2.1.0", "runs": [run]}


def _findings_of(item: Item) -> Iterator[Finding]:
    for sign in item.credentials:
        yield warning("secret-found", f"{_title(item)} holds {sign.name}", path=sign.path, line=sign.line)
    for cue in item.cues:
        yield Finding("warning", f"cue/{cue.name}", f"{_title(item)}: {cue.text}", cue.path, cue.line)
    for grant in item.allowing_grants:
        message = f"{_title(item)}: {grant.name}: {summary_of(grant)}"
        yield Finding("info", f"grant/{grant.type}", message, grant.source, grant.line)
    yield info("loaded", f"{_title(item)} is loaded by {', '.join(sorted(item.tools))}", path=item.path, line=item.line)


def _result(finding: Finding) -> JsonObject:
    # In SARIF's plain text, brackets make a link and braces a placeholder.
    text = re.sub(r"[\\\[\]]", r"\\\g<0>", inert(finding.message)).replace("{", "{{").replace("}", "}}")
    result: JsonObject = {"ruleId": finding.code, "level": _LEVELS[finding.severity], "message": {"text": text}}
    if finding.path:
        region = {"region": {"startLine": finding.line}} if finding.line else {}
        result["locations"] = [{"physicalLocation": {"artifactLocation": _artifact(finding.path), **region}}]
    return result


def _artifact(shown: str) -> JsonObject:
    path = redact(shown)
    if Path(path).is_absolute():
        return {"uri": Path(path).as_uri()}
    base = "HOME" if path.startswith("~/") else "%SRCROOT%"
    return {"uri": quote(os.fsencode(path.removeprefix("~/"))), "uriBaseId": base}


def _cyclonedx(audit: Audit) -> JsonObject:
    components, services = [], []
    for number, item in enumerate(audit.items):
        part = {
            "bom-ref": f"{item.type}:{number}",
            "name": inert(item.name, _LONGEST_NAME),
            "properties": _properties(item),
        }
        if item.type == "server":
            services.append(part)
        else:
            components.append({"type": "library" if item.type == "plugin" else "file", **part})
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {"tools": {"components": [{"type": "application", "name": "agentpack", "version": VERSION}]}},
        "components": components,
        "services": services,
    }


def _properties(item: Item) -> list[JsonObject]:
    values = [
        ("type", item.type),
        ("path", item.place),
        *(("tool", tool) for tool in sorted(item.tools)),
        *([("package", item.package)] if item.package else []),
        *(("problem", code) for code in item.problems),
        *(("grant", f"{grant.type} {grant.name}: {summary_of(grant)}") for grant in item.allowing_grants),
        *(("cue", f"{cue.name} at {cue.place}") for cue in item.cues),
        *(("credential", f"{sign.name} at {sign.place}") for sign in item.credentials),
    ]
    return [{"name": f"agentpack:{name}", "value": inert(value)} for name, value in values]
