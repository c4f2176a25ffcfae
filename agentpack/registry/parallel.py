"""Transfers several blobs at once, and stops them all at the first failure or at Ctrl-C."""

import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

from agentpack.core.progress import Meter

_Item = TypeVar("_Item")
_First = TypeVar("_First")
_Second = TypeVar("_Second")

DOWNLOADS_AT_ONCE = 4
# An upload takes three round trips, and the link is idle for two of them.
UPLOADS_AT_ONCE = 12


class _Stopped(Exception):
    """Another transfer has failed."""


def together(first: Callable[[], _First], second: Callable[[], _Second]) -> tuple[_First, _Second]:
    """`first` runs in this thread, where Ctrl-C arrives, so it should be the longer one."""

    with ThreadPoolExecutor(1) as worker:
        pending = worker.submit(second)
        return first(), pending.result()


class Transfers:
    def __init__(self, meter: Meter, at_once: int = DOWNLOADS_AT_ONCE) -> None:
        self._at_once = at_once
        self._meter = meter
        self._stopping = threading.Event()

    def run(self, transfer: Callable[[_Item], int], items: Collection[_Item]) -> int:
        """The sum of what each transfer returns."""
        if len(items) < 2:
            return sum(map(transfer, items))

        workers = ThreadPoolExecutor(self._at_once)
        try:
            return sum(future.result() for future in as_completed([workers.submit(transfer, item) for item in items]))
        except BaseException:
            self._stopping.set()
            raise
        finally:
            workers.shutdown(cancel_futures=True)

    def watched(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            if self._stopping.is_set():
                raise _Stopped
            self._meter.add(len(chunk))
            yield chunk

    def skip(self, size: int) -> None:
        self._meter.add(size)
