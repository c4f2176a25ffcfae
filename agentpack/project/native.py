"""A framework's own documents, read once and forgivingly: the framework decides what is valid, not agentpack."""

import re
from dataclasses import replace

from agentpack.core import limits
from agentpack.core.documents import Document, decode, read_document
from agentpack.core.documents.frontmatter import UNQUOTED_TEXT, read_frontmatter, recover_yaml
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import Finding
from agentpack.core.jsondata import JsonObject, as_object, dig, select_texts
from agentpack.core.paths import normalise
from agentpack.core.tree import Tree

_RECIPE_KEYS = [re.compile(rf"""(?m)(?:^[ \t]*+|")(?:{key})["']?\s*:""") for key in ("title", "instructions|prompt")]
# One file behind thousands of links, or thousands of dense files, must not take minutes to read.
_LINKED_BYTES, _DOCUMENTS_WORTH_OF_VALUES = 64 * limits.MIB, 5
# A test case often has a title, a description and a prompt too.
_NO_RECIPES = re.compile(r"^knowledge/|(?:^|/)(?:evals?|tests?|fixtures?)/")


class NativeFiles:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._documents: dict[str, Document] = {}
        self._linked_bytes_left = _LINKED_BYTES
        self._values_left = _DOCUMENTS_WORTH_OF_VALUES * limits.DOCUMENT_VALUES.value
        # Documents that were not read whole, so that nobody takes silence for an answer.
        self.doubtful: set[str] = set()

    def document(self, path: str) -> Document:
        if path not in self._documents:
            try:
                document = self._parse_within_budget(path)
            except CheckFailed as failure:
                document = Document(path, findings=list(failure.findings))
            document.findings = [replace(finding, severity="warning") for finding in document.findings]
            if any(finding.code != UNQUOTED_TEXT for finding in document.findings):
                self.doubtful.add(path)
            self._documents[path] = document
        return self._documents[path]

    def data(self, path: str) -> JsonObject:
        return as_object(self.document(path).data) if self.tree.is_file(path) else {}

    def text(self, path: str) -> str:
        """Empty if the file is missing or too large."""
        try:
            return decode(path, self._read(path), "replace")
        except CheckFailed:
            return ""

    def recipe(self, path: str) -> JsonObject:
        data = self.data(path)
        return as_object(data.get("recipe")) or data

    def recipes(self, root: str) -> tuple[list[str], list[str]]:
        """Goose recipes, which may have any name, and the sub-recipes that they call."""
        found = [
            path
            for path in self.tree.starting_with(root)
            if path.endswith((".yaml", ".yml", ".json")) and not _NO_RECIPES.search(path) and self._is_recipe(path)
        ]
        called: list[str] = []
        for path in (queue := list(found)):
            for _, target in select_texts(self.recipe(path), "sub_recipes.*.path"):
                relative = re.sub(r"^\{\{\s*recipe_dir\s*\}\}/", "", target)
                options = (
                    self.tree.resolve(normalise(f"{base}/{relative}")) for base in (path.rpartition("/")[0], root)
                )
                real = next((option for option in options if option and self.tree.is_file(option)), None)
                if real and real not in called:
                    called.append(real)
                    queue.append(real)
        return [path for path in found if path not in called], called

    def _is_recipe(self, path: str) -> bool:
        text = self.text(path)
        if text.lstrip().startswith("{% extends"):
            return True
        if "title" not in text or not all(key.search(text) for key in _RECIPE_KEYS):
            return False
        recipe = self.recipe(path)
        return {"title", "description"} <= recipe.keys() and bool(dig(recipe, "instructions") or dig(recipe, "prompt"))

    def _read(self, path: str) -> bytes:
        is_linked = self.tree.resolve(path) != path
        if is_linked and self._linked_bytes_left < 0:
            raise CheckFailed.of("limit-exceeded", "too much lies behind links for this to be read", path=path)
        content = self.tree.read(path)
        self._linked_bytes_left -= len(content) if is_linked else 0
        return content

    def _parse_within_budget(self, path: str) -> Document:
        if self._values_left < 0:
            raise limits.DOCUMENT_VALUES.exceeded(path)
        content = self._read(path)
        # A document that fails is charged by its size, and one that does not by what it holds.
        self._values_left -= len(content) // 4
        document = self._parse(path, content)
        self._values_left += len(content) // 4 - len(document.lines)
        return document

    def _parse(self, path: str, content: bytes) -> Document:
        if not path.endswith((".md", ".yaml", ".yml")):
            return read_document(path, content)
        findings: list[Finding] = []
        try:
            text = decode(path, content)
        except CheckFailed as failure:
            text, findings = decode(path, content, "replace"), list(failure.findings)
        document = read_frontmatter(path, text, recover=True) if path.endswith(".md") else recover_yaml(path, text)
        document.findings += findings
        return document
