"""Passwords come from the environment or a terminal, never from a flag."""

import os
import sys

import click

from agentpack.cli.streams import is_terminal
from agentpack.core.errors import UsageError
from agentpack.trust.keys import SigningKey
from agentpack.trust.methods.opening import open_key
from agentpack.trust.private_keys import PASSWORD_VARIABLE


def ask(question: str, *, hidden: bool = True, twice: bool = False) -> str | None:
    """`None` without a terminal."""
    if not is_terminal(sys.stdin):
        return None
    return str(click.prompt(question, hide_input=hidden, confirmation_prompt=twice, err=True))


def ask_key_password() -> str | None:
    return ask("Password for the key")


def unlock(key: str) -> SigningKey:
    return open_key(key, ask_key_password)


def new_key_password() -> str:
    password = os.environ.get(PASSWORD_VARIABLE) or ask("Password for the new key", twice=True)
    if not password:
        hint = f"set {PASSWORD_VARIABLE}, or pass --no-password"
        raise UsageError.of(
            "password-missing", "a new key needs a password, and there is no terminal to ask on", hint=hint
        )
    return password
