"""Goose gets skills one by one, and servers at user scope, which is the only place where it lists them."""

from collections.abc import Sequence

from agentpack.core.jsondata import JsonObject
from agentpack.core.text import counted
from agentpack.frameworks.placers.draft import Draft, ServerList
from agentpack.frameworks.placers.entries import Writer, without_empty
from agentpack.frameworks.placers.placer import SHARED_SKILLS, Placer, Reach, Relocation
from agentpack.frameworks.placers.variables import SHELL, Variable, write_text

_FILE, _KEY = ".config/goose/config.yaml", "extensions"
# Goose fills in the variables of `env_keys` in headers. Nowhere else is one written, or text that looks like one.
_IN_HEADERS = SHELL._replace(with_default=None)
_ELSEWHERE = _IN_HEADERS._replace(plain=None)


def _place(drafts: Sequence[Draft]) -> None:
    for draft in drafts:
        draft.link_skills(SHARED_SKILLS)
        names = {grant.name for grant in draft.parts.servers}
        if draft.is_user:
            draft.add_servers(ServerList(_FILE, _KEY, _ELSEWHERE, _entry))
        elif names:
            draft.left_out.append(f"{counted(len(names), 'MCP server')}: Goose takes servers only with --global")
        draft.leave_out_prompts("Goose")
        draft.leave_out_the_rest("Goose")


def _entry(writer: Writer) -> JsonObject:
    writer.refuse_folder()
    writer.refuse_sse()
    server = writer.server
    entry: JsonObject = {"name": server.name, "enabled": True}
    if server.transport == "stdio":
        command, *arguments = writer.words()
        fixed, forwarded = writer.split_env()
        entry |= {"type": "stdio", "cmd": command, "args": arguments}
        return entry | without_empty({"envs": fixed, "env_keys": forwarded})
    headers = {name: write_text(value, _IN_HEADERS) for name, value in server.headers.items()}
    needed = {piece.name for value in server.headers.values() for piece in value if isinstance(piece, Variable)}
    entry |= {"type": "streamable_http", "uri": writer.url()}
    return entry | without_empty({"headers": headers, "env_keys": sorted(needed)})


PLACER = Placer(
    Reach((".goose", ".goosehints"), (SHARED_SKILLS,), {}),
    Reach((".config/goose",), (SHARED_SKILLS,), {_FILE: (_KEY,)}),
    _place,
    Relocation("XDG_CONFIG_HOME", ".config"),
)
