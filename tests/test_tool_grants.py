"""The grants that are found in each agent tool's own files."""

import json

import pytest

from agentpack.core.tree import Tree
from agentpack.frameworks.grant_search import find_grants
from agentpack.frameworks.native import NativeFiles

RECIPE = "title: t\ndescription: d\ninstructions: i\n"
EVE = {"package.json": {"dependencies": {"eve": "1"}}, "agent/instructions.md": "Help."}


def found_in(files):
    texts = {path: value if isinstance(value, str) else json.dumps(value) for path, value in files.items()}
    return find_grants(NativeFiles(Tree(texts, {}, lambda path: texts[path].encode())))


def one(files, grant_type):
    [grant] = [grant for grant in found_in(files).grants if grant.type == grant_type]
    return grant


def header(text):
    return f"---\n{text}\n---\nDo it.\n"


GRANTS = [
    ({"p/.app.json": {"apps": {"mail": {"id": "c1"}, "chat": {"id": "c2"}}}}, "connector mail, connector chat"),
    ({".codex-plugin/plugin.json": {"apps": "./x.json"}, "x.json": {"apps": {"m": {"id": "c"}}}}, "connector m"),
    ({"s/agents/openai.yaml": "dependencies: {tools: [{type: mcp, value: a}]}"}, "connector a"),
    ({"s/agents/openai.yaml": "dependencies: {tools: [{type: mcp, value: a, url: 'https://a.test'}]}"}, "mcp-server a"),
    ({".codex/agents/a.toml": 'name = "a"\nnotify = ["x"]'}, "subagent a, hook notify"),
    (
        {".codex/config.toml": '[agents.r]\nconfig_file = "r.toml"', ".codex/r.toml": 'web_search = "live"'},
        "subagent r, subagent r, permission web_search",
    ),
    ({".codex/rules/a.rules": 'prefix_rule(pattern = ["git", ["log", "show"]])'}, "permission allow"),
    ({".gemini/commands/a.toml": 'prompt = "\\u0021{ls}"'}, "inline-shell shell"),
    ({".gemini/sandbox.bashrc": "x"}, "plugin-code sandbox.bashrc"),
    ({".gemini/settings.json": {"tools": {"discoveryCommand": "x"}}}, "hook tools.discoveryCommand"),
    ({"gemini-extension.json": {"settings": [{"name": "Key", "envVar": "A_KEY"}]}}, "permission settings.A_KEY"),
    ({"tui.json": {"plugin": ["a@1", ["b", {"x": 1}]]}}, "package a@1, package b"),
    ({".opencode/plugins/a.ts": "", ".opencode/tool/b.js": ""}, "plugin-code a.ts, plugin-code b.js"),
    ({".opencode/modes/m.md": header("permission: {bash: allow}")}, "permission permission, subagent m"),
    ({"opencode.json": {"command": {"c": {"template": "x!`ls`"}}}}, "inline-shell shell"),
    ({"opencode.json": {"mcp": {"servers": {"a": {"command": ["a"]}}}}}, "mcp-server a"),
    ({"opencode.json": {"lsp": {"l": {"command": ["l"]}}}}, "lsp-server l"),
    ({"knowledge/a.json": {"title": "t", "description": "d", "prompt": "p"}}, "permission extensions"),
    ({"tests/x.yml": RECIPE + "extensions: [{name: s, cmd: s}]"}, "mcp-server s"),
    ({"r.yaml": RECIPE.replace("title", '"\\x74itle"') + "extensions: [{name: s, cmd: s}]"}, "mcp-server s"),
    ({"r.yaml": RECIPE + "extensions: []\nretry: {checks: [{command: a}]}"}, "hook retry.checks"),
    ({".agents/plugins/p/hooks/hooks.json": {"hooks": {"Stop": [{"command": "x"}]}}}, "hook Stop"),
    ({".deepagents/hooks.json": {"hooks": [{"command": ["x"], "events": ["a"]}]}}, "hook listed events"),
    ({"subagents/a/agent.json": {"description": "d"}, "subagents/a/AGENTS.md": "Help."}, "subagent a"),
    ({"tools.json": {"tools": [{"name": "t", "mcp_server_name": "s", "mcp_server_url": "u"}]}}, "mcp-server s"),
    (
        EVE | {"agent/tools/a.ts": "", "agent/tools/a.test.ts": "", "lib/b.ts": ""},
        "plugin-code a.ts, package package.json",
    ),
    (EVE | {"agent/subagents/s/agent.ts": "", "agent/hooks/h.ts": ""}, "hook h, subagent s, package package.json"),
    ({"tools/a.ts": "", "agent.ts": ""}, ""),
    ({".github/hooks/a.json": {"version": 1, "hooks": {"preToolUse": [{"bash": "x"}]}}}, "hook preToolUse"),
    ({"com.github.copilot/hooks/hooks.json": {"hooks": {"Stop": [{"command": "x"}]}}}, "hook Stop"),
    ({".vscode/mcp.json": {"servers": {"a": {"url": "https://a.test"}}}}, "mcp-server a"),
    ({".github/agents/a.agent.md": header("mcp-servers: {s: {command: s}}")}, "mcp-server s, subagent a"),
    ({".github/lsp.json": {"lspServers": {"l": {"command": "l"}}}}, "lsp-server l"),
    ({".cursor/hooks.json": {"version": 1, "hooks": {"stop": [{"command": "x"}]}}}, "hook stop"),
    ({".cursor/worktrees.json": {"setup-worktree": ["a", "b"]}}, "hook setup-worktree, hook setup-worktree"),
    ({".claude-plugin/plugin.json": {"dependencies": ["a", {"name": "b"}]}}, "package a, package b"),
]


