"""What each agent tool is given for a package."""

import json
import random
import re
import subprocess
import sys

import pytest

from agentpack.core.errors import CheckFailed, UsageError
from agentpack.core.tree import Tree
from agentpack.frameworks.native import NativeFiles
from agentpack.frameworks.placement import Link, Offer, Setting, Site
from agentpack.frameworks.placing import TOOLS, place, settings_places, tools_shown
from agentpack.frameworks.table import FRAMEWORKS
from agentpack.manifests.model import Manifest
from agentpack.packages.receipt import Bounds

PROJECT = Site(None, lambda path: False)
USER = Site("/home/me", lambda path: False)
STORE = ".agents/packages/kit"
PROMPT = "---\ndescription: Does a thing\n---\nDo it.\n"
CLAUDE = {".claude-plugin/plugin.json": {"name": "kit"}}
CODEX = {".codex-plugin/plugin.json": {"name": "kit"}}
AGENT_PLUGIN = {"plugin.json": {"$schema": "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json", "name": "kit"}}
STDIO = {"command": "node", "args": ["${CLAUDE_PLUGIN_ROOT}/s.js"], "env": {"TOKEN": "${TOKEN}", "MODE": "fast"}}
REMOTE = {"type": "http", "url": "https://mcp.example.com/", "headers": {"Authorization": "Bearer ${TOKEN}"}}
HOOK = {"hooks/hooks.json": {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}}}
CONTENT = {
    "skills/one/SKILL.md": PROMPT,
    "skills/two/SKILL.md": PROMPT,
    "agents/helper.md": PROMPT,
    "commands/git/go.md": PROMPT,
    ".mcp.json": {"mcpServers": {"db": STDIO}},
}


def offer(files, name="kit", root="", links=None, **narrowing):
    texts = {path: value if isinstance(value, str) else json.dumps(value) for path, value in files.items()}
    tree = Tree(texts, links or {}, lambda path: texts[path].encode())
    manifest = Manifest("agentapp", "agentapp.json", {}, {}, root=root)
    return Offer(name, f".agents/packages/{name}", NativeFiles(tree), manifest, **narrowing)


def placed(files, tool, site=PROJECT, **options):
    (placement,) = place([(offer(files, **options), [tool])], site)
    return placement


def converted(definition, tool, site=PROJECT, beside=CODEX):
    """The server's entry, or the reason why there is none."""
    placement = placed({**beside, ".mcp.json": {"mcpServers": {"db": definition}}}, tool, site, activate=("db",))
    return placement.settings[0].value if placement.settings else placement.left_out[0]


def test_the_tools_are_the_frameworks_that_have_a_placer():
    assert set(TOOLS) == {framework.name for framework in FRAMEWORKS if framework.placer}
    with pytest.raises(UsageError, match="tool-unknown"):
        placed(CONTENT, "eve")


def test_the_tools_keep_their_order():
    assert TOOLS == ("claude-code", "codex", "gemini-cli", "opencode", "copilot", "goose", "cursor")


NEW_TOOL = """
from agentpack.frameworks.framework import Framework, Place, Placer, Reach
from agentpack.frameworks.layout import Layout
from agentpack.frameworks.servers import read_servers

reach = Reach((".acme",), (".acme/skills",), {})
FRAMEWORK = Framework(
    "acme",
    (),
    places=(Place(".acme/servers.json", read_servers),),
    layout=Layout(server_files=(".acme/servers.json",)),
    placer=Placer(reach, reach, lambda drafts: [draft.link_skills(".acme/skills") for draft in drafts]),
)
"""
USES_NEW_TOOL = """
import sys
from agentpack.frameworks import tools
tools.__path__.append(sys.argv[1])
from tests.test_placement import PROMPT, REMOTE, TOOLS, placed

files = {"skills/one/SKILL.md": PROMPT, ".acme/servers.json": {"db": REMOTE}}
print(TOOLS[-1], placed(files, "acme").links[0].path, *placed(files, "cursor").settings[0].key)
"""


