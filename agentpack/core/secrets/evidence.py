"""What all readers go by: where a word ends, and whether text looks random or made up."""

import re
from collections.abc import Callable
from typing import NamedTuple

PLACEHOLDER = re.compile(
    rb"(?i)x{8}|0{12}|example|placeholder|redacted|changeme|(?:your|replace|insert)[-_]|your(?:api|key|token)"
)
# Lower-case words, or a seed's length of capitals, are prose or a protein rather than random.
_PROSE = re.compile(rb"(?:[a-z]+[-_]){3,}[a-z]+|S[A-Z]+")
# These end in a letter or a digit, but not in a word: an escape, a terminal colour, a length in a binary file, and a
# character of a double-byte code page.
_NO_WORD = re.compile(rb"(?:[\\`][nrt]|(?:%(?:25)?|\\x|\\u00)[0-9A-Fa-f]{2}|=3D|\[[0-9;]*[mK]|\x1b\(B|[^\t\n\r -~].)\Z")
_LOWER_CASE = re.compile(rb"[a-z]+")


class Secret(NamedTuple):
    start: int
    end: int
    kind: str
    # What to hide, where the rest is not secret and could be a command.
    parts: tuple[tuple[int, int], ...] = ()


# From the data and a marker's offset: the secret, or else the offset before which this reader need not look again.
Reader = Callable[[bytes, int], Secret | int]


def starts_word(data: bytes, start: int) -> bool:
    before = data[max(start - 16, 0) : start]
    return not before[-1:].isalnum() or _NO_WORD.search(before) is not None


def ends_word(data: bytes, end: int) -> bool:
    return not data[end : end + 1].isalnum()


def is_made_up(token: bytes) -> bool:
    return bool(PLACEHOLDER.search(token) or _PROSE.fullmatch(token))


def looks_random(run: bytes) -> bool:
    """Unlike a hash in hex, it has both cases. Unlike a name or a path, it has few lower-case letters in a row."""
    if run in (run.lower(), run.upper()):
        return False
    return lower_pairs(run) < len(run) / 2


def lower_pairs(run: bytes) -> int:
    return sum(len(letters) - 1 for letters in _LOWER_CASE.findall(run))
