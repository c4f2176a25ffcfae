"""Finds out, from what a tool sends to its model, which subagents, commands, hooks and rules it has loaded."""

import json
from collections.abc import Callable
from typing import NamedTuple

from tests.interop import sample
from tests.interop.sandbox import Sandbox
from tests.interop.sessions import Call, converse
from tests.interop.tools import expand_in_copilot

# Only the main agent is given the prompt, so no subagent takes a call that was meant for it.
_PROMPT = "Follow the script."
ARGUMENT = "Ada"


class Dialect(NamedTuple):
    shell: str
    command_member: str
    # The tool that writes a file, and its members for the path and the text. Codex has only patches.
    write: tuple[str, str, str] | None
    delegate: Callable[[str], Call]


def _task(tool: str) -> Callable[[str], Call]:
    return lambda name: Call(tool, {"subagent_type": name, "description": "Help", "prompt": "Help."})


_DIALECTS = {
    "claude-code": Dialect("Bash", "command", ("Write", "file_path", "content"), _task("Agent")),
    "codex": Dialect(
        "exec_command",
        "cmd",
        None,
        lambda name: Call("spawn_agent", {"agent_type": name, "message": "Help."}, namespace="multi_agent_v1"),
    ),
    "gemini-cli": Dialect(
        "run_shell_command",
        "command",
        ("write_file", "file_path", "content"),
        lambda name: Call("invoke_agent", {"agent_name": name, "prompt": "Help."}),
    ),
    "opencode": Dialect("bash", "command", ("write", "filePath", "content"), _task("task")),
    "copilot": Dialect(
        "bash",
        "command",
        ("create", "path", "file_text"),
        lambda name: Call("task", {"agent_type": name, "name": "help", "description": "Help", "prompt": "Help."}),
    ),
}


class Session(NamedTuple):
    # The marks in the first request: what the model is told before it does anything.
    told: list[str]
    # The subagents that started, each with whether it was offered a shell.
    started: list[str]
    # The files that the model's shell commands made, and those that its writing tool made.
    made_by_shell: list[str]
    made_by_writing: list[str]


def can_write(tool: str) -> bool:
    return _DIALECTS[tool].write is not None


def hold_session(box: Sandbox, tool: str) -> Session:
    dialect = _DIALECTS[tool]
    calls = [_shell(dialect, f"touch by-shell/{name}") for name in sample.FILES]
    if dialect.write:
        writer, path, text = dialect.write
        calls += [Call(writer, {path: str(box.project / "by-writing" / name), text: "x"}) for name in sample.FILES]
    calls += [dialect.delegate(_name_in(tool, name)) for name in sample.SUBAGENTS]
    if tool == "codex":
        # It does not wait for its subagents.
        calls.append(_shell(dialect, "sleep 3"))
    for folder in ("by-shell", "by-writing"):
        (box.project / folder).mkdir(exist_ok=True)

    requests = converse(box, tool, _PROMPT, [call._replace(when=_PROMPT) for call in calls])
    requests = [request for request in requests if request.get("tools")]
    started = {
        f"{mark}{'+shell' if _offers(request, dialect.shell) else ''}"
        for request in requests
        for mark in sample.of_kind("prompt", _marks(request))
    }
    return Session(_marks(requests[0]), sorted(started), _take(box, "by-shell"), _take(box, "by-writing"))


def type_command(box: Sandbox, tool: str) -> list[str]:
    """The command's mark, if typing its name brings its text to the model, and then the argument, if that follows."""
    name = _name_in(tool, sample.COMMAND)
    if tool == "copilot":
        text = expand_in_copilot(box, name, ARGUMENT)
    else:
        # Without a terminal, Gemini CLI puts a hook's context before the prompt, and then misses the command.
        switch = box.home / "no-context"
        switch.touch()
        sign = "$" if tool == "codex" else "/"
        text = json.dumps(converse(box, tool, f"{sign}{name} {ARGUMENT}", may_refuse=True)[-1:])
        switch.unlink()
    marks = sample.of_kind("command", sample.marks_in([text]))
    # Codex has no placeholders. Its model reads the argument in the user's message.
    argument = ARGUMENT if tool == "codex" else f"Greet {ARGUMENT}."
    return [*marks, ARGUMENT] if marks and argument in text else marks


def _name_in(tool: str, part: str) -> str:
    return f"{sample.NAME}:{part}" if tool == "claude-code" else part


def _shell(dialect: Dialect, command: str) -> Call:
    return Call(dialect.shell, {dialect.command_member: command, "description": "Run it"})


def _offers(request: dict, tool: str) -> bool:
    return f'"name": "{tool}"' in json.dumps(request["tools"])


def _marks(request: dict) -> list[str]:
    return sample.marks_in([json.dumps(request)])


def _take(box: Sandbox, folder: str) -> list[str]:
    files = sorted((box.project / folder).iterdir())
    for file in files:
        file.unlink()
    return [file.name for file in files]
