"""How packages, and what was done to them, are shown."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

from agentpack.authority.diff import Diff
from agentpack.cli.frame import Outcome
from agentpack.cli.parts_table import aligned, parts_lines
from agentpack.core.findings import Finding, has_errors
from agentpack.core.jsondata import JsonObject
from agentpack.core.text import counted
from agentpack.packages.everywhere import Visit
from agentpack.packages.pins import short_commit, unsigned_words
from agentpack.packages.results import Installation, Package, Placed
from agentpack.reports.render import RENDERERS, WORKSPACE_RENDERERS
from agentpack.reports.report import Group, Report, WorkspaceReport

_STATES = {"held": "is held, and stays as it was", "revoked": "is revoked"}


def installation_outcome(result: Installation) -> Outcome:
    lines = []
    for package in result.packages:
        if package.name in result.changed:
            lines.append(_installed_line(package))
            lines += _table_lines(package, names_all=False)
    lines += [f"removed {name}" for name in result.removed]
    noun = "other package" if lines else "package"
    ready = [package for package in result.packages if result.outcomes.get(package.name) == "ready"]
    unchanged = [package for package in ready if package.name not in result.changed]
    if signed := sum(package.signed for package in unchanged):
        lines.append(f"{counted(signed, noun)} verified and in place")
    if unsigned := len(unchanged) - signed:
        lines.append(f"{counted(unsigned, noun)} unsigned, pinned and in place")
    locked = {package.name for package in result.packages}
    for name, state in result.outcomes.items():
        if state in _STATES:
            lines.append(f"{name} {_STATES[state]}" if name in locked else f"{name} is not installed")
    return _outcome(result)._replace(lines=lines or ["there are no packages here"])


def check_outcome(result: Installation) -> Outcome:
    """`install --check` has installed nothing, so with any drift it has only its findings to say."""
    return _outcome(result) if has_errors(result.findings) else installation_outcome(result)


def everywhere_outcome(visits: Sequence[Visit], notes: Sequence[Finding], *, check: bool) -> Outcome:
    lines, projects, findings, exit_codes = [], [], list(notes), []
    for visit in visits:
        result, place = visit.result, "your own packages" if visit.is_user else str(visit.root)
        outcome = check_outcome(result) if check else installation_outcome(result)
        is_skipped = result.findings and not result.outcomes
        lines += [f"{place}:", *(f"  {line}" for line in (["skipped"] if is_skipped else outcome.lines))]
        findings += [replace(finding, message=f"{finding.message} (in {place})") for finding in result.findings]
        is_ok = not has_errors(result.findings)
        projects.append({"path": str(visit.root), "global": visit.is_user, "ok": is_ok, **outcome.data})
        exit_codes += [] if is_ok else [outcome.failure_code]
    lines = lines or ["agentpack has installed nothing for you"]
    return Outcome(lines, {"projects": projects}, findings, failure_code=min(exit_codes, default=1))


def review_outcome(result: Installation, reports: Mapping[str, Report], form: str) -> Outcome:

    if len(reports) == 1 or (reports and form != "html"):
        document = "\n\n".join(RENDERERS[form](report) for report in reports.values())
    elif form == "html":
        overview = Report("Updates", [], [], [Group(f"{counted(len(reports), 'package')} would change")])
        document = WORKSPACE_RENDERERS[form](WorkspaceReport(overview, dict(reports)))
    elif has_errors(result.findings):
        document = "No package can be updated."
    else:
        document = "Every package has the newest version in its range."
    data = _as_json(result) | ({} if form == "text" else {"report": document})
    return _outcome(result)._replace(data=data, document=document)


def list_outcome(packages: Sequence[Package], *, outdated: bool, verbose: bool) -> Outcome:
    listed = [_with_placements(package) if verbose else _identity(package) for package in packages]
    rows = [["NAME", "ID", "VERSION", *(["WANTED", "LATEST"] if outdated else []), "TOOLS"]]
    has_approvals = any(package.approved_by for package in packages)
    if has_approvals:
        rows[0].append("APPROVED BY")
    has_unsigned = not all(package.signed for package in packages)
    if has_unsigned:
        rows[0].append("SOURCE")
    for package, item in zip(packages, listed, strict=True):
        newer = []
        if outdated:
            item |= {"wanted": package.wanted, "latest": package.latest}
            item |= {"wantedCommit": package.wanted_commit, "outdated": package.outdated}
            newer = [_wanted_cell(package), package.latest or "-"]
        version = f"{package.version} (revoked)" if package.revoked else package.version
        rows.append([package.name, package.id or "-", version, *newer, ", ".join(package.tools)])
        if has_approvals:
            rows[-1].append(", ".join(package.approved_by) or "-")
        if has_unsigned:
            rows[-1].append(package.source if package.signed else _unsigned_source(package))
    lines = aligned(rows)
    for package in packages:
        if package.placements:
            lines += ["", package.name, *_table_lines(package, names_all=True)]
    findings = [finding for package in packages for finding in package.findings]
    return Outcome(lines if packages else ["there are no packages here"], {"packages": listed}, findings)


def _installed_line(package: Package) -> str:
    if package.signed:
        return f"verified and installed {package.name}: {package.id} {package.version}"
    return f"installed {package.name} {package.version} from {_unsigned_source(package)}"


def _unsigned_source(package: Package) -> str:
    return f"{package.source} ({unsigned_words(package.commit)})"


def _wanted_cell(package: Package) -> str:
    """A branch, a moved tag and a folder change under one version."""
    if package.outdated and package.wanted == package.version:
        return f"{package.wanted} ({short_commit(package.wanted_commit) if package.wanted_commit else 'changed'})"
    return package.wanted or "-"


def _outcome(result: Installation) -> Outcome:
    return Outcome(data=_as_json(result), findings=result.findings, failure_code=result.error_type.exit_code)


def _table_lines(package: Package, *, names_all: bool) -> list[str]:
    return [f"  {line}" for line in parts_lines(package.placements, names_all=names_all)]


def _identity(package: Package) -> JsonObject:
    return {
        "name": package.name,
        "id": package.id,
        "version": package.version,
        "type": package.type,
        "signed": package.signed,
        "source": package.source,
        "commit": package.commit,
        "tools": list(package.tools),
        "approvedBy": list(package.approved_by),
        "revoked": package.revoked,
    }


def _with_placements(package: Package) -> JsonObject:
    return _identity(package) | {"placements": list(map(_placed_json, package.placements))}


def _as_json(result: Installation) -> JsonObject:
    return {
        "packages": list(map(_with_placements, result.packages)),
        "outcomes": result.outcomes,
        "changed": result.changed,
        "removed": result.removed,
        "diffs": diffs_json(result.diffs),
    }


def diffs_json(diffs: Mapping[str, Diff]) -> JsonObject:
    return {
        name: {
            "widened": diff.widened,
            "widenedGrants": diff.widened_grants,
            "changes": [asdict(change) for change in diff.changes],
            "patches": diff.patches,
        }
        for name, diff in diffs.items()
    }


def _placed_json(placed: Placed) -> JsonObject:
    return {
        "tool": placed.tool,
        "placed": placed.placed,
        "leftOut": placed.left_out,
        "parts": [asdict(part) for part in placed.parts],
        "secrets": placed.secrets,
        "notes": placed.notes,
    }
