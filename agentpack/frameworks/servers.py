"""MCP servers, however a tool spells them."""

from agentpack.core.jsondata import dig, texts_in
from agentpack.frameworks.effects import Effect, allow_list, deny_list, only_list, scale
from agentpack.frameworks.members import descriptive, permission
from agentpack.frameworks.readers import Member, Shape, command_line, config

URL_MEMBERS = ("url", "uri", "httpUrl", "serverUrl", "mcp_server_url")
COMMAND_MEMBERS = ("command", "cmd")
_WRAPPERS = ("mcpServers", "mcp_servers", "servers")
_DESCRIPTIVE = ("description", "display_name", "title", "icon", "note")
_JUDGES = {
    "enabled": scale(False, True, absent=(True,)),
    "disabled": scale(True, False, absent=(False,)),
    "trust": scale(False, True, absent=(False,)),
    **dict.fromkeys(("includeTools", "enabled_tools", "available_tools"), only_list),
    **dict.fromkeys(("excludeTools", "disabled_tools"), deny_list),
}


def servers(member: Member) -> None:
    """An object of servers by name, or a list of servers that each have one."""
    if not isinstance(member.value, dict | list):
        member.unreadable("this is not a list of servers", ["mcp-server"])
        return
    for child in member.children():
        if member.reading.is_prompt and isinstance(member.value, list) and isinstance(child.value, str):
            # It may use a server that is defined elsewhere.
            permission(allow_list)(child._replace(label=(*member.label, child.value), value=[child.value]))
        else:
            server(child)


def server(member: Member, name: str | None = None) -> None:
    if not isinstance(member.value, dict):
        member.unreadable("this server is not defined here", ["mcp-server"])
        return
    if name is None and isinstance(member.pointer[-1], int):
        name = str(member.value.get("name", "unnamed"))
    definition = {key: value for key, value in member.value.items() if key not in _DESCRIPTIVE}
    commands = [command_line(definition[key], definition.get("args")) for key in COMMAND_MEMBERS if key in definition]
    if "headersHelper" in definition:
        commands.append(command_line(definition["headersHelper"]))
    urls = [url for key in URL_MEMBERS for url in texts_in(definition.get(key))]
    # An entry that is switched off may be what keeps a user's own server of that name off.
    is_off = definition.get("enabled") is False or definition.get("disabled") is True
    removal: Effect = "widened" if is_off else "narrowed"
    started = {key: value for key, value in definition.items() if key not in (*URL_MEMBERS, "name", "type", "headers")}
    member.grant(
        "mcp-server",
        name or member.key,
        definition,
        judges=_JUDGES,
        removal=removal,
        commands=commands,
        urls=urls,
        starts=started,
        is_restriction=is_off and len(definition) == 1,
    )


def _bare_server(member: Member) -> None:
    if any(dig(member.value, key) is not None for key in (*URL_MEMBERS, *COMMAND_MEMBERS)):
        server(member)
    else:
        member.unknown()


def _wrapper_or_server(member: Member) -> None:
    if any(isinstance(dig(member.value, key), str) for key in (*URL_MEMBERS, *COMMAND_MEMBERS)):
        server(member)
    else:
        servers(member)


# Most plugins have their servers at the top level, with no wrapper.
SERVERS_FILE = Shape({**descriptive("$schema"), **dict.fromkeys(_WRAPPERS, _wrapper_or_server)}, _bare_server)
read_servers = config(SERVERS_FILE)
