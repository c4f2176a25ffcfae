"""`agentpack public-key`."""

import click

from agentpack.cli.frame import Outcome, command
from agentpack.cli.passwords import ask_key_password
from agentpack.trust.methods.opening import open_public_key


@command("public-key")
@click.argument("key")
def public_key(key: str) -> Outcome:
    """Print a key's public half as PEM.

    KEY is a public or private key file, env:NAME, or the URI of a key in Vault, a KMS or a PKCS#11 device.
    """

    public = open_public_key(key, ask_key_password)
    pem = public.pem().decode()
    return Outcome(data={"publicKey": pem, "fingerprint": public.fingerprint}, document=pem)
