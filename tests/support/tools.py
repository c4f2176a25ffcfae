"""Real programs that the tests use."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]


def require_tool(name):
    """The program's path. Without it the test skips, or fails under CI=true."""
    path = shutil.which(name, path=f"{REPOSITORY / '.tools/bin'}{os.pathsep}{os.environ['PATH']}")
    if path is None:
        reason = f"{name} is not installed; .ci/run shows how to install it"
        if os.environ.get("CI") == "true":
            pytest.fail(reason)
        pytest.skip(reason)
    return path


def run_tool(name, *arguments, check=True, **options):
    command = [require_tool(name), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    if check:
        assert result.returncode == 0, f"{command}\n{result.stdout}\n{result.stderr}"
    return result


def git(folder, *arguments, check=True):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    return run_tool("git", *identity, "-C", folder, *arguments, check=check).stdout


def commit_all(folder):
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", "Save")
