"""Copilot loads plugins in place, through a marketplace file in the store. Anything else is placed part by part."""

import re
from collections.abc import Sequence

from agentpack.core.about import STORE_PATH
from agentpack.core.digests import digest_of
from agentpack.core.jsondata import JsonObject, pretty
from agentpack.frameworks.placement import Generated, Setting
from agentpack.frameworks.placers.draft import Draft, ServerList
from agentpack.frameworks.placers.entries import Writer
from agentpack.frameworks.placers.parts import AGENT_MANIFEST, CLAUDE_MANIFEST, CODEX_MANIFEST, COPILOT_MANIFESTS
from agentpack.frameworks.placers.placer import SHARED_SKILLS, Placer, Reach, Relocation
from agentpack.frameworks.placers.variables import SHELL

_MANIFESTS = (CLAUDE_MANIFEST, CODEX_MANIFEST, AGENT_MANIFEST, *COPILOT_MANIFESTS)
_MARKETPLACE_FILE = f"{STORE_PATH}/.claude-plugin/marketplace.json"
_PROJECT_SETTINGS, _USER_SETTINGS = ".github/copilot/settings.json", ".copilot/settings.json"
_MARKETPLACES, _PLUGINS = "extraKnownMarketplaces", "enabledPlugins"
_PROJECT_SERVERS, _USER_SERVERS, _KEY = ".github/mcp.json", ".copilot/mcp-config.json", "mcpServers"
_PLUGIN_NAME = re.compile(r"(?=.{1,64}$)[a-z0-9]+(?:-[a-z0-9]+)*")
_SIGNS = (
    *(".github/copilot", ".github/copilot-instructions.md", ".github/instructions"),
    *(".github/agents", ".github/skills", _PROJECT_SERVERS),
)


def _place(drafts: Sequence[Draft]) -> None:
    plugins = []
    for draft in drafts:
        if draft.parts.loads_whole(*_MANIFESTS):
            plugins.append(draft)
        else:
            _place_parts(draft)
    if plugins:
        _place_plugins(plugins)


def _place_plugins(drafts: Sequence[Draft]) -> None:
    is_user = drafts[0].is_user
    # With one name for both, a project's marketplace would hide the user's.
    market = "agentpack-user" if is_user else "agentpack"
    file = _USER_SETTINGS if is_user else _PROJECT_SETTINGS
    entries = sorted(map(_listing, drafts), key=lambda entry: entry["name"])
    content = pretty({"name": market, "owner": {"name": "agentpack"}, "plugins": entries})
    source = {"source": {"source": "directory", "path": drafts[0].from_root(STORE_PATH)}}
    for draft in drafts:
        draft.generated.append(Generated(_MARKETPLACE_FILE, content))
        draft.settings.append(Setting(file, (_MARKETPLACES, market), source))
        draft.settings.append(Setting(file, (_PLUGINS, f"{_plugin_name(draft)}@{market}"), True))
        draft.took_whole("plugin")
        if not is_user:
            draft.notes.append("Copilot loads the project's plugins once you trust the folder")


def _listing(draft: Draft) -> dict[str, str]:
    folder = draft.parts.in_store(draft.parts.root).removeprefix(f"{STORE_PATH}/")
    return {"name": _plugin_name(draft), "source": f"./{folder}"}


def _plugin_name(draft: Draft) -> str:
    """A plugin's name is in kebab case. The digest keeps `a.b` and `a_b` apart."""
    name = draft.parts.offer.name
    if _PLUGIN_NAME.fullmatch(name):
        return name
    words = re.findall(r"[a-z0-9]+", name.lower()[:55])
    return "-".join([*words, digest_of(name.encode())[-8:]])


def _place_parts(draft: Draft) -> None:
    draft.link_skills(SHARED_SKILLS)
    added = draft.add_servers(ServerList(_USER_SERVERS if draft.is_user else _PROJECT_SERVERS, _KEY, SHELL, _entry))
    if added and not draft.is_user:
        draft.notes.append("Copilot starts the project's MCP servers once you trust the folder")
    draft.leave_out_prompts("Copilot")
    draft.leave_out_the_rest("Copilot")


def _entry(writer: Writer) -> JsonObject:
    if writer.server.transport == "stdio":
        return {"type": "stdio", "args": [], **writer.stdio()}
    return writer.typed_remote()


PLACER = Placer(
    Reach(_SIGNS, (SHARED_SKILLS,), {_PROJECT_SETTINGS: (_MARKETPLACES, _PLUGINS), _PROJECT_SERVERS: (_KEY,)}),
    Reach((".copilot",), (SHARED_SKILLS,), {_USER_SETTINGS: (_MARKETPLACES, _PLUGINS), _USER_SERVERS: (_KEY,)}),
    _place,
    Relocation("COPILOT_HOME", ".copilot"),
)
