"""Bytes that wait on disk for their turn, in nameless files that no kill can leave behind."""

import io
import tempfile
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from agentpack.core.limits import MIB
from agentpack.core.reading import CHUNK

_IN_MEMORY = MIB
_SMALLEST_SEGMENT = 64 * MIB


class Backlog:
    """Each segment is freed as soon as it is read, so the bytes are never on the disk twice."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._segments: deque[IO[bytes]] = deque([io.BytesIO()])
        self._room = _IN_MEMORY
        self.size = 0

    def write(self, data: bytes | bytearray) -> None:
        if self._room <= 0:
            self._segments.append(tempfile.TemporaryFile(dir=self._folder))  # noqa: SIM115
            # Growing segments keep the number of open files small.
            self._room = max(_SMALLEST_SEGMENT, self.size // 16)
        self._segments[-1].write(data)
        self._room -= len(data)
        self.size += len(data)

    def read(self) -> Iterator[bytes]:
        """Keeps the bytes, so that they can be read again."""
        for segment in self._segments:
            yield from _chunks(segment)

    def drain(self) -> Iterator[bytes]:
        while self._segments:
            with self._segments.popleft() as segment:
                yield from _chunks(segment)

    def close(self) -> None:
        while self._segments:
            self._segments.pop().close()


def _chunks(segment: IO[bytes]) -> Iterator[bytes]:
    segment.seek(0)
    while chunk := segment.read(CHUNK):
        yield chunk
