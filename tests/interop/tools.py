"""Asks each tool for its skills and servers, with no login and no prompt to a model."""

import json
import re
import time
from collections.abc import Callable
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
        ".gemini/settings.json": {"privacy": {"usageStatisticsEnabled": False}},
    }
    for path, document in documents.items():
        write(box.home / path, json.dumps(document))
    codex = f'analytics.enabled = false\nprojects.{json.dumps(project)}.trust_level = "trusted"\n'
    write(box.home / ".codex/config.toml", codex)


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


def ask_copilot(box: Sandbox) -> View:
    with box.talk("copilot", "--headless", "--stdio", "--no-auto-update", "--disable-builtin-mcps") as tool:
        channel = JsonFrames(tool)
        created = channel.call("session.create", workingDirectory=str(box.project), enableConfigDiscovery=True)
        session = created["sessionId"]
        skills = channel.call("session.skills.list", sessionId=session)["skills"]
        servers = _once_settled(lambda: channel.call("session.mcp.list", sessionId=session)["servers"])
        channel.finish()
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
