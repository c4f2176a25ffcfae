"""OpenCode. Most tools are allowed until a rule says otherwise, and code in `.opencode/` is imported on sight."""

import re
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path

from agentpack.core.jsondata import JsonObject, as_list, as_object, dig, leaves, pretty, texts_in
from agentpack.frameworks.conversion.commands import Prompt
from agentpack.frameworks.conversion.hooks import TEXT, Call, Event, HookFormat
from agentpack.frameworks.conversion.source import Format, Source, markdown
from agentpack.frameworks.conversion.subagents import EVERY_TOOL, MCP, Agent, other_members, turns
from agentpack.frameworks.conversion.templates import (
    DOLLAR_ARGUMENTS,
    GLUED_INCLUSIONS,
    INCLUDED_PATH,
    Argument,
    Inclusion,
    Spelling,
    Template,
    shell,
    split,
    write,
)
from agentpack.frameworks.effects import deny_list, only_list, scale
from agentpack.frameworks.framework import Framework, Marker, Place, Placer, Reach, Relocation, Strength
from agentpack.frameworks.grants import GrantType
from agentpack.frameworks.imports import imports
from agentpack.frameworks.layout import (
    Dialect,
    Layout,
)
from agentpack.frameworks.locations import Loading, Locations, Lookup
from agentpack.frameworks.members import (
    descriptive,
    each,
    harmless,
    loaded_on_sight,
    permission,
    plain,
    pointer,
    runs_command,
)
from agentpack.frameworks.ordered_rules import ordered_rules, tool_switches
from agentpack.frameworks.parts import Command, quoted
from agentpack.frameworks.placement import Generated, Link, Setting
from agentpack.frameworks.placers.draft import Draft, ServerList
from agentpack.frameworks.placers.entries import Writer, without_empty
from agentpack.frameworks.placers.hooks import by_event, hook_entries
from agentpack.frameworks.placers.prompts import (
    Destination,
    place_commands,
    place_subagents,
    rules_as_text,
)
from agentpack.frameworks.placers.selection import SHARED_SKILLS
from agentpack.frameworks.prompts import PROMPT, inline_shell, prompt, read_markdown, read_prompt
from agentpack.frameworks.readers import Handler, Member, Reader, Reading, Shape, config
from agentpack.frameworks.remote import context_files, is_inside, service
from agentpack.frameworks.servers import server, servers
from agentpack.frameworks.variables import OPENCODE, Untranslatable

_BUILT_IN_AGENTS = ("build", "plan", "general", "explore", "title", "summary", "compaction")
_FILE_VALUE = r"\{file:([^}]{0,1024})"
# A variable here is already part of a grant.
_GRANTED_WHOLE = ("mcp", "provider", "instructions", "lsp", "formatter")


def _agent(member: Member, name: str) -> None:
    """It is merged with any other agent of its name, so taking it away may take limits away."""
    has_limits = any(key in as_object(member.value) for key in ("permission", "tools", "disable", "name"))
    member.grant("subagent", name, {}, removal="widened" if has_limits or name in _BUILT_IN_AGENTS else "narrowed")


def _agent_in_config(member: Member) -> None:
    # Choosing a model or a prompt for one of OpenCode's own agents adds none.
    if member.key not in _BUILT_IN_AGENTS:
        _agent(member, member.key)
    _AGENT(member)


def _read_agent(reading: Reading) -> None:
    header = read_markdown(reading, _AGENT, is_restricting=True)
    if header is not None:
        _agent(header, reading.path.rpartition("/")[2].rpartition(".")[0])


def _template(member: Member) -> None:
    plain(member)
    text = "\n".join(texts_in(member.value))
    inline_shell(member, text, glued=True)
    imports(member, text, glued=True)
    if "{file:" in text:
        member.unreadable("a file's text becomes part of this command", ["inline-shell"])


