"""`agentpack push`, `copy` and `tags`."""

from pathlib import Path

import click

from agentpack.cli import options
from agentpack.cli.frame import Outcome, command
from agentpack.cli.options import flag
from agentpack.cli.outcomes import release_outcome
from agentpack.cli.progress import progress_bars, running
from agentpack.registry.connect import open_store
from agentpack.registry.published import release_tags
from agentpack.registry.reference import parse_reference
from agentpack.workflows.copy import copy
from agentpack.workflows.push import push


@command("push")
@click.argument("bundle", type=options.EXISTING_FILE)
@click.argument("reference", metavar="REF")
@options.force_option
@flag("--allow-unsigned", "Push although there is no signature.")
@options.registry_options
def push_command(
    bundle: Path, reference: str, force: bool, allow_unsigned: bool, plain_http: bool, ca_file: Path | None
) -> Outcome:
    """Publish a bundle and its signatures.

    REF is host[:port]/repository[:tag] or oci-layout:DIR[:tag]. The tag defaults to the version.
    """

    with progress_bars() as progress:
        release = push(
            bundle,
            reference,
            force=force,
            allow_unsigned=allow_unsigned,
            plain_http=plain_http,
            ca_file=ca_file,
            progress=progress,
        )
    return release_outcome(release, "pushed")


@command("copy")
@click.argument("source", metavar="SRC")
@click.argument("destination", metavar="DST")
@options.force_option
@options.registry_options
def copy_command(source: str, destination: str, force: bool, plain_http: bool, ca_file: Path | None) -> Outcome:
    """Copy a release and its signatures between registries and layouts."""
    with running(plain_http, ca_file) as context:
        release = copy(source, destination, context, force=force)
    return release_outcome(release, "copied")


@command("tags")
@click.argument("reference", metavar="REF")
@options.registry_options
def tags_command(reference: str, plain_http: bool, ca_file: Path | None) -> Outcome:
    """List a repository's tags in version order."""
    with running(plain_http, ca_file) as context:
        found = release_tags(open_store(parse_reference(reference), context))
    return Outcome(found, {"tags": found})
