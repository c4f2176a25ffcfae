"""One release's files, as a diff needs them."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from agentpack.authority.snapshot import Snapshot
from agentpack.bundle.lock import Entry
from agentpack.core.errors import CheckFailed
from agentpack.frameworks.mentions import Mentions, folders_above
from agentpack.frameworks.native import as_tools_read

# One file can lie behind thousands of links. A larger one is read under its own path alone.
_LARGEST_BEHIND_A_LINK = 65536


class File(NamedTuple):
    """What a path opens. Pointing a link elsewhere changes this, even if the content is the same."""

    entry: Entry
    real_path: str


class _Home(NamedTuple):
    """What the files of one folder belong to."""

    skill: str | None
    root: str


class ReleaseFiles:
    def __init__(self, snapshot: Snapshot) -> None:
        if snapshot.contents is None or snapshot.granted is None or snapshot.inventory is None:
            raise ValueError("a diff needs the files, not the record alone")
        self.contents = snapshot.contents
        self.tree = snapshot.contents.tree
        self.granted = snapshot.granted
        self.components = snapshot.inventory.components
        self.servers = snapshot.inventory.servers
        self.documents = snapshot.inventory.files
        self.mentions = Mentions(self.tree)
        self._homes: dict[str, _Home] = {}

    @cached_property
    def files(self) -> Mapping[str, File]:
        """Every path that opens a file, links followed."""
        entries = self.contents.lock.files
        real_paths = ((path, self.tree.resolve(path) or path) for path in self.tree.paths)
        return {path: File(entries[real], real) for path, real in real_paths}

    def head(self, path: str) -> bytes:
        """Empty for a file that an operator has deleted from the installed release."""
        try:
            return self.tree.head(path)
        except (CheckFailed, OSError):
            return b""

    def text(self, path: str) -> str:
        """Empty if it cannot be read."""
        file = self.files[path]
        if file.real_path != path and file.entry.size > _LARGEST_BEHIND_A_LINK:
            return ""
        try:
            return as_tools_read(path, self.tree.read(path))
        except CheckFailed:
            return ""

    def skill_of(self, path: str) -> str | None:
        """The folder of the skill that holds `path`."""
        return self._home_of(path).skill

    def root_of(self, path: str) -> str:
        """The folder of the plugin or project that holds `path`."""
        return self._home_of(path).root

    def _home_of(self, path: str) -> _Home:
        parent = path.rpartition("/")[0]
        if parent not in self._homes:
            above = folders_above(path)
            skill = next((folder for folder in above if f"{folder}SKILL.md" in self.files), None)
            root = next(folder for folder in above if folder in self.granted.roots)
            self._homes[parent] = _Home(skill, root)
        return self._homes[parent]


def changed_paths(old: ReleaseFiles, new: ReleaseFiles) -> list[str]:
    return sorted(path for path in old.files.keys() | new.files.keys() if old.files.get(path) != new.files.get(path))
