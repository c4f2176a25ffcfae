"""Whether a value in a secret's place is one, rather than a variable, a placeholder or a plain setting."""

import base64
import re
from collections.abc import Sequence
from contextlib import suppress
from enum import IntEnum

from agentpack.core.secrets.evidence import PLACEHOLDER, looks_random
from agentpack.core.secrets.names import (
    is_explicit_name,
    is_password_name,
    is_secret_name,
    is_setting_name,
    is_vague_name,
    is_variable_table,
)


class Secrecy(IntEnum):
    PLAIN = 0
    # A report masks it, and it ships.
    POSSIBLE = 1
    # A report masks it, and a build refuses it.
    CERTAIN = 2


_SHORTEST_PASSWORD, _SHORTEST_PASSPHRASE = 6, 16
_SHORTEST_TOKEN, _SHORTEST_UNNAMED_TOKEN = 12, 20
_FEWEST_SIGNS = 5
_SCHEME = re.compile(r"(?i)\A(?:bearer|basic|token|apikey) ")
_REFERENCE = re.compile(
    r"\$[({]|`|\{[\w:. -]*\}|<[^<>]+>|\A\[.*\]\Z|\A%\w+%\Z|\A%\(?\w*\)?s\Z|\A(?:env|op|vault|file|arn|secretref):"
    r"|(?:\A|[_:/-])\$(?:[A-Z_][A-Z0-9_]*|[a-z_]+(?:[A-Z][a-z]+)*|\d|env:\w+)(?![A-Za-z0-9$])"
    r"|\A[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\Z|\A(?:process\.env|os\.environ|var|env|secrets)[./]"
)
_PLAIN = re.compile(
    r"(?i:true|false|yes|no|on|off|none|null|auto|required|optional|include|omit|same-origin|oauth2?|bearer|basic)?"
    r"|[\d.]{1,5}|\W+|(?:\.{1,2}|~|[A-Za-z]:)[/\\].*|/[a-z_.]+(?:/.*)?|[a-z_.@-]++/[a-z0-9_./@-]*+|\w+://.*"
    r"|.*\.(?:sh|py|[cm]?js|ts|rb|pl|php|ps1|exe|bat|cmd|jar|so|json|ya?ml|toml|txt|pem|key|pub|p12|env)"
)
_ELISION = re.compile(r"(?i)\.\.\.|…|\*\*\*|x{5}|(?<![a-z0-9])(?:xxx|your|dummy|fake|sample)|[_-]here\Z")
# A value of nothing but such words and counting digits only illustrates.
_SAMPLE_WORD = re.compile(
    r"(?i)pass(?:word|wd|phrase)?|p[a@]ssw[o0]rd|pwd?|secret|token|key|api|access|refresh|auth|jwt|bearer|client|value"
    r"|test(?:ing)?|demo|mock|dev(?:elopment)?|local|prod(?:uction)?|live|default|temp|foo|bar|user(?:name)?|admin|root"
    r"|guest|postgres(?:ql)?|mysql|redis|mongo|db|app|super|secure|strong|weak|short|(?:in)?valid|wrong|expired|hashed"
    r"|change|new|old|my|me|in|the|this|some|not|real|string|sk|pk|abc(?:d(?:ef?)?)?|def|xyz|0?12(?:3(?:4(?:56?)?)?)?"
    r"|456|789?0?"
)
_COMMAND_LINE = re.compile(r" \||\| | &&| https?://|sh -c")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_DIGITS = re.compile(r"\d+")
_ILLUSTRATION = re.compile(r"[a-z]{1,10}|[A-Za-z_-]+123\d*!?|.*(?i:demo).*")
_LABEL = re.compile(r"[A-Z][a-z]+:?|[A-Za-z_. -]{0,40}(?i:pass|pwd|secret)[A-Za-z_. :-]{0,40}")
_HEX = re.compile(r"(?i)[0-9a-f-]{16,}")


def secrecy(name: str, value: str, *, is_configured: bool) -> Secrecy:
    """For a value with a secret's name. `is_configured` where a program is given it, as in a server's `env`."""
    value = _SCHEME.sub("", value)
    if is_stand_in(value) or _PLAIN.fullmatch(value):
        return Secrecy.PLAIN
    is_real = _is_real_password if is_password_name(name) else _is_real_token
    return Secrecy.CERTAIN if _is_text(value) and is_real(value, is_configured) else Secrecy.POSSIBLE


