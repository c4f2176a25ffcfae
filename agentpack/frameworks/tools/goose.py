"""Goose. A recipe is a YAML or JSON file of any name, in any folder, and it is a template."""

import sys
from collections.abc import Iterator, Sequence

from agentpack.core.digests import digest_of
from agentpack.core.jsondata import JsonObject, Pointer, as_object, pretty
from agentpack.frameworks.conversion.commands import Prompt, as_skill
from agentpack.frameworks.conversion.hooks import BLOCK, Call, Event, HookFormat
from agentpack.frameworks.conversion.source import Format, markdown
from agentpack.frameworks.conversion.subagents import Agent, read_markdown_agent
from agentpack.frameworks.conversion.templates import (
    DOLLAR_ARGUMENTS,
    Spelling,
)
from agentpack.frameworks.effects import Effect
from agentpack.frameworks.framework import PERSONAL, Framework, Marker, Place, Placer, Reach, Relocation, Strength
from agentpack.frameworks.grants import ANY_GRANT, Unknown
from agentpack.frameworks.layout import (
    AGENT_MANIFEST,
    Layout,
)
from agentpack.frameworks.locations import Loading, Locations, Lookup
from agentpack.frameworks.members import descriptive, each, harmless, permission, runs_command
from agentpack.frameworks.native import NativeFiles, Unreadable, recipe_in
from agentpack.frameworks.placers.draft import Draft, ServerList
from agentpack.frameworks.placers.entries import Writer, without_empty
from agentpack.frameworks.placers.hooks import by_event, hook_entries
from agentpack.frameworks.placers.prompts import (
    Destination,
    place_commands,
    place_rules_in,
    place_subagents,
)
from agentpack.frameworks.placers.selection import PLUGIN_HOOKS, SHARED_SKILLS
from agentpack.frameworks.prompts import read_subagent
from agentpack.frameworks.readers import Member, Reading, Shape, Visit
from agentpack.frameworks.recipe_template import PROSE, as_text, is_recipe, loaded_templates, render
from agentpack.frameworks.servers import servers
from agentpack.frameworks.variables import SHELL, Untranslatable, Variable, write_text

_TELLING = ("title", "description", "version", "activities", "context", *PROSE)


def _recipes(files: NativeFiles, root: str) -> list[str]:
    return files.recipes(root)[0]


def read_recipe(reading: Reading) -> None:
    files = reading.files
    try:
        text = files.read(reading.path).decode(errors="replace").removeprefix("\ufeff")
    except Unreadable:
        _too_large(reading)
        return
    if not is_recipe(files, reading.path, text):
        reading.is_declined = True
        return
    document, is_exact = render(files, reading.path, text, {})
    if not is_exact:
        reading.top(digest_of(text.encode())).unreadable("only Goose can tell what this template comes to")
        _templates(reading, text)
    if document is not None:
        reading.lines = document.line
        top = reading.top(document.data)
        (_SAVED_RECIPE if "recipe" in as_object(document.data) else _recipe)(top)


def _too_large(reading: Reading) -> None:
    # Large JSON is nearly always data, and should not fail every ceiling.
    could_grant = frozenset() if reading.path.casefold().endswith(".json") else ANY_GRANT
    reason = "it is too large to tell whether it is a recipe"
    reading.unknowns.append(Unknown(reading.path, (), None, reason, is_loaded=False, could_grant=could_grant))


def _templates(reading: Reading, text: str) -> None:
    """An included file becomes part of the recipe, whatever it is called. Goose takes none from outside the folder."""
    loaded = loaded_templates(reading.files, reading.root, text)
    if loaded is None:
        below = reading.files.tree.starting_with(reading.root)
        reading.files.charge(8 * len(below), reading.path)
        reading.top().grant("plugin-code", "templates", {"includes": "any file in its folder"}, runs=below)
    elif loaded:
        reading.top().grant("plugin-code", "templates", {"includes": loaded}, runs=loaded)


def _recipe(member: Member) -> None:
    _RECIPE(member)
    if isinstance(member.value, dict) and member.value.get("extensions") is None:
        everything = member.child("extensions")._replace(value="all that the user has enabled")
        permission(_while_present)(everything)


def _while_present(old: object, new: object) -> Effect:
    return "narrowed" if new is None else "widened"


def _extensions(member: Member) -> None:
    if member.value is not None:
        servers(member)


def _sub_recipe(member: Member) -> None:
    """It runs with its own extensions. Its path is relative to the calling recipe."""
    if not isinstance(member.value, dict):
        member.unreadable("this sub-recipe is not an object")
        return
    definition = {key: value for key, value in member.value.items() if key not in ("name", "description")}
    member.grant("subagent", str(member.value.get("name", "unnamed")), definition)
    target = member.child("path").locate()
    files = member.reading.files
    if target is None or not files.tree.is_file(target):
        return
    member.reading.followed.append(Visit(target, target[: target.rfind("/") + 1], read_recipe))
    given = {key: as_text(value) for key, value in as_object(member.value.get("values")).items()}
    if given:
        passed = _active_members(files, target, given)
        if passed != _active_members(files, target, {}):
            member.child("values")._replace(value=passed).unreadable("these values change what the sub-recipe runs")


