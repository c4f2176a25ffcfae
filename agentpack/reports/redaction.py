"""Hides the secrets in a file's text, line for line.

Only ever one word is hidden at a time, with nothing in it that a shell acts on, so that no command can hide here.
"""

import re
from collections.abc import Iterator, Set
from typing import Literal

from agentpack.core.patterns import regex
from agentpack.core.secrets import redact
from agentpack.frameworks.command_masking import REDACTED, variables_run_in, without_arguments, without_headers
from agentpack.frameworks.masking import masked

# It decides whether a word without quotes is a value or the name of a variable.
Syntax = Literal["settings", "shell", "other"]

_WORD = r"[\w+=!@#%^*/.~-]{1,256}+"
_SECRET_NAME = regex(
    r"(?i)(?:passw(?:or)?d|passphrase|token|secret|credentials?|(?:api|access|secret|private)[_-]?key)$"
)
_ASSIGNMENT = regex(
    rf"""(?<![\w-])(?P<name>[\w-]++)(?P<sign>["']?\]?[ \t]*+(?::=|=>|[=:])[ \t]*+)(?P<quote>["']?)"""
    rf"""(?=(?P<value>{_WORD})(?P=quote)(?![\w$`(\[{{\\]))"""
)
# Assignments in which more than a sign stands between the name and the value.
_SPELLED_OUT = tuple(
    regex(rf"(?m){spelling}(?P<value>{_WORD})(?={end})")
    for spelling, end in (
        (
            r"""\b(?P<name>\w++)(?::? ?&?(?:'static )?[Ss]tr(?:ing)?\?? *+= *+| *+= *+[bru])(?P<quote>["'])""",
            "(?P=quote)",
        ),
        (r"""\((?P<quote>["'])(?P<name>[A-Z0-9_]++)(?P=quote), ?(?P=quote)""", r"(?P=quote)\)"),
        (r"^ENV (?P<name>\w++) ++", r"\r?$"),
        (r"<(?P<name>[\w-]++)>", "</"),
        (r"""\bname"?: "?(?P<name>\w++)"?,?\s{1,40}"?value"?: (?P<quote>["']?)""", r"(?P=quote)[ ,}]*\r?$"),
    )
)
_QUERY = regex(r"(?i)([?&](?:[\w-]{0,40}(?:key|token|secret|password|signature)|sig|auth)=)[\w%+=.~-]++")
_AUTHORIZATION = regex(r"""(?i)(authorization["']?[ \t]*+[:=][ \t]*+["']?(?:bearer|basic|token) )[\w+=/.~-]{6,}+""")
_PATH = regex(r"[/.~-].*|.*\.[a-z]{1,4}|[a-z_.-]*/[\w/.-]*")
_CONNECTION_STRING = regex(r"(?i)jdbc:|\b(?:server|host|data source|driver)=")
_LINE_END = regex(r"(?m)[ \t\r]*+$|[ \t]++[#;]")
_PRIVATE_TABLE = regex(
    r"""\b(env|environment|headers|http_headers)["']?\s*+[:=]\s*+\{((?:"(?:[^"\\\n]|\\.)*+"|[^{}"\\])*+)"""
)
_PEM_BLOCK = regex(r"(?s)(-----BEGIN [A-Z0-9 ]{0,40}PRIVATE KEY(?: BLOCK)?-----)(.*?)(?=-----(?:END|BEGIN) |\Z)")
_BASE64 = regex(r"(?:(?<=\\[nr])|(?<![A-Za-z0-9+/\\]))[A-Za-z0-9+/]++={0,2}")
_PEM_LINE, _LONGEST_PEM_GAP = 40, 16


def redacted_lines(
    text: str, hidden_members: Set[tuple[str, str]] = frozenset(), syntax: Syntax = "other"
) -> list[str]:
    """As many lines as `text.split("\\n")`. `hidden_members` are names with values that are known to be secret."""
    text = _PEM_BLOCK.sub(lambda block: block[1] + _without_key(block[2]), text)
    text = _QUERY.sub(rf"\1{REDACTED}", redact(text))
    text = _AUTHORIZATION.sub(rf"\1{REDACTED}", text)
    text = without_headers(_without_spelled_out(_without_assigned(text, hidden_members, syntax)))
    if syntax == "shell":
        text = without_arguments(text)
    return text.split("\n")


def private_members_in(text: str) -> Iterator[tuple[str, str]]:
    """The secret names and values of tables such as `env`, in settings that cannot be parsed."""
    for table in _PRIVATE_TABLE.finditer(text):
        for found in _ASSIGNMENT.finditer(table[2]):
            member = {table[1]: {found["name"]: found["value"]}}
            if masked(member) != member:
                yield found["name"], found["value"]


def _without_key(body: str) -> str:
    """Hides the full lines of base64, and a shorter last one."""
    kept, position = [], 0
    for run in _BASE64.finditer(body):
        is_mixed = run[0] != run[0].lower() and "///" not in run[0]
        is_last = position > 0 and run.start() - position < 80 and len(body) - run.end() < _LONGEST_PEM_GAP
        if (is_mixed and len(run[0]) >= _PEM_LINE) or (is_last and (is_mixed or run[0].endswith("="))):
            kept.append(body[position : run.start()])
            position = run.end()
    return REDACTED.join([*kept, body[position:]])


def _is_literal(found: re.Match[str], syntax: Syntax) -> bool:
    """In code, `token = other` names a variable, but `TOKEN=word` and `--token=word` give a value."""
    if found["quote"]:
        return True
    if syntax == "settings" and _LINE_END.match(found.string, found.end("value")):
        return True
    return found["sign"] == "=" and (syntax == "shell" or found["name"].isupper() or found["name"].startswith("--"))


def _without_assigned(text: str, hidden_members: Set[tuple[str, str]], syntax: Syntax) -> str:
    has_connection = _CONNECTION_STRING.search(text) is not None
    run_variables = variables_run_in(text)
    kept, position = [], 0
    for found in _ASSIGNMENT.finditer(text):
        name, value = found["name"], found["value"]
        is_login = has_connection and name.lower() in ("password", "pwd") and text.endswith(";", 0, found.start())
        is_given = _SECRET_NAME.search(name) and _is_literal(found, syntax)
        is_secret = (name, value) in hidden_members or is_given or (is_login and found["sign"] == "=")
        if is_secret and found.start() >= position and name not in run_variables and not _PATH.fullmatch(value):
            kept.append(text[position : found.start("value")])
            position = found.end("value")
    return REDACTED.join([*kept, text[position:]])


def _without_spelled_out(text: str) -> str:
    run_variables = variables_run_in(text)

    def shown(found: re.Match[str]) -> str:
        name, value = found["name"], found["value"]
        if not _SECRET_NAME.search(name) or name in run_variables or _PATH.fullmatch(value):
            return found[0]
        return found[0].removesuffix(value) + REDACTED

    for spelling in _SPELLED_OUT:
        text = spelling.sub(shown, text)
    return text
