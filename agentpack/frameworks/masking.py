"""Hides the secrets in a grant's definition, and never a command."""

import re
from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import Any

from agentpack.core.jsondata import dig
from agentpack.core.secrets.commands import is_shell, variables_run_in
from agentpack.core.secrets.redaction import REDACTED, redact, without_login, without_printed
from agentpack.core.secrets.values import is_secret_member

NOT_STATED = "not stated"

_ADDRESS_NAME = re.compile(r"(?i)(?:ur[li]|dsn|proxy|endpoint|connection_?string)\Z")


@dataclass(frozen=True)
class Surroundings:
    """What the command beside a value says about it."""

    # Only the command tells what its arguments mean.
    command: str = ""
    run_variables: Set[str] = frozenset()

    def inside(self, value: Any) -> "Surroundings":
        command, arguments = dig(value, "command"), dig(value, "args")
        if not isinstance(command, str):
            return Surroundings(run_variables=self.run_variables)
        words = [command, *arguments] if isinstance(arguments, list) else [command]
        run_variables = variables_run_in(" ".join(word for word in words if isinstance(word, str)))
        return Surroundings(command, run_variables or self.run_variables)


NO_COMMAND = Surroundings()


def masked(value: Any, names: tuple[str, ...] = (), around: Surroundings = NO_COMMAND) -> Any:
    """`names` are the members that hold `value`, outermost first."""
    if isinstance(value, dict):
        inside = around.inside(value)
        return {redact(key): masked(item, (*names, key), inside) for key, item in value.items()}
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        if "command" in names[-1:]:
            return masked_command(value)
        return masked_command([around.command if "args" in names[-1:] else "", *value])[1:]
    if isinstance(value, list):
        return [masked(item) for item in value]
    if isinstance(value, bool) or value is None:
        return value
    may_hide = bool(names) and names[-1] not in around.run_variables
    if may_hide and is_secret_member(names, str(value)):
        return REDACTED
    if not isinstance(value, str):
        return value
    value = without_printed(value) if may_hide else value
    return redact(without_login(value) if may_hide and _ADDRESS_NAME.search(names[-1]) else value)


def masked_command(words: Sequence[str]) -> list[str]:
    """The program's word may be a whole command line for a shell."""
    if not any(map(is_shell, words)):
        words = [*words[:1], *map(without_login, words[1:])]
    # As one text, since a flag makes a secret of the next word.
    line = "\0".join(word.replace("\0", "\\0") for word in words)
    return redact(without_printed(line)).split("\0") if words else []


def in_words(value: Any, *, nested: bool = False) -> str:
    """JSON as a person would say it."""
    if value is None:
        return NOT_STATED
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dict):
        text = ", ".join(f"{key}: {in_words(item, nested=True)}" for key, item in value.items())
    elif isinstance(value, list):
        text = ", ".join(in_words(item, nested=True) for item in value)
    else:
        return str(value)
    if nested and text and (isinstance(value, dict) or len(value) > 1):
        return f"({text})"
    return text or "none"
