"""Ignore files, with git's rules. Each rule is matched against one entry, never against its ancestors."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agentpack.builder.globs import InvalidGlob, glob_to_regex
from agentpack.core.documents import decode
from agentpack.core.reading import read_limited


@dataclass(frozen=True)
class IgnoreRule:
    pattern: str
    # The file that holds it; `None` for a rule of agentpack's own.
    source: str | None = None
    line: int | None = None
    reason: str | None = None

    @property
    def includes(self) -> bool:
        return self.pattern.startswith("!")

    def __str__(self) -> str:
        if self.source is None:
            return f'agentpack leaves out "{self.pattern}" ({self.reason})'
        return f'{self.source}:{self.line} {"brings back" if self.includes else "ignores"} "{self.pattern}"'


class IgnoreFile:
    """The rules of one file. It sees the project's `path` as `above + path[len(below):]`."""

    def __init__(
        self, rules: Iterable[IgnoreRule], *, below: str = "", above: str = "", ignore_case: bool = False
    ) -> None:
        self.depth = below.count("/") - above.count("/")
        self._skip, self._above = len(below), above
        self._rules = list(rules)
        for_names: list[tuple[int, str]] = []
        for_paths: list[tuple[int, str]] = []
        for index, rule in enumerate(self._rules):
            group = for_paths if _is_for_paths(rule.pattern) else for_names
            with suppress(InvalidGlob):
                group.append((index, _to_regex(rule.pattern)))
        self._by_name = _LastMatch(for_names, ignore_case)
        self._by_path = _LastMatch(for_paths, ignore_case)

    def match(self, path: str, name: str, is_folder: bool) -> IgnoreRule | None:
        end = "/" if is_folder else ""
        last = max(self._by_name.find(name + end), self._by_path.find(self._above + path[self._skip :] + end))
        return self._rules[last] if last >= 0 else None


class _LastMatch:
    """Many rules in one regular expression, the later ones first, each ending in an empty group."""

    def __init__(self, rules: Sequence[tuple[int, str]], ignore_case: bool) -> None:
        self._indexes = [index for index, _ in reversed(rules)]
        pattern = "|".join(f"{regex}()" for _, regex in reversed(rules))
        case_flag = re.IGNORECASE if ignore_case else re.NOFLAG
        self._fullmatch = re.compile(pattern, re.DOTALL | case_flag).fullmatch

    def find(self, text: str) -> int:
        """The index of the last rule that matches, or -1."""
        found = self._fullmatch(text)
        if found is None or found.lastindex is None:
            return -1
        return self._indexes[found.lastindex - 1]


def read_rules(path: Path, source: str) -> list[IgnoreRule]:
    if not path.is_file():
        return []
    text = unicodedata.normalize("NFC", decode(source, read_limited(path), "surrogateescape"))
    lines = map(_without_trailing_spaces, text.split("\n"))
    return [IgnoreRule(line, source, number) for number, line in enumerate(lines, 1) if line and line[0] != "#"]


def _without_trailing_spaces(line: str) -> str:
    """A space after a backslash stays."""
    stripped = line.rstrip(" ")
    backslashes = len(stripped) - len(stripped.rstrip("\\"))
    return line[: len(stripped) + backslashes % 2]


def _is_for_paths(pattern: str) -> bool:
    """Otherwise it is for a bare name, at any depth."""
    return "/" in pattern.removesuffix("/")


def _to_regex(pattern: str) -> str:
    """A folder is matched with a slash at its end, which a rule for folders requires and any other rule allows."""
    glob = pattern.removeprefix("!").removesuffix("/").removeprefix("/")
    ending = "(?<!/)/" if pattern.endswith("/") else "(?<!/)/?"
    return glob_to_regex(glob) + ending