def _active_members(files: NativeFiles, path: str, given: dict[str, str]) -> object:
    document, is_exact = render(files, path, files.text(path), given)
    if document is None or not is_exact:
        return None
    return {key: value for key, value in recipe_in(document.data).items() if key not in _TELLING}


def _check(member: Member) -> None:
    # A failed check stops the recipe from counting as done, so it is a guard too.
    runs_command(removal="widened")(member._replace(label=("retry", "checks")))


def _parameter(member: Member) -> None:
    """One of the type `file` is filled with the text of the file that it names."""
    _PARAMETER(member)
    parameter = as_object(member.value)
    if parameter.get("input_type") not in (None, "string", "number", "boolean", "date", "select"):
        reads = {key: value for key, value in parameter.items() if key != "description"}
        permission(_while_present)(member._replace(label=("parameters", str(parameter.get("key"))), value=reads))


_PARAMETER = Shape(descriptive("key input_type requirement description default options"))
_RECIPE = Shape(
    {
        **descriptive(" ".join(_TELLING)),
        "author": Shape(descriptive("contact metadata name email")),
        # The defaults are already filled in wherever they are used.
        "parameters": each(_parameter),
        "response": Shape({"json_schema": harmless}),
        # A provider decides where the conversation goes, and some start a program.
        "settings": Shape({**descriptive("goose_model temperature max_turns"), "goose_provider": permission()}),
        "extensions": _extensions,
        "sub_recipes": each(_sub_recipe),
        "retry": Shape(
            {
                **descriptive("max_retries timeout_seconds on_failure_timeout_seconds"),
                "checks": each(_check),
                "on_failure": runs_command(),
            }
        ),
    }
)
_SAVED_RECIPE = Shape({**descriptive("name isGlobal lastModified isArchived"), "recipe": _recipe})


# Its formats

_SPELLING = Spelling("$ARGUMENTS", lambda position: f"${position}", false_arguments=(DOLLAR_ARGUMENTS,))
# It takes no context from a hook, cannot refuse a prompt, and does not say that a stop was blocked before.
_HOOKS = HookFormat(
    {"PreToolUse": Event("PreToolUse", BLOCK), "SessionEnd": Event("SessionEnd")},
    {
        prefix + name: call
        for prefix in ("", "developer__")
        for name, call in {
            "shell": Call("Bash"),
            "write": Call("Write", {"path": "file_path"}),
            "edit": Call("Edit", {"path": "file_path", "before": "old_string", "after": "new_string"}),
        }.items()
    },
    members={"working_dir": "cwd"},
    fail_closed={"on_failure": "block"},
)


def _write_agent(name: str, agent: Agent) -> str:
    agent.refuse_limits()
    return markdown({"name": name, "description": agent.description}, agent.prompt)


def _write_command(name: str, prompt: Prompt) -> dict[str, str]:
    if prompt.is_users_only:
        raise Untranslatable("only the user may call it, and this tool lets the model call every command")
    return as_skill(name, prompt, _SPELLING)


# Goose gets every part one by one. Hooks, and a project's servers, go into a plugin that holds nothing else.

_CONFIG, _PLUGINS = ".config/goose", ".agents/plugins"
_FILE, _KEY = f"{_CONFIG}/config.yaml", "extensions"
_SUBAGENTS, _PROJECT_SKILLS, _USER_SKILLS = ".goose/agents", ".goose/skills", f"{_CONFIG}/skills"
_PROJECT_INSTRUCTIONS, _USER_INSTRUCTIONS = "AGENTS.md", f"{_CONFIG}/AGENTS.md"
_USUAL_CONFIG = (
    Relocation("APPDATA", {_CONFIG: "Block/goose/config"})
    if sys.platform == "win32"
    else Relocation("XDG_CONFIG_HOME", {_CONFIG: "goose"})
)
# Goose fills in the variables of `env_keys` in headers. Nowhere else is one written, or text that looks like one.
_IN_HEADERS = SHELL._replace(with_default=None)
_ELSEWHERE = _IN_HEADERS._replace(plain=None)


