"""Where links and settings files really lie, and whether they can be written there."""

import os
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from agentpack.core.about import STORE_PATH
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import Finding, error
from agentpack.core.paths import on_disk, parents
from agentpack.packages.scope import Scope


@dataclass
class Places:
    """Looks each folder up once, so it serves one plan only."""

    scope: Scope
    _located: dict[str, Path] = field(default_factory=dict)
    _diverted: dict[str, bool] = field(default_factory=dict)
    _listings: dict[Path, dict[str, list[str]]] = field(default_factory=dict)

    @cached_property
    def store(self) -> Path:
        return self.scope.store

    def locate(self, path: str) -> Path:
        if path not in self._located:
            self._located[path] = self.scope.locate(path)
        return self._located[path]

    def is_diverted(self, path: str) -> bool:
        """Whether a link takes `path` into the store, or away from its place there. A write could change a package."""
        real = self.locate(path)
        if f"{path}/".startswith(f"{STORE_PATH}/"):
            return real != self.in_store(path)
        return real.is_relative_to(self.store)

    def in_store(self, path: str) -> Path:
        """A path of the store, with none of the links inside the store followed."""
        return on_disk(self.store, f".{path.removeprefix(STORE_PATH)}")

    def of_link(self, path: str) -> Path | None:
        """Where the link itself lies, or `None` if its folder is diverted."""
        folder, _, name = path.rpartition("/")
        if folder not in self._diverted:
            self._diverted[folder] = self.is_diverted(folder)
        if self._diverted[folder]:
            return None
        # With "./", Windows cannot take the name for a drive.
        return on_disk(self.locate(folder), f"./{name}")

    def namesakes(self, real: Path) -> list[Path]:
        """What lies at `real`, or would on a file system that ignores case."""
        folder = real.parent
        if folder not in self._listings:
            self._listings[folder] = {}
            if folder.is_dir():
                for name in os.listdir(folder):
                    self._listings[folder].setdefault(folded(name), []).append(name)
        return [folder / name for name in self._listings[folder].get(folded(real.name), ())]

    def is_taken(self, real: Path) -> bool:
        """Whether something has exactly this name, also on a file system that ignores case."""
        return any(other.name == real.name for other in self.namesakes(real))

    def missing_folders(self, paths: Iterable[str]) -> frozenset[str]:
        """The folders that must be made to hold `paths`, apart from the store's own."""
        folders = {folder for path in paths for folder in parents(path)} - {STORE_PATH, *parents(STORE_PATH)}
        return frozenset(folder for folder in folders if not os.path.lexists(self.locate(folder)))

    def obstacle(self, path: str, real: Path) -> Finding | None:
        """Why `path`, which really lies at `real`, could not be written or removed."""
        missing = list(takewhile(lambda folder: not os.path.lexists(folder), real.parents))
        nearest = real.parents[len(missing)]
        if not nearest.is_dir():
            return blocked(path, f"{self.shown(nearest)} is not a folder", "move it away")
        if not os.access(nearest, os.W_OK | os.X_OK):
            return blocked(path, f"you may not write to {self.shown(nearest)}", "check its permissions")
        # The receipt could not name any other folder, so it would stay for ever.
        nameable = {self.store, *self.store.parents, *map(self.locate, parents(path))}
        # The user has asked for these by a variable, so they may stay.
        nameable.update(folder for moved in map(self.locate, self.scope.relocations) for folder in moved.parents)
        for folder in missing:
            if folder not in nameable:
                reason = f"a link leads into {self.shown(folder)}, which does not exist"
                return blocked(path, reason, "make that folder, or remove the link")
        return None

    def shown(self, real: Path) -> str:
        if real != self.scope.root and real.is_relative_to(self.scope.root):
            return real.relative_to(self.scope.root).as_posix()
        return str(real)


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.upper().casefold())


def blocked(path: str, reason: str, hint: str) -> Finding:
    return error("destination-blocked", f"this cannot be changed, because {reason}", path=path, hint=hint)


def diverted(path: str) -> Finding:
    return blocked(path, f"a link on its path leads into or out of {STORE_PATH}", "remove that link")


def clash(path: str, message: str) -> Finding:
    hint = "rename or remove one of the two, or choose other skills with --skill"
    return error("install-clash", message, path=path, hint=hint)


def edited(path: str, what: str) -> Finding:
    hint = "undo the edit, or pass --backup-conflicts to save it and go on"
    return error("install-edited", f"{what} was edited after agentpack wrote it", path=path, hint=hint)


def drifted(path: str, message: str) -> Finding:
    return error("install-drift", message, path=path, hint='run "agentpack install"')


def changed_meanwhile(path: str) -> CheckFailed:
    message = "something else changed this while agentpack was running"
    return CheckFailed.of("install-edited", message, path=path, hint="run the command again")
