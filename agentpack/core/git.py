"""The one place that runs git: with the user's own configuration, but with no hook, no prompt and few protocols."""

import os
import subprocess
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from agentpack.core import system
from agentpack.core.reading import CHUNK

EXECUTABLE, LINK, SUBMODULE = "100755", "120000", "160000"

_SETTINGS = (
    # A user who needs another protocol allows it by name in their own configuration, which git ranks above this.
    "protocol.allow=never",
    "protocol.https.allow=always",
    "protocol.ssh.allow=always",
    # A repository's settings can name hooks and a file monitor, which git would run.
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "gc.auto=0",
    "maintenance.auto=false",
)
# A hook sets these for its own repository, which need not be the one asked about.
_LOCATION_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")
_LISTING_CHUNK = 1 << 16


class GitFailed(Exception):
    """Git is missing or said no. The argument is its line of explanation."""


def run_git(folder: Path, *arguments: str, timeout: float | None = None) -> str:
    with _start(folder, arguments, stderr=subprocess.PIPE) as process:
        try:
            output, errors = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            raise GitFailed("git did not answer in time") from None
        finally:
            process.kill()
    if process.returncode:
        lines = errors.decode(errors="replace").splitlines()
        raise GitFailed(next((line for line in lines if line.startswith("fatal:")), "git failed"))
    return _as_text(output)


def stream_records(folder: Path, *arguments: str) -> Iterator[str]:
    """As `run_git`, for a listing with `-z` that is too long to hold in memory."""
    with _start(folder, arguments, stderr=subprocess.DEVNULL) as process:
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
    folder: Path, arguments: tuple[str, ...], *, stdin: int = subprocess.DEVNULL, stderr: int | None = None
) -> "subprocess.Popen[bytes]":
    settings = [part for setting in _SETTINGS for part in ("-c", setting)]
    environment = {name: value for name, value in os.environ.items() if name not in _LOCATION_VARIABLES}
    try:
        return subprocess.Popen(
            [system.program_path("git"), "--no-optional-locks", *settings, "-C", str(folder), *arguments],
            env=environment | {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"},
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=stderr,
            start_new_session=True,  # Keeps ssh from prompting on the terminal.
        )
    except FileNotFoundError:
        raise GitFailed("git is not installed") from None


def _as_text(output: bytes) -> str:
    return unicodedata.normalize("NFC", output.decode(errors="surrogateescape"))
