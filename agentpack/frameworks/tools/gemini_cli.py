"""Gemini CLI: projects and extensions. Its remote agents are read with every other subagent, as `agents/` is shared."""

import re
from collections.abc import Sequence

import tomli_w

from agentpack.core.jsondata import JsonObject, as_object, texts_in
from agentpack.frameworks.conversion.commands import Prompt
from agentpack.frameworks.conversion.hooks import TEXT, Call, Event, HookFormat, nested
from agentpack.frameworks.conversion.source import Format, Source, markdown
from agentpack.frameworks.conversion.subagents import MCP, Agent, read_markdown_agent
from agentpack.frameworks.conversion.templates import (
    Argument,
    Inclusion,
    Spelling,
    Template,
    shell,
    split,
    write,
)
from agentpack.frameworks.effects import allow_list, deny_list, only_list, scale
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
    GEMINI_MANIFEST,
    ContextFiles,
    Dialect,
    Layout,
)
from agentpack.frameworks.locations import Loading, Locations
from agentpack.frameworks.members import (
    ABOUT,
    descriptive,
    each,
    harmless,
    loaded_on_sight,
    permission,
    plain,
    runs_command,
    text_or,
)
from agentpack.frameworks.parts import Command
from agentpack.frameworks.placement import Link
from agentpack.frameworks.placers.draft import Draft, ServerList
from agentpack.frameworks.placers.entries import Writer, without_empty
from agentpack.frameworks.placers.hooks import add_hooks
from agentpack.frameworks.placers.prompts import (
    Destination,
    place_commands,
    place_rules_in,
    place_subagents,
)
from agentpack.frameworks.placers.selection import PLUGIN_HOOKS, SHARED_SKILLS, Selection
from agentpack.frameworks.plugins import plugin_manifest
from agentpack.frameworks.prompts import inline_shell, read_subagent
from agentpack.frameworks.readers import Member, Shape, config
from agentpack.frameworks.remote import context_files, plugin_source, service
from agentpack.frameworks.servers import servers
from agentpack.frameworks.variables import SHELL, Untranslatable

_ALLOWS, _DENIES, _ONLY = permission(allow_list), permission(deny_list), permission(only_list)
_FILE_INJECTION = r"@\{([^}]{0,1024})"


def _prompt(member: Member) -> None:
    """`!{command}` is looked for after the TOML's escapes are undone."""
    plain(member)
    text = "\n".join(texts_in(member.value))
    inline_shell(member, text)
    # `@{path}` puts a file's text into the prompt, where it may hold commands too.
    paths = sorted(set(member.reading.files.find_all(member.reading.path, _FILE_INJECTION, text)))
    if paths:
        name = "included files"
        member.grant("permission", name, {name: paths}, judges={name: allow_list}, starts=paths)


def _variable(member: Member) -> None:
    """An extension's servers get only those of the user's variables that it lists here."""
    _SETTING(member)
    name = str(as_object(member.value).get("envVar"))
    _ALLOWS(member._replace(label=("settings", name), value=[f"${{{name}}}"]))


