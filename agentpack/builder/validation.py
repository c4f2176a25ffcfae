"""Every finding for a project, or for one of its documents."""

import json
import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from agentpack.builder.evaluations import run_suites
from agentpack.builder.packing import survey
from agentpack.builder.project import Project, examine
from agentpack.builder.scan import judge, judge_record
from agentpack.builder.workspace import Member
from agentpack.bundle.facts import suite_entry
from agentpack.core.about import DESCRIPTOR_PATH, SETTINGS_PATH
from agentpack.core.context import Context
from agentpack.core.documents import read_document
from agentpack.core.errors import UsageError
from agentpack.core.findings import Finding, error, has_errors, strictly
from agentpack.core.jsondata import JsonObject, dig
from agentpack.core.reading import read_limited
from agentpack.core.tree import Tree
from agentpack.frameworks.native import NativeFiles
from agentpack.frameworks.skills import check_skill
from agentpack.manifests import descriptor
from agentpack.manifests.evidence import Evidence
from agentpack.manifests.formats import FILENAMES, WITHHELD, guess_format, validate_manifest
from agentpack.manifests.model import Request
from agentpack.manifests.settings import read_settings


@dataclass(frozen=True)
class Validated:
    findings: list[Finding]
    application: JsonObject | None = None
    evidence: Evidence | None = None
    report: JsonObject = field(default_factory=dict)
    # By `--level`, or by `conformance` in the project.
    claims_a_stage: bool = False

    def strictly(self) -> "Validated":
        return replace(self, findings=strictly(self.findings))


def validate_project(
    root: Path,
    context: Context,
    *,
    level: str | None,
    format_version: str | None,
    run_evals: bool,
    member: Member | None = None,
) -> Validated:
    project = examine(root, format_version=format_version, member=member)
    _, hits = survey(project.selection.files, context)
    findings = project.findings + judge(hits, project.settings.allowances)
    findings += judge_record(_record_text(project), hits, project.settings.allowances)
    result = _with_evidence(project, findings, level, run_evals)
    return result.strictly() if project.settings.strict else result


def validate_file(path: Path, *, level: str | None, format_version: str | None, run_evals: bool) -> Validated:
    if path.name in FILENAMES:
        project = examine(path.parent, manifest_path=path.name, format_version=format_version)
        return _with_evidence(project, list(project.manifest_findings), level, run_evals)
    if path.name in WITHHELD:
        return Validated([item for item in examine(path.parent).manifest_findings if item.path == path.name])
    if level or run_evals:
        raise UsageError.of("usage", "--level and --run-evals need a project or its manifest", path=str(path))
    return _lone_document(path, format_version)


def _record_text(project: Project) -> bytes:
    """What a build would copy into the record."""
    manifest = project.manifest
    members = [manifest.application, manifest.requests, project.selection.source()] if manifest else []
    return json.dumps(members, ensure_ascii=False, default=str).encode(errors="replace")


def _with_evidence(project: Project, findings: list[Finding], level: str | None, run_evals: bool) -> Validated:
    manifest = project.manifest
    if manifest is None:
        return Validated(findings, report=project.report)
    pins, pin_findings = project.offline_pins()
    evaluations, suite_findings = [suite_entry(suite) for suite in manifest.evaluations], list[Finding]()
    if run_evals and not has_errors(findings):
        evaluations, suite_findings = run_suites(
            manifest.evaluations, project.selection.files, project.settings.eval_timeout
        )
    evidence, evidence_findings = project.assess(pins, evaluations, project.selection.source())
    findings = [*findings, *pin_findings, *suite_findings, *evidence_findings, *evidence.refuse_claim(level)]
    claims = (level, manifest.claims.conformance, project.settings.claims.conformance)
    return Validated(findings, manifest.application, evidence, project.report, claims_a_stage=any(claims))


def _lone_document(path: Path, format_version: str | None) -> Validated:
    name, content = path.name, read_limited(path)
    tree = Tree([name], {}, lambda _: content)
    if name == SETTINGS_PATH or path.suffix == ".toml":
        return Validated(read_settings(content, name)[1])
    if name == "SKILL.md":
        document = NativeFiles(tree).document(name)
        return Validated([*document.findings, *check_skill(document, path.resolve().parent.name, needs_name=True)])
    data = None if name == DESCRIPTOR_PATH else read_document(name, content).data
    if name == DESCRIPTOR_PATH or str(dig(data, "format")).startswith("agent-descriptor") or dig(data, "does"):
        return Validated(descriptor.validate_descriptor(name, content)[1])
    validation = validate_manifest(tree, name, Request(format_version=format_version), guess_format(name, data))
    missing = [
        error("path-missing", f'{named.role} "{named.path}" does not exist', path=name, line=named.line)
        for named in validation.named_paths
        if not named.may_be_missing and not os.path.exists(path.parent / named.path)
    ]
    application = validation.manifest.application if validation.manifest else None
    return Validated([*validation.findings, *missing], application, report=validation.report)
