"""A folder that holds one release, with its record, lock and signatures, and whatever its user has added."""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from agentpack.bundle.contents import Contents
from agentpack.bundle.folder import OWN_FILES, is_cache, is_unpacked
from agentpack.bundle.link_copies import as_installed
from agentpack.bundle.lock import Entry, Lock
from agentpack.bundle.sinks import DeferringExtractor, Extractor
from agentpack.core import system
from agentpack.core.about import LOCK_PATH, RECORD_PATH, SIGNATURES_PATH, STATE_FOLDER
from agentpack.core.atomic import folder_lock, making_folder
from agentpack.core.digests import digest_of
from agentpack.core.errors import AgentpackError, CheckFailed, raise_on_errors
from agentpack.core.findings import Finding, info, warning
from agentpack.core.paths import parents, path_problem
from agentpack.core.text import counted
from agentpack.installer.backups import Backups
from agentpack.installer.directory import Directory
from agentpack.installer.leftovers import settle_swap, temporary_beside
from agentpack.installer.listing import delete_tree, list_beneath
from agentpack.installer.plan import Plan, make_plan
from agentpack.installer.survey import Survey
from agentpack.installer.upgrade_rules import Consent, check_first_install, check_upgrade, read_installed
from agentpack.installer.work_folder import WorkFolder
from agentpack.trust.signature_file import as_file

_CACHE_FOLDER = re.compile(r"(.*/)?__pycache__|\.(pytest|mypy|ruff)_cache(/.*)?")
# A new volume is not quite empty.
_MADE_BY_MKFS = "lost+found"


class NewFolder(NamedTuple):
    """A destination that does not exist yet. It appears whole, by one rename."""

    destination: Path
    scratch: Path
    staging: Path
    sink: Extractor

    def install(self, new: Contents, signatures: Sequence[bytes], consent: Consent) -> list[Finding]:
        findings = raise_on_errors(check_first_install(new, consent))
        stage_own_files(self.staging, new, signatures)
        system.patiently(self.staging.rename, self.destination)
        return list(findings)


class ExistingFolder(NamedTuple):
    """An empty folder, or one that holds a release. It is changed in place."""

    work: WorkFolder
    sink: DeferringExtractor
    # What finishing a killed run had to say.
    recovery: Sequence[Finding]

    @property
    def scratch(self) -> Path:
        return self.work.path

    @property
    def staging(self) -> Path:
        return self.work.staging

    def install(self, new: Contents, signatures: Sequence[bytes], consent: Consent) -> list[Finding]:
        root = self.work.root
        records = [digest_of(new.record.content)]
        if is_unpacked(root):
            old = read_installed(root)
            old_lock, findings = as_installed(root, old.lock), list(check_upgrade(old, new, consent))
            records.append(digest_of(old.record.content))
        else:
            old_lock, findings = Lock({}), list(check_first_install(new, consent))

        stage_own_files(self.staging, new, signatures)
        wanted = {**as_installed(self.staging, new.lock).files, **own_entries(self.staging)}
        added = added_files(root, old_lock)
        caches = [path for path in added if is_cache(path)]
        plan = make_plan(
            root,
            old_lock.files,
            wanted,
            owned_folders=folders_owned(old_lock, caches),
            disposable=[*caches, *OWN_FILES],
            back_up_conflicts=consent.backup_conflicts,
        )
        raise_on_errors([*findings, *plan.refusals])

        self.sink.extract(plan.write)
        backups = Backups.beside(root)
        self.work.apply(plan._replace(witnesses={RECORD_PATH: tuple(records)}), backups)
        findings += _backup_warnings(backups, plan)
        kept = set(added).difference(wanted, plan.remove, plan.back_up)
        if kept:
            findings.append(info("files-kept", f"kept {counted(len(kept), 'file')} that the release does not hold"))
        return [*self.recovery, *findings]


