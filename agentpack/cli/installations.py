"""How packages, and what was done to them, are shown."""

from collections.abc import Iterator, Mapping, Sequence

from agentpack.authority.diff import Diff
from agentpack.cli.frame import Outcome
from agentpack.core.jsondata import JsonObject
from agentpack.core.text import counted
from agentpack.packages.results import Installation, Package, Placed
from agentpack.reports.report import Group, Report, WorkspaceReport


def installation_outcome(result: Installation) -> Outcome:
    lines = []
    for package in result.packages:
        if package.name in result.changed:
            lines.append(f"verified and installed {package.name}: {package.id} {package.version}")
            lines += [line for placed in package.placements for line in _tool_lines(placed)]
    lines += [f"removed {name}" for name in result.removed]
    noun = "other package" if lines else "package"
    if unchanged := len(result.packages) - len(result.changed):
        lines.append(f"{counted(unchanged, noun)} verified and in place")
    return Outcome(lines or ["there are no packages here"], _as_json(result), result.findings)


def review_outcome(result: Installation, reports: Mapping[str, Report], form: str) -> Outcome:
    from agentpack.reports.render import RENDERERS, WORKSPACE_RENDERERS

    if len(reports) == 1 or (reports and form != "html"):
        document = "\n\n".join(RENDERERS[form](report) for report in reports.values())
    elif form == "html":
        overview = Report("Updates", [], [], [Group(f"{counted(len(reports), 'package')} would change")])
        document = WORKSPACE_RENDERERS[form](WorkspaceReport(overview, dict(reports)))
    else:
        document = "Every package has the newest version in its range."
    data = _as_json(result) | ({} if form == "text" else {"report": document})
    return Outcome(data=data, findings=result.findings, document=document)


def list_outcome(packages: Sequence[Package], *, outdated: bool) -> Outcome:
    listed = [_identity(package) for package in packages]
    rows = [["NAME", "ID", "VERSION", *(["WANTED", "LATEST"] if outdated else []), "TOOLS"]]
    has_approvals = any(package.approved_by for package in packages)
    if has_approvals:
        rows[0].append("APPROVED BY")
    for package, item in zip(packages, listed, strict=True):
        newer = []
        if outdated:
            item |= {"wanted": package.wanted, "latest": package.latest}
            newer = [package.wanted or "-", package.latest or "-"]
        rows.append([package.name, package.id, package.version, *newer, ", ".join(package.tools)])
        if has_approvals:
            rows[-1].append(", ".join(package.approved_by) or "-")
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return Outcome(lines if packages else ["there are no packages here"], {"packages": listed})


def _tool_lines(placed: Placed) -> Iterator[str]:
    yield f"  {placed.tool}: {', '.join(placed.placed) or 'nothing'}"
    yield from (f"    left out: {text}" for text in placed.left_out)
    if placed.secrets:
        yield f"    set: {', '.join(placed.secrets)}"
    yield from (f"    note: {text}" for text in placed.notes)


def _identity(package: Package) -> JsonObject:
    return {
        "name": package.name,
        "id": package.id,
        "version": package.version,
        "tools": list(package.tools),
        "approvedBy": list(package.approved_by),
    }


def _as_json(result: Installation) -> JsonObject:
    packages = [
        _identity(package) | {"placements": list(map(_placed_json, package.placements))} for package in result.packages
    ]
    return {
        "packages": packages,
        "changed": result.changed,
        "removed": result.removed,
        "diffs": diffs_json(result.diffs),
    }


def diffs_json(diffs: Mapping[str, Diff]) -> JsonObject:
    return {
        name: {
            "widened": diff.widened,
            "widenedGrants": diff.widened_grants,
            "changes": [vars(change) for change in diff.changes],
            "patches": diff.patches,
        }
        for name, diff in diffs.items()
    }


def _placed_json(placed: Placed) -> JsonObject:
    return {
        "tool": placed.tool,
        "placed": placed.placed,
        "leftOut": placed.left_out,
        "secrets": placed.secrets,
        "notes": placed.notes,
    }