def _plugin(member: Member) -> None:
    """An npm package or a local module, alone or in a pair with its options."""
    name = next(iter(texts_in(member.value)), "unnamed")
    is_local = name.startswith((".", "/", "file:"))
    definition = {"plugin": name, "options": as_list(member.value)[1:]}
    # A local plugin may be a folder. A plugin's hooks can refuse a tool call, so its removal may allow more.
    starts = [name.removeprefix("file://"), f"{name}/"]
    member.grant("plugin-code" if is_local else "package", name, definition, starts=starts, removal="widened")


def _provider(member: Member) -> None:
    settings = {key: value for key, value in as_object(member.value).items() if key != "name"}
    service(member._replace(value=settings or member.value))
    for pointer_to, package in leaves(settings):
        if pointer_to[-1] == "npm":
            member.grant("package", str(package), {"npm": package}, starts=package)


def _programs(grant_type: GrantType) -> Handler:
    """Language servers or formatters. OpenCode has its own too, which an entry or the whole member can switch off."""

    def entry(member: Member) -> None:
        if dig(member.value, "command") is None or dig(member.value, "disabled"):
            permission()(member)
        if dig(member.value, "command") is not None:
            runs_command(grant_type)(member)

    def handle(member: Member) -> None:
        if isinstance(member.value, dict):
            each(entry)(member)
        else:
            permission(scale(False, True))(member)

    return handle


def _server_or_list(member: Member) -> None:
    is_list = member.key == "servers" and all(isinstance(item, dict) for item in as_object(member.value).values())
    (servers if is_list else server)(member)


def _substitutions(top: Member) -> None:
    """`{file:path}` and `{env:NAME}` are replaced in every text, even in a description."""
    for at, text in leaves(top.value):
        if not at or not isinstance(text, str) or "{" not in text:
            continue
        paths = top.reading.files.find_all(top.reading.path, _FILE_VALUE, text)
        if at[-1] == "prompt" and at[0] in ("agent", "mode"):
            paths = [path for path in paths if not is_inside(path)]
        if paths or ("{env:" in text and at[0] not in _GRANTED_WHOLE):
            member = top._replace(pointer=at, label=(*at, "reads"))
            variables = top.reading.files.find_all(top.reading.path, r"(\{env:[^}]{0,256}\})", text)
            member.grant("permission", member.name, {member.name: [*paths, *variables]}, starts=paths)


def _config(shape: Shape) -> Reader:
    def handle(top: Member) -> None:
        shape(top)
        _substitutions(top)

    return config(handle)


_AGENT = Shape(
    {
        **descriptive("description model variant temperature top_p prompt color hidden steps maxSteps reasoningEffort"),
        "permission": ordered_rules,
        "tools": tool_switches,
        # `name` chooses the agent that the rules are for.
        **dict.fromkeys(("name", "mode", "disable"), permission()),
    }
)
_COMMAND = PROMPT.plus({"subtask": permission(), "template": _template})
_LOOKS = {**descriptive("$schema theme scroll_speed diff_style mouse"), "keybinds": each(plain)}
_TUI = Shape({**_LOOKS, "plugin": each(_plugin), "plugin_enabled": each(permission())})
_OLD_HOOKS = Shape({"file_edited": each(each(runs_command())), "session_completed": each(runs_command())})
_CONFIG = Shape(
    {
        **_LOOKS,
        **descriptive("model small_model username logLevel"),
        "compaction": harmless,
        "tui": _TUI,
        "permission": ordered_rules,
        "tools": tool_switches,
        **dict.fromkeys(("agent", "mode"), each(_agent_in_config)),
        "command": each(_COMMAND),
        "mcp": each(_server_or_list),
        "lsp": _programs("lsp-server"),
        "formatter": _programs("hook"),
        "plugin": each(_plugin),
        "provider": each(_provider),
        # An item may be a URL, which is fetched with its variables filled in.
        "instructions": context_files,
        "skills": Shape({"paths": pointer(read_prompt, "skill.md"), "urls": service}),
        "share": permission(scale("disabled", "manual", "auto")),
        "disabled_providers": permission(deny_list),
        "enabled_providers": permission(only_list),
        **dict.fromkeys(("default_agent", "autoshare", "autoupdate", "server", "shell"), permission()),
        "enterprise": service,
        "experimental": Shape({"hook": _OLD_HOOKS}),
    }
)


