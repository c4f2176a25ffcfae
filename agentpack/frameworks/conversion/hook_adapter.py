"""Runs a package's hook in an agent tool, and translates its input and its verdict if it was written for another.

agentpack copies this file beside the packages, where `python3` runs it with the path of a hook's plan. So it imports
only the standard library, and keeps to Python 3.9.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

_PATCHED_FILE = re.compile(r"^[ \t]*\*\*\* (Add|Update|Delete) File: (.+)$", re.MULTILINE)
_MOVED_TO = re.compile(r"^[ \t]*\*\*\* Move to: (.+)$", re.MULTILINE)
_GLOB = re.compile(r"[*?\[\]{}()!\\]")
# Without it, a guard would see nothing to object to.
_NEEDED = {"Bash": "command", "Read": "file_path", "Edit": "file_path", "Write": "file_path"}
# The member that a matcher is for.
_SUBJECTS = {
    "SessionStart": "source",
    "SessionEnd": "reason",
    "PreCompact": "trigger",
    "SubagentStart": "agent_type",
    "SubagentStop": "agent_type",
}


@dataclass
class Verdict:
    block: str = ""
    ask: str = ""
    context: str = ""
    message: str = ""


class Hook:
    def __init__(self, plan_path: str) -> None:
        with open(plan_path, encoding="utf-8") as file:
            self.plan: Json = json.load(file)
        here = os.path.dirname(os.path.abspath(plan_path))
        self.root = os.path.normpath(os.path.join(here, self.plan["root"]))
        self.project = self.plan["project"] and os.path.normpath(os.path.join(here, self.plan["project"]))
        self.deadline = time.monotonic() + self.plan["seconds"]

    def pass_through(self, given: bytes) -> int:
        """In the tool that it was written for, it only needs to find its files."""
        folder = self._folder(_object(given.decode(errors="replace")))
        return subprocess.run(self._words(), input=given, cwd=folder, env=self._environment(folder)).returncode

    def verdict(self, given: bytes) -> Verdict:
        payload = _renamed(json.loads(given), self.plan["target"]["members"])
        payload["cwd"] = self._folder(payload)
        verdicts = [self._ask_hook(self._as_expected(item)) for item in self._inputs(payload)]
        return Verdict(
            block=_joined(verdict.block for verdict in verdicts),
            ask=_joined(verdict.ask for verdict in verdicts),
            context=_joined(verdict.context for verdict in verdicts),
            message=_joined(verdict.message for verdict in verdicts),
        )

    def reply(self, verdict: Verdict) -> str:
        """An approval is never passed on, so the tool still asks as it would have."""
        target = self.plan["target"]
        if verdict.ask and not verdict.block and target["ask"]:
            reply = _filled(target["ask"], verdict.ask)
        elif (verdict.block or verdict.ask) and target["block"]:
            reply = _filled(target["block"], verdict.block or verdict.ask)
        elif (verdict.block or verdict.context) and target["context"]:
            reply = _filled(target["context"], _joined(iter((verdict.block, verdict.context))))
        else:
            reply = {}
        if verdict.message and target["shows_messages"]:
            reply["systemMessage"] = verdict.message
        return json.dumps(reply) if reply else str(target["silence"])

    def _inputs(self, payload: Json) -> Iterator[Json]:
        """What the hook is to judge, by neutral names. One patch may be several changes."""
        event, subjects = self.plan["event"], self.plan["subjects"]
        if event in ("PreToolUse", "PostToolUse"):
            for name, members in self._calls(payload):
                # The tool's own matcher has chosen among a server's tools.
                is_chosen = name.startswith("mcp__") and any(item.startswith("mcp__") for item in subjects or ())
                if subjects is None or name in subjects or is_chosen:
                    yield {**payload, "tool_name": name, "tool_input": members}
            return
        if event == "SessionStart" and payload.get("source") in (None, "new"):
            payload["source"] = "startup"
        if event == "Stop":
            payload["stop_hook_active"] = bool(payload.get("stop_hook_active"))
        if subjects is None or payload.get(_SUBJECTS[event]) in subjects:
            yield payload

    def _calls(self, payload: Json) -> Iterator[tuple[str, Json]]:
        name, given = payload["tool_name"], payload.get("tool_input", {})
        call = self.plan["target"]["calls"].get(name)
        if call is None:
            yield name, given
            return
        if isinstance(given, str):
            given = _object(given) or {call["patch"]: given}
        if call["patch"] and call["patch"] in given:
            changes = _changes(given[call["patch"]])
        else:
            changes = [(call["neutral"], _renamed(given, call["members"]))]
        for neutral, members in changes:
            needed = _NEEDED.get(neutral)
            if needed is not None and not members.get(needed):
                raise ValueError(f"the input of {name} has no {needed}")
            if needed != "file_path":
                yield neutral, members
                continue
            for path in members[needed] if isinstance(members[needed], list) else [members[needed]]:
                full_path = os.path.normpath(os.path.join(payload["cwd"], path))
                # Only the tool knows which files anything else comes to, as it may even ignore case.
                is_one_file = os.path.isfile(full_path) and not _GLOB.search(path)
                if call["takes_globs"] and self.plan["is_guard"] and not is_one_file:
                    raise ValueError(f"it cannot judge a pattern or a folder, so give {name} each file's exact path")
                yield neutral, {**members, needed: full_path}

    def _as_expected(self, neutral: Json) -> Json:
        source = self.plan["source"]
        payload = {**neutral, "hook_event_name": source["event"], "workspace_roots": [self.project or neutral["cwd"]]}
        payload.update({own: neutral[name] for own, name in source["members"].items() if name in neutral})
        for own, call in source["calls"].items():
            if call["neutral"] == neutral.get("tool_name"):
                members = {name: key for key, name in call["members"].items()}
                return {**payload, "tool_name": own, "tool_input": _renamed(neutral["tool_input"], members)}
        return payload

    def _ask_hook(self, payload: Json) -> Verdict:
        done = subprocess.run(
            self._words(),
            input=json.dumps(payload),
            cwd=payload["cwd"],
            env=self._environment(payload["cwd"]),
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=self.deadline - time.monotonic(),
        )
        if done.returncode == 2:
            return Verdict(block=done.stderr.strip() or self._refusal())
        fails_closed = self.plan["fails_closed"]
        if done.returncode not in ((0,) if fails_closed else (0, 1)):
            raise OSError(f"it ended with status {done.returncode}: {done.stderr.strip()}")
        sys.stderr.write(done.stderr)
        answer = _object(done.stdout)
        is_context = self.plan["source"]["takes_plain_context"] and done.returncode == 0
        if is_context and not done.stdout.lstrip().startswith("{"):
            return Verdict(context=done.stdout.strip())
        if fails_closed and not answer and done.stdout.strip() not in ("{}", self.plan["source"]["silence"]):
            raise ValueError("it gave no verdict")
        return self._read_answer(answer)

    def _read_answer(self, answer: Json) -> Verdict:
        """Hooks that serve several tools choose among their spellings, so each is understood."""
        members = {**answer, **(answer.get("hookSpecificOutput") or {})}
        decisions = {answer.get("permissionDecision"), *map(members.get, ("decision", "permissionDecision"))}
        decisions.add(members.get("permission"))
        reason = _first(members, "permissionDecisionReason", "reason", "agent_message", "user_message", "stopReason")
        verdict = Verdict(
            context=_first(members, "additionalContext", "additional_context"),
            message=_first(members, "systemMessage"),
            block=_first(members, "followup_message"),
        )
        halts = members.get("continue") is False
        if halts and self.plan["event"] in ("Stop", "SubagentStop"):
            verdict.block = ""  # To block a stop is to go on.
        elif halts or decisions & {"block", "deny"}:
            verdict.block = reason or verdict.message or self._refusal()
        elif any(members.get(key) for key in ("updatedInput", "updated_input", "modifiedArgs", "tool_input")):
            verdict.block = f"{self._refusal()}, since the hook would have changed it and cannot do so in this tool"
        elif "ask" in decisions:
            verdict.ask = reason or self._refusal()
        return verdict

    def _refusal(self) -> str:
        return f"A hook of {self.plan['package']} stopped this"

    def _folder(self, payload: Json) -> str:
        for folder in (payload.get("cwd"), *(payload.get("workspace_roots") or ()), self.project):
            if isinstance(folder, str) and os.path.isdir(folder):
                return folder
        return os.getcwd()

    def _words(self) -> list[str]:
        command, arguments = self.plan["command"], self.plan["arguments"]
        variable = re.compile(r"\$\{(?:\w*PLUGIN_ROOT|extensionPath)\}")
        if arguments is not None:
            return [variable.sub(lambda _: self.root, word) for word in (command, *arguments)]
        # Tools also fill it in between single quotes. Any other path is left to the shell, where it stays text.
        if re.fullmatch(r"[\w./+-]+", self.root):
            command = variable.sub(lambda _: self.root, command)
        return [shutil.which("bash") or "sh", "-c", command]

    def _environment(self, folder: str) -> dict[str, str]:
        # A hook that serves several tools tells them apart by these, and is to answer as it would at home.
        hidden = ("COPILOT_CLI", "CURSOR_PLUGIN_ROOT") if "target" in self.plan else ()
        environment = {name: value for name, value in os.environ.items() if name not in hidden}
        project = self.project or os.environ.get("CLAUDE_PROJECT_DIR") or folder
        environment.update(dict.fromkeys(self.plan["project_variables"], project))
        environment.update(dict.fromkeys(self.plan["root_variables"], self.root))
        base = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
        data = os.path.join(base, "agentpack", "plugin-data", self.plan["package"])
        environment.update(dict.fromkeys(("CLAUDE_PLUGIN_DATA", "PLUGIN_DATA"), data))
        if self.plan["uses_data"]:
            os.makedirs(data, exist_ok=True)
        return environment


def _changes(patch: str) -> list[tuple[str, Json]]:
    pieces = _PATCHED_FILE.split(patch)[1:]
    if not pieces:
        raise ValueError("the patch names no file")
    changes: list[tuple[str, Json]] = []
    for start in range(0, len(pieces), 3):
        action, path, body = pieces[start : start + 3]
        old = "\n".join(line[1:] for line in body.split("\n") if line.startswith(("-", " ")))
        new = "\n".join(line[1:] for line in body.split("\n") if line.startswith(("+", " ")))
        if action == "Add":
            changes.append(("Write", {"file_path": path.strip(), "content": new}))
        else:
            changes.append(("Edit", {"file_path": path.strip(), "old_string": old, "new_string": new}))
        changes += [("Write", {"file_path": moved.strip(), "content": new}) for moved in _MOVED_TO.findall(body)]
    return changes


def _object(text: str) -> Json:
    try:
        value = json.loads(text)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def _renamed(members: Json, names: dict[str, str]) -> Json:
    kept = {key: value for key, value in members.items() if key not in names}
    return {**kept, **{names[key]: value for key, value in members.items() if key in names}}


def _first(members: Json, *keys: str) -> str:
    return next((members[key] for key in keys if isinstance(members.get(key), str) and members[key].strip()), "")


def _joined(texts: Iterator[str]) -> str:
    return "\n\n".join(dict.fromkeys(filter(None, texts)))


def _filled(reply: Any, text: str) -> Any:
    if isinstance(reply, dict):
        return {key: _filled(value, text) for key, value in reply.items()}
    return text if reply == "{text}" else reply


def main(plan_path: str) -> int:
    hook = Hook(plan_path)
    given = sys.stdin.buffer.read()
    if "target" not in hook.plan:
        return hook.pass_through(given)
    try:
        verdict = hook.verdict(given)
    except Exception as failure:  # Whatever went wrong, a guard must not let the step pass.
        # A timeout's own words would repeat the command, which may hold a secret.
        cause = "it took too long" if isinstance(failure, subprocess.TimeoutExpired) else str(failure)
        problem = f"A hook of {hook.plan['package']} could not run: {cause}"
        sys.stderr.write(f"{problem}\n")
        if not hook.plan["is_guard"]:
            return 1
        verdict = Verdict(block=problem)
    sys.stdout.write(hook.reply(verdict))
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
