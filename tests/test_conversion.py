"""Subagents, commands and rules, from any tool's format into every other."""

import random
import re
import tomllib

import pytest
import yaml

from agentpack.frameworks.placement import Site
from agentpack.frameworks.placing import TOOLS, place, relocations, warnings_for
from tests.test_placement import CLAUDE, CODEX, HOOK, PROJECT, PROMPT, REMOTE, STORE, USER, offer, placed

AGENT = "---\nname: helper\ndescription: Helps\n{}\n---\nHelp out.\n"
OWN_AGENTS = {
    "claude-code": (".claude/agents/helper.md", AGENT.format("")),
    "codex": (".codex/agents/helper.toml", 'name = "helper"\ndescription = "d"\ndeveloper_instructions = "Help out."'),
    "gemini-cli": (".gemini/agents/helper.md", AGENT.format("")),
    "opencode": (".opencode/agents/helper.md", AGENT.format("mode: subagent")),
    "copilot": (".github/agents/helper.agent.md", AGENT.format("")),
    "goose": (".goose/agents/helper.md", AGENT.format("")),
    "cursor": (".cursor/agents/helper.md", AGENT.format("")),
}


def written(placement):
    """The text of each converted file, by the path at which the tool finds it."""
    return {
        link.path + file.path.removeprefix(link.target): file.content.decode()
        for link in placement.links
        for file in placement.generated
        if f"{file.path}/".startswith(f"{link.target}/")
    }


def only_text(files, tool):
    return next(iter(written(placed(files, tool)).values()))


def header(text):
    return yaml.safe_load(text.split("---\n")[1])


def prompt_in(files, tool):
    text = only_text(files, tool)
    return tomllib.loads(text)["prompt"] if tool == "gemini-cli" else text.split("---\n\n", 1)[-1].strip()


def outcomes(placement, kind):
    return {part.name: part.reason or part.is_placed for part in placement.parts if part.kind == kind}


@pytest.mark.parametrize("source", TOOLS)
def test_a_subagent_reaches_every_tool_from_every_format(source):
    path, text = OWN_AGENTS[source]
    for placement in place([(offer({path: text}), TOOLS)], PROJECT):
        (link,) = placement.links
        assert (link.path, placement.sources) == (OWN_AGENTS[placement.tool][0], (path,))
        assert link.is_copy == (placement.tool not in ("claude-code", "opencode"))
        if placement.tool == source:
            assert link.target == f"{STORE}/{path}"
        else:
            assert "Help out." in written(placement)[link.path]


def test_a_list_of_tools_is_kept_or_the_subagent_stays_out():
    files = CLAUDE | {"agents/helper.md": AGENT.format("tools: Read, Grep, KillShell\ncolor: blue\nmodel: sonnet")}
    assert header(only_text(files, "gemini-cli")) == {
        "name": "helper",
        "description": "Helps",
        "tools": ["read_file", "read_many_files", "grep_search"],
    }
    rules = header(only_text(files, "opencode"))["permission"]
    assert set(rules.values()) == {"deny"}
    assert {"bash", "edit", "webfetch", "task", "*_*"} <= rules.keys()
    assert not {"read", "grep"} & rules.keys()
    for tool in ("codex", "goose", "cursor"):
        assert "cannot limit" in outcomes(placed(files, tool), "subagent")["helper"]
        assert not placed(files, tool).links