# Its formats

# The keys of `permission`. A server's tools are named `SERVER_TOOL`.
_TOOL_NAMES = {
    "bash": ("Bash",),
    **dict.fromkeys(("read", "lsp"), ("Read",)),
    **dict.fromkeys(("glob", "list"), ("Glob",)),
    "grep": ("Grep",),
    "edit": ("Edit", "Write"),
    "webfetch": ("WebFetch",),
    **dict.fromkeys(("websearch", "codesearch"), ("WebSearch",)),
    "todowrite": ("TodoWrite",),
    "task": ("Agent",),
    "skill": ("Skill",),
    "question": ("AskUserQuestion",),
    "*_*": (MCP,),
}
# It runs inline shell without asking, where other tools ask. So a converted command has none.
_SPELLING = Spelling(
    "$ARGUMENTS",
    lambda position: f"${position}",
    inclusion=lambda path: f"@{path}" if re.fullmatch(r"[\w./-]+", path) else None,
    false_arguments=(DOLLAR_ARGUMENTS,),
    # It looks for both after the arguments are filled in, and those may be empty.
    false_actions=((r"(\$ARGUMENTS|\$\d+)@", r"\1 @"), GLUED_INCLUSIONS, (r"!(?=[`$])", "! ")),
)
_PATH = {"filePath": "file_path"}
# As `opencode_hooks.js` speaks to the adapter.
_HOOKS = HookFormat(
    {
        "PreToolUse": Event("PreToolUse", block={"block": TEXT}),
        **{name: Event(name, context={"context": TEXT}) for name in ("SessionStart", "PostToolUse")},
    },
    {
        "bash": Call("Bash"),
        "read": Call("Read", _PATH),
        "write": Call("Write", _PATH),
        "edit": Call("Edit", {**_PATH, "oldString": "old_string", "newString": "new_string"}),
        "apply_patch": Call("Edit", patch="patchText"),
        "glob": Call("Glob"),
        "grep": Call("Grep"),
        "webfetch": Call("WebFetch"),
        "websearch": Call("WebSearch"),
    },
    units_per_second=1000,
    has_groups=False,
)


def _neutral_agent(source: Source) -> Agent:
    source.refuse_limits("disable")
    switches, rules = source.limit("tools") or {}, source.limit("permission") or {}
    if not isinstance(switches, dict) or not isinstance(rules, dict):
        raise Untranslatable("its limits are not listed by tool")
    actions = [*((key, "allow" if is_on is True else "deny") for key, is_on in switches.items()), *rules.items()]
    tools = set(EVERY_TOOL)
    for key, action in actions:
        names = EVERY_TOOL if key == "*" else _TOOL_NAMES.get("edit" if key in ("write", "patch") else key)
        if action == "deny" and names is not None:
            tools -= set(names)
        elif action != "allow":
            raise Untranslatable(f"only its own tool can keep to its rule for {quoted(key)}")
        elif key not in ("lsp", "list", "codesearch"):  # These are less than the neutral tool.
            tools |= set(names or ())
    allowed = None if tools == EVERY_TOOL else frozenset(tools)
    carried = ["tools", "permission", "steps", "maxSteps", *(["mode"] if source.member("mode") == "subagent" else [])]
    return Agent(
        source.member("description"),
        source.body(),
        allowed,
        max_turns=turns(source, "steps", "maxSteps"),
        lost_members=other_members(source, *carried),
    )


def _write_agent(name: str, agent: Agent) -> str:
    # An agent's rules outrank the user's, so an "allow" could undo one of theirs.
    allowed = agent.own_tools(_TOOL_NAMES)
    denials = None if allowed is None else {key: "deny" for key in _TOOL_NAMES if key not in allowed}
    header = {"description": agent.description or name, "mode": "subagent", "steps": agent.max_turns}
    return markdown({**header, "permission": denials or None}, agent.prompt)