@contextmanager
def installing(path: Path) -> Iterator[NewFolder | ExistingFolder]:
    """Waits its turn and clears up after a killed run. Pass the release's files to `sink`, then call `install`."""
    destination = path.resolve()
    with making_folder(destination.parent), ExitStack() as stack:
        # The parent stands in for a folder that is missing. One that cannot be read is not ours to fill anyway.
        for parent in destination.parents[:1]:
            with suppress(PermissionError):
                stack.enter_context(folder_lock(parent))
        settle_swap(destination)
        scratch = temporary_beside(destination, "install")
        _delete_scratch(scratch)
        if os.path.lexists(destination):
            yield stack.enter_context(_existing_folder(destination, path))
        else:
            scratch.mkdir(mode=0o700)
            stack.callback(_delete_scratch, scratch)
            staging = scratch / "staging"
            staging.mkdir()
            yield NewFolder(destination, scratch, staging, Extractor(staging))


@contextmanager
def _existing_folder(destination: Path, as_given: Path) -> Iterator[ExistingFolder]:
    message = "this exists, and it is not a release that agentpack unpacked"
    in_use = CheckFailed.of("destination-in-use", message, path=str(as_given), hint="use a new or empty folder")
    if not destination.is_dir():
        raise in_use
    # Two containers can share this folder and not its parent.
    with folder_lock(destination):
        work = WorkFolder(destination)
        if not (is_unpacked(destination) or work.has_journal or _holds_only_state(destination)):
            raise in_use
        recovery = _recover(work)
        try:
            if not is_unpacked(destination) and not _is_empty(destination):
                raise in_use
            with work.opened(), tempfile.TemporaryFile(dir=work.path) as spool:
                yield ExistingFolder(work, DeferringExtractor(work.staging, spool), recovery)
        except AgentpackError as failure:
            failure.findings += tuple(recovery)
            raise


def _recover(work: WorkFolder) -> list[Finding]:
    """A run writes its journal only after every check. So it is finished, and this run is held to its release."""
    backups = Backups.beside(work.root)
    findings = []
    if work.recover(backups, is_release_path):
        findings.append(info("upgrade-interrupted", "an earlier run stopped half-way, and was finished first"))
    return findings + _backup_warnings(backups, Plan())


def is_release_path(path: str) -> bool:
    return path in OWN_FILES or path_problem(path) is None


def _holds_only_state(folder: Path) -> bool:
    return set(os.listdir(folder)) <= {STATE_FOLDER, _MADE_BY_MKFS}


def _is_empty(folder: Path) -> bool:
    state = folder / STATE_FOLDER
    return _holds_only_state(folder) and not (state.exists() and os.listdir(state))


def _delete_scratch(scratch: Path) -> None:
    if os.path.lexists(scratch):
        with Directory.open(scratch.parent) as parent:
            delete_tree(parent, scratch.name)


def stage_own_files(staging: Path, new: Contents, signatures: Sequence[bytes]) -> None:
    (staging / STATE_FOLDER).mkdir()
    (staging / RECORD_PATH).write_bytes(new.record.content)
    (staging / LOCK_PATH).write_bytes(new.lock_bytes)
    if signatures:
        (staging / SIGNATURES_PATH).write_bytes(as_file(staging / SIGNATURES_PATH, signatures))


def own_entries(staging: Path) -> dict[str, Entry]:
    with Directory.open(staging) as root, closing(Survey(root)) as survey:
        entries = {path: survey.entry_at(path) for path in OWN_FILES}
    return {path: entry for path, entry in entries.items() if entry is not None}


def added_files(root: Path, lock: Lock) -> list[str]:
    """Not what is on another mount or cannot be read: the upgrade goes around that."""
    with Directory.open(root) as top:
        files = list_beneath(top, skip=STATE_FOLDER).files
    return [path for path in files if path not in lock.files and path != LOCK_PATH]


def folders_owned(lock: Lock, caches: Sequence[str]) -> set[str]:
    of_caches = {folder for path in caches for folder in parents(path) if _CACHE_FOLDER.fullmatch(folder)}
    return of_caches.union(folder for path in lock.files for folder in parents(path))


def _backup_warnings(backups: Backups, plan: Plan) -> list[Finding]:
    unplanned = "this was in the way of the upgrade, and is not the release's"
    return [
        warning("conflict", f"{plan.back_up.get(path, unplanned)}; yours is in {folder}", path=path)
        for path, folder in sorted(backups.saved)
    ]