def test_a_denied_tool_stays_denied():
    files = CLAUDE | {"agents/helper.md": AGENT.format("disallowedTools: Write, Edit")}
    assert not {"write_file", "replace"} & set(header(only_text(files, "gemini-cli"))["tools"])
    assert header(only_text(files, "opencode"))["permission"] == {"edit": "deny"}
    assert header(only_text(files, "cursor"))["readonly"] is True
    assert not placed(files, "copilot").settings
    assert "edit" not in header(only_text(files, "copilot"))["tools"]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (".codex/agents/helper.toml", OWN_AGENTS["codex"][1] + '\nsandbox_mode = "read-only"'),
        (".cursor/agents/helper.md", AGENT.format("readonly: true")),
        (".opencode/agents/helper.md", AGENT.format('permission: {"*": deny, read: allow}')),
        (".opencode/agents/helper.md", AGENT.format("tools: {write: false, bash: false}")),
        (".gemini/agents/helper.md", AGENT.format("tools: [read_file]")),
        (".github/agents/helper.md", AGENT.format("tools: [read, search]")),
    ],
)
def test_each_tools_limits_are_read(path, text):
    tools = set(header(only_text({path: text}, "claude-code"))["tools"])
    assert "Read" in tools
    assert not tools & {"Bash", "Edit", "Write"}
    assert not placed({path: text}, "goose").links


@pytest.mark.parametrize(
    "limit",
    [
        "tools: Read, Bash(git:*)",
        "disallowedTools: Bash(rm:*)",
        "tools: Read, Edit",
        "tools: {Read: true}",
        "tools: Read\ntools: Bash",
        "isolation: worktree",
        "permissionMode: dontAsk",
        "hooks: {PreToolUse: [{hooks: [{type: command, command: guard}]}]}",
    ],
)
def test_a_limit_that_cannot_be_said_leaves_the_subagent_out(limit):
    placement = placed({"agents/helper.md": AGENT.format(limit)}, "opencode")
    assert not placement.links
    assert placement.left_out[0].startswith('subagent "helper": ')


def test_a_commands_placeholders_are_translated():
    body = "Fix $1 of $ARGUMENTS for $5.00, given !`git status` and @notes.md, by ${CLAUDE_PLUGIN_ROOT}/go.sh"
    files = {"commands/go.md": f"---\ndescription: Go\nallowed-tools: Bash\n---\n{body}"}
    asked, root = "given (run `git status` and use its output here) and @notes.md", f"by ./{STORE}/go.sh"
    assert prompt_in(files, "opencode") == f"Fix $1 of $ARGUMENTS for $ 5.00, {asked}, {root}"
    assert prompt_in(files, "goose") == prompt_in(files, "opencode")
    gemini = f"Fix <argument 1> of {{{{args}}}} for $5.00, given !{{git status}} and @{{notes.md}}, {root}\n"
    assert prompt_in(files, "gemini-cli").startswith(gemini)
    assert prompt_in(files, "codex").startswith(f"Fix <argument 1> of <arguments> for $5.00, {asked}, {root}\n")
    assert all("allowed-tools" not in only_text(files, tool) for tool in TOOLS[1:])
    assert prompt_in({"commands/go.md": "$0 then $1"}, "opencode") == "$1 then $2"


def test_a_command_that_only_the_user_may_call_stays_so():
    files = {".gemini/commands/git/go.toml": 'prompt = "Ship {{args}} after !{git diff}"'}
    text = written(placed(files, "claude-code"))[".claude/commands/git/go.md"]
    assert header(text) == {"disable-model-invocation": True}
    assert text.split()[-5:] == ["Ship", "$ARGUMENTS", "after", "!`git", "diff`"]
    assert "false" in written(placed(files, "codex"))[".codex/skills/git-go/agents/openai.yaml"]
    assert "only the user" in outcomes(placed(files, "goose"), "command")["git/go"]


@pytest.mark.parametrize("limit", ["disallowed-tools: Bash", "agent: Explore"])
def test_a_limited_command_stays_out(limit):
    assert not placed({"commands/go.md": f"---\n{limit}\n---\nGo"}, "gemini-cli").links


def test_plain_text_never_becomes_a_command_or_an_inclusion():
    active = {
        "claude-code": r"(?<!\S)!`|```!|(?<!\S)@[^\s`]",
        "gemini-cli": r"[!@]\{",
        "opencode": r"!`|(?<![\w`])@[^\s`,]",
    }
    pieces = ["!", "`", "```", "@", "{", "}", "id", ".env", " ", "\n", "(", '"', "${input:x}"]
    randomness = random.Random(24)
    for _ in range(150):
        # Copilot's prompts have neither.
        files = {".github/prompts/go.prompt.md": "Go " + "".join(randomness.choices(pieces, k=8))}
        for tool, pattern in active.items():
            text = prompt_in(files, tool)
            assert not re.search(pattern, text), (tool, files)
            assert not re.search(pattern, text.replace("$ARGUMENTS", "")), (tool, files)


