"""GitHub Copilot: its command line, its cloud agent and VS Code. It also reads Claude Code's plugins and settings."""

import re
from collections.abc import Iterator, Sequence

from agentpack.core.about import STORE_PATH
from agentpack.core.digests import digest_of
from agentpack.core.findings import Finding
from agentpack.core.jsondata import JsonObject, as_list, as_object, dig, pretty
from agentpack.frameworks.conversion.commands import Prompt, as_skill
from agentpack.frameworks.conversion.hooks import BLOCK, TEXT, Call, Event, HookFormat
from agentpack.frameworks.conversion.rules import Guidance, read_rule
from agentpack.frameworks.conversion.source import Format, Source, markdown
from agentpack.frameworks.conversion.subagents import Agent, read_markdown_agent
from agentpack.frameworks.conversion.templates import (
    Argument,
    Spelling,
    split,
)
from agentpack.frameworks.effects import Effect, allow_list
from agentpack.frameworks.framework import Framework, Marker, Place, Placer, Reach, Relocation, Strength
from agentpack.frameworks.hooks import hook, hooks, read_hooks
from agentpack.frameworks.layout import (
    AGENT_MANIFEST,
    CLAUDE_MANIFEST,
    CODEX_MANIFEST,
    Dialect,
    Layout,
)
from agentpack.frameworks.locations import Loading, Locations, Lookup, Plugin
from agentpack.frameworks.members import descriptive, each, loaded_on_sight, one_of, permission, runs_command, tool_list
from agentpack.frameworks.parts import Command, Rule
from agentpack.frameworks.placement import Generated, Placement, Setting
from agentpack.frameworks.placers.draft import Draft, ServerList
from agentpack.frameworks.placers.entries import Writer
from agentpack.frameworks.placers.hooks import UP_TO_PROJECT, by_event, hook_entries
from agentpack.frameworks.placers.prompts import (
    Destination,
    place_commands,
    place_rules,
    place_subagents,
)
from agentpack.frameworks.placers.selection import SHARED_SKILLS, Selection
from agentpack.frameworks.plugins import PLUGIN, language_servers, local_source, marketplace, plugin_manifest
from agentpack.frameworks.prompts import PROMPT, prompt, read_prompt, read_subagent
from agentpack.frameworks.readers import Member, Shape, config
from agentpack.frameworks.remote import plugin_source
from agentpack.frameworks.servers import SERVERS_FILE, servers
from agentpack.frameworks.surroundings import Surroundings, not_loaded, shadowed
from agentpack.frameworks.variables import SHELL, Untranslatable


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


# Its formats

_TOOL_NAMES = {
    "execute": ("Bash",),
    "read": ("Read",),
    "search": ("Grep",),
    "edit": ("Edit", "Write"),
    "web_fetch": ("WebFetch",),
    "web_search": ("WebSearch",),
    "todo": ("TodoWrite",),
    "agent": ("Agent",),
}
_TOOL_ALIASES = {
    **_TOOL_NAMES,
    **dict.fromkeys(("shell", "bash"), ("Bash",)),
    "view": ("Read",),
    "search": ("Grep", "Glob"),
    "web": ("WebFetch", "WebSearch"),
}
_CONTEXT = {"additionalContext": TEXT}
# With its events in this case, it gives Claude Code's names to its tools, but not to their input.
_HOOKS = HookFormat(
    {
        "PreToolUse": Event("PreToolUse", {"permissionDecision": "deny", "permissionDecisionReason": TEXT}, _CONTEXT),
        **{name: Event(name, context=_CONTEXT) for name in ("SessionStart", "PostToolUse")},
        **{name: Event(name, BLOCK) for name in ("Stop", "SubagentStop")},
        "SessionEnd": Event("SessionEnd"),
    },
    {
        "Read": Call("Read", {"path": "file_path"}),
        "Write": Call("Write", {"path": "file_path", "file_text": "content"}),
        "Edit": Call("Edit", {"path": "file_path", "old_str": "old_string", "new_str": "new_string"}, patch="input"),
        **{name: Call(name) for name in ("Bash", "Glob", "Grep", "WebFetch", "WebSearch")},
    },
    files=(".github/hooks/*.json", "com.github.copilot/hooks/*.json"),
    members={"tool_result": "tool_response", "sessionId": "session_id"},
    aliases={"sessionStart": "SessionStart", "sessionEnd": "SessionEnd"},
    default_seconds=30,
    has_groups=False,
)
_LONGEST_AGENT = 30_000


def _write_agent(name: str, agent: Agent) -> str:
    agent.refuse_turn_limit()
    if len(agent.prompt) > _LONGEST_AGENT:
        raise Untranslatable(f"this tool takes a subagent of at most {_LONGEST_AGENT:,} characters")
    header = {"name": name, "description": agent.description or name, "tools": agent.own_tools(_TOOL_NAMES)}
    return markdown(header, agent.prompt)


