"""An open folder. Every step down from it takes one plain name, and never follows a link.

Where the system has no `dir_fd` (Windows), each step is checked and then taken by path.
"""

import errno
import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from agentpack.bundle.lock import Entry
from agentpack.core import system
from agentpack.core.digests import spell
from agentpack.core.paths import for_disk, from_disk
from agentpack.core.reading import CHUNK, READ_FLAGS
from agentpack.installer.mounts import mount_id

HAS_DESCRIPTORS = os.open in os.supports_dir_fd
IS_POSIX = os.name == "posix"
_NO_FOLLOW = getattr(os, "O_NOFOLLOW", 0)
_FOLDER_FLAGS = os.O_RDONLY | getattr(os, "O_DIRECTORY", 0) | _NO_FOLLOW


def is_plain_name(name: str) -> bool:
    """Whether `name` can only mean one item of the folder that it is looked up in."""
    if name in ("", ".", "..") or "/" in name or "\0" in name:
        return False
    return IS_POSIX or not ("\\" in name or ":" in name or name.endswith((".", " ")))


def is_folder(status: os.stat_result | None) -> bool:
    if status is None:
        return False
    return stat.S_ISDIR(status.st_mode) and not system.is_junction(status)


@dataclass(eq=False)
class Directory:
    """Names and paths are spelled as in a lock. Close it, or use it in a `with`."""

    path: str
    _descriptor: int | None

    @classmethod
    def open(cls, path: Path | str) -> Self:
        """`path` itself may not be a link."""
        return cls._open(os.fspath(path), os.fspath(path), None)

    @classmethod
    def _open(cls, path: str, name: str, parent: int | None) -> Self:
        if not is_folder(os.lstat(name, dir_fd=parent)):
            raise NotADirectoryError(errno.ENOTDIR, "this is a file or a link, where a folder is needed", path)
        if HAS_DESCRIPTORS:
            return cls(path, os.open(name, _FOLDER_FLAGS, dir_fd=parent))
        return cls(path, None)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def path_of(self, path: str) -> str:
        return os.path.join(self.path, for_disk(path))

    def child(self, name: str) -> Self:
        with self._at(name) as at:
            return self._open(self.path_of(name), at, self._descriptor)

    def deepest(self, path: str) -> tuple[Self, list[str]]:
        """The last real folder on the way to `path`, and the names that are left from there."""
        names = path.split("/") if path else []
        current = self._open(self.path, self._itself, self._descriptor)
        for depth, name in enumerate(names):
            try:
                below = current.child(name)
            except (FileNotFoundError, NotADirectoryError):
                return current, names[depth:]
            except BaseException:
                current.close()
                raise
            current.close()
            current = below
        return current, []

    def find(self, path: str) -> Self | None:
        """The folder at `path`, if real folders lead all the way there."""
        folder, missing = self.deepest(path)
        if missing:
            folder.close()
            return None
        return folder

    def make_folders(self, path: str) -> Self:
        """The folder at `path`, made if need be. Refuses one that is on another mount."""
        current, missing = self.deepest(path)
        if current.mount != self.mount:
            current.close()
            raise OSError(errno.EXDEV, "this is on another mount, which agentpack never writes to", current.path)
        for name in missing:
            with current as parent:
                with suppress(FileExistsError):
                    parent.make_folder(name)
                current = parent.child(name)
        return current

    def make_folder(self, name: str, mode: int = 0o777) -> None:
        with self._at(name) as at:
            os.mkdir(at, mode, dir_fd=self._descriptor)

    def names(self) -> list[str]:
        listed = set(os.listdir(self.path if self._descriptor is None else self._descriptor))
        return sorted(from_disk(system.composed_name(self.path, name, listed)) for name in listed)

    def status(self, name: str) -> os.stat_result | None:
        try:
            with self._at(name) as at:
                return os.lstat(at, dir_fd=self._descriptor)
        except FileNotFoundError:
            return None

    @cached_property
    def own_status(self) -> os.stat_result:
        return os.stat(self._itself, dir_fd=self._descriptor)

    @cached_property
    def mount(self) -> tuple[int | None, int]:
        """Equal for two folders if a file can be renamed from one to the other."""
        return mount_id(self._itself, self._descriptor), self.own_status.st_dev

    @cached_property
    def is_writable(self) -> bool:
        effective = os.access in os.supports_effective_ids
        return os.access(self._itself, os.W_OK | os.X_OK, dir_fd=self._descriptor, effective_ids=effective)

    def is_mount_point(self, name: str, status: os.stat_result) -> bool:
        # Only a folder's device number tells: on an overlay, a file has that of its layer.
        if is_folder(status) and status.st_dev != self.own_status.st_dev:
            return True
        with self._at(name) as at:
            return mount_id(at, self._descriptor) != self.mount[0]

    @contextmanager
    def reading(self, name: str) -> Iterator[int]:
        with self._at(name) as at:
            descriptor = os.open(at, READ_FLAGS | _NO_FOLLOW, dir_fd=self._descriptor)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def read_entry(self, name: str, status: os.stat_result) -> Entry | None:
        """What a lock would say of this item, or `None` if no lock can hold it."""
        if stat.S_ISLNK(status.st_mode):
            with self._at(name) as at:
                return Entry(link=from_disk(system.read_link(at, dir_fd=self._descriptor)))
        if not stat.S_ISREG(status.st_mode) or status.st_mode & (stat.S_ISUID | stat.S_ISGID):
            return None
        hasher = hashlib.sha256()
        with self.reading(name) as descriptor:
            while chunk := os.read(descriptor, min(CHUNK, status.st_size + 1)):
                hasher.update(chunk)
        return Entry(spell(hasher), status.st_size, bool(status.st_mode & stat.S_IXUSR))

    def identify(self, name: str, status: os.stat_result, *candidates: Entry | None) -> Entry | None:
        """The first of `candidates` that this item is. A file of another size is not read."""
        possible = [entry for entry in candidates if entry is not None]
        if stat.S_ISREG(status.st_mode) and all(entry.size != status.st_size for entry in possible):
            return None
        actual = self.read_entry(name, status)
        for entry in possible:
            # Windows has no executable bit.
            if actual == entry or (not IS_POSIX and actual == entry._replace(executable=not entry.executable)):
                return entry
        return None

    def move(self, name: str, target: "Directory", new_name: str) -> None:
        """The caller makes sure that `new_name` is free, in a folder that nobody else writes to."""
        with target._at(new_name) as to, self._at(name) as at:
            system.patiently(os.rename, at, to, src_dir_fd=self._descriptor, dst_dir_fd=target._descriptor)

    def move_without_replacing(self, name: str, target: "Directory") -> None:
        """Raises `FileExistsError` if `target` has this name. A kill can leave the file in both folders."""
        try:
            with self._at(name) as at, target._at(name) as to:
                os.link(at, to, src_dir_fd=self._descriptor, dst_dir_fd=target._descriptor, follow_symlinks=False)
        except (OSError, NotImplementedError):
            # Some file systems have no hard links. There, looking first is the best that can be done.
            if target.status(name) is not None:
                raise FileExistsError(errno.EEXIST, "another program is writing here", target.path_of(name)) from None
            self.move(name, target, name)
        else:
            self.unlink(name)

    def unlink(self, name: str) -> None:
        with self._at(name) as at:
            system.patiently(os.unlink, at, dir_fd=self._descriptor)

    def remove_if_empty(self, path: str) -> None:
        """Removes the folder at `path` if that is possible, and it is on this mount."""
        above, _, name = path.rpartition("/")
        with suppress(OSError):
            parent, missing = self.deepest(above)
            with parent, parent._at(name) as at:
                if not missing and parent.mount == self.mount:
                    os.rmdir(at, dir_fd=parent._descriptor)

    @property
    def _itself(self) -> str:
        return self.path if self._descriptor is None else "."

    @contextmanager
    def _at(self, name: str) -> Iterator[str]:
        """What to call `name` in a system call. An error gets the whole path."""
        if not is_plain_name(name):
            raise OSError(errno.EINVAL, f"{name!r} is not the name of an item in this folder", self.path)
        at = self.path_of(name) if self._descriptor is None else for_disk(name)
        try:
            yield at
        except OSError as cause:
            if cause.filename == at:
                cause.filename = self.path_of(name)
            raise