def test_a_taken_name_gets_the_packages_before_it():
    files = {"agents/explore.md": PROMPT, "agents/helper.md": PROMPT}
    first, second = place([(offer(files, name), ["opencode"]) for name in ("one", "two")], PROJECT)
    assert list(written(first)) == [".opencode/agents/one-explore.md", ".opencode/agents/one-helper.md"]
    assert list(written(second)) == [".opencode/agents/two-explore.md", ".opencode/agents/two-helper.md"]


def test_a_folder_that_two_manifests_share_is_loaded_once():
    files = CLAUDE | {".cursor-plugin/plugin.json": {"agents": "./agents/"}, "agents/a.md": AGENT.format("tools: Read")}
    assert [link.path for link in placed(files, "claude-code").links] == [".claude/skills/kit"]
    assert not placed(files, "cursor").links


def test_a_rule_keeps_its_files():
    files = {".claude/rules/api.md": '---\npaths: ["src/**/*.{ts,js}"]\n---\nValidate input.\n'}
    assert placed(files, "claude-code").links[0].target == f"{STORE}/.claude/rules/api.md"
    assert header(only_text(files, "copilot")) == {"applyTo": "src/**/*.{ts,js}"}
    assert only_text(files, "cursor").startswith("---\nglobs: src/**/*.{ts,js}\nalwaysApply: false\n---\n")
    for tool, file in (("codex", "AGENTS.md"), ("goose", "AGENTS.md"), ("gemini-cli", "GEMINI.md")):
        (block,) = placed(files, tool).settings
        assert block[:3] == (
            file,
            ("kit",),
            "Follow this only for files that match: `src/**/*.{ts,js}`\n\nValidate input.",
        )
    opencode = placed(files, "opencode")
    assert opencode.settings == (("opencode.json", ("instructions",), opencode.generated[0].path, True),)


def test_instructions_import_only_the_packages_own_files():
    files = {"CLAUDE.md": "@docs/a.md\nSee @secrets.txt and `@docs/a.md`", "docs/a.md": "Be brief. @../CLAUDE.md"}
    expected = "Be brief. `@../CLAUDE.md`\nSee `@secrets.txt` and `@docs/a.md`"
    assert placed(files, "gemini-cli").settings[0].value == expected
    assert written(placed(files, "claude-code")) == {".claude/rules/kit/CLAUDE.md": f"\n{expected}\n"}


def test_a_plugins_own_instructions_are_listed_and_its_context_file_is_placed():
    assert "work on the plugin" in outcomes(placed(CLAUDE | {"CLAUDE.md": "Test."}, "codex"), "rule")["CLAUDE.md"]
    extension = {"gemini-extension.json": {"name": "kit", "contextFileName": "use.md"}, "use.md": "Use it."}
    assert placed(extension, "codex").settings[0].value == "Use it."
    assert not placed(extension | CODEX, "codex").settings


def test_a_tool_is_not_given_what_it_finds_in_anothers_place():
    files = {"rules/a.md": "Be brief.", "commands/go.md": "Go"}
    placements = {item.tool: item for item in place([(offer(files), TOOLS[::-1])], PROJECT)}
    assert all(part.is_placed for item in placements.values() for part in item.parts)
    assert {setting.file for item in placements.values() for setting in item.settings} == {"AGENTS.md", "GEMINI.md"}
    assert not [link for item in placements.values() for link in item.links if "/kit/" in link.path]
    assert not placements["cursor"].links
    beside_claude_md = place([(offer(files), ["codex", "claude-code"])], Site(None, {"CLAUDE.md"}.__contains__))
    assert ".claude/rules/kit/a.md" in written(beside_claude_md[1])


