"""`install --all`: the user's own packages, and then each project's. One that fails stops no other."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from agentpack.core.about import RECEIPT_PATH
from agentpack.core.errors import AgentpackError, disk_errors
from agentpack.core.findings import Finding
from agentpack.packages.known_projects import known_projects, note_missing
from agentpack.packages.results import Installation
from agentpack.packages.scope import is_project, project_scope, user_scope
from agentpack.packages.session import Options, with_catalogs
from agentpack.packages.workflow import install_as_consulted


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
        visits.append(Visit(user.root, True, _attempt(partial(install, replace(options, scope=user)))))
    visits += [Visit(root, False, _attempt(partial(in_project, root))) for root in sorted(known_projects())]
    return visits, options.catalogs.notes


def _attempt(install: Callable[[], Installation]) -> Installation:
    try:
        with disk_errors():
            return install()
    except AgentpackError as failure:
        return Installation(packages=(), findings=failure.findings, error_type=type(failure))
