"""Projects that must give one digest everywhere. As a program, writes them and their digests here into a folder."""

import json
import os
import shutil
import sys
from pathlib import Path

from agentpack.core.digests import digest_of
from tests.support.processes import run_apart
from tests.support.projects import write_files, write_project
from tests.support.publisher import large_files
from tests.support.tools import commit_all, git

SKILL = "---\nname: greet\ndescription: Greets the user.\n---\nSay hello.\n"
_PLAIN = {
    "skills/greet/SKILL.md": SKILL,
    "Zebra.md": "Upper case sorts first.\n",
    "déjà vu/日本語.md": "Not ASCII.\n",
    "tools/start.bat": "@echo off\r\n",
    "notes/control.txt": b"a\x1ab\r\n\0",
    ".gitignore": "*.log\nscratch/\n",
    ".agentpackignore": "notes/private.md\n",
    "notes/private.md": "Left out.\n",
}
_IN_GIT = _PLAIN | {
    "CLAUDE.md": Path("AGENTS.md"),
    "docs/greet": Path("../skills/greet"),
    "tools/run.sh": "#!/bin/sh\necho hello\n",
    "tools/always-crlf.cmd": "@echo off\n",
    "knowledge/long.txt": "A line, of which there are enough for several chunks.\n" * 50_000,
    ".gitattributes": "*.cmd text eol=crlf\n*.md text\n",
}
_WORKSPACE = {
    "agentpack.toml": '[workspace]\nmembers = ["agents/*"]\n',
    "agents/one/AGENTS.md": "Be the first.\n",
    "agents/two/skills/greet/SKILL.md": SKILL,
}
# What Git for Windows sets for an account that may not make links.
AS_ON_WINDOWS = ("-c", "core.autocrlf=true", "-c", "core.symlinks=false", "-c", "core.filemode=false")
COMMITTED = ("manifest", "derived", "workspace")


def write_references(folder):
    write_project(folder / "outside-git", _PLAIN | large_files())
    write_project(folder / "manifest", _IN_GIT)
    write_files(folder / "derived", _IN_GIT | {"AGENTS.md": "Be kind.\n"})
    write_files(folder / "workspace", _WORKSPACE)
    for name in ("manifest", "derived"):
        (folder / name / "tools/run.sh").chmod(0o755)
    for name in COMMITTED:
        commit_all(folder / name)


def clone(origin, folder, *settings):
    git(origin, "clone", "-q", *settings, origin, folder)
    return folder


def digests_of(project):
    flags = ["--workspace"] if (project / "agentpack.toml").exists() else []
    result = run_apart("build", project, *flags, "--json")
    assert result.returncode == 0, result
    return sorted(digest_of(bundle.read_bytes()) for bundle in project.rglob("*.tar.gz"))


if __name__ == "__main__":
    os.environ |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    top = Path(sys.argv[1])
    write_references(top)
    built = {name: digests_of(clone(top / name, top / "clones" / name)) for name in COMMITTED}
    built["outside-git"] = digests_of(shutil.copytree(top / "outside-git", top / "clones/outside-git"))
    (top / "digests.json").write_text(json.dumps(built))
