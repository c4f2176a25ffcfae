"""Hides the secrets in a grant's definition, and never a command."""

import re
from collections.abc import Sequence
from typing import Any

from agentpack.core.secrets import redact

REDACTED = "[redacted]"
NOT_STATED = "not stated"

# Tables whose values are often secrets, whatever their names.
_PRIVATE_TABLE = re.compile(r"(?i)(?:^|[._-])(?:envs?|environment|(?:http_)?headers)$")
_SECRET_WORD = r"(?:api_?)?key|token|secret|pass(?:word|wd)?|credentials?|sig(?:nature)?|auth(?:orization)?"
_SECRET_NAME = rf"(?:[\w.-]{{0,60}}[._-])?(?:{_SECRET_WORD})"
_SECRET_MEMBER = re.compile(rf"(?i:{_SECRET_NAME})|\w{{1,60}}(?:Key|Token|Secret|Password)")
# Variables that choose which code runs or where requests go. A reviewer has to see their values.
_STEERING = re.compile(
    r"(?i)\w*(?:PATH|_OPTIONS|_OPTS|_FLAGS|_URL|_URI|_HOST|_ENDPOINT|PROXY|REGISTRY|_DIR|_HOME|SHELL|EDITOR|PAGER|_COMMAND)"
    r"|(?:LD|DYLD)_\w+|BASH_ENV|ENV|PYTHON\w+|NODE_\w+"
)
_REFERENCE = re.compile(r"(?:\w+ )?(?:\$\{[\w:.]+\}|\$[A-Z_][A-Z0-9_]*|\{env:\w+\})|[01]?|true|false")
# Nothing that a shell would run or expand, so hiding it cannot hide a command.
_LITERAL = r"[\w+~%.-][\w+~%./=-]*+"
_IN_TEXT = re.compile(rf"(?i)((?:[?&\s]|^)-{{0,2}}{_SECRET_NAME}=[\"']?|\s--{_SECRET_NAME} +(?!-)|\bBearer ){_LITERAL}")
_SECRET_FLAG = re.compile(rf"(?i)--?{_SECRET_NAME}")
_RUNS = re.compile(r"\$\(|`|^!")


def masked(value: Any, name: str = "", *, is_private: bool = False) -> Any:
    """`name` is the member that holds `value`."""
    if isinstance(value, dict):
        is_private = is_private or _PRIVATE_TABLE.search(name) is not None
        return {redact(key): masked(item, key, is_private=is_private) for key, item in value.items()}
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return masked_command(value)
    if isinstance(value, list):
        return [masked(item) for item in value]
    if isinstance(value, bool) or value is None:
        return value
    if _is_secret(name, str(value), is_private):
        return REDACTED
    return masked_text(value) if isinstance(value, str) else value


def masked_text(text: str) -> str:
    return _IN_TEXT.sub(rf"\1{REDACTED}", redact(text))


def masked_command(words: Sequence[str]) -> list[str]:
    shown = []
    for before, word in zip(("", *words), words, strict=False):
        is_secret = _SECRET_FLAG.fullmatch(before) and re.fullmatch(_LITERAL, word) and not word.startswith("-")
        shown.append(REDACTED if is_secret else masked_text(word))
    return shown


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


def _is_secret(name: str, text: str, is_private: bool) -> bool:
    if _REFERENCE.fullmatch(text) or _RUNS.search(text):
        return False
    if is_private:
        return _STEERING.fullmatch(name[:200]) is None or "WEBHOOK" in name.upper()
    # A manifest names its entries and permissions by `key`.
    return name != "key" and _SECRET_MEMBER.fullmatch(name[:200]) is not None
