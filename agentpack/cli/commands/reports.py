"""`agentpack inspect` and `agentpack diff`."""

import json
from contextlib import ExitStack
from pathlib import Path

import click

from agentpack.authority.changes import stops_at
from agentpack.builder.derivation import Naming
from agentpack.builder.workspace import find_workspace
from agentpack.cli import options
from agentpack.cli.frame import Outcome, command
from agentpack.cli.progress import running
from agentpack.cli.workspace_diff import workspace_diff_outcome
from agentpack.core.context import Context
from agentpack.core.errors import UsageError
from agentpack.core.findings import error
from agentpack.core.secrets import redact
from agentpack.registry.reference import parse_prefix
from agentpack.reports.abilities import shown_grants
from agentpack.reports.inspection import inspection
from agentpack.reports.json_data import diff_json, side_json, snapshot_json
from agentpack.reports.render import RENDERERS
from agentpack.reports.sbom import cyclonedx
from agentpack.reports.viewing import view_for_inspection, warnings_of
from agentpack.trust.policy import Policy, choose_policy
from agentpack.upstream.mirror import Mirror
from agentpack.upstream.targets import Choice, mirror_address
from agentpack.workflows.diff import open_comparison
from agentpack.workflows.diff_workspace import diff_workspace, removed_members
from agentpack.workflows.mirror import diff_mirror

_FORMATS = ["text", "markdown", "html"]


@command("inspect")
@click.argument("target", type=click.Path())
@click.option("--format", "form", type=click.Choice([*_FORMATS, "cyclonedx"]), default="text", show_default=True)
@options.choice_options
@options.trust_options
@options.registry_options
def inspect_command(
    target: str,
    form: str,
    path: str | None,
    plugin: str | None,
    skills: tuple[str, ...],
    keys: tuple[str, ...],
    policy: Path | None,
    plain_http: bool,
    ca_file: Path | None,
) -> Outcome:
    """Show what a release can do, and what it holds.

    TARGET is a tarball, a folder, a reference, or a git source such as owner/repo or owner/repo#v1.2.0.
    """
    choice = Choice(path, plugin, skills)
    trust = choose_policy(keys, policy)
    with running(plain_http, ca_file) as context, view_for_inspection(target, trust, context, choice) as snapshot:
        document = (
            json.dumps(cyclonedx(snapshot), indent=2) if form == "cyclonedx" else RENDERERS[form](inspection(snapshot))
        )
        grants = None if snapshot.granted is None else [grant.to_json() for grant in shown_grants(snapshot)]
    data = (
        snapshot_json(target, snapshot)
        | {"grants": grants, "record": snapshot.record.to_json()}
        | ({} if form == "text" else {"report": document})
    )
    return Outcome(data=data, findings=warnings_of(snapshot), document=document)


@command("diff")
@click.argument("old", type=click.Path())
@click.argument("new", type=click.Path())
@click.option("--format", "form", type=click.Choice(_FORMATS), default="text", show_default=True)
@click.option(
    "--fail-on",
    type=click.Choice(["widened", "grants"]),
    help="Exit 1 if NEW may do more than OLD. With grants, code that runs only on request passes.",
)
@options.flag("--allow-new", "If OLD is a reference that does not exist, compare with nothing.")
@options.flag("--workspace", "Compare each member of the workspace NEW with its newest release under the prefix OLD.")
@options.flag("--mirror", "With --workspace: NEW is a marketplace, as given to `release --mirror`.")
@click.option("--namespace", help="With --workspace: the start of derived ids, as given to `release`.")
@options.choice_options
@options.trust_options
@options.registry_options
def diff_command(
    old: str,
    new: str,
    form: str,
    fail_on: str | None,
    allow_new: bool,
    workspace: bool,
    mirror: bool,
    namespace: str | None,
    path: str | None,
    plugin: str | None,
    skills: tuple[str, ...],
    keys: tuple[str, ...],
    policy: Path | None,
    plain_http: bool,
    ca_file: Path | None,
) -> Outcome:
    """Show what changed between two releases, authority first.

    Each side is a tarball, an unpacked folder, a project folder, a reference, or a git source as SOURCE#REF.
    """

    trust = choose_policy(keys, policy)
    choice = Choice(path, plugin, skills)
    if workspace and choice.is_made:
        raise UsageError.of("usage", "--workspace compares every member", hint="leave out --path, --plugin and --skill")
    if workspace:
        compare = _diff_mirror if mirror else _diff_workspace
        with running(plain_http, ca_file) as context:
            return compare(old, new, namespace, form, fail_on, trust, context)
    if namespace is not None or mirror:
        flag = "--mirror" if mirror else "--namespace"
        raise UsageError.of("usage", f"{flag} needs --workspace", hint="add --workspace, or leave it out")
    with (
        running(plain_http, ca_file) as context,
        open_comparison(old, new, trust, context, allow_new=allow_new, choice=choice) as compared,
    ):
        document = RENDERERS[form](compared.report())
    data = diff_json(compared.diff, side_json(old, compared.old), side_json(new, compared.new))
    findings = [*compared.diff.findings, *warnings_of(compared.new)]
    if fail_on and any(stops_at(change, fail_on) for change in compared.diff.changes):
        findings.append(error("authority-widened", "the new release may do more than the old one"))
    if form != "text":
        data["report"] = document
    return Outcome(data=data, findings=findings, document=document)


def _diff_mirror(
    prefix: str, source: str, namespace: str | None, form: str, fail_on: str | None, trust: Policy, context: Context
) -> Outcome:
    place = parse_prefix(prefix)
    with ExitStack() as cleanup:
        mirror = Mirror(mirror_address(source), Naming(namespace=namespace), context, cleanup)
        attempts = diff_mirror(place, mirror, trust, context)
    return workspace_diff_outcome(str(place), mirror, attempts, removed_members(place, mirror, context), form, fail_on)


def _diff_workspace(
    prefix: str, source: str, namespace: str | None, form: str, fail_on: str | None, trust: "Policy", context: Context
) -> Outcome:
    place, root = parse_prefix(prefix), Path(source)
    if not root.is_dir():
        raise UsageError.of(
            "usage",
            "there is no such folder",
            path=redact(source),
            hint="give PREFIX, then ROOT; a git source needs --mirror",
        )
    workspace = find_workspace(root)
    attempts = diff_workspace(place, workspace, Naming(namespace=namespace), trust, context)
    removed = removed_members(place, workspace, context)
    return workspace_diff_outcome(str(place), workspace, attempts, removed, form, fail_on)