@pytest.mark.parametrize("site", [PROJECT, USER])
@pytest.mark.parametrize("manifest", [{}, CLAUDE, CODEX, {"gemini-extension.json": {"name": "kit"}}])
def test_every_part_has_an_outcome_in_every_tool(manifest, site):
    files = {"skills/a/SKILL.md": PROMPT, "agents/b.md": PROMPT, "commands/c.md": "Go", "rules/d.md": "Be brief."}
    files |= HOOK | {".mcp.json": {"e": REMOTE}, ".lsp.json": {"f": {"command": "f"}}}
    expected = ["Stop", "a", "b", "c", "d", "e", 'language server "f"']
    for placement in place([(offer(files | manifest), TOOLS)], site):
        assert sorted(part.name for part in placement.parts) == expected
        assert all(part.is_placed != bool(part.reason) for part in placement.parts)


def test_a_version_1_lock_keeps_its_placements():
    files = HOOK | {"skills/a/SKILL.md": AGENT.format(""), "agents/b.md": PROMPT, "rules/d.md": "Be brief."}
    files[".mcp.json"] = {"e": {"command": "e", "args": ["${A:-b}"], "cwd": "."}}
    placements = place([(offer(files, has_v1_lock=True), TOOLS)], PROJECT)
    paths = {link.path for item in placements for link in item.links}
    assert paths == {".agents/skills/a", ".claude/skills/a", ".claude/agents/b.md"}
    assert [item.tool for item in placements if item.settings or item.generated] == ["gemini-cli", "copilot"]
    cursors = {".cursor-plugin/plugin.json": {"name": "kit"}, "agents/b.md": PROMPT}
    assert placed(cursors, "claude-code", has_v1_lock=True).links[0].target == f"{STORE}/agents/b.md"


def test_a_claude_plugin_with_no_manifest_loads_whole():
    placement = placed(HOOK | {".mcp.json": {"db": REMOTE}, "scripts/a.sh": ""}, "claude-code")
    assert list(written(placement)) == [".claude/skills/kit/.claude-plugin/plugin.json", ".claude/skills/kit/.mcp.json"]
    assert [link.target for link in placement.links[:-1]] == [f"{STORE}/hooks", f"{STORE}/scripts"]
    assert (placement.sources, placement.left_out) == (("",), ())


@pytest.mark.parametrize("name", ["pdf-tools", "résumé", "हिन्दी"])
def test_a_skill_is_found_and_linked_by_its_declared_name(name):
    files = {"skills/folder/SKILL.md": f"---\nname: {name}\ndescription: d\n---\n"}
    for skills in (None, (name,), ("folder",)):
        assert [link.path for link in placed(files, "codex", skills=skills).links] == [f".agents/skills/{name}"]


def test_a_plugins_skills_may_lie_in_top_level_folders():
    for placement in place([(offer(CLAUDE | {"build/SKILL.md": PROMPT, "template/SKILL.md": PROMPT}), TOOLS)], PROJECT):
        assert [link.target for link in placement.links if link.target != STORE] == [f"{STORE}/build"]


def test_variables_move_only_their_own_tools_folders():
    moved = {
        "CLAUDE_CONFIG_DIR": "/c",
        "CODEX_HOME": "/home/me/.codex",
        "XDG_CONFIG_HOME": "/x",
        "GOOSE_PATH_ROOT": "/g",
    }
    assert relocations(USER._replace(moved=moved)) == {
        ".claude": "/c",
        ".claude.json": "/c/.claude.json",
        ".config/opencode": "/x/opencode",
        ".config/goose": "/g/config",
        ".agents/plugins": "/g/.agents/plugins",
    }
    assert relocations(PROJECT._replace(moved=moved)) == {}


