"""A pytest plugin that runs the tests once, and then forks to run them against each mutant.

mutmut's own runner starts pytest anew for each mutant, which takes longer than most of these trials.
"""

import gc
import os
import resource
import shutil
import signal
import tempfile
import time
import traceback
from collections import Counter, defaultdict
from pathlib import Path

import coverage
import pytest
from _pytest.runner import runtestprotocol

from tests.mutation.mutants import Mutant

_SURVIVED, _KILLED, _BROKEN = 0, 1, 2
# A mutant that loops, waits or grows for ever is killed by these limits.
_SLOWDOWN = 10
_SPARE_CPU_SECONDS = 1
_SPARE_SECONDS = 10
_MOST_BYTES = 2 << 30


class Trials:
    def __init__(self, mutants: list[Mutant], jobs: int) -> None:
        self.survivors: list[Mutant] = []
        self.stopped_by_limits: list[Mutant] = []
        self._mutants, self._jobs = mutants, jobs
        self._seconds: dict[pytest.Item, float] = {}
        self._tests_by_line: dict[tuple[Path, int], set[pytest.Item]] = defaultdict(set)
        self._kills: dict[str, Counter[str]] = defaultdict(Counter)
        self._running: dict[int, tuple[Mutant | None, Path]] = {}
        self._is_trial = False

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if session.testsfailed:
            return True
        self._run_unchanged(session)
        if session.testsfailed:
            return True
        gc.freeze()
        # A control with no mutant: a test that fails in any fork would seem to kill every mutant.
        self._start(None, session.config)
        for mutant in self._mutants:
            if len(self._running) == self._jobs:
                self._finish_one()
            self._start(mutant, session.config)
        while self._running:
            self._finish_one()
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        if self._is_trial and call.excinfo and not call.excinfo.errisinstance(pytest.skip.Exception):
            os._exit(_KILLED)

    def _run_unchanged(self, session: pytest.Session) -> None:
        """Learns which tests reach which lines."""
        paths = {mutant.path for mutant in self._mutants}
        tracer = coverage.Coverage(data_file=None, config_file=False, include=[str(path) for path in paths])
        with tracer.collect():
            for test, following in zip(session.items, [*session.items[1:], None], strict=False):
                tracer.switch_context(test.nodeid)
                start = time.monotonic()
                test.ihook.pytest_runtest_protocol(item=test, nextitem=following)
                self._seconds[test] = time.monotonic() - start
        tests = {test.nodeid: test for test in session.items}
        for path in paths:
            for line, names in tracer.get_data().contexts_by_lineno(str(path.resolve())).items():
                self._tests_by_line[path, line] = {tests[name] for name in names if name}

    def _tests_for(self, mutant: Mutant) -> list[pytest.Item]:
        """First those that killed other mutants of the function, then the quickest."""
        tests = self._reaching(mutant.path, mutant.changed_lines) or self._reaching(mutant.path, mutant.function_lines)
        kills = self._kills[mutant.name]
        return sorted(tests, key=lambda test: (-kills[test.nodeid], self._seconds[test]))

    def _reaching(self, path: Path, lines: range) -> set[pytest.Item]:
        return {test for line in lines for test in self._tests_by_line[path, line]}

    def _start(self, mutant: Mutant | None, config: pytest.Config) -> None:
        scratch = Path(tempfile.mkdtemp(prefix="mutant-")).resolve()
        # Some tests act as another user.
        scratch.chmod(0o711)
        (scratch / "last-test").touch()
        process = os.fork()
        if process == 0:
            try:
                self._try(mutant, scratch, config)
                os._exit(_SURVIVED)
            except BaseException:
                (scratch / "last-test").write_text(traceback.format_exc())
                os._exit(_BROKEN)
        self._running[process] = (mutant, scratch)

    def _try(self, mutant: Mutant | None, scratch: Path, config: pytest.Config) -> None:
        self._is_trial = True
        # A mutant may write or delete in the wrong place, so keep it away from the checkout.
        for name in ("current", "temporary"):
            (scratch / name).mkdir()
        os.chdir(scratch / "current")
        config._tmp_path_factory._basetemp = scratch / "temporary"
        tempfile.tempdir = str(scratch / "temporary")
        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
        resource.setrlimit(resource.RLIMIT_FSIZE, (_MOST_BYTES, _MOST_BYTES))
        tests = list(self._seconds)
        if mutant is not None:
            mutant.activate()
            tests = self._tests_for(mutant)
        for test, following in zip(tests, [*tests[1:], None], strict=False):
            (scratch / "last-test").write_text(test.nodeid)
            allowed = _SLOWDOWN * self._seconds[test]
            signal.setitimer(signal.ITIMER_PROF, allowed + _SPARE_CPU_SECONDS)
            signal.setitimer(signal.ITIMER_REAL, allowed + _SPARE_SECONDS)
            runtestprotocol(test, log=False, nextitem=following)

    def _finish_one(self) -> None:
        process, status = os.wait()
        if process not in self._running:
            return
        mutant, scratch = self._running.pop(process)
        last_test = (scratch / "last-test").read_text()
        shutil.rmtree(scratch, ignore_errors=True)
        outcome = os.waitstatus_to_exitcode(status)
        if mutant is None:
            if outcome != _SURVIVED:
                pytest.exit(f"this fails in a fork with no mutant: {last_test}")
            return
        if outcome == _BROKEN:
            pytest.exit(f"could not try `{mutant.after}` in {mutant.name}:\n{last_test}")
        if outcome < 0:
            self.stopped_by_limits.append(mutant)
        if outcome == _SURVIVED:
            self.survivors.append(mutant)
        else:
            self._kills[mutant.name][last_test] += 1