_SETTING = Shape(descriptive("name description envVar sensitive"))
_EXTENSION = Shape(
    {
        **ABOUT,
        "themes": harmless,
        "contextFileName": context_files,
        "mcpServers": servers,
        "excludeTools": _DENIES,
        "settings": each(_variable),
        # Where updates come from afterwards.
        "migratedTo": plugin_source,
    }
)
_TOOLS = Shape(
    {
        "allowed": _ALLOWS,
        "core": _ONLY,
        "exclude": _DENIES,
        "sandbox": permission(scale(True, False)),
        **dict.fromkeys(("discoveryCommand", "callCommand"), runs_command()),
    },
    permission(),
)
_SETTINGS = Shape(
    {
        **descriptive("$schema theme"),
        "model": text_or(Shape(descriptive("name maxSessionTurns compressionThreshold"))),
        "ui": Shape(descriptive("theme hideBanner hideTips hideFooter showLineNumbers")),
        "general": Shape(
            {**descriptive("vimMode"), "defaultApprovalMode": permission(scale("plan", "default", "auto_edit", "yolo"))}
        ),
        "context": Shape({"fileName": context_files, "includeDirectories": _ALLOWS}),
        "tools": _TOOLS,
        "mcp": Shape({"serverCommand": runs_command("mcp-server"), "allowed": _ONLY, "excluded": _DENIES}),
        "mcpServers": servers,
        "hooks": hooks,
        **dict.fromkeys(("security", "hooksConfig"), each(permission())),
        "telemetry": service,
        # The names from before the settings were grouped.
        "contextFileName": context_files,
        "excludeTools": _DENIES,
        **dict.fromkeys(("toolDiscoveryCommand", "toolCallCommand"), runs_command()),
        "mcpServerCommand": runs_command("mcp-server"),
    }
)
_read_command = config(Shape({**descriptive("description"), "prompt": _prompt}), frozenset(("inline-shell",)))
# Rules outrank each other by priority, and one bad rule can void its file, so no change is known to narrow.
_read_policy = config(Shape({"rule": permission()}))

_SESSION_DATA = (
    *("tmp/", "history/", "telemetry.log", "google_accounts.json", "installation_id"),
    *("antigravity/conversations/", "antigravity/brain/"),
)


# Its formats

_TOOL_NAMES = {
    "run_shell_command": ("Bash",),
    **dict.fromkeys(("read_file", "read_many_files"), ("Read",)),
    **dict.fromkeys(("glob", "list_directory"), ("Glob",)),
    "grep_search": ("Grep",),
    "write_file": ("Write",),
    "replace": ("Edit",),
    "web_fetch": ("WebFetch",),
    "google_web_search": ("WebSearch",),
    "write_todos": ("TodoWrite",),
    "activate_skill": ("Skill",),
    "ask_user": ("AskUserQuestion",),
    "mcp_*": (MCP,),
}
_SPELLING = Spelling(
    "{{args}}",
    # It asks before it runs one that the user has not allowed.
    shell=lambda command: None if re.search("[{}]", command) else f"!{{{command.strip()}}}",
    # It reports a missing file, where other tools take the word for a mention.
    inclusion=lambda path: f"@{{{path}}}" if re.fullmatch(r"(?!/|.*\.\.)[\w./-]+\.[A-Za-z]\w*", path) else None,
    false_arguments=((r"\{\{args\}\}", "{{ args }}"),),
    false_actions=((r"([!@])\{", r"\1 {"),),
)
_DENY = {"decision": "deny", "reason": TEXT}
_HOOKS = HookFormat(
    {
        "SessionStart": Event("SessionStart", context=nested("SessionStart", additionalContext=TEXT)),
        "UserPromptSubmit": Event("BeforeAgent", _DENY, nested("BeforeAgent", additionalContext=TEXT)),
        "PreToolUse": Event("BeforeTool", _DENY, ask={"decision": "ask", "reason": TEXT}),
        "PostToolUse": Event("AfterTool", context=nested("AfterTool", additionalContext=TEXT)),
        "Stop": Event("AfterAgent", _DENY),
        "SessionEnd": Event("SessionEnd"),
    },
    {
        "run_shell_command": Call("Bash"),
        "read_file": Call("Read"),
        "read_many_files": Call("Read", {"include": "file_path"}, takes_globs=True),
        "write_file": Call("Write"),
        "replace": Call("Edit"),
        "glob": Call("Glob", {"dir_path": "path"}),
        "grep_search": Call("Grep", {"dir_path": "path"}),
        "google_web_search": Call("WebSearch"),
    },
    files=(".gemini/settings.json",),
    members={"prompt_response": "last_assistant_message"},
    root_variables=("extensionPath",),
    default_seconds=60,
    units_per_second=1000,
    shows_messages=True,
)