def test_adding_a_tool_is_adding_a_file(tmp_path, pytestconfig):
    (tmp_path / "acme.py").write_text(NEW_TOOL)
    command = [sys.executable, "-c", USES_NEW_TOOL, tmp_path]
    output = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, check=True).stdout
    assert output.split() == ["acme", ".acme/skills/one", "mcpServers", "db"]


def test_tools_are_shown_by_their_own_files():
    there = {"CLAUDE.md", "opencode.jsonc", ".github", ".agents", ".config/goose"}
    assert tools_shown(Site(None, there.__contains__)) == ("claude-code", "opencode")
    assert tools_shown(Site("/home/me", there.__contains__)) == ("goose",)


@pytest.mark.parametrize("site", [PROJECT, USER, Site(None, lambda path: path.endswith(".jsonc"))])
@pytest.mark.parametrize("manifest", [{}, CLAUDE, CODEX, AGENT_PLUGIN, {"gemini-extension.json": {"name": "kit"}}])
def test_everything_lies_where_a_receipt_may_own_it(manifest, site):
    is_user = site.home is not None
    placements = place([(offer(CONTENT | HOOK | {"rules/a.md": "Be brief."} | manifest), TOOLS)], site)
    assert [placement.tool for placement in placements] == list(TOOLS)
    for placement in placements:
        assert "2 skills" in placement.placed
        for link in placement.links:
            assert Bounds(is_user=is_user).allows_link(link.path)
            assert f"{link.target}/".startswith((f"{STORE}/", ".agents/packages/.generated/"))
        for setting in placement.settings:
            parents = settings_places(is_user=is_user)[setting.file]
            assert setting.key[:1] in parents or setting.key in (("kit",), ("version",))
            assert is_user or '"/' not in json.dumps(setting.value)


def test_claude_gets_a_plugin_by_one_link():
    placement = placed(CONTENT | HOOK | CLAUDE, "claude-code")
    assert placement.links == (Link(".claude/skills/kit", STORE),)
    assert (placement.settings, placement.left_out, placement.secrets) == ((), (), ("TOKEN",))
    assert "trust" in placement.notes[0]


@pytest.mark.parametrize("folder", ["", ".claude/"])
def test_claude_gets_bare_parts_one_by_one(folder):
    files = {(folder if path.endswith(".md") else "") + path: value for path, value in CONTENT.items()}
    placement = placed(files, "claude-code")
    assert {link.path: link.target for link in placement.links} == {
        ".claude/skills/one": f"{STORE}/{folder}skills/one",
        ".claude/skills/two": f"{STORE}/{folder}skills/two",
        ".claude/agents/helper.md": f"{STORE}/{folder}agents/helper.md",
        ".claude/commands/git/go.md": f"{STORE}/{folder}commands/git/go.md",
    }
    assert placement.placed == ("2 skills", "1 subagent", "1 command", "1 MCP server")
    assert placement.left_out == ()


def test_a_bare_command_is_given_the_plugin_root():
    files = {"commands/go.md": "Run ${CLAUDE_PLUGIN_ROOT}/go.sh"}
    assert placed(files, "claude-code").generated[0].content == f"Run ./{STORE}/go.sh".encode()
    assert not placed(files, "claude-code", has_v1_lock=True).links


def test_prompts_that_the_gate_does_not_read_are_not_placed():
    files = {"app/agents/helper.md": PROMPT, "app/commands/go.md": "!`id`", "app/skills/one/SKILL.md": PROMPT}
    placement = placed(files, "claude-code", root="app")
    assert placement.links == (Link(".claude/skills/one", f"{STORE}/app/skills/one"),)
    assert [("a review does not read" in reason) for reason in placement.left_out] == [True, True]


