"""How the results of a workspace's members are shown: one table, and one JSON list."""

import posixpath
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from agentpack.builder.parallel import Attempt
from agentpack.builder.workspace import Named, Roster
from agentpack.cli.frame import Outcome
from agentpack.cli.outcomes import release_outcome
from agentpack.cli.output import redacted
from agentpack.core.findings import Finding, has_errors
from agentpack.core.results import Release
from agentpack.core.text import counted, shortened

_Result = TypeVar("_Result")
# The codes whose path is not in the member's folder.
_ELSEWHERE = (
    "workspace-",
    "registry-",
    "tls-",
    "layout-",
    "disk-",
    "credentials-",
    "signatures-",
    "not-found",
    "git-",
    "commit-gone",
    "ref-unknown",
)


class Row(NamedTuple):
    status: str
    version: str
    note: str
    outcome: Outcome


def release_row(status: str, release: Release) -> Row:
    note = release.reference or str(release.bundle)
    return Row(
        status, release.record["application"]["version"], note.partition("@")[0], release_outcome(release, status)
    )


def workspace_outcome(
    workspace: Roster, attempts: Sequence[Attempt[_Result]], as_row: Callable[[_Result], Row]
) -> Outcome:
    table = [("MEMBER", "VERSION", "STATUS", "")]
    releases = []
    findings: list[Finding] = []
    for member, result, failure in attempts:
        row = as_row(result) if result is not None else _failed(failure.findings if failure else ())
        own = [_from_the_root(finding, member) for finding in row.outcome.findings]
        table.append((member.name, row.version, row.status, row.note))
        facts = {"name": member.name, "status": row.status, "path": member.subfolder or "."}
        releases.append(row.outcome.data | facts | {"findings": [redacted(finding).to_json() for finding in own]})
        findings += [_naming(member, finding) for finding in own if finding.severity != "info"]

    widths = [max(len(row[column]) for row in table) for column in range(3)]
    lines = ["  ".join([*map(str.ljust, row, widths), row[3]]).rstrip() for row in table]
    counts = Counter(row[2] for row in table[1:])
    lines += ["", f"{counted(len(attempts), 'member')}: " + ", ".join(f"{n} {status}" for status, n in counts.items())]
    for reason in dict.fromkeys(item.reason for item in workspace.skipped):
        names = [item.name for item in workspace.skipped if item.reason == reason]
        lines.append(f"{len(names)} skipped, because {reason}: {shortened(', '.join(names), 400)}")
    skipped = [item._asdict() for item in workspace.skipped]
    # A check that said no matters more than a registry that failed, because running again cannot mend it.
    code = min((failure.exit_code for _, _, failure in attempts if failure), default=1)
    return Outcome(
        lines, {"releases": releases, "skipped": skipped}, findings, failed=has_errors(findings), failure_code=code
    )


def _failed(findings: Sequence[Finding]) -> Row:
    codes = dict.fromkeys(finding.code for finding in findings if finding.severity == "error")
    data = dict.fromkeys(("bundle", "digest", "contentDigest", "record"))
    return Row("failed", "", ", ".join(codes), Outcome(data=data, findings=findings))


def _from_the_root(finding: Finding, member: Named) -> Finding:
    """A member's own files are named from its folder, and everything else from elsewhere already."""
    if finding.path is None or "://" in finding.path or finding.code.startswith(_ELSEWHERE):
        return finding
    path = posixpath.normpath(posixpath.join(member.subfolder, finding.path))
    hint = (
        finding.hint.replace(finding.path, path) if finding.hint and finding.code == "version-exists" else finding.hint
    )
    return replace(finding, path=path, hint=hint)


def _naming(member: Named, finding: Finding) -> Finding:
    return replace(finding, message=f"{member.name}: {finding.message}")