def _write_agent(name: str, agent: Agent) -> str:
    header = {
        "name": name,
        "description": agent.description or name,
        "tools": agent.own_tools(_TOOL_NAMES),
        "max_turns": agent.max_turns,
    }
    # It takes `${name}` for one of the subagent's inputs, and fails if there is none.
    return markdown(header, re.sub(r"\$\{(\w+)\}", r"${ \1 }", re.sub(r"\$\{(\w+)\}(?!\w)", r"$\1", agent.prompt)))


def _neutral_command(source: Source) -> Prompt:
    def arguments(text: str) -> Template:
        return split(text, r"\{\{args\}\}", lambda _: (Argument(),))

    def piece(found: re.Match[str]) -> Template:
        if found["path"]:
            return (Inclusion(found["path"]),)
        return (shell(arguments(found["command"])),) if found["command"] else (Argument(),)

    if not source.member("prompt"):
        raise Untranslatable("it has no prompt")
    pattern = r"\{\{args\}\}|@\{(?P<path>[^{}]+)\}|!\{(?P<command>(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})+)\}"
    return Prompt(source.member("description"), split(source.member("prompt"), pattern, piece))


def _write_command(name: str, prompt: Prompt) -> str:
    members = without_empty({"description": prompt.description, "prompt": write(prompt.template, _SPELLING) or name})
    return tomli_w.dumps(members, multiline_strings=True)


# Gemini CLI loads a whole extension only at user scope. Otherwise it gets every part one by one.

_EXTENSIONS, _OWN_SKILLS = ".gemini/extensions", ".gemini/skills"
_SUBAGENTS, _COMMANDS = ".gemini/agents", ".gemini/commands"
_FILE, _KEY = ".gemini/settings.json", "mcpServers"
_PROJECT_INSTRUCTIONS, _USER_INSTRUCTIONS = "GEMINI.md", ".gemini/GEMINI.md"
_BUILT_IN_COMMANDS = ("about", "agents", "bug", "clear", "commands", "docs", "help", "hooks", "init", "mcp", "plan")


def _place(drafts: Sequence[Draft]) -> None:
    for draft in drafts:
        parts = draft.parts
        if draft.is_user and parts.loads_whole(GEMINI_MANIFEST) and (draft.has_v1_lock or not _would_misrun(parts)):
            draft.links.append(Link(f"{_EXTENSIONS}/{parts.offer.name}", parts.in_store(parts.root)))
            draft.took_whole("extension", (draft.tool,), lambda other: other.noun == "settings")
        elif not draft.is_user and parts.loads_whole(GEMINI_MANIFEST):
            draft.notes.append("Gemini CLI loads a whole extension only when it is added with --global")
        _place_parts(draft)


def _would_misrun(parts: Selection) -> bool:
    """Whether it would itself start a hook that was written for another tool. It matches one exact word there."""
    foreign = [hook for hook in parts.hooks if hook.tool != "gemini-cli" and hook.path == parts.root + PLUGIN_HOOKS]
    return any(_HOOKS.neutral_event(hook.event) and "|" not in str(hook.definition.get("matcher")) for hook in foreign)


def _place_parts(draft: Draft) -> None:
    # With its home moved, it looks for the shared skills there too.
    draft.link_skills(_OWN_SKILLS if draft.is_moved_by("GEMINI_CLI_HOME") else SHARED_SKILLS)
    agents = Destination(_SUBAGENTS, ".md", _write_agent, is_copy=True, reserved=("generalist",))
    place_subagents(draft, agents, _TOOL_NAMES)
    commands = Destination(_COMMANDS, ".toml", _write_command, has_subfolders=True, reserved=_BUILT_IN_COMMANDS)
    place_commands(draft, commands)
    place_rules_in(draft, _USER_INSTRUCTIONS if draft.is_user else _PROJECT_INSTRUCTIONS)
    add_hooks(draft, _HOOKS, _FILE)
    draft.add_servers(ServerList(_FILE, _KEY, SHELL, _server_entry))
    if draft.has_placed and not draft.is_user:
        draft.notes.append("Gemini CLI loads the project's parts once you trust the folder")


