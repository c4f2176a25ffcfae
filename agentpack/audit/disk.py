"""Other people's folders, read within bounds. What cannot be read is noted, and stops nothing else."""

import json
import os
import stat
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from agentpack.core import limits
from agentpack.core.documents import Document, read_document
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import Finding
from agentpack.core.jsondata import JsonObject, as_object
from agentpack.core.reading import read_limited
from agentpack.packages.scope import Scope

# No part lies in these, and they can be huge.
SKIPPED_FOLDERS = frozenset((".git", "node_modules", ".venv", "__pycache__"))


class Gap(NamedTuple):
    """Something that the audit could not read."""

    path: str
    reason: str
    line: int | None = None
    # Whether a tool may load something from it all the same.
    could_grant: bool = True


def real_path(path: Path) -> Path:
    return Path(os.path.realpath(path))


@dataclass
class Disk:
    home: Path
    # Paths in it are shown from there.
    project: Path | None
    # The home folder and every project. None of them is ever searched whole.
    roots: Sequence[Path]
    gaps: list[Gap] = field(default_factory=list)
    _listings: dict[Path, list[str]] = field(default_factory=dict)

    def shown(self, path: Path) -> str:
        if self.project is not None and path.is_relative_to(self.project) and not self._is_in_inner_home(path):
            return path.relative_to(self.project).as_posix()
        return f"~/{path.relative_to(self.home).as_posix()}" if path.is_relative_to(self.home) else path.as_posix()

    def note(self, path: Path, reason: str, line: int | None = None, *, could_grant: bool = True) -> None:
        self.gaps.append(Gap(self.shown(path), reason, line, could_grant))

    def note_finding(self, path: Path, finding: Finding, *, could_grant: bool = True) -> None:
        # A parser's message may quote the file.
        reason = finding.message if finding.code in ("limit-exceeded", "not-a-file") else "its syntax is wrong"
        self.note(path, reason, finding.line, could_grant=could_grant)

    @contextmanager
    def noting(self, path: Path, *, could_grant: bool = True) -> Iterator[None]:
        try:
            yield
        except CheckFailed as failure:
            self.note_finding(path, failure.findings[0], could_grant=could_grant)
        except OSError as cause:
            self.note(path, cause.strerror or "the disk failed", could_grant=could_grant)
        except (ValueError, RecursionError):
            self.note(path, "its name or its syntax is wrong", could_grant=could_grant)

    def is_file(self, path: Path) -> bool:
        mode = self._mode_of(path)
        if mode and not stat.S_ISREG(mode):
            self.note(path, "this is not a regular file")
        return stat.S_ISREG(mode)

    def is_folder(self, path: Path) -> bool:
        return stat.S_ISDIR(self._mode_of(path))

    def subfolders(self, folder: Path) -> list[Path]:
        return [child for child in self._children(folder) if self.is_folder(child)]

    def files_in(self, folder: Path) -> list[str]:
        """At any depth, links followed."""
        if folder not in self._listings:
            self._listings[folder] = sorted(self._walk(folder))
        return self._listings[folder]

    def document(self, path: Path) -> Document | None:
        if not self.is_file(path):
            return None
        with self.noting(path):
            content = read_limited(path, limits.LOCK_BYTES)
            try:
                return read_document(path.name, content)
            except CheckFailed as failure:
                if failure.findings[0].code != "limit-exceeded" or path.suffix != ".json":
                    raise
            # A tool's history makes such a file too large to keep a line for each value.
            return Document(path.name, json.loads(content))
        return None

    def _walk(self, top: Path) -> Iterator[str]:
        entries_left = limits.AUDITED_FILES.value
        pending: deque[tuple[Path, tuple[Path, ...]]] = deque([(top, ())])
        while pending:
            folder, above = pending.popleft()
            real = real_path(folder)
            if real in above:
                continue
            holds_a_root = any(root.is_relative_to(real) for root in self.roots)
            if holds_a_root:
                self.note(folder, "it leads to the whole project or home folder, whose subfolders are not searched")
            for child in self._children(folder):
                entries_left -= 1
                if entries_left < 0:
                    self.note(top, f"it holds more files than {limits.AUDITED_FILES.setting} allows")
                    return
                if not self.is_folder(child):
                    yield from [child.relative_to(top).as_posix()] if self.is_file(child) else []
                elif not holds_a_root:
                    pending.append((child, (*above, real)))

    def _children(self, folder: Path) -> list[Path]:
        if self.is_folder(folder):
            with self.noting(folder):
                return [folder / name for name in sorted(os.listdir(folder)) if name not in SKIPPED_FOLDERS]
        return []

    def _mode_of(self, path: Path) -> int:
        """0 if nothing is there."""
        try:
            return path.stat().st_mode
        except PermissionError:
            self.note(path, "Permission denied")
        except (OSError, ValueError):
            if os.path.islink(path):
                self.note(path, "this link leads nowhere, or in a circle", could_grant=False)
        return 0

    def _is_in_inner_home(self, path: Path) -> bool:
        return self.project is not None and self.home.is_relative_to(self.project) and path.is_relative_to(self.home)


@dataclass(frozen=True, eq=False)
class ScopeLookup:
    """What a tool's module may ask about a project or the user's home."""

    scope: Scope
    disk: Disk

    @property
    def root(self) -> Path:
        return self.scope.root

    def settings(self, path: str) -> JsonObject:
        document = self.disk.document(self.scope.path_of(path))
        return {} if document is None else as_object(document.data)

    def folders(self, pattern: str) -> list[Path]:
        top, *levels = pattern.split("/*")
        found = [self.scope.path_of(top)]
        for _ in levels:
            found = [inner for folder in found for inner in self.disk.subfolders(folder)]
        return found
