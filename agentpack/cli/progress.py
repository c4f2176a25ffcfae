"""Progress bars on stderr, for work that takes long enough to want one."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import rich.progress
from rich import console, progress

from agentpack.core.context import Context
from agentpack.core.progress import MEMBERS_STAGE, Progress
from agentpack.core.text import human_size

# Importing rich takes about 0.1 s, which quick commands should not pay.
_QUIET_SECONDS = 0.3


@contextmanager
def running(plain_http: bool = False, ca_file: Path | None = None) -> Iterator[Context]:
    """The context of one command, with progress bars for as long as it is open."""
    with progress_bars() as progress:
        yield Context(plain_http=plain_http, ca_file=ca_file, progress=progress)


@contextmanager
def progress_bars() -> Iterator[Progress | None]:
    """A callback for the library's `progress` argument, or `None` where stderr is no terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    with ExitStack() as stack:
        bars = _Bars(stack)
        try:
            yield bars.update
        finally:
            bars.close()


class _Bars:
    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._turn = threading.Lock()
        self._is_open = True
        self._started = time.monotonic()
        self._display: rich.progress.Progress | None = None
        self._tasks: dict[str, rich.progress.TaskID] = {}

    def update(self, stage: str, done: int, total: int) -> None:
        with self._turn:
            if self._is_open and time.monotonic() - self._started >= _QUIET_SECONDS:
                self._show(stage, done, total)

    def close(self) -> None:
        """After Ctrl-C other threads still report, and a bar started then would leave the cursor hidden."""
        with self._turn:
            self._is_open = False

    def _show(self, stage: str, done: int, total: int) -> None:
        self._display = self._display or self._stack.enter_context(_display())
        if stage not in self._tasks:
            self._tasks[stage] = self._display.add_task(stage, amount="")
        amount = f"{done}/{total}" if stage == MEMBERS_STAGE else f"{human_size(done)}/{human_size(total)}"
        self._display.update(self._tasks[stage], completed=done, total=total, amount=amount)


def _display() -> "rich.progress.Progress":

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[amount]}", markup=False),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        transient=True,
    )
