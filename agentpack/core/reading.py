"""Reading files that may be huge, or may not be files at all."""

import hashlib
import io
import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from agentpack.core import limits
from agentpack.core.digests import spell
from agentpack.core.errors import CheckFailed, UsageError
from agentpack.core.tree import HEAD_BYTES

CHUNK = limits.MIB
# Without O_NONBLOCK, opening a FIFO waits for a writer for ever.
READ_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


def open_regular(path: Path | str) -> BinaryIO:
    descriptor, _ = _open_with_size(path)
    return open(descriptor, "rb", buffering=io.DEFAULT_BUFFER_SIZE)


def _open_with_size(path: Path | str) -> tuple[int, int]:
    try:
        descriptor = os.open(path, READ_FLAGS)
    except PermissionError:
        # This is how Windows refuses to open a folder.
        if os.path.isdir(path):
            raise _not_regular(path) from None
        raise
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        os.close(descriptor)
        raise _not_regular(path)
    return descriptor, status.st_size


def _not_regular(path: Path | str) -> CheckFailed:
    return CheckFailed.of("not-a-file", "this is not a regular file", path=str(path))


def read_limited(path: Path | str, limit: limits.Limit = limits.DOCUMENT_BYTES) -> bytes:
    # Without a file object, which costs more than reading a small file does.
    descriptor, size = _open_with_size(path)
    try:
        limit.check(size, str(path))
        content = os.read(descriptor, size)
        while len(content) < size and (more := os.read(descriptor, size - len(content))):
            content += more
        return content
    finally:
        os.close(descriptor)


def is_stream(path: Path | str) -> bool:
    """Whether it is a pipe, a socket or a terminal, which gives its content only once."""
    try:
        mode = os.stat(path).st_mode
    except (OSError, ValueError):
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or stat.S_ISCHR(mode)


def read_given(path: Path | str) -> bytes:
    """A file that the user named, which may be a pipe. It can wait for ever, so no project may choose it."""
    if not is_stream(path):
        return read_limited(path)
    content = bytearray()
    with _open_stream(os.fspath(path)) as stream:
        while chunk := os.read(stream.fileno(), io.DEFAULT_BUFFER_SIZE):
            content += chunk
            limits.DOCUMENT_BYTES.check(len(content), str(path))
    if not content:
        # An empty policy would be valid, and would drop every ceiling.
        hint = "check the command that writes to it, and give each option a pipe of its own"
        raise UsageError.of("usage", "nothing came through this pipe", path=str(path), hint=hint)
    return bytes(content)


def _open_stream(name: str) -> BinaryIO:
    # Linux cannot open a descriptor's name if it is a socket, or a pipe that another user made.
    found = re.fullmatch(r"/dev/stdin|/dev/fd/([0-9]+)", name)
    if found is not None:
        return open(int(found[1] or 0), "rb", buffering=0, closefd=False)
    return open(name, "rb", buffering=0)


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
