"""`.agents/packages`: each release, unchanged, in a folder of its own. One plan and one journal cover them all."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from agentpack.bundle.facts import Facts
from agentpack.bundle.folder import Folder, is_cache_in, is_unpacked
from agentpack.bundle.lock import Lock
from agentpack.bundle.record import parse_record
from agentpack.core import system
from agentpack.core.about import STATE_FOLDER, STORE_PATH
from agentpack.core.atomic import folder_lock, making_folder
from agentpack.core.context import Context
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import Finding, error, warning
from agentpack.core.paths import parents
from agentpack.core.text import counted
from agentpack.installer.backups import IGNORE_ALL, Backups
from agentpack.installer.plan import Plan, conflict
from agentpack.installer.replacement import is_real_folder, write_file
from agentpack.installer.stock import Stock, is_release_path, read_installed, stage_own_files, under
from agentpack.installer.work_folder import FINISHED_FIRST, WorkFolder
from agentpack.sources.opening import signatures_of
from agentpack.trust.verification import Intact

_MOST_NAMED = 5
# What a package's own server may install when it first starts.
_DEPENDENCIES = re.compile(r"(.*/)?(node_modules|\.venv)/.*", re.DOTALL)
_UNSIGNED = "this file was added to the package, and an agent tool could load it although nobody signed it"


@dataclass
class StorePlan:
    # Packages that have no folder yet. Each appears whole, by one rename.
    new: list[str]
    plan: Plan = field(default_factory=Plan)
    findings: list[Finding] = field(default_factory=list)
    # Files that were added to a package, and go to a backup.
    strays: list[str] = field(default_factory=list)
    # Packages that go, but leave files of the user's in their folders.
    left_behind: list[str] = field(default_factory=list)


@dataclass
class Store:
    root: Path
    is_writable: bool
    # What finishing a killed run had to say.
    findings: list[Finding] = field(default_factory=list)
    _closing: ExitStack = field(default_factory=ExitStack)
    # The staged folders that have their record, lock and signatures.
    _completed: set[str] = field(default_factory=set)

    @property
    def work(self) -> WorkFolder:
        return WorkFolder(self.root)

    def folder_of(self, name: str) -> Path | None:
        """If it is a real folder that holds a release. Nothing in it is checked yet."""
        folder = self.root / name
        if is_real_folder(folder) and is_unpacked(folder):
            return folder
        return None

    def plugins_of(self, name: str) -> list[str]:
        """The folders that are named as this package's plugins."""
        return sorted(folder.name for folder in self.root.glob(f"{name}+*"))

    def facts_of(self, name: str) -> Facts | None:
        """What the folder's record says. Nothing is checked."""
        with suppress(CheckFailed, OSError):
            if folder := self.folder_of(name):
                return parse_record(Folder(folder, Context()).read_record()).facts
        return None

    def content_digest_of(self, name: str) -> str | None:
        facts = self.facts_of(name)
        return None if facts is None else facts.lock.digest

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
        planned = StorePlan([name for name in staged if not os.path.lexists(self.root / name)])
        stock = Stock(self.root)
        for name in staged.keys() - self._completed:
            stage_own_files(self.work.staging / name, staged[name].contents, signatures_of(staged[name]))
            self._completed.add(name)
        for name in sorted({*staged, *leaving}.difference(planned.new)):
            if name not in ours and not (back_up and self.folder_of(name) is None):
                planned.findings.append(_in_use(name))
                continue
            if name in staged:
                stock.want(name, self.work.staging, staged[name].contents.lock)
            if is_real_folder(self.root / name):
                self._take_stock(name, stock, planned, stays=name in staged, is_unloading=name in unloading)
        plan = stock.plan(back_up_conflicts=True)
        planned.plan = plan._replace(back_up={**plan.back_up, **dict.fromkeys(planned.strays, _UNSIGNED)})
        planned.findings += [replace(finding, path=shown(str(finding.path))) for finding in plan.refusals]
        for path, reason in planned.plan.back_up.items():
            if not back_up and path.partition("/")[0] not in unloading:
                planned.findings.append(conflict(shown(path), reason))
        return planned

    def apply(self, planned: StorePlan) -> list[Finding]:
        """This ends the work in the store."""
        for name in planned.new:
            system.patiently(os.rename, self.work.staging / name, self.root / name)
        backups = Backups.inside(self.root, hides_from_git=True)
        if planned.plan != Plan():
            self.work.apply(planned.plan, backups)
        self.close()
        for name in planned.left_behind:
            _hide_from_git(self.root / name)
        return _backup_warnings(backups)

    def open(self) -> None:
        """Finishes what a killed run began, and makes the staging folder."""
        backups = Backups.inside(self.root, hides_from_git=True)
        if self.work.recover(backups, _is_package_path):
            self.findings.append(FINISHED_FIRST)
        self.findings += _backup_warnings(backups)
        self._closing.enter_context(self.work.opened())

    def close(self) -> None:
        self._closing.close()

    def _take_stock(self, name: str, stock: Stock, planned: StorePlan, *, stays: bool, is_unloading: bool) -> None:
        # Without its record and lock, no file in the folder is proven to be ours.
        lock = Lock({})
        with suppress(CheckFailed):
            lock = read_installed(self.root / name).lock
        added = stock.take(name, lock)
        stock.owned_folders += [name, f"{name}/{STATE_FOLDER}"]
        if is_unloading:
            stock.owned_folders += under(name, {above for path in added for above in parents(path)})
        unwanted = (path for path in added if f"{name}/{path}" not in stock.wanted)
        kept = sorted(path for path in unwanted if not is_cache_in(self.root / name, path))
        if stays or is_unloading:
            planned.strays += under(name, [path for path in kept if not _DEPENDENCIES.fullmatch(path)])
            kept = [path for path in kept if _DEPENDENCIES.fullmatch(path)]
        if not kept:
            return
        if not stays:
            planned.left_behind.append(name)
        message = f"kept {counted(len(kept), 'file')} that nobody signed: {', '.join(kept[:_MOST_NAMED])}"
        planned.findings.append(warning("files-kept", message, path=shown(name), hint="delete what is not yours"))


@contextmanager
def opened_store(root: Path, scope_root: Path, *, is_writable: bool) -> Iterator[Store]:
    """Waits for other runs under `scope_root`. Unless it `is_writable`, nothing is made or finished."""
    with folder_lock(scope_root):
        store = Store(root, is_writable)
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


def _in_use(name: str) -> Finding:
    message = "this is in the way of the package, and agentpack did not install it"
    hint = "move it away; --backup-conflicts does that with what an earlier `remove` left"
    return error("destination-in-use", message, path=shown(name), hint=hint)


def _is_package_path(path: str) -> bool:
    name, _, inner = path.partition("/")
    return not name.startswith(".") and is_release_path(inner)


def _hide_from_git(folder: Path) -> None:
    if folder.is_dir() and not os.path.lexists(folder / ".gitignore"):
        write_file(folder / ".gitignore", IGNORE_ALL)


def _backup_warnings(backups: Backups) -> list[Finding]:
    return [
        warning("conflict", f"this was not the release's; yours is in {folder}", path=shown(path))
        for path, folder in sorted(backups.saved)
    ]
