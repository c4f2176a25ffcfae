"""A few threads for a build's blocks. `concurrent.futures` loads `logging`, which a small build has no time for."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from queue import SimpleQueue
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

    def result(self) -> _Result:
        outcome = self._outcome.get()
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome


def in_order(work: Callable[[_Item], _Result], items: Iterable[_Item], threads: int) -> Iterator[_Result]:
    """As `map`, in other threads. Only a few items are taken ahead of the result that is awaited."""
    waiting: SimpleQueue[_Task[_Item, _Result] | None] = SimpleQueue()
    pending: deque[_Task[_Item, _Result]] = deque()
    workers: list[threading.Thread] = []

    def serve() -> None:
        for task in iter(waiting.get, None):
            task.run()

    try:
        for item in items:
            if len(workers) < threads:
                # A daemon, so that a caller who never asks for the rest cannot keep Python from ending.
                worker = threading.Thread(target=serve, daemon=True)
                worker.start()
                workers.append(worker)
            pending.append(_Task(work, item))
            waiting.put(pending[-1])
            if len(pending) > 2 * threads + 2:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for _ in workers:
            waiting.put(None)
        for worker in workers:
            worker.join()
