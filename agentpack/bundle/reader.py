"""Reads a tarball and holds it to its lock, byte for byte."""

import hashlib
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from agentpack.bundle import tar
from agentpack.bundle.drift import changed, drift
from agentpack.bundle.lock import Entry, Lock
from agentpack.bundle.sinks import Sink
from agentpack.bundle.stream import ByteStream, PinnedFile, after_the_end, inflate, read_ahead
from agentpack.core import limits
from agentpack.core.about import LOCK_PATH, RECORD_PATH
from agentpack.core.digests import spell
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import Finding, error
from agentpack.core.paths import path_problem
from agentpack.core.reading import CHUNK, digest_chunks, hashing, read_range
from agentpack.core.tree import Tree

# Other tar writers fill the last record of 20 blocks with zeros.
_MOST_END_BYTES = len(tar.END) + 20 * tar.BLOCK
# Once a tarball is known to be wrong, only this much more is read to say how.
_DIAGNOSIS_BYTES = 256 * limits.MIB
_DIAGNOSIS_FINDINGS = 1000


class Tarball:
    """Call `read_record`, `read_lock` and `compare` in that order."""

    def __init__(self, file: PinnedFile, sink: Sink, name: str) -> None:
        self.file = file
        self.name = name
        self._sink = sink
        self._pieces = inflate(self.file.chunks(), self.name)
        if file.size > CHUNK:
            self._pieces = read_ahead(self._pieces)
        self._stream = ByteStream(self._pieces, self.name)
        self._prefix = ""

    def close(self) -> None:
        self._pieces.close()

    def read_record(self) -> bytes:
        self._prefix, content = _read_head(self._stream, self.name, None, RECORD_PATH, limits.RECORD_BYTES)
        return content

    def read_lock(self, app_id: str, limit: limits.Limit) -> bytes:
        if self._prefix != f"{app_id}/":
            raise tar.invalid_entry(self._prefix, f'a top folder that is not the application id, "{app_id}"')
        return _read_head(self._stream, self.name, self._prefix, LOCK_PATH, limit)[1]

    def read_file(self, path: str) -> bytes:
        return self._sink.read(path)

    def read_head(self, path: str) -> bytes:
        return self._sink.read_head(path)

    def compare(self, lock: Lock, tree: Tree) -> list[Finding]:
        self._sink.prepare(lock, tree)
        stream = self._stream
        findings: list[Finding] = []
        for index, (path, entry) in enumerate(lock.files.items()):
            header = tar.header(self._prefix + path, entry.size, entry.executable, entry.link)
            if stream.peek(len(header)) != header:
                return findings + self._diagnose(lock, index)
            stream.read(len(header))
            hasher = hashlib.sha256()
            chunks = hashing(stream.chunks(entry.size), hasher)
            self._sink.take(path, entry, chunks)
            deque(chunks, maxlen=0)
            if entry.link is None and spell(hasher) != entry.digest:
                findings.append(changed(path, entry, entry._replace(digest=spell(hasher))))
            _skip_padding(stream, path, entry.size)
        if any(stream.peek(tar.BLOCK)):
            return findings + self._diagnose(lock, len(lock.files))
        end = stream.read(len(tar.END)) + stream.peek(_MOST_END_BYTES)
        if any(end) or len(end) > _MOST_END_BYTES:
            raise after_the_end(self.name)
        return findings

    def _diagnose(self, lock: Lock, matched: int) -> list[Finding]:
        """The next header is not the lock's next entry. Always returns at least one error."""
        expected = list(lock.files)
        actual = {path: lock.files[path] for path in expected[:matched]}
        findings: list[Finding] = []
        try:
            for path, entry in self._remaining(lock, actual, findings):
                actual[path] = entry
        except CheckFailed as failure:
            findings += failure.findings
            actual = {**lock.files, **actual}  # What was not reached is not known to be missing.
        findings += drift(lock.files, actual)
        where = expected[matched] if matched < len(expected) else self.name
        message = "the archive's order, or this entry's owner, time or mode, is not as the format gives it"
        return findings or [error("entry-invalid", message, path=where, hint="build it with `agentpack build`")]

    def _remaining(self, lock: Lock, seen: dict[str, Entry], findings: list[Finding]) -> Iterator[tuple[str, Entry]]:
        budget = _DIAGNOSIS_BYTES
        while member := tar.read_member(self._stream.read):
            path = member.name.removeprefix(self._prefix)
            if path in seen or path in (RECORD_PATH, LOCK_PATH):
                raise CheckFailed.of("entry-repeated", "the archive holds this path twice", path=path)
            problem = "is outside the application's folder" if path == member.name else path_problem(path)
            if problem:
                raise CheckFailed.of("path-unsafe", f"this entry {problem}", path=member.name[:300])
            if member.link is None and member.mode not in (0o644, 0o755):
                findings.append(error("entry-invalid", f"its mode is {member.mode:o}, not 644 or 755", path=path))
            budget -= member.size + len(member.raw)
            if budget < 0 or len(seen) + len(findings) > len(lock.files) + _DIAGNOSIS_FINDINGS:
                message = f"the archive differs from its lock, here ({member.size:,} bytes) or before"
                raise CheckFailed.of("entry-invalid", message, path=path)
            digest = digest_chunks(self._stream.chunks(member.size))
            self._stream.read(len(tar.padding(member.size)))
            is_file = member.link is None
            yield path, Entry(digest, member.size, bool(member.mode & 0o100)) if is_file else Entry(link=member.link)


def peek_record(path: Path) -> bytes:
    """The record at the start of a tarball, unchecked."""
    stream = ByteStream(inflate(read_range(path), str(path)), str(path))
    return _read_head(stream, str(path), None, RECORD_PATH, limits.RECORD_BYTES)[1]


def _read_head(stream: ByteStream, name: str, prefix: str | None, path: str, limit: limits.Limit) -> tuple[str, bytes]:
    member = tar.read_member(stream.read)
    prefix = prefix or (member.name.partition("/")[0] + "/" if member else "")
    if member is None or member.name != prefix + path:
        message = f"this is not an agentpack bundle: {path} is not where it belongs"
        raise CheckFailed.of("bundle-invalid", message, path=name, hint="make one with `agentpack build`")
    limit.check(member.size, path)
    if member.raw != tar.header(member.name, member.size):
        raise tar.invalid_entry(path, "a header whose owner, time or mode is not as the format gives it")
    content = stream.read(member.size)
    _skip_padding(stream, path, member.size)
    return prefix, content


def _skip_padding(stream: ByteStream, path: str, size: int) -> None:
    padding = tar.padding(size)
    if stream.read(len(padding)) != padding:
        raise tar.invalid_entry(path, "data hidden in the padding after this file")
