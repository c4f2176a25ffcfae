"""Real git repositories that stand in for GitHub's, and a terminal to answer on."""

import os
import subprocess
import sys
from contextlib import suppress

from tests.support.projects import write_files


def git(folder, *arguments):
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-C", folder, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def skill(name, body="Say hello."):
    return f"---\nname: {name}\ndescription: Helps with {name}.\n---\n{body}\n"


def plugin_files(name, version="1.0.0", folder=""):
    return {
        f"{folder}.claude-plugin/plugin.json": {"name": name, "version": version},
        f"{folder}skills/{name}-plan/SKILL.md": skill(f"{name}-plan"),
    }


class Repository:
    def __init__(self, folder):
        self.folder = write_files(folder, {})
        git(folder, "init", "--initial-branch=main")

    def commit(self, files, tag=None):
        """Moves `tag`, if it is there already. Returns the commit."""
        write_files(self.folder, files)
        git(self.folder, "add", "--all")
        git(self.folder, "commit", "--message", "Change")
        if tag is not None:
            git(self.folder, "tag", "--force", tag)
        return git(self.folder, "rev-parse", "HEAD")


class Hub:
    """From now on, git finds GitHub's repositories in `folder`, and no other host's anywhere."""

    def __init__(self, folder):
        self.folder = write_files(folder, {})
        rewrites = {
            f"{folder.as_uri()}/": ("https://github.com/", "git@github.com:", "ssh://git@github.com/"),
            f"{folder.as_uri()}/missing/": ("https://", "http://", "ssh://", "git://", "git@"),
        }
        for base, starts in rewrites.items():
            for start in starts:
                git(folder, "config", "--global", "--add", f"url.{base}.insteadOf", start)

    def repository(self, name):
        return Repository(self.folder / name)


def on_terminal(arguments, typed, folder):
    """The exit code, and all that the terminal showed."""
    ours, theirs = os.openpty()
    os.write(ours, typed.encode() + b"\x04")
    command = [sys.executable, "-m", "agentpack", *arguments]
    with subprocess.Popen(command, cwd=folder, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(ours, 1 << 16):
                shown += chunk
    os.close(ours)
    return process.returncode, shown.decode()
