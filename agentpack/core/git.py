"""The one place that runs git: with the user's own configuration, but with no hook, no prompt and few protocols."""

import os
import re
import signal
import subprocess
import sys
import threading
import time
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO

from agentpack.core import system
from agentpack.core.reading import CHUNK

REGULAR, EXECUTABLE, LINK, SUBMODULE = "100644", "100755", "120000", "160000"

_SETTINGS = {
    # A user who needs another protocol allows it by name in their own configuration, which git ranks above this.
    "protocol.allow": "never",
    "protocol.https.allow": "always",
    "protocol.ssh.allow": "always",
    "gc.auto": "0",
    "maintenance.auto": "false",
}
# A repository's settings can name hooks and a file monitor, which git would run.
_NO_REPOSITORY_CODE = (f"core.hooksPath={os.devnull}", "core.fsmonitor=false")
_NO_PROMPTS = {"GIT_TERMINAL_PROMPT": "0", "SSH_ASKPASS_REQUIRE": "never", "GCM_INTERACTIVE": "never"}
_DROPPED_VARIABLES = (
    # A hook sets these for its own repository, which need not be the one asked about.
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR"),
    *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH"),
    # It opens a window to ask for a password.
    "SSH_ASKPASS",
)
_RECEIVED = re.compile(rb"Receiving objects: +[0-9]+% \(([0-9]+)/([0-9]+)\)")
_PROGRESS_INTERVAL = 0.1  # seconds
_LISTING_CHUNK = 1 << 16


class GitFailed(Exception):
    """Git is missing or said no. The argument is its line of explanation, and `details` is all that it said."""

    def __init__(self, line: str, details: str = "") -> None:
        super().__init__(line)
        self.details = details


class GitMissing(GitFailed):
    pass


def run_git(
    folder: Path,
    *arguments: str,
    timeout: float | None = None,
    settings: Mapping[str, str] | None = None,
    given: str = "",
    on_objects: Callable[[int, int], None] | None = None,
) -> str:
    """`given` is its input. `on_objects` is told how many objects a fetch has received, and of how many."""
    # Files rather than pipes, which a process that git leaves behind, such as ssh's master, would hold open.
    with TemporaryFile() as stdin, TemporaryFile() as stdout, TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        stdin.write(given.encode())
        stdin.seek(0)
        log = Path(scratch, "stderr")
        with log.open("wb") as stderr, _start(folder, arguments, settings, stdin, stdout, stderr) as process:
            try:
                _wait(process, timeout, log, on_objects)
            finally:
                _stop(process)
        if process.returncode:
            details = log.read_text(encoding="utf-8", errors="replace")
            lines = (line for line in details.splitlines() if line.startswith(("fatal:", "ssh:")))
            raise GitFailed(next(lines, "git failed"), details)
        stdout.seek(0)
        return _as_text(stdout.read())


def _wait(
    process: "subprocess.Popen[bytes]", timeout: float | None, log: Path, on_objects: Callable[[int, int], None] | None
) -> None:
    started = time.monotonic()
    # `Popen.wait` with a timeout polls, which would slow each short call.
    waiter = threading.Thread(target=process.wait, daemon=True)
    waiter.start()
    while waiter.is_alive():
        waiter.join(_PROGRESS_INTERVAL)
        if on_objects is not None and (counts := _RECEIVED.findall(log.read_bytes())):
            on_objects(*map(int, counts[-1]))
        if timeout is not None and waiter.is_alive() and time.monotonic() - started > timeout:
            raise GitFailed("git did not answer in time")


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """With its ssh or its HTTP helper."""
    if process.returncode is None and sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()


def stream_records(folder: Path, *arguments: str) -> Iterator[str]:
    """As `run_git`, for a listing with `-z` that is too long to hold in memory."""
    with _start(folder, arguments) as process:
        assert process.stdout is not None
        rest = b""
        while chunk := process.stdout.read(_LISTING_CHUNK):
            whole, _, rest = (rest + chunk).rpartition(b"\0")
            yield from filter(None, _as_text(whole).split("\0"))
    if process.returncode:
        run_git(folder, *arguments)  # Raises with git's own explanation.
        raise GitFailed("git failed")


@contextmanager
def object_reader(bare_clone: Path) -> Iterator[Callable[[str], Iterator[bytes]]]:
    """Yields a function from an object's name to its bytes. Read each object to its end before asking for the next."""
    with _start(bare_clone, ("--git-dir=.", "cat-file", "--batch"), stdin=subprocess.PIPE) as batch:
        yield partial(_object_chunks, batch)


def _object_chunks(batch: "subprocess.Popen[bytes]", name: str) -> Iterator[bytes]:
    assert batch.stdin is not None
    assert batch.stdout is not None
    batch.stdin.write(f"{name}\n".encode())
    batch.stdin.flush()
    left = int(batch.stdout.readline().split()[2])
    while left and (chunk := batch.stdout.read(min(left, CHUNK))):
        left -= len(chunk)
        yield chunk
    batch.stdout.readline()


def _start(
    folder: Path,
    arguments: tuple[str, ...],
    settings: Mapping[str, str] | None = None,
    stdin: int | IO[bytes] = subprocess.DEVNULL,
    stdout: int | IO[bytes] = subprocess.PIPE,
    stderr: int | IO[bytes] = subprocess.DEVNULL,
) -> "subprocess.Popen[bytes]":
    environment = {name: value for name, value in os.environ.items() if name not in _DROPPED_VARIABLES}
    # In the environment, as a setting may hold a password. The user's own come first there.
    stated_count = environment.get("GIT_CONFIG_COUNT", "")
    count = int(stated_count) if stated_count.isdecimal() else 0
    for key, value in (_SETTINGS | dict(settings or {})).items():
        environment |= {f"GIT_CONFIG_KEY_{count}": key, f"GIT_CONFIG_VALUE_{count}": value}
        count += 1
    always = [part for setting in _NO_REPOSITORY_CODE for part in ("-c", setting)]
    try:
        return subprocess.Popen(
            [system.program_path("git"), "--no-optional-locks", *always, "-C", str(folder), *arguments],
            env=environment | _NO_PROMPTS | {"GIT_CONFIG_COUNT": str(count), "LC_ALL": "C"},
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,  # Keeps ssh from prompting on the terminal.
        )
    except FileNotFoundError:
        raise GitMissing("git is not installed") from None


def _as_text(output: bytes) -> str:
    return unicodedata.normalize("NFC", output.decode(errors="surrogateescape"))
