"""Carries a plan out in place, path by path. Every step may be done again, so a rerun finishes a killed run.

The folder may have changed since the plan was made. So a file is deleted only if it proves to be what the plan names.
Anything else that is in the way goes into a backup.
"""

import os
import stat
from contextlib import suppress
from dataclasses import dataclass

from agentpack.installer.backups import Backups
from agentpack.installer.directory import IS_POSIX, Directory, is_folder
from agentpack.installer.plan import Plan
from agentpack.installer.replacement import Aside

_UNCHANGED = -1


@dataclass
class Application:
    _plan: Plan
    _root: Directory
    _staging: Directory
    _aside_folder: Directory
    _backups: Backups

    def __post_init__(self) -> None:
        self._aside = Aside(self._aside_folder, self._backups, self._is_as_planned)

    def run(self) -> None:
        self._aside.settle_leftovers(self._plan.remove)
        for path in sorted({*self._plan.remove, *self._plan.back_up}.difference(self._plan.write)):
            self._remove(path)
        for path in self._plan.remove_folders:
            self._root.remove_if_empty(path)
        for path in self._plan.write:
            self._write(path)

    def _remove(self, path: str) -> None:
        above, _, name = path.rpartition("/")
        parent = self._root.find(above)
        if parent is None:
            return
        with parent:
            status = parent.status(name)
            if status is not None and not is_folder(status) and parent.mount == self._root.mount:
                self._take_away(parent, name, path)

    def _write(self, path: str) -> None:
        above, _, name = path.rpartition("/")
        source = self._staging.find(above)
        if source is None:
            return
        with source:
            staged = source.status(name)
            if staged is None or is_folder(staged):
                return  # A killed run got past it, or the journal is forged.
            with self._make_way(above) as parent:
                present = parent.status(name)
                # Some file systems on Windows give every file the number 0.
                if present is not None and staged.st_ino and os.path.samestat(present, staged):
                    return  # A killed run had just linked it.
                if present is not None:
                    _pass_on_access(present, source, name, staged, has_acl=_has_acl(parent.path_of(name)))
                    self._take_away(parent, name, path)
                source.move_without_replacing(name, parent)

    def _make_way(self, path: str) -> Directory:
        """The folder at `path`. A file or link that has taken the place of a folder on the way is backed up."""
        folder, missing = self._root.deepest(path)
        with folder:
            if missing and folder.mount == self._root.mount and folder.status(missing[0]) is not None:
                self._backups.save(folder, missing[0], path.rsplit("/", len(missing) - 1)[0])
        return self._root.make_folders(path)

    def _take_away(self, parent: Directory, name: str, path: str) -> None:
        if path in self._plan.remove:
            self._aside.take(parent, name, path)
        else:
            self._backups.save(parent, name, path)

    def _is_as_planned(self, name: str, path: str) -> bool:
        status = self._aside_folder.status(name)
        return status is not None and self._aside_folder.identify(name, status, self._plan.remove.get(path)) is not None


def _has_acl(path: str) -> bool:
    with suppress(OSError, AttributeError):  # Only Linux has these lists as extended attributes.
        return "system.posix_acl_access" in os.listxattr(path, follow_symlinks=False)
    return False


def _pass_on_access(
    old: os.stat_result, staging: Directory, name: str, staged: os.stat_result, *, has_acl: bool
) -> None:
    """The staged file gets no permission that the old one lacked and, where that is allowed, the old one's owner."""
    if not (IS_POSIX and stat.S_ISREG(old.st_mode) and stat.S_ISREG(staged.st_mode)):
        return
    allowed = old.st_mode
    if has_acl:
        # The group's bits are then the list's mask, and the list may deny what the mode allows.
        allowed &= stat.S_IRWXU
    if not allowed & stat.S_IXUSR:
        # If it becomes a program, whoever may read it may run it.
        allowed |= stat.S_IXUSR | (allowed & 0o444) >> 2
    with staging.reading(name) as descriptor:
        # A file with a second name was not staged by agentpack, and that name may be anywhere.
        if os.fstat(descriptor).st_nlink != 1:
            return
        # Some file systems have neither modes nor owners.
        with suppress(OSError):
            os.fchmod(descriptor, staged.st_mode & (allowed | stat.S_IRUSR) & 0o777)
        with suppress(OSError):
            # The group first, as a user who may not give a file away may still set that.
            os.fchown(descriptor, _UNCHANGED, old.st_gid)
            os.fchown(descriptor, old.st_uid, _UNCHANGED)
