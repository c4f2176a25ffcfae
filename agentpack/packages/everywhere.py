"""`install --all`: the user's own packages, and then each project's. One that fails stops no other."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from agentpack.core.about import RECEIPT_PATH
from agentpack.core.errors import AgentpackError, CheckFailed, disk_errors
from agentpack.core.findings import Finding
from agentpack.packages.known_projects import known_projects, note_missing
from agentpack.packages.package_policy import policy_for_plugins
from agentpack.packages.receipt import package_of
from agentpack.packages.results import Installation
from agentpack.packages.revocations import revocations_in_folder
from agentpack.packages.scope import Scope, is_project, project_scope, user_scope
from agentpack.packages.session import Options, with_catalogs
from agentpack.packages.workflow import install_as_consulted
from agentpack.trust.policy import Policy


@dataclass(frozen=True)
class Visit:
    root: Path
    is_user: bool
    # It has only findings if there is no project any more, or if nothing could be done in it.
    result: Installation


def install_everywhere(options: Options, *, locked: bool, check: bool) -> tuple[list[Visit], tuple[Finding, ...]]:
    """With what there is to say of the catalogs, which are refreshed once."""
    options = with_catalogs(options, "now")
    install = partial(install_as_consulted, locked=locked, check=check)

    def in_project(root: Path) -> Installation:
        # Never in a project above it, which may be one that the user has not installed.
        if not is_project(root):
            return Installation(packages=(), findings=(note_missing(root),))
        return install(replace(options, scope=project_scope(root)))

    visits = []
    user = user_scope()
    if is_project(user.settings_folder) or os.path.lexists(user.path_of(RECEIPT_PATH)):
        result = _attempt(partial(install, replace(options, scope=user)))
        visits.append(Visit(user.root, True, _with_still_loaded(result, user, options.policy)))
    for root in sorted(known_projects()):
        result = _attempt(partial(in_project, root))
        scope = Scope(root, root, is_user=False)
        visits.append(Visit(root, False, _with_still_loaded(result, scope, options.policy)))
    return visits, options.catalogs.notes


def _with_still_loaded(result: Installation, scope: Scope, policy: Policy) -> Installation:
    """Where nothing could be done, the store still tells which revoked releases the tools go on loading."""
    if result.outcomes or not policy.has_revocations:
        return result
    folders = []
    with suppress(OSError):
        folders = sorted(scope.store.iterdir())
    hint = f"repair or restore agentpack.toml and agentpack.lock, then run `agentpack install` for {scope.root}"
    findings = []
    for folder in folders:
        name = package_of(folder.name)
        for revocation in revocations_in_folder(folder, policy if name == folder.name else policy_for_plugins(policy)):
            message = f"{name} is still loaded here: {revocation.message}"
            findings.append(replace(revocation, message=message, path=str(scope.root), line=None, hint=hint))
    if not findings:
        return result
    return replace(result, findings=(*result.findings, *findings), error_type=result.error_type or CheckFailed)


def _attempt(install: Callable[[], Installation]) -> Installation:
    try:
        with disk_errors():
            return install()
    except AgentpackError as failure:
        return Installation(packages=(), findings=failure.findings, error_type=type(failure))
