"""Where a tarball's files go while they are checked: a few into a spool, or all into a folder."""

import os
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, field
from itertools import islice
from pathlib import Path
from typing import IO, Protocol

from agentpack.bundle.link_copies import can_make_links, copies_for
from agentpack.bundle.lock import Entry, Lock
from agentpack.core import limits, system
from agentpack.core.errors import CheckFailed, StorageError
from agentpack.core.paths import for_disk
from agentpack.core.reading import read_limited, read_range
from agentpack.core.text import human_size
from agentpack.core.tree import HEAD_BYTES, Tree
from agentpack.manifests.formats import INPUTS

_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
_REPORT_BUDGET = 256 * limits.MIB
_CONFIG_SUFFIXES = (".json", ".jsonc", ".toml", ".yaml", ".yml", "SKILL.md")


class Sink(Protocol):
    def prepare(self, lock: Lock, tree: Tree) -> None:
        """Called once the lock's paths and links are known to be safe."""

    def take(self, path: str, entry: Entry, chunks: Iterator[bytes]) -> None:
        """May leave `chunks` unread. What it takes counts for nothing until the whole check has passed."""

    def read(self, path: str) -> bytes: ...

    def read_head(self, path: str) -> bytes: ...


@dataclass
class Spool:
    """Keeps the manifest and the descriptor; `for_report` also keeps what a report or a diff may want."""

    _file: IO[bytes]
    _: KW_ONLY
    for_report: bool = False
    _wanted: set[str] = field(default_factory=set)
    # Each kept file's offset and size.
    _places: dict[str, tuple[int, int]] = field(default_factory=dict)
    _heads: dict[str, bytes] = field(default_factory=dict)

    def prepare(self, lock: Lock, tree: Tree) -> None:
        largest = limits.DOCUMENT_BYTES.value
        small = {path: entry.size for path, entry in lock.files.items() if entry.size <= largest}
        self._wanted = {real for name in INPUTS if (real := tree.resolve(name)) in small}
        budget = _REPORT_BUDGET if self.for_report else -1
        by_worth = sorted(small, key=lambda p: (p.startswith("knowledge/"), not p.endswith(_CONFIG_SUFFIXES), small[p]))
        for path in by_worth:
            if small[path] <= budget:
                budget -= small[path]
                self._wanted.add(path)

    def take(self, path: str, entry: Entry, chunks: Iterator[bytes]) -> None:
        if path in self._wanted:
            self._places[path] = (self._file.tell(), entry.size)
            for chunk in chunks:
                self._file.write(chunk)
        elif self.for_report:
            self._heads[path] = b"".join(islice(chunks, HEAD_BYTES))[:HEAD_BYTES]

    def read_head(self, path: str) -> bytes:
        if path in self._heads:
            return self._heads[path]
        self._file.seek(self._places[path][0])
        return self._file.read(min(HEAD_BYTES, self._places[path][1]))

    def read(self, path: str) -> bytes:
        if path not in self._places:
            raise CheckFailed.of("limit-exceeded", "the release is too large for this file to be read", path=path)
        offset, size = self._places[path]
        self._file.seek(offset)
        return self._file.read(size)


class Extractor:
    """Writes into an empty folder. No path in a lock lies beneath a link, so nothing is written through one."""

    def __init__(self, folder: Path, *, may_copy: bool = True) -> None:
        self._folder = folder
        self._prefix = os.path.join(folder, "")
        self._may_copy = may_copy
        self._made = {""}
        self._heads: dict[str, bytes] = {}
        self._links_to_folders: set[str] = set()
        # Where links cannot be made: each regular file -> the copies of it that stand in for them.
        self._copies: dict[str, list[str]] = {}

    def prepare(self, lock: Lock, tree: Tree) -> None:
        size = lock.total_size
        self._links_to_folders = {link for link in lock.links if tree.is_folder(link)}
        if lock.links and self._may_copy and not can_make_links(self._folder):
            for copy, original in copies_for(tree, lock.links).items():
                self._copies.setdefault(original, []).append(copy)
                size += lock.files[original].size
            limits.UNPACKED_BYTES.check(size)
        require_space(self._folder, size)

    def take(self, path: str, entry: Entry, chunks: Iterator[bytes]) -> None:
        if system.IS_WINDOWS and system.is_bad_on_windows(path):
            message = "Windows cannot hold a file of this name, or would take it for another"
            raise CheckFailed.of("path-unsafe", message, path=path, hint="ask the publisher to rename it")
        if entry.link is None:
            self._take_file(path, entry, chunks)
        elif not self._copies:
            text = os.fsdecode(entry.link.encode())
            system.make_link(self._place_for(path), text, to_folder=path in self._links_to_folders)

    def _take_file(self, path: str, entry: Entry, chunks: Iterable[bytes]) -> None:
        self._write(path, entry, chunks)
        for copy in self._copies.get(path, ()):
            self._write(copy, entry, read_range(self._prefix + for_disk(path)))

    def _place_for(self, path: str) -> str:
        target = self._prefix + for_disk(path)
        if (parent := path.rpartition("/")[0]) not in self._made:
            os.makedirs(os.path.dirname(target), exist_ok=True)
            self._made.add(parent)
        return target

    def _write(self, path: str, entry: Entry, chunks: Iterable[bytes]) -> None:
        target = self._place_for(path)
        mode = 0o755 if entry.executable else 0o644
        head = b""
        # Without a file object, which costs more than writing a small file does.
        descriptor = os.open(target, _NEW_FILE, mode)
        try:
            for chunk in chunks:
                head += chunk[: HEAD_BYTES - len(head)]
                while chunk:
                    chunk = chunk[os.write(descriptor, chunk) :]
        finally:
            os.close(descriptor)
        self._heads[path] = head

    def read(self, path: str) -> bytes:
        return read_limited(self._prefix + for_disk(path))

    def read_head(self, path: str) -> bytes:
        return self._heads[path]


def require_space(folder: Path, size: int) -> None:
    free = shutil.disk_usage(folder).free
    if size > free:
        message = f"the release needs {human_size(size)}, but only {human_size(free)} is free"
        raise StorageError.of("disk-error", message, path=str(folder), hint="free some space, or use another disk")
