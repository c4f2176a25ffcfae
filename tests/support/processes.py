"""agentpack as a process of its own, for what cannot be tested in this one."""

import json
import os
import subprocess
import sys

MEMORY_CAP = 256_000_000
# jsonschema imports this if it is there, which takes seconds. Only a test dependency brings it.
_AS_A_USER_HAS_IT = "import sys; sys.modules['rfc3987_syntax'] = None"


def command(*arguments, prelude=""):
    """`prelude` is Python that runs first, to set a limit or plant a fault."""
    program = f"{_AS_A_USER_HAS_IT}\n{prelude}\nfrom agentpack.cli.process import run\nraise SystemExit(run())"
    return [sys.executable, "-c", program, *map(str, arguments)]


def run_apart(*arguments, prelude="", env=None, **options):
    return subprocess.run(
        command(*arguments, prelude=prelude),
        env=os.environ | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=120,
        **options,
    )


def run_capped(*arguments):
    """With at most 256 MB of writable memory. Returns the exit code and the codes of the errors."""
    prelude = f"import resource; resource.setrlimit(resource.RLIMIT_DATA, ({MEMORY_CAP}, {MEMORY_CAP}))"
    result = run_apart(*arguments, "--json", prelude=prelude)
    findings = json.loads(result.stdout)["findings"]
    return result.returncode, [finding["code"] for finding in findings if finding["severity"] == "error"]


def dying_at(number, events, signal="SIGKILL"):
    """A prelude that sends the process a signal at the `number`th of these audit events."""
    return f"""
import itertools, os, signal, sys
# A test run in a shell's background inherits an ignored SIGINT.
signal.signal(signal.SIGINT, signal.default_int_handler)
count = itertools.count(1)
def hook(event, _):
    if event in {events!r} and next(count) == {number}:
        os.kill(os.getpid(), signal.{signal})
sys.addaudithook(hook)
"""
