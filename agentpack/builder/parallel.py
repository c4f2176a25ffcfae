"""Works on a workspace's members at once: in processes where it takes the CPU, and in threads where it waits."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, Generic, NamedTuple, TypeVar

from agentpack.builder.workspace import Member, Named, Workspace
from agentpack.core import limits
from agentpack.core.context import Context
from agentpack.core.errors import AgentpackError, disk_errors
from agentpack.core.git import GitFailed
from agentpack.core.progress import MEMBERS_STAGE

_Result = TypeVar("_Result")
_Member = TypeVar("_Member", bound=Named)
# Most of them are waiting for a registry.
_MEMBERS_AT_ONCE = 32
# Each takes about 40 MB.
_MOST_WORKERS = 4
# In a worker process: the workspace's members, which hold git's answers and are too large to send with each task.
_members: Sequence[Any] = ()


class Attempt(NamedTuple, Generic[_Result]):
    member: Named
    # Exactly one of these is set.
    result: _Result | None
    failure: AgentpackError | None


class Workers:
    def __init__(self, pool: ProcessPoolExecutor, members: Sequence[Named]) -> None:
        self._pool = pool
        self._numbers = {id(member): number for number, member in enumerate(members)}

    def run(self, work: Callable[[Member], _Result], member: Member) -> _Result:
        """In another process, so `work` must be a module's function, or a `partial` of one."""
        return self._pool.submit(_work_on, work, self._numbers[id(member)]).result()

    def call(self, work: Callable[[str], _Result], argument: str) -> _Result:
        """As `run`, for work that carries all that it needs."""
        return self._pool.submit(work, argument).result()


def each_member(
    workspace: Workspace, handle: Callable[[Member, Workers], _Result], context: Context
) -> list[Attempt[_Result]]:
    _ask_git(workspace)
    return each_of(workspace.members, handle, context)


def each_of(
    members: Sequence[_Member], handle: Callable[[_Member, Workers], _Result], context: Context
) -> list[Attempt[_Result]]:
    """One member's failure stops no other."""
    meter = context.meter(MEMBERS_STAGE, len(members))
    with _workers(members) as workers:

        def attempt(member: _Member) -> Attempt[_Result]:
            try:
                with disk_errors():
                    return Attempt(member, handle(member, workers), None)
            except AgentpackError as failure:
                return Attempt(member, None, failure)
            finally:
                meter.add(1)

        threads = ThreadPoolExecutor(_MEMBERS_AT_ONCE)
        try:
            return list(threads.map(attempt, members))
        finally:
            threads.shutdown(wait=False, cancel_futures=True)


def _ask_git(workspace: Workspace) -> None:
    """Now, so that every worker inherits the answers."""
    checkout = workspace.members[0].around.checkout
    if checkout is not None:
        with suppress(GitFailed):
            _ = checkout.local_excludes, checkout.status and checkout.history


@contextmanager
def _workers(members: Sequence[Named]) -> Iterator[Workers]:
    # A fork starts at once, with every module loaded. It is safe only on Linux, and only before there are threads.
    method = "fork" if sys.platform == "linux" and threading.active_count() == 1 else "spawn"
    count = min(max(limits.THREADS.value, 1), _MOST_WORKERS, len(members))
    pool = ProcessPoolExecutor(count, multiprocessing.get_context(method), _start_worker, (members,))
    try:
        pool.submit(os.getpid).result()
        yield Workers(pool, members)
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(members: Sequence[Named]) -> None:
    global _members
    _members = members
    # The members already keep every core busy.
    os.environ[limits.THREADS.setting] = "1"
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent is not None:
        parent.join()
        os._exit(1)


def _work_on(work: Callable[[Member], _Result], number: int) -> _Result:
    with disk_errors():
        return work(_members[number])
