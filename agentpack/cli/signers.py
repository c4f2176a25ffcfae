"""The options that say who signs, and the signer that they come to."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import TypedDict, Unpack

import click

from agentpack.cli import options
from agentpack.cli.passwords import unlock
from agentpack.cli.streams import is_terminal
from agentpack.core.atomic import write_atomically
from agentpack.core.errors import CheckFailed, UsageError
from agentpack.trust.methods.interfaces import Signer
from agentpack.trust.methods.key import KeySigner
from agentpack.trust.methods.keyless import KeylessSigner
from agentpack.trust.policy import user_policy_path
from agentpack.trust.sigstore_instance import choose_instance

NOTICE = """\
Keyless signing writes to Sigstore's public logs. Anyone can read them, and nothing can be removed.
  They will show: your email address, or the CI run's repository, workflow, branch or tag, and commit,
                  even for a private repository; the time; the signature; and a hash of the release record.
  The log's operator also receives the release record itself, which describes the release but holds no file of it."""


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


def open_signer(**flags: Unpack[SignerFlags]) -> Signer:
    key = flags["key"]
    if flags["keyless"] == (key is not None):
        raise click.UsageError("Give exactly one of --key and --keyless.")
    if key is None:
        return _open_keyless(flags)
    if flags["identity_token"] is not None or flags["sigstore_config"] is not None:
        raise click.UsageError("--identity-token and --sigstore-config go with --keyless, not with --key.")
    return KeySigner(unlock(key))


def _open_keyless(flags: SignerFlags) -> Signer:
    instance = choose_instance(flags["sigstore_config"])
    if instance.is_public:
        require_consent(yes=flags["yes"])
    return KeylessSigner(instance, flags["identity_token"], may_open_browser=has_terminal())


def signer_line(signer: Signer) -> str:
    kind = "key" if signer.party.identity is None else "identity"
    return f"{kind}: {signer.party}"


def has_terminal() -> bool:
    return is_terminal(sys.stdin)


def require_consent(*, yes: bool) -> None:
    """Nothing goes into Sigstore's public logs before the user has agreed, because nothing can be taken out."""
    remembered = user_policy_path().with_name("public-log-accepted")
    if remembered.is_file():
        return
    click.echo(NOTICE, err=True)
    if yes:
        return
    if not has_terminal():
        message = "keyless signing publishes your identity for good, and there is no terminal to ask on"
        hint = "pass --yes to agree, or use a private instance with --sigstore-config"
        raise UsageError.of("consent-needed", message, hint=hint)
    if not click.confirm("Publish this, now and whenever you sign keyless?", err=True):
        raise CheckFailed.of("consent-needed", "nothing was signed or sent", hint="sign with --key instead")
    # If the answer cannot be kept, the question comes again.
    with suppress(OSError):
        remembered.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(remembered, f"{NOTICE}\n".encode())
