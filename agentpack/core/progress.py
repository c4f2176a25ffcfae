"""Progress goes to a callback, because the library never prints."""

import threading
from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with the name of a stage, the bytes done and the bytes in all, possibly from a worker thread."""
# These two count a workspace's members and git's objects, and not bytes.
MEMBERS_STAGE = "Members"
OBJECTS_STAGE = "Fetching"


class Meter:
    """Counts the bytes of one stage, from any number of threads."""

    def __init__(self, progress: Progress | None, stage: str, total: int) -> None:
        self._progress, self._stage, self._total = progress, stage, total
        self._done = 0
        self._lock = threading.Lock()

    def add(self, amount: int) -> None:
        if self._progress is not None:
            with self._lock:
                self._done += amount
                self._progress(self._stage, self._done, self._total)
