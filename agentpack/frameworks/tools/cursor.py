"""Cursor: projects, plugins and marketplaces. It also reads the hooks and subagents in `.claude/`."""

from collections.abc import Sequence

from agentpack.core.jsondata import JsonObject
from agentpack.frameworks.effects import allow_list, deny_list, scale
from agentpack.frameworks.framework import Framework, Marker, Place, Placer, Reach, Strength
from agentpack.frameworks.hooks import read_hooks
from agentpack.frameworks.layout import (
    Dialect,
    Layout,
)
from agentpack.frameworks.members import descriptive, each, permission, pointer, runs_command
from agentpack.frameworks.parts import Command, Rule
from agentpack.frameworks.placers.draft import Draft, ServerList
from agentpack.frameworks.placers.entries import Writer, without_empty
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


# Cursor gets skills and servers one by one. It skips a plugin that is a link to another folder.

_FILE, _KEY = ".cursor/mcp.json", "mcpServers"


def _place(drafts: Sequence[Draft]) -> None:
    for draft in drafts:
        draft.link_skills(SHARED_SKILLS)
        prefix = "" if draft.is_user else "${workspaceFolder}/"
        if draft.add_servers(ServerList(_FILE, _KEY, EDITOR, _server_entry, prefix)) and not draft.is_user:
            draft.notes.append("Cursor will ask you to approve the project's MCP servers")
        draft.leave_out_prompts("Cursor")
        draft.leave_out_the_rest("Cursor")


def _server_entry(writer: Writer) -> JsonObject:
    writer.refuse_folder()
    if writer.server.transport == "stdio":
        return writer.stdio()
    return without_empty({"url": writer.url(), "headers": writer.headers()})


_PLACER = Placer(
    Reach((".cursor", ".cursorrules"), (SHARED_SKILLS,), {_FILE: (_KEY,)}),
    Reach((".cursor",), (SHARED_SKILLS,), {_FILE: (_KEY,)}),
    _place,
    user_servers=((_FILE, _KEY),),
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
        own_commands=(".cursor/commands/**/*.md",),
    ),
    placer=_PLACER,
    rank=10,
    precedence=8,
)
