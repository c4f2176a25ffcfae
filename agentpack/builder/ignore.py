"""Ignore files, with git's rules. Each rule is matched against one entry, never against its ancestors."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agentpack.builder.globs import InvalidGlob, glob_to_regex
from agentpack.core.documents import decode
from agentpack.core.reading import read_limited

_NEVER = "(?!)"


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

    @property
    def is_for_paths(self) -> bool:
        """Otherwise it is for a bare name, at any depth."""
        return "/" in self.pattern.removesuffix("/")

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
        numbered = list(enumerate(rules))
        flags = re.DOTALL | (re.IGNORECASE if ignore_case else re.NOFLAG)
        self._rules = [rule for _, rule in numbered]
        self._for_paths = _any_of([(number, rule) for number, rule in numbered if rule.is_for_paths], flags)
        self._for_names = _any_of([(number, rule) for number, rule in numbered if not rule.is_for_paths], flags)

    def match(self, path: str, name: str, is_folder: bool) -> IgnoreRule | None:
        """The last rule that matches."""
        # A rule for folders requires this slash, and any other rule allows it.
        end = "/" if is_folder else ""
        by_path = self._for_paths.fullmatch(self._above + path[self._skip :] + end)
        by_name = self._for_names.fullmatch(name + end)
        if by_path is None and by_name is None:
            return None
        return self._rules[max(_rule_number(by_path), _rule_number(by_name))]


def _any_of(numbered: list[tuple[int, IgnoreRule]], flags: re.RegexFlag) -> re.Pattern[str]:
    """One choice for each rule, the last rule first. An empty group at its end gives the rule's number."""
    choices = []
    for number, rule in reversed(numbered):
        glob = rule.pattern.removeprefix("!").removesuffix("/").removeprefix("/")
        end = "(?<!/)/" if rule.pattern.endswith("/") else "(?<!/)/?"
        with suppress(InvalidGlob):
            choices.append(rf"{glob_to_regex(glob)}{end}\Z(?P<rule{number}>)")
    return re.compile("|".join(choices) or _NEVER, flags)


def _rule_number(match: re.Match[str] | None) -> int:
    if match is None or match.lastgroup is None:
        return -1
    return int(match.lastgroup.removeprefix("rule"))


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
