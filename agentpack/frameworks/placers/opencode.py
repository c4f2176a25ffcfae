"""OpenCode gets skills and servers one by one. Its own plugins are JavaScript, and are never named in its config."""

from collections.abc import Sequence

from agentpack.core.jsondata import JsonObject
from agentpack.frameworks.placers.draft import Draft, ServerList
from agentpack.frameworks.placers.entries import Writer, without_empty
from agentpack.frameworks.placers.placer import SHARED_SKILLS, Placer, Reach, Relocation
from agentpack.frameworks.placers.variables import OPENCODE

_PROJECT_FILES = ("opencode.json", "opencode.jsonc")
_USER_FILES = (".config/opencode/opencode.json", ".config/opencode/opencode.jsonc")
_KEY = "mcp"


def _place(drafts: Sequence[Draft]) -> None:
    for draft in drafts:
        files = _USER_FILES if draft.is_user else _PROJECT_FILES
        file = next(filter(draft.site.exists, files), files[0])
        draft.link_skills(SHARED_SKILLS)
        draft.add_servers(ServerList(file, _KEY, OPENCODE, _entry))
        draft.leave_out_prompts("OpenCode")
        draft.leave_out_the_rest("OpenCode")


def _entry(writer: Writer) -> JsonObject:
    writer.refuse_folder()
    if writer.server.transport == "stdio":
        return without_empty({"type": "local", "command": writer.words(), "environment": writer.env()})
    return without_empty({"type": "remote", "url": writer.url(), "headers": writer.headers()})


PLACER = Placer(
    Reach((".opencode", *_PROJECT_FILES), (SHARED_SKILLS,), dict.fromkeys(_PROJECT_FILES, (_KEY,))),
    Reach((".config/opencode",), (SHARED_SKILLS,), dict.fromkeys(_USER_FILES, (_KEY,))),
    _place,
    Relocation("XDG_CONFIG_HOME", ".config"),
)
