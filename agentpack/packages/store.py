"""`.agents/packages`: each release, unchanged, in a folder of its own. One plan and one journal cover them all."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from agentpack.bundle.folder import OWN_FILES, Folder, is_cache, is_unpacked
from agentpack.bundle.link_copies import as_installed
from agentpack.bundle.lock import Entry, Lock
from agentpack.bundle.record import parse_record
from agentpack.core import system
from agentpack.core.about import STORE_PATH
from agentpack.core.atomic import folder_lock, making_folder
from agentpack.core.context import Context
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import Finding, error, info, warning
from agentpack.core.paths import parents
from agentpack.core.text import counted
from agentpack.installer.backups import Backups
from agentpack.installer.directory import is_folder
from agentpack.installer.plan import Plan, make_plan
from agentpack.installer.release_folder import (
    added_files,
    folders_owned,
    is_release_path,
    own_entries,
    stage_own_files,
)
from agentpack.installer.upgrade_rules import read_installed
from agentpack.installer.work_folder import WorkFolder
from agentpack.packages.scope import Scope
from agentpack.packages.swapping import write_file
from agentpack.sources.opening import signatures_of
from agentpack.trust.verification import Intact

_MOST_NAMED = 5
# For a folder that outlives the project's .gitignore block.
_IGNORE_ALL = b"*\n"
# What a package's own server may install when it first starts.
_DEPENDENCIES = re.compile(r"(.*/)?(node_modules|\.venv)/.*", re.DOTALL)
_UNSIGNED = "this file was added to the package, and an agent tool could load it although nobody signed it"


class StorePlan(NamedTuple):
    # Packages that have no folder yet. Each appears whole, by one rename.
    new: Sequence[str]
    plan: Plan
    findings: Sequence[Finding]
    # Packages that go, but leave files of the user's in their folders.
    left_behind: Sequence[str]


class _Inventory:
    """What `make_plan` needs, with paths from the store's top."""

    def __init__(self) -> None:
        self.owned: dict[str, Entry] = {}
        self.wanted: dict[str, Entry] = {}
        self.folders: list[str] = []
        self.disposable: list[str] = []
        self.strays: list[str] = []
        self.left_behind: list[str] = []
        self.findings: list[Finding] = []


