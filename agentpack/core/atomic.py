"""Writes that either happen whole or leave the earlier file as it was."""

import errno
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from agentpack.core import system
from agentpack.core.about import TEMP_PREFIX

_ABANDONED_AFTER = 600  # seconds
_ACCESS_LIST = "system.posix_acl_access"


@contextmanager
def replacing(path: Path, *, mode: int = 0o666, overwrite: bool = True) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block has ended without an error.

    With `overwrite=False`, an existing `path` raises `FileExistsError`.
    """
    temporary = path.with_name(f"{TEMP_PREFIX}{os.urandom(8).hex()}")
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if not overwrite:
            path.touch(mode, exist_ok=False)
        system.patiently(os.replace, temporary, path)
    except OSError as cause:
        if cause.filename is None or os.fspath(cause.filename) == os.fspath(temporary):
            cause.filename = os.fspath(path)
        raise
    finally:
        with suppress(OSError):
            temporary.unlink()


def write_atomically(path: Path, data: bytes, *, mode: int = 0o666, overwrite: bool = True) -> None:
    with replacing(path, mode=mode, overwrite=overwrite) as file:
        file.write(data)


def is_replaceable(path: Path) -> bool:
    """Whether a new file can stand in for this one: it has no second name, and its owner and group can be given."""
    status = path.stat()
    if status.st_nlink > 1:
        return False
    if sys.platform == "win32" or os.geteuid() == 0:
        return True
    return status.st_uid == os.geteuid() and status.st_gid in (os.getegid(), *os.getgroups())


def copy_access(old: Path, new: Path) -> None:
    """Its owner, group, mode and extended attributes, among which Linux has the access list."""
    status, present = old.stat(), new.stat()
    if sys.platform != "win32" and (status.st_uid, status.st_gid) != (present.st_uid, present.st_gid):
        os.chown(new, status.st_uid, status.st_gid)
    if sys.platform == "linux":
        # The new file may have inherited one from its folder.
        with suppress(OSError):
            os.removexattr(new, _ACCESS_LIST)
    shutil.copystat(old, new)
    os.utime(new)


def overwrite(path: Path, data: bytes) -> None:
    """Rewrites a text file in place, by one write. Line ends pad it until it is cut, so it is never half old."""
    with path.open("r+b", buffering=0) as file:
        old = file.read()
        try:
            padded = data.ljust(len(old), b"\n")
            file.seek(0)
            if file.write(padded) != len(padded):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), os.fspath(path))
        except OSError:
            file.seek(0)
            file.write(old)
            file.truncate(len(old))
            raise
        file.truncate(len(data))
        os.fsync(file.fileno())


def share_as(model: Path, *paths: Path) -> None:
    """Makes each as readable as the file `model`, if that exists, whatever the umask."""
    if not model.exists():
        return
    mode = model.stat().st_mode & 0o666
    for path in paths:
        may_enter = (mode & 0o044) >> 2 | 0o700
        path.chmod(mode | may_enter if path.is_dir() else mode)


@contextmanager
def folder_lock(folder: Path) -> Iterator[None]:
    """Wait for other agentpack processes that change `folder`. Leaves no file, and survives no kill."""
    if sys.platform == "win32":
        from agentpack.core.windows_lock import folder_mutex

        with folder_mutex(folder):
            yield
    else:
        import fcntl

        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)


@contextmanager
def making_folder(folder: Path) -> Iterator[None]:
    """Create `folder`; if the block fails, remove again whatever was created and is still empty."""
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except BaseException:
        for path in created:
            with suppress(OSError):
                path.rmdir()
        raise


def sweep_leftovers(folder: Path) -> None:
    """Remove the temporary files of a process that was killed."""
    for path in folder.glob(f"{TEMP_PREFIX}{'[0-9a-f]' * 16}"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _ABANDONED_AFTER:
                path.unlink()


def move_into_place(finished: Path, path: Path) -> None:
    with finished.open("rb+") as file:
        os.fsync(file.fileno())
    system.patiently(os.replace, finished, path)
