"""`audit`: what the agent tools would load here. It changes nothing, and uses neither the cache nor the network."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from agentpack.audit.disk import Disk, Gap
from agentpack.audit.installed import Installed
from agentpack.audit.items import Audit, Item
from agentpack.audit.search import find_items
from agentpack.authority.ceilings import Holder, check_ceilings
from agentpack.core.errors import AgentpackError, disk_errors
from agentpack.core.findings import Finding, warning
from agentpack.frameworks.grants import ANY_GRANT, Unknown
from agentpack.packages.known_projects import known_projects
from agentpack.packages.scope import Scope, project_scope, user_scope
from agentpack.trust.policy import Policy, choose_policy


@disk_errors()
def audit(folder: Path, policy_file: Path | None = None, *, all_projects: bool = False) -> Audit:
    user = user_scope()
    here = _project_folders(folder, user)
    known = sorted(known_projects()) if all_projects else []
    others = [[Scope(root, root, is_user=False)] for root in known if os.path.isdir(root)]
    projects = [scopes for scopes in (here, *others) if scopes]
    scopes = list({scope.root: scope for scopes in (*projects, [user]) for scope in scopes}.values())
    disk = Disk(user.root, here[0].root if here else None, [scope.root for scope in scopes])
    policy, findings = _policy(policy_file)
    for root in known:
        if not os.path.isdir(root):
            findings.append(warning("project-missing", "there is no project here any more", path=disk.shown(root)))

    items = find_items(disk, user, projects)
    installs = [Installed(scope, policy, disk) for scope in scopes]
    for installed in installs:
        installed.check()
        findings += [finding for errors in installed.errors.values() for finding in errors]
        findings += installed.warnings
    for item in items:
        if item.type == "settings":
            item.grants = [grant for grant in item.grants if not any(own.is_own_switch(grant) for own in installs)]
        findings += _judge(item, installs, policy)
    items = [item for item in items if item.type != "settings" or item.allowing_grants or item.credentials]
    for gap in dict.fromkeys(disk.gaps):
        findings += _about_gap(gap, policy)
    findings.sort(key=lambda finding: finding.severity != "error")
    return Audit(tuple(sorted(items, key=lambda item: item.order)), tuple(dict.fromkeys(findings)))


def _project_folders(folder: Path, user: Scope) -> list[Scope]:
    """From the top of the checkout down to `folder`, as tools look in each. The home folder is no project."""
    start = folder.resolve()
    if user.root.exists() and start.samefile(user.root):
        return []
    upwards = [above for above in (start, *start.parents) if above == start or not user.root.is_relative_to(above)]
    checkouts = (above for above in upwards if os.path.lexists(above / ".git"))
    top = next(checkouts, project_scope(start).root)
    return [Scope(root, root, is_user=False) for root in (*reversed(start.parents), start) if root.is_relative_to(top)]


def _policy(file: Path | None) -> tuple[Policy, list[Finding]]:
    """A broken policy is an error, and the list is still worth having."""
    try:
        with disk_errors():
            return choose_policy((), file), []
    except AgentpackError as failure:
        return Policy(), list(failure.findings)


def _judge(item: Item, installs: Sequence[Installed], policy: Policy) -> list[Finding]:
    """Gives the item its package and its problems. Returns the errors that are about the item alone."""
    for installed in installs:
        item.package = installed.package_of(item)
        if item.package is not None:
            item.problems = list(dict.fromkeys(finding.code for finding in installed.errors.get(item.package, ())))
            if installed.is_judged(item):
                return []
            break
    broken = check_ceilings(policy, item.grants, (), Holder("this machine"))
    findings = [_at(finding, item.path, item.line) for finding in broken]
    item.problems = list(dict.fromkeys([*item.problems, *(finding.code for finding in findings)]))
    return findings


def _about_gap(gap: Gap, policy: Policy) -> Iterator[Finding]:
    hint = "mend or remove it: the audit cannot tell all that it holds"
    yield warning("not-audited", gap.reason, path=gap.path, line=gap.line, hint=hint)
    if gap.could_grant:
        unknown = Unknown(gap.path, (), None, gap.reason, could_grant=ANY_GRANT)
        yield from (_at(finding, gap.path, gap.line) for finding in check_ceilings(policy, (), [unknown], Holder("")))


def _at(refusal: Finding, path: str, line: int | None) -> Finding:
    return replace(
        refusal, path=path, line=line, hint=f"remove it, or change the rule at {refusal.path}:{refusal.line}"
    )
