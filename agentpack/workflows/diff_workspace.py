"""`diff --workspace`: each member of a workspace against its newest release."""

from dataclasses import replace

from agentpack.authority.diff import Diff, compare
from agentpack.authority.snapshot import Snapshot, nothing_like
from agentpack.builder.derivation import Naming
from agentpack.builder.parallel import Attempt, each_member
from agentpack.builder.project import Project, examine
from agentpack.builder.workspace import Member, Roster, Workspace
from agentpack.bundle.record import parse_record
from agentpack.core.context import Context
from agentpack.core.errors import raise_on_errors
from agentpack.core.findings import Finding, warning
from agentpack.core.jsondata import JsonObject
from agentpack.core.versions import tag_for
from agentpack.registry.listing import repositories_below
from agentpack.registry.published import Published
from agentpack.registry.reference import Reference
from agentpack.reports.comparison import Comparison
from agentpack.reports.json_data import side_json
from agentpack.reports.viewing import find_if_published, project_snapshot, record_snapshot, view_published
from agentpack.reports.workspace import MemberDiff, Status
from agentpack.trust.policy import Policy


def diff_workspace(
    prefix: Reference, workspace: Workspace, naming: Naming, policy: Policy, context: Context
) -> list[Attempt[MemberDiff]]:
    naming.check()
    # One bar counts the members, in place of a bar for each transfer.
    quiet = context.without_progress()
    return each_member(workspace, lambda member, _: _diff_member(prefix, member, naming, policy, quiet), context)


def removed_members(prefix: Reference, workspace: Roster, context: Context) -> list[str] | None:
    """What is published under the prefix, and is no member. `None` if the registry does not say."""
    published = repositories_below(prefix, context)
    known = {item.name for item in workspace.members} | {item.name for item in workspace.skipped}
    return None if published is None else [name for name in published if name not in known]


def _diff_member(prefix: Reference, member: Member, naming: Naming, policy: Policy, context: Context) -> MemberDiff:
    project = examine(member.folder, member=member, naming=naming)
    raise_on_errors(project.findings)
    new = project_snapshot(project, context)
    repository = prefix.below(member.name)
    newest = find_if_published(repository, context)
    if newest is None:
        return compared_member(member.name, str(member.folder), "new", nothing_like(new), new, [])
    if _has_same_content(newest, new):
        before, after = (side_json(str(member.folder), side) for side in (record_snapshot(newest, policy), new))
        return unchanged_member(member.name, before, after)
    warnings = _check_version_is_free(repository, project, new, context)
    with view_published(newest, policy, context) as old:
        return compared_member(member.name, str(member.folder), "changed", old, new, warnings)


def _has_same_content(published: Published, new: Snapshot) -> bool:
    return parse_record(published.read_record()).facts.lock.digest == new.record.facts.lock.digest


def _check_version_is_free(repository: Reference, project: Project, new: Snapshot, context: Context) -> list[Finding]:
    version = new.record.facts.application.version
    taken = find_if_published(repository._replace(tag=tag_for(version)), context)
    if taken is None or _has_same_content(taken, new):
        return []
    origin = project.version_origin
    message = f"version {version} is already published with other content, so releasing this would fail"
    return [warning("version-exists", message, path=origin.file, hint=origin.hint)]


def unchanged_member(name: str, old: JsonObject, new: JsonObject) -> MemberDiff:
    return MemberDiff(name, "unchanged", (), Diff((), {}, ()), old=old, new=new)


def compared_member(
    name: str, target: str, status: Status, old: Snapshot, new: Snapshot, warnings: list[Finding]
) -> MemberDiff:
    diff = compare(old, new)
    diff = replace(diff, findings=(*warnings, *diff.findings))
    compared = Comparison.of(old, new, diff)
    return MemberDiff(
        name,
        status,
        diff.findings,
        compared.diff,
        old=side_json(target, old),
        new=side_json(target, new),
        report=compared.report(),
    )
