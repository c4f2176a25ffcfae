"""Asks each tool for its skills and servers, with no login and no prompt to a model."""

import hashlib
import json
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from tests.interop.channels import ClaudeControl, JsonFrames, JsonLines
from tests.interop.sample import write
from tests.interop.sandbox import Sandbox


class View(NamedTuple):
    skill_descriptions: list[str]
    # Each server's name, and whether the tool is connected to it.
    servers: dict[str, bool]


def trust_project(box: Sandbox) -> None:
    """Records the yes that a user gives in each tool's trust dialog. agentpack itself never does."""
    project = str(box.project)
    documents = {
        ".claude.json": {"projects": {project: {"hasTrustDialogAccepted": True}}},
        ".copilot/config.json": {"trustedFolders": [project]},
        ".gemini/trustedFolders.json": {project: "TRUST_FOLDER"},
        ".gemini/settings.json": {
            "privacy": {"usageStatisticsEnabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
        },
    }
    for path, document in documents.items():
        write(box.home / path, json.dumps(document))
    codex = f'analytics.enabled = false\nprojects.{json.dumps(project)}.trust_level = "trusted"\n'
    write(box.home / ".codex/config.toml", codex)


def acknowledge_subagents(box: Sandbox) -> None:
    """Records the yes that Gemini CLI asks for, for each new or changed subagent of a project."""
    files = (box.project / ".gemini/agents").glob("*.md")
    hashes = {file.stem: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}
    write(box.home / ".gemini/acknowledgments/agents.json", json.dumps({str(box.project): hashes}))


def skip_opencode_download(box: Sandbox) -> None:
    """Before it loads any plugin, OpenCode waits for npm, unless its library seems to be there."""
    lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    for folder in (box.project / ".opencode", box.home / ".config/opencode"):
        (folder / "node_modules").mkdir(parents=True)
        write(folder / "package-lock.json", json.dumps(lock))


def ask_claude(box: Sandbox) -> View:
    with box.talk(
        "claude", "--print", "--verbose", "--input-format=stream-json", "--output-format=stream-json"
    ) as tool:
        channel = ClaudeControl(tool)
        commands = channel.call("initialize")["commands"]
        servers = _once_settled(lambda: channel.call("mcp_status")["mcpServers"])
        channel.finish()
    return View(_descriptions(commands), servers)


def ask_codex(box: Sandbox) -> View:
    project = str(box.project)
    with box.talk("codex", "app-server") as tool:
        channel = JsonLines(tool)
        client = {"name": "agentpack-interop", "version": "1"}
        channel.call("initialize", clientInfo=client, capabilities={"experimentalApi": True})
        channel.send({"method": "initialized"})
        (listing,) = channel.call("skills/list", cwds=[project])["data"]
        # A project's servers belong to a thread.
        thread = channel.call("thread/start", cwd=project, ephemeral=True)["thread"]
        servers = channel.call("mcpServerStatus/list", threadId=thread["id"])["data"]
        channel.finish()
    skills = [skill for skill in listing["skills"] if skill["enabled"]]
    return View(_descriptions(skills), {server["name"]: bool(server["tools"]) for server in servers})


def ask_gemini(box: Sandbox) -> View:
    skills = box.run("gemini", "skills", "list", with_errors=True)
    listing = box.run("gemini", "mcp", "list", with_errors=True)
    servers = re.findall(r"^\S ([^\s:]+).* - (\w+)", listing, re.MULTILINE)
    descriptions = re.findall(r"\[Enabled\].*\n\s*Description:(.*)", skills)
    return View(descriptions, {name: status == "Connected" for name, status in servers})


def ask_opencode(box: Sandbox) -> View:
    skills = json.loads(box.run("opencode", "debug", "skill"))
    listing = re.sub(r"\x1b\[[0-9;]*m", "", box.run("opencode", "mcp", "list", with_errors=True))
    servers = re.findall(r"[✓✗○⚠] (\S+) (\w+)", listing)
    return View(_descriptions(skills), {name: status == "connected" for name, status in servers})


@contextmanager
def _copilot_session(box: Sandbox) -> Iterator[Callable[..., dict]]:
    with box.talk("copilot", "--headless", "--stdio", "--no-auto-update", "--disable-builtin-mcps") as tool:
        channel = JsonFrames(tool)
        created = channel.call("session.create", workingDirectory=str(box.project), enableConfigDiscovery=True)
        yield partial(channel.call, sessionId=created["sessionId"])
        channel.finish()


def expand_in_copilot(box: Sandbox, name: str, argument: str) -> str:
    """The prompt that a command makes, if Copilot lists it. `--prompt` takes no commands."""
    with _copilot_session(box) as call:
        if name not in [command["name"] for command in call("session.commands.list")["commands"]]:
            return ""
        return call("session.commands.invoke", name=name, input=argument)["prompt"]


def ask_copilot(box: Sandbox) -> View:
    with _copilot_session(box) as call:
        skills = call("session.skills.list")["skills"]
        servers = _once_settled(lambda: call("session.mcp.list")["servers"])
    return View(_descriptions([skill for skill in skills if skill["enabled"]]), servers)


def _descriptions(skills: list[dict]) -> list[str]:
    return [skill.get("description", "") for skill in skills]


def _once_settled(list_servers: Callable[[], list[dict]]) -> dict[str, bool]:
    """Waits while a server is starting. The sandbox's time limit ends the wait."""
    while True:
        statuses = {server["name"]: server["status"] for server in list_servers()}
        if "pending" not in statuses.values():
            return {name: status == "connected" for name, status in statuses.items()}
        time.sleep(0.2)


# By the name that `--tool` takes.
ASK: dict[str, Callable[[Sandbox], View]] = {
    "claude-code": ask_claude,
    "codex": ask_codex,
    "gemini-cli": ask_gemini,
    "opencode": ask_opencode,
    "copilot": ask_copilot,
}
