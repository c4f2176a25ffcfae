"""`agentpack login` and `agentpack logout`."""

import sys
from pathlib import Path

import click

from agentpack.cli import options
from agentpack.cli.frame import Outcome, command
from agentpack.cli.options import flag
from agentpack.cli.passwords import ask
from agentpack.core import limits
from agentpack.core.context import Context
from agentpack.core.errors import UsageError
from agentpack.core.findings import warning
from agentpack.registry.credentials import Credentials
from agentpack.workflows.accounts import login, logout


@command("login")
@click.argument("registry", metavar="HOST")
@click.option("-u", "--username", metavar="NAME")
@flag("--password-stdin", "Read the password or token from standard input.")
@options.registry_options
def login_command(
    registry: str, username: str | None, password_stdin: bool, plain_http: bool, ca_file: Path | None
) -> Outcome:
    """Check registry credentials, then store them as Docker does."""
    password = None
    if not username and not password_stdin:
        username = ask("Username", hidden=False)
    if username and password_stdin:
        given = sys.stdin.read(limits.DOCUMENT_BYTES.value + 1)
        limits.DOCUMENT_BYTES.check(len(given), "standard input")
        password = given.lstrip("\ufeff").rstrip("\r\n")
    elif username:
        password = ask("Password")
    if not username or not password:
        raise UsageError.of(
            "usage", "a username and a password are needed", hint="pass --username and --password-stdin"
        )
    host, place, was_asked = login(
        registry, Credentials(username, password), Context(plain_http=plain_http, ca_file=ca_file)
    )
    findings = [] if was_asked else [warning("login-unchecked", "the registry asked for no login, so it checked none")]
    return Outcome([f"logged in to {host}; stored in {place}"], {"registry": host, "storedIn": place}, findings)


@command("logout")
@click.argument("registry", metavar="HOST")
def logout_command(registry: str) -> Outcome:
    """Forget a registry's credentials."""
    host, removed = logout(registry)
    return Outcome(
        [f"logged out of {host}" if removed else f"not logged in to {host}"], {"registry": host, "removed": removed}
    )
