"""The options that say who signs, and the signer that they come to."""

from pathlib import Path
from typing import TypedDict, Unpack

import click

from agentpack.cli import options
from agentpack.cli.passwords import unlock
from agentpack.cli.public_log import has_terminal, require_consent
from agentpack.trust.methods.interfaces import Signer
from agentpack.trust.methods.key import KeySigner
from agentpack.trust.methods.keyless import KeylessSigner
from agentpack.trust.sigstore_instance import choose_instance


class SignerFlags(TypedDict):
    key: str | None
    keyless: bool
    identity_token: str | None
    sigstore_config: Path | None
    yes: bool


signer_options = options.options(
    click.option("--key", metavar="KEY", help="The private key: a file, env:NAME, or a key service's URI."),
    options.flag("--keyless", "Sign as your CI job or your login, through Sigstore, instead of with a key."),
    click.option("--identity-token", metavar="FILE|env:NAME", help="With --keyless: the OpenID Connect token to use."),
    click.option(
        "--sigstore-config", type=options.EXISTING_FILE, help="With --keyless: a private instance's trust config."
    ),
    options.flag("--yes", "Answer yes to every question, such as whether your identity may become public."),
)


def open_signer(**flags: Unpack[SignerFlags]) -> "Signer":

    key = flags["key"]
    if flags["keyless"] == (key is not None):
        raise click.UsageError("Give exactly one of --key and --keyless.")
    if key is None:
        return _open_keyless(flags)
    if flags["identity_token"] is not None or flags["sigstore_config"] is not None:
        raise click.UsageError("--identity-token and --sigstore-config go with --keyless, not with --key.")
    return KeySigner(unlock(key))


def _open_keyless(flags: SignerFlags) -> "Signer":

    instance = choose_instance(flags["sigstore_config"])
    if instance.is_public:
        require_consent(yes=flags["yes"])
    return KeylessSigner(instance, flags["identity_token"], may_open_browser=has_terminal())


def signer_line(signer: "Signer") -> str:
    kind = "key" if signer.party.identity is None else "identity"
    return f"{kind}: {signer.party}"