def _neutral_command(source: Source) -> Prompt:
    if source.limit("agent") != "build":
        source.refuse_limits("agent")
    arguments = r"\$ARGUMENTS|\$(?P<position>[1-9]\d?)"

    def argument(found: re.Match[str]) -> Template:
        return (Argument(int(found["position"]) if found["position"] else None),)

    def piece(found: re.Match[str]) -> Template:
        if found["command"]:
            return (shell(split(found["command"], arguments, argument)),)
        return (Inclusion(found["path"]),) if found["path"] else argument(found)

    pattern = rf"!`(?P<command>[^`]+)`|(?<![\w`])@(?P<path>{INCLUDED_PATH})|{arguments}"
    return Prompt(source.member("description"), split(source.body(), pattern, piece))


def _write_command(name: str, prompt: Prompt) -> str:
    return markdown({"description": prompt.description or name}, write(prompt.template, _SPELLING))


# OpenCode gets every part one by one. It has no hooks but JavaScript plugins, so a small one runs them.

_PROJECT_FILES = ("opencode.json", "opencode.jsonc")
_USER_FILES = (".config/opencode/opencode.json", ".config/opencode/opencode.jsonc")
_PROJECT_FOLDER, _USER_FOLDER = ".opencode", ".config/opencode"
_KEY = "mcp"
_OWN_PLUGIN = re.compile(r"\.opencode/plugins?/([\w.-]+\.[jt]s)")


def _place(drafts: Sequence[Draft]) -> None:
    for draft in drafts:
        configs = _USER_FILES if draft.is_user else _PROJECT_FILES
        file = next(filter(draft.site.exists, configs), configs[0])
        top = _USER_FOLDER if draft.is_user else _PROJECT_FOLDER
        draft.link_skills(SHARED_SKILLS)
        agents = Destination(f"{top}/agents", ".md", _write_agent, has_subfolders=True, reserved=_BUILT_IN_AGENTS)
        place_subagents(draft, agents, _TOOL_NAMES)
        built_in = ("init", "review", "help")
        place_commands(
            draft, Destination(f"{top}/commands", ".md", _write_command, has_subfolders=True, reserved=built_in)
        )
        _place_rules(draft, file)
        _place_hooks(draft, f"{top}/plugins")
        draft.add_servers(ServerList(file, _KEY, OPENCODE, _server_entry))


def _place_rules(draft: Draft, file: str) -> None:
    """Not in AGENTS.md, since making that file would switch off the user's CLAUDE.md."""
    if text := rules_as_text(draft, file, shared=("AGENTS.md",)):
        path = f"{draft.generated_folder}/rules.md"
        draft.generated.append(Generated(path, f"{text}\n".encode(errors="replace")))
        draft.settings.append(Setting(file, ("instructions",), f"~/{path}" if draft.is_user else path, is_item=True))
    has_block = any("AGENTS.md" in sibling.places.values() for sibling in draft.siblings)
    if has_block and draft.site.exists("CLAUDE.md"):
        draft.notes.append('beside AGENTS.md, OpenCode reads CLAUDE.md only if its "instructions" list that file')


def _place_hooks(draft: Draft, folder: str) -> None:
    parts = draft.parts
    if entries := hook_entries(draft, _HOOKS):
        script = files(__package__).joinpath("opencode_hooks.js").read_text(encoding="utf-8")
        script = script.replace("__HOOKS__", pretty(by_event(entries)).decode().strip())
        draft.add_converted(f"{folder}/agentpack-{parts.offer.name}.js", script, is_copy=True)
    elif not parts.hooks and not draft.has_v1_lock:
        # Beside hooks, a package's own plugin does their job a second time.
        for other in parts.others:
            if found := _OWN_PLUGIN.fullmatch(other.path.removeprefix(parts.root)):
                draft.links.append(Link(f"{folder}/{found[1]}", parts.in_store(other.path)))
                draft.took("other", other.name, other.path)


