"""GitHub Copilot: its command line, its cloud agent and VS Code. It also reads Claude Code's plugins and settings."""

from agentpack.core.jsondata import as_list, dig
from agentpack.frameworks.effects import Effect, allow_list
from agentpack.frameworks.framework import Framework, Marker, Place, Strength
from agentpack.frameworks.hooks import hook, hooks, read_hooks
from agentpack.frameworks.members import descriptive, each, loaded_on_sight, one_of, permission, runs_command, tool_list
from agentpack.frameworks.plugins import PLUGIN, language_servers, marketplace, plugin_manifest
from agentpack.frameworks.prompts import PROMPT, prompt, read_prompt, read_subagent
from agentpack.frameworks.readers import Member, Shape, config
from agentpack.frameworks.remote import plugin_source
from agentpack.frameworks.servers import SERVERS_FILE, servers


def _editor_setting(member: Member) -> None:
    """Many of the editor's other settings name a program, so they stay unknown."""
    if member.key.startswith(("chat.", "github.copilot.")):
        permission()(member)
    else:
        member.unknown()


def _tasks(member: Member) -> None:
    """A task that starts when the folder is opened may start any of the others, if it depends on one."""
    opening = [task for task in as_list(member.value) if _starts_on_opening(task)]
    starts_others = any(dig(task, "dependsOn") for task in opening)

    def handle(task: Member) -> None:
        if starts_others or _starts_on_opening(task.value):
            hook(task, "folderOpen")
        else:
            task.unknown()

    each(handle)(member)


def _starts_on_opening(task: object) -> bool:
    return bool(dig(task, "runOptions", "runOn") == "folderOpen")


def _container_build(member: Member) -> None:
    """The files that it names say what runs in the container, and what the container can reach."""
    member.grant("plugin-code", member.name, {member.name: member.value}, starts=member.value, removal="widened")


def _prompt_tools(old: object, new: object) -> Effect:
    """A prompt file's list takes the place of its agent's, which may be shorter or longer."""
    return allow_list(old, new) if old and new else "widened"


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
        **dict.fromkeys(("build", "dockerFile", "dockerComposeFile"), _container_build),
        "customizations": Shape({"vscode": Shape({"mcp": _SERVERS, "settings": _EDITOR_SETTINGS})}),
        **dict.fromkeys(("initializeCommand", "onCreateCommand", "updateContentCommand"), runs_command()),
        **dict.fromkeys(("postCreateCommand", "postStartCommand", "postAttachCommand"), runs_command()),
    }
)
_read_language_servers = config(Shape({"lspServers": language_servers}, runs_command("lsp-server")))
_read_prompt_file = prompt(PROMPT.plus({"tools": tool_list(_prompt_tools), "mode": permission()}))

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
        Place("com.github.copilot/commands/**/*.md", read_prompt),
        Place("{.github,com.github.copilot}/extensions/**/*.{mjs,cjs,js}", loaded_on_sight),
        # The cloud agent runs this workflow before it starts.
        Place(".github/workflows/copilot-setup-steps.{yml,yaml}", loaded_on_sight),
        Place(".vscode/settings.json", config(_EDITOR_SETTINGS)),
        Place(".vscode/tasks.json", config(Shape({**descriptive("version"), "tasks": _tasks}))),
        Place("{.devcontainer/,.}devcontainer.json", config(_CONTAINER)),
    ),
    placer="copilot",
)
