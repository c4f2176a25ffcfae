"""Runs a project's evaluation suites, each in a fresh copy of the files that are being released."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from agentpack.builder.source_file import SourceFile
from agentpack.bundle.facts import suite_entry
from agentpack.bundle.lock import Entry, Lock
from agentpack.bundle.sinks import Extractor
from agentpack.core import system
from agentpack.core.findings import Finding, error, warning
from agentpack.core.jsondata import JsonObject
from agentpack.core.secrets import redact
from agentpack.core.secrets.names import is_secret_variable_name
from agentpack.core.tree import Tree
from agentpack.manifests.model import Suite

# A suite is the project's code, and has no business with what signs and publishes the release.
_WITHHELD_PREFIXES = ("AGENTPACK_KEY", "AGENTPACK_REGISTRY")
_SHOWN_BYTES = 400


def run_suites(
    suites: Sequence[Suite], files: Sequence[SourceFile], timeout: int
) -> tuple[list[JsonObject], list[Finding]]:
    entries, findings = [], []
    for suite in suites:
        if suite.runner is None:
            hint = 'give it a "runner" in the manifest'
            findings.append(warning("evaluation-not-run", "this suite has no runner", path=suite.path, hint=hint))
            entries.append(suite_entry(suite))
            continue
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            _copy(files, Path(scratch))
            failure = _run(suite.runner, suite.path, scratch, timeout)
        entries.append(suite_entry(suite, "failed" if failure else "passed"))
        if failure:
            severity = error if suite.required else warning
            hint = f"run `{suite.runner}` yourself; here it sees only the files that ship"
            findings.append(severity("evaluation-failed", f"this suite {failure}", path=suite.path, hint=hint))
    return entries, findings


def _copy(files: Sequence[SourceFile], folder: Path) -> None:
    lock = Lock({file.path: Entry("", file.size, file.executable, file.link) for file in files})
    extractor = Extractor(folder)
    extractor.prepare(lock, Tree(lock.regular_files, lock.links, extractor.read))
    for file in files:
        extractor.take(file.path, lock.files[file.path], file.chunks())


def _run(runner: str, suite_path: str, folder: str, timeout: int) -> str | None:
    """How the runner failed, or `None`."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_WITHHELD_PREFIXES) and "PRIVATE KEY-----" not in value
    }
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            runner,
            shell=True,
            cwd=folder,
            env=environment | {"AGENTPACK_EVAL_PATH": suite_path or "."},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            code = process.wait(timeout)
        except subprocess.TimeoutExpired:
            return f"did not finish in {timeout} s (build.eval_timeout in agentpack.toml)"
        finally:
            _end_session(process)
        output.seek(max(output.seek(0, os.SEEK_END) - 16 * _SHOWN_BYTES, 0))
        return f"failed with exit code {code}: {_last_words(output.read(), environment)}" if code else None


def _end_session(process: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError):
        if sys.platform != "win32":
            os.killpg(process.pid, signal.SIGKILL)
        elif process.poll() is None:
            # Ending the shell alone would leave the runner going.
            command = [system.program_path("taskkill"), "/F", "/T", "/PID", str(process.pid)]
            subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
        process.kill()
    process.wait()


def _last_words(output: bytes, environment: dict[str, str]) -> str:
    text = output.decode(errors="replace")
    for name, value in environment.items():
        if len(value) > 5 and is_secret_variable_name(name):
            text = text.replace(value, "[redacted]")
    return redact(text).strip()[-_SHOWN_BYTES:] or "it printed nothing"
