"""`agentpack pull`, `verify` and `unpack`."""

from pathlib import Path

import click

from agentpack.cli import options
from agentpack.cli.frame import Outcome, command
from agentpack.cli.options import flag
from agentpack.cli.outcomes import checked_outcome
from agentpack.cli.progress import progress_bars
from agentpack.workflows.pull import pull as run_pull
from agentpack.workflows.unpack import unpack as run_unpack
from agentpack.workflows.verify import verify as run_verify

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
def pull(
    reference: str,
    output_dir: Path,
    force: bool,
    keys: tuple[str, ...],
    policy: Path | None,
    app: str | None,
    allow_unsigned: bool,
    plain_http: bool,
    ca_file: Path | None,
) -> Outcome:
    """Download a release and verify it."""

    with progress_bars() as progress:
        release = run_pull(
            reference,
            output_dir=output_dir,
            force=force,
            keys=keys,
            policy=policy,
            app=app,
            allow_unsigned=allow_unsigned,
            plain_http=plain_http,
            ca_file=ca_file,
            progress=progress,
        )
    return checked_outcome(release, "pulled")


@command("verify")
@click.argument("target", type=click.Path())
@_checking_options
def verify(
    target: str,
    keys: tuple[str, ...],
    policy: Path | None,
    app: str | None,
    allow_unsigned: bool,
    plain_http: bool,
    ca_file: Path | None,
) -> Outcome:
    """Check that a release is what a trusted key signed.

    TARGET is a tarball, an unpacked folder or a reference.
    """

    with progress_bars() as progress:
        release = run_verify(
            target,
            keys=keys,
            policy=policy,
            app=app,
            allow_unsigned=allow_unsigned,
            plain_http=plain_http,
            ca_file=ca_file,
            progress=progress,
        )
    return checked_outcome(release)


@command("unpack")
@click.argument("target", type=click.Path())
@click.argument("destination", metavar="DEST", type=click.Path(path_type=Path))
@flag("--accept-authority", "Upgrade although the new release may do more.")
@flag("--allow-downgrade", "Go back to an older version.")
@flag("--backup-conflicts", "Move edited files to DEST.backup-N instead of stopping.")
@_checking_options
def unpack(
    target: str,
    destination: Path,
    accept_authority: bool,
    allow_downgrade: bool,
    backup_conflicts: bool,
    keys: tuple[str, ...],
    policy: Path | None,
    app: str | None,
    allow_unsigned: bool,
    plain_http: bool,
    ca_file: Path | None,
) -> Outcome:
    """Verify a release, then install or upgrade DEST."""

    with progress_bars() as progress:
        release = run_unpack(
            target,
            destination,
            accept_authority=accept_authority,
            allow_downgrade=allow_downgrade,
            backup_conflicts=backup_conflicts,
            keys=keys,
            policy=policy,
            app=app,
            allow_unsigned=allow_unsigned,
            plain_http=plain_http,
            ca_file=ca_file,
            progress=progress,
        )
    outcome = checked_outcome(release, "unpacked", f"into: {destination}")
    return outcome._replace(data=outcome.data | {"destination": str(destination)})
