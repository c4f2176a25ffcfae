"""`agentpack catalog`."""

from datetime import timedelta
from pathlib import Path
from typing import Unpack

import click

from agentpack.catalog.listing import read_catalog_file
from agentpack.cli import options
from agentpack.cli.frame import Outcome, command, group
from agentpack.cli.progress import running
from agentpack.cli.signers import SignerFlags, open_signer, signer_line, signer_options
from agentpack.core.text import counted
from agentpack.registry.reference import parse_reference
from agentpack.trust.policy import choose_policy
from agentpack.workflows.catalog import publish_catalog

catalog = group("catalog", "Publish a signed list of packages and revocations.")


@command("publish", catalog)
@click.argument("file", type=options.EXISTING_FILE)
@click.option("--to", "reference", required=True, metavar="REF", help="The catalog's own repository.")
@click.option("--expires", metavar="DAYS", type=click.IntRange(0, 3650), default=14, help="Its lifetime. Default: 14.")
@signer_options
@options.policy_option
@options.registry_options
def publish_command(
    file: Path,
    reference: str,
    expires: int,
    policy: Path | None,
    plain_http: bool,
    ca_file: Path | None,
    **signer_flags: Unpack[SignerFlags],
) -> Outcome:
    """Verify and list the repositories in FILE's `packages`, and add its [revoked] table."""
    wanted, destination, trust = read_catalog_file(file), parse_reference(reference), choose_policy((), policy)
    signer = open_signer(**signer_flags)
    with running(plain_http, ca_file) as context:
        result = publish_catalog(wanted, destination, signer, timedelta(days=expires), trust, context)
    published = result.catalog
    revocations = counted(sum(map(len, published.revoked.values())), "revocation")
    lines = [
        f"published catalog {result.number}: {counted(len(published.entries), 'package')} and {revocations}",
        f"  reference: {result.release.reference}",
        f"  expires: {published.expires:%Y-%m-%d %H:%M} UTC",
        f"  {signer_line(signer)}",
    ]
    data = {
        "reference": result.release.reference,
        "number": result.number,
        "expires": published.expires.isoformat(),
        "packages": [entry.to_json() for entry in published.entries],
        "revoked": published.revoked,
    }
    return Outcome(lines, data, result.findings)