def is_illustration(name: str, value: str) -> bool:
    """What documentation shows: a lone word, one that counts to three, a badge's token, or a sample response."""
    is_short_token = is_secret_name(name) and not is_password_name(name) and len(value) < _SHORTEST_TOKEN
    return _ILLUSTRATION.fullmatch(value) is not None or is_short_token or not is_explicit_name(name)


def variable_secrecy(name: str, value: str) -> Secrecy:
    """For a member of a server's environment or headers, whatever its name."""
    if _COMMAND_LINE.search(value):
        return Secrecy.PLAIN
    if is_secret_name(name):
        return secrecy(name, value, is_configured=True)
    if "WEBHOOK" in name.upper() and is_opaque(value.rpartition("/")[2]):
        return Secrecy.POSSIBLE
    value = _SCHEME.sub("", value)
    if is_setting_name(name) or is_stand_in(value) or _PLAIN.fullmatch(value) or not is_opaque(value):
        return Secrecy.PLAIN
    # Hex may be an id.
    is_token = len(value) >= _SHORTEST_UNNAMED_TOKEN and looks_random(value.encode(errors="replace"))
    return Secrecy.CERTAIN if is_token else Secrecy.POSSIBLE


def is_secret_member(path: Sequence[str], value: str) -> bool:
    """For parsed settings. `path` names the members that hold the value, outermost first."""
    *tables, name = (step[-200:] for step in path)
    # Gemini CLI runs a value that starts with one "!" in an agent's login.
    if _COMMAND_LINE.search(value) or ("auth" in tables and re.match("![^!]", value)):
        return False
    if any(map(is_variable_table, [*tables, ".".join(tables[-2:])])):
        return variable_secrecy(name, value) is not Secrecy.PLAIN
    is_named = is_secret_name(name) and not is_vague_name(name)
    return is_named and secrecy(name, value, is_configured=True) is not Secrecy.PLAIN


def is_stand_in(value: str) -> bool:
    """A variable or a placeholder."""
    return bool(
        _REFERENCE.search(value) or _ELISION.search(value) or PLACEHOLDER.search(value.encode(errors="replace"))
    )


def starts_with_stand_in(value: str) -> bool:
    """For a login, whose password may hold any sign: `a<b>c` is one, and `<b>` is not."""
    return _REFERENCE.match(value) is not None or (is_stand_in(value) and not _REFERENCE.search(value))


def is_opaque(value: str) -> bool:
    """A machine made it: its letters and digits do not fall into words."""
    if len(value) < _SHORTEST_TOKEN or not value.isascii() or " " in value:
        return False
    if _HEX.fullmatch(value):
        return len(set(value)) > _FEWEST_SIGNS
    pieces = re.split(r"[._:/-]", value)
    return sum(len(piece) for piece in pieces if _is_jumbled(piece)) > len(value) * 0.4


def _is_jumbled(piece: str) -> bool:
    """Random text changes between digits, capitals and small letters every two or three characters."""
    numbers = len(_DIGITS.findall(piece))
    runs = numbers + len(_WORD.findall(piece))
    longest_mean_run = (2.9, 3.2, 5.5, 8)[min(numbers, 3)]
    return len(piece) >= 8 and runs >= 4 and len(piece) < longest_mean_run * runs


def _is_text(value: str) -> bool:
    """Unlike what follows a marker by chance in a binary file."""
    return value.isprintable() and "\ufffd" not in value


def _is_real_password(value: str, is_configured: bool) -> bool:
    if len(value) < _SHORTEST_PASSWORD or _own_characters(value) < 2 or _LABEL.fullmatch(value):
        return False
    is_passphrase = len(value) >= _SHORTEST_PASSPHRASE and value.isascii()
    return is_configured or is_passphrase or _DIGITS.search(value) is not None or is_opaque(value)


def _is_real_token(value: str, is_configured: bool) -> bool:
    if password := _basic_password(value):
        return _is_real_password(password, is_configured)
    has_digit = _DIGITS.search(value) is not None
    return _own_characters(value) >= _SHORTEST_PASSWORD and (is_opaque(value) or (is_configured and has_digit))


def _own_characters(value: str) -> int:
    return sum(map(str.isalnum, _SAMPLE_WORD.sub("", value)))


def _basic_password(value: str) -> str:
    """HTTP's Basic scheme sends `user:password` in base64."""
    with suppress(ValueError):
        login = base64.b64decode(value, validate=True).decode("ascii")
        if login.isprintable():
            return login.partition(":")[2]
    return ""
