"""Which files are code, and what starts each. Following code into code is best effort."""

import re
from functools import cached_property

from agentpack.authority.changes import Runs
from agentpack.authority.inert import inert_form, is_hook_place
from agentpack.authority.side import Side
from agentpack.core.documents import decode
from agentpack.core.errors import CheckFailed
from agentpack.frameworks.mentions import folders_above, prefixes_of, words_in

_CODE_NAME = re.compile(
    r"(?i)(?:\.(?:[cm]?[jt]sx?|py[cwz]?|pth|ipynb|(?:ba|z|fi|k|c)?sh|ps[dm]?1|bat|cmd|vbs|rb|pl|pm|php|lua|go|rs|r|java"
    r"|kts?|swift|cs|c|cc|cpp|h|awk|tcl|exs?|wasm|jar|so|dylib|dll|exe|node|mk|gradle|applescript|mcpb|dxt)"
    r"|(?:^|/)(?:(?:gnu)?makefile|justfile|dockerfile|rakefile|taskfile\.ya?ml))$"
)
_PROGRAM_STARTS = (b"#!", b"\xef\xbb\xbf#!", b"\x7fELF", b"\xcf\xfa\xed\xfe")
# Whatever is handed to an interpreter is code, whatever its name.
_INTERPRETED = re.compile(
    r"(?m)(?:\b(?:(?:ba|z|da)?sh|source|python[0-9.]*|node|bun|deno run|ruby|perl|pwsh|uv run|eval|exec|require)[ (<]+"
    r"|(?:^|[;&])[ \t]*\. +)(?:-[\w-]+ +)*(?:\"?\$\((?:cat |< ?))?([^\s`;|&]{1,300})"
    r"|\bcat +([^\s`;|&]{1,300}) *\| *(?:ba|z)?sh\b"
)
_INSTRUCTIONS = ("agents.md", "claude.md", "gemini.md")
# One file can lie behind thousands of links. A larger one is read under its own path alone.
_LARGEST_BEHIND_A_LINK = 65536


class Code:
    def __init__(self, side: Side) -> None:
        self._side = side
        self._files_read = side.granted.read_paths
        self._packages = {grant.source for grant in side.granted.grants if grant.type == "package"}
        self._names_looked_up: set[tuple[str, str]] = set()
        self._automatic: set[str] = set()
        # Folded starts of paths. Code below one runs automatically, and other files there may steer it.
        self._run_below: set[str] = set()
        self._follow_grants()

    def runs(self, path: str) -> Runs | None:
        """`None` if it is not code."""
        if path in self._automatic and path not in self._packages:
            return "automatically"
        if not self._looks_like_code(path) and path not in self._interpreted_on_request:
            return None
        is_tool = path.startswith(f"{self._side.root_of(path)}tools/")
        if is_tool or self._side.skill_of(path) is not None or path in self._offered:
            return "on-request"
        return "unreferenced"

    def may_steer(self, path: str) -> bool:
        """Whether it lies where code that runs automatically is started."""
        if not self._run_below:
            return False
        # A skill's resources steer nothing that lies outside that skill.
        shortest = len(self._side.skill_of(path) or "")
        return any(len(prefix) >= shortest for prefix in self._run_below.intersection(prefixes_of(path)))

    def _looks_like_code(self, path: str) -> bool:
        if self._side.files[path].entry.executable or _CODE_NAME.search(path):
            return True
        return self._side.head(path).startswith(_PROGRAM_STARTS)

    def _follow_grants(self) -> None:
        grants = self._side.granted.grants
        pending = [
            path for grant in grants for path in grant.runs if path != grant.source or grant.type == "plugin-code"
        ]
        roots = {root.casefold() for root in self._side.granted.roots}
        pending += self._below({prefix for grant in grants for prefix in grant.runs_below}, roots)
        pending += [
            path for path in self._side.files if is_hook_place(self._side, path) and self._looks_like_code(path)
        ]
        while pending:
            path = pending.pop()
            if path in self._automatic or path not in self._side.files:
                continue
            self._automatic.add(path)
            pending.append(self._side.files[path].real_path)
            if (
                path in self._packages
                or inert_form(self._side, path) not in ("prose", "media")
                or self._looks_like_code(path)
            ):
                pending += self._named_by_code(path)

    def _below(self, prefixes: set[str], roots: set[str]) -> list[str]:
        """A grant that names a folder names all its files. One that only starts in its plugin's root names its code."""
        self._run_below |= prefixes
        found = []
        for path in self._side.files if prefixes else ():
            above = prefixes.intersection(prefixes_of(path))
            if above and (self._looks_like_code(path) or not (above <= roots or path in self._files_read)):
                found.append(path)
        return found

    def _named_by_code(self, path: str) -> list[str]:
        text = self._text(path)
        words = words_in(text)
        folders = folders_above(path)
        named = self._side.mentions.files(words, folders)
        root = self._side.root_of(path)
        # A path that is put together from parts shows only its last one.
        for name in {word.rpartition("/")[2] for word in words if "." in word}:
            if (root, name) not in self._names_looked_up:
                self._names_looked_up.add((root, name))
                named.update(other for other in self._side.mentions.named(name) if other.startswith(root))
        for prefix in self._side.mentions.prefixes(words, folders) - self._run_below:
            self._run_below.add(prefix)
            # Code that lists skills does not run their scripts.
            below = self._side.mentions.starting_with(prefix)
            named.update(
                other
                for other in below
                if self._side.skill_of(other) == self._side.skill_of(path) and self._looks_like_code(other)
            )
        return [*filter(self._may_be_run_or_obeyed, named), *self._interpreted_by(path, text)]

    def _may_be_run_or_obeyed(self, path: str) -> bool:
        """Code may print a prompt or read a manifest. Those are judged as what they are."""
        if self._looks_like_code(path) or path in self._packages:
            return True
        if path in self._files_read:
            return False
        return inert_form(self._side, path) is None or path.lower().endswith(".txt")

    def _interpreted_by(self, path: str, text: str) -> set[str]:
        words = {word for found in _INTERPRETED.finditer(text) for word in words_in(found[1] or found[2])}
        return self._side.mentions.files(words, folders_above(path))

    @cached_property
    def _prompts(self) -> list[str]:
        instructions = (path for name in _INSTRUCTIONS for path in self._side.mentions.named(name))
        return [*self._side.granted.prompts, *instructions]

    @cached_property
    def _interpreted_on_request(self) -> set[str]:
        scripts = (
            path for path in self._side.files if _CODE_NAME.search(path) and self._side.skill_of(path) is not None
        )
        sources = (*self._prompts, *scripts)
        return {named for path in sources for named in self._interpreted_by(path, self._text(path))}

    @cached_property
    def _offered(self) -> set[str]:
        offered = {component.path for component in self._side.contents.manifest.components}
        for path in self._prompts:
            words = (word for word in words_in(self._text(path)) if "/" in word or "." in word)
            offered |= self._side.mentions.files(words, folders_above(path))
        return offered

    def _text(self, path: str) -> str:
        if self._side.files[path].real_path != path and self._side.files[path].entry.size > _LARGEST_BEHIND_A_LINK:
            return ""
        try:
            return decode(path, self._side.tree.read(path), "replace")
        except CheckFailed:
            return ""