def _place(drafts: Sequence[Draft]) -> None:
    for draft in drafts:
        draft.link_skills(SHARED_SKILLS)
        place_subagents(draft, Destination(_SUBAGENTS, ".md", _write_agent, is_copy=True))
        place_commands(draft, Destination(_USER_SKILLS if draft.is_user else _PROJECT_SKILLS, "", _write_command))
        place_rules_in(draft, _USER_INSTRUCTIONS if draft.is_user else _PROJECT_INSTRUCTIONS)
        plugin = f"{_PLUGINS}/{draft.parts.offer.name}"
        if entries := hook_entries(draft, _HOOKS, 'cd "$PLUGIN_ROOT/../../.."'):
            draft.add_converted(f"{plugin}/{PLUGIN_HOOKS}", pretty({"hooks": by_event(entries)}).decode(), is_copy=True)
        if draft.is_user:
            draft.add_servers(ServerList(_FILE, _KEY, _ELSEWHERE, _server_entry))
        elif draft.has_v1_lock:
            for server in draft.parts.servers:
                draft.leave_out_until_update("server", server.name)
        elif listed := draft.server_entries(_IN_PLUGIN):
            draft.add_converted(f"{plugin}/.mcp.json", pretty({"mcpServers": listed}).decode(), is_copy=True)


def _plugin_entry(writer: Writer) -> JsonObject:
    if writer.server.transport != "stdio":
        raise Untranslatable("Goose takes a remote server only with --global")
    writer.refuse_folder()
    # The server has the user's variables without asking.
    command, *arguments = writer.words()
    return without_empty({"command": command, "args": arguments, "env": writer.split_env()[0]})


_IN_PLUGIN = ServerList(".mcp.json", "mcpServers", _ELSEWHERE, _plugin_entry, "${PLUGIN_ROOT}/../../../")


def _server_entry(writer: Writer) -> JsonObject:
    writer.refuse_sse()
    server = writer.server
    entry: JsonObject = {"name": server.name, "enabled": True}
    if server.transport == "stdio":
        command, *arguments = writer.words()
        fixed, forwarded = writer.split_env()
        entry |= {"type": "stdio", "cmd": command, "args": arguments}
        # It refuses to start a server while one of its `env_keys` is not set.
        needed_keys = [name for name in forwarded if name not in server.optional]
        return entry | without_empty({"envs": fixed, "env_keys": needed_keys, "cwd": writer.recent_folder()})
    headers = {name: write_text(value, _IN_HEADERS) for name, value in server.headers.items()}
    needed = {piece.name for value in server.headers.values() for piece in value if isinstance(piece, Variable)}
    entry |= {"type": "streamable_http", "uri": writer.url()}
    return entry | without_empty({"headers": headers, "env_keys": sorted(needed)})


_PLACER = Placer(
    Reach(
        (".goose", ".goosehints"),
        (SHARED_SKILLS, _PROJECT_SKILLS, _SUBAGENTS, _PLUGINS),
        {_PROJECT_INSTRUCTIONS: ()},
    ),
    Reach(
        (".config/goose",),
        (SHARED_SKILLS, _USER_SKILLS, _SUBAGENTS, _PLUGINS),
        {_FILE: (_KEY,), _USER_INSTRUCTIONS: ()},
    ),
    _place,
    (_USUAL_CONFIG, Relocation("GOOSE_PATH_ROOT", {_CONFIG: "config", _PLUGINS: _PLUGINS})),
)


def _own_servers(data: JsonObject, projects: list[Lookup]) -> Iterator[Pointer]:
    for name, entry in as_object(data.get(_KEY)).items():
        if as_object(entry).get("type") not in ("builtin", "platform"):
            yield _KEY, name


_ALL_SKILLS = (SHARED_SKILLS, _PROJECT_SKILLS, ".claude/skills")
_ALL_SUBAGENTS = "{.goose,.agents,.claude}/agents/*.md"
_LOADING = Loading(
    Locations(_ALL_SKILLS, (_ALL_SUBAGENTS,), plugins=(f"{_PLUGINS}/*",)),
    Locations(
        (SHARED_SKILLS, _USER_SKILLS, ".claude/skills"),
        (_ALL_SUBAGENTS, f"{_CONFIG}/agents/*.md"),
        servers_in={_FILE: _own_servers},
        plugins=(f"{_PLUGINS}/*",),
    ),
    {_CONFIG: ".goose"},
    manifests=(AGENT_MANIFEST,),
)

FRAMEWORK = Framework(
    "goose",
    (
        Marker(Strength.CONTENT, _recipes),
        Marker(Strength.DOT_FOLDER, ".goose/"),
        Marker(Strength.INSTRUCTION_FILE, ".goosehints"),
    ),
    {"instructions": (".goosehints",), "subagent": ("{.agents,.goose}/agents/*.md",)},
    # A folder in `.agents/plugins/` is enabled on sight. It is read as any folder in `plugins/` is.
    places=(
        Place("*.{yaml,yml,json}", read_recipe, is_fallback=True),
        Place("{.agents,.goose}/agents/**/*.md", read_subagent),
    ),
    private={PERSONAL: ("**/.goose/memory/", "**/.goose/sessions/", "**/.local/share/goose/")},
    layout=Layout(
        skill_folders=(".goose/skills",),
        instructions=(".goosehints",),
        subagents=Format((_SUBAGENTS, ".agents/agents"), (".md",), read_markdown_agent),
    ),
    placer=_PLACER,
    loading=_LOADING,
    rank=8,
    precedence=7,
)
