"""Claude Code: projects, plugins and marketplaces. A plugin needs no `plugin.json`."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from agentpack.core.findings import Finding
from agentpack.core.jsondata import JsonObject, Pointer, as_list, as_object, dig, pretty, texts_in
from agentpack.frameworks.conversion.commands import Prompt
from agentpack.frameworks.conversion.hooks import BLOCK, TEXT, Call, Event, HookFormat, nested
from agentpack.frameworks.conversion.rules import Guidance, read_rule
from agentpack.frameworks.conversion.source import Format, Source, markdown
from agentpack.frameworks.conversion.subagents import MCP, Agent, read_markdown_agent
from agentpack.frameworks.conversion.templates import (
    DOLLAR_ARGUMENTS,
    INCLUDED_PATH,
    SPACED_INCLUSIONS,
    Argument,
    Inclusion,
    Spelling,
    Template,
    shell,
    split,
    write,
)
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
    GEMINI_MANIFEST,
    Layout,
)
from agentpack.frameworks.locations import Loading, Locations, Lookup, Plugin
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
from agentpack.frameworks.placement import Generated, Link, Placement
from agentpack.frameworks.placers.draft import Draft, ServerList
from agentpack.frameworks.placers.entries import Writer
from agentpack.frameworks.placers.hooks import by_event, hook_entries
from agentpack.frameworks.placers.prompts import (
    Destination,
    place_commands,
    place_rules,
    place_subagents,
)
from agentpack.frameworks.placers.selection import PLUGIN_HOOKS, Selection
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
from agentpack.frameworks.variables import BRACES, Untranslatable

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
        **dict.fromkeys(("proxyAuthHelper", "gcpAuthRefresh"), runs_command()),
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


# Its formats

_ARGUMENT = r"(?P<escaped>\\\$(?=\d|ARGUMENTS))|\$ARGUMENTS\[(?P<index>\d+)\]|\$ARGUMENTS|\$(?P<digit>\d)(?![.,]?\d)"
_ACTION = rf"(?s:```!(?P<fenced>.+?)```)|(?<!\S)!`(?P<inline>[^`]+)`|(?<!\S)@(?P<path>{INCLUDED_PATH})"
# An argument may be empty, and then what follows it meets what stands before it.
_AFTER_ARGUMENT = (r"(\$ARGUMENTS(?:\[\d+\])?)(?=[@!])", r"\1 ")
_FALSE_ACTIONS = (_AFTER_ARGUMENT, SPACED_INCLUSIONS, ("`!", "` !"), (r"!(?=[`$])", "! "))
_SPELLING = Spelling(
    "$ARGUMENTS",
    lambda position: f"$ARGUMENTS[{position - 1}]",
    # It asks before it runs one that the user has not allowed.
    shell=lambda command: None if "`" in command or re.search(r"\s@", command) else f" !`{command}`",
    inclusion=lambda path: f" @{path} " if re.fullmatch(r"[\w./-]+", path) else None,
    false_arguments=((DOLLAR_ARGUMENTS[0], r"\\$"),),
    false_actions=_FALSE_ACTIONS,
)
_HOOKS = HookFormat(
    {
        "PreToolUse": Event(
            "PreToolUse",
            block=nested("PreToolUse", permissionDecision="deny", permissionDecisionReason=TEXT),
            context=nested("PreToolUse", additionalContext=TEXT),
            ask=nested("PreToolUse", permissionDecision="ask", permissionDecisionReason=TEXT),
        ),
        "UserPromptSubmit": Event("UserPromptSubmit", BLOCK, nested("UserPromptSubmit", additionalContext=TEXT)),
        **{
            name: Event(name, context=nested(name, additionalContext=TEXT))
            for name in ("SessionStart", "PostToolUse", "SubagentStart")
        },
        **{name: Event(name, BLOCK) for name in ("Stop", "SubagentStop", "PreCompact")},
        "SessionEnd": Event("SessionEnd"),
    },
    {name: Call(name) for name in ("Bash", "Read", "Write", "Edit", "Glob", "Grep", "WebFetch", "WebSearch")},
    files=(".claude/settings.json",),
    shows_messages=True,
    takes_plain_context=True,
    has_neutral_mcp_names=True,
)


def _read_command(source: Source) -> Prompt:
    source.refuse_limits("disallowed-tools", "disallowedTools", "hooks", "agent")
    is_users_only = source.limit("disable-model-invocation") not in (None, False, "false")
    template = _template(source.body().replace("${CLAUDE_PROJECT_DIR}", "."), source.header.get("arguments"))
    return Prompt(source.member("description"), template, source.member("argument-hint"), is_users_only)


def _template(text: str, declared: object) -> Template:
    names = [name for item in texts_in(declared) for name in re.findall(r"\w+", item)]
    pattern = _ARGUMENT + "".join(rf"|\${name}\b" for name in names)
    # `$0` is the first argument. A command that has none was written when `$1` was.
    first = 0 if re.search(r"(?<!\\)\$0(?![.,]?\d)", text) else 1

    def argument(found: re.Match[str]) -> Template:
        if found["escaped"]:
            return ("\\$",)
        if found["index"] or found["digit"]:
            return (Argument(int(found["index"]) + 1 if found["index"] else int(found["digit"]) + 1 - first),)
        return (Argument(None if found[0] == "$ARGUMENTS" else names.index(found[0][1:]) + 1),)

    def piece(found: re.Match[str]) -> Template:
        if command := found["fenced"] or found["inline"]:
            return (shell(split(command, pattern, argument)),)
        return (Inclusion(found["path"]),) if found["path"] else argument(found)

    return split(text, f"{_ACTION}|{pattern}", piece)


def _write_command(name: str, prompt: Prompt) -> str:
    header = {
        "description": prompt.description,
        "argument-hint": prompt.argument_hint,
        "disable-model-invocation": prompt.is_users_only or None,
    }
    return markdown(header, write(prompt.template, _SPELLING))


def _write_agent(name: str, agent: Agent) -> str:
    tools = None if agent.allowed is None else sorted(agent.allowed - {MCP})
    if tools == []:
        raise Untranslatable("it may use none of this tool's tools, and an empty list may mean all")
    header = {"name": name, "description": agent.description or name, "tools": tools, "maxTurns": agent.max_turns}
    return markdown(header, write((agent.prompt,), Spelling(false_actions=_FALSE_ACTIONS)))


def _write_rule(name: str, rule: Guidance) -> str:
    return markdown({"paths": list(rule.globs)}, rule.scoped()) if rule.globs else f"\n{rule.scoped()}\n"


# Claude Code loads a plugin in place from one link in its skills folder. Anything else is placed part by part.

_SKILLS, _SUBAGENTS, _COMMANDS, _RULES = ".claude/skills", ".claude/agents", ".claude/commands", ".claude/rules"
_PROJECT_FILE, _USER_FILE, _KEY = ".mcp.json", ".claude.json", "mcpServers"
_TRUST = "Claude Code loads the plugin once you trust the project, when started in its top folder"


def _place(drafts: Sequence[Draft]) -> None:
    for draft in drafts:
        if draft.parts.loads_whole(CLAUDE_MANIFEST):
            _place_whole(draft, draft.parts.in_store(draft.parts.root))
        elif _lacks_only_a_manifest(draft.parts):
            _place_whole(draft, _with_manifest(draft))
        _place_parts(draft)


def _place_whole(draft: Draft, folder: str) -> None:
    draft.links.append(Link(f"{_SKILLS}/{draft.parts.offer.name}", folder))
    draft.took_whole(
        "plugin", (draft.tool,), lambda other: other.noun != "connector" and not other.path.endswith(GEMINI_MANIFEST)
    )
    if not draft.is_user:
        draft.notes.append(_TRUST)


def _lacks_only_a_manifest(parts: Selection) -> bool:
    # The gate reads a folder with no manifest as a plugin only at the top of a release.
    is_ours = not parts.manifests and not parts.root and all(hook.tool == "claude-code" for hook in parts.hooks)
    is_ours = is_ours and not any(hook.fail_closed_members for hook in parts.hooks)
    return parts.is_plugin and is_ours and not parts.is_narrowed and not parts.offer.has_v1_lock


def _with_manifest(draft: Draft) -> str:
    """Makes a folder of links into the package, with a manifest beside them."""
    parts, folder = draft.parts, f"{draft.generated_folder}/plugin"
    draft.generated.append(Generated(f"{folder}/{CLAUDE_MANIFEST}", pretty({"name": parts.offer.name})))
    for name in dict.fromkeys(path.partition("/")[0] for path in parts.offer.files.tree.paths):
        # It does not follow a link to a file of servers.
        if name in (".mcp.json", ".lsp.json"):
            draft.generated.append(Generated(f"{folder}/{name}", parts.offer.files.text(name).encode()))
        elif name != ".claude-plugin":
            draft.links.append(Link(f"{folder}/{name}", parts.in_store(name)))
    return folder


def _place_parts(draft: Draft) -> None:
    draft.link_skills(_SKILLS, _obstacle)
    _keep_plugins_limits(draft)
    built_in = ("general-purpose", "explore", "plan")
    place_subagents(draft, Destination(_SUBAGENTS, ".md", _write_agent, has_subfolders=True, reserved=built_in))
    built_in_commands = ("help", "init", "review")
    place_commands(
        draft, Destination(_COMMANDS, ".md", _write_command, has_subfolders=True, reserved=built_in_commands)
    )
    reads_agents_md = not draft.is_user and not any(map(draft.site.exists, ("CLAUDE.md", ".claude/CLAUDE.md")))
    place_rules(draft, Destination(_RULES, ".md", _write_rule, shared=("AGENTS.md",) if reads_agents_md else ()))
    _place_hooks(draft)
    added = draft.add_servers(ServerList(_USER_FILE if draft.is_user else _PROJECT_FILE, _KEY, BRACES, _server_entry))
    if added and not draft.is_user:
        draft.notes.append("Claude Code will ask you to approve the project's MCP servers")


def _keep_plugins_limits(draft: Draft) -> None:
    for source in draft.parts.subagents if draft.parts.manifests and not draft.has_v1_lock else ():
        for key in ("permissionMode", "hooks", "mcpServers"):
            if key in source.header and source.tool == draft.tool:
                draft.leave_out("subagent", source.name, f'its "{key}" is ignored in a plugin, and would count here')


def _place_hooks(draft: Draft) -> None:
    """In a plugin of their own, since Copilot and Cursor would also run those in `.claude/settings.json`."""
    if entries := hook_entries(draft, _HOOKS, 'cd "$CLAUDE_PROJECT_DIR"'):
        name = f"{draft.parts.offer.name}-hooks"
        plugin = {CLAUDE_MANIFEST: {"name": name}, PLUGIN_HOOKS: {"hooks": by_event(entries)}}
        draft.add_converted(f"{_SKILLS}/{name}", {path: pretty(value).decode() for path, value in plugin.items()})
        if not draft.is_user:
            draft.notes.append(_TRUST)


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
    Reach((".claude", "CLAUDE.md", _PROJECT_FILE), (_SKILLS, _SUBAGENTS, _COMMANDS, _RULES), {_PROJECT_FILE: (_KEY,)}),
    Reach((".claude", _USER_FILE), (_SKILLS, _SUBAGENTS, _COMMANDS, _RULES), {_USER_FILE: (_KEY,)}),
    _place,
    (Relocation("CLAUDE_CONFIG_DIR", {".claude": "", _USER_FILE: _USER_FILE}),),
    ((_USER_FILE, _KEY),),
    _warnings,
    reads_others=True,
)


def _own_servers(data: JsonObject, projects: list[Lookup]) -> Iterator[Pointer]:
    """The user's for every project, and those for this one alone."""
    for parent in ((_KEY,), *(("projects", project.root.as_posix(), _KEY) for project in projects)):
        yield from ((*parent, name) for name in as_object(dig(data, *parent)))


