"""Cursor: projects, plugins and marketplaces. It also reads the hooks and subagents in `.claude/`."""

from agentpack.frameworks.effects import allow_list, deny_list, scale
from agentpack.frameworks.framework import Framework, Marker, Place, Strength
from agentpack.frameworks.hooks import read_hooks
from agentpack.frameworks.members import descriptive, each, permission, pointer, runs_command
from agentpack.frameworks.plugins import PLUGIN, marketplace, plugin_manifest
from agentpack.frameworks.prompts import SUBAGENT, read_prompt, subagent
from agentpack.frameworks.readers import Member, Shape, config
from agentpack.frameworks.servers import read_servers


def _setup(member: Member) -> None:
    """A script's path, or a list of whole commands."""
    if isinstance(member.value, list):
        for command in member.children():
            runs_command()(command._replace(label=member.label))
    else:
        runs_command()(member)


_PLUGIN = PLUGIN.plus({"rules": pointer(read_prompt, ".mdc")})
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
        Place(".cursor/commands/**/*.md", read_prompt),
        Place(".cursor/rules/**/*.{md,mdc}", read_prompt),
        Place("rules/**/*.mdc", read_prompt, "root"),
    ),
    placer="cursor",
)
