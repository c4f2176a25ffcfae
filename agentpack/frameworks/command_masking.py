"""Hides the secrets in a command line or a URL, one literal word at a time, and never the program."""

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto

from agentpack.core.patterns import regex
from agentpack.core.secrets import redact

REDACTED = "[redacted]"

_SECRET_ENDING = regex(
    r"(?:(?i:passw(?:or)?d|passphrase|token|secret|credentials?|(?:api|access|secret|private)key)"
    r"|(?:^|[._-])(?i:key|pass|pwd|pat|cookie|sig|signature|auth|authorization)|[a-z0-9]Key)\Z"
)
# Nothing that a shell would run or expand, and no path.
_LITERAL = r"(?!\.\.?/|~/)[\w+~%.-][\w+~%./=@#^*!-]*+"
_SCRIPT = regex(r"\.(?:sh|bash|py|[cm]?js|ts|rb|pl|php|ps1|exe|bat|cmd|jar|so)\Z")
_ASSIGNED = regex(r"""(?<![\w.-])(?P<name>[\w.-]++)(?:\\?["'] ?: ?\\?["']|=(?:\\?["'])?)""")
_VALUE = regex(_LITERAL)
_SCHEME = r"(?i:bearer|basic|token|apikey) "
# With a space in it, a header is one word only between quotes, or as a whole argument.
_HEADER = regex(
    rf"""(?:\A|(?<![^\s=(\[,H])(?P<quote>["']))(?P<name>[\w-]++)(?:: ?|["']: ?["'])(?:{_SCHEME})?+"""
    rf"""(?P<value>{_LITERAL})(?=(?(quote)\\?(?P=quote)(?!["'\w])|\Z))"""
)
_BEARER = regex(rf"""((?:\A|[:=] ?\\?["']|(?i:authorization): ?){_SCHEME}){_LITERAL}""")
_WORDS = regex(r"""\\\r?\n|[;|&(`\n]|[^\s;|&()`"'\\]++""")
_LOGIN = regex(rf"((?:-u|--user=|--proxy-user=|--auth=)?[\w.@+-]*+:)(?!\d+\Z){_LITERAL}")
# Not a variable, and not a port with a query or a fragment after it: there, what looks like a user is the real host.
_LOGIN_IN_URL = regex(r"\A((?:[\w-]++=)?[\w+:-]{1,40}://)[\w.%+-]*+:(?![0-9]*+[#?]|\$)[^\s/\\]+@(?=\S*\Z)")
_SHELL = regex(r"(?i)(?:[a-z]{0,2}sh|cmd|powershell|eval|su|--?call|--shell|-?command|-[a-z]*c|[ck])(?:\.exe)?")
_LOGIN_FLAGS = ("-u", "--user", "--proxy-user", "--auth")
# These take a password joined to `-p`. For other programs, that can be code or a package.
_MYSQL = regex(r"(?:.*/)?(?:mysql|mariadb)[\w-]*")
_SWITCH = regex(r"--?(?:no|skip|use|with|without|enable|disable|require|allow|ask)-")
# Words that are followed by another program, package, image or script.
_LAUNCHER = regex(
    r"[;|&(`\n]|--|env|sudo|doas|xargs|nice|nohup|time|timeout|stdbuf|setsid|watch|command|exec|eval|run|dlx|tool|x"
    r"|npx|npm|pnpx?|pnpm|yarn|bunx?|deno|node|tsx|uvx?|pipx|python[\d.]*|ruby|perl|(?:ba|da|z)?sh|docker|podman"
    r"|then|do|else"
)
_FLAGS_BEFORE_A_PROGRAM = ("-y", "--yes", "-q", "--quiet", "-i", "-it", "--rm", "-m", "-c", "--")
_PROGRAM_NAME = regex(r"[a-z_.-]+(?:@[\w.-]+)?")
# A variable that stands where a command is expected.
_RUN_VARIABLE = regex(
    r"""(?m)(?:^|[;|&(`]|\b(?:eval|exec|source|sudo|env|then|do|else|sh|bash|npx(?: -y)?|uvx|command"?:)(?!\w)"""
    r"""|-c",?|-c)[ \t"]*+\$\{?(\w+)"""
)


class _Program(Enum):
    """What the words so far say about the program that runs."""

    AWAITED = auto()
    UNCERTAIN = auto()
    NAMED = auto()


def is_secret_name(name: str) -> bool:
    return _SECRET_ENDING.search(name[-40:]) is not None


def is_script(text: str) -> bool:
    return _SCRIPT.search(text) is not None


def is_mysql(program: str) -> bool:
    return _MYSQL.fullmatch(program) is not None


