"""Where a user's file goes when it cannot stay. It is moved, never copied, so it keeps all that it had."""

from contextlib import suppress
from pathlib import Path

from agentpack.core.about import STATE_FOLDER
from agentpack.installer.directory import Directory


class Backups:
    """Makes `<stem>-1`, `<stem>-2` and so on when first needed. A folder that exists already is never used."""

    def __init__(self, stem: Path) -> None:
        self._stem = stem
        self._current: Path | None = None
        # Each file's old path, and the backup folder that has it under that path.
        self.saved: list[tuple[str, Path]] = []

    @classmethod
    def inside(cls, root: Path) -> "Backups":
        return cls(root / STATE_FOLDER / "backup")

    @classmethod
    def beside(cls, root: Path) -> "Backups":
        """Inside after all, if no file can be moved from `root` to its parent."""
        with suppress(PermissionError), Directory.open(root.parent) as parent, Directory.open(root) as folder:
            if root.name and parent.is_writable and parent.mount == folder.mount:
                return cls(root.with_name(f"{root.name}.backup"))
        return cls.inside(root)

    def save(self, source: Directory, name: str, path: str) -> None:
        """Move `name` out of `source`, to `path` in a backup folder."""
        if self._current is None or _is_taken(self._current, path):
            self._current = self._make_folder()
        above, _, new_name = path.rpartition("/")
        with Directory.open(self._current) as backup, backup.make_folders(above) as target:
            source.move(name, target, new_name)
        self.saved.append((path, self._current))

    def _make_folder(self) -> Path:
        with Directory.open(self._stem.parent) as parent:
            number = 1
            while parent.status(f"{self._stem.name}-{number}") is not None:
                number += 1
            name = f"{self._stem.name}-{number}"
            parent.make_folder(name, 0o700)
        return self._stem.with_name(name)


def _is_taken(backup: Path, path: str) -> bool:
    with Directory.open(backup) as top:
        folder, missing = top.deepest(path)
    with folder:
        return not missing or folder.status(missing[0]) is not None
