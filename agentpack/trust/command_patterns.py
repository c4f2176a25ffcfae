"""Patterns for a server's command line, compared word by word.

A `*` stands only for a plain name, so that it cannot choose another program, package or source than the rest names.
"""

import re
from collections.abc import Sequence

_NAME = r"[A-Za-z0-9._-]*"
# Without `:` and `/`, which would make it an alias, a URL or a git repository.
_VERSION = r"(?:(?:@|==)(?:[~^]?[0-9][A-Za-z0-9.+-]*|latest|next|beta))?"
_STAR = f"{_NAME}{_VERSION}"
_PLAIN_ARGUMENT = re.compile(rf"(?:--?[A-Za-z0-9-]+=)?(?:(?:@{_NAME}/)?{_STAR}|\.?/[A-Za-z0-9._/-]*|[A-Za-z0-9._,-]+)")
# A parent folder, or a local folder or archive where a package's name or version belongs.
_ELSEWHERE = re.compile(r"\.\.|@\.|\.(?:tgz|tar|gz|zip|whl)$", re.IGNORECASE)
# Keeps the cost of backtracking small. No package's name is as long.
_LONGEST_WORD = 256


def command_matches(pattern: Sequence[str], command: Sequence[str]) -> bool:
    """A pattern that ends in `*` also allows further plain arguments."""
    is_open = pattern[-1].endswith("*")
    if pattern[-1] == "*":
        pattern = pattern[:-1]
    if len(command) < len(pattern) or not all(map(_word_matches, pattern, command)):
        return False
    return all(is_open and _is_plain(argument) for argument in command[len(pattern) :])


def _word_matches(pattern: str, word: str) -> bool:
    if "*" not in pattern:
        return pattern == word
    if pattern.startswith("*") and word.startswith(("-", ".")):
        return False
    shape = _STAR.join(map(re.escape, pattern.split("*")))
    return _stays_put(word) and re.fullmatch(shape, word) is not None


def _is_plain(argument: str) -> bool:
    return _stays_put(argument) and _PLAIN_ARGUMENT.fullmatch(argument) is not None


def _stays_put(word: str) -> bool:
    return len(word) <= _LONGEST_WORD and not _ELSEWHERE.search(word)