def variables_run_in(text: str) -> set[str]:
    return set(_RUN_VARIABLE.findall(text))


def masked_text(text: str) -> str:
    text = _BEARER.sub(rf"\1{REDACTED}", without_headers(redact(text)))
    return without_arguments(_hidden(text, _assigned_secrets(text)))


def masked_command(words: Sequence[str], *, starts_with_program: bool = True) -> list[str]:
    """The program's word may be a whole command line for a shell."""
    shown = list(_masked_arguments(words))
    has_address = any("://" in word for word in words)
    if has_address and not any(_SHELL.fullmatch(word.rpartition("/")[2]) for word in words):
        first = 1 if starts_with_program else 0
        shown[first:] = map(without_login, shown[first:])
    return [masked_text(word) for word in shown]


def without_login(word: str) -> str:
    """For a word that no shell reads, so that a password's `&` or `$` cannot start a command."""
    return _LOGIN_IN_URL.sub(rf"\1{REDACTED}@", word)


def without_headers(text: str) -> str:
    if ":" not in text:
        return text
    return _hidden(text, (found.span("value") for found in _HEADER.finditer(text) if is_secret_name(found["name"])))


def without_arguments(text: str) -> str:
    """Hides what follows a flag such as `--token`."""
    words = [word for word in _WORDS.finditer(text) if not word[0].startswith("\\")]
    pairs = zip(words, _masked_arguments([word[0] for word in words]), strict=True)
    changed = ((word, shown.removesuffix(REDACTED)) for word, shown in pairs if shown != word[0])
    return _hidden(text, ((word.start() + len(kept), word.end()) for word, kept in changed))


def _hidden(text: str, spans: Iterable[tuple[int, int]]) -> str:
    kept, position = [], 0
    for start, end in spans:
        kept.append(text[position:start])
        position = end
    return REDACTED.join([*kept, text[position:]])


def _assigned_secrets(text: str) -> Iterator[tuple[int, int]]:
    if "=" not in text and ":" not in text:
        return
    run_variables = variables_run_in(text)
    position = 0
    for found in _ASSIGNED.finditer(text):
        if found.start() < position or found["name"] in run_variables or not is_secret_name(found["name"]):
            continue
        value = _VALUE.match(text, found.end())
        if value:
            position = value.end()
            if not is_script(value[0]):
                yield value.span()


def _masked_arguments(words: Sequence[str]) -> Iterator[str]:
    # A list of arguments may come without its command.
    program = _Program.UNCERTAIN
    earlier = before = ""
    has_launcher = is_for_mysql = False
    for word in words:
        # In `env -u --token CMD`, `--token` is no flag but the value of one.
        is_after_flag = program is _Program.NAMED or not has_launcher or not _may_take_value(earlier)
        if is_for_mysql and word.startswith("-p") and _VALUE.fullmatch(word, 2):
            yield f"-p{REDACTED}"
        elif program is _Program.AWAITED or not is_after_flag:
            yield word
        else:
            yield _masked_argument(before, word, program)
        was_named = program is _Program.NAMED
        program = _program_after(before, word, program)
        is_for_mysql = program is _Program.NAMED and (is_for_mysql if was_named else is_mysql(word))
        has_launcher |= program is _Program.AWAITED
        earlier, before = before, word


def _masked_argument(before: str, word: str, program: _Program) -> str:
    may_be_login = before in _LOGIN_FLAGS or word.startswith(_LOGIN_FLAGS)
    if may_be_login and (login := _LOGIN.fullmatch(word)):
        return login[1] + REDACTED
    is_secret_flag = before.startswith("-") and is_secret_name(before) and not _SWITCH.match(before)
    if not is_secret_flag or "=" in before or word.startswith("-") or not _VALUE.fullmatch(word) or is_script(word):
        return word
    if program is _Program.UNCERTAIN and _PROGRAM_NAME.fullmatch(word):
        return word
    return REDACTED


def _program_after(before: str, word: str, program: _Program) -> _Program:
    name = word.rpartition("/")[2]
    # `x`, `tool` and `run` launch something only as a launcher's subcommand.
    is_subcommand = name in ("x", "tool", "run")
    if _LAUNCHER.fullmatch(name) and (not is_subcommand or program is _Program.AWAITED):
        return _Program.AWAITED
    if program is _Program.NAMED or word.startswith("-") or "=" in word or word.isdigit():
        return program
    return _Program.UNCERTAIN if _may_take_value(before) else _Program.NAMED


def _may_take_value(word: str) -> bool:
    return word.startswith("-") and "=" not in word and word not in _FLAGS_BEFORE_A_PROGRAM