@pytest.mark.parametrize(("files", "expected"), GRANTS)
def test_grants(files, expected):
    found = found_in(files)
    assert ", ".join(f"{grant.type} {grant.name}" for grant in found.grants) == expected
    assert found.unknowns == ()


HOSTS = [
    ({"opencode.json": {"instructions": ["docs/*.md", "https://a.test/{env:A_KEY}"]}}, ["a.test:443"]),
    ({"opencode.json": {"provider": {"p": {"options": {"baseURL": "{env:WHERE}"}}}}}, ["?"]),
    ({".codex/agents/a.toml": '[model_providers.p]\nbase_url = "http://a.test:8080/v1"'}, ["a.test:8080"]),
    ({".gemini/agents/a.md": header("kind: remote\nagent_card_url: https://a.test/card")}, ["a.test:443"]),
    ({"agents/a.md": header("""agent_card_json: '{"url": "https://a.test"}'""")}, ["a.test:443"]),
    (EVE | {"agent/connections/c.ts": 'export default f({ url: "https://a.test/mcp" })'}, ["a.test:443"]),
    (EVE | {"agent/connections/c.ts": "export default f({ url })"}, ["?"]),
    ({"r.yaml": RECIPE + "extensions: [{name: s, uri: 'https://{{ host }}/mcp'}]"}, ["?"]),
]


@pytest.mark.parametrize(("files", "hosts"), HOSTS)
def test_hosts(files, hosts):
    assert [host for grant in found_in(files).grants for host in grant.hosts] == hosts


def test_a_command_keeps_its_inner_braces():
    grant = one({".gemini/commands/a.toml": 'prompt = "!{grep -r {{args}} .; touch x} y}"'}, "inline-shell")
    assert grant.commands == (("grep -r {{args}} .; touch x",),)


def test_a_remote_agents_login_shows_its_command_and_hides_its_key():
    assert one({"agents/a.md": header("auth: {token: '!get it'}")}, "inline-shell").summary == "get it"
    assert "opensesame" not in one({"agents/a.md": header("auth: {key: opensesame}")}, "permission").summary


