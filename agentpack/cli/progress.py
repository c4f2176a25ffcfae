"""Progress bars on stderr, for work that takes long enough to want one."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import rich.console
import rich.progress

from agentpack.core.context import Context
from agentpack.core.progress import MEMBERS_STAGE, OBJECTS_STAGE, Progress
from agentpack.core.text import human_size

# A bar for quicker work would only flicker.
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


@dataclass
class _Bars:
    stack: ExitStack
    _turn: threading.Lock = field(default_factory=threading.Lock)
    _is_open: bool = True
    _started: float = field(default_factory=time.monotonic)
    _display: rich.progress.Progress | None = None
    _tasks: dict[str, rich.progress.TaskID] = field(default_factory=dict)

    def update(self, stage: str, done: int, total: int) -> None:
        with self._turn:
            if self._is_open and time.monotonic() - self._started >= _QUIET_SECONDS:
                self._show(stage, done, total)

    def close(self) -> None:
        """After Ctrl-C other threads still report, and a bar started then would leave the cursor hidden."""
        with self._turn:
            self._is_open = False

    def _show(self, stage: str, done: int, total: int) -> None:
        self._display = self._display or self.stack.enter_context(_display())
        if stage not in self._tasks:
            self._tasks[stage] = self._display.add_task(stage, amount="")
        amount = (
            f"{done}/{total}" if stage in (MEMBERS_STAGE, OBJECTS_STAGE) else f"{human_size(done)}/{human_size(total)}"
        )
        self._display.update(self._tasks[stage], completed=done, total=total, amount=amount)


def _display() -> rich.progress.Progress:
    return rich.progress.Progress(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TextColumn("{task.fields[amount]}", markup=False),
        rich.progress.TimeRemainingColumn(),
        console=rich.console.Console(stderr=True),
        transient=True,
    )
