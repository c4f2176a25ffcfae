"""Claude Code: projects, plugins and marketplaces. A plugin needs no `plugin.json`."""

import os
from collections.abc import Iterator, Sequence

from agentpack.core.findings import Finding
from agentpack.core.jsondata import JsonObject, as_list
from agentpack.frameworks.effects import allow_list, deny_list, scale
from agentpack.frameworks.framework import (
    PERSONAL,
    SECRETS,
    Framework,
    Marker,
    Place,
    Placer,
    Reach,
    Relocation,
    Strength,
)
from agentpack.frameworks.hooks import hooks
from agentpack.frameworks.layout import (
    CLAUDE_MANIFEST,
    Layout,
)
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
from agentpack.frameworks.parts import SKILL_FILE, Command, Rule, Skill
from agentpack.frameworks.placement import Link, Placement
from agentpack.frameworks.placers.draft import Draft, ServerList
from agentpack.frameworks.placers.entries import Writer
from agentpack.frameworks.placers.selection import Selection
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
from agentpack.frameworks.surroundings import Surroundings, namesake_folders, not_loaded
from agentpack.frameworks.variables import BRACES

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
        "commands": pointer(read_prompt, ".md", inline=inline_commands, kind=Command),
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


# Claude Code loads a plugin in place from one link in its skills folder. Anything else is placed part by part.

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
    added = draft.add_servers(ServerList(_USER_FILE if draft.is_user else _PROJECT_FILE, _KEY, BRACES, _server_entry))
    if added and not draft.is_user:
        draft.notes.append("Claude Code will ask you to approve the project's MCP servers")
    draft.leave_out_the_rest("Claude Code")


def _obstacle(parts: Selection, skill: Skill) -> str | None:
    if not parts.is_narrowed:
        return None
    # macOS and Windows find the manifest in any case.
    manifest = f"{skill.path}/{CLAUDE_MANIFEST}".removeprefix("/").casefold()
    if any(path.casefold() == manifest for path in parts.offer.files.tree.under(skill.path)):
        return "its folder is also a plugin, which Claude Code would load whole"
    return None


def _server_entry(writer: Writer) -> JsonObject:
    writer.refuse_folder()
    return writer.stdio() if writer.server.transport == "stdio" else writer.typed_remote()


_MANAGED_FOLDERS = ("/etc/claude-code", "/Library/Application Support/ClaudeCode", "C:/Program Files/ClaudeCode")
_SKILLS_FOLDER = {"source": "skills-dir"}
# What `strictPluginOnlyCustomization` calls each kind of part.
_SURFACES = {"skill": "skills", "command": "skills", "subagent": "agents", "hook": "hooks", "server": "mcp"}


def _warnings(placement: Placement, around: Surroundings) -> Iterator[Finding]:
    if around.site.home is None:
        yield from namesake_folders(placement, around, _SKILLS, (SKILL_FILE, CLAUDE_MANIFEST))
    for file in (f"{folder}/managed-settings.json" for folder in _MANAGED_FOLDERS if os.path.isabs(folder)):
        for what, setting, remedy in _managed_limits(placement, around.settings(file)):
            yield not_loaded(placement, what, f"of {setting} in {file}", f"ask your administrator to {remedy}")


def _managed_limits(placement: Placement, managed: JsonObject) -> Iterator[tuple[str, str, str]]:
    """What will not load, the setting that stops it, and what would allow it."""
    kinds = {part.kind for part in placement.parts if part.is_placed}
    is_plugin = "the whole plugin" in placement.placed
    if is_plugin or "hook" in kinds:
        allowed = managed.get("strictKnownMarketplaces")
        if allowed is not None and _SKILLS_FOLDER not in as_list(allowed):
            yield "plugin", "strictKnownMarketplaces", 'add {"source": "skills-dir"} to it'
        if _SKILLS_FOLDER in as_list(managed.get("blockedMarketplaces")):
            yield "plugin", "blockedMarketplaces", 'take {"source": "skills-dir"} out of it'
    only_plugins = managed.get("strictPluginOnlyCustomization")
    # A plugin that is linked among the skills is found only where skills are.
    surfaces = {"skills"} if is_plugin else {_SURFACES[kind] for kind in kinds if kind in _SURFACES}
    for surface in sorted(surfaces):
        if only_plugins is True or surface in as_list(only_plugins):
            yield "plugin" if is_plugin else surface, "strictPluginOnlyCustomization", f'leave "{surface}" out of it'
    for kind, setting in (("hook", "allowManagedHooksOnly"), ("server", "allowManagedMcpServersOnly")):
        if kind in kinds and managed.get(setting) is True:
            yield f"{kind}s", setting, "set it to false"


_PLACER = Placer(
    Reach((".claude", "CLAUDE.md", _PROJECT_FILE), (_SKILLS, _SUBAGENTS, _COMMANDS), {_PROJECT_FILE: (_KEY,)}),
    Reach((".claude", _USER_FILE), (_SKILLS, _SUBAGENTS, _COMMANDS), {_USER_FILE: (_KEY,)}),
    _place,
    (Relocation("CLAUDE_CONFIG_DIR", {".claude": "", _USER_FILE: _USER_FILE}),),
    ((_USER_FILE, _KEY),),
    _warnings,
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
        Place(".claude/commands/**/*.md", read_prompt, kind=Command),
        Place("commands/**/*.md", read_prompt, "root", kind=Command),
        Place(".claude/agents/**/*.md", read_subagent),
        Place("agents/**/*.md", _plugin_agent, "root"),
        Place(".claude/{rules,output-styles}/**/*.md", read_prompt, kind=Rule),
        Place("output-styles/**/*.md", read_prompt, "root", kind=Rule),
    ),
    private={
        SECRETS: (".credentials.json*", ".claude.json*"),
        PERSONAL: (
            *("CLAUDE.local.md*", "settings.local.json*"),
            *("**/.claude/agent-memory-local/", "**/.claude/worktrees/", "**/.claude/projects/"),
            *(f"**/.claude/{name}" for name in _SESSION_DATA),
        ),
    },
    layout=Layout(
        manifests=(CLAUDE_MANIFEST,), skill_folders=(".claude/skills",), instructions=("{,.claude/}CLAUDE.md",)
    ),
    placer=_PLACER,
    rank=2,
    precedence=1,
)
