"""`agentpack release`."""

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
from agentpack.upstream.packages import Request
from agentpack.upstream.targets import Choice, request_for
from agentpack.workflows.release import Publisher, release, release_source
from agentpack.workflows.workspace import release_workspace


@command("release")
@click.argument("project", metavar="[DIR|SOURCE]", type=click.Path(), default=".")
@options.choice_options
@options.build_flags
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
    request = _source_in(project, Choice(path, plugin, skills), flags, workspace=workspace)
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
        raise UsageError.of("usage", message, hint="clone the repository, and release that folder")
    return request
