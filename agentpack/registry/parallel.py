"""Transfers several blobs at once, and stops them all at the first failure or at Ctrl-C."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from typing import TypeVar

from agentpack.core.progress import Meter

_Item = TypeVar("_Item")

_AT_ONCE = 4


class Transfers:
    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._stopping = threading.Event()

    def run(self, transfer: Callable[[_Item], int], items: Iterable[_Item]) -> int:
        """The sum of what each transfer returns."""
        workers = ThreadPoolExecutor(_AT_ONCE)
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
                raise CancelledError
            self._meter.add(len(chunk))
            yield chunk

    def skip(self, size: int) -> None:
        self._meter.add(size)
