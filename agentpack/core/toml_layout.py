"""Where the headers and assignments of valid TOML lie in its text."""

import re
import tomllib
from collections.abc import Iterator
from typing import NamedTuple

Key = tuple[str, ...]

_STRING = r'''"""(?:[^\\]|\\.)*?"{3,5}|\'\'\'.*?'{3,5}|"(?:[^"\\]|\\.)*+"|'[^']*+\''''
_TOKEN = re.compile(rf"{_STRING}|#[^\n]*+|[\w-]++|[^ \t\r]", re.DOTALL)


class Statement(NamedTuple):
    # From the top level, or from the inline table that it lies in.
    key: Key
    start: int
    # `None` for a header.
    value_start: int | None
    # Before any comment.
    end: int


def statements(text: str) -> Iterator[Statement]:
    table: Key = ()
    for tokens in _split(text, 0, len(text), "\n"):
        if tokens[0][0] == "[":
            table = _key(text[tokens[0].start() : tokens[-1].end()].strip("[]"))
            yield Statement(table, tokens[0].start(), None, tokens[-1].end())
        else:
            yield _assignment(text, tokens, table)


def inline_members(text: str, start: int, end: int) -> list[Statement]:
    """The assignments in the inline table `text[start:end]`."""
    return [_assignment(text, tokens, ()) for tokens in _split(text, start + 1, end - 1, ",")]


def array_items(text: str, start: int, end: int) -> list[tuple[int, int]]:
    """Where each item of the array `text[start:end]` starts and ends."""
    return [(tokens[0].start(), tokens[-1].end()) for tokens in _split(text, start + 1, end - 1, ",")]


def _split(text: str, start: int, end: int, separator: str) -> Iterator[list[re.Match[str]]]:
    """The tokens between the separators that lie outside all brackets."""
    depth = 0
    tokens: list[re.Match[str]] = []
    for token in _TOKEN.finditer(text, start, end):
        if token[0] in ("[", "{"):
            depth += 1
        elif token[0] in ("]", "}"):
            depth -= 1
        if token[0] == separator and depth == 0:
            if tokens:
                yield tokens
            tokens = []
        elif not token[0].startswith(("#", "\n")):
            tokens.append(token)
    if tokens:
        yield tokens


def _assignment(text: str, tokens: list[re.Match[str]], table: Key) -> Statement:
    equals = [token[0] for token in tokens].index("=")
    start = tokens[0].start()
    key = _key(text[start : tokens[equals].start()])
    return Statement((*table, *key), start, tokens[equals + 1].start(), tokens[-1].end())


def _key(written: str) -> Key:
    inner = tomllib.loads(f"{written} = 0")
    names = []
    while inner:
        name, inner = inner.popitem()
        names.append(name)
    return tuple(names)
