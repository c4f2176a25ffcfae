"""GitHub Copilot: its command line, its cloud agent and VS Code. It also reads Claude Code's plugins and settings."""

from agentpack.core.jsondata import dig
from agentpack.frameworks.effects import only_list
from agentpack.frameworks.framework import Framework, Marker, Place, Strength
from agentpack.frameworks.hooks import hook, hooks, read_hooks
from agentpack.frameworks.members import descriptive, each, loaded_on_sight, one_of, permission, runs_command, tool_list
from agentpack.frameworks.plugins import PLUGIN, language_servers, marketplace, plugin_manifest
from agentpack.frameworks.prompts import PROMPT, prompt, read_command, read_prompt, read_subagent
from agentpack.frameworks.reading import Member, Shape, config
from agentpack.frameworks.remote import plugin_source
from agentpack.frameworks.servers import SERVERS_FILE, servers


def _editor_setting(member: Member) -> None:
    """Many of the editor's other settings name a program, so they stay unknown."""
    if member.key.startswith(("chat.", "github.copilot.")):
        permission()(member)
    else:
        member.unknown()


def _task(member: Member) -> None:
    if dig(member.value, "runOptions", "runOn") == "folderOpen":
        hook(member, "folderOpen")
    else:
        member.unknown()


# An input of the type `command` runs one of the editor's commands.
_INPUT = Shape({**descriptive("description password"), "type": one_of("promptString"), "id": permission()})
_SERVERS = SERVERS_FILE.plus({"inputs": each(_INPUT)})
_SETTINGS = Shape(
    {
        **descriptive("$schema model companyAnnouncements"),
        "hooks": hooks,
        "mcpServers": servers,
        "disableAllHooks": permission(),
        **dict.fromkeys(("enabledPlugins", "extraKnownMarketplaces"), each(plugin_source)),
    }
)
_EDITOR_SETTINGS = Shape(
    {**descriptive("editor.tabSize editor.insertSpaces editor.rulers files.eol cSpell.words"), "mcp": _SERVERS},
    _editor_setting,
)
_CONTAINER = Shape(
    {
        **descriptive("name"),
        "customizations": Shape({"vscode": Shape({"mcp": _SERVERS, "settings": _EDITOR_SETTINGS})}),
        **dict.fromkeys(("initializeCommand", "onCreateCommand", "updateContentCommand"), runs_command()),
        **dict.fromkeys(("postCreateCommand", "postStartCommand", "postAttachCommand"), runs_command()),
    }
)
_read_language_servers = config(Shape({"lspServers": language_servers}, runs_command("lsp-server")))
# A prompt file with no `tools` has those of its agent.
_read_prompt_file = prompt(PROMPT.plus({"tools": tool_list(only_list), "mode": permission()}))

FRAMEWORK = Framework(
    "copilot",
    (
        Marker(Strength.MANIFEST, ".github/plugin/{plugin,marketplace}.json"),
        Marker(Strength.INSTRUCTION_FILE, ".github/agents/"),
    ),
    places=(
        Place("{.plugin,.github/plugin}/plugin.json", plugin_manifest()),
        Place("{.plugin,.github/plugin}/marketplace.json", marketplace(PLUGIN.plus({"strict": one_of(True, False)}))),
        Place("{.github,com.github.copilot}/hooks/*.json", read_hooks),
        Place("{.github,.vscode}/mcp.json", config(_SERVERS)),
        Place("{.github,com.github.copilot}/lsp.json", _read_language_servers),
        Place("lsp.json", _read_language_servers, "root"),
        Place(".github/copilot/settings{,.local}.json", config(_SETTINGS)),
        Place("{.github/agents,.github/chatmodes,com.github.copilot/agents}/**/*.md", read_subagent),
        Place(".github/prompts/**/*.md", _read_prompt_file),
        Place("{.github/instructions,com.github.copilot/rules}/**/*.md", read_prompt),
        Place("com.github.copilot/commands/**/*.md", read_command),
        Place("{.github,com.github.copilot}/extensions/**/*.{mjs,cjs,js}", loaded_on_sight),
        # The cloud agent runs this workflow before it starts.
        Place(".github/workflows/copilot-setup-steps.{yml,yaml}", loaded_on_sight),
        Place(".vscode/settings.json", config(_EDITOR_SETTINGS)),
        Place(".vscode/tasks.json", config(Shape({**descriptive("version"), "tasks": each(_task)}))),
        Place("{.devcontainer/,.}devcontainer.json", config(_CONTAINER)),
    ),
)
