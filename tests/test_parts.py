"""The typed parts that one pass over a tree finds."""

import json

import pytest

from agentpack.core.tree import Tree
from agentpack.frameworks.grant_search import find_grants
from agentpack.frameworks.native import NativeFiles
from agentpack.frameworks.parts import Command, Hook, Rule, Skill, Subagent
from agentpack.frameworks.servers import Server

PROMPT = "---\ndescription: Does a thing\n---\nDo it.\n"
HEADER = {"description": "Does a thing"}
RUNS = {"command": "true"}


def parts_in(files):
    texts = {path: value if isinstance(value, str) else json.dumps(value) for path, value in files.items()}
    granted = find_grants(NativeFiles(Tree(texts, {}, lambda path: texts[path].encode())))
    return [(type(part), part.name, part.path, part.tool, part.definition) for part in granted.parts]


@pytest.mark.parametrize(
    ("path", "content", "kind", "name", "tool", "definition"),
    [
        (".claude/agents/a.md", PROMPT, Subagent, "a", "claude-code", HEADER),
        (".codex/agents/a.toml", 'description = "Does a thing"', Subagent, "a", "codex", HEADER),
        ("opencode.json", {"agent": {"a": HEADER}}, Subagent, "a", "opencode", HEADER),
        ("commands/a.md", PROMPT, Command, "a", "claude-code", HEADER),
        (".gemini/commands/a.toml", 'prompt = "Go"', Command, "a", "gemini-cli", {"prompt": "Go"}),
        (".cursor/rules/a.mdc", PROMPT, Rule, "a", "cursor", HEADER),
        ("AGENTS.md", "Be kind.", Rule, "AGENTS", "generic", {}),
        (".cursor/hooks.json", {"hooks": {"stop": [RUNS]}}, Hook, "stop", "cursor", RUNS),
        (".gemini/settings.json", {"mcpServers": {"a": RUNS}}, Server, "a", "gemini-cli", RUNS),
    ],
)
def test_a_part_has_its_tool_and_its_members(path, content, kind, name, tool, definition):
    assert parts_in({path: content}) == [(kind, name, path, tool, definition)]


def test_a_skill_is_its_folder():
    assert parts_in({"skills/a/SKILL.md": PROMPT}) == [(Skill, "a", "skills/a", "agent-skills", HEADER)]


def test_a_file_that_is_pointed_to_is_in_the_manifests_format():
    files = {".cursor-plugin/plugin.json": {"commands": "./more"}, "more/a.md": PROMPT}
    assert parts_in(files) == [(Command, "a", "more/a.md", "cursor", HEADER)]


def test_a_file_that_is_found_twice_is_one_part():
    files = {".claude-plugin/plugin.json": {"commands": "./commands"}, "commands/a.md": PROMPT}
    assert parts_in(files) == [(Command, "a", "commands/a.md", "claude-code", HEADER)]
