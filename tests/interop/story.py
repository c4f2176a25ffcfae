"""Adds, updates and removes the sample in one project, and compares what the tools see with what they should."""

import shutil
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from tests.interop import sample
from tests.interop.conversation import ARGUMENT, can_write, hold_session, type_command
from tests.interop.sandbox import NoAnswer, Sandbox
from tests.interop.tools import ASK, acknowledge_subagents, skip_opencode_download, trust_project

# The user's own skill. A tool that has stopped reading the project does not pass for one that sees nothing.
_OWN = "own"
# A subject, what is expected of it, and what was seen.
_Comparison = tuple[str, list[str], list[str]]


class Check(NamedTuple):
    tool: str
    step: str
    subject: str
    expected: list[str]
    seen: list[str]

    @property
    def is_met(self) -> bool:
        return self.seen == self.expected


def play(folder: Path, tools: Sequence[str], is_global: bool) -> Iterator[Check]:
    """The home folder stays the same throughout, so what a tool has cached there shows."""
    box = Sandbox(folder / "project", folder / "home")
    for skills in {_own_skills_folder(tool) for tool in tools}:
        sample.write_skill(box.project / skills / _OWN, _OWN)
    box.run("git", "init", "--quiet")
    trust_project(box)
    skip_opencode_download(box)
    scope = ["--global"] if is_global else []
    key, source = folder / "publisher", f"oci-layout:{folder / sample.NAME}"
    _agentpack(box, "keygen", "--no-password", "-o", str(key))

    def publish(version: str) -> None:
        plugin = folder / f"plugin-{version}"
        sample.write_plugin(plugin, version)
        _agentpack(box, "release", str(plugin), "--namespace", "com.example", "--key", f"{key}.key", "--to", source)

    publish(sample.OLD)
    chosen = [f"--tool={tool}" for tool in tools]
    _agentpack(box, "add", source, "--key", f"{key}.pub", "--accept-authority", *chosen, *scope)
    yield from _look(box, tools, "add", [sample.OLD])

    publish(sample.NEW)
    _agentpack(box, "update", "--accept-authority", *scope)
    yield from _look(box, tools, "update", [sample.NEW])

    _agentpack(box, "remove", sample.NAME, *scope)
    yield from _look(box, tools, "remove", [])


def _look(box: Sandbox, tools: Sequence[str], step: str, versions: list[str]) -> Iterator[Check]:
    """`versions` holds the installed version, if there is one."""
    acknowledge_subagents(box)
    for tool in tools:
        try:
            for subject, expected, seen in chain(_listed(box, tool, versions), _used(box, tool, versions)):
                yield Check(tool, step, subject, expected, seen)
        except (NoAnswer, BrokenPipeError) as error:
            raise NoAnswer(f"{tool}, after {step}: {error}\n{box.last_errors()}") from error


def _listed(box: Sandbox, tool: str, versions: list[str]) -> Iterator[_Comparison]:
    view = ASK[tool](box)
    skills = [f"{skill}@{version}" for version in versions for skill in sample.SKILLS[version]]
    yield "skills", sorted([_OWN, *skills]), sample.marks_in(view.skill_descriptions)

    listed = [_status(is_connected) for name, is_connected in view.servers.items() if sample.SERVER in name]
    yield "server", [_status(True)] * len(versions) + versions, listed + sample.take_proofs(box.home)


def _used(box: Sandbox, tool: str, versions: list[str]) -> Iterator[_Comparison]:
    def marks(*names: str) -> list[str]:
        return [f"{name}@{version}" for version in versions for name in names]

    session = hold_session(box, tool)
    # Codex cannot limit a subagent's tools, so it must not get the one that may only read.
    limited = [] if tool == "codex" else ["reader"]
    subagents = marks(*(f"subagent-{name}" for name in ["helper", *limited]))
    yield "subagents", subagents, sample.of_kind("subagent", session.told)
    started = [f"{mark}+shell" for mark in marks("prompt-helper")] + marks(*(f"prompt-{name}" for name in limited))
    yield "delegation", started, session.started
    yield "rule", marks("rule"), sample.of_kind("rule", session.told)
    yield "context hook", marks("context"), sample.of_kind("context", session.told)
    made = list(sample.FILES[:1]) if versions else sorted(sample.FILES)
    yield "shell guard", made, session.made_by_shell
    if can_write(tool):
        yield "file guard", made, session.made_by_writing
    yield "command", marks("command") + [ARGUMENT] * len(versions), type_command(box, tool)
    # The server started in these sessions too.
    sample.take_proofs(box.home)


def _status(is_connected: bool) -> str:
    return "connected" if is_connected else "not-connected"


def _own_skills_folder(tool: str) -> str:
    return ".claude/skills" if tool == "claude-code" else ".agents/skills"


def _agentpack(box: Sandbox, *arguments: str) -> None:
    program = shutil.which("agentpack")
    if program is None:
        raise NoAnswer("agentpack is not on PATH")
    box.run(program, *arguments, with_errors=True)
