"""Keeps what the user edited, before `--backup-conflicts` replaces it."""

import os
import shutil
from functools import cached_property
from itertools import count
from pathlib import Path

from agentpack.core.about import STATE_FOLDER, STORE_PATH
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import Finding, warning
from agentpack.core.paths import on_disk
from agentpack.packages.places import Places, diverted

WORK_PATH = f"{STORE_PATH}/{STATE_FOLDER}"


class SavedEdits:
    def __init__(self, places: Places) -> None:
        self._places = places
        self.findings: list[Finding] = []

    def save(self, path: str, real: Path) -> None:
        # Under another name, a saved .gitignore cannot undo the folder's own.
        saved = on_disk(self._folder, "gitignore" if path == ".gitignore" else path)
        saved.parent.mkdir(parents=True, exist_ok=True)
        if real.is_dir():
            shutil.copytree(real, saved, symlinks=True)
        else:
            shutil.copy2(real, saved)
        message = f"your edited version was saved as {self._places.shown(saved)}"
        self.findings.append(warning("install-edited", message, path=path))

    @cached_property
    def _folder(self) -> Path:
        if self._places.is_diverted(WORK_PATH):
            raise CheckFailed(diverted(WORK_PATH))
        names = (self._places.locate(WORK_PATH) / f"backup-{number}" for number in count(1))
        folder = next(name for name in names if not os.path.lexists(name))
        # Settings may hold secrets, and a backup outlives the project's .gitignore block.
        folder.mkdir(0o700, parents=True)
        (folder / ".gitignore").write_bytes(b"*\n")
        return folder
