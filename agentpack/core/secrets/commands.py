"""What could be a command, and so must never be hidden."""

import re
from collections.abc import Iterator
from itertools import pairwise

_PROGRAM_NAME = re.compile(r"[A-Za-z_.+-]{2,}[\d.]*(?:@[\w.-]+)?")
# Words that are followed by another program, package, image or script.
_LAUNCHER = re.compile(
    r"[;|&(`]|--|env|sudo|doas|xargs|nice|nohup|time|timeout|stdbuf|setsid|watch|exec|eval|run|dlx|npx|npm|pnpx?|pnpm"
    r"|yarn|bunx?|deno|node|tsx|uvx?|pipx|python[\d.]*|ruby|perl|(?:ba|da|z)?sh|docker|podman|then|do|else"
)
_FLAGS_BEFORE_A_PROGRAM = ("-y", "--yes", "-q", "--quiet", "-i", "-it", "--rm", "-m", "-c")
_WORDS = re.compile(r"""[;|&(`]|[^\s\0;|&()`"'\\,:\[\]{}]+""")
# A variable that stands where a command is expected. A backtick after a space is more likely Markdown's.
_RUN_VARIABLE = re.compile(
    r"""(?m)(?:^|[;|&(]|[="]`|\b(?:eval|exec|source|sudo|env|then|do|else|sh|bash|npx(?: -y)?|uvx|command"?:)(?!\w)"""
    r"""|-c",?|-c)[ \t"]*+\$\{?(\w+)"""
)
_SHELL = re.compile(r"(?i)(?:[a-z]{0,2}sh|cmd|powershell|eval|su|--?call|--shell|-?command|-[a-z]*c|[ck])(?:\.exe)?")
_SUBSTITUTION = re.compile(rb"\$[({]|`")
_BETWEEN_SIGNS = re.compile(rb"[^;|&()<>]+")
_EXPANSION = re.compile(rb"\$(?:[\d@*]|\w*)")


def variables_run_in(text: str) -> set[str]:
    return set(_RUN_VARIABLE.findall(text))


def is_shell(word: str) -> bool:
    return _SHELL.fullmatch(word.rpartition("/")[2]) is not None


def is_program_name(word: str) -> bool:
    return _PROGRAM_NAME.fullmatch(word) is not None


def could_be_program(word: str, before: str) -> bool:
    """Whether the word after a flag could be what runs. `before` is the command line up to that flag."""
    words = [word for word in _WORDS.findall(before) if word not in ("command", "args")]
    for earlier, last in reversed(list(pairwise(["", *words]))):
        if _LAUNCHER.fullmatch(last.rpartition("/")[2]):
            return True
        is_value = earlier.startswith("-") and "=" not in earlier and earlier not in _FLAGS_BEFORE_A_PROGRAM
        if not (last.startswith("-") or "=" in last or last.isdigit() or is_value):
            return False
    return is_program_name(word)


def inert_parts(data: bytes, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The spans of a one-word secret that no shell would run. Mostly that is all of it."""
    if substitution := _SUBSTITUTION.search(data, start, end):
        end = substitution.start()
    pieces = list(_BETWEEN_SIGNS.finditer(data, start, end))
    command = next((piece for piece in pieces if piece.start() > start and _could_run(piece[0])), None)
    end = end if command is None else command.start() - 1
    if end > start:
        yield start, end


def _could_run(piece: bytes) -> bool:
    word = _EXPANSION.sub(b"", piece).decode(errors="replace").replace("'", "")
    has_arguments = b"IFS" in piece or " " in word or "{" in word
    return has_arguments or not word or "/" in word or is_program_name(word)
