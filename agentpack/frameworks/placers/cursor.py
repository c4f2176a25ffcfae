"""Cursor gets skills and servers one by one. It skips a plugin that is a link to another folder."""

from collections.abc import Sequence

from agentpack.core.jsondata import JsonObject
from agentpack.frameworks.placers.draft import Draft, ServerList
from agentpack.frameworks.placers.entries import Writer, without_empty
from agentpack.frameworks.placers.placer import SHARED_SKILLS, Placer, Reach
from agentpack.frameworks.placers.variables import EDITOR

_FILE, _KEY = ".cursor/mcp.json", "mcpServers"


def _place(drafts: Sequence[Draft]) -> None:
    for draft in drafts:
        draft.link_skills(SHARED_SKILLS)
        prefix = "" if draft.is_user else "${workspaceFolder}/"
        if draft.add_servers(ServerList(_FILE, _KEY, EDITOR, _entry, prefix)) and not draft.is_user:
            draft.notes.append("Cursor will ask you to approve the project's MCP servers")
        draft.leave_out_prompts("Cursor")
        draft.leave_out_the_rest("Cursor")


def _entry(writer: Writer) -> JsonObject:
    writer.refuse_folder()
    if writer.server.transport == "stdio":
        return writer.stdio()
    return without_empty({"url": writer.url(), "headers": writer.headers()})


PLACER = Placer(
    Reach((".cursor", ".cursorrules"), (SHARED_SKILLS,), {_FILE: (_KEY,)}),
    Reach((".cursor",), (SHARED_SKILLS,), {_FILE: (_KEY,)}),
    _place,
)
