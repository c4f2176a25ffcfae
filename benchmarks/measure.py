"""Times whole commands, taking turns so that each meets the same machine."""

import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

# A small process of its own starts the command, because a child's peak memory includes what it was forked from.
_LAUNCHER = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp("sh", ["sh", "-ec", f"exec >/dev/null; {sys.argv[1]}"], os.environ), 0)
peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.perf_counter() - started, peak, usage.ru_utime + usage.ru_stime, usage.ru_utime)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    # User and system time together.
    cpu_seconds: float
    # Growth is judged by this, as the kernel's time depends on the state of its caches.
    user_seconds: float


def once(command: str, folder: Path) -> Cost:
    result = subprocess.run(
        [sys.executable, "-S", "-c", _LAUNCHER, command], cwd=folder, capture_output=True, text=True
    )
    if result.returncode:
        raise SystemExit(f"{command} failed:\n{result.stderr}")
    seconds, peak, cpu_seconds, user_seconds = result.stdout.split()
    return Cost(float(seconds), int(peak) / 1e6, float(cpu_seconds), float(user_seconds))


def megabytes_together(command: str, folder: Path) -> float:
    """The highest sum of the resident sizes of all its processes. Watching takes time, so this run is not timed."""
    process = subprocess.Popen(["sh", "-ec", f"exec >/dev/null 2>&1; {command}"], cwd=folder)
    shell, peak = psutil.Process(process.pid), 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = [shell, *shell.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.02)
    if process.returncode:
        raise SystemExit(f"{command} failed")
    return peak / 1e6


def side_by_side(commands: Sequence[str], folder: Path, rounds: int, outputs: Sequence[str] = ()) -> list[Cost]:
    """Each command's median time and highest peak. `outputs` are removed before every round."""
    costs: list[list[Cost]] = [[] for _ in commands]
    for _ in range(rounds):
        for output in outputs:
            remove(folder / output)
        for command, own in zip(commands, costs, strict=True):
            subprocess.run(["sync"], check=True)  # Nobody pays for another command's writes.
            own.append(once(command, folder))
    return [typical_cost(own) for own in costs]


def typical_cost(rounds: Sequence[Cost]) -> Cost:
    seconds, megabytes, cpu_seconds, user_seconds = zip(*rounds, strict=True)
    median = statistics.median
    return Cost(median(seconds), max(megabytes), median(cpu_seconds), median(user_seconds))


def remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
