"""Cursor: projects, plugins and marketplaces. It also reads the hooks and subagents in `.claude/`."""

from collections.abc import Sequence

from agentpack.core.jsondata import JsonObject
from agentpack.frameworks.conversion.commands import Prompt
from agentpack.frameworks.conversion.hooks import TEXT, Call, Event, HookFormat
from agentpack.frameworks.conversion.rules import Guidance, read_rule
from agentpack.frameworks.conversion.source import Format, Source, markdown
from agentpack.frameworks.conversion.subagents import EDITING, EVERY_TOOL, Agent, read_markdown_agent
from agentpack.frameworks.conversion.templates import (
    Spelling,
    write,
)
from agentpack.frameworks.effects import allow_list, deny_list, scale
from agentpack.frameworks.framework import Framework, Marker, Place, Placer, Reach, Strength
from agentpack.frameworks.hooks import read_hooks
from agentpack.frameworks.layout import (
    AGENT_MANIFEST,
    Dialect,
    Layout,
)
from agentpack.frameworks.locations import Loading, Locations
from agentpack.frameworks.members import descriptive, each, permission, pointer, runs_command
from agentpack.frameworks.parts import Command, Rule
from agentpack.frameworks.placement import Setting
from agentpack.frameworks.placers.draft import Draft, ServerList
from agentpack.frameworks.placers.entries import Writer, without_empty
from agentpack.frameworks.placers.hooks import add_hooks
from agentpack.frameworks.placers.prompts import (
    Destination,
    place_commands,
    place_rules,
    place_subagents,
)
from agentpack.frameworks.placers.selection import SHARED_SKILLS
from agentpack.frameworks.plugins import PLUGIN, marketplace, plugin_manifest
from agentpack.frameworks.prompts import SUBAGENT, read_prompt, subagent
from agentpack.frameworks.readers import Member, Shape, config
from agentpack.frameworks.servers import read_servers
from agentpack.frameworks.variables import EDITOR


def _setup(member: Member) -> None:
    """A script's path, or a list of whole commands."""
    if isinstance(member.value, list):
        for command in member.children():
            runs_command()(command._replace(label=member.label))
    else:
        runs_command()(member)


_PLUGIN = PLUGIN.plus({"rules": pointer(read_prompt, ".mdc", kind=Rule)})
_CLI = Shape(
    {**descriptive("version"), "permissions": Shape({"allow": permission(allow_list), "deny": permission(deny_list)})}
)
# What a cloud agent's machine runs when it starts.
_ENVIRONMENT = Shape(
    {
        **descriptive("$schema name"),
        **dict.fromkeys(("install", "start", "build"), runs_command()),
        "terminals": each(runs_command("monitor")),
    }
)
_WORKTREES = Shape(dict.fromkeys(("setup-worktree", "setup-worktree-unix", "setup-worktree-windows"), _setup))
_AGENT = SUBAGENT.plus({"readonly": permission(scale(True, False, absent=(False,))), "is_background": permission()})


# Its formats

_CONTEXT = {"additional_context": TEXT}
_HOOKS = HookFormat(
    {
        "SessionStart": Event("sessionStart", context=_CONTEXT),
        "UserPromptSubmit": Event("beforeSubmitPrompt", {"continue": False, "user_message": TEXT}, _CONTEXT),
        "PreToolUse": Event("preToolUse", {"permission": "deny", "user_message": TEXT, "agent_message": TEXT}),
        "PostToolUse": Event("postToolUse", context=_CONTEXT),
        "Stop": Event("stop", {"followup_message": TEXT}),
        "SessionEnd": Event("sessionEnd"),
    },
    # The input of its other tools is not documented.
    {"Shell": Call("Bash")},
    files=(".cursor/hooks.json",),
    members={"conversation_id": "session_id", "tool_output": "tool_response", "loop_count": "stop_hook_active"},
    root_variables=("CURSOR_PLUGIN_ROOT",),
    default_seconds=60,
    has_groups=False,
    fail_closed={"failClosed": True},
    silence="{}",
    starts_in_plugin=True,
)


def _write_agent(name: str, agent: Agent) -> str:
    agent.refuse_turn_limit()
    # Its one limit is to be read-only, which still leaves every tool that changes nothing.
    if agent.tools is not None and not agent.tools >= EVERY_TOOL - EDITING:
        agent.refuse_limits()
    header = {"name": name, "description": agent.description or name, "readonly": agent.allowed is not None or None}
    return markdown(header, agent.prompt)


def _neutral_command(source: Source) -> Prompt:
    return Prompt(source.member("description"), (source.body(),))


def _write_command(name: str, prompt: Prompt) -> str:
    return f"{write(prompt.template, Spelling())}\n"


def _write_rule(name: str, rule: Guidance) -> str:
    is_always = not rule.globs and not rule.is_on_request
    text = markdown({"description": rule.description, "alwaysApply": is_always}, rule.text)
    # It reads `globs` as bare text, in which quotes would count.
    globs = " ".join(",".join(rule.globs).split())
    return text.replace("---\n", f"---\nglobs: {globs}\n", 1) if globs else text