def _neutral_command(source: Source) -> Prompt:
    source.refuse_limits("tools", *(key for key in ("agent", "mode") if source.limit(key) != "agent"))
    names = list(dict.fromkeys(re.findall(r"\$\{input:(\w+)", source.body())))
    pattern = r"\$\{input:(\w+)[^}]*\}"
    template = split(
        source.body(), pattern, lambda found: (Argument(names.index(found[1]) + 1 if names[1:] else None),)
    )
    return Prompt(source.member("description"), template, source.member("argument-hint"))


def _write_command(name: str, prompt: Prompt) -> dict[str, str]:
    return as_skill(name, prompt, Spelling("$ARGUMENTS", false_arguments=((r"\$ARGUMENTS", "$ ARGUMENTS"),)))


def _write_rule(name: str, rule: Guidance) -> str:
    return markdown({"applyTo": ",".join(rule.globs) or "**"}, rule.scoped())


# Copilot loads plugins in place, through a marketplace file in the store. Anything else is placed part by part.

_OWN_MANIFESTS = (".plugin/plugin.json", ".github/plugin/plugin.json")
_MANIFESTS = (CLAUDE_MANIFEST, CODEX_MANIFEST, AGENT_MANIFEST, *_OWN_MANIFESTS)
_MARKETPLACE_FILE = f"{STORE_PATH}/.claude-plugin/marketplace.json"
_PROJECT_SETTINGS, _USER_SETTINGS = ".github/copilot/settings.json", ".copilot/settings.json"
_MARKETPLACES, _PLUGINS = "extraKnownMarketplaces", "enabledPlugins"
_PROJECT_SERVERS, _USER_SERVERS, _KEY = ".github/mcp.json", ".copilot/mcp-config.json", "mcpServers"
_USER_SKILLS = ".copilot/skills"
_FOLDERS = ("skills", "agents", "instructions", "hooks")
_DEEPEST_PROJECT = 32
_PLUGIN_NAME = re.compile(r"(?=.{1,64}$)[a-z0-9]+(?:-[a-z0-9]+)*")
_SIGNS = (
    *(".github/copilot", ".github/copilot-instructions.md", ".github/instructions"),
    *(".github/agents", ".github/skills", _PROJECT_SERVERS),
)


def _place(drafts: Sequence[Draft]) -> None:
    plugins = []
    for draft in drafts:
        if draft.parts.loads_whole(*_MANIFESTS) and (draft.has_v1_lock or _keeps_its_meaning(draft.parts)):
            plugins.append(draft)
    if plugins:
        _place_plugins(plugins)
    for draft in drafts:
        _place_parts(draft)


def _keeps_its_meaning(parts: Selection) -> bool:
    """In another tool's plugin, it gives hooks other input, drops their context and verdicts, and ignores limits."""
    if any(hook.tool != "copilot" for hook in parts.hooks_for("copilot")):
        return False
    limits = ("disallowedTools", "disallowed-tools", "isolation", "readonly", "permissionMode", "maxTurns", "max_turns")
    return not any(key in source.header for source in (*parts.subagents, *parts.commands) for key in limits)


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
        # Beside an Agent Plugins manifest, it reads only the prompts and hooks in its own folder.
        formats = (draft.tool,) if AGENT_MANIFEST in draft.parts.manifests else (draft.tool, "claude-code", "codex")
        draft.took_whole("plugin", formats, lambda other: other.noun == "language server")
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
    # With its folder moved, it no longer looks for the shared skills.
    draft.link_skills(_USER_SKILLS if draft.is_moved_by("COPILOT_HOME") else SHARED_SKILLS)
    top = ".copilot" if draft.is_user else ".github"
    claudes = () if draft.is_user else (".claude/agents",)
    agents = Destination(f"{top}/agents", ".agent.md", _write_agent, is_copy=True, overridden=claudes)
    place_subagents(draft, agents, _TOOL_ALIASES)
    # It has no folder of commands but Claude Code's, and a skill takes the place of a command there.
    place_commands(draft, Destination(f"{top}/skills", "", _write_command))
    shared = () if draft.is_user else (".claude/rules", "AGENTS.md", "GEMINI.md")
    place_rules(draft, Destination(f"{top}/instructions", ".instructions.md", _write_rule, is_copy=True, shared=shared))
    if entries := hook_entries(draft, _HOOKS, UP_TO_PROJECT):
        content = pretty({"version": 1, "hooks": by_event(entries)}).decode()
        draft.add_converted(f"{top}/hooks/agentpack-{draft.parts.offer.name}.json", content, is_copy=True)
    added = draft.add_servers(
        ServerList(_USER_SERVERS if draft.is_user else _PROJECT_SERVERS, _KEY, SHELL, _server_entry)
    )
    if added and not draft.is_user:
        draft.notes.append("Copilot starts the project's MCP servers once you trust the folder")


def _server_entry(writer: Writer) -> JsonObject:
    if writer.server.transport == "stdio":
        return {"type": "stdio", "args": [], **writer.stdio()}
    return writer.typed_remote()