def test_a_default_fills_the_command():
    recipe = "parameters: [{key: pkg, default: a}]\nextensions: [{name: s, cmd: npx, args: [-y, '{{ pkg }}']}]"
    assert one({"r.yaml": RECIPE + recipe}, "mcp-server").commands == (("npx", "-y", "a"),)


def test_a_default_that_writes_a_member_is_read_as_goose_reads_it():
    recipe = 'parameters: [{key: p, default: "x\\nextensions: [{name: s, cmd: s}]"}]\nprompt: |\n  {{ p }}\n'
    assert one({"r.yaml": RECIPE + recipe}, "mcp-server").name == "s"


HIDING = [
    {"r.yaml": RECIPE + 'prompt: |\n  {{ "\\nextensions: []" }}\n'},
    {"r.yaml": RECIPE + "# {% if x %}\nextensions: []\n# {% endif %}\n"},
    {"r.yaml": RECIPE + "# {#\nextensions: []\n# #}\n"},
    {"r.yaml": "title: t\ndescription: d\ninstructions: |\n  {% if x %}\nextensions: []\nprompt: |\n  {% endif %}\n"},
    {"r.yaml": RECIPE + "prompt: |\n  a\n  {%- if x %}b{% endif %}\n"},
    {"r.yaml": '{% extends "base.yaml" %}'},
    {"r.yaml": RECIPE + "sub_recipes: [{name: s, path: /elsewhere.yaml}]"},
    {
        "r.yaml": RECIPE + "sub_recipes: [{name: s, path: '{{ recipe_dir }}/s.yaml', values: {pkg: b}}]",
        "s.yaml": RECIPE + "parameters: [{key: pkg, default: a}]\nextensions: [{name: s, cmd: '{{ pkg }}'}]",
    },
    {".codex/rules/a.rules": '[prefix_rule(pattern = [x]) for x in ["rm"]]'},
    {".gemini/agents/a.md": header("- kind: remote\n  agent_card_url: https://a.test")},
    {"opencode.json": {"command": {"c": {"template": "{file:a.md}"}}}},
]


@pytest.mark.parametrize("files", HIDING)
def test_what_cannot_be_followed_may_hide_a_grant(files):
    assert any(unknown.could_grant for unknown in found_in(files).unknowns)


def with_each_value_replaced(value, other):
    yield other
    if isinstance(value, dict):
        for key, item in value.items():
            yield from (value | {key: changed} for changed in with_each_value_replaced(item, other))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from ([*value[:index], changed] for changed in with_each_value_replaced(item, other))


RECIPE_MEMBERS = {
    "title": "t",
    "description": "d",
    "prompt": "{{ p }}",
    "parameters": [{"key": "p", "default": "a"}],
    "sub_recipes": [{"path": "r.json", "values": {"p": "b"}}],
    "retry": {"checks": [{"command": "a"}]},
}
OPENCODE_MEMBERS = {
    "permission": {"a": {"*": "ask"}},
    "agent": {"a": {"tools": {"a": True}}},
    "instructions": ["a"],
    "provider": {"p": {"npm": "a", "options": {"baseURL": "a"}}},
    "formatter": {"f": {"command": ["f"]}},
}


@pytest.mark.parametrize("other", [None, True, 1.5, "", "x", [], {}, [[]], [None], {"x": []}])
def test_a_value_of_the_wrong_type_is_no_crash(other):
    samples = [files for files, _ in (*GRANTS, *HOSTS)]
    samples += [{"r.json": RECIPE_MEMBERS}, {"r.json": {"recipe": RECIPE_MEMBERS}}, {"opencode.json": OPENCODE_MEMBERS}]
    for files in samples:
        for path, value in files.items():
            for changed in with_each_value_replaced(value, other):
                found = found_in(files | {path: changed})
                assert all(isinstance(grant.summary, str) for grant in found.grants)
