"""Gemini CLI: projects and extensions. Its remote agents are read with every other subagent, as `agents/` is shared."""

from collections.abc import Sequence

from agentpack.core.jsondata import JsonObject, as_object, texts_in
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
    Dialect,
    Layout,
)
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
from agentpack.frameworks.placers.selection import SHARED_SKILLS
from agentpack.frameworks.plugins import plugin_manifest
from agentpack.frameworks.prompts import inline_shell, read_subagent
from agentpack.frameworks.readers import Member, Shape, config
from agentpack.frameworks.remote import context_files, plugin_source, service
from agentpack.frameworks.servers import servers
from agentpack.frameworks.variables import SHELL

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


# Gemini CLI loads a whole extension only at user scope. Otherwise it gets skills and servers one by one.

_EXTENSIONS, _OWN_SKILLS = ".gemini/extensions", ".gemini/skills"
_FILE, _KEY = ".gemini/settings.json", "mcpServers"


def _place(drafts: Sequence[Draft]) -> None:
    for draft in drafts:
        parts = draft.parts
        if draft.is_user and parts.loads_whole(GEMINI_MANIFEST):
            draft.links.append(Link(f"{_EXTENSIONS}/{parts.offer.name}", parts.in_store(parts.root)))
            draft.took_whole("extension")
        else:
            _place_parts(draft)


def _place_parts(draft: Draft) -> None:
    # With its home moved, it looks for the shared skills there too.
    draft.link_skills(_OWN_SKILLS if draft.is_moved_by("GEMINI_CLI_HOME") else SHARED_SKILLS)
    draft.add_servers(ServerList(_FILE, _KEY, SHELL, _server_entry))
    if draft.placed and not draft.is_user:
        draft.notes.append("Gemini CLI loads the project's skills and servers once you trust the folder")
    if draft.parts.loads_whole(GEMINI_MANIFEST):
        draft.notes.append("Gemini CLI loads a whole extension only when it is added with --global")
    draft.leave_out_prompts("Gemini CLI")
    draft.leave_out_the_rest("Gemini CLI")


def _server_entry(writer: Writer) -> JsonObject:
    if writer.server.transport == "stdio":
        return writer.stdio()
    if writer.server.transport == "sse":
        return writer.typed_remote()
    return without_empty({"httpUrl": writer.url(), "headers": writer.headers()})


_PLACER = Placer(
    Reach((".gemini", "GEMINI.md"), (SHARED_SKILLS,), {_FILE: (_KEY,)}),
    Reach((".gemini",), (SHARED_SKILLS, _OWN_SKILLS, _EXTENSIONS), {_FILE: (_KEY,)}),
    _place,
    (Relocation("GEMINI_CLI_HOME", {".gemini": ".gemini"}),),
    ((_FILE, _KEY),),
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
        dialects=dict.fromkeys((GEMINI_MANIFEST, _FILE), Dialect(SHELL, is_url_sse=True)),
        own_commands=("{,.gemini/}commands/**/*.toml",),
        instructions=("GEMINI.md",),
    ),
    placer=_PLACER,
    rank=3,
    precedence=4,
)
