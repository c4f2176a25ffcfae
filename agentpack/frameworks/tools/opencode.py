"""OpenCode. Most tools are allowed until a rule says otherwise, and code in `.opencode/` is imported on sight."""

from collections.abc import Sequence

from agentpack.core.jsondata import JsonObject, as_list, as_object, dig, leaves, texts_in
from agentpack.frameworks.effects import deny_list, only_list, scale
from agentpack.frameworks.framework import Framework, Marker, Place, Placer, Reach, Relocation, Strength
from agentpack.frameworks.grants import GrantType
from agentpack.frameworks.imports import imports
from agentpack.frameworks.layout import (
    Dialect,
    Layout,
)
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
from agentpack.frameworks.parts import Command
from agentpack.frameworks.placers.draft import Draft, ServerList
from agentpack.frameworks.placers.entries import Writer, without_empty
from agentpack.frameworks.placers.selection import SHARED_SKILLS
from agentpack.frameworks.prompts import PROMPT, inline_shell, prompt, read_markdown, read_prompt
from agentpack.frameworks.readers import Handler, Member, Reader, Reading, Shape, config
from agentpack.frameworks.remote import context_files, is_inside, service
from agentpack.frameworks.servers import server, servers
from agentpack.frameworks.variables import OPENCODE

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


# OpenCode gets skills and servers one by one. Its own plugins are JavaScript, and are never named in its config.

_PROJECT_FILES = ("opencode.json", "opencode.jsonc")
_USER_FILES = (".config/opencode/opencode.json", ".config/opencode/opencode.jsonc")
_KEY = "mcp"


def _place(drafts: Sequence[Draft]) -> None:
    for draft in drafts:
        files = _USER_FILES if draft.is_user else _PROJECT_FILES
        file = next(filter(draft.site.exists, files), files[0])
        draft.link_skills(SHARED_SKILLS)
        draft.add_servers(ServerList(file, _KEY, OPENCODE, _server_entry))
        draft.leave_out_prompts("OpenCode")
        draft.leave_out_the_rest("OpenCode")


def _server_entry(writer: Writer) -> JsonObject:
    writer.refuse_folder()
    if writer.server.transport == "stdio":
        return without_empty({"type": "local", "command": writer.words(), "environment": writer.env()})
    return without_empty({"type": "remote", "url": writer.url(), "headers": writer.headers()})


_PLACER = Placer(
    Reach((".opencode", *_PROJECT_FILES), (SHARED_SKILLS,), dict.fromkeys(_PROJECT_FILES, (_KEY,))),
    Reach((".config/opencode",), (SHARED_SKILLS,), dict.fromkeys(_USER_FILES, (_KEY,))),
    _place,
    (Relocation("XDG_CONFIG_HOME", {".config/opencode": "opencode"}),),
    tuple((file, _KEY) for file in _USER_FILES),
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
        own_commands=(".opencode/command*/**/*.md",),
    ),
    placer=_PLACER,
    rank=5,
    precedence=5,
)
