"""agentpack 0.1.0, installed from this repository's history."""

import subprocess
import sys

import pytest

from tests.support.tools import REPOSITORY, run_tool

COMMIT = "8cdc8b8"


def install_first_release(folder):
    """Returns a function that runs its command, which must succeed."""
    if run_tool("git", "-C", REPOSITORY, "archive", "-o", folder / "old.tar", COMMIT, check=False).returncode:
        pytest.skip(f"this checkout does not have commit {COMMIT}")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    install = ("--python", folder / "venv/bin/python", "install", "--quiet", "--no-compile", folder / "old.tar")
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    # -I keeps this checkout's own package out of its way.
    return lambda *arguments: run_tool(str(folder / "venv/bin/python"), "-I", "-m", "agentpack", *arguments).stdout
