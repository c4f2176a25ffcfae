"""A tarball's bytes: hashed first, then read again under proof that they are the same, and inflated."""

import hashlib
import zlib
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from agentpack.core import limits
from agentpack.core.context import Context
from agentpack.core.digests import spell
from agentpack.core.errors import CheckFailed
from agentpack.core.reading import CHUNK, read_range

# zlib copies the input that it has not used yet on every call, so it gets a little at a time.
_INFLATE_STEP = 128 * limits.KIB
_FETCH_AGAIN = "build it or download it again"


class PinnedFile:
    """A file that cannot change between being hashed and being read."""

    def __init__(self, path: Path, context: Context) -> None:
        self.path, self._context = path, context
        limits.check_tarball(path.stat().st_size, str(path))
        hasher, meter = hashlib.sha256(), context.meter("Hashing", path.stat().st_size)
        self._checkpoints: list[bytes] = []
        self.size = 0
        for chunk in read_range(path):
            hasher.update(chunk)
            self._checkpoints.append(hasher.digest())
            self.size += len(chunk)
            meter.add(len(chunk))
        self.digest = spell(hasher)

    def chunks(self) -> Iterator[bytes]:
        hasher, meter = hashlib.sha256(), self._context.meter("Checking", self.size)
        again = read_range(self.path, 0, self.size)
        for checkpoint in self._checkpoints:
            hasher.update(chunk := next(again, b""))
            if hasher.digest() != checkpoint:
                message = "this file changed while it was being checked"
                raise CheckFailed.of("content-changed", message, path=str(self.path), hint=_FETCH_AGAIN)
            meter.add(len(chunk))
            yield chunk


def inflate(chunks: Iterable[bytes], name: str) -> Generator[bytes, None, None]:
    """A run of gzip members, in pieces of bounded size. Anything else in the file is an error."""
    inflater, inside_member = zlib.decompressobj(31), True
    for chunk in chunks:
        for start in range(0, len(chunk), _INFLATE_STEP):
            data = chunk[start : start + _INFLATE_STEP]
            while True:
                try:
                    piece = inflater.decompress(data, CHUNK)
                except zlib.error:
                    if inside_member:
                        message = "this is not a gzip file, or it is damaged"
                        raise CheckFailed.of("bundle-corrupt", message, path=name, hint=_FETCH_AGAIN) from None
                    raise after_the_end(name) from None
                if piece:
                    yield piece
                inside_member = not inflater.eof
                data = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
                if inflater.eof:
                    inflater = zlib.decompressobj(31)
                if not data and (len(piece) < CHUNK or not inside_member):
                    break
    if inside_member:
        raise truncated(name)


def read_ahead(pieces: Iterator[bytes]) -> Generator[bytes, None, None]:
    """Produces the next mebibyte on another thread while the caller works on this one."""

    def gather() -> list[bytes]:
        gathered, size = [], 0
        while size < CHUNK and (piece := next(pieces, b"")):
            gathered.append(piece)
            size += len(piece)
        return gathered

    with ThreadPoolExecutor(1) as worker:
        coming = worker.submit(gather)
        while ready := coming.result():
            coming = worker.submit(gather)
            yield from ready


class ByteStream:
    def __init__(self, pieces: Iterator[bytes], name: str) -> None:
        self._pieces, self._name = pieces, name
        self._buffer, self._position = b"", 0

    def peek(self, size: int) -> bytes:
        """Fewer than `size` bytes only at the end."""
        while len(self._buffer) - self._position < size and (piece := next(self._pieces, b"")):
            self._buffer, self._position = self._buffer[self._position :] + piece, 0
        return self._buffer[self._position : self._position + size]

    def read(self, size: int) -> bytes:
        end = self._position + size
        if end > len(self._buffer):
            return b"".join(self.chunks(size))
        start, self._position = self._position, end
        return self._buffer[start:end]

    def chunks(self, size: int) -> Iterator[bytes]:
        while size:
            if self._position == len(self._buffer) and not self.peek(1):
                raise truncated(self._name)
            chunk = self._buffer[self._position : self._position + size]
            self._position += len(chunk)
            size -= len(chunk)
            yield chunk


def truncated(name: str) -> CheckFailed:
    return CheckFailed.of("bundle-truncated", "this file ends too early", path=name, hint=_FETCH_AGAIN)


def after_the_end(name: str) -> CheckFailed:
    message = "there is other data after the end of the archive, or between its parts"
    return CheckFailed.of("trailing-data", message, path=name, hint=_FETCH_AGAIN)
