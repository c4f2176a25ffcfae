"""Nothing goes into Sigstore's public logs before the user has agreed, because nothing can be taken out."""

import sys
from contextlib import suppress

import click

from agentpack.cli.streams import is_terminal
from agentpack.core.atomic import write_atomically
from agentpack.core.errors import CheckFailed, UsageError
from agentpack.trust.policy import user_policy_path

NOTICE = """\
Keyless signing writes to Sigstore's public logs. Anyone can read them, and nothing can be removed.
  They will show: your email address, or the CI run's repository, workflow, branch or tag, and commit,
                  even for a private repository; the time; the signature; and a hash of the release record.
  The log's operator also receives the release record itself, which describes the release but holds no file of it."""


def has_terminal() -> bool:
    return is_terminal(sys.stdin)


def require_consent(*, yes: bool) -> None:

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
