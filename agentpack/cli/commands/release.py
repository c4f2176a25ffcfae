"""`agentpack release`."""

from pathlib import Path

import click

from agentpack.cli import options
from agentpack.cli.frame import Outcome, command
from agentpack.cli.outcomes import release_outcome
from agentpack.cli.passwords import unlock
from agentpack.cli.progress import running


@command("release")
@options.build_options
@click.option("--to", "reference", required=True, metavar="REF", help="Where to push.")
@options.signing_key
@options.unevaluated_option
@options.force_option
@options.registry_options
def release(
    project: Path,
    output_dir: Path | None,
    locked: bool,
    update: bool,
    run_evals: bool,
    strict: bool,
    reference: str,
    key: str,
    allow_unevaluated: bool,
    force: bool,
    plain_http: bool,
    ca_file: Path | None,
) -> Outcome:
    """Build, sign and push."""
    from agentpack.builder.pipeline import BuildOptions
    from agentpack.registry.reference import parse_reference
    from agentpack.workflows.release import release as run

    # A wrong reference or password should not cost a build.
    destination = parse_reference(reference)
    private = unlock(key)
    flags = BuildOptions(output_dir=output_dir, locked=locked, update=update, run_evals=run_evals, strict=strict)
    with running(plain_http, ca_file) as context:
        result = run(project, destination, private, flags, context, allow_unevaluated=allow_unevaluated, force=force)
    return release_outcome(result, "released", f"key: {private.public.fingerprint}")
