"""Targets for the files of agent tools."""

import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import agentpack
from agentpack.builder.marketplace import read_entries
from agentpack.core.tree import Tree
from agentpack.frameworks.grant_search import find_grants
from agentpack.frameworks.native import NativeFiles
from tests.fuzz.seeds import Targets

_MARKETPLACE = b"""{"metadata": {"pluginRoot": "./plugins"}, "plugins": [
{"name": "a", "source": "./", "skills": ["./skills/a"], "hooks": "${CLAUDE_PLUGIN_ROOT}/hooks.json", "strict": false},
{"name": "b", "source": {"source": "local", "path": "b"}, "lspServers": {"c": {"command": "c"}}}]}"""
_SERVERS = b"""{"mcpServers": {"a": {"command": "./run.sh", "args": ["-y"], "env": {"A": "${A}"}},
"b": {"url": "https://a.example.com:8/b", "headers": {"C": "d"}}}}"""
_HOOKS = b'{"hooks": {"Stop": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "sh ./run.sh"}]}]}}'
_PROMPT = b"---\nname: a\ndescription: b\nallowed-tools: Bash(git:*), Read\ntools: [Read]\n---\n!`./run.sh` @run.sh\n"
_RULES = b'prefix_rule(pattern=["git", ["push", "pull"]], decision="prompt", match=["git push"])\n'
_RECIPE = b"""title: a
description: b
parameters: [{key: name, default: c}]
instructions: |
  {% if name %}{{ name | indent(2) }}{% endif %}
extensions: [{type: stdio, name: d, cmd: npx, args: ["{{ name }}"]}]
sub_recipes: [{name: e, path: "{{ recipe_dir }}/recipe.yaml", values: {name: f}}]
retry: {checks: [{type: shell, command: ./run.sh}]}
"""
_PLACES = {
    ".mcp.json": _SERVERS,
    ".claude-plugin/marketplace.json": _MARKETPLACE,
    ".claude-plugin/plugin.json": b'{"name": "a", "hooks": "./hooks/hooks.json", "commands": ["./commands"]}',
    ".claude/settings.json": b'{"permissions": {"allow": ["Bash(a:*)"], "defaultMode": "plan"}, "env": {"A": "b"}}',
    ".claude/agents/a.md": _PROMPT,
    ".codex/config.toml": b'sandbox_mode = "read-only"\nnotify = ["./run.sh"]\n[mcp_servers.a]\ncommand = "npx"\n',
    ".cursor/hooks.json": b'{"version": 1, "hooks": {"stop": [{"command": "./run.sh"}]}}',
    ".gemini/commands/a.toml": b'prompt = "!{grep {{args}} .} @{run.sh}"\n',
    "gemini-extension.json": _SERVERS,
    "hooks/hooks.json": _HOOKS,
    "opencode.json": b'{"permission": {"bash": {"git *": "allow"}}, "mcp": {"a": {"type": "local", "command": ["b"]}}}',
    "package.json": b'{"scripts": {"postinstall": "./run.sh"}, "dependencies": {"a": "^1"}}',
    "skills/a/SKILL.md": _PROMPT,
}


def marketplace(data: bytes) -> None:
    with tempfile.TemporaryDirectory() as folder, suppress(agentpack.CheckFailed):
        file = Path(folder, ".claude-plugin/marketplace.json")
        file.parent.mkdir()
        file.write_bytes(data)
        for entry in read_entries(Path(folder)):
            assert "source" not in entry.as_manifest


def grants(data: bytes) -> None:
    """The first byte chooses where in a small plugin the rest lies."""
    paths = list(_PLACES)
    grants_in(paths[sum(data[:1]) % len(paths)], data[1:])


def grants_in(path: str, data: bytes) -> None:
    contents = {".claude-plugin/plugin.json": b'{"name": "a"}', "run.sh": b"#!/bin/sh\n", path: data}
    with suppress(agentpack.CheckFailed):
        find_grants(NativeFiles(Tree(contents, {}, contents.__getitem__)))


TARGETS: Targets = {
    "marketplace": (marketplace, [_MARKETPLACE]),
    "grants": (grants, [bytes([number]) + seed for number, seed in enumerate(_PLACES.values())]),
    "starlark": (partial(grants_in, ".codex/rules/default.rules"), [_RULES]),
    "recipe": (partial(grants_in, "recipe.yaml"), [_RECIPE, b'{% extends "recipe.yaml" %}\n']),
}
