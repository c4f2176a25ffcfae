"""A rule, or a file of instructions: text that reaches the model without being called."""

import posixpath
import re
from dataclasses import dataclass

from agentpack.core.jsondata import texts_in
from agentpack.frameworks.conversion.source import Source
from agentpack.frameworks.conversion.templates import SPACED_INCLUSIONS
from agentpack.frameworks.variables import Untranslatable

_EVERY_FILE = {"**", "**/*"}
# Code comes first, since no tool looks for imports in it.
_CODE = r"(?ms:^```.*?^```)|`[^`\n]*`"
_IMPORT = re.compile(rf"{_CODE}|(?P<import>{SPACED_INCLUSIONS[0]})")
_DEEPEST_IMPORT = 5


@dataclass(frozen=True)
class Guidance:
    # With the package's own imports filled in, and no other left as one.
    text: str
    # The files that it is for. With none, it is for all.
    globs: tuple[str, ...] = ()
    description: str = ""
    # The model loads it when its description fits, or the user when it has none.
    is_on_request: bool = False

    def always_loaded(self) -> str:
        """For a tool that has no member for when a rule applies."""
        if self.is_on_request and not self.description:
            raise Untranslatable("it applies only when the user names it, and this tool would always load it")
        if self.is_on_request:
            return f"{_inert(f'Follow this only where it fits: {self.description}')}\n\n{self.text}"
        if self.globs:
            return f"{_inert(f'Follow this only for files that match: {self.glob_list}')}\n\n{self.text}"
        return self.text

    def scoped(self) -> str:
        """For a tool that has a member for its files, and none for a description."""
        return self.always_loaded() if self.is_on_request else self.text

    @property
    def glob_list(self) -> str:
        return ", ".join(f"`{glob}`" for glob in self.globs)


def read_rule(source: Source) -> Guidance:
    """Each tool has its own member for a rule's files, and none gives another's a second meaning."""
    listed = [text for key in ("paths", "globs", "applyTo") for text in texts_in(source.header.get(key))]
    globs = [glob.strip() for text in listed for glob in re.findall(r"(?:\{[^{}]*\}|[^,])+", text) if glob.strip()]
    is_always = source.header.get("alwaysApply") is True or not _EVERY_FILE.isdisjoint(globs)
    text = _with_imports(source, source.path, source.body(), {source.path}, _DEEPEST_IMPORT)
    is_on_request = source.path.endswith(".mdc") and not is_always and not globs
    return Guidance(text, () if is_always else tuple(globs), source.member("description"), is_on_request)


def has_imports(source: Source) -> bool:
    return any(found["import"] for found in _IMPORT.finditer(source.files.text(source.path)))


def _with_imports(source: Source, path: str, text: str, seen: set[str], depth: int) -> str:
    """Where the text will lie, a relative import would name one of the user's files."""

    def filled(found: re.Match[str]) -> str:
        if not found["import"]:
            return found[0]
        target = posixpath.normpath(posixpath.join(posixpath.dirname(path), found[0][1:]))
        if not depth or target in seen or not source.files.tree.is_file(target):
            return f"`{found[0]}`"
        seen.add(target)
        imported = Source(target, target, source.tool, source.files, root=source.root)
        return _with_imports(source, target, imported.body(), seen, depth - 1)

    return _IMPORT.sub(filled, text)


def _inert(text: str) -> str:
    return re.sub(*SPACED_INCLUSIONS, text)
