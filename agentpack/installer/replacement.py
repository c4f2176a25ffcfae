"""Taking a file, link or folder away, and putting one in place whole.

Runs in one folder take turns, so the temporary names are fixed, and the next run finds what a killed one left.
"""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from agentpack.core import system
from agentpack.core.about import TEMP_PREFIX
from agentpack.core.atomic import copy_access, is_replaceable, overwrite
from agentpack.core.digests import digest_of, hex_of
from agentpack.installer.backups import Backups
from agentpack.installer.directory import Directory, is_folder
from agentpack.installer.listing import delete_tree

# Whatever has one of these two names is agentpack's.
_INCOMING = f"{TEMP_PREFIX}incoming"
_TRASH = f"{TEMP_PREFIX}trash"
# What starts with this may be the user's.
OUTGOING = f"{TEMP_PREFIX}outgoing"


@dataclass(frozen=True)
class Aside:
    """An item may have changed since a plan looked at it. So it is first moved aside, where nobody else finds it.

    It is deleted only if it proves there to be agentpack's. Anything else goes into a backup.
    """

    folder: Directory
    backups: Backups
    # Given the item's name in `folder`, and the path that it had.
    is_ours: Callable[[str, str], bool]
    # For a folder that holds other things too.
    prefix: str = ""

    def take(self, parent: Directory, name: str, path: str) -> None:
        parent.move(name, self.folder, self._name_for(path))
        self._delete_or_back_up(self._name_for(path), path)

    def settle_leftovers(self, paths: Iterable[str]) -> None:
        """What a killed run had moved aside. It probably had one of `paths`."""
        known = {self._name_for(path): path for path in paths}
        for name in self.folder.names():
            if name.startswith(self.prefix):
                self._delete_or_back_up(name, known.get(name, name))

    def _delete_or_back_up(self, name: str, path: str) -> None:
        if not self._is_proven(name, path):
            self.backups.save(self.folder, name, path)
        elif is_folder(self.folder.status(name)):
            # Renamed first, because half of it would look like an edited one.
            self.folder.move(name, self.folder, _TRASH)
            delete_tree(self.folder, _TRASH)
        else:
            self.folder.unlink(name)

    def _is_proven(self, name: str, path: str) -> bool:
        try:
            return self.is_ours(name, path)
        except PermissionError:
            return False

    def _name_for(self, path: str) -> str:
        return self.prefix + hex_of(digest_of(path.encode(errors="surrogateescape")))


def is_link(path: Path) -> bool:
    """A symbolic link, or a junction on Windows."""
    status = _status(path)
    return status is not None and system.is_link(status)


def is_real_folder(path: Path) -> bool:
    return is_folder(_status(path))


@contextmanager
def swapping_in(path: Path) -> Iterator[Path]:
    """A free name beside `path`. What the block makes there then takes the place of `path`, if that is no folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    incoming = path.with_name(_INCOMING)
    _delete(incoming)
    try:
        yield incoming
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


def sweep(folder: Path) -> None:
    """Deletes what a killed run had half made, or half deleted."""
    _delete(folder / _INCOMING)
    _delete(folder / _TRASH)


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
