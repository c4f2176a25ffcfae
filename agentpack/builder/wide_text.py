"""UTF-16 and UTF-32 text at any offset of any file, such as what PowerShell appends to a UTF-8 file."""

from collections.abc import Iterator
from typing import NamedTuple

from agentpack.core.searching import Patterns
from agentpack.core.secrets.known import RUN_CHARACTER, RUN_LENGTH

_WIDTHS = (2, 4)
_RUNS = Patterns([(r"\x00" * (width - 1)).join([RUN_CHARACTER] * RUN_LENGTH).encode() for width in _WIDTHS])
_HIGH_BIT_UNLESS_ZERO = b"\x00" + b"\x80" * 255


class Narrowed(NamedTuple):
    """One byte for each code unit: its ASCII character, or else a byte that is not ASCII."""

    text: bytes
    first: int
    width: int

    def source_offset(self, offset: int) -> int:
        return self.first + offset * self.width


def narrowings(data: bytes, *, big_endian_first: bool = False) -> Iterator[Narrowed]:
    """Each way to read `data` as wide text, if it has enough of that for a secret."""
    if b"\0" not in data:
        return
    for width in (_WIDTHS[index] for index in _RUNS.occurring(data)):
        padding = bytes(width - 1)
        padded = padding + data + padding
        for is_big_endian in (big_endian_first, not big_endian_first):
            for first in range(width):
                low = data[first::width]
                merged = int.from_bytes(low)
                for distance in range(1, width):
                    start = len(padding) + first + (-distance if is_big_endian else distance)
                    merged |= int.from_bytes(padded[start::width][: len(low)].translate(_HIGH_BIT_UNLESS_ZERO))
                yield Narrowed(merged.to_bytes(len(low)), first, width)
