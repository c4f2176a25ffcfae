"""An unpacked release, held to the lock that it keeps."""

import hashlib
import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agentpack.bundle.drift import changed, drift
from agentpack.bundle.link_copies import as_installed
from agentpack.bundle.lock import Entry, Lock
from agentpack.bundle.sinks import Extractor
from agentpack.core import limits, system
from agentpack.core.about import LOCK_PATH, RECORD_PATH, SIGNATURES_PATH
from agentpack.core.context import Context
from agentpack.core.digests import digest_of, spell
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import Finding, warning
from agentpack.core.paths import from_disk, name_on_disk, on_disk
from agentpack.core.reading import digest_chunks, hashing, read_head, read_limited, read_range
from agentpack.core.text import counted
from agentpack.core.tree import Tree

OWN_FILES = (RECORD_PATH, SIGNATURES_PATH, LOCK_PATH)
_CACHE = re.compile(
    r"(.*/)?(__pycache__/[^/]+\.pyc|\.DS_Store|Thumbs\.db)"
    r"|\.(pytest|mypy|ruff)_cache/(\.gitignore|README\.md|CACHEDIR\.TAG|(v/cache|[0-9.]+)(/[\w@-]+)+(\.(data|meta)\.\w+)?)"
)
# Deeper in, a tool might load a Markdown file as a prompt. So only the one that pytest itself writes is a cache.
_NESTED_CACHE = re.compile(
    r".+/\.(pytest|mypy|ruff)_cache/(\.gitignore|CACHEDIR\.TAG|(v/cache|[0-9.]+)(/[\w@-]+)+(\.(data|meta)\.(json|ff))?)"
)
_PYTEST_README = "/.pytest_cache/README.md"
_PYTEST_README_DIGEST = "sha256:73fd6fccdd802c419a6b2d983d6c3173b7da97558ac4b589edec2dfe443db9ad"
_NOT_READ = Entry("not read")


class Folder:
    """With an `extractor`, comparing also copies the release's files."""

    def __init__(self, path: Path, context: Context, extractor: Extractor | None = None) -> None:
        self.path = path
        self.name = str(path)
        self._context = context
        self._extractor = extractor

    def read_record(self) -> bytes:
        return self._own_file(RECORD_PATH, limits.RECORD_BYTES)

    def read_lock(self, app_id: str, limit: limits.Limit) -> bytes:
        return self._own_file(LOCK_PATH, limit)

    def read_file(self, path: str) -> bytes:
        return read_limited(name_on_disk(self.path, path))

    def read_head(self, path: str) -> bytes:
        return read_head(name_on_disk(self.path, path))

    def compare(self, lock: Lock, tree: Tree) -> list[Finding]:
        expected = as_installed(self.path, lock)
        meter, actual = self._context.meter("Checking", expected.total_size), {}
        for path, item in list_folder(self.path):
            actual[path] = read_entry(item, expected.files.get(path))
            meter.add(actual[path].size)
        caches = sorted(
            path
            for path in actual
            if path not in expected.files and is_cache_in(self.path, path) and not actual[path].link
        )
        for path in caches:
            del actual[path]
        findings = list(drift(expected.files, actual))
        if self._extractor is not None and not findings:
            self._extractor.prepare(lock, tree)
            _copy_release(self.path, lock, self._extractor)
        if caches:
            message = f"{counted(len(caches), 'cache file')} not in the release: {', '.join(caches[:5])}"
            findings.append(
                warning(
                    "cache-files",
                    message,
                    hint="they were not checked, and Python may load bytecode: delete them to be sure",
                )
            )
        return findings

    def _own_file(self, path: str, limit: limits.Limit) -> bytes:
        if not (self.path / path).exists():
            message = f"this folder is not an unpacked release: it has no {path}"
            raise CheckFailed.of("bundle-invalid", message, path=self.name, hint="make one with `agentpack unpack`")
        return read_limited(self.path / path, limit)


def _copy_release(folder: Path, lock: Lock, extractor: Extractor) -> None:
    """Hashes each file again as it is copied, in case it changed after it was checked."""
    for path, entry in lock.files.items():
        hasher = hashlib.sha256()
        extractor.take(path, entry, hashing(read_range(on_disk(folder, path), 0, entry.size), hasher))
        if entry.link is None and spell(hasher) != entry.digest:
            raise CheckFailed(changed(path, entry, entry._replace(digest=spell(hasher))))


def is_unpacked(folder: Path) -> bool:
    return (folder / RECORD_PATH).is_file()


def is_cache(path: str, digest: str | None = None) -> bool:
    if path.endswith(_PYTEST_README):
        return digest == _PYTEST_README_DIGEST
    return bool(_CACHE.fullmatch(path) or _NESTED_CACHE.fullmatch(path))


def is_cache_in(folder: Path, path: str) -> bool:
    """As `is_cache`, and reads the file if that depends on its content."""
    with suppress(CheckFailed, OSError):
        if path.endswith(_PYTEST_README):
            return is_cache(path, digest_of(read_limited(name_on_disk(folder, path))))
    return is_cache(path)


def read_entry(item: os.DirEntry[str], locked: Entry | None) -> Entry:
    """What is there now. Only a file that could be `locked` is hashed."""
    status = system.status_of(item)
    if system.is_link(status):
        return Entry(link=from_disk(system.read_link(item.path)))
    is_plain_file = stat.S_ISREG(status.st_mode) and not status.st_mode & (stat.S_ISUID | stat.S_ISGID)
    if locked is None or not is_plain_file or status.st_size != locked.size:
        return _NOT_READ
    executable = locked.executable if system.IS_WINDOWS else bool(status.st_mode & stat.S_IXUSR)
    return Entry(digest_chunks(read_range(Path(item.path))), status.st_size, executable)


def list_folder(folder: Path) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Everything but folders and agentpack's own files. Links are not followed."""
    pending = [(os.fspath(folder), "")]
    while pending:
        disk_path, prefix = pending.pop()
        with os.scandir(disk_path) as listing:
            items = {item.name: item for item in listing}
        for name, item in items.items():
            path = prefix + from_disk(system.composed_name(disk_path, name, items))
            if system.is_real_folder(item):
                pending.append((item.path, f"{path}/"))
            elif path not in OWN_FILES:
                yield path, item
