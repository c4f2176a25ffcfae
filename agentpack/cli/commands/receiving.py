"""`agentpack pull`, `verify` and `unpack`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from agentpack.cli import options
from agentpack.cli.frame import Outcome, command
from agentpack.cli.options import flag
from agentpack.cli.outcomes import checked_outcome
from agentpack.cli.progress import progress_bars

_checking_options = options.options(
    options.trust_options,
    flag("--allow-unsigned", "Accept a release with no signature. A bad one is never accepted."),
    options.registry_options,
)


@command("pull")
@click.argument("reference", metavar="REF")
@click.option("-o", "--output", "output_dir", type=options.FOLDER, default=".", help="Where the two files go.")
@_checking_options
def pull(**arguments: Any) -> Outcome:
    """Download a release and verify it."""
    from agentpack.workflows.pull import pull as run

    with progress_bars() as progress:
        return checked_outcome(run(**arguments, progress=progress), "pulled")


@command("verify")
@click.argument("target", type=click.Path())
@_checking_options
def verify(**arguments: Any) -> Outcome:
    """Check that a release is what a trusted key signed.

    TARGET is a tarball, an unpacked folder or a reference.
    """
    from agentpack.workflows.verify import verify as run

    with progress_bars() as progress:
        return checked_outcome(run(**arguments, progress=progress))


@command("unpack")
@click.argument("target", type=click.Path())
@click.argument("destination", metavar="DEST", type=click.Path(path_type=Path))
@flag("--accept-authority", "Upgrade although the new release may do more.")
@flag("--allow-downgrade", "Go back to an older version.")
@flag("--backup-conflicts", "Move edited files to DEST.backup-N instead of stopping.")
@_checking_options
def unpack(**arguments: Any) -> Outcome:
    """Verify a release, then install or upgrade DEST."""
    from agentpack.workflows.unpack import unpack as run

    with progress_bars() as progress:
        outcome = checked_outcome(run(**arguments, progress=progress), "unpacked", f"into: {arguments['destination']}")
    return replace(outcome, data=outcome.data | {"destination": str(arguments["destination"])})
