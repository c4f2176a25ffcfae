"""`.agentpack/installing`: the staged files and the journal, inside the folder that they change.

The journal is the point of no return. Before it is written, nothing outside the work folder has changed. After it,
the plan is finished: by this run, or else by the next one.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from agentpack.core import limits
from agentpack.core.about import STATE_FOLDER
from agentpack.core.atomic import write_atomically
from agentpack.core.errors import CheckFailed, raise_on_errors
from agentpack.core.findings import info
from agentpack.core.reading import read_limited
from agentpack.installer.apply import Application
from agentpack.installer.backups import Backups
from agentpack.installer.directory import Directory
from agentpack.installer.journal import decode_journal, encode_journal
from agentpack.installer.listing import delete_tree
from agentpack.installer.plan import WORK_PATH, Plan
from agentpack.installer.survey import Survey

_STAGING, _ASIDE, _JOURNAL = "staging", "aside", "journal.json"
FINISHED_FIRST = info("upgrade-interrupted", "an earlier run stopped half-way, and was finished first")


class WorkFolder(NamedTuple):
    """The caller holds a lock on `root`, and calls `recover` before it looks at what is installed."""

    root: Path

    @property
    def path(self) -> Path:
        """Other temporary files may go here too."""
        return self.root / WORK_PATH

    @property
    def staging(self) -> Path:
        """The caller puts each file that the plan writes here, under its path."""
        return self.path / _STAGING

    @property
    def has_journal(self) -> bool:
        return os.path.lexists(self.path / _JOURNAL)

    def recover(self, backups: Backups, may_write: Callable[[str], bool]) -> bool:
        """Clear up after a killed run. Returns whether it had begun a plan, which is now finished.

        `may_write` says which paths the caller could have planned to write.
        """
        with Directory.open(self.root) as root:
            work = root.find(WORK_PATH)
        if work is None:
            return False
        work.close()
        has_journal = self.has_journal
        plan = self._read_journal(may_write) if has_journal else Plan()
        self._finish(plan, backups)
        self._delete()
        return has_journal

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Makes the folder. It is gone again afterwards, unless a plan was begun and not finished."""
        with Directory.open(self.root) as root, root.make_folders(STATE_FOLDER) as state:
            state.make_folder(self.path.name, 0o700)
        try:
            self.staging.mkdir()
            yield
        finally:
            if not self.has_journal:
                self._delete()

    def apply(self, plan: Plan, backups: Backups) -> None:
        """Raises the plan's refusals, if it has any, before any change."""
        raise_on_errors(plan.refusals)
        journal = encode_journal(plan)
        limits.LOCK_BYTES.check(len(journal), str(self.path / _JOURNAL))
        write_atomically(self.path / _JOURNAL, journal)
        self._finish(plan, backups)

    def _read_journal(self, may_write: Callable[[str], bool]) -> Plan:
        try:
            plan = decode_journal(read_limited(self.path / _JOURNAL, limits.LOCK_BYTES), may_write)
            self._require_current(plan)
            return plan
        except ValueError as cause:
            message = f"an earlier run stopped half-way, and its journal cannot be used: {cause}"
            hint = "move this folder elsewhere, as it may hold a file of yours, and run the command again"
            raise CheckFailed.of("upgrade-interrupted", message, path=str(self.path), hint=hint) from None

    def _require_current(self, plan: Plan) -> None:
        with Directory.open(self.root) as root, closing(Survey(root)) as survey:
            for path, digests in plan.witnesses.items():
                entry = survey.entry_at(path)
                if entry is not None and entry.digest not in digests:
                    raise ValueError("something else has been installed here since")

    def _finish(self, plan: Plan, backups: Backups) -> None:
        with (
            Directory.open(self.root) as root,
            root.make_folders(WORK_PATH) as work,
            work.make_folders(_STAGING) as staging,
            work.make_folders(_ASIDE) as aside,
        ):
            Application(plan, root, staging, aside, backups).run()
            if work.status(_JOURNAL) is not None:
                work.unlink(_JOURNAL)

    def _delete(self) -> None:
        with Directory.open(self.root) as root:
            delete_tree(root, WORK_PATH)
            root.remove_if_empty(STATE_FOLDER)