def _server_entry(writer: Writer) -> JsonObject:
    if writer.server.transport == "stdio":
        entry = {"type": "local", "command": writer.words(), "environment": writer.env()}
        return without_empty({**entry, "cwd": writer.recent_folder()})
    return without_empty({"type": "remote", "url": writer.url(), "headers": writer.headers()})


def _reach(signs: tuple[str, ...], top: str, configs: tuple[str, ...]) -> Reach:
    folders = (SHARED_SKILLS, f"{top}/agents", f"{top}/commands", f"{top}/plugins")
    return Reach(signs, folders, dict.fromkeys(configs, (_KEY, "instructions")))


_PLACER = Placer(
    _reach((_PROJECT_FOLDER, *_PROJECT_FILES), _PROJECT_FOLDER, _PROJECT_FILES),
    _reach((_USER_FOLDER,), _USER_FOLDER, _USER_FILES),
    _place,
    (Relocation("XDG_CONFIG_HOME", {_USER_FOLDER: "opencode"}),),
    tuple((file, _KEY) for file in _USER_FILES),
    reads_others=True,
)


def _locations(configs: tuple[str, ...], *tops: str) -> Locations:
    own = ("opencode.{json,jsonc}", "{agent,mode,command}{,s}/**/*.md", "{tool,plugin}{,s}/*.{js,ts}")
    skills = (f"{top}/{name}" for top in tops for name in ("skills", "skill"))
    files = (f"{top}/{glob}" for top in tops for glob in own)
    return Locations((SHARED_SKILLS, ".claude/skills", *skills), (*configs, *files))


def _further_skills(lookup: Lookup) -> Iterator[Path]:
    for file in (*_PROJECT_FILES, *_USER_FILES):
        for path in texts_in(dig(lookup.settings(file), "skills", "paths")):
            yield Path.home() / path[2:] if path.startswith("~/") else lookup.root / path


_LOADING = Loading(
    _locations(_PROJECT_FILES, _PROJECT_FOLDER),
    _locations((), _USER_FOLDER, _PROJECT_FOLDER),
    {_USER_FOLDER: _PROJECT_FOLDER},
    commands_member="command",
    find_skills=_further_skills,
)

FRAMEWORK = Framework(
    "opencode",
    (Marker(Strength.MANIFEST, "opencode.{json,jsonc}"), Marker(Strength.DOT_FOLDER, ".opencode/")),
    {
        "agent-skill": (".opencode/command{,s}/**/*.md",),
        "subagent": (".opencode/agent{,s}/**/*.md",),
        "tool": (".opencode/{tool,plugin}{,s}/{*,*/}",),
    },
    ("{,.opencode/}opencode.{json,jsonc}",),
    places=(
        Place("opencode.{json,jsonc}", _config(_CONFIG)),
        Place("tui.{json,jsonc}", _config(_TUI.plus({"tui": _TUI}))),
        Place(".opencode/{agent,mode}{,s}/**/*.md", _read_agent),
        Place(".opencode/command{,s}/**/*.md", prompt(_COMMAND, glued_shell=True), kind=Command),
        Place(".opencode/{tool,plugin}{,s}/**/*.{js,ts,mjs,tsx}", loaded_on_sight),
    ),
    layout=Layout(
        server_files=(*_PROJECT_FILES, *(f".opencode/{name}" for name in _PROJECT_FILES)),
        skill_folders=(".opencode/skills",),
        dialects=dict.fromkeys(_PROJECT_FILES, Dialect(OPENCODE)),
        subagents=Format((".opencode/agents", ".opencode/agent"), (".md",), _neutral_agent),
        commands=Format((".opencode/commands", ".opencode/command"), (".md",), _neutral_command),
    ),
    placer=_PLACER,
    loading=_LOADING,
    rank=5,
    precedence=5,
)
