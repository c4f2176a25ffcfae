"""How `diff --workspace` is shown: one report, and one JSON list."""

from collections.abc import Sequence
from functools import partial

from agentpack.builder.parallel import Attempt
from agentpack.builder.workspace import Roster
from agentpack.cli.frame import Outcome
from agentpack.cli.workspaces import Row, workspace_outcome
from agentpack.core.findings import error
from agentpack.core.jsondata import pick
from agentpack.reports.json_data import diff_json
from agentpack.reports.render import WORKSPACE_RENDERERS
from agentpack.reports.workspace import MemberDiff, workspace_report


def workspace_diff_outcome(
    prefix: str,
    workspace: Roster,
    attempts: Sequence[Attempt[MemberDiff]],
    removed: Sequence[str] | None,
    form: str,
    fail_on: str | None,
) -> Outcome:
    members = [_member_diff(attempt) for attempt in attempts]
    skipped = {entry.name: entry.reason for entry in workspace.skipped}
    document = WORKSPACE_RENDERERS[form](workspace_report(prefix, members, skipped, removed))
    outcome = workspace_outcome(workspace, attempts, partial(_row, fail_on))
    # A member that could not be compared is not proven harmless.
    any_failed = any(member.status == "failed" for member in members)
    data = {
        "widened": any_failed or any(member.count("widened") for member in members),
        "widenedGrants": any_failed or any(member.count("grants") for member in members),
        "releases": [
            pick(release, "name", "status", "path", "findings") | diff_json(member.diff, member.old, member.new)
            for release, member in zip(outcome.data["releases"], members, strict=True)
        ],
        "skipped": outcome.data["skipped"],
        "removed": removed,
    }
    if form != "text":
        data["report"] = document
    return outcome._replace(lines=(), data=data, document=document)


def _member_diff(attempt: Attempt[MemberDiff]) -> MemberDiff:
    member, result, failure = attempt
    return result or MemberDiff(member.name, "failed", failure.findings if failure else ())


def _row(fail_on: str | None, member: MemberDiff) -> Row:
    findings = list(member.findings)
    if fail_on and member.count(fail_on):
        findings.append(error("authority-widened", "it may do more than what is published"))
    return Row(member.status, "", "", Outcome(findings=findings))
