"""A folder that holds one release, with its record, lock and signatures, and whatever its user has added."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from agentpack.authority.diff import Diff, compare
from agentpack.authority.snapshot import Snapshot, Verdict, nothing_like
from agentpack.bundle.contents import Contents
from agentpack.bundle.folder import is_unpacked
from agentpack.bundle.lock import Lock
from agentpack.core import system
from agentpack.core.about import RECORD_PATH, STATE_FOLDER, TEMP_PREFIX
from agentpack.core.atomic import folder_lock, making_folder
from agentpack.core.digests import digest_of, hex_of
from agentpack.core.errors import AgentpackError, CheckFailed, raise_on_errors
from agentpack.core.findings import Finding, info, warning
from agentpack.core.text import counted
from agentpack.core.tree import Tree
from agentpack.installer.backups import Backups
from agentpack.installer.directory import Directory
from agentpack.installer.gate import Consent, Predecessor, Review, check_authority, check_succession
from agentpack.installer.listing import delete_tree
from agentpack.installer.plan import Plan
from agentpack.installer.stock import Stock, is_release_path, read_installed, stage_own_files
from agentpack.installer.work_folder import FINISHED_FIRST, WorkFolder
from agentpack.sources.opening import approver_names, signatures_of, upgrade_level
from agentpack.trust.verification import Intact

# A new volume is not quite empty.
_MADE_BY_MKFS = "lost+found"


@dataclass(frozen=True)
class NewFolder:
    """A destination that does not exist yet. It appears whole, by one rename."""

    destination: Path
    scratch: Path
    staging: Path

    def install(self, new: Intact, consent: Consent) -> list[Finding]:
        findings = raise_on_errors(_check_first_install(new, consent))
        stage_own_files(self.staging, new.contents, signatures_of(new))
        system.patiently(self.staging.rename, self.destination)
        return list(findings)


@dataclass(frozen=True)
class ExistingFolder:
    """An empty folder, or one that holds a release. It is changed in place."""

    work: WorkFolder
    # What finishing a killed run had to say.
    recovery: Sequence[Finding]

    @property
    def scratch(self) -> Path:
        return self.work.path

    @property
    def staging(self) -> Path:
        return self.work.staging

    def install(self, new: Intact, consent: Consent) -> list[Finding]:
        root = self.work.root
        records = [digest_of(new.contents.record.content)]
        if is_unpacked(root):
            old = read_installed(root)
            old_lock, findings = old.lock, _check_upgrade(old, new, consent)
            records.append(digest_of(old.record.content))
        else:
            old_lock, findings = Lock({}), _check_first_install(new, consent)

        stage_own_files(self.staging, new.contents, signatures_of(new))
        stock = Stock(root)
        stock.want("", self.staging, new.contents.lock)
        added = stock.take("", old_lock)
        plan = stock.plan(back_up_conflicts=consent.backup_conflicts)
        raise_on_errors([*findings, *plan.refusals])

        backups = Backups.beside(root)
        self.work.apply(plan._replace(witnesses={RECORD_PATH: tuple(records)}), backups)
        findings += _backup_warnings(backups, plan)
        kept = set(added).difference(stock.wanted, plan.remove, plan.back_up)
        if kept:
            findings.append(info("files-kept", f"kept {counted(len(kept), 'file')} that the release does not hold"))
        return [*self.recovery, *findings]


@contextmanager
def installing(path: Path) -> Iterator[NewFolder | ExistingFolder]:
    """Waits its turn and clears up after a killed run. Extract the release into `staging`, then call `install`."""
    destination = path.resolve()
    with making_folder(destination.parent), ExitStack() as stack:
        # The parent stands in for a folder that is missing. One that cannot be read is not ours to fill anyway.
        for parent in destination.parents[:1]:
            with suppress(PermissionError):
                stack.enter_context(folder_lock(parent))
        scratch = _scratch_beside(destination)
        _delete_scratch(scratch)
        if os.path.lexists(destination):
            yield stack.enter_context(_existing_folder(destination, path))
        else:
            scratch.mkdir(mode=0o700)
            stack.callback(_delete_scratch, scratch)
            staging = scratch / "staging"
            staging.mkdir()
            yield NewFolder(destination, scratch, staging)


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
            with work.opened():
                yield ExistingFolder(work, recovery)
        except AgentpackError as failure:
            failure.findings += tuple(recovery)
            raise


def _recover(work: WorkFolder) -> list[Finding]:
    """A run writes its journal only after every check. So it is finished, and this run is held to its release."""
    backups = Backups.beside(work.root)
    findings = [FINISHED_FIRST] if work.recover(backups, is_release_path) else []
    return findings + _backup_warnings(backups, Plan())


def _check_first_install(new: Intact, consent: Consent) -> list[Finding]:
    """Whoever names a release and an empty folder wants all of it. Only a cue is worth stopping for."""
    after = _snapshot(new.contents)
    before = nothing_like(after)
    cued = tuple(change for change in compare(before, after).changes if change.cues)
    return check_authority([Review("", before, after, Diff(cued, {}, ()), approvers=approver_names(new))], consent)


def _check_upgrade(old: Contents, new: Intact, consent: Consent) -> list[Finding]:
    installed = old.record.facts.application
    predecessor = Predecessor(
        application=installed,
        state="installed",
        described=f"this folder holds {installed}",
        other_application_hint="unpack into another folder",
        downgrade_hint="pass --allow-downgrade",
    )
    offered = new.contents.record.facts.application
    findings = check_succession(predecessor, offered, allow_downgrade=consent.allow_downgrade)
    before, after = _snapshot(_readable_again(old, new.contents)), _snapshot(new.contents)
    review = Review("", before, after, compare(before, after), upgrade_level(new), approver_names(new))
    return findings + check_authority([review], consent)


def _snapshot(contents: Contents) -> Snapshot:
    return Snapshot(Verdict(False), contents.record, contents=contents)


def _readable_again(old: Contents, new: Contents) -> Contents:
    """A file that the two releases share is read from the new one, whatever the operator has done to their copy."""

    def holder(path: str) -> Tree:
        return new.tree if old.lock.files[path] == new.lock.files.get(path) else old.tree

    tree = Tree(
        old.tree.files, old.tree.links, lambda path: holder(path).read(path), lambda path: holder(path).head(path)
    )
    return old._replace(tree=tree)


def _holds_only_state(folder: Path) -> bool:
    return set(os.listdir(folder)) <= {STATE_FOLDER, _MADE_BY_MKFS}


def _is_empty(folder: Path) -> bool:
    state = folder / STATE_FOLDER
    return _holds_only_state(folder) and not (state.exists() and os.listdir(state))


def _scratch_beside(destination: Path) -> Path:
    """The same for each run, so that the next one finds it."""
    name_digest = hex_of(digest_of(os.fsencode(destination.name)))
    return destination.parent / f"{TEMP_PREFIX}install-{name_digest[:16]}"


def _delete_scratch(scratch: Path) -> None:
    if os.path.lexists(scratch):
        with Directory.open(scratch.parent) as parent:
            delete_tree(parent, scratch.name)


def _backup_warnings(backups: Backups, plan: Plan) -> list[Finding]:
    unplanned = "this was in the way of the upgrade, and is not the release's"
    return [
        warning("conflict", f"{plan.back_up.get(path, unplanned)}; yours is in {folder}", path=path)
        for path, folder in sorted(backups.saved)
    ]