class Store:
    def __init__(self, root: Path, *, is_writable: bool) -> None:
        self.root = root
        self.is_writable = is_writable
        self.work = WorkFolder(root)
        self.findings: list[Finding] = []
        self._closing = ExitStack()
        # The staged folders that have their record, lock and signatures.
        self._completed: set[str] = set()

    def folder_of(self, name: str) -> Path | None:
        """If it is a real folder that holds a release. Nothing in it is checked yet."""
        folder = self.root / name
        if os.path.lexists(folder) and is_folder(os.lstat(folder)) and is_unpacked(folder):
            return folder
        return None

    def plugins_of(self, name: str) -> list[str]:
        """The folders that are named as this package's plugins."""
        return sorted(folder.name for folder in self.root.glob(f"{name}+*"))

    def content_digest_of(self, name: str) -> str | None:
        """What the folder's record says. Nothing is checked."""
        with suppress(CheckFailed, OSError):
            if folder := self.folder_of(name):
                return parse_record(Folder(folder, Context()).read_record()).facts.lock.digest
        return None

    def staging_for(self, name: str) -> Path:
        folder = self.work.staging / name
        folder.mkdir()
        return folder

    def plan(
        self,
        staged: Mapping[str, Intact],
        leaving: Collection[str],
        ours: Collection[str],
        *,
        back_up: bool,
        unloading: Collection[str] = (),
    ) -> StorePlan:
        """`ours` are the folders that agentpack installed. Of those that are `unloading`, all edits go to a backup."""
        new = [name for name in staged if not os.path.lexists(self.root / name)]
        inventory = _Inventory()
        for name in staged.keys() - self._completed:
            stage_own_files(self.work.staging / name, staged[name].contents, signatures_of(staged[name]))
            self._completed.add(name)
        for name in sorted({*staged, *leaving}.difference(new)):
            if name in ours or (back_up and self.folder_of(name) is None):
                self._take_stock(name, staged.get(name), inventory, is_unloading=name in unloading)
            else:
                message = "this is in the way of the package, and agentpack did not install it"
                hint = "move it away; --backup-conflicts does that with what an earlier `remove` left"
                inventory.findings.append(error("destination-in-use", message, path=shown(name), hint=hint))
        plan = make_plan(
            self.root,
            inventory.owned,
            inventory.wanted,
            owned_folders=inventory.folders,
            disposable=inventory.disposable,
            back_up_conflicts=True,
        )
        strays = dict.fromkeys(inventory.strays, _UNSIGNED)
        plan = plan._replace(back_up={**plan.back_up, **strays})
        refusals = [replace(finding, path=shown(finding.path or "")) for finding in plan.refusals]
        for path, reason in plan.back_up.items():
            if not back_up and path.partition("/")[0] not in unloading:
                hint = "undo that or move the file away, or pass --backup-conflicts to keep it in a backup folder"
                refusals.append(error("conflict", reason, path=shown(path), hint=hint))
        return StorePlan(new, plan, [*inventory.findings, *refusals], inventory.left_behind)

    def apply(self, planned: StorePlan) -> list[Finding]:
        """This ends the work in the store."""
        for name in planned.new:
            system.patiently(os.rename, self.work.staging / name, self.root / name)
        backups = Backups.inside(self.root)
        if planned.plan != Plan():
            self.work.apply(planned.plan, backups)
        self.close()
        for name in planned.left_behind:
            _hide_from_git(self.root / name)
        return _kept_from_git(backups)

    def open(self) -> None:
        """Finishes what a killed run began, and makes the staging folder."""
        backups = Backups.inside(self.root)
        if self.work.recover(backups, _is_package_path):
            self.findings.append(info("upgrade-interrupted", "an earlier run stopped half-way, and was finished first"))
        self.findings += _kept_from_git(backups)
        self._closing.enter_context(self.work.opened())

    def close(self) -> None:
        self._closing.close()

    def _take_stock(self, name: str, release: Intact | None, inventory: _Inventory, *, is_unloading: bool) -> None:
        wanted: dict[str, Entry] = {}
        if release is not None:
            staging = self.work.staging / name
            wanted = {**as_installed(staging, release.contents.lock).files, **own_entries(staging)}
        inventory.wanted |= {f"{name}/{path}": entry for path, entry in wanted.items()}
        folder = self.root / name
        if not (os.path.lexists(folder) and is_folder(os.lstat(folder))):
            return
        # Without its record and lock, no file in the folder is proven to be ours.
        old = Lock({})
        with suppress(CheckFailed):
            old = as_installed(folder, read_installed(folder).lock)
        added = added_files(folder, old)
        caches = [path for path in added if is_cache(path)]
        inventory.owned |= {f"{name}/{path}": entry for path, entry in old.files.items()}
        inventory.folders += [name, *(f"{name}/{path}" for path in (".agentpack", *folders_owned(old, caches)))]
        if is_unloading:
            inventory.folders += [f"{name}/{above}" for path in added for above in parents(path)]
        inventory.disposable += [f"{name}/{path}" for path in (*caches, *OWN_FILES)]
        kept = sorted(set(added).difference(wanted, caches))
        if release is not None or is_unloading:
            inventory.strays += [f"{name}/{path}" for path in kept if not _DEPENDENCIES.fullmatch(path)]
            kept = [path for path in kept if _DEPENDENCIES.fullmatch(path)]
        if release is None and kept:
            inventory.left_behind.append(name)
        if kept:
            message = f"kept {counted(len(kept), 'file')} that nobody signed: {', '.join(kept[:_MOST_NAMED])}"
            inventory.findings.append(warning("files-kept", message, path=shown(name), hint="delete what is not yours"))


@contextmanager
def opened_store(scope: Scope, *, is_writable: bool) -> Iterator[Store]:
    """Waits for other runs in this scope. Unless it `is_writable`, nothing is made or finished."""
    with folder_lock(scope.root):
        store = Store(scope.store, is_writable=is_writable)
        if not is_writable:
            yield store
            return
        made = [folder for folder in (store.root, *store.root.parents) if not folder.exists()]
        with making_folder(store.root):
            try:
                store.open()
                yield store
            finally:
                store.close()
        for folder in made:
            with suppress(OSError):
                folder.rmdir()


def shown(path: str) -> str:
    """From the scope's root."""
    return f"{STORE_PATH}/{path}"


def _is_package_path(path: str) -> bool:
    name, _, inner = path.partition("/")
    return not name.startswith(".") and is_release_path(inner)


def _hide_from_git(folder: Path) -> None:
    if folder.is_dir() and not os.path.lexists(folder / ".gitignore"):
        write_file(folder / ".gitignore", _IGNORE_ALL)


def _kept_from_git(backups: Backups) -> list[Finding]:
    """Returns where each file went."""
    for folder in {folder for _, folder in backups.saved}:
        write_file(folder / ".gitignore", _IGNORE_ALL)
    return [
        warning("conflict", f"this was not the release's; yours is in {folder}", path=shown(path))
        for path, folder in sorted(backups.saved)
    ]
