"""Hides the secrets in a grant's definition, and never a command."""

from collections.abc import Set
from typing import Any

from agentpack.core.jsondata import dig
from agentpack.core.patterns import regex
from agentpack.core.secrets import redact
from agentpack.core.tuples import NamedTuple
from agentpack.frameworks.command_masking import (
    REDACTED,
    is_mysql,
    is_script,
    is_secret_name,
    masked_command,
    masked_text,
    variables_run_in,
    without_login,
)

__all__ = [
    "NOT_STATED",
    "NO_COMMAND",
    "REDACTED",
    "Surroundings",
    "in_words",
    "masked",
    "masked_command",
    "masked_text",
    "without_login",
]

NOT_STATED = "not stated"

# Tables whose values are often secrets, whatever their names.
_VARIABLES = regex(r"(?i)(?:^|[._-])(?:envs?|environment|shell_environment_policy\.set)$")
_HEADERS = regex(r"(?i)(?:^|[._-])headers$")
_SECRET_LIKE = regex(r"(?i)key|token|secret|(?<!ask)pass|pwd|credential|auth(?!or_)|cookie|phrase|mnemonic|seed")
# Variables that choose which code runs or where requests go. A reviewer has to see their values.
_STEERING = regex(
    r"(?i)(?:PATH|PROXY|REGISTRY|SHELL|EDITOR|PAGER|ASKPASS|_(?:OPTIONS|OPTS|FLAGS|URL|URI|HOST|ENDPOINT|DIR|HOME"
    r"|COMMAND|CMD|BIN|EXECUTABLE|WRAPPER|HELPER|PREFIX|INDEX|MIRROR)"
    r"|^(?:BASH_ENV|ENV|BROWSER|VISUAL|CC|CXX|ZDOTDIR|LESSOPEN|GOFLAGS|GIT_CONFIG_KEY_\d+))\Z"
)
_STEERING_FAMILY = regex(r"(?i)(?:LD|DYLD|NODE|GIT|UV|PIP)_|PYTHON|PERL|RUBY")
_REFERENCE = regex(r"(?:\w+ )?(?:\$\{[\w:.]+\}|\$[A-Z_][A-Z0-9_]*|\{env:\w+\})|[01]?|true|false")
_ADDRESS_NAME = regex(r"(?i)(?:ur[li]|dsn|proxy|endpoint|connection_?string)\Z")
_RUNS = regex(r"\$\(|`")
_PATH = regex(r"(?:\.{0,2}|~|\$\{?\w++\}?|[A-Za-z]:)[/\\]|[a-z_.@-]++/[a-z0-9_./@-]*+\Z")
_BASE64_KEY = regex(r"(?=.*[A-Z])(?=.*\d)[A-Za-z0-9+/]{32,}+={0,2}")


class Surroundings(NamedTuple):
    """What the command beside a value says about it."""

    # Only the command tells what `-p` means in the arguments.
    is_mysql: bool = False
    run_variables: Set[str] = frozenset()

    def inside(self, value: Any) -> "Surroundings":
        command, arguments = dig(value, "command"), dig(value, "args")
        if not isinstance(command, str):
            return Surroundings(run_variables=self.run_variables)
        words = [command, *arguments] if isinstance(arguments, list) else [command]
        run_variables = variables_run_in(" ".join(word for word in words if isinstance(word, str)))
        return Surroundings(is_mysql(command), run_variables or self.run_variables)


NO_COMMAND = Surroundings()


def masked(value: Any, names: tuple[str, ...] = (), around: Surroundings = NO_COMMAND) -> Any:
    """`names` are the members that hold `value`, outermost first."""
    if isinstance(value, dict):
        inside = around.inside(value)
        return {redact(key): masked(item, (*names, key), inside) for key, item in value.items()}
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        shown = masked_command(value, starts_with_program="command" in names[-1:])
        return masked_command(["mysql", *shown])[1:] if around.is_mysql and "args" in names[-1:] else shown
    if isinstance(value, list):
        return [masked(item) for item in value]
    if isinstance(value, bool) or value is None:
        return value
    may_hide = bool(names) and names[-1] not in around.run_variables
    if may_hide and _is_secret([name[-200:] for name in names], str(value)):
        return REDACTED
    if not isinstance(value, str):
        return value
    if may_hide and "://" in value and _ADDRESS_NAME.search(names[-1][-20:]):
        value = without_login(value)
    return masked_text(value)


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


def _is_secret(names: list[str], text: str) -> bool:
    *tables, name = names
    if _REFERENCE.fullmatch(text) or _RUNS.search(text):
        return False
    places = [*tables, ".".join(tables[-2:])]
    if any(map(_VARIABLES.search, places)):
        return _is_secret_variable(name, text)
    if any(map(_HEADERS.search, places)):
        return is_secret_name(name) or not _STEERING.search(name)
    # Gemini CLI runs such a value in an agent's login.
    if "auth" in tables and text.startswith("!") and not text.startswith("!!"):
        return False
    # A manifest names its entries and permissions by `key`.
    return name != "key" and is_secret_name(name)


def _is_secret_variable(name: str, text: str) -> bool:
    if is_secret_name(name) or "WEBHOOK" in name.upper():
        return True
    if _STEERING.search(name):
        return False
    if _SECRET_LIKE.search(name):
        return True
    is_path = is_script(text) or (_PATH.match(text) and not _BASE64_KEY.fullmatch(text))
    return not (_STEERING_FAMILY.match(name) or is_path or len(text.split()) > 1)