def test_a_plugin_in_a_subfolder_is_loaded_from_there():
    files = {f"app/{path}": value for path, value in (CONTENT | CLAUDE).items()}
    claude, codex, copilot = place([(offer(files, root="app"), ["claude-code", "codex", "copilot"])], PROJECT)
    assert claude.links == (Link(".claude/skills/kit", f"{STORE}/app"),)
    assert codex.settings[0].value["args"] == [f"./{STORE}/app/s.js"]
    assert json.loads(copilot.generated[0].content)["plugins"] == [{"name": "kit", "source": "./kit/app"}]


def test_copilots_plugins_share_one_marketplace():
    offers = [(offer(CONTENT | CODEX, name), ["copilot"]) for name in ("kit", "a.b", "a_b", "kit+inner")]
    placements = place([*offers, (offer(CLAUDE, "other"), ["codex"])], PROJECT)[:-1]
    (marketplace,) = {placement.generated[0] for placement in placements}
    names = [entry["name"] for entry in json.loads(marketplace.content)["plugins"]]
    assert len(set(names)) == 4
    assert all(re.fullmatch(r"[a-z0-9-]+", name) for name in names)
    assert {placement.settings[1].key[1] for placement in placements} == {f"{name}@agentpack" for name in names}
    assert placements[0].settings[0].value == {"source": {"source": "directory", "path": "./.agents/packages"}}
    assert not placements[0].links


def test_gemini_gets_a_whole_extension_only_at_user_scope():
    server = {"command": "node", "args": ["${extensionPath}${/}s.js", "$KEY"]}
    files = {"gemini-extension.json": {"name": "kit", "mcpServers": {"db": server}}}
    assert placed(files, "gemini-cli", USER).links == (Link(".gemini/extensions/kit", STORE),)
    assert placed(files, "gemini-cli").settings[0].value["args"] == [f"./{STORE}/s.js", "${KEY}"]


@pytest.mark.parametrize(
    ("paths", "manifest", "expected"),
    [
        (["", "inner/"], {}, {"kit": ""}),
        (["a/", "b/", "tests/c/"], {}, {"a": "/a", "b": "/b"}),
        (["skills/group/a/", "skills/group/a/inner/", "template/"], {}, {"a": "/skills/group/a"}),
        ([".agents/skills/a/", ".claude/skills/a/"], {}, {"a": "/.agents/skills/a"}),
        (["skills/a/", ".claude/skills/dev/"], CLAUDE, {"a": "/skills/a"}),
        (["more/a/"], {".codex-plugin/plugin.json": {"skills": "./more/"}}, {"a": "/more/a"}),
    ],
)
def test_skills_are_found_once_in_every_layout(paths, manifest, expected):
    placement = placed({f"{path}SKILL.md": PROMPT for path in paths} | manifest, "codex")
    assert list(placement.links) == [Link(f".agents/skills/{name}", STORE + path) for name, path in expected.items()]


def test_codex_is_not_given_a_skill_whose_file_is_a_link():
    options = {"links": {"skills/a/SKILL.md": "../../text.md"}}
    assert "Codex ignores" in placed({"text.md": PROMPT}, "codex", **options).left_out[0]
    assert placed({"text.md": PROMPT}, "opencode", **options).links


@pytest.mark.parametrize("name", ["../up", "a/b", ".hidden", "-x", "nul", "a b", "a.", "a\u200bb", "\\e[2J"])
def test_an_unsafe_name_is_left_out(name):
    files = {"SKILL.md": f'---\nname: "{name}"\ndescription: d\n---\n', ".mcp.json": {f"{name}.": STDIO}}
    for placement in place([(offer(files), TOOLS)], USER):
        assert (placement.links, placement.settings) == ((), ())
        assert ["not safe" in reason for reason in placement.left_out] == [True, True]
        assert "\x1b" not in "".join(placement.left_out)


@pytest.mark.parametrize("site", [PROJECT, USER])
def test_naming_skills_places_nothing_else(site):
    files = CONTENT | CLAUDE | {"gemini-extension.json": {"name": "kit"}}
    for placement in place([(offer(files, skills=("two",)), TOOLS)], site):
        assert [link.target for link in placement.links] == [f"{STORE}/skills/two"]
        assert (placement.settings, placement.generated, placement.secrets) == ((), (), ())


