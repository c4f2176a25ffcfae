"""Opens zip, tar and compressed files in memory for the scan, with a bound on the work."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO

from agentpack.core.limits import MIB

LARGEST_ARCHIVE = 32 * MIB
# What one archive may expand to, with all archives inside it. The ratio keeps a project's scan linear.
_MOST_BYTES, _LEAST_BYTES, _HIGHEST_RATIO = 64 * MIB, MIB, 200
_DEEPEST = 4
# What a member counts for besides its content, so that empty ones use up the room too.
_MEMBER_COST = 512

_ZIP = b"PK\3\4"
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], io.BufferedIOBase]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
# `zipfile` expands the other methods without a limit.
_BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    OverflowError,
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
)


def is_archive(data: bytes) -> bool:
    return data.startswith((_ZIP, *_DECOMPRESSORS)) or data.startswith(b"ustar", 257)


class Unpacker:
    def __init__(self, size: int) -> None:
        self._room = min(_LEAST_BYTES + size * _HIGHEST_RATIO, _MOST_BYTES)
        self.is_complete = True

    def members(self, archive: bytes, outer: str = "", depth: int = 1) -> Iterator[tuple[str, bytes]]:
        """Each file's name and content, also from archives inside. A compressed stream has no name of its own."""
        try:
            for name, stream in self._streams(archive):
                content = stream.read(self._room + 1)
                self._room -= len(content) + _MEMBER_COST
                path = "/".join(filter(None, (outer, name)))
                if is_archive(content) and depth < _DEEPEST and self._room >= 0:
                    yield from self.members(content, path, depth + 1)
                else:
                    self.is_complete &= not is_archive(content)
                    yield path, content
                if self._room < 0:
                    self.is_complete = False
                    return
        except _DAMAGE:
            self.is_complete = False

    def _streams(self, archive: bytes) -> Iterator[tuple[str, IO[bytes] | io.BufferedIOBase]]:
        source = io.BytesIO(archive)
        if archive.startswith(_ZIP):
            with zipfile.ZipFile(source) as zipped:
                for entry in zipped.infolist():
                    if entry.compress_type in _BOUNDED_METHODS and not entry.flag_bits & 1:
                        yield entry.filename, zipped.open(entry)
                    else:
                        self.is_complete = False
        elif archive.startswith(b"ustar", 257):
            with tarfile.open(fileobj=source, mode="r:") as tar:
                for member in tar:
                    if member.isfile() and (stream := tar.extractfile(member)):
                        yield member.name, stream
        else:
            yield from (("", opener(source)) for magic, opener in _DECOMPRESSORS.items() if archive.startswith(magic))
