"""Marks each part of a Claude Code plugin, and finds the marks again where an agent tool would load them.

It reads only files, and nothing that an installer reports. So one rule counts for every installer.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

KINDS = ("skill", "server", "subagent", "command", "hook", "rule")

_SKILLS = ".agents/skills/*/SKILL.md"
_CLAUDE_SKILLS = ".claude/skills/*/SKILL.md"
_CLAUDE_AGENTS = ".claude/agents/**/*.md"
_CLAUDE_COMMANDS = ".claude/commands/**/*.md"
_CLAUDE_RULES = ".claude/rules/**/*.md"
_CLAUDE_HOOKS = ".claude/settings.json"
# Where each tool looks in a project, other tools' folders included. A command also counts as a skill.
PLACES = {
    "claude-code": {
        "skill": [_CLAUDE_SKILLS],
        "server": [".mcp.json"],
        "subagent": [_CLAUDE_AGENTS],
        "command": [_CLAUDE_COMMANDS, _CLAUDE_SKILLS],
        "hook": [_CLAUDE_HOOKS],
        "rule": [_CLAUDE_RULES, "CLAUDE.md", "AGENTS.md"],
    },
    "codex": {
        "skill": [_SKILLS],
        "server": [".codex/config.toml"],
        "subagent": [".codex/agents/**/*.toml"],
        "command": [_SKILLS, ".codex/skills/*/SKILL.md"],
        "hook": [".codex/hooks.json", ".codex/config.toml"],
        "rule": ["AGENTS.md"],
    },
    "gemini-cli": {
        "skill": [_SKILLS],
        "server": [".gemini/settings.json"],
        "subagent": [".gemini/agents/*.md"],
        "command": [".gemini/commands/**/*.toml", _SKILLS],
        "hook": [".gemini/settings.json"],
        "rule": ["GEMINI.md"],
    },
    "opencode": {
        "skill": [_SKILLS, _CLAUDE_SKILLS],
        "server": ["opencode.json"],
        "subagent": [".opencode/agents/**/*.md"],
        "command": [".opencode/commands/**/*.md", _SKILLS],
        "hook": [".opencode/plugins/*.js"],
        "rule": ["AGENTS.md", "opencode.json"],
    },
    "copilot": {
        "skill": [_SKILLS, _CLAUDE_SKILLS],
        "server": [".github/mcp.json", ".mcp.json"],
        "subagent": [".github/agents/**/*.md", _CLAUDE_AGENTS],
        "command": [_CLAUDE_COMMANDS, _SKILLS, ".github/skills/*/SKILL.md"],
        "hook": [".github/hooks/*.json", _CLAUDE_HOOKS],
        "rule": [".github/**/*instructions.md", _CLAUDE_RULES, "AGENTS.md", "GEMINI.md"],
    },
    "cursor": {
        "skill": [_SKILLS, _CLAUDE_SKILLS],
        "server": [".cursor/mcp.json"],
        "subagent": [".cursor/agents/*.md", _CLAUDE_AGENTS],
        "command": [".cursor/commands/*.md", _SKILLS, ".codex/skills/*/SKILL.md"],
        "hook": [".cursor/hooks.json", _CLAUDE_HOOKS],
        "rule": [".cursor/rules/**/*.mdc", "AGENTS.md"],
    },
    "goose": {
        "skill": [_SKILLS, _CLAUDE_SKILLS],
        "server": [".agents/plugins/*/.mcp.json"],
        "subagent": [".goose/agents/*.md", ".agents/agents/*.md", _CLAUDE_AGENTS],
        "command": [_SKILLS, ".goose/skills/*/SKILL.md"],
        "hook": [".agents/plugins/*/hooks/hooks.json"],
        "rule": ["AGENTS.md", ".goosehints"],
    },
}
# What Claude Code and Copilot read in a plugin that they load whole.
_IN_PLUGIN = {
    "skill": ["skills/*/SKILL.md"],
    "server": [".mcp.json"],
    "subagent": ["agents/*.md"],
    "command": ["commands/*.md"],
    "hook": ["hooks/hooks.json"],
}
_MARK = re.compile(r"partmark\d{3}")
_HIDDEN_PATH = re.compile(r"\.[a-z]+/[\w./-]+")


class Part(NamedTuple):
    kind: str
    name: str
    mark: str


def mark_parts(plugin: Path) -> list[Part]:
    """Changes the plugin: a mark ends each text and each hook's command, and each server's name."""
    parts: list[Part] = []

    def new_mark(kind: str, name: str) -> str:
        parts.append(Part(kind, name, f"partmark{len(parts):03}"))
        return parts[-1].mark

    for kind, file in _texts(plugin):
        with file.open("a") as text:
            text.write(f"\n{new_mark(kind, str(file.relative_to(plugin)))}\n")
    for file in plugin.glob(".mcp.json"):
        document = json.loads(file.read_bytes())
        servers = document.get("mcpServers", document)
        for name in list(servers):
            servers[f"{name}-{new_mark('server', name)}"] = servers.pop(name)
        file.write_text(json.dumps(document))
    for file in plugin.glob("hooks/hooks.json"):
        document = json.loads(file.read_bytes())
        for event, groups in document["hooks"].items():
            for hook in (hook for group in groups for hook in group["hooks"]):
                hook["command" if "command" in hook else "prompt"] += f" {new_mark('hook', event)}"
        file.write_text(json.dumps(document))
    for file in plugin.glob("hooks/hooks-cursor.json"):
        _mark_twins(file, parts)
    return parts


def _mark_twins(file: Path, parts: list[Part]) -> None:
    """A hook that the plugin also spells for Cursor is one part, and either spelling counts."""
    document = json.loads(file.read_bytes())
    for event, hooks in document["hooks"].items():
        twins = [part for part in parts if part.kind == "hook" and part.name.lower() == event.lower()]
        for hook, twin in zip(hooks, twins, strict=False):
            hook["command"] += f" {twin.mark}"
    file.write_text(json.dumps(document))


def _texts(plugin: Path) -> Iterator[tuple[str, Path]]:
    for kind in ("skill", "subagent", "command"):
        yield from ((kind, file) for file in sorted(_files(plugin, _IN_PLUGIN[kind])))
    yield from (("rule", file) for file in sorted(plugin.glob("rules/**/*.md*")))
    for extension in plugin.glob("gemini-extension.json"):
        if context := json.loads(extension.read_bytes()).get("contextFileName"):
            yield "rule", plugin / context


def parts_reaching(tool: str, project: Path, parts: list[Part]) -> set[Part]:
    found = set()
    for kind in KINDS:
        files = _files(project, PLACES[tool][kind])
        for plugin in _whole_plugins(tool, project):
            files += _files(plugin, _IN_PLUGIN.get(kind, []))
        if kind in ("hook", "rule"):
            files += [named for file in files for named in _files_named_in(file, project)]
        marks = {mark for file in files for mark in _MARK.findall(file.read_text(errors="replace"))}
        found |= {part for part in parts if part.kind == kind and part.mark in marks}
    return found


def _whole_plugins(tool: str, project: Path) -> list[Path]:
    if tool == "claude-code":
        return [manifest.parents[1] for manifest in project.glob(".claude/skills/*/.claude-plugin/plugin.json")]
    settings = project / ".github/copilot/settings.json"
    if tool != "copilot" or not settings.exists():
        return []
    document = json.loads(settings.read_bytes())
    plugins = []
    for name, _, marketplace in (key.partition("@") for key in document["enabledPlugins"]):
        folder = project / document["extraKnownMarketplaces"][marketplace]["source"]["path"]
        entries = json.loads((folder / ".claude-plugin/marketplace.json").read_bytes())["plugins"]
        plugins += [folder / entry["source"] for entry in entries if entry["name"] == name]
    return plugins


def _files_named_in(file: Path, project: Path) -> list[Path]:
    """A hook may run a generated script, and a rule may be imported."""
    paths = [project / path for path in _HIDDEN_PATH.findall(file.read_text())]
    return [path for path in paths if path.is_file()]


def _files(folder: Path, patterns: list[str]) -> list[Path]:
    return [file for pattern in patterns for file in folder.glob(pattern)]