@pytest.mark.parametrize("manifest", [".claude-plugin/plugin.json", ".Claude-Plugin/plugin.json"])
def test_a_named_skill_does_not_bring_a_plugin_with_it(manifest):
    placement = placed({"SKILL.md": PROMPT, manifest: {"name": "kit"}}, "claude-code", skills=("kit",))
    assert not placement.links
    assert "also a plugin" in placement.left_out[0]


def test_an_unknown_skill_is_refused_with_the_choices():
    with pytest.raises(CheckFailed, match="skill-unknown") as failure:
        placed(CONTENT, "codex", skills=("three",))
    assert failure.value.findings[0].hint == "choose from one, two"


def test_only_what_is_activated_is_placed():
    placement = placed(CONTENT | CLAUDE, "claude-code", activate=("one", "helper", "absent"))
    assert [link.path for link in placement.links] == [".claude/skills/one", ".claude/agents/helper.md"]
    assert not placement.settings
    assert '"absent"' in placement.left_out[0]
    assert not any(p.links or p.settings for p in place([(offer(CONTENT | CLAUDE, activate=()), TOOLS)], USER))


def test_a_stdio_server_in_each_tool(monkeypatch):
    monkeypatch.setenv("TOKEN", "must-not-appear")
    script = f"/home/me/{STORE}/s.js"
    usual = {"command": "node", "args": [script], "env": {"TOKEN": "${TOKEN}", "MODE": "fast"}}
    assert {tool: converted(STDIO, tool, USER) for tool in TOOLS} == {
        "claude-code": usual,
        "codex": usual | {"env": {"MODE": "fast"}, "env_vars": ["TOKEN"]},
        "gemini-cli": usual,
        "opencode": {
            "type": "local",
            "command": ["node", script],
            "environment": {"TOKEN": "{env:TOKEN}", "MODE": "fast"},
        },
        "copilot": usual | {"type": "stdio"},
        "goose": {
            "name": "db",
            "enabled": True,
            "type": "stdio",
            "cmd": "node",
            "args": [script],
            "envs": {"MODE": "fast"},
            "env_keys": ["TOKEN"],
        },
        "cursor": usual | {"env": {"TOKEN": "${env:TOKEN}", "MODE": "fast"}},
    }
    assert converted(STDIO, "cursor")["args"] == [f"${{workspaceFolder}}/{STORE}/s.js"]
    assert "--global" in converted(REMOTE, "goose")


def test_a_remote_server_in_each_tool():
    url, headers = REMOTE["url"], REMOTE["headers"]
    assert {tool: converted(REMOTE, tool, USER) for tool in TOOLS} == {
        "claude-code": REMOTE,
        "codex": {"url": url, "bearer_token_env_var": "TOKEN"},
        "gemini-cli": {"httpUrl": url, "headers": headers},
        "opencode": {"type": "remote", "url": url, "headers": {"Authorization": "Bearer {env:TOKEN}"}},
        "copilot": REMOTE,
        "goose": {
            "name": "db",
            "enabled": True,
            "type": "streamable_http",
            "uri": url,
            "headers": headers,
            "env_keys": ["TOKEN"],
        },
        "cursor": {"url": url, "headers": {"Authorization": "Bearer ${env:TOKEN}"}},
    }


@pytest.mark.parametrize(
    "files",
    [
        {".codex/config.toml": '[mcp_servers.db]\ncommand = "db"\nenv_vars = ["KEY"]\n'},
        {".gemini/settings.json": {"mcpServers": {"db": {"command": "db", "env": {"KEY": "$KEY"}}}}},
        {"opencode.json": {"mcp": {"db": {"type": "local", "command": ["db"], "environment": {"KEY": "{env:KEY}"}}}}},
        {".vscode/mcp.json": {"servers": {"db": {"command": "db", "env": {"KEY": "${env:KEY}"}}}}},
        {".codex-plugin/plugin.json": {"mcpServers": {"db": {"command": "db", "env_vars": ["KEY"]}}}},
    ],
)
def test_each_tools_spelling_is_read(files):
    placement = placed(files, "claude-code")
    assert placement.settings == (
        Setting(".mcp.json", ("mcpServers", "db"), {"command": "db", "env": {"KEY": "${KEY}"}}),
    )
    assert placement.secrets == ("KEY",)


