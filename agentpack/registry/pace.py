"""Ends a reply that arrives too slowly. A socket's timeout cannot, because every byte starts it anew."""

import http.client
import io
import time
from typing import Any

from agentpack.core import limits

SLOWEST_RATE = limits.KIB
# A socket takes no timeout of any length.
_LONGEST_TIMEOUT = 1_000_000


class TooSlow(Exception):
    """Less than `SLOWEST_RATE` bytes a second arrived, for as long as the timeout."""


def timeout_seconds() -> int:
    return min(max(limits.TIMEOUT.value, 1), _LONGEST_TIMEOUT)


class PacedResponse(http.client.HTTPResponse):
    """Below the parser, so that the floor also holds for headers, chunk sizes and a proxy's answer to CONNECT."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.fp = io.BufferedReader(_PacedReader(self.fp.detach()))


class _PacedReader(io.RawIOBase):
    """Counts only the time spent waiting, so a slow disk at this end is not held against the server."""

    def __init__(self, source: io.RawIOBase) -> None:
        self._source = source
        self._window = timeout_seconds()
        self._has_begun = False
        self._waited = 0.0
        self._received = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        if self._waited > self._window:
            raise TooSlow
        started = time.monotonic()
        count = self._source.readinto(buffer)
        # The wait for the first byte is the server's time to think, which the socket's timeout bounds.
        if self._has_begun:
            self._waited += time.monotonic() - started
        self._has_begun = True
        self._received += count or 0
        if self._received >= SLOWEST_RATE * self._window:
            self._waited, self._received = 0.0, 0
        return count

    def close(self) -> None:
        self._source.close()
        super().close()
