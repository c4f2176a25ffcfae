"""One pass over a project's files: hashes each, scans it, and lays it out as tar entries.

This thread reads and hashes, in order. Workers scan and compress, in calls that release the interpreter.
"""

import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

from agentpack.builder import scan
from agentpack.builder.source_file import SourceFile, changed_while_read
from agentpack.bundle import tar
from agentpack.bundle.lock import Entry
from agentpack.core import limits
from agentpack.core.context import Context
from agentpack.core.digests import digest_of, spell
from agentpack.core.documents.encoding import wide_encoding
from agentpack.core.reading import CHUNK, hashing

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@dataclass
class Block:
    """About a mebibyte of the archive: whole entries of small files, or a piece of one large file."""

    group: int
    parts: list[bytes] = field(default_factory=list)
    size: int = 0
    # The offset of each file's content in the block, its path, and the bytes of it to scan.
    offsets: list[int] = field(default_factory=list)
    contents: list[tuple[str, bytes]] = field(default_factory=list)
    # For a large file: the end of the piece before, as a finding may straddle the two.
    overlap: bytes | None = None


class Packer:
    def __init__(self, prefix: str, groups: Sequence[Sequence[SourceFile]], context: Context) -> None:
        self._prefix, self._groups = prefix, groups
        self._meter = context.meter("Packing", sum(file.size for files in groups for file in files))
        self._suspects: set[str] = set()
        self.entries: dict[str, Entry] = {}

    def run(self, encode: Callable[[Block, bytes], _Result]) -> Iterator[tuple[int, _Result]]:
        """Each block's group and encoding, in order. Only a few blocks are in memory at a time."""
        threads = max(limits.THREADS.value, 1)
        return in_order(lambda block: (block.group, self._work(block, encode)), self._blocks(), threads)

    def hits(self) -> list[scan.Hit]:
        """After `run`: reads each suspect file again for exact lines, and proves that it is what was packed."""
        found = scan.scan_names((file.path, file.link) for files in self._groups for file in files)
        for file in (file for files in self._groups for file in files):
            if file.path in self._suspects:
                hasher = hashlib.sha256()
                found += scan.scan_file(file.path, hashing(file.chunks(), hasher))
                if spell(hasher) != self.entries[file.path].digest:
                    raise changed_while_read(file.path)
        return found

    def _blocks(self) -> Iterator[Block]:
        for group, files in enumerate(self._groups):
            block = Block(group)
            for file in files:
                if block.parts and (block.size >= CHUNK or file.size > CHUNK):
                    yield block
                    block = Block(group)
                if file.size > CHUNK:
                    yield from self._pieces(file, group)
                else:
                    self._add(file, block)
            if block.parts:
                yield block

    def _add(self, file: SourceFile, block: Block) -> None:
        header = tar.header(self._prefix + file.path, file.size, file.executable, file.link)
        padding = tar.padding(file.size)
        if file.link is None:
            content = file.read()
            self.entries[file.path] = Entry(digest_of(content), file.size, file.executable)
        else:
            content = b""
            self.entries[file.path] = Entry(link=file.link)
        if wide_encoding(content):
            self._suspects.add(file.path)
        block.offsets.append(block.size + len(header))
        block.contents.append((file.path, content))
        block.parts += (header, content, padding)
        block.size += len(header) + file.size + len(padding)

    def _pieces(self, file: SourceFile, group: int) -> Iterator[Block]:
        hasher, done, overlap = hashlib.sha256(), 0, b""
        for chunk in hashing(file.chunks(), hasher):
            parts = [chunk]
            if not done:
                parts.insert(0, tar.header(self._prefix + file.path, file.size, file.executable))
                if wide_encoding(chunk):
                    self._suspects.add(file.path)
            done += len(chunk)
            if done == file.size:
                parts.append(tar.padding(file.size))
            yield Block(group, parts, contents=[(file.path, chunk)], overlap=overlap)
            overlap = chunk[-scan.OVERLAP :]
        self.entries[file.path] = Entry(spell(hasher), file.size, file.executable)

    def _work(self, block: Block, encode: Callable[[Block, bytes], _Result]) -> _Result:
        data = b"".join(block.parts)
        if block.overlap is None:
            places = scan.markers_by_file(data, block.offsets, [len(content) for _, content in block.contents])
            for index, (path, content) in enumerate(block.contents):
                if scan.is_suspect(path, content, places.get(index, [])):
                    self._suspects.add(path)
        else:
            path, chunk = block.contents[0]
            if scan.is_suspect(path, chunk) or scan.is_suspect(path, block.overlap + chunk[: scan.OVERLAP]):
                self._suspects.add(path)
        result = encode(block, data)
        self._meter.add(sum(len(content) for _, content in block.contents))
        return result


def in_order(work: Callable[[_Item], _Result], items: Iterable[_Item], threads: int) -> Iterator[_Result]:
    """As `Executor.map`, which would take every item at once. This takes only a few ahead of the awaited result."""
    pending: deque[Future[_Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads + 2:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def survey(files: Sequence[SourceFile], context: Context) -> tuple[dict[str, Entry], list[scan.Hit]]:
    """Hash and scan as a build would, and keep no archive."""
    packer = Packer("", [files], context)
    deque(packer.run(lambda _block, _data: None), maxlen=0)
    return packer.entries, packer.hits()
