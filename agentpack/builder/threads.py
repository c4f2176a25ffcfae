"""A few threads for a build's blocks. `concurrent.futures` loads `logging`, which a small build has no time for."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class _Task(Generic[_Item, _Result]):
    def __init__(self, work: Callable[[_Item], _Result], item: _Item) -> None:
        self._work, self._items = work, [item]
        self._outcome: SimpleQueue[_Result | BaseException] = SimpleQueue()

    def run(self) -> None:
        try:
            # The item is freed as soon as it is done, though its result may wait.
            self._outcome.put(self._work(self._items.pop()))
        except BaseException as failure:
            self._outcome.put(failure)

    @property
    def is_done(self) -> bool:
        return not self._outcome.empty()

    def result(self) -> _Result:
        outcome = self._outcome.get()
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome


def in_order(work: Callable[[_Item], _Result], items: Iterable[_Item], threads: int) -> Iterator[_Result]:
    """As `map`, in several threads. Only a few items are taken ahead of the result that is awaited.

    The calling thread counts as one of them: it makes the items, and would fall behind if it had to share a core.
    """
    waiting: SimpleQueue[_Task[_Item, _Result] | None] = SimpleQueue()
    pending: deque[_Task[_Item, _Result]] = deque()
    workers: list[threading.Thread] = []

    def serve() -> None:
        for task in iter(waiting.get, None):
            task.run()

    def next_result() -> _Result:
        awaited = pending.popleft()
        with suppress(Empty):
            while not awaited.is_done and (task := waiting.get_nowait()):
                task.run()
        return awaited.result()

    try:
        for item in items:
            if len(workers) < max(threads - 1, 1):
                # A daemon, so that a caller who never asks for the rest cannot keep Python from ending.
                worker = threading.Thread(target=serve, daemon=True)
                worker.start()
                workers.append(worker)
            pending.append(_Task(work, item))
            waiting.put(pending[-1])
            if len(pending) > 2 * threads + 2:
                yield next_result()
        while pending:
            yield next_result()
    finally:
        for _ in workers:
            waiting.put(None)
        for worker in workers:
            worker.join()
