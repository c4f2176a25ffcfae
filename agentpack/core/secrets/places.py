"""Finds the values that their place makes secret: after a name or a flag, in a login, or in a server's variables.

A fixed marker picks each place, and a reader looks a bounded way around it, so the search is linear.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from agentpack.core.secrets import names
from agentpack.core.secrets.commands import could_be_program, inert_parts, is_program_name, variables_run_in
from agentpack.core.secrets.evidence import Secret, looks_random
from agentpack.core.secrets.values import (
    Secrecy,
    is_illustration,
    is_opaque,
    secrecy,
    starts_with_stand_in,
    variable_secrecy,
)

# In these files a word without quotes is a value. In code it is the name of a variable.
_UNQUOTED_FILES = re.compile(
    r"(?i)\.(?:ini|cfg|cnf|conf|properties|env(?:\.\w+)?|ya?ml|npmrc|pypirc|(?:ba|z|k)?sh|envrc|(?:ba|z)shrc|profile)\Z"
)
_SETTINGS_FILES = re.compile(r"(?i)(?:\.toml|\.tfvars|(?:mcp|settings|config|tfvars|opencode)[\w.-]*\.json[c5]?)\Z")
_LIST_FILES = (".json", ".jsonc", ".toml", ".yaml", ".yml")
_PROSE_FILES = (".md", ".mdx", ".mdc", ".rst")
_LONGEST_NAME, _COMMAND_REACH, _REACH = 80, 400, 8192


def _pattern(text: str) -> re.Pattern[bytes]:
    return re.compile(text.encode())


_QUOTE = r"""\\?["']"""
_SCHEME = r"(?P<scheme>(?i:bearer|basic|token|apikey) )?+"
_QUOTED = rf"""[bru]?(?P<quote>{_QUOTE}){_SCHEME}(?P<value>[^\s\0"'\\]{{1,2048}}+)(?P=quote)(?![\w"'])"""
# How a permission rule such as `Bash(make:*)` allows any further arguments.
_ANY_ARGUMENTS = r":\*\)"
_BARE = rf"(?P<value>[\w+~%./@#^*!$][\w+~%./=@#^*!$-]{{0,2048}}+)(?![(\[{{<]|(?!{_ANY_ARGUMENTS}):\S)"
_TYPE = r"(?::? ?&?(?:'static )?[Ss]tr(?:ing)?\??)?"
_SIGN = rf"(?:{_QUOTE})?\]?{_TYPE}[ \t]{{0,40}}+(?::=|=>|[=:])[ \t]{{0,40}}+"
# What stands between two arguments: in a shell, in a list in JSON, TOML or YAML, or in `masked_command`.
_GAP = rf"(?:(?:{_QUOTE})?(?:,\s{{0,80}}+|\r?\n *+- | ++(?:\\\r?\n *+)?|\0))"

_FLAG = re.compile(r"--?\w")
_NAME_START = re.compile(rb"[\w.-]*")
# Unless an ordinary word follows, as in prose.
_NAME_END = _pattern(rf"""{names.LAST_WORD}(?=[\\"'\]=:>,\0]|(?<=[A-Z]) |\s(?![A-Za-z]{{1,11}}\s))""")
_ASSIGNED_QUOTED = _pattern(_SIGN + _QUOTED)
_ASSIGNED_BARE = _pattern(rf"(?P<sign>{_SIGN}){_SCHEME}{_BARE}")
_ARGUMENT = _pattern(rf"(?P<gap>{_GAP})(?:{_QUOTED}|{_BARE.replace('<value>', '<bare>')})")
# Each is what stands before a name, and what follows it.
_SPELLED_OUT = (
    ((b'("', b"('"), _pattern(rf"""(?<=[A-Z]{{2}})["'], ?{_QUOTED}\)""")),
    ((b"${",), _pattern(rf":[-=]{_BARE}\}}")),
    ((b"ENV ",), _pattern(rf" ++{_BARE}")),
    ((b"<",), _pattern(r">(?P<value>[^\s<]{1,2048}+)</")),
    ((b"name: ", b'name: "', b'name": "'), _pattern(rf""""?,?\s{{1,40}}"?value"?: ["']?{_BARE}""")),
)
_LINE_END = _pattern(r"[ \t\r]*+(?:\n|\Z)|[ \t]++[#;]")
_WORD_END = _pattern(r"""\\?["']|\0|\Z""")
_RULE_START = _pattern(r"(?:Bash|PowerShell|[Ss]hell|shell_command)\([^\n)]*+\Z")
_RULE_END = _pattern(r"(?:[: ]\*)?\)")

# A command that prints one word and does nothing else, and the setting that holds it.
PRINTED = _pattern(
    rf"""(?:echo(?:{_GAP}-n)?|printf(?:{_GAP}(?:{_QUOTE})?%s(?:\\{{1,2}}n)?)?){_GAP}(?P<quote>{_QUOTE})?"""
    r"""(?P<value>[\w+/=.~-]{1,2048}+)(?:\\{1,2}n)?(?(quote)(?P=quote))"""
)
_SETTING_START = _pattern(rf"""(?<![\w.-])(?P<name>[\w.-]{{1,80}}+){_SIGN}(?P<quote>{_QUOTE})?(?:(?:/usr)?/bin/)?\Z""")

# Not a port with a path, a query or a fragment after it: there, what looks like a user is the real host.
URL_LOGIN = _pattern(
    r"""://[^\s\0/?#:"'`\\;|&<>()\[\]]{0,256}+:(?!(?:\d*+|\$\w++|\$?\{[^}\s]{1,80}\})[/?#])"""
    r"""(?P<value>(?:(?!://)[^\s\0"\\@]){1,256}+(?:@[^\s\0"'\\@/,]{0,256}+(?=@))*)@(?=[\w\[$<{])"""
)
_URL_USER = _pattern(r"://([\w.-]{1,256}+)(?::x-oauth-basic|:)?@")
_LOGIN_ARGUMENT = _pattern(
    rf"""(?<![^\s\0"'])(?:-u|--user|--proxy-user|--auth)(?:{_GAP}|=)?(?P<quote>{_QUOTE})?[\w.@+${{}}/-]{{0,256}}+:(?!\d+\b|//)"""
    rf"""(?P<value>(?:(?!{_ANY_ARGUMENTS})(?(quote)[^\s\0"'\\]|[^\s\0"'\\;|&()<>`])){{1,256}}+)"""
)
# For other programs, what is joined to `-p` can be code or a package.
_MYSQL_PASSWORD = _pattern(rf"""[^\n;|&]{{1,200}}?[ \0"']-p(?:{_QUOTE})?{_BARE}""")
_SSHPASS_PASSWORD = _pattern(rf"""sshpass +-p ?(?:{_QUOTE})?{_BARE}""")
_LOGIN_PAIR = _pattern(rf"""[Aa]uth ?=? ?\((?:["'][^"'\n]{{1,80}}["']|\w{{1,80}}), ?{_QUOTED}\)""")
# Some hosted servers take their token as a part of the path.
_URL_PATH_TOKEN = _pattern(r"""://[^\s\0"'?#]{1,200}?/(?P<value>[A-Za-z0-9_=-]{24,512}+)/(?:mcp|sse)\b""")

_TABLE = _pattern(
    r"""(?<![A-Za-z/-])(?:envs?|environment|headers|environment_policy\.set)(?:["']?\s{0,8}[:=]\s{0,8}\{(?P<braces>(?:"(?:[^"\\\n]|\\.)*+"|[^{}"\\])*+)"""
    r"""|\](?P<section>(?:\r?\n[^\[\n]*+)++)"""
    r"""|:(?P<block>\r?\n(?P<indent> ++)[^\n]*+(?:\n(?P=indent)[^\n]*+)*+))"""
)
_MEMBER = _pattern(
    r"""(?m)(?:^|[{,])[ \t]*+["']?(?P<name>[\w-]{1,80}+)["']?[ \t]*+[:=][ \t]*+(?P<quote>["'])?"""
    rf"""{_SCHEME}(?P<value>(?(quote)[^\n"'\\]|[^\s"'\\])++)(?(quote)(?P=quote)|\r?$)"""
)

_Reader = Callable[["_Text", re.Match[bytes]], Iterator[Secret]]


@dataclass
class _Text:
    data: bytes
    path: str
    least: Secrecy
    # For each reader, the end of what it has read. Long stretches are read once, however many markers they hold.
    read_until: dict[_Reader, int] = field(default_factory=dict)

    @cached_property
    def has_unquoted_values(self) -> bool:
        return _UNQUOTED_FILES.search(self.path) is not None or re.match(rb"#!.{0,80}sh\b", self.data) is not None

    @cached_property
    def is_settings(self) -> bool:
        return self.has_unquoted_values or _SETTINGS_FILES.search(self.path) is not None

    @cached_property
    def _run_variables(self) -> set[str]:
        return variables_run_in(self.data.decode(errors="replace"))

    def secret(self, name: str, span: tuple[int, int], level: Secrecy, kind: str) -> Iterator[Secret]:
        value = self.at(span)
        if self.path.endswith(_PROSE_FILES) and is_illustration(name, value):
            level = min(level, Secrecy.POSSIBLE)
        if level < self.least or (name and not is_opaque(value) and name in self._run_variables):
            return
        if parts := tuple(inert_parts(self.data, *span)):
            yield Secret(*span, kind, parts)

    def at(self, span: tuple[int, int]) -> str:
        return self.data[span[0] : span[1]].decode(errors="replace")


def place_markers() -> Iterable[bytes]:
    return _READERS.keys()


def placed_secrets(data: bytes, places: Iterable[tuple[int, bytes]], path: str, least: Secrecy) -> Iterator[Secret]:
    """`places` are the offsets of markers, in order, each with its marker. A value may be found more than once."""
    text = _Text(data, path, least)
    for offset, marker in places:
        for pattern, reader in _READERS.get(marker, ()):
            if offset >= text.read_until.get(reader, 0) and (found := pattern.match(data, offset, offset + _REACH)):
                yield from reader(text, found)


def _read_named(text: _Text, ending: re.Match[bytes]) -> Iterator[Secret]:
    data, offset = text.data, ending.start()
    backwards = _NAME_START.match(data[max(offset - _LONGEST_NAME, 0) : offset][::-1])
    start, end = offset - (backwards.end() if backwards else 0), ending.end()
    name = text.at((start, end))
    # After "::" stands the name of a type.
    if not _is_secret_name(name) or data.endswith(b"::", 0, start):
        return
    # A variable of the environment, a flag or a query's parameter.
    is_parameter = name.isupper() or name.startswith("-") or data.endswith((b"?", b"&"), 0, start)
    is_header = "-" in name
    if not is_parameter and not is_header and names.is_vague_name(name):
        return
    span = _assigned_value(text, start, end, is_parameter) or _flag_value(text, name, start, end)
    # In a shell, `TOKEN= word` runs the word.
    if span is None or (data.startswith((b"= ", b"=\t"), end) and is_program_name(text.at(span))):
        return
    if span[1] - span[0] > _LONGEST_NAME:
        text.read_until[_read_named] = span[1]
    # A member such as `"password": "Hasło"` may be a label, and `TOKEN = "v2"` a constant of a parser.
    is_given = b"=" in data[end : span[0]] and (names.is_password_name(name) or data.startswith(b"=", end))
    has_scheme = data[span[0] - 2 : span[0] - 1].isalpha() and "authorization" in name.lower()
    is_configured = text.is_settings or is_given or has_scheme or name.startswith("-")
    level = secrecy(name, text.at(span), is_configured=is_configured and not names.is_vague_name(name))
    what = "password" if names.is_password_name(name) else "credential"
    yield from text.secret(name, span, level, f"a literal {what}")


@lru_cache(maxsize=4096)
def _is_secret_name(name: str) -> bool:
    """A project's files repeat a few names many times."""
    return names.is_secret_name(name)


def _assigned_value(text: _Text, start: int, end: int, is_parameter: bool) -> tuple[int, int] | None:
    data = text.data
    if quoted := _ASSIGNED_QUOTED.match(data, end):
        return quoted.span("value")
    for openings, spelling in _SPELLED_OUT:
        if data.endswith(openings, 0, start) and (found := spelling.match(data, end)):
            return found.span("value")
    bare = _ASSIGNED_BARE.match(data, end)
    if bare is None:
        return None
    span = bare.span("value")
    is_in_connection_string = data.endswith(b";", 0, start)
    is_variable = bare["sign"] == b"=" and (is_parameter or is_in_connection_string or text.has_unquoted_values)
    is_header = data.endswith((b'"', b"'", b"\0"), 0, start) and bare["sign"] in (b":", b": ")
    # With a dot, it may be an attribute in code.
    is_random = b"." not in bare["value"] and is_opaque(text.at(span))
    is_last = _LINE_END.match(data, span[1]) is not None
    is_literal = (
        is_variable
        or bare["scheme"]
        or (is_header and _WORD_END.match(data, span[1]))
        or (is_last and (text.has_unquoted_values or is_random))
        or ((is_header or is_random) and _ends_rule(data, span))
    )
    return span if is_literal else None


def _ends_rule(data: bytes, span: tuple[int, int]) -> bool:
    """Whether it is the last word of a permission rule, rather than of a call in code."""
    start, end = span
    return bool(_RULE_END.match(data, end) and _RULE_START.search(data, max(start - _COMMAND_REACH, 0), start))


def _flag_value(text: _Text, name: str, start: int, end: int) -> tuple[int, int] | None:
    found = _ARGUMENT.match(text.data, end) if _FLAG.match(name) else None
    if found is None:
        return None
    span = found.span("value" if found["value"] else "bare")
    value, gap = text.at(span), found["gap"]
    is_word = value.rstrip(".!").replace("-", "").isalpha() and not is_opaque(value)
    is_prose = found["bare"] and is_word and not gap.strip(b", ")
    # Outside a list in settings, the next line may be the next command.
    starts_line = b"\n" in gap and b"\\" not in gap and not text.path.endswith(_LIST_FILES)
    if is_prose or value.startswith("-") or (starts_line and is_program_name(value)):
        return None
    before = text.at((max(start - _COMMAND_REACH, 0), start))
    if gap.isspace():
        before = before.replace("\\\n", " ").rpartition("\n")[2]
    return None if could_be_program(value, before) else span


def _read_url_password(text: _Text, login: re.Match[bytes]) -> Iterator[Secret]:
    return _password(text, login, "a password in a URL", is_configured=True)


def _read_url_user(text: _Text, user: re.Match[bytes]) -> Iterator[Secret]:
    if looks_random(user[1]):
        yield from text.secret("", user.span(1), variable_secrecy("", user[1].decode()), "a token in a URL")


def _read_url_path(text: _Text, found: re.Match[bytes]) -> Iterator[Secret]:
    if looks_random(found["value"]):
        level = variable_secrecy("", found["value"].decode())
        yield from text.secret("", found.span("value"), level, "a token in a URL")


def _read_login(text: _Text, login: re.Match[bytes]) -> Iterator[Secret]:
    # For other programs, this may be a user and a group.
    is_for_curl = b"curl" in text.data[max(login.start() - _COMMAND_REACH, 0) : login.start()]
    return _password(text, login, "a user's password", is_configured=is_for_curl)


def _read_certain_password(text: _Text, found: re.Match[bytes]) -> Iterator[Secret]:
    return _password(text, found, "a literal password", is_configured=True)


def _password(text: _Text, found: re.Match[bytes], kind: str, *, is_configured: bool) -> Iterator[Secret]:
    """Nothing else stands in such a place, even if it looks like a path or a setting."""
    value = text.at(found.span("value"))
    if not starts_with_stand_in(value):
        level = max(secrecy("password", value, is_configured=is_configured), Secrecy.POSSIBLE)
        yield from text.secret("", found.span("value"), level, kind)


def _read_printed(text: _Text, printed: re.Match[bytes]) -> Iterator[Secret]:
    """As in `"apiKeyHelper": "echo WORD"`. A word that goes on into a pipe or a file could be code."""
    word = text.at(printed.span("value"))
    if not is_opaque(word):
        return
    setting = _SETTING_START.search(text.data, max(printed.start() - 2 * _LONGEST_NAME, 0), printed.start())
    if setting is None or not names.has_secret_name(setting["name"].decode()):
        return
    quote, end = setting["quote"], printed.end()
    if text.data.startswith(quote, end) if quote else _LINE_END.match(text.data, end):
        level = secrecy("token", word, is_configured=True)
        yield from text.secret("", printed.span("value"), level, "a literal credential")


def _read_table(text: _Text, table: re.Match[bytes]) -> Iterator[Secret]:
    text.read_until[_read_table] = table.end()
    for member in _MEMBER.finditer(text.data, *table.span()):
        # Only JSON proves that several words between quotes are a value, and not a command.
        is_value = b" " not in member["value"] or (member["quote"] == b'"' and text.path.endswith(".json"))
        if is_value and (member["quote"] or table["block"]):
            name, span = member["name"].decode(), member.span("value")
            yield from text.secret(name, span, variable_secrecy(name, text.at(span)), "a literal credential")


_NAME_MARKERS = [spelling.encode() for stem in names.STEMS for spelling in (stem, stem.title(), stem.upper())]
# For each marker, what has to match there, and what judges the match.
_READERS: dict[bytes, list[tuple[re.Pattern[bytes], _Reader]]] = {
    **{marker: [(_NAME_END, _read_named)] for marker in _NAME_MARKERS},
    b"://": [(URL_LOGIN, _read_url_password), (_URL_USER, _read_url_user), (_URL_PATH_TOKEN, _read_url_path)],
    **{marker: [(PRINTED, _read_printed)] for marker in (b"echo", b"printf")},
    b"sshpass": [(_SSHPASS_PASSWORD, _read_certain_password)],
    **{marker: [(_LOGIN_PAIR, _read_certain_password)] for marker in (b"auth=(", b"Auth(")},
    **{marker: [(_LOGIN_ARGUMENT, _read_login)] for marker in (b"-u", b"--user", b"--proxy-user", b"--auth")},
    **{marker: [(_MYSQL_PASSWORD, _read_certain_password)] for marker in (b"mysql", b"mariadb")},
    **{marker: [(_TABLE, _read_table)] for marker in (b"env", b"headers")},
}
