"""Which files are code, and what starts each."""

from functools import cached_property

from agentpack.authority.automatic import Automatic
from agentpack.authority.changes import Runs
from agentpack.authority.inert import INSTRUCTION_FILES
from agentpack.authority.programs import has_code_name, interpreted_by_code, interpreted_by_prose, looks_like_code
from agentpack.authority.side import Side
from agentpack.frameworks.mentions import folders_above, words_in


class Code:
    def __init__(self, side: Side) -> None:
        self._side = side
        self.automatic = Automatic(side)

    def runs(self, path: str) -> Runs | None:
        """`None` if it is not code."""
        side = self._side
        if path in self.automatic:
            return "automatically"
        if not looks_like_code(side, path) and path not in self._interpreted:
            return None
        is_tool = path.startswith(f"{side.root_of(path)}tools/")
        if is_tool or side.skill_of(path) is not None or path in self._offered:
            return "on-request"
        return "unreferenced"

    @cached_property
    def _prompts(self) -> list[str]:
        instructions = (path for name in INSTRUCTION_FILES for path in self._side.mentions.named(name))
        return [*self._side.granted.prompts, *instructions]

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

    @cached_property
    def _offered(self) -> set[str]:
        offered = {component.path for component in self._side.contents.manifest.components}
        for path in self._prompts:
            words = (word for word in words_in(self._side.text(path)) if "/" in word or "." in word)
            offered |= self._side.mentions.files(words, folders_above(path))
        return offered