def _server_entry(writer: Writer) -> JsonObject:
    if writer.server.transport == "stdio":
        return writer.stdio()
    if writer.server.transport == "sse":
        return writer.typed_remote()
    return without_empty({"httpUrl": writer.url(), "headers": writer.headers()})


_PLACER = Placer(
    Reach(
        (".gemini", _PROJECT_INSTRUCTIONS),
        (SHARED_SKILLS, _SUBAGENTS, _COMMANDS),
        {_FILE: (_KEY, "hooks"), _PROJECT_INSTRUCTIONS: ()},
    ),
    Reach(
        (".gemini",),
        (SHARED_SKILLS, _OWN_SKILLS, _EXTENSIONS, _SUBAGENTS, _COMMANDS),
        {_FILE: (_KEY, "hooks"), _USER_INSTRUCTIONS: ()},
    ),
    _place,
    (Relocation("GEMINI_CLI_HOME", {".gemini": ".gemini"}),),
    ((_FILE, _KEY),),
)

_LOADED = (_FILE, f"{_SUBAGENTS}/*.md", f"{_COMMANDS}/**/*.toml", ".gemini/policies/*.toml")
_LOADING = Loading(
    Locations((SHARED_SKILLS, _OWN_SKILLS), _LOADED),
    Locations((SHARED_SKILLS, _OWN_SKILLS), _LOADED, plugins=(f"{_EXTENSIONS}/*",)),
    searches_deep=False,
    manifests=(GEMINI_MANIFEST,),
)

FRAMEWORK = Framework(
    "gemini-cli",
    (Marker(Strength.MANIFEST, "gemini-extension.json"),),
    {
        "instructions": ("GEMINI.md",),
        "agent-skill": ("{,.gemini/}commands/**/*.toml",),
        "subagent": (".gemini/agents/*.md",),
    },
    ("gemini-extension.json", ".gemini/settings.json", "{,.gemini/}policies/*.toml"),
    places=(
        Place("gemini-extension.json", plugin_manifest(_EXTENSION)),
        Place(".gemini/settings.json", config(_SETTINGS)),
        Place(".gemini/commands/**/*.toml", _read_command, kind=Command),
        Place("commands/**/*.toml", _read_command, "root", kind=Command),
        Place(".gemini/policies/*.toml", _read_policy),
        Place("policies/*.toml", _read_policy, "root"),
        Place(".gemini/agents/**/*.md", read_subagent),
        # A Dockerfile that is built, a script that is sourced, or a profile that is applied when the sandbox starts.
        Place(".gemini/sandbox*", loaded_on_sight),
    ),
    private={
        SECRETS: ("**/.gemini/*creds*.json", "**/.gemini/*tokens*.json", "**/.gemini/*credentials.json"),
        PERSONAL: tuple(f"**/.gemini/{name}" for name in _SESSION_DATA),
    },
    layout=Layout(
        manifests=(GEMINI_MANIFEST,),
        server_files=(_FILE,),
        skill_folders=(".gemini/skills",),
        dialects=dict.fromkeys((GEMINI_MANIFEST, _FILE), Dialect(SHELL, was_url_sse=True)),
        context_files=ContextFiles("contextFileName", "GEMINI.md"),
        subagents=Format((_SUBAGENTS,), (".md",), lambda source: read_markdown_agent(source, _TOOL_NAMES)),
        commands=Format((_COMMANDS,), (".toml",), _neutral_command),
        hooks=_HOOKS,
        instructions=("GEMINI.md",),
    ),
    placer=_PLACER,
    loading=_LOADING,
    rank=3,
    precedence=4,
)
