"""Claude Code: projects, plugins and marketplaces. A plugin needs no `plugin.json`."""

from agentpack.frameworks.effects import allow_list, deny_list, scale
from agentpack.frameworks.framework import PERSONAL, SECRETS, Framework, Marker, Place, Strength
from agentpack.frameworks.hooks import hooks
from agentpack.frameworks.members import (
    descriptive,
    each,
    environment,
    host_list,
    loaded_on_sight,
    one_of,
    permission,
    pointer,
    runs_command,
)
from agentpack.frameworks.plugins import (
    PLUGIN,
    inline_commands,
    marketplace,
    plugin_manifest,
    read_language_servers,
    read_monitors,
)
from agentpack.frameworks.prompts import MODE, read_prompt, read_subagent
from agentpack.frameworks.readers import Member, Reading, Shape, config
from agentpack.frameworks.remote import plugin_source
from agentpack.frameworks.servers import servers

_ALLOWS, _DENIES = permission(allow_list), permission(deny_list)
_GRANTS_IF_TRUE = permission(scale(False, True, absent=(False,)))
_SANDBOX = Shape(
    {
        # It confines commands, but also lets them run without asking.
        "enabled": permission(),
        "excludedCommands": _ALLOWS,
        "network": Shape({"allowedDomains": host_list(allow_list), "deniedDomains": _DENIES}, permission()),
        "filesystem": Shape({"allowWrite": _ALLOWS, "denyWrite": _DENIES, "denyRead": _DENIES}, permission()),
    },
    permission(),
)
_PERMISSIONS = Shape(
    {
        "allow": _ALLOWS,
        "additionalDirectories": _ALLOWS,
        "deny": _DENIES,
        "ask": _DENIES,
        "defaultMode": permission(MODE),
    },
    permission(),
)
SETTINGS = Shape(
    {
        **descriptive("$schema model theme language outputStyle effortLevel alwaysThinkingEnabled spinnerTipsEnabled"),
        **descriptive("includeCoAuthoredBy companyAnnouncements"),
        "attribution": Shape(descriptive("commit pr")),
        "permissions": _PERMISSIONS,
        "sandbox": _SANDBOX,
        "hooks": hooks,
        "mcpServers": servers,
        "env": environment,
        "agent": permission(),
        "disableAllHooks": permission(),
        "enableAllProjectMcpServers": _GRANTS_IF_TRUE,
        "enabledMcpjsonServers": _ALLOWS,
        "disabledMcpjsonServers": _DENIES,
        **dict.fromkeys(("enabledPlugins", "extraKnownMarketplaces"), each(plugin_source)),
        **dict.fromkeys(("statusLine", "subagentStatusLine", "fileSuggestion", "apiKeyHelper"), runs_command()),
        **dict.fromkeys(("otelHeadersHelper", "awsAuthRefresh", "awsCredentialExport"), runs_command()),
    }
)
_read_settings = config(SETTINGS)


def _dependency(member: Member) -> None:
    """Another plugin, which is installed and enabled with this one."""
    name = member.value if isinstance(member.value, str) else member.key
    member.grant("package", name, {"plugin": member.value})


# An option's default may fill a command, so only its wording is descriptive.
_OPTION = Shape(descriptive("title description"), permission())
_PLUGIN = PLUGIN.plus(
    {
        **descriptive("documentationUrl supportUrl privacyPolicyUrl termsOfServiceUrl screenshots"),
        "commands": pointer(read_prompt, ".md", inline=inline_commands),
        "dependencies": each(_dependency),
        "defaultEnabled": one_of(True, otherwise=permission(scale(False, True, absent=(True,)))),
        "userConfig": each(_OPTION),
        "channels": permission(),
        "settings": SETTINGS,
    }
)
# With `strict: false`, the entry takes the place of the plugin's own manifest.
_ENTRY = _PLUGIN.plus({"strict": one_of(True, False)})


def _on_the_path(reading: Reading) -> None:
    """A plugin's `bin/` joins the PATH, where a file can stand in for any program."""
    if reading.path.lower().endswith("/readme.md"):
        reading.is_declined = True
    else:
        loaded_on_sight(reading)


def _plugin_agent(reading: Reading) -> None:
    """In a skill, `agents/` holds that skill's resources."""
    tree, root = reading.files.tree, reading.root
    if (
        tree.is_file(f"{root}SKILL.md")
        and not tree.is_folder(f"{root}.claude-plugin")
        and not reading.files.data(reading.path)
    ):
        reading.is_declined = True
    else:
        read_subagent(reading)


# What it writes as it works, which lands in a project that serves as a home folder.
_SESSION_DATA = (
    *("history.jsonl", "sessions/", "session-env/", "shell-snapshots/", "file-history/", "transcripts/", "backups/"),
    *("todos/", "plans/", "tasks/????????-????-????-????-*/", "paste-cache/", "image-cache/", "feedback-bundles/"),
    *("debug/", "logs/", "cache/", "statsig/", "telemetry/", "usage-data/", "stats-cache.json", "ide/"),
    *("plugins/cache/", "mcp-needs-auth-cache.json"),
)

FRAMEWORK = Framework(
    "claude-code",
    (
        Marker(Strength.MANIFEST, ".claude-plugin/{plugin,marketplace}.json"),
        Marker(Strength.DOT_FOLDER, ".claude/"),
        Marker(Strength.INSTRUCTION_FILE, "CLAUDE.md"),
    ),
    {
        "instructions": ("{,.claude/}CLAUDE.md", ".claude/rules/**/*.md", "{,.claude/}output-styles/*.md"),
        "agent-skill": ("{,.claude/}commands/**/*.md",),
        "subagent": ("{,.claude/}agents/**/*.md",),
        "tool": ("{.claude/hooks,hooks,bin}/{*,*/}",),
    },
    (".claude-plugin/{plugin,marketplace}.json", ".claude/settings{,.local}.json", ".lsp.json", "settings.json"),
    places=(
        Place(".claude/settings{,.local}.json", _read_settings),
        Place("settings.json", _read_settings, "root"),
        Place(".claude-plugin/plugin.json", plugin_manifest(_PLUGIN)),
        Place(".claude-plugin/marketplace.json", marketplace(_ENTRY)),
        Place(".lsp.json", read_language_servers),
        Place("monitors/monitors.json", read_monitors),
        Place("bin/*", _on_the_path, "root"),
        Place(".claude/commands/**/*.md", read_prompt),
        Place("commands/**/*.md", read_prompt, "root"),
        Place(".claude/agents/**/*.md", read_subagent),
        Place("agents/**/*.md", _plugin_agent, "root"),
        Place(".claude/{rules,output-styles}/**/*.md", read_prompt),
        Place("output-styles/**/*.md", read_prompt, "root"),
    ),
    private={
        SECRETS: (".credentials.json*", ".claude.json*"),
        PERSONAL: (
            *("CLAUDE.local.md*", "settings.local.json*"),
            *("**/.claude/agent-memory-local/", "**/.claude/worktrees/", "**/.claude/projects/"),
            *(f"**/.claude/{name}" for name in _SESSION_DATA),
        ),
    },
    placer="claude_code",
)
