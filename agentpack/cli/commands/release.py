"""`agentpack release`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Unpack

import click

from agentpack.builder.pipeline import BuildFlags, BuildOptions
from agentpack.builder.workspace import find_workspace
from agentpack.cli import options
from agentpack.cli.frame import Outcome, command
from agentpack.cli.outcomes import release_outcome
from agentpack.cli.progress import running
from agentpack.cli.signers import open_signer, signer_line, signer_options
from agentpack.cli.workspaces import release_row, workspace_outcome
from agentpack.core.errors import UsageError
from agentpack.core.secrets import redact
from agentpack.registry.reference import parse_prefix, parse_reference
from agentpack.upstream.address import Address
from agentpack.upstream.mirror import Mirror
from agentpack.upstream.packages import Request
from agentpack.upstream.targets import Choice, mirror_address, request_for
from agentpack.workflows.mirror import release_mirror
from agentpack.workflows.release import Publisher, release, release_source
from agentpack.workflows.workspace import release_workspace


@command("release")
@click.argument("project", metavar="[DIR|SOURCE]", type=click.Path(), default=".")
@options.choice_options
@options.build_flags
@options.flag("--mirror", "With --workspace: release a whole marketplace, remote entries too, as your own.")
@click.option(
    "--to", "reference", required=True, metavar="REF", help="Where to push. A workspace's members go to REF/<name>."
)
@signer_options
@options.unevaluated_option
@click.option("--allow-dirty", is_flag=True, help="Also ship files that git does not track.")
@options.force_option
@options.registry_options
def release_command(
    project: str,
    path: str | None,
    plugin: str | None,
    skills: tuple[str, ...],
    workspace: bool,
    mirror: bool,
    reference: str,
    allow_unevaluated: bool,
    allow_dirty: bool,
    force: bool,
    plain_http: bool,
    ca_file: Path | None,
    key: str | None,
    keyless: bool,
    identity_token: str | None,
    sigstore_config: Path | None,
    yes: bool,
    **build_flags: Unpack[BuildFlags],
) -> Outcome:
    """Build, sign and push. Content that is published already is left alone.

    SOURCE is a git repository, such as owner/repo or owner/repo#v1.2.0.
    """
    flags = BuildOptions.of(**build_flags)
    choice = Choice(path, plugin, skills)
    marketplace = _marketplace_in(project, choice, flags, workspace=workspace) if mirror else None
    request = None if mirror else _source_in(project, choice, flags, workspace=workspace)
    # A wrong reference or password should not cost a build.
    destination = parse_prefix(reference) if workspace else parse_reference(reference)
    signer = open_signer(
        key=key, keyless=keyless, identity_token=identity_token, sigstore_config=sigstore_config, yes=yes
    )
    with running(plain_http, ca_file) as context:
        publisher = Publisher(
            signer=signer,
            context=context,
            allow_unevaluated=allow_unevaluated,
            allow_dirty=allow_dirty,
            force=force,
            single_layer=flags.single_layer,
        )
        if marketplace is not None:
            with ExitStack() as cleanup:
                mirrored = Mirror(marketplace, flags.naming, context, cleanup)
                attempts = release_mirror(mirrored, destination, publisher, flags, context)
            return workspace_outcome(mirrored, attempts, lambda released: release_row(*released))
        if workspace:
            found = find_workspace(Path(project))
            attempts = release_workspace(found, destination, publisher, flags, context)
            return workspace_outcome(found, attempts, lambda released: release_row(*released))
        if request is None:
            status, result = release(Path(project), destination, publisher, flags)
        else:
            status, result = release_source(request, destination, publisher, flags)
    verb = "released" if status == "published" else "unchanged:"
    outcome = release_outcome(result, verb, signer_line(signer))
    return outcome._replace(data=outcome.data | {"status": status})


def _marketplace_in(project: str, choice: Choice, flags: BuildOptions, *, workspace: bool) -> Address:
    if not workspace:
        raise UsageError.of("usage", "--mirror needs --workspace", hint="add --workspace, or leave it out")
    if choice.is_made or flags.locked or flags.update or flags.run_evals:
        hint = "leave out --path, --plugin, --skill, --locked, --update and --run-evals"
        raise UsageError.of("usage", "--mirror takes every entry as it is, and runs nothing", hint=hint)
    return mirror_address(project)


def _source_in(project: str, choice: Choice, flags: BuildOptions, *, workspace: bool) -> Request | None:
    """`None` for a folder."""
    request = request_for(project, choice)
    if request is None:
        if not Path(project).is_dir():
            raise UsageError.of("usage", "there is no such folder", path=redact(project))
    elif request.address.kind == "folder":
        hint = "name the package's own folder, or its commit as git+file:///path"
        raise UsageError.of("usage", "--path, --plugin and --skill are for a git source", hint=hint)
    elif workspace or flags.locked or flags.update or flags.run_evals:
        message = "--workspace, --locked, --update and --run-evals are for a folder"
        raise UsageError.of(
            "usage", message, hint="clone the repository, and release that folder; or, for a marketplace, add --mirror"
        )
    return request
