"""Adds, updates and removes the sample in one project, and compares what the tools see with what they should."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tests.interop import sample
from tests.interop.sandbox import NoAnswer, Sandbox
from tests.interop.tools import ASK, trust_project

# The user's own skill. A tool that has stopped reading the project does not pass for one that sees nothing.
_OWN = "own"


class Check(NamedTuple):
    tool: str
    step: str
    subject: str
    expected: list[str]
    seen: list[str]

    @property
    def is_met(self) -> bool:
        return self.seen == self.expected


def play(folder: Path, tools: Sequence[str]) -> Iterator[Check]:
    """The home folder stays the same throughout, so what a tool has cached there shows."""
    box = Sandbox(folder / "project", folder / "home")
    for skills in {_own_skills_folder(tool) for tool in tools}:
        sample.write_skill(box.project / skills / _OWN, _OWN)
    box.run("git", "init", "--quiet")
    trust_project(box)
    key, source = folder / "publisher", f"oci-layout:{folder / sample.NAME}"
    _agentpack(box, "keygen", "--no-password", "-o", str(key))

    def publish(version: str) -> None:
        plugin = folder / f"plugin-{version}"
        sample.write_plugin(plugin, version)
        _agentpack(box, "release", str(plugin), "--namespace", "com.example", "--key", f"{key}.key", "--to", source)

    publish(sample.OLD)
    chosen = [f"--tool={tool}" for tool in tools]
    _agentpack(box, "add", source, "--key", f"{key}.pub", "--accept-authority", *chosen)
    yield from _look(box, tools, "add", [sample.OLD])

    publish(sample.NEW)
    _agentpack(box, "update", "--accept-authority")
    yield from _look(box, tools, "update", [sample.NEW])

    _agentpack(box, "remove", sample.NAME)
    yield from _look(box, tools, "remove", [])


def _look(box: Sandbox, tools: Sequence[str], step: str, versions: list[str]) -> Iterator[Check]:
    """`versions` holds the installed version, if there is one."""
    skills = [f"{skill}@{version}" for version in versions for skill in sample.SKILLS[version]]
    for tool in tools:
        try:
            view = ASK[tool](box)
        except (NoAnswer, BrokenPipeError) as error:
            raise NoAnswer(f"{tool}, after {step}: {error}\n{box.last_errors()}") from error
        yield Check(tool, step, "skills", sorted([_OWN, *skills]), sample.marks_in(view.skill_descriptions))

        listed = [_status(is_connected) for name, is_connected in view.servers.items() if sample.SERVER in name]
        started = sample.take_proofs(box.home, "server")
        yield Check(tool, step, "server", [_status(True)] * len(versions) + versions, listed + started)

        hooks = sample.take_proofs(box.home, "hook")
        if tool == "claude-code":
            yield Check(tool, step, "hook", versions, hooks)


def _status(is_connected: bool) -> str:
    return "connected" if is_connected else "not-connected"


def _own_skills_folder(tool: str) -> str:
    return ".claude/skills" if tool == "claude-code" else ".agents/skills"


def _agentpack(box: Sandbox, *arguments: str) -> None:
    program = shutil.which("agentpack")
    if program is None:
        raise NoAnswer("agentpack is not on PATH")
    box.run(program, *arguments, with_errors=True)
