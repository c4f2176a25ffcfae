"""Codex gets skills and servers one by one. It would run a whole plugin from a copy, which goes stale."""

from collections.abc import Sequence

from agentpack.core.jsondata import JsonObject
from agentpack.frameworks.placers.draft import Draft, ServerList
from agentpack.frameworks.placers.entries import Writer, without_empty
from agentpack.frameworks.placers.parts import Parts
from agentpack.frameworks.placers.placer import SHARED_SKILLS, Placer, Reach, Relocation
from agentpack.frameworks.placers.skills import Part
from agentpack.frameworks.placers.variables import NO_VARIABLES, sole_variable, write_text

_FILE, _KEY = ".codex/config.toml", "mcp_servers"
_OWN_MEMBERS = {"startup_timeout_sec": (int, float), "tool_timeout_sec": (int, float), "oauth_resource": (str,)}


def _place(drafts: Sequence[Draft]) -> None:
    for draft in drafts:
        draft.link_skills(SHARED_SKILLS, _obstacle)
        if draft.add_servers(ServerList(_FILE, _KEY, NO_VARIABLES, _entry)) and not draft.is_user:
            draft.notes.append("Codex starts the project's MCP servers once you trust the project")
        draft.leave_out_prompts("Codex")
        draft.leave_out_the_rest("Codex")


def _obstacle(parts: Parts, skill: Part) -> str | None:
    tree = parts.offer.files.tree
    if f"{tree.resolve(skill.path)}/SKILL.md".removeprefix("/") in tree.links:
        return "its SKILL.md is a link, which Codex ignores"
    return None


def _entry(writer: Writer) -> JsonObject:
    entry = _stdio(writer) if writer.server.transport == "stdio" else _remote(writer)
    spare = writer.server.spare
    for member, types in _OWN_MEMBERS.items():
        if type(spare.get(member)) in types:
            entry[member] = spare.pop(member)
    return entry


def _stdio(writer: Writer) -> JsonObject:
    command, *arguments = writer.words()
    fixed, forwarded = writer.split_env()
    return without_empty(
        {"command": command, "args": arguments, "cwd": writer.folder(), "env_vars": forwarded, "env": fixed}
    )


def _remote(writer: Writer) -> JsonObject:
    writer.refuse_sse()
    token = None
    fixed, forwarded = {}, {}
    for name, value in writer.server.headers.items():
        if name.lower() == "authorization" and value[:1] == ("Bearer ",) and sole_variable(value[1:]):
            token = sole_variable(value[1:])
        elif sole_variable(value):
            forwarded[name] = sole_variable(value)
        else:
            fixed[name] = write_text(value, NO_VARIABLES)
    return without_empty(
        {"url": writer.url(), "bearer_token_env_var": token, "http_headers": fixed, "env_http_headers": forwarded}
    )


_REACH = Reach((".codex",), (SHARED_SKILLS,), {_FILE: (_KEY,)})
PLACER = Placer(_REACH, _REACH, _place, Relocation("CODEX_HOME", ".codex"))
