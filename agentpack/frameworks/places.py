"""Finds the place that a path lies in, quickly enough to ask for each of 200,000 files."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from agentpack.frameworks.framework import Place
from agentpack.frameworks.globs import alternatives


class Match(NamedTuple):
    place: Place
    root: str


class _Pattern(NamedTuple):
    place: Place
    glob: str
    # Its longest stretch without a wildcard, which rules most paths out at once.
    needle: str


class Places:
    def __init__(self, places: Iterable[Place]) -> None:
        self._by_name: dict[str, list[_Pattern]] = defaultdict(list)
        self._by_suffix: dict[str, list[_Pattern]] = defaultdict(list)
        self._others: list[_Pattern] = []
        for place in places:
            for glob in alternatives(place.glob):
                self._add(place, glob)

    def matches(self, path: str) -> list[Match]:
        """The best first."""
        lowered = _lowered(path)
        name = lowered.rpartition("/")[2]
        wild = (*self._by_suffix.get(name.rpartition(".")[2], ()), *self._others)
        ranked = []
        for is_wild, patterns in enumerate((self._by_name.get(name, ()), wild)):
            for pattern in patterns:
                if pattern.needle not in lowered:
                    continue
                for root in _roots(pattern, path, lowered):
                    rank = (is_wild, len(root), -len(pattern.glob))
                    ranked.append((rank, Match(pattern.place, root)))
        return [match for _, match in sorted(ranked, key=lambda item: item[0])]

    def _add(self, place: Place, glob: str) -> None:
        lowered = glob.lower()
        pattern = _Pattern(place, glob, max(lowered.replace("**/", "*").split("*"), key=len))
        name = lowered.rpartition("/")[2]
        suffix = name.rpartition(".")[2]
        if "*" not in name:
            self._by_name[name].append(pattern)
        elif "*" not in suffix:
            self._by_suffix[suffix].append(pattern)
        else:
            self._others.append(pattern)


def _roots(pattern: _Pattern, path: str, lowered: str) -> list[str]:
    if pattern.place.where == "top":
        return [""] if path == pattern.glob else []
    starts = [0, *(at + 1 for at, char in enumerate(path) if char == "/")]
    fullmatch = _regex(pattern.glob.lower()).fullmatch
    return [path[:start] for start in starts if fullmatch(lowered, start)]


def _lowered(path: str) -> str:
    """Of the same length as `path`. macOS also takes the long s for an s."""
    if path.isascii():
        return path.lower()
    return "".join(char.casefold() if len(char.casefold()) == 1 else char for char in path)


@cache
def _regex(glob: str) -> re.Pattern[str]:
    return re.compile(re.escape(glob).replace(r"\*\*/", "(?:.+/)?").replace(r"\*", "[^/]*"))
