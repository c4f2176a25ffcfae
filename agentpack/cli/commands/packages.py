"""`agentpack add`, `install`, `update`, `remove` and `list`."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NotRequired, TypedDict, TypeVar, Unpack

import click

from agentpack.cli import choices
from agentpack.cli.consent import ask_about_package
from agentpack.cli.frame import Outcome, command
from agentpack.cli.installations import (
    check_outcome,
    everywhere_outcome,
    installation_outcome,
    list_outcome,
    review_outcome,
)
from agentpack.cli.options import (
    EXISTING_FOLDER,
    flag,
    identity_options,
    options,
    policy_option,
    registry_options,
)
from agentpack.cli.progress import running
from agentpack.cli.streams import can_show_and_ask
from agentpack.core.errors import UsageError
from agentpack.core.findings import info
from agentpack.installer.gate import Consent
from agentpack.packages import listing, workflow
from agentpack.packages.addition import Addition
from agentpack.packages.everywhere import install_everywhere
from agentpack.packages.scope import Scope, choose_scope
from agentpack.packages.session import Options
from agentpack.packages.takeover.workflow import add_or_take_over
from agentpack.trust.policy import choose_policy

_Question = TypeVar("_Question")
_Answer = TypeVar("_Answer")


class _Shared(TypedDict):
    """The flags that these commands hand on to `_options`."""

    project: Path
    is_user: bool
    plain_http: bool
    ca_file: Path | None
    policy: Path | None
    offline: NotRequired[bool]
    accept_authority: NotRequired[bool]
    backup_conflicts: NotRequired[bool]


_scope_options = options(
    click.option("-C", "project", metavar="DIR", type=EXISTING_FOLDER, default=".", help="A folder of the project."),
    click.option("--global", "is_user", is_flag=True, help="Work on your own packages, which every project sees."),
    policy_option,
    registry_options,
)
_changing_options = options(
    flag("--backup-conflicts", "Move local edits of installed files to a backup folder instead of stopping."),
    _scope_options,
)
_gated_options = options(flag("--accept-authority", "Accept what the release may do, unasked."), _changing_options)


@command("add")
@click.argument("reference", metavar="[SOURCE]", default="")
@click.option("--from", "from_file", metavar="FILE", help="Take over the packages of a skills-lock.json or an apm.yml.")
@click.option("--version", metavar="RANGE", help="An npm range. Default: compatible with the newest version.")
@click.option("--ref", metavar="REF", help="In place of a range, a git branch, tag or commit.")
@click.option("--path", metavar="DIR", help="A subfolder of the repository or the folder.")
@click.option("--plugin", metavar="NAME", help="An entry of its marketplace.")
@click.option("--name", metavar="NAME", help="What to call it here. Default: the plugin's or the repository's name.")
@click.option(
    "--tool",
    "tools",
    multiple=True,
    metavar="TOOL",
    help="claude-code, codex, gemini-cli, opencode, copilot, goose or cursor. Default: those that you use.",
)
@click.option("--skill", "skills", multiple=True, metavar="SKILL", help="Place only this skill, and no hook or server.")
@click.option("--key", metavar="PUB", help="Record this public key, and trust it for this package alone.")
@identity_options
@click.option("--app", metavar="ID", help="Refuse a release of any other application id.")
@_gated_options
def add(
    reference: str,
    from_file: str | None,
    version: str | None,
    ref: str | None,
    path: str | None,
    plugin: str | None,
    name: str | None,
    tools: tuple[str, ...],
    skills: tuple[str, ...],
    key: str | None,
    identity: str | None,
    issuer: str | None,
    trusted_root: Path | None,
    app: str | None,
    **shared: Unpack[_Shared],
) -> Outcome:
    """Pin a package, and install it into your agent tools.

    SOURCE is owner/repo on GitHub, a git URL or ./folder, which are unsigned; a registry's signed release;
    or a name in the catalog that you follow.
    """

    with _options(**shared) as chosen:
        addition = Addition(
            reference, version, name, tools, skills, key, app, identity, issuer, trusted_root, ref, path, plugin
        )
        result = add_or_take_over(addition, from_file, chosen)
    return _saying_where(installation_outcome(result), chosen.scope, shared["project"])


@command("install")
@flag("--locked", "Refuse to change agentpack.lock.")
@flag("--offline", "Use only the cache, and what is installed.")
@flag("--check", "Change nothing, and exit 1 on any drift.")
@click.option(
    "--all", "everywhere", is_flag=True, help="Refresh the catalog, and do this for you and in every project."
)
@_gated_options
def install(locked: bool, check: bool, everywhere: bool, **shared: Unpack[_Shared]) -> Outcome:
    """Make the project match agentpack.lock."""
    if everywhere:
        if shared["is_user"] or shared["project"] != Path():
            raise UsageError.of("usage", "--all takes neither -C nor --global")
        shared["is_user"] = True  # It may be started anywhere, also where no project can be.
        with _options(**shared) as chosen:
            # A question would not say which project it is about.
            unasked = replace(chosen, consent=replace(chosen.consent, confirm=None))
            return everywhere_outcome(*install_everywhere(unasked, locked=locked, check=check), check=check)

    with _options(**shared) as chosen:
        result = workflow.install(chosen, locked=locked, check=check)
    outcome = check_outcome(result) if check else installation_outcome(result)
    return _saying_where(outcome, chosen.scope, shared["project"])


@command("update")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@flag("--dry-run", "Change nothing, and print the review.")
@click.option("--format", "form", type=click.Choice(["text", "markdown", "html"]), help="The form of that review.")
@_gated_options
def update(names: tuple[str, ...], dry_run: bool, form: str | None, **shared: Unpack[_Shared]) -> Outcome:
    """Move packages to the newest version in range, through the gate."""

    if form is not None and not dry_run:
        raise UsageError.of("usage", "--format needs --dry-run", hint="add --dry-run, or leave it out")
    with _options(**shared) as chosen:
        if dry_run:
            outcome = review_outcome(*workflow.preview_update(names, chosen), form or "text")
        else:
            outcome = installation_outcome(workflow.update(names, chosen))
    return _saying_where(outcome, chosen.scope, shared["project"])


@command("remove")
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@_changing_options
def remove(names: tuple[str, ...], **shared: Unpack[_Shared]) -> Outcome:
    """Take out exactly what was put in for a package."""

    with _options(**shared) as chosen:
        result = workflow.remove(names, chosen)
    return _saying_where(installation_outcome(result), chosen.scope, shared["project"])


@command("list")
@flag("--outdated", "Also show the newest version in range, and the newest of all.")
@flag("--verbose", "Also show which parts each tool gets, and why it lacks the others.")
@_scope_options
def list(outdated: bool, verbose: bool, **shared: Unpack[_Shared]) -> Outcome:
    """Show the packages that agentpack.lock pins."""

    with _options(**shared) as chosen:
        packages = listing.list_packages(chosen, outdated=outdated, verbose=verbose)
    return _saying_where(list_outcome(packages, outdated=outdated, verbose=verbose), chosen.scope, shared["project"])


def _saying_where(outcome: Outcome, scope: Scope, folder: Path) -> Outcome:
    if scope.is_user or scope.root == folder.resolve():
        return outcome
    note = info("project-above", f"this folder belongs to the project in {scope.root}")
    return outcome._replace(findings=[note, *outcome.findings])


@contextmanager
def _options(
    *,
    project: Path,
    is_user: bool,
    plain_http: bool,
    ca_file: Path | None,
    policy: Path | None = None,
    offline: bool = False,
    accept_authority: bool = False,
    backup_conflicts: bool = False,
) -> Iterator[Options]:
    with ExitStack() as bars:

        def on_terminal(ask: Callable[[_Question], _Answer]) -> Callable[[_Question], _Answer] | None:
            def without_bars(question: _Question) -> _Answer:
                bars.close()
                return ask(question)

            return without_bars if can_show_and_ask() else None

        yield Options(
            scope=choose_scope(project, is_user=is_user),
            policy=choose_policy((), policy),
            context=bars.enter_context(running(plain_http, ca_file)),
            consent=Consent(
                accept_authority=accept_authority,
                backup_conflicts=backup_conflicts,
                confirm=on_terminal(ask_about_package),
            ),
            offline=offline,
            choose_plugin=on_terminal(choices.choose_plugin),
            choose_tools=on_terminal(choices.choose_tools),
        )
