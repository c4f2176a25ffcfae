"""Claude Code loads a plugin in place from one link in its skills folder. Anything else is placed part by part."""

from collections.abc import Sequence

from agentpack.core.jsondata import JsonObject
from agentpack.frameworks.placement import Link
from agentpack.frameworks.placers.draft import Draft, ServerList
from agentpack.frameworks.placers.entries import Writer
from agentpack.frameworks.placers.parts import CLAUDE_MANIFEST, Parts
from agentpack.frameworks.placers.placer import Placer, Reach, Relocation
from agentpack.frameworks.placers.skills import Part
from agentpack.frameworks.placers.variables import BRACES

_SKILLS, _SUBAGENTS, _COMMANDS = ".claude/skills", ".claude/agents", ".claude/commands"
_PROJECT_FILE, _USER_FILE, _KEY = ".mcp.json", ".claude.json", "mcpServers"


def _place(drafts: Sequence[Draft]) -> None:
    for draft in drafts:
        if draft.parts.loads_whole(CLAUDE_MANIFEST):
            _place_whole(draft)
        else:
            _place_parts(draft)


def _place_whole(draft: Draft) -> None:
    parts = draft.parts
    draft.links.append(Link(f"{_SKILLS}/{parts.offer.name}", parts.in_store(parts.root)))
    draft.took_whole("plugin")
    if not draft.is_user:
        draft.notes.append("Claude Code loads the plugin once you trust the project, when started in its top folder")


def _place_parts(draft: Draft) -> None:
    draft.link_skills(_SKILLS, _obstacle)
    draft.link_prompts(_SUBAGENTS, "subagent", draft.parts.subagents)
    draft.link_prompts(_COMMANDS, "command", draft.parts.commands)
    added = draft.add_servers(ServerList(_USER_FILE if draft.is_user else _PROJECT_FILE, _KEY, BRACES, _entry))
    if added and not draft.is_user:
        draft.notes.append("Claude Code will ask you to approve the project's MCP servers")
    draft.leave_out_the_rest("Claude Code")


def _obstacle(parts: Parts, skill: Part) -> str | None:
    if not parts.is_narrowed:
        return None
    # macOS and Windows find the manifest in any case.
    manifest = f"{skill.path}/{CLAUDE_MANIFEST}".removeprefix("/").casefold()
    if any(path.casefold() == manifest for path in parts.offer.files.tree.under(skill.path)):
        return "its folder is also a plugin, which Claude Code would load whole"
    return None


def _entry(writer: Writer) -> JsonObject:
    writer.refuse_folder()
    return writer.stdio() if writer.server.transport == "stdio" else writer.typed_remote()


PLACER = Placer(
    Reach((".claude", "CLAUDE.md", _PROJECT_FILE), (_SKILLS, _SUBAGENTS, _COMMANDS), {_PROJECT_FILE: (_KEY,)}),
    Reach((".claude", _USER_FILE), (_SKILLS, _SUBAGENTS, _COMMANDS), {_USER_FILE: (_KEY,)}),
    _place,
    Relocation("CLAUDE_CONFIG_DIR", ".claude"),
)