def _warnings(placement: Placement, around: Surroundings) -> Iterator[Finding]:
    plugins = [setting.key[1] for setting in placement.settings if setting.key[0] == _PLUGINS]
    if around.site.home is not None or not plugins:
        return
    if not any(around.site.exists("../" * depth + ".git") for depth in range(_DEEPEST_PROJECT)):
        cause = f"it reads {_PROJECT_SETTINGS} only in a git repository"
        yield not_loaded(placement, "plugin", cause, 'run "git init"')
    name, own = plugins[0].partition("@")[0], around.in_home(_USER_SETTINGS)
    enabled = as_object(around.settings(own).get(_PLUGINS))
    if any(is_on and plugin.partition("@")[0] == name for plugin, is_on in enabled.items()):
        yield shadowed(placement, _PROJECT_SETTINGS, name, own)


_PLACER = Placer(
    Reach(
        _SIGNS,
        (SHARED_SKILLS, *(f".github/{name}" for name in _FOLDERS)),
        {_PROJECT_SETTINGS: (_MARKETPLACES, _PLUGINS), _PROJECT_SERVERS: (_KEY,)},
    ),
    Reach(
        (".copilot",),
        (SHARED_SKILLS, *(f".copilot/{name}" for name in _FOLDERS)),
        {_USER_SETTINGS: (_MARKETPLACES, _PLUGINS), _USER_SERVERS: (_KEY,)},
    ),
    _place,
    (Relocation("COPILOT_HOME", {".copilot": ""}),),
    ((_USER_SERVERS, _KEY),),
    _warnings,
    reads_others=True,
)


def _plugins_in_place(user: Lookup, projects: list[Lookup]) -> Iterator[Plugin]:
    """Those of a marketplace that is a folder."""
    for lookup in (user, *projects):
        settings = lookup.settings(_USER_SETTINGS if lookup is user else _PROJECT_SETTINGS)
        for market, entry in as_object(settings.get(_MARKETPLACES)).items():
            if dig(entry, "source", "source") != "directory":
                continue
            folder = str(dig(entry, "source", "path"))
            listings = (f"{folder}/{own}/marketplace.json" for own in (".claude-plugin", ".plugin", ".github/plugin"))
            for listed in (item for listing in listings for item in as_list(lookup.settings(listing).get("plugins"))):
                name, source = str(dig(listed, "name")), local_source(dig(listed, "source"))
                if isinstance(source, str) and dig(settings, _PLUGINS, f"{name}@{market}"):
                    yield Plugin(name, lookup.root / folder / source)


_LOADING = Loading(
    Locations(
        (SHARED_SKILLS, ".github/skills", ".claude/skills"),
        (
            *("{.github,.claude}/agents/**/*.md", ".claude/commands/*.md", ".github/hooks/*.json"),
            *(".github/{mcp,lsp}.json", ".mcp.json", ".github/copilot/settings{,.local}.json"),
            ".github/extensions/*/*.{mjs,cjs,js}",
        ),
        hooks_in=(".claude/settings{,.local}.json",),
    ),
    Locations(
        (SHARED_SKILLS, _USER_SKILLS),
        (
            _USER_SETTINGS,
            _USER_SERVERS,
            ".copilot/{agents/**/*.md,hooks/*.json}",
            ".copilot/extensions/*/*.{mjs,cjs,js}",
        ),
        plugins=(".copilot/installed-plugins/*/*",),
    ),
    {_USER_SETTINGS: _PROJECT_SETTINGS, _USER_SERVERS: _PROJECT_SERVERS, ".copilot/": ".github/"},
    manifests=_MANIFESTS,
    find_plugins=_plugins_in_place,
)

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
        Place(".github/prompts/**/*.md", _read_prompt_file, kind=Command),
        Place("{.github/instructions,com.github.copilot/rules}/**/*.md", read_prompt, kind=Rule),
        Place("com.github.copilot/commands/**/*.md", read_prompt, kind=Command),
        Place("{.github,com.github.copilot}/extensions/**/*.{mjs,cjs,js}", loaded_on_sight),
        # The cloud agent runs this workflow before it starts.
        Place(".github/workflows/copilot-setup-steps.{yml,yaml}", loaded_on_sight),
        Place(".vscode/settings.json", config(_EDITOR_SETTINGS)),
        Place(".vscode/tasks.json", config(Shape({**descriptive("version"), "tasks": _tasks}))),
        Place("{.devcontainer/,.}devcontainer.json", config(_CONTAINER)),
    ),
    layout=Layout(
        manifests=_OWN_MANIFESTS,
        server_files=(_PROJECT_SERVERS,),
        skill_folders=(".github/skills",),
        dialects={_PROJECT_SERVERS: Dialect(SHELL)},
        instructions=(".github/copilot-instructions.md",),
        subagents=Format(
            (".github/agents", "com.github.copilot/agents"),
            (".agent.md", ".md"),
            lambda source: read_markdown_agent(source, _TOOL_ALIASES),
        ),
        commands=Format((".github/prompts", "com.github.copilot/commands"), (".prompt.md", ".md"), _neutral_command),
        rules=Format((".github/instructions",), (".instructions.md",), read_rule),
        hooks=_HOOKS,
    ),
    placer=_PLACER,
    loading=_LOADING,
    rank=9,
    precedence=6,
)
