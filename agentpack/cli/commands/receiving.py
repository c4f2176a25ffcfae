"""`agentpack pull`, `verify` and `unpack`."""

from pathlib import Path
from typing import TypedDict, Unpack

import click

from agentpack.cli import options
from agentpack.cli.frame import Outcome, command
from agentpack.cli.options import flag
from agentpack.cli.outcomes import checked_outcome
from agentpack.cli.progress import progress_bars
from agentpack.workflows.pull import pull
from agentpack.workflows.unpack import unpack
from agentpack.workflows.verify import verify


class _CheckingFlags(TypedDict):
    keys: tuple[str, ...]
    policy: Path | None
    app: str | None
    allow_unsigned: bool
    plain_http: bool
    ca_file: Path | None


_checking_options = options.options(
    options.trust_options,
    click.option("--app", metavar="ID", help="Refuse a release of any other application."),
    flag("--allow-unsigned", "Accept a release with no signature. A bad one is never accepted."),
    options.registry_options,
)


@command("pull")
@click.argument("reference", metavar="REF")
@click.option("-o", "--output", "output_dir", type=options.FOLDER, default=".", help="Where the two files go.")
@flag("--force", "Replace another tarball of the same name.")
@_checking_options
def pull_command(reference: str, output_dir: Path, force: bool, **checks: Unpack[_CheckingFlags]) -> Outcome:
    """Download a release and verify it."""

    with progress_bars() as progress:
        release = pull(reference, output_dir=output_dir, force=force, progress=progress, **checks)
    return checked_outcome(release, "pulled")


@command("verify")
@click.argument("target", type=click.Path())
@_checking_options
def verify_command(target: str, **checks: Unpack[_CheckingFlags]) -> Outcome:
    """Check that a release is what a trusted key signed.

    TARGET is a tarball, an unpacked folder or a reference.
    """

    with progress_bars() as progress:
        release = verify(target, progress=progress, **checks)
    return checked_outcome(release)


@command("unpack")
@click.argument("target", type=click.Path())
@click.argument("destination", metavar="DEST", type=click.Path(path_type=Path))
@flag("--accept-authority", "Upgrade although the new release may do more.")
@flag("--allow-downgrade", "Go back to an older version.")
@flag("--backup-conflicts", "Move edited files to DEST.backup-N instead of stopping.")
@_checking_options
def unpack_command(
    target: str,
    destination: Path,
    accept_authority: bool,
    allow_downgrade: bool,
    backup_conflicts: bool,
    **checks: Unpack[_CheckingFlags],
) -> Outcome:
    """Verify a release, then install or upgrade DEST."""

    with progress_bars() as progress:
        release = unpack(
            target,
            destination,
            accept_authority=accept_authority,
            allow_downgrade=allow_downgrade,
            backup_conflicts=backup_conflicts,
            progress=progress,
            **checks,
        )
    outcome = checked_outcome(release, "unpacked", f"into: {destination}")
    return outcome._replace(data=outcome.data | {"destination": str(destination)})
