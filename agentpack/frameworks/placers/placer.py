"""What a tool's module in this folder says about installing into it."""

import os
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


class Relocation(NamedTuple):
    """A variable that makes a tool look for the user's settings somewhere else."""

    variable: str
    # What it names by default, from the home folder.
    usual: str

    def note(self, home: str) -> str | None:
        value = os.environ.get(self.variable)
        if not value or os.path.realpath(value) == os.path.realpath(os.path.join(home, self.usual)):
            return None
        return f"{self.variable} names another folder, so the tool may not see what was placed in your home folder"


class Placer(NamedTuple):
    project: Reach
    user: Reach
    # It gets all of the tool's packages at once, since one file may have to list them all.
    place: Callable[[Sequence[Draft]], None]
    moved_by: Relocation | None = None

    def at(self, *, is_user: bool) -> Reach:
        return self.user if is_user else self.project
