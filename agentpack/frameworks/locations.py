"""Where an agent tool loads its parts from, whoever put them there. `audit` looks in these places and no others."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from agentpack.core.jsondata import JsonObject, Pointer


class Lookup(Protocol):
    """A project or the user's home. Paths are the usual ones, wherever a variable has moved them."""

    @property
    def root(self) -> Path: ...

    def settings(self, path: str) -> JsonObject:
        """Empty if the file is missing or broken."""

    def folders(self, pattern: str) -> list[Path]:
        """A folder, with `/*` for each level below it."""


class Plugin(NamedTuple):
    name: str
    folder: Path


# From the user's home, and the project's folders with the outermost first.
PluginFinder = Callable[[Lookup, list[Lookup]], Iterable[Plugin]]
# From a file's data and the project's folders: where each server stands in it.
ServerFinder = Callable[[JsonObject, list[Lookup]], Iterable[Pointer]]


@dataclass(frozen=True)
class Locations:
    """In a project, or in the user's home."""

    skills: tuple[str, ...] = ()
    # Globs for settings, subagents, commands and code.
    files: tuple[str, ...] = ()
    # Another tool's settings, of which it takes only the hooks.
    hooks_in: tuple[str, ...] = ()
    # Files that hold much else, of which only the servers are read.
    servers_in: Mapping[str, ServerFinder] = field(default_factory=dict)
    # Folders that are each a plugin, with `/*` for each level.
    plugins: tuple[str, ...] = ()


@dataclass(frozen=True)
class Loading:
    project: Locations
    user: Locations
    # The start of a path -> the start of the `Place` that has the same format. The first that fits counts.
    read_as: Mapping[str, str] = field(default_factory=dict)
    # Whether it finds a skill at any depth of a folder of skills.
    searches_deep: bool = True
    # The manifests that it reads in a plugin.
    manifests: tuple[str, ...] = ()
    # Whether a folder among the skills is a plugin, if it has one of those.
    has_plugins_among_skills: bool = False
    # The member of its settings that defines commands.
    commands_member: str | None = None
    # Members of its settings in which it keeps notes of its own, and that start nothing.
    notes: tuple[Pointer, ...] = ()
    # What its settings point to.
    find_plugins: PluginFinder = lambda user, projects: ()
    find_skills: Callable[[Lookup], Iterable[Path]] = lambda lookup: ()