def _installed_plugins(user: Lookup, projects: list[Lookup]) -> Iterator[Plugin]:
    switches: JsonObject = {}
    for lookup in (user, *projects):
        for file in (".claude/settings.json", ".claude/settings.local.json"):
            switches |= as_object(lookup.settings(file).get("enabledPlugins"))
    index = user.settings(".claude/plugins/installed_plugins.json")
    if not index:
        yield from (Plugin(folder.parent.name, folder) for folder in user.folders(".claude/plugins/cache/*/*/*"))
    here = (None, *(str(project.root) for project in projects))
    for name, installs in as_object(index.get("plugins")).items():
        for install in as_list(installs) or [installs]:
            folder = dig(install, "installPath")
            is_for_here = switches.get(name) is True or dig(install, "projectPath") in here
            if isinstance(folder, str) and is_for_here and switches.get(name) is not False:
                yield Plugin(name.partition("@")[0], Path(folder))


_LOADED = (".claude/settings{,.local}.json", ".claude/{agents,commands}/**/*.md")
_LOADING = Loading(
    Locations((_SKILLS,), (*_LOADED, _PROJECT_FILE)),
    Locations((_SKILLS,), _LOADED, servers_in={_USER_FILE: _own_servers}),
    searches_deep=False,
    manifests=(CLAUDE_MANIFEST,),
    has_plugins_among_skills=True,
    find_plugins=_installed_plugins,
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
        manifests=(CLAUDE_MANIFEST,),
        skill_folders=(".claude/skills",),
        instructions=("{,.claude/}CLAUDE.md",),
        subagents=Format((_SUBAGENTS,), (".md",), read_markdown_agent),
        commands=Format((_COMMANDS,), (".md",), _read_command),
        rules=Format((_RULES,), (".md",), read_rule),
        hooks=_HOOKS,
    ),
    placer=_PLACER,
    loading=_LOADING,
    rank=2,
    precedence=1,
)
