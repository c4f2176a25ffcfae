"""Finds many fixed strings in one pass. Hyperscan does that at gigabytes a second, and lets other threads run."""

import re
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

# Searching this much without Hyperscan takes as long as loading it, which most commands thus never do.
_WORTH_LOADING = 200_000
# Below this, calling it costs more than it saves.
_WORTH_CALLING = 64


class _Hyperscan:
    """Compiled at first use."""

    # By all searches together, as they share the cost of loading.
    _bytes_seen = 0

    def __init__(self, expressions: Sequence[bytes], *, are_literal: bool) -> None:
        self._expressions, self._are_literal = expressions, are_literal
        self._database: Any = None
        self._of_thread = threading.local()

    def pays_for(self, data: bytes) -> bool:
        _Hyperscan._bytes_seen += len(data)
        if len(data) < _WORTH_CALLING or _Hyperscan._bytes_seen < _WORTH_LOADING:
            return False
        if self._database is None:
            self._try_compiling()
        return self._database is not None

    def _try_compiling(self) -> None:
        """Its compiler sometimes fails under Wine. The slower search finds the same, and the next call tries again."""
        import hyperscan

        with _COMPILING, suppress(hyperscan.error):
            self._database = self._database or self._compile()

    def matches(self, data: bytes) -> list[tuple[int, int]]:
        """Each match's expression and end. A regular expression is reported once only."""
        import hyperscan

        if not hasattr(self._of_thread, "scratch"):
            self._of_thread.scratch = hyperscan.Scratch(self._database)
        found: list[tuple[int, int]] = []

        def note(index: int, _start: int, end: int, _flags: int, _context: object) -> None:
            found.append((index, end))

        self._database.scan(data, note, scratch=self._of_thread.scratch)
        return found

    def _compile(self) -> Any:
        import hyperscan

        database = hyperscan.Database()
        flags = 0 if self._are_literal else hyperscan.HS_FLAG_SINGLEMATCH
        indexes = list(range(len(self._expressions)))
        database.compile(list(self._expressions), ids=indexes, flags=flags, literal=self._are_literal)
        return database


_COMPILING = threading.Lock()


class Literals:
    """Strings to search for. None may hold a zero byte."""

    def __init__(self, literals: Iterable[bytes]) -> None:
        self._literals = tuple(literals)
        self._hyperscan = _Hyperscan(self._literals, are_literal=True)

    def find(self, data: bytes) -> list[tuple[int, bytes]]:
        """Every occurrence with its offset, in order, also where they overlap."""
        literals = self._literals
        if self._hyperscan.pays_for(data):
            return sorted((end - len(literals[at]), literals[at]) for at, end in self._hyperscan.matches(data))
        found = []
        for literal in literals:
            offset = data.find(literal)
            while offset >= 0:
                found.append((offset, literal))
                offset = data.find(literal, offset + 1)
        return sorted(found)


class Patterns:
    """Regular expressions that match a fixed length, so that `re` too takes linear time."""

    def __init__(self, patterns: Sequence[bytes]) -> None:
        self._patterns = [re.compile(pattern) for pattern in patterns]
        self._hyperscan = _Hyperscan(patterns, are_literal=False)

    def occurring(self, data: bytes) -> list[int]:
        """The indexes of those that match somewhere."""
        if self._hyperscan.pays_for(data):
            return sorted(index for index, _ in self._hyperscan.matches(data))
        return [index for index, pattern in enumerate(self._patterns) if pattern.search(data)]
