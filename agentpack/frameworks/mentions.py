"""Finds the release's files that a command or a piece of code names. Where it is unsure, it finds too many."""

import posixpath
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from agentpack.core.paths import parents
from agentpack.core.tree import Tree

_VARIABLE = r"(?:\$\{[^{}\n]{0,200}\}|\$\w+|\{\{[^{}\n]{0,200}\}\}|%\w+%|%~\w*0)"
_VARIABLE_INSIDE = re.compile(rf"(?<=[\w/]){_VARIABLE}")
_WORD = re.compile(r"""[^\s"'`;|&()<>=,:\[\]{}]++""")
_QUOTED = re.compile(r""""([^"\n]{1,300})"|'([^'\n]{1,300})'""")
_LONGEST_WORD = 1024
# What an interpreter adds to a module's name.
_MODULE_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".tsx", ".sh", ".rb", ".so", ".node", ".cmd", ".ps1")
_PACKAGE_ENTRIES = ("index", "__init__", "__main__")
# Programs that take what to run from a file of a fixed name.
_TASK_FILES = {
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), "package.json"),
    "make": "makefile",
    "just": "justfile",
    "task": "taskfile.yml",
    "deno": "deno.json",
}


@dataclass
class Mentions:
    """Case is ignored, as on macOS and Windows. A folder's path is empty or ends in "/"."""

    _tree: Tree

    def files(self, words: Iterable[str], folders: Sequence[str]) -> set[str]:
        """The files that `words` name from any of `folders`, by their path or as a module."""
        found: set[str] = set()
        for word in words:
            spellings = {word, _TASK_FILES.get(word, word)}
            if "/" not in word:
                spellings.add(word.strip(".").replace(".", "/"))
            if word.startswith(("./", "../")):
                spellings.add(f"{word}.json")
            if word.endswith(".js"):
                spellings.add(word.removesuffix(".js"))  # TypeScript imports a file by the name that it compiles to.
            for spelling in spellings:
                if spelling.rpartition("/")[2] in self._last_parts:
                    for folder in folders:
                        found.update(self._by_spelling.get(_joined(folder, spelling), ()))
        return found

    def prefixes(self, words: Iterable[str], folders: Sequence[str]) -> set[str]:
        """Where `words` name a folder or hold a wildcard: how the paths start that they may mean, in folded case."""
        found = set()
        for word in words:
            if "/" not in word.rstrip("/") and not word.endswith("/"):
                continue
            fixed, *wild = re.split(r"[*?]", word, maxsplit=1)
            above, _, start = fixed.rpartition("/") if wild else (fixed, "", "")
            if not above.strip("./"):
                continue
            for folder in folders:
                prefix = f"{_joined(folder, above)}/{start}"
                at = bisect_left(self._folded, prefix)
                if at < len(self._folded) and self._folded[at].startswith(prefix):
                    found.add(prefix)
        return found

    def starting_with(self, prefix: str) -> list[str]:
        """The files for a prefix that `prefixes` gave."""
        span = self._folded[bisect_left(self._folded, prefix) : bisect_left(self._folded, f"{prefix}\U0010ffff")]
        return [path for folded in span for path in self._by_spelling[folded]]

    def named(self, name: str) -> Sequence[str]:
        """Every file of this name, in any folder."""
        return self._by_name.get(name, ())

    @cached_property
    def _folded(self) -> list[str]:
        return sorted(path.casefold() for path in self._tree.paths)

    @cached_property
    def _by_spelling(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = defaultdict(list)
        for path in self._tree.paths:
            folded = path.casefold()
            index[folded].append(path)
            if folded.endswith(_MODULE_SUFFIXES):
                module = folded.rpartition(".")[0]
                index[module].append(path)
                package, _, name = module.rpartition("/")
                if package and name in _PACKAGE_ENTRIES:
                    index[package].append(path)
        return index

    @cached_property
    def _last_parts(self) -> frozenset[str]:
        return frozenset(spelling.rpartition("/")[2] for spelling in self._by_spelling)

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = defaultdict(list)
        for path in self._tree.paths:
            index[path.rpartition("/")[2].casefold()].append(path)
        return index


def words_in(text: str) -> set[str]:
    """Whatever may be a path, in folded case. A variable at its start becomes `.`, and one inside it `*`."""
    text = text.replace("${/}", "/").replace("${pathSeparator}", "/")
    text = re.sub(_VARIABLE, ".", _VARIABLE_INSIDE.sub("*", text)).casefold()
    words = {text.strip(), *_WORD.findall(text), *(one or other for one, other in _QUOTED.findall(text))}
    # A shell joins `"a"/b\ c` into one word.
    unquoted = re.sub(r"""["']""", "", text).replace("\\ ", "\0")
    words.update(word.replace("\0", " ") for word in _WORD.findall(unquoted))
    return {word.replace("\\", "/") for word in words if 0 < len(word) <= _LONGEST_WORD}


def paths_in_prose(text: str) -> set[str]:
    """As `words_in`, without Markdown's marks, anchors and a sentence's end. A plain word names no file."""
    words = (word for word in words_in(text) if "/" in word or "." in word)
    return {spelling for word in words for spelling in (word, word.partition("#")[0].lstrip("@*_").rstrip("*_.!?"))}


def names_own_root(words: Iterable[str]) -> bool:
    return any(word in (".", "./", "./*") for word in words)


def folders_above(path: str) -> list[str]:
    return [*(f"{folder}/" for folder in parents(path)), ""]


def prefixes_of(path: str) -> Iterator[str]:
    """Each start of `path`, in folded case, to look up in what `Mentions.prefixes` gave."""
    folded = path.casefold()
    return (folded[:length] for length in range(len(folded) + 1))


def _joined(folder: str, word: str) -> str:
    return posixpath.normpath(f"{folder.casefold()}./{word}")