@pytest.mark.parametrize(
    ("tool", "path", "content", "said"),
    [
        ("codex", "/home/me/.codex/config.toml", b'[mcp_servers.db]\nurl = "x"', '"db" of kit'),
        ("codex", "/home/me/.agents/skills/a/SKILL.md", b"", '"a" of kit'),
        ("claude-code", "/home/me/.claude/skills/kit/.claude-plugin/plugin.json", b"{}", '"kit" of kit'),
        ("claude-code", "/etc/claude-code/managed-settings.json", b'{"strictKnownMarketplaces": []}', "strictKnown"),
        ("claude-code", "/etc/claude-code/managed-settings.json", b'{"allowManagedHooksOnly": true}', "the hooks"),
        ("claude-code", "/etc/claude-code/managed-settings.json", b'{"strictPluginOnlyCustomization": true}', "Only"),
    ],
)
def test_what_will_be_hidden_or_will_not_load_is_said(tool, path, content, said, monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    placements = [placed(CLAUDE | HOOK | {"skills/a/SKILL.md": PROMPT, ".mcp.json": {"db": REMOTE}}, tool)]
    assert not list(warnings_for(placements, PROJECT, {}.get))
    (finding,) = warnings_for(placements, PROJECT, {path: content}.get)
    assert said in finding.message


def test_copilot_needs_a_git_repository_for_a_plugin():
    placements = [placed(CLAUDE, "copilot")]
    assert [finding.code for finding in warnings_for(placements, PROJECT, {}.get)] == ["install-not-loaded"]
    assert not list(warnings_for(placements, Site(None, {"../.git"}.__contains__), {}.get))


@pytest.mark.parametrize(
    ("path", "text", "keeping"),
    [
        ("agents/helper.md", AGENT.format("maxTurns: 3"), {"claude-code", "gemini-cli", "opencode"}),
        ("agents/helper.md", AGENT.format("maxTurns: few"), {"claude-code"}),
        ("agents/helper.md", AGENT.format("tools: mcp__db__query"), {"claude-code"}),
        (OWN_AGENTS["codex"][0], OWN_AGENTS["codex"][1] + '\nsandbox_mode = "workspace-write"', {"codex"}),
    ],
)
def test_a_subagent_goes_only_where_its_limit_holds(path, text, keeping):
    assert {tool for tool in TOOLS if outcomes(placed({path: text}, tool), "subagent")["helper"] is True} == keeping


def test_what_a_subagent_loses_is_named():
    files = {"agents/helper.md": AGENT.format("skills: [a]\ntools: Read, mcp__db__query")}
    assert placed(files, "gemini-cli").omissions == (
        '"skills" of subagent "helper": not copied',
        'the tool "mcp__db__query" of subagent "helper": not given here',
    )
    assert not placed(files, "claude-code").omissions


@pytest.mark.parametrize(
    ("member", "keeping"),
    [
        ("disable-model-invocation: true", {"claude-code", "copilot", "cursor"}),
        ("allowed-tools: Read", {"claude-code", "copilot"}),
        ("hooks: {Stop: [{hooks: [{type: command, command: guard}]}]}", {"claude-code"}),
    ],
)
def test_a_skill_is_placed_and_the_limit_that_a_tool_ignores_is_named(member, keeping):
    for tool in TOOLS:
        placement = placed(CLAUDE | {"skills/helper/SKILL.md": AGENT.format(member)}, tool)
        assert outcomes(placement, "skill") == {"helper": True}
        named = [line.partition(":")[0] for line in placement.omissions]
        assert named == ([] if tool in keeping else [f'"{member.partition(":")[0]}" of skill "helper"'])


def test_settings_and_hooks_are_named_by_what_they_hold():
    groups = [{"matcher": tool, "hooks": [{"type": "command", "command": "sh ./a.sh"}]} for tool in ("Bash", "Edit")]
    settings = {"permissions": {"deny": ["Bash(rm:*)"]}, "hooks": {"PreToolUse": groups}}
    placement = placed({".claude/settings.json": settings, "a.sh": "true"}, "claude-code")
    assert list(outcomes(placement, "hook")) == ["PreToolUse on Bash (a.sh)", "PreToolUse on Edit (a.sh)"]
    assert placement.left_out[0].endswith('do not apply: "permissions.deny"')
