"""What a tool's module in this folder says about installing into it."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from agentpack.frameworks.placers.draft import Draft

# Every tool but Claude Code looks here, so they share one link for each skill.
SHARED_SKILLS = ".agents/skills"


class Reach(NamedTuple):
    """A tool's paths at one scope. A receipt may own nothing else, so an entry stays once it has been released."""

    # Paths that show that the tool is in use.
    signs: tuple[str, ...]
    link_folders: tuple[str, ...]
    # File -> the top-level keys under which an entry may lie.
    settings: Mapping[str, tuple[str, ...]]


class Placer(NamedTuple):
    project: Reach
    user: Reach
    # It gets all of the tool's packages at once, since one file may have to list them all.
    place: Callable[[Sequence[Draft]], None]

    def at(self, *, is_user: bool) -> Reach:
        return self.user if is_user else self.project
