"""Codex: projects, plugins and marketplaces. An absent setting falls to the user's own, which may be anything."""

from collections.abc import Iterator, Sequence

import tomli_w

from agentpack.core.jsondata import JsonObject, as_object, dig
from agentpack.frameworks.conversion.commands import Prompt, as_skill
from agentpack.frameworks.conversion.hooks import BLOCK, TEXT, Call, Event, HookFormat, nested
from agentpack.frameworks.conversion.source import Format, Source
from agentpack.frameworks.conversion.subagents import Agent, other_members
from agentpack.frameworks.conversion.templates import (
    Spelling,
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
from agentpack.frameworks.hooks import hooks, read_hooks
from agentpack.frameworks.layout import (
    AGENT_MANIFEST,
    CLAUDE_MANIFEST,
    CODEX_MANIFEST,
    Dialect,
    Layout,
)
from agentpack.frameworks.locations import Loading, Locations, Lookup, Plugin
from agentpack.frameworks.members import descriptive, each, environment, one_of, permission, pointer, runs_command
from agentpack.frameworks.parts import Skill
from agentpack.frameworks.placers.draft import Draft, ServerList
from agentpack.frameworks.placers.entries import Writer, without_empty
from agentpack.frameworks.placers.hooks import UP_TO_PROJECT, add_hooks
from agentpack.frameworks.placers.prompts import (
    Destination,
    place_commands,
    place_rules_in,
    place_subagents,
)
from agentpack.frameworks.placers.selection import SHARED_SKILLS, Selection
from agentpack.frameworks.plugins import PLUGIN, marketplace, plugin_manifest
from agentpack.frameworks.readers import Member, Shape, config
from agentpack.frameworks.remote import context_files, plugin_source, service
from agentpack.frameworks.servers import server, servers
from agentpack.frameworks.starlark_rules import read_rules
from agentpack.frameworks.variables import NO_VARIABLES, Untranslatable, sole_variable, write_text

_BUILT_IN_AGENTS = ("default", "worker", "explorer")


def _connector(member: Member) -> None:
    """A service that the user's account is linked to. Its id chooses the service, and its name is only a label."""
    if not isinstance(member.value, dict):
        member.unreadable("this connector is not an object", ["connector"])
        return
    definition = {key: value for key, value in member.value.items() if key not in ("description", "category")}
    member.grant("connector", member.key, definition)


def _dependency(member: Member) -> None:
    """Codex offers to install a skill's server. One with no address is a server that the user has by that name."""
    name = dig(member.value, "value")
    if dig(member.value, "type") == "cli":
        Shape(descriptive("type value description"))(member)  # Codex neither installs nor starts it.
    elif dig(member.value, "type") != "mcp" or not isinstance(name, str):
        member.unknown()
    elif "url" in member.value or "command" in member.value:
        server(member, name)
    else:
        _connector(member._replace(label=(name,)))


def _plugin_hooks(member: Member) -> None:
    if member.value in ({}, []):
        # Without the member, Codex looks for the hooks that the plugin has for other tools.
        permission(deny_list)(member._replace(value=["hooks/hooks.json is not loaded"]))
    else:
        PLUGIN.members["hooks"](member)


def _role(member: Member) -> None:
    if not isinstance(member.value, dict):
        permission()(member)
        return
    member.grant("subagent", member.key, {"config_file": member.value.get("config_file")}, removal="widened")
    path = member.reading.path
    _ROLE(member._replace(root=path[: path.rfind("/") + 1]))


def _agent(top: Member) -> None:
    """An agent's file is a whole config. What it leaves out, it takes from the session."""
    name = as_object(top.value).get("name")
    file_name = top.reading.path.rpartition("/")[2].rpartition(".")[0]
    is_built_in = name in _BUILT_IN_AGENTS or file_name in _BUILT_IN_AGENTS
    top.grant("subagent", file_name, {"name": name}, removal="widened" if is_built_in else "narrowed")
    _AGENT(top)


def _provider(member: Member) -> None:
    service(member)
    if dig(member.value, "auth", "command") is not None:
        runs_command()(member.child("auth"))


def _profile(member: Member) -> None:
    _CONFIG(member)


_read_agent = config(_agent)
_ROLE = Shape({**descriptive("description nickname_candidates"), "config_file": pointer(_read_agent, ".toml")})
_CONFIG = Shape(
    {
        **descriptive("model review_model model_reasoning_effort model_reasoning_summary model_verbosity personality"),
        **descriptive("model_context_window model_auto_compact_token_limit project_doc_max_bytes service_tier"),
        **descriptive("instructions developer_instructions compact_prompt hide_agent_reasoning"),
        "project_doc_fallback_filenames": context_files,
        "approval_policy": permission(scale("untrusted", "on-request", "never")),
        "sandbox_mode": permission(scale("read-only", "workspace-write", "danger-full-access")),
        "web_search": permission(scale("disabled", "cached", "live")),
        "sandbox_workspace_write": Shape(
            {"network_access": permission(scale(False, True)), "writable_roots": permission(allow_list)}, permission()
        ),
        "shell_environment_policy": Shape({"set": environment}, permission()),
        **dict.fromkeys(("features", "tools", "permissions", "apps", "projects"), each(permission())),
        **dict.fromkeys(("default_permissions", "approvals_reviewer", "model_provider", "profile"), permission()),
        **dict.fromkeys(("openai_base_url", "chatgpt_base_url", "otel"), service),
        "model_providers": each(_provider),
        "profiles": each(_profile),
        **dict.fromkeys(("plugins", "marketplaces"), each(plugin_source)),
        "agents": each(_role),
        "notify": runs_command(),
        "hooks": hooks,
        "mcp_servers": servers,
    }
)
_AGENT = _CONFIG.plus(descriptive("name description nickname_candidates"))
_read_connectors = config(Shape({**descriptive("$schema"), "apps": each(_connector)}))
_PLUGIN = PLUGIN.plus({"apps": pointer(_read_connectors, ".json"), "hooks": _plugin_hooks})
_INSTALLATION = scale("NOT_AVAILABLE", "AVAILABLE", "INSTALLED_BY_DEFAULT", absent=("AVAILABLE",))
_POLICY = Shape(
    {
        "installation": one_of("AVAILABLE", otherwise=permission(_INSTALLATION)),
        # Only when the user is asked to log in.
        "authentication": one_of("ON_INSTALL", "ON_USE"),
        "products": permission(only_list),
    }
)
_IMPLICIT = one_of(True, otherwise=permission(scale(False, True, absent=(True,))))
_SKILL_SETTINGS = Shape(
    {
        "interface": Shape(
            descriptive("display_name short_description default_prompt brand_color icon_small icon_large")
        ),
        "policy": Shape({"allow_implicit_invocation": _IMPLICIT, "products": permission(only_list)}),
        "dependencies": Shape({"tools": each(_dependency)}),
    }
)

_SESSION_DATA = (
    *("history.jsonl", "session_index.jsonl", "sessions/", "archived_sessions/", "shell_snapshots/", "memories/"),
    *("log/", "cache/", "tmp/", ".tmp/", "*.sqlite*", "models_cache.json"),
)


# Its formats

_HOOKS = HookFormat(
    {
        "PreToolUse": Event("PreToolUse", BLOCK),
        "UserPromptSubmit": Event("UserPromptSubmit", BLOCK, nested("UserPromptSubmit", additionalContext=TEXT)),
        # After a call, a block would take the place of its result. So a hook's objection is added as context.
        **{
            name: Event(name, context=nested(name, additionalContext=TEXT))
            for name in ("SessionStart", "PostToolUse", "SubagentStart")
        },
        **{name: Event(name, BLOCK) for name in ("Stop", "SubagentStop")},
        "PreCompact": Event("PreCompact", {"continue": False, "stopReason": TEXT}),
        "SessionEnd": Event("SessionEnd"),
    },
    {"Bash": Call("Bash"), "apply_patch": Call("Edit", patch="command")},
    files=(".codex/{hooks.json,config.toml}",),
    shows_messages=True,
    takes_plain_context=True,
    has_neutral_mcp_names=True,
)


def _neutral_agent(source: Source) -> Agent:
    source.refuse_limits("features", "tools", "permissions", "default_permissions", "hooks", "skills", "web_search")
    if source.limit("approval_policy") == "untrusted":
        raise Untranslatable('its "approval_policy" limits it in a way that only its own tool can')
    source.refuse_limits("sandbox_workspace_write", "shell_environment_policy")
    for entry in map(as_object, as_object(source.limit("mcp_servers")).values()):
        if entry.get("enabled") is False or entry.keys() & {"enabled_tools", "disabled_tools"}:
            source.refuse_limits("mcp_servers")
    is_read_only = source.limit("sandbox_mode") == "read-only"
    if not is_read_only and source.limit("sandbox_mode") != "danger-full-access":
        source.refuse_limits("sandbox_mode")
    return Agent(
        source.member("description"),
        source.member("developer_instructions"),
        is_read_only=is_read_only,
        lost_members=other_members(source, "developer_instructions", *(["sandbox_mode"] if is_read_only else [])),
    )


def _write_agent(name: str, agent: Agent) -> str:
    # It has no list of tools, and does not apply a subagent's `sandbox_mode`.
    agent.refuse_limits()
    description = agent.description or name
    members = {"name": name, "description": description, "developer_instructions": agent.prompt or description}
    return tomli_w.dumps(members, multiline_strings=True)


def _write_command(name: str, prompt: Prompt) -> dict[str, str]:
    policy = {"agents/openai.yaml": "policy:\n  allow_implicit_invocation: false\n"} if prompt.is_users_only else {}
    return as_skill(name, prompt, Spelling()) | policy


# Codex gets every part one by one. It would run a whole plugin from a copy, which goes stale.

_FILE, _KEY = ".codex/config.toml", "mcp_servers"
_SUBAGENTS, _HOOKS_FILE = ".codex/agents", ".codex/hooks.json"
# In the shared folder, tools that have commands would list each one twice.
_OWN_SKILLS = ".codex/skills"
_INSTRUCTIONS, _OVERRIDE = "AGENTS.md", "AGENTS.override.md"
_OWN_MEMBERS = {"startup_timeout_sec": (int, float), "tool_timeout_sec": (int, float), "oauth_resource": (str,)}


def _place(drafts: Sequence[Draft]) -> None:
    for draft in drafts:
        draft.link_skills(SHARED_SKILLS, _obstacle)
        place_subagents(draft, Destination(_SUBAGENTS, ".toml", _write_agent, is_copy=True, reserved=_BUILT_IN_AGENTS))
        place_commands(draft, Destination(_OWN_SKILLS, "", _write_command))
        folder = ".codex/" if draft.is_user else ""
        place_rules_in(draft, folder + (_OVERRIDE if draft.site.exists(folder + _OVERRIDE) else _INSTRUCTIONS))
        if add_hooks(draft, _HOOKS, _HOOKS_FILE, UP_TO_PROJECT):
            draft.notes.append("Codex runs a hook once you have trusted it, in /hooks")
        if draft.add_servers(ServerList(_FILE, _KEY, NO_VARIABLES, _server_entry)) and not draft.is_user:
            draft.notes.append("Codex starts the project's MCP servers once you trust the project")


def _obstacle(parts: Selection, skill: Skill) -> str | None:
    tree = parts.offer.files.tree
    if f"{tree.resolve(skill.path)}/SKILL.md".removeprefix("/") in tree.links:
        return "its SKILL.md is a link, which Codex ignores"
    return None


def _server_entry(writer: Writer) -> JsonObject:
    entry = _stdio(writer) if writer.server.transport == "stdio" else _remote(writer)
    spare = writer.server.spare
    for member, types in _OWN_MEMBERS.items():
        if type(spare.get(member)) in types:
            entry[member] = spare.pop(member)
    return entry


def _stdio(writer: Writer) -> JsonObject:
    command, *arguments = writer.words()
    fixed, forwarded = writer.split_env()
    return without_empty(
        {"command": command, "args": arguments, "cwd": writer.folder(), "env_vars": forwarded, "env": fixed}
    )


def _remote(writer: Writer) -> JsonObject:
    writer.refuse_sse()
    token = None
    fixed, forwarded = {}, {}
    for name, value in writer.server.headers.items():
        if name.lower() == "authorization" and value[:1] == ("Bearer ",) and sole_variable(value[1:]):
            token = sole_variable(value[1:])
        elif sole_variable(value):
            forwarded[name] = sole_variable(value)
        else:
            fixed[name] = write_text(value, NO_VARIABLES)
    return without_empty(
        {"url": writer.url(), "bearer_token_env_var": token, "http_headers": fixed, "env_http_headers": forwarded}
    )


def _reach(folder: str) -> Reach:
    blocks = dict.fromkeys((folder + _INSTRUCTIONS, folder + _OVERRIDE), ())
    settings = {_FILE: (_KEY,), _HOOKS_FILE: ("hooks",), **blocks}
    return Reach((".codex",), (SHARED_SKILLS, _OWN_SKILLS, _SUBAGENTS), settings)


_PLACER = Placer(_reach(""), _reach(".codex/"), _place, (Relocation("CODEX_HOME", {".codex": ""}),), ((_FILE, _KEY),))


def _installed_plugins(user: Lookup, projects: list[Lookup]) -> Iterator[Plugin]:
    switches: JsonObject = {}
    for lookup in (user, *projects):
        switches |= as_object(lookup.settings(_FILE).get("plugins"))
    for folder in user.folders(".codex/plugins/cache/*/*/*"):
        market, name, _ = folder.parts[-3:]
        if dig(switches, f"{name}@{market}", "enabled") is not False:
            yield Plugin(name, folder)


_LOCATIONS = Locations(
    (SHARED_SKILLS, _OWN_SKILLS), (_FILE, _HOOKS_FILE, f"{_SUBAGENTS}/**/*.toml", ".codex/rules/*.rules")
)
_LOADING = Loading(
    _LOCATIONS,
    _LOCATIONS,
    manifests=(CODEX_MANIFEST, CLAUDE_MANIFEST, AGENT_MANIFEST),
    notes=(("hooks", "state"),),
    find_plugins=_installed_plugins,
)

FRAMEWORK = Framework(
    "codex",
    (Marker(Strength.MANIFEST, ".codex-plugin/plugin.json"), Marker(Strength.DOT_FOLDER, ".codex/")),
    {"subagent": (".codex/agents/*.toml",), "tool": (".codex/{hooks.json,rules/*}",)},
    (".codex-plugin/plugin.json", ".codex/{config.toml,config.local.toml,hooks.json}"),
    places=(
        Place(".codex/config{,.local}.toml", config(_CONFIG)),
        Place(".codex/agents/**/*.toml", _read_agent),
        Place(".codex/hooks.json", read_hooks),
        Place(".codex/rules/*.rules", read_rules),
        Place(".codex-plugin/plugin.json", plugin_manifest(_PLUGIN)),
        Place(".agents/plugins/{,api_}marketplace.json", marketplace(_PLUGIN.plus({"policy": _POLICY}))),
        # Read even if the manifest does not point to it.
        Place(".app.json", _read_connectors),
        Place("agents/openai.yaml", config(_SKILL_SETTINGS, frozenset(("mcp-server", "connector", "permission")))),
    ),
    private={
        SECRETS: ("**/.codex/auth.json*",),
        PERSONAL: ("**/.codex/config.local.toml", *(f"**/.codex/{name}" for name in _SESSION_DATA)),
    },
    layout=Layout(
        manifests=(CODEX_MANIFEST,),
        server_files=(_FILE,),
        skill_folders=(".codex/skills",),
        dialects={_FILE: Dialect(NO_VARIABLES)},
        subagents=Format((_SUBAGENTS,), (".toml",), _neutral_agent),
        hooks=_HOOKS,
    ),
    placer=_PLACER,
    loading=_LOADING,
    rank=4,
    precedence=2,
)
