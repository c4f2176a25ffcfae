"""A framework's own documents, read once and forgivingly: the framework decides what is valid, not agentpack."""

import re
from contextlib import suppress
from dataclasses import replace

from agentpack.core import limits
from agentpack.core.documents import Document, decode, read_document
from agentpack.core.documents.document import UNQUOTED_TEXT
from agentpack.core.documents.encoding import wide_encoding
from agentpack.core.documents.frontmatter import read_frontmatter, recover_yaml
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import Finding
from agentpack.core.jsondata import JsonObject, as_object, dig, parse_object, select_texts
from agentpack.core.paths import normalise
from agentpack.core.tree import Tree

_RECIPE_KEYS = [re.compile(rf"""(?m)(?:^[ \t]*+|")(?:{key})["']?\s*:""") for key in ("title", "instructions|prompt")]
# A test case often has a title, a description and a prompt too.
_NO_RECIPES = re.compile(r"^knowledge/|(?:^|/)(?:evals?|tests?|fixtures?)/")
# What a value costs besides its text, and how much less a byte costs that is read but not kept.
_VALUE_BYTES, _PASSING_SHARE = 128, 16


class Unreadable(Exception):
    """Its argument says why."""


class NativeFiles:
    """All that is read counts against one limit, so that a small bundle cannot make a huge report."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        # A prompt is read three times in a row: for its text, its frontmatter and its imports.
        self._last_read: dict[str, bytes] = {}
        self._documents: dict[tuple[str, str], Document] = {}
        self._known_recipes: dict[str, bool] = {}
        self._bytes_left = limits.SETTINGS_BYTES.value
        # Documents that were not read whole, so that nobody takes silence for an answer.
        self.doubtful: set[str] = set()

    def charge(self, size: int, path: str) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise limits.SETTINGS_BYTES.exceeded(path)

    def document(self, path: str, syntax: str | None = None) -> Document:
        """`syntax` is a suffix, such as `md`. By default it is the file's own."""
        syntax = syntax or _syntax_of(path)
        if (path, syntax) not in self._documents:
            document = self._load(path, syntax)
            self.charge(_weight(document), path)
            if any(finding.code != UNQUOTED_TEXT for finding in document.findings):
                self.doubtful.add(path)
            self._documents[path, syntax] = document
        return self._documents[path, syntax]

    def read(self, path: str) -> bytes:
        """Raises `Unreadable` if the file is missing or too large."""
        try:
            content = self._content_of(path)
        except CheckFailed as failure:
            raise Unreadable(failure.findings[0].message) from None
        if self.tree.resolve(path) != path:  # One file can lie behind thousands of links.
            self.charge(len(content) // _PASSING_SHARE, path)
        return content

    def data(self, path: str) -> JsonObject:
        return as_object(self.document(path).data) if self.tree.is_file(path) else {}

    def text(self, path: str) -> str:
        """Empty if the file is missing or too large."""
        try:
            return as_tools_read(path, self.read(path))
        except Unreadable:
            return ""

    def find_all(self, path: str, pattern: str, text: str | None = None) -> list[str]:
        """The first group of each match in this file, or in `text`, which comes from it."""
        matches = []
        for match in re.finditer(pattern, self.text(path) if text is None else text):
            self.charge(_VALUE_BYTES + len(path) + len(match[1]), path)
            matches.append(match[1])
        return matches

    def recipe(self, path: str) -> JsonObject:
        return recipe_in(self.data(path))

    def recipes(self, root: str) -> tuple[list[str], list[str]]:
        """Goose recipes, which may have any name, and the sub-recipes that they call."""
        found = [
            path
            for path in self.tree.starting_with(root)
            if path.endswith((".yaml", ".yml", ".json")) and not _NO_RECIPES.search(path) and self._is_recipe(path)
        ]
        called: dict[str, None] = {}
        for path in (queue := list(found)):
            for _, target in select_texts(self.recipe(path), "sub_recipes.*.path"):
                relative = re.sub(r"^\{\{\s*recipe_dir\s*\}\}/", "", target)
                options = (
                    self.tree.resolve(normalise(f"{base}/{relative}")) for base in (path.rpartition("/")[0], root)
                )
                real = next((option for option in options if option and self.tree.is_file(option)), None)
                if real and real not in called:
                    called[real] = None
                    queue.append(real)
        return [path for path in found if path not in called], list(called)

    def _content_of(self, path: str) -> bytes:
        if path not in self._last_read:
            self._last_read = {path: self.tree.read(path)}
        return self._last_read[path]

    def _is_recipe(self, path: str) -> bool:
        # The suffix decides how a file is parsed, so a link with another one is judged on its own.
        key = f"{self.tree.resolve(path)}\0{path.rpartition('.')[2]}"
        if key not in self._known_recipes:
            self._known_recipes[key] = self._reads_as_recipe(path)
        return self._known_recipes[key]

    def _reads_as_recipe(self, path: str) -> bool:
        text = self.text(path).lstrip()
        if text.startswith("{% extends"):
            return True
        if text.startswith(("[", "- ")) or "title" not in text or not all(key.search(text) for key in _RECIPE_KEYS):
            return False
        with suppress(ValueError):  # Far quicker than the tolerant reader, and data sets are usually plain JSON.
            return _holds_recipe(parse_object(text.encode()))
        document = self._load(path, _syntax_of(path))
        self.charge(_weight(document) // _PASSING_SHARE, path)
        # One that cannot be read may be a recipe, and reports must show that nobody can tell what it grants.
        return "description" in text if document.data is None else _holds_recipe(document.data)

    def _load(self, path: str, syntax: str) -> Document:
        content = b""
        try:
            content = self._content_of(path)
            document = _parse(path, content, syntax)
        except CheckFailed as failure:
            document = Document(path, findings=list(failure.findings))
        # Parsing that fails has taken time, and leaves no values to weigh.
        self.charge(len(content) if document.findings and not document.lines else len(content) // _PASSING_SHARE, path)
        document.findings = [replace(finding, severity="warning") for finding in document.findings]
        return document


_UNREADABLE = "\N{REPLACEMENT CHARACTER}"


def as_tools_read(path: str, content: bytes) -> str:
    """Some tools go by a byte-order mark, and others take any file for UTF-8. So both readings count."""
    text = decode(path, content, "replace")
    if wide_encoding(content) is None:
        return text
    return f"{text}\n{content.decode(errors='replace').lstrip(_UNREADABLE)}"


def _syntax_of(path: str) -> str:
    return path.rpartition(".")[2].casefold()


def _parse(path: str, content: bytes, syntax: str) -> Document:
    if syntax not in ("md", "yaml", "yml"):
        return read_document(path, content, syntax)

    findings: list[Finding] = []
    try:
        text = decode(path, content)
    except CheckFailed as failure:
        text, findings = decode(path, content, "replace"), list(failure.findings)
    document = read_frontmatter(path, text, recover=True) if syntax == "md" else recover_yaml(path, text)
    document.findings += findings
    return document


def recipe_in(data: object) -> JsonObject:
    """Goose's desktop app saves a recipe inside a `recipe` member."""
    return as_object(dig(data, "recipe")) or as_object(data)


def _holds_recipe(data: object) -> bool:
    recipe = recipe_in(data)
    return {"title", "description"} <= recipe.keys() and bool(recipe.get("instructions") or recipe.get("prompt"))


def _weight(document: Document) -> int:
    """Its size with each value under its file's name and all its keys, which is how a report may show it."""
    each = _VALUE_BYTES + len(document.path)
    return each * len(document.findings) + _flat_size(document.data, each)


def _flat_size(value: object, name_size: int) -> int:
    if isinstance(value, dict):
        return name_size + sum(_flat_size(item, name_size + len(key) + 8) for key, item in value.items())
    if isinstance(value, list):
        return name_size + sum(_flat_size(item, name_size + 8) for item in value)
    return name_size + (len(value) if isinstance(value, str) else 0)
