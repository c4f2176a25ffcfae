"""Installs a release into a folder: staged beside it, swapped in, and recoverable after a kill at any point.

The user's own files are hard-linked into the staged folder before the swap, so there is no moment at which they are
only in a place that is about to be deleted.
"""

import ctypes
import itertools
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from agentpack.bundle.folder import is_cache, is_unpacked, list_folder, read_entry
from agentpack.bundle.lock import Lock, parse_lock
from agentpack.core import limits
from agentpack.core.about import LOCK_PATH, TEMP_PREFIX
from agentpack.core.atomic import folder_lock, making_folder
from agentpack.core.digests import digest_of, hex_of
from agentpack.core.errors import CheckFailed
from agentpack.core.paths import on_disk, parents
from agentpack.core.reading import read_limited

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@dataclass(frozen=True)
class LocalFiles:
    """What is in an installed folder besides its release."""

    kept: list[str]
    # Path -> why it cannot stay.
    conflicts: dict[str, str]


class Installation:
    def __init__(self, destination: Path) -> None:
        self.destination = destination
        self.workshop = destination.with_name(
            f"{TEMP_PREFIX}unpack-{hex_of(digest_of(os.fsencode(destination.name)))[:16]}"
        )
        self.staged = self.workshop / "new"
        self._retired = self.workshop / "old"
        # Written just before the installed folder is listed. It holds that folder's inode.
        self._marker = self.workshop / "listed"

    def local_files(self, old: Lock, new: Lock) -> LocalFiles:
        """Call once the new release is staged."""
        self._marker.write_text(str(self.destination.stat().st_ino))
        kept, conflicts = [], {}
        for path, item in list_folder(self.destination):
            if any(entry and read_entry(item, entry) == entry for entry in (old.files.get(path), new.files.get(path))):
                continue
            if path in old.files:
                conflicts[path] = "this file of the release was edited here"
            elif is_cache(path):
                continue  # It was made from the old files.
            elif _is_taken(self.staged, path):
                conflicts[path] = "this file was added here, and the new release needs its place"
            else:
                kept.append(path)
        return LocalFiles(kept, dict(sorted(conflicts.items())))

    def back_up(self, paths: list[str], source: Path | None = None) -> Path:
        names = (self.destination.with_name(f"{self.destination.name}.backup-{n}") for n in itertools.count(1))
        backup = next(name for name in names if not os.path.lexists(name))
        backup.mkdir(mode=0o700)
        for path in paths:
            _link(source or self.destination, backup, path)
        return backup

    def swap_in(self, kept: list[str], old: Lock | None) -> Path | None:
        """Returns a backup, if the release's own files were edited during the upgrade."""
        for path in kept:
            _link(self.destination, self.staged, path)
        if not self.destination.exists():
            self.staged.rename(self.destination)
            return None
        self._carry_folders(old)
        if _exchange(self.staged, self.destination):
            self.staged.rename(self._retired)
        else:
            self.destination.rename(self._retired)
            self.staged.rename(self.destination)
        return self._retire()

    def settle(self) -> None:
        """Finish or undo whatever was under way, in this run or in one that was killed."""
        if (
            self._marker.exists()
            and self.staged.exists()
            and self._marker.read_text() == str(self.staged.stat().st_ino)
        ):
            self.staged.rename(self._retired)  # The two had just been exchanged.
        if self._retired.exists() and not self.destination.exists():
            self._retired.rename(self.destination)
        elif self._retired.exists():
            self._retire()
        if self.workshop.exists():
            for folder, _, _ in os.walk(self.workshop):
                with suppress(OSError):
                    os.chmod(folder, 0o700)
            shutil.rmtree(self.workshop)

    def _carry_folders(self, old: Lock | None) -> None:
        """Empty folders that the user made, and the mode and owner of every folder that stays."""
        released = {folder for path in (old.files if old else ()) for folder in parents(path)}
        for folder, _, _ in os.walk(self.destination, topdown=False):
            path = Path(folder).relative_to(self.destination).as_posix()
            twin = self.staged / path
            if path != "." and _is_beneath_a_file(self.staged, f"{path}/x"):
                continue
            if path not in released and not os.listdir(folder):
                twin.mkdir(parents=True, exist_ok=True)
            if twin.is_dir():
                status = os.stat(folder)
                with suppress(OSError, AttributeError):
                    os.chown(twin, status.st_uid, status.st_gid)
                twin.chmod(stat.S_IMODE(status.st_mode))

    def _retire(self) -> Path | None:
        """Saves what a running agent wrote between the listing and the swap."""
        edited = []
        if self._marker.exists():
            listed = self._marker.stat().st_mtime_ns
            old, new = (
                parse_lock(read_limited(root / LOCK_PATH, limits.LOCK_BYTES))
                for root in (self._retired, self.destination)
            )
            for path, item in list_folder(self._retired):
                status, twin = item.stat(follow_symlinks=False), on_disk(self.destination, path)
                # A file with another link was carried over or backed up, with all that was written to it since.
                if status.st_ctime_ns < listed or status.st_nlink > 1 or is_cache(path):
                    continue
                if (
                    path in old.files
                    or path in new.files
                    or _is_beneath_a_file(self.destination, path)
                    or twin.is_dir()
                ):
                    edited += [] if read_entry(item, old.files.get(path)) == old.files.get(path) else [path]
                elif not os.path.lexists(twin) or twin.lstat().st_mtime_ns <= status.st_mtime_ns:
                    twin.parent.mkdir(parents=True, exist_ok=True)
                    os.replace(item.path, twin)
        backup = self.back_up(edited, self._retired) if edited else None
        # Out of the way in one step, so that a half-deleted folder is never taken for the old release.
        self._retired.rename(self.workshop / "trash")
        return backup


@contextmanager
def installing(destination: Path) -> Iterator[Installation]:
    installation = Installation(destination.resolve())
    folder = installation.destination
    with making_folder(folder.parent), folder_lock(folder.parent):
        installation.settle()
        if folder.exists() and not is_unpacked(folder) and (not folder.is_dir() or any(folder.iterdir())):
            message = "this exists, and it is not a release that agentpack unpacked"
            raise CheckFailed.of("destination-in-use", message, path=str(destination), hint="use a new or empty folder")
        try:
            installation.workshop.mkdir(mode=0o700)
            installation.staged.mkdir()
            yield installation
        finally:
            installation.settle()


def _is_taken(root: Path, path: str) -> bool:
    return _is_beneath_a_file(root, path) or os.path.lexists(on_disk(root, path))


def _is_beneath_a_file(root: Path, path: str) -> bool:
    """Or beneath a link, through which nothing may be written."""
    return any(os.path.islink(above) or os.path.isfile(above) for above in (on_disk(root, p) for p in parents(path)))


def _link(source_root: Path, target_root: Path, path: str) -> None:
    source, target = on_disk(source_root, path), on_disk(target_root, path)
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, target, follow_symlinks=False)
    except (OSError, NotImplementedError):
        shutil.copy2(source, target, follow_symlinks=False)


def _exchange(one: Path, other: Path) -> bool:
    """Swap two folders in one step, where the system can (Linux)."""
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None) if os.name == "posix" else None
    return renameat2 is not None and not renameat2(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _RENAME_EXCHANGE)
