"""Ignore files, with git's rules. Each rule is matched against one entry, never against its ancestors."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from agentpack.builder.globs import InvalidGlob, glob_to_regex
from agentpack.core.documents import decode
from agentpack.core.reading import read_limited

# All but the ASCII characters that stand for themselves in a name. From a first bracket on, nothing is plain.
_NOT_PLAIN = re.compile(r"\[.*|[^\w.-]", re.ASCII | re.DOTALL)
# Where case is ignored, `re` matches these four with ASCII letters.
_TAKEN_FOR_ASCII = str.maketrans("\u0130\u0131\u017f\u212a", "iisk")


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
        self._last_first = [_Matcher(rule, ignore_case) for rule in rules][::-1]
        self._endings = tuple({matcher.ending for matcher in self._last_first if matcher.ending})
        self._needles = {matcher.needle for matcher in self._last_first if not matcher.ending}

    def match(self, path: str, name: str, is_folder: bool) -> IgnoreRule | None:
        path = self._above + path[self._skip :]
        folded = _folded(path)
        if not self._may_match(folded):
            return None
        end = "/" if is_folder else ""
        for matcher in self._last_first:
            if matcher.needle in folded and matcher.matches(path + end, name + end):
                return matcher.rule
        return None

    def _may_match(self, folded: str) -> bool:
        """A quick look that spares most paths every regular expression, and most rules their compiling."""
        if folded.endswith(self._endings):
            return True
        for needle in self._needles:  # noqa: SIM110 (`any` takes twice as long)
            if needle in folded:
                return True
        return False


class _Matcher:
    def __init__(self, rule: IgnoreRule, ignore_case: bool) -> None:
        self.rule = rule
        self._ignore_case = ignore_case
        self._glob = rule.pattern.removeprefix("!").removesuffix("/").removeprefix("/")
        # Otherwise it is for a bare name, at any depth.
        self._is_for_paths = "/" in rule.pattern.removesuffix("/")
        plain_parts = [part.lower() for part in _NOT_PLAIN.split(self._glob)]
        # Every path that matches holds the needle and has the ending, once it is folded. Either may be empty.
        self.needle = max(plain_parts, key=len)
        self.ending = plain_parts[-1]

    def matches(self, path: str, name: str) -> bool:
        """A folder comes with a slash at its end, which a rule for folders requires and any other rule allows."""
        return self._regex is not None and self._regex.fullmatch(path if self._is_for_paths else name) is not None

    @cached_property
    def _regex(self) -> re.Pattern[str] | None:
        try:
            body = glob_to_regex(self._glob)
        except InvalidGlob:
            return None
        end = "(?<!/)/" if self.rule.pattern.endswith("/") else "(?<!/)/?"
        case_flag = re.IGNORECASE if self._ignore_case else re.NOFLAG
        return re.compile(body + end, re.DOTALL | case_flag)


def _folded(path: str) -> str:
    if not path.isascii():
        path = path.translate(_TAKEN_FOR_ASCII)
    return path.lower()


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
