"""Hides the secrets in a file's text, line for line.

Only ever one word is hidden at a time, with nothing in it that a shell acts on, so that no command can hide here.
"""

import re
from collections.abc import Set

from agentpack.core.secrets import redact
from agentpack.frameworks.masking import REDACTED

_WORD = r"[\w+=!@#%^*/.~-]{1,256}+"
_SECRET_NAME = re.compile(
    r"(?i)(?:passw(?:or)?d|passphrase|token|secret|credentials?|(?:api|access|secret|private)[_-]?key)$"
)
_ASSIGNMENT = re.compile(
    rf"""(?<![\w-])(?P<name>[\w-]++)(?P<sign>["']?\]?[ \t]*+(?::=|=>|[=:])[ \t]*+)(?P<quote>["']?)"""
    rf"""(?=(?P<value>{_WORD})(?P=quote)(?![\w$`(\[{{\\]))"""
)
_QUERY = re.compile(r"(?i)([?&](?:[\w-]{0,40}(?:key|token|secret|password|signature)|sig|auth)=)[\w%+=.~-]++")
_AUTHORIZATION = re.compile(
    r"""(?i)(authorization["']?[ \t]*+[:=][ \t]*+["']?(?:bearer|basic|token) )[\w+=/.~-]{6,}+"""
)
_PATH = re.compile(r"[/.~-].*|.*\.[a-z]{1,4}|[a-z_.-]*/[\w/.-]*")
# A variable that stands where a shell expects a command.
_RUN_VARIABLE = re.compile(
    r"""(?m)(?:^|[;|&(`]|\b(?:eval|exec|source|sudo|env|then|do|else|sh|bash|command"?:)(?!\w)|-c",?|-c)"""
    r"""[ \t"]*+\$\{?(\w+)"""
)
_PEM_BLOCK = re.compile(r"(?s)(-----BEGIN [A-Z0-9 ]{0,40}PRIVATE KEY(?: BLOCK)?-----)(.*?)(?=-----(?:END|BEGIN) |\Z)")
_BASE64 = re.compile(r"(?:(?<=\\[nr])|(?<![A-Za-z0-9+/\\]))[A-Za-z0-9+/]++={0,2}")
_PEM_LINE, _LONGEST_PEM_GAP = 40, 16


def redacted_lines(text: str, hidden_members: Set[tuple[str, str]] = frozenset()) -> list[str]:
    """As many lines as `text.split("\\n")`. `hidden_members` are names with values that are known to be secret."""
    text = _PEM_BLOCK.sub(lambda block: block[1] + _without_key(block[2]), text)
    text = _QUERY.sub(rf"\1{REDACTED}", redact(text))
    text = _AUTHORIZATION.sub(rf"\1{REDACTED}", text)
    return _without_assigned(text, hidden_members).split("\n")


def variables_run_in(text: str) -> set[str]:
    return set(_RUN_VARIABLE.findall(text))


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


def _without_assigned(text: str, hidden_members: Set[tuple[str, str]]) -> str:
    run_variables = variables_run_in(text)
    kept, position = [], 0
    for found in _ASSIGNMENT.finditer(text):
        name, value = found["name"], found["value"]
        # Without quotes, `token = other` names a variable, but `TOKEN=word` and `--token=word` give a value.
        is_literal = found["quote"] or (found["sign"] == "=" and (name.isupper() or name.startswith("--")))
        is_secret = (name, value) in hidden_members or (is_literal and _SECRET_NAME.search(name))
        if is_secret and found.start() >= position and name not in run_variables and not _PATH.fullmatch(value):
            kept.append(text[position : found.start("value")])
            position = found.end("value")
    return REDACTED.join([*kept, text[position:]])
