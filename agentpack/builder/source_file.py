"""One file of a project, read in a way that notices if it changes."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from agentpack.core import system
from agentpack.core.errors import CheckFailed
from agentpack.core.reading import CHUNK, READ_FLAGS

_FLAGS = READ_FLAGS | getattr(os, "O_NOFOLLOW", 0)
_SIZE_SHIFT = 128


class SourceFile(NamedTuple):
    """A build holds one for every file, so its members are small, or shared with its neighbours."""

    path: str
    # Ends in a separator.
    disk_folder: str
    size: int
    executable: bool
    link: str | None
    # What the walk saw. Writing to the file, or replacing it, changes this.
    stamp: int
    # For a file that agentpack derives, and that is on no disk.
    content: bytes | None = None
    # Only where the disk spells the name otherwise than `path` does.
    disk_name: str | None = None

    @classmethod
    def derived(cls, path: str, content: bytes) -> "SourceFile":
        return cls(path, "", len(content), False, None, 0, content)

    @property
    def disk_path(self) -> str:
        return self.disk_folder + (self.disk_name or self.path.rpartition("/")[2])

    def read(self) -> bytes:
        if self.content is not None:
            return self.content
        descriptor = self._open()
        try:
            return self._last(descriptor, self.size)
        finally:
            os.close(descriptor)

    def chunks(self) -> Iterator[bytes]:
        if self.content is not None:
            yield from (self.content[start : start + CHUNK] for start in range(0, self.size, CHUNK))
            return
        descriptor = self._open()
        try:
            left = self.size
            while left > CHUNK:
                chunk = os.read(descriptor, CHUNK)
                if len(chunk) != CHUNK:
                    raise changed_while_read(self.path)
                left -= CHUNK
                yield chunk
            yield self._last(descriptor, left)
        finally:
            os.close(descriptor)

    def _open(self) -> int:
        try:
            return os.open(self.disk_path, _FLAGS)
        except FileNotFoundError:
            raise changed_while_read(self.path) from None

    def _last(self, descriptor: int, size: int) -> bytes:
        data = os.read(descriptor, size)
        if len(data) != size or stamp_of(os.fstat(descriptor)) != self.stamp:
            raise changed_while_read(self.path)
        return data


class ConvertedFile(SourceFile):
    """A text file that git gave CRLF on checkout. It ships with LF, as it is committed and as other systems have it."""

    __slots__ = ()

    @classmethod
    def of(cls, file: SourceFile) -> "ConvertedFile":
        return cls(*file._replace(size=sum(map(len, _with_lf(file.chunks())))))

    def read(self) -> bytes:
        return b"".join(self.chunks())

    def chunks(self) -> Iterator[bytes]:
        on_disk = SourceFile(*self._replace(size=self.stamp >> _SIZE_SHIFT))
        left = self.size
        for chunk in _with_lf(on_disk.chunks()):
            left -= len(chunk)
            yield chunk
        if left:
            raise changed_while_read(self.path)


def _with_lf(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Cut as a file that has LF on disk is read, because the cuts decide the compressed bytes."""
    converted, held = b"", b""
    for chunk in chunks:
        data = held + chunk
        held = b"\r" if data.endswith(b"\r") else b""
        converted += data.removesuffix(held).replace(b"\r\n", b"\n")
        while len(converted) > CHUNK:
            yield converted[:CHUNK]
            converted = converted[CHUNK:]
    converted += held
    yield converted[:CHUNK]
    if len(converted) > CHUNK:
        yield converted[CHUNK:]


def stamp_of(status: os.stat_result) -> int:
    """One number, which takes a third of a tuple's memory."""
    # On Windows, `st_ctime` is the time of creation for one call and of the last change for another.
    changed = 0 if system.IS_WINDOWS else status.st_ctime_ns
    return (status.st_size << _SIZE_SHIFT) + (status.st_mtime_ns << 64) + changed


def changed_while_read(path: str) -> CheckFailed:
    hint = "stop whatever writes to it, or add it to .agentpackignore, and build again"
    return CheckFailed.of("file-changed", "this file changed while it was being read", path=path, hint=hint)
