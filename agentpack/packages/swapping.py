"""Putting a file, link or folder in place whole.

Runs in one scope take turns, so the temporary names are fixed, and the next run finds what a killed one left.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from agentpack.core import system
from agentpack.core.about import TEMP_PREFIX
from agentpack.core.atomic import copy_access, is_replaceable, overwrite
from agentpack.installer.directory import is_folder

_INCOMING = f"{TEMP_PREFIX}incoming"
_OUTGOING = f"{TEMP_PREFIX}outgoing"


def is_link(path: Path) -> bool:
    """A symbolic link, or a junction on Windows."""
    status = _status(path)
    return status is not None and system.is_link(status)


def is_real_folder(path: Path) -> bool:
    return is_folder(_status(path))


@contextmanager
def swapping_in(path: Path) -> Iterator[Path]:
    """A free name beside `path`. What the block makes there then takes the place of `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    incoming = path.with_name(_INCOMING)
    _delete(incoming)
    try:
        yield incoming
        # A rename replaces a file in one step, but not a folder.
        if path.is_dir() or incoming.is_dir():
            discard(path)
        system.patiently(os.replace, incoming, path)
    except OSError as cause:
        cause.filename = os.fspath(path)
        raise
    finally:
        with suppress(OSError):
            _delete(incoming)


def write_file(path: Path, content: bytes, *, is_private: bool = False) -> None:
    """A file that is replaced keeps its owner, mode, access list and other names. A new one may be private."""
    existed = path.exists()
    if existed and not is_replaceable(path):
        overwrite(path, content)
        return
    with swapping_in(path) as incoming:
        mode = 0o600 if existed or is_private else 0o666
        with open(incoming, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if existed:
            copy_access(path, incoming)


@contextmanager
def setting_aside(path: Path) -> Iterator[Path]:
    """`path` under another name. It is deleted after the block, or put back if that fails."""
    outgoing = path.with_name(_OUTGOING)
    _delete(outgoing)
    system.patiently(os.replace, path, outgoing)
    try:
        yield outgoing
    except BaseException:
        system.patiently(os.replace, outgoing, path)
        raise
    _delete(outgoing)


def discard(path: Path) -> None:
    """A folder is renamed first, because half of a copy would look like an edited one."""
    if is_real_folder(path):
        outgoing = path.with_name(_OUTGOING)
        _delete(outgoing)
        system.patiently(os.replace, path, outgoing)
        path = outgoing
    _delete(path)


def sweep(folder: Path) -> None:
    _delete(folder / _INCOMING)
    _delete(folder / _OUTGOING)


def remove_if_empty(folder: Path) -> None:
    if is_real_folder(folder) and not os.listdir(folder):
        folder.rmdir()


def _delete(path: Path) -> None:
    status = _status(path)
    if is_folder(status):
        shutil.rmtree(path)
    elif status is not None:
        path.unlink()


def _status(path: Path) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
