"""Ignore files, with git's rules. Each rule is matched against one entry, never against its ancestors."""

import re
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from agentpack.core.documents import decode
from agentpack.core.reading import read_limited

# Most lines need no more than this, and then pathspec need not be loaded.
_PLAIN_PART = re.compile(r"(?:[\w.$~-]|\*(?!\*))+")
_POSIX_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": " \t",
    "digit": "0-9",
    "lower": "a-z",
    "space": " \t",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}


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
        translated = [(index, *parts) for index, rule in enumerate(self._rules) if (parts := _translate(rule.pattern))]
        # A folder is matched with a slash at its end, which a rule for folders requires and any other rule allows.
        self._by_name, self._by_path = (
            _LastMatch([(index, regex) for index, regex, for_names in translated if for_names == wanted], ignore_case)
            for wanted in (True, False)
        )

    def match(self, path: str, name: str, is_folder: bool) -> IgnoreRule | None:
        end = "/" if is_folder else ""
        last = max(self._by_name.find(name + end), self._by_path.find(self._above + path[self._skip :] + end))
        return self._rules[last] if last >= 0 else None


class _LastMatch:
    """Many rules in one regular expression, the later ones first, each ending in an empty group."""

    def __init__(self, rules: Sequence[tuple[int, str]], ignore_case: bool) -> None:
        self._indexes = [-1, *(index for index, _ in reversed(rules))]
        pattern = "|".join(f"{regex}()" for _, regex in reversed(rules))
        self._fullmatch = _compile(pattern, re.DOTALL | (re.IGNORECASE if ignore_case else 0)).fullmatch

    def find(self, text: str) -> int:
        """The index of the last rule that matches, or -1."""
        found = self._fullmatch(text)
        return self._indexes[found.lastindex or 0] if found else -1


def read_rules(path: Path, source: str) -> list[IgnoreRule]:
    if not path.is_file():
        return []
    text = unicodedata.normalize("NFC", decode(source, read_limited(path), "surrogateescape"))
    lines = (re.sub(r"((?:^|[^\\])(?:\\\\)*(?:\\ )?) +$", r"\1", line) for line in text.split("\n"))
    return [IgnoreRule(line, source, number) for number, line in enumerate(lines, 1) if line and line[0] != "#"]


def _translate(pattern: str) -> tuple[str, bool] | None:
    """The regex, and whether it is for a bare name. `None` where git skips the line."""
    glob = pattern.removeprefix("!")
    folders_only = glob.endswith("/")
    glob = glob.removesuffix("/")
    by_name = "/" not in glob
    parts = glob.removeprefix("/").split("/")
    # pathspec also matches whatever lies below a match, so it is given one part at a time.
    regex = ""
    for position, part in enumerate(parts, 1):
        is_last = position == len(parts)
        if len(part) > 1 and not part.strip("*"):
            regex += ".+" if is_last else "(?:.+/)?"
        elif (translated := _translate_part(part)) is None:
            return None
        else:
            regex += translated + ("" if is_last else "/")
    return regex + ("(?<!/)/" if folders_only else "(?<!/)/?"), by_name


def _translate_part(part: str) -> str | None:
    if _PLAIN_PART.fullmatch(part):
        return "[^/]*".join(map(re.escape, part.split("*")))
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    glob = re.sub(
        r"\[:(\w+):\]", lambda found: _POSIX_CLASSES.get(found[1], found[0]), re.sub(r"(?<!\\)\*+", "*", part)
    )
    try:
        # The slash and the last part keep pathspec from treating the part as a comment, a negation or "everything".
        regex: str | None = GitIgnoreSpecPattern.pattern_to_regex(f"/{glob}/end")[0]
        if not part or regex is None:
            return None
        regex = regex[1 : regex.rindex("/end")]
        if "[" in part:
            regex = re.sub(r"(?<!\\)\[\^(?!/\])", "(?!/)[^", regex)
            _compile(regex, 0)
    except (ValueError, re.error):
        return None
    return regex


def _compile(regex: str, flags: int) -> re.Pattern[str]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # "[[" and "--" are ordinary in a glob's brackets.
        return re.compile(regex, flags)
