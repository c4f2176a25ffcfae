"""Runs a program in a project with a clean environment, a throwaway home and no network. Linux only."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parents[2] / ".interop/tools/node_modules/.bin"

_SECONDS = 180
_NO_NETWORK = ("unshare", "--map-root-user", "--net")
# Without these, a tool waits for a network that is not there.
_OFFLINE = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "COPILOT_AUTO_UPDATE": "false",
    "DISABLE_AUTOUPDATER": "1",
    "DO_NOT_TRACK": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
    "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
}


class NoAnswer(Exception):
    """A program failed, so nothing is known about what it sees."""


@dataclass(frozen=True)
class Sandbox:
    project: Path
    home: Path

    def run(self, *command: str, with_errors: bool = False) -> str:
        # A file, because some tools exit before a pipe has taken all that they wrote.
        with tempfile.TemporaryFile() as output:
            errors = output if with_errors else None
            with self._start(command, subprocess.DEVNULL, output, errors) as process:
                status = process.wait()
            output.seek(0)
            text = output.read().decode(errors="replace")
        if status:
            raise NoAnswer(f"{' '.join(command)} exited with {status}: {text[-2000:]}")
        return text

    def talk(self, *command: str):
        return self._start(command, subprocess.PIPE, subprocess.PIPE, None)

    def last_errors(self) -> str:
        return (self.home / "stderr").read_text(errors="replace")[-2000:]

    @contextmanager
    def _start(self, command: tuple[str, ...], stdin, stdout, stderr) -> Iterator[subprocess.Popen]:
        (self.home / "tmp").mkdir(parents=True, exist_ok=True)
        environment = {
            "HOME": str(self.home),
            "TMPDIR": str(self.home / "tmp"),
            "PATH": f"{PROGRAMS}:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "NO_COLOR": "1",
            "TERM": "dumb",
        }
        with (
            (self.home / "stderr").open("wb") as log,
            subprocess.Popen(
                [*_NO_NETWORK, "timeout", "--signal=KILL", str(_SECONDS), *command],
                cwd=self.project,
                env=environment | _OFFLINE,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr or log,
                start_new_session=True,
            ) as process,
        ):
            try:
                yield process
            finally:
                # Nothing that it started may live on into the next step.
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
