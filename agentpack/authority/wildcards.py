"""Matches many names against many shell-style patterns, without trying every pair."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

_SPECIAL = re.compile(r"[*?\[\]]")


class Wildcards:
    """Each pattern is filed under the plain text that it starts and ends with."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._by_ends: dict[str, dict[str, list[str]]] = {}
        for pattern in patterns:
            plain = _SPECIAL.split(pattern)
            self._by_ends.setdefault(plain[0], {}).setdefault(plain[-1], []).append(pattern)
        self._start_lengths = {len(start) for start in self._by_ends}
        self._end_lengths = {len(end) for by_end in self._by_ends.values() for end in by_end}

    def matching(self, name: str) -> Iterator[str]:
        """The patterns that match `name`, in no order."""
        starts = {name[:length] for length in self._start_lengths if length <= len(name)}
        ends = {name[len(name) - length :] for length in self._end_lengths if length <= len(name)}
        for start in starts & self._by_ends.keys():
            by_end = self._by_ends[start]
            for end in ends & by_end.keys():
                yield from (pattern for pattern in by_end[end] if _matches(pattern, name))


def _matches(pattern: str, name: str) -> bool:
    # Compiling a pattern is slow, and most are plain names.
    return fnmatchcase(name, pattern) if _SPECIAL.search(pattern) else name == pattern
