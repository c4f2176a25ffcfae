"""Where a user's file goes when it cannot stay. It is moved if that is possible, so it keeps all that it had."""

import errno
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from agentpack.core.about import STATE_FOLDER
from agentpack.installer.directory import Directory, is_folder
from agentpack.installer.listing import delete_tree

# For a folder that outlives the project's .gitignore block.
IGNORE_ALL = b"*\n"


@dataclass
class Backups:
    """Makes `<stem>-1`, `<stem>-2` and so on when first needed. A folder that exists already is never used."""

    stem: Path
    hides_from_git: bool = False
    # Each file's old path, and the backup folder that has it under that path.
    saved: list[tuple[str, Path]] = field(default_factory=list)

    @classmethod
    def inside(cls, root: Path, *, hides_from_git: bool = False) -> "Backups":
        return cls(root / STATE_FOLDER / "backup", hides_from_git)

    @classmethod
    def beside(cls, root: Path) -> "Backups":
        """Inside after all, if no file can be moved from `root` to its parent."""
        with suppress(PermissionError), Directory.open(root.parent) as parent, Directory.open(root) as folder:
            if root.name and parent.is_writable and parent.mount == folder.mount:
                return cls(root.with_name(f"{root.name}.backup"))
        return cls.inside(root)

    def save(self, source: Directory, name: str, path: str) -> None:
        """Move `name` out of `source`, to `path` in a backup folder."""
        folder = self._folder_for(path)
        above, _, new_name = path.rpartition("/")
        with Directory.open(folder) as backup, backup.make_folders(above) as target:
            try:
                source.move(name, target, new_name)
            except OSError as cause:
                if cause.errno != errno.EXDEV:
                    raise
                _move_by_copying(source, name, target.path_of(new_name))
        self.saved.append((path, folder))

    def save_copy(self, file: Path, path: str) -> None:
        """For a settings file, which stays in use."""
        folder = self._folder_for(path)
        above, _, new_name = path.rpartition("/")
        with Directory.open(folder) as backup, backup.make_folders(above) as target:
            shutil.copy2(file, target.path_of(new_name))
        self.saved.append((path, folder))

    def _folder_for(self, path: str) -> Path:
        if self.saved:
            _, latest = self.saved[-1]
            if not _is_taken(latest, path):
                return latest
        return self._make_folder()

    def _make_folder(self) -> Path:
        self.stem.parent.mkdir(exist_ok=True)
        with Directory.open(self.stem.parent) as parent:
            number = 1
            while parent.status(f"{self.stem.name}-{number}") is not None:
                number += 1
            name = f"{self.stem.name}-{number}"
            # Settings may hold secrets.
            parent.make_folder(name, 0o700)
        folder = self.stem.with_name(name)
        if self.hides_from_git:
            (folder / ".gitignore").write_bytes(IGNORE_ALL)
        return folder


def _move_by_copying(source: Directory, name: str, target: str) -> None:
    """A tool's folder may be on another mount than the store. Nothing is deleted until all of it is copied."""
    if is_folder(source.status(name)):
        shutil.copytree(source.path_of(name), target, symlinks=True)
        delete_tree(source, name)
    else:
        shutil.copy2(source.path_of(name), target, follow_symlinks=False)
        source.unlink(name)


def _is_taken(backup: Path, path: str) -> bool:
    with Directory.open(backup) as top:
        folder, missing = top.deepest(path)
    with folder:
        return not missing or folder.status(missing[0]) is not None