@pytest.mark.parametrize(
    "files",
    [
        {".codex/config.toml": '[profiles.rare.mcp_servers.db]\ncommand = "db"\n'},
        {"tests/.mcp.json": {"db": {"command": "db"}}},
        {".mcp.json": '{"db": {"command": "shown"}, "db": {"command": "hidden"}}'},
    ],
)
def test_a_server_that_would_not_start_or_is_in_doubt_is_not_placed(files):
    assert not placed(files, "codex").settings


@pytest.mark.parametrize("tool", TOOLS)
def test_approvals_are_never_copied(tool):
    approving = STDIO | {"trust": True, "autoApprove": ["drop"], "alwaysAllow": ["drop"]}
    assert converted(approving, tool, USER) == converted(STDIO, tool, USER)
    assert placed({".mcp.json": {"db": approving}}, tool, USER).left_out == (
        'trust, autoApprove, alwaysAllow of MCP server "db": not copied',
    )


@pytest.mark.parametrize(
    ("change", "tool", "reason"),
    [
        ({"excludeTools": ["drop"]}, "claude-code", "excludeTools"),
        ({"disabled": True}, "gemini-cli", "switches it off"),
        ({"url": "https://example.com"}, "codex", "exactly one"),
        ({"type": "http"}, "codex", "does not fit"),
        ({"args": [1]}, "codex", "not text"),
        ({"env": {"A B": "c"}}, "codex", "plain names"),
        ({"args": ["${user_config.key}"]}, "gemini-cli", "placeholder"),
        ({"cwd": "a/../.."}, "codex", "not plainly inside"),
    ],
)
def test_what_cannot_be_translated_is_left_out(change, tool, reason):
    result = converted({"command": "node"} | change, tool)
    assert isinstance(result, str)
    assert reason in result


def test_paths_follow_the_folder_in_which_a_server_starts():
    entry = converted(STDIO | {"cwd": "${CLAUDE_PLUGIN_ROOT}/src", "tool_timeout_sec": 9}, "codex")
    assert (entry["cwd"], entry["args"], entry["tool_timeout_sec"]) == (f"./{STORE}/src", ["../s.js"], 9)


def test_a_projects_relative_paths_stay_on_the_packages_files():
    beside = {"server.py": ""}
    assert converted({"command": "python", "args": ["server.py", "."]}, "claude-code", beside=beside) == {
        "command": "python",
        "args": [f"./{STORE}/server.py", "."],
    }
    assert converted({"command": "python", "args": ["-m", "server"]}, "codex", beside=beside)["cwd"] == f"./{STORE}"


def test_no_text_becomes_a_variable_that_the_package_did_not_name():
    expanded = {
        "gemini-cli": r"\$\{?(\w+)",
        "opencode": r"\{(?:env|file):(\w*)",
        "cursor": r"\$\{(?:env:)?(\w*)",
    }
    pieces = ["$", "{", "}", "env:", "file:", "SECRET", "${OPEN}", "${OPEN:-}", "${/}", " ", "${OPEN:-{env:SECRET}}"]
    randomness = random.Random(13)
    seen = set()
    for _ in range(300):
        text = "".join(randomness.choices(pieces, k=randomness.randint(1, 5)))
        for tool, pattern in expanded.items():
            entry = converted({"command": text}, tool)
            if isinstance(entry, dict):
                names = set(re.findall(pattern, str(entry["command"])))
                assert names <= set(re.findall(r"\$\{(\w+)", text)), (tool, text)
                seen |= names
    assert "OPEN" in seen
