"""`agentpack release`."""

from dataclasses import replace
from typing import Any

import click

from agentpack.cli import options
from agentpack.cli.frame import Outcome, command
from agentpack.cli.outcomes import release_outcome
from agentpack.cli.passwords import unlock
from agentpack.cli.progress import progress_bars


@command("release")
@options.build_options
@click.option("--to", "reference", required=True, metavar="REF", help="Where to push.")
@options.signing_key
@options.unevaluated_option
@options.force_option
@options.registry_options
def release(reference: str, key: str, allow_unevaluated: bool, force: bool, **arguments: Any) -> Outcome:
    """Build, sign and push."""
    from agentpack.registry.reference import parse_reference
    from agentpack.workflows.build import build
    from agentpack.workflows.push import push
    from agentpack.workflows.sign import sign_with

    # A wrong reference or password should not cost a build.
    parse_reference(reference)
    private = unlock(key)
    network = {name: arguments[name] for name in ("plain_http", "ca_file")}
    with progress_bars() as progress:
        built = build(**arguments, progress=progress)
        assert built.bundle is not None
        signed = sign_with(built.bundle, private, allow_unevaluated, progress)
        pushed = push(built.bundle, reference, force=force, progress=progress, **network)
    # The earlier build's signatures are gone, but this command has just signed the new one.
    findings = (
        finding for step in (built, signed, pushed) for finding in step.findings if finding.code != "signatures-removed"
    )
    return release_outcome(replace(pushed, findings=tuple(findings)), "released", f"key: {private.public.fingerprint}")
