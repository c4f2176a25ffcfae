"""Gemini CLI loads a whole extension only at user scope. Otherwise it gets skills and servers one by one."""

from collections.abc import Sequence

from agentpack.core.jsondata import JsonObject
from agentpack.frameworks.placement import Link
from agentpack.frameworks.placers.draft import Draft, ServerList
from agentpack.frameworks.placers.entries import Writer, without_empty
from agentpack.frameworks.placers.parts import GEMINI_MANIFEST
from agentpack.frameworks.placers.placer import SHARED_SKILLS, Placer, Reach, Relocation
from agentpack.frameworks.placers.variables import SHELL

_EXTENSIONS = ".gemini/extensions"
_FILE, _KEY = ".gemini/settings.json", "mcpServers"


def _place(drafts: Sequence[Draft]) -> None:
    for draft in drafts:
        parts = draft.parts
        if draft.is_user and parts.loads_whole(GEMINI_MANIFEST):
            draft.links.append(Link(f"{_EXTENSIONS}/{parts.offer.name}", parts.in_store(parts.root)))
            draft.took_whole("extension")
        else:
            _place_parts(draft)


def _place_parts(draft: Draft) -> None:
    draft.link_skills(SHARED_SKILLS)
    draft.add_servers(ServerList(_FILE, _KEY, SHELL, _entry))
    if draft.placed and not draft.is_user:
        draft.notes.append("Gemini CLI loads the project's skills and servers once you trust the folder")
    if draft.parts.loads_whole(GEMINI_MANIFEST):
        draft.notes.append("Gemini CLI loads a whole extension only when it is added with --global")
    draft.leave_out_prompts("Gemini CLI")
    draft.leave_out_the_rest("Gemini CLI")


def _entry(writer: Writer) -> JsonObject:
    if writer.server.transport == "stdio":
        return writer.stdio()
    if writer.server.transport == "sse":
        return writer.typed_remote()
    return without_empty({"httpUrl": writer.url(), "headers": writer.headers()})


PLACER = Placer(
    Reach((".gemini", "GEMINI.md"), (SHARED_SKILLS,), {_FILE: (_KEY,)}),
    Reach((".gemini",), (SHARED_SKILLS, _EXTENSIONS), {_FILE: (_KEY,)}),
    _place,
    Relocation("GEMINI_CLI_HOME", "."),
)
