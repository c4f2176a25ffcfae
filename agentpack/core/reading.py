"""Reading files that may be huge, or may not be files at all."""

import hashlib
import io
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from agentpack.core import limits
from agentpack.core.digests import spell
from agentpack.core.errors import CheckFailed
from agentpack.core.tree import HEAD_BYTES

CHUNK = limits.MIB
# Without O_NONBLOCK, opening a FIFO waits for a writer for ever.
READ_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


def open_regular(path: Path | str) -> BinaryIO:
    try:
        descriptor = os.open(path, READ_FLAGS)
    except PermissionError:
        # This is how Windows refuses to open a folder.
        if os.path.isdir(path):
            raise _not_regular(path) from None
        raise
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise _not_regular(path)
    return open(descriptor, "rb", buffering=io.DEFAULT_BUFFER_SIZE)


def _not_regular(path: Path | str) -> CheckFailed:
    return CheckFailed.of("not-a-file", "this is not a regular file", path=str(path))


def read_limited(path: Path | str, limit: limits.Limit = limits.DOCUMENT_BYTES) -> bytes:
    with open_regular(path) as file:
        size = os.fstat(file.fileno()).st_size
        limit.check(size, str(path))
        return file.read(size)


def read_range(path: Path | str, offset: int = 0, size: int | None = None) -> Iterator[bytes]:
    """`size` bytes from `offset`, in chunks; fewer if the file ends first."""
    with open_regular(path) as file:
        left = os.fstat(file.fileno()).st_size - offset if size is None else size
        file.seek(offset)
        while left > 0 and (chunk := file.read(min(left, CHUNK))):
            left -= len(chunk)
            yield chunk


def read_head(path: Path | str) -> bytes:
    with open_regular(path) as file:
        return file.read(HEAD_BYTES)


def digest_chunks(chunks: Iterable[bytes]) -> str:
    hasher = hashlib.sha256()
    for chunk in chunks:
        hasher.update(chunk)
    return spell(hasher)


def hashing(chunks: Iterable[bytes], hasher: "hashlib._Hash") -> Iterator[bytes]:
    for chunk in chunks:
        hasher.update(chunk)
        yield chunk
