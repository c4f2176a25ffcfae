"""`agentpack keygen`, `sign` and `public-key`."""

from pathlib import Path
from typing import Unpack

import click

from agentpack.cli import options
from agentpack.cli.frame import Outcome, command
from agentpack.cli.options import flag
from agentpack.cli.outcomes import release_outcome
from agentpack.cli.passwords import ask_key_password, new_key_password
from agentpack.cli.progress import running
from agentpack.cli.signers import SignerFlags, open_signer, signer_line, signer_options
from agentpack.sources.local_bundle import open_bundle
from agentpack.trust.methods.opening import open_public_key
from agentpack.workflows.keygen import keygen
from agentpack.workflows.sign import sign_bundle


@command("keygen")
@click.option(
    "-o", "--output", "prefix", default="agentpack", metavar="PREFIX", help="Write PREFIX.key and PREFIX.pub."
)
@click.option("--algorithm", type=click.Choice(["ed25519", "p256"]), default="ed25519", show_default=True)
@flag("--no-password", "Leave the private key unencrypted.")
def keygen_command(prefix: str, algorithm: str, no_password: bool) -> Outcome:
    """Make a key pair for signing releases."""
    private, public, fingerprint = keygen(prefix, algorithm, lambda: None if no_password else new_key_password())
    lines = [f"private key: {private} (keep it secret)", f"public key:  {public}", f"fingerprint: {fingerprint}"]
    return Outcome(lines, {"privateKey": str(private), "publicKey": str(public), "fingerprint": fingerprint})


@command("sign")
@click.argument("bundle", type=options.EXISTING_FILE)
@signer_options
@options.unevaluated_option
def sign_command(bundle: Path, allow_unevaluated: bool, **signer_flags: Unpack[SignerFlags]) -> Outcome:
    """Check a bundle, then add a signature beside it."""
    signer = open_signer(**signer_flags)
    with running() as context:
        release = sign_bundle(open_bundle(bundle, context), signer, allow_unevaluated)
    return release_outcome(release, "signed", signer_line(signer))


@command("public-key")
@click.argument("key")
def public_key_command(key: str) -> Outcome:
    """Print a key's public half as PEM.

    KEY is a public or private key file, env:NAME, or the URI of a key in Vault, a KMS or a PKCS#11 device.
    """

    public = open_public_key(key, ask_key_password)
    pem = public.pem().decode()
    return Outcome(data={"publicKey": pem, "fingerprint": public.fingerprint}, document=pem)
