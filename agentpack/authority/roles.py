"""What each file of one release is to an agent: code and what starts it, instructions, content, or unknown."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import PurePosixPath

from agentpack.authority.automatic import Automatic
from agentpack.authority.changes import Kind, Runs
from agentpack.authority.file_types import INSTRUCTION_FILES, file_type, is_loaded_place
from agentpack.authority.programs import has_code_name, interpreted_by_code, interpreted_by_prose, looks_like_code
from agentpack.authority.release_files import ReleaseFiles
from agentpack.core.jsondata import select_texts
from agentpack.frameworks.mentions import folders_above, paths_in_prose

_PROMPT_COMPONENTS = ("instructions", "agent-skill", "subagent")


class Roles:
    def __init__(self, side: ReleaseFiles) -> None:
        self._side = side
        self._is_named: dict[tuple[str, str], bool] = {}
        self.automatic = Automatic(side)

    def kind(self, path: str) -> Kind:
        side = self._side
        if self.runs(path) is not None:
            return "code"
        if path in self._prompts:
            return "instructions"
        if path in side.granted.read_paths:
            return "content"
        found = file_type(side, path)
        if found in (None, "data") and self.is_loaded(path):
            return "unknown"
        if path in self.named_by_prompts:
            return "instructions"
        return "unknown" if found is None else "content"

    def runs(self, path: str) -> Runs | None:
        """`None` if it is not code."""
        side = self._side
        if path in self.automatic:
            return "automatically"
        if not looks_like_code(side, path) and path not in self._interpreted:
            return None
        is_tool = path.startswith(f"{side.root_of(path)}tools/") or path in self._declared
        if is_tool or side.skill_of(path) is not None or path in self.named_by_prompts:
            return "on-request"
        return "unreferenced"

    def is_loaded(self, path: str) -> bool:
        return is_loaded_place(self._side, path) or self.automatic.may_steer(path)

    def is_named(self, path: str) -> bool:
        """Whether any code, grant or prompt spells this file's name in whatever folder, its folder, or a wildcard."""
        file = PurePosixPath(path)
        key = (file.parent.name, file.name)
        if key not in self._is_named:
            # JavaScript imports JSON without its suffix.
            spellings = [re.escape(file.name), rf"""/{re.escape(file.stem)}["']""", re.escape(f"*{file.suffix}")]
            if file.parent.name:
                ending = "/?" if file.parent.name.startswith(".") else "/"
                spellings.append(rf"{re.escape(file.parent.name)}{ending}(?![\w/-]|\.\w)")
            spelling = re.compile("|".join(spellings), re.IGNORECASE)
            self._is_named[key] = any(self._may_spell(reader, spelling) for reader in self._readers if reader != path)
        return self._is_named[key]

    def _may_spell(self, path: str, spelling: re.Pattern[str]) -> bool:
        text = self._side.text(path)
        is_unread = not text and self._side.files[path].entry.size > 0
        return is_unread or spelling.search(text) is not None

    @cached_property
    def _readers(self) -> list[str]:
        side = self._side
        readers = [path for path in side.files if self.kind(path) in ("code", "instructions")]
        starting = (grant.source for grant in side.granted.grants if grant.type in ("hook", "mcp-server", "monitor"))
        readers += [path for path in starting if path in side.files]
        return sorted({side.files[path].real_path for path in readers if file_type(side, path) != "media"})

    @cached_property
    def _declared(self) -> set[str]:
        return {component.path for component in self._side.contents.manifest.components}

    @cached_property
    def _prompts(self) -> set[str]:
        """What a tool loads and puts before the model."""
        side = self._side
        manifest = side.contents.manifest
        found = {*side.granted.prompts, *manifest.entrypoints}
        found.update(path for _, path in select_texts(manifest.requests, "triggers.*.prompt"))
        found.update(path for name in INSTRUCTION_FILES for path in side.mentions.named(name))
        found.update(item.path for item in side.components if item.type in _PROMPT_COMPONENTS)
        found.update(path for path in side.files if file_type(side, path) == "prose" and is_loaded_place(side, path))
        return found & side.files.keys()

    @cached_property
    def named_by_prompts(self) -> set[str]:
        """Also by way of other prose, as a skill's references name one another."""
        side = self._side
        found: set[str] = set()
        listed: set[str] = set()
        pending = list(self._prompts)
        while pending:
            named = set(self._named_by(pending.pop(), listed)) - found
            found |= named
            pending += [path for path in named if path not in self._prompts and file_type(side, path) == "prose"]
        return found

    def _named_by(self, path: str, listed: set[str]) -> Iterator[str]:
        side = self._side
        words = paths_in_prose(side.text(path))
        yield from side.mentions.files(words, folders_above(path))
        # A wildcard means all that it may match, and so does a skill's own folder.
        folders = side.mentions.prefixes((word for word in words if "*" in word), [side.root_of(path)])
        if (skill := side.skill_of(path)) is not None:
            folders |= side.mentions.prefixes(words, [skill])
        folders -= listed
        listed |= folders
        yield from (other for folder in folders for other in side.mentions.starting_with(folder))

    @cached_property
    def _interpreted(self) -> set[str]:
        """Whatever is handed to an interpreter is code, whatever its name."""
        side = self._side
        found: set[str] = set()
        for path in self._prompts:
            found |= interpreted_by_prose(side, path)
        for path in side.files:
            if has_code_name(side, path):
                found |= interpreted_by_code(side, path)
        return found - {grant.source for grant in side.granted.grants if grant.type == "package"}
