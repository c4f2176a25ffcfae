"""The things that a package gives an agent, each as its file has it. They need a tree, and no release record."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from agentpack.core.jsondata import JsonObject
from agentpack.core.text import shortened, visible
from agentpack.core.tree import Tree

SKILL_FILE = "SKILL.md"
# Stands for the tool where several tools share a format.
GENERIC = "generic"


@dataclass(frozen=True)
class Part:
    """The kinds are below, but for `Server`, which is in `servers.py`."""

    name: str
    path: str
    line: int | None = None
    # Its frontmatter, or its entry in a config file. It may hold secrets, so show it through `masked`.
    definition: JsonObject = field(default_factory=dict, hash=False)
    # The framework whose format it is in.
    tool: str = GENERIC


class Skill(Part):
    """Its path and its name are its folder's. Both are empty for a skill at the top."""


class Subagent(Part):
    """A file of its own, or an entry in a config file."""


class Command(Part):
    """A prompt that the user calls by name."""


class Hook(Part):
    """Its name is its event's."""


class Rule(Part):
    """A rule, an output style or a file of instructions, which reaches the model without being called."""


def skill_files(tree: Tree) -> Iterator[tuple[str, str]]:
    """Each skill's folder and its main file. Tools search for these at any depth."""
    for path in tree.paths:
        folder, _, name = path.rpartition("/")
        if name == SKILL_FILE:
            yield folder, path


def quoted(name: str) -> str:
    """A name from a release, fit to be shown."""
    return f'"{shortened(visible(name), 80)}"'