# Cursor gets every part one by one. It skips a plugin that is a link to another folder.

_FILE, _KEY = ".cursor/mcp.json", "mcpServers"
_SUBAGENTS, _COMMANDS, _RULES = ".cursor/agents", ".cursor/commands", ".cursor/rules"
_HOOKS_FILE = ".cursor/hooks.json"


def _place(drafts: Sequence[Draft]) -> None:
    for draft in drafts:
        draft.link_skills(SHARED_SKILLS)
        place_subagents(
            draft, Destination(_SUBAGENTS, ".md", _write_agent, is_copy=True, overridden=(".claude/agents",))
        )
        codexes = () if draft.is_moved_by("CODEX_HOME") else (".codex/skills",)
        place_commands(draft, Destination(_COMMANDS, ".md", _write_command, is_copy=True, shared=codexes))
        place_rules(draft, Destination(_RULES, ".mdc", _write_rule, is_copy=True, shared=("AGENTS.md",)))
        if add_hooks(draft, _HOOKS, _HOOKS_FILE):
            draft.settings.append(Setting(_HOOKS_FILE, ("version",), 1))
        prefix = "" if draft.is_user else "${workspaceFolder}/"
        if draft.add_servers(ServerList(_FILE, _KEY, EDITOR, _server_entry, prefix)) and not draft.is_user:
            draft.notes.append("Cursor will ask you to approve the project's MCP servers")


def _server_entry(writer: Writer) -> JsonObject:
    writer.refuse_folder()
    if writer.server.transport == "stdio":
        return writer.stdio()
    return without_empty({"url": writer.url(), "headers": writer.headers()})


_FOLDERS = (SHARED_SKILLS, _SUBAGENTS, _COMMANDS, _RULES)
_SETTINGS = {_FILE: (_KEY,), _HOOKS_FILE: ("hooks",)}
_PLACER = Placer(
    Reach((".cursor", ".cursorrules"), _FOLDERS, _SETTINGS),
    Reach((".cursor",), _FOLDERS, _SETTINGS),
    _place,
    user_servers=((_FILE, _KEY),),
    reads_others=True,
)

_ALL_SKILLS = (SHARED_SKILLS, ".cursor/skills", ".claude/skills", ".codex/skills")
_LOADED = (_FILE, _HOOKS_FILE, ".cursor/cli.json", "{.cursor,.claude}/agents/**/*.md", f"{_COMMANDS}/**/*.md")
_LOADING = Loading(
    Locations(_ALL_SKILLS, _LOADED, hooks_in=(".claude/settings{,.local}.json",)),
    Locations(_ALL_SKILLS, _LOADED, hooks_in=(".claude/settings.json",), plugins=(".cursor/plugins/local/*",)),
    manifests=(".cursor-plugin/plugin.json", AGENT_MANIFEST),
)

FRAMEWORK = Framework(
    "cursor",
    (
        Marker(Strength.MANIFEST, ".cursor-plugin/{plugin,marketplace}.json"),
        Marker(Strength.INSTRUCTION_FILE, ".cursor/"),
    ),
    components={
        "instructions": (".cursor/rules/**/*.{md,mdc}",),
        "agent-skill": (".cursor/commands/**/*.md",),
        "subagent": (".cursor/agents/**/*.md",),
    },
    places=(
        Place(".cursor-plugin/plugin.json", plugin_manifest(_PLUGIN)),
        Place(".cursor-plugin/marketplace.json", marketplace(_PLUGIN)),
        Place(".cursor/hooks.json", read_hooks),
        Place(".cursor/mcp.json", read_servers),
        Place(".cursor/cli.json", config(_CLI)),
        Place(".cursor/{sandbox,permissions}.json", config(Shape(descriptive("$schema"), permission()))),
        Place(".cursor/environment.json", config(_ENVIRONMENT)),
        Place(".cursor/worktrees.json", config(_WORKTREES)),
        Place(".cursor/agents/**/*.md", subagent(_AGENT)),
        Place(".cursor/commands/**/*.md", read_prompt, kind=Command),
        Place(".cursor/rules/**/*.{md,mdc}", read_prompt, kind=Rule),
        Place("rules/**/*.mdc", read_prompt, "root", kind=Rule),
    ),
    layout=Layout(
        manifests=(".cursor-plugin/plugin.json",),
        server_files=(_FILE,),
        skill_folders=(".cursor/skills",),
        dialects={_FILE: Dialect(EDITOR)},
        instructions=(".cursorrules",),
        subagents=Format((_SUBAGENTS,), (".md",), read_markdown_agent),
        commands=Format((_COMMANDS,), (".md",), _neutral_command),
        rules=Format((_RULES,), (".mdc",), read_rule),
        hooks=_HOOKS,
    ),
    placer=_PLACER,
    loading=_LOADING,
    rank=10,
    precedence=8,
)
