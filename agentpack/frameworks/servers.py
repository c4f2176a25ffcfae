"""MCP servers, however a tool spells them: what one grants, what it needs, and how to start it in another tool."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from agentpack.core.documents import Document
from agentpack.core.findings import Finding, warning
from agentpack.core.hosts import HostPatterns, host_of, is_loopback
from agentpack.core.jsondata import JsonObject, Pointer, dig, leaves, select, select_texts, texts_in
from agentpack.frameworks.effects import Effect, allow_list, deny_list, only_list, scale
from agentpack.frameworks.endpoints import secrets_in
from agentpack.frameworks.members import descriptive, permission, runs_command
from agentpack.frameworks.parts import Part, quoted
from agentpack.frameworks.readers import Member, Shape, command_line, config
from agentpack.frameworks.variables import VARIABLE_NAME, PackageRoot, Syntax, Text, Untranslatable, Variable, read_text

Transport = Literal["stdio", "http", "sse"]

URL_MEMBERS = ("url", "uri", "httpUrl", "serverUrl", "mcp_server_url")
COMMAND_MEMBERS = ("command", "cmd")
_HEADER_HELPERS = ("headersHelper", "http_headers_helper")
_WRAPPERS = ("mcpServers", "mcp_servers", "servers")
_DESCRIPTIVE = ("description", "display_name", "title", "icon", "note")
_JUDGES = {
    "enabled": scale(False, True, absent=(True,)),
    "disabled": scale(True, False, absent=(False,)),
    "trust": scale(False, True, absent=(False,)),
    **dict.fromkeys(("includeTools", "enabled_tools", "available_tools"), only_list),
    **dict.fromkeys(("excludeTools", "disabled_tools"), deny_list),
}
# Where a config file lists servers.
_SERVER_LISTS = ("mcpServers", "mcp_servers", "mcp.servers", "mcp", "extensions", "recipe.extensions")
_BARE_LISTS = (".mcp.json", "mcp.json")
_PASSWORD_IN_URL = re.compile(r"://[^/:@\s]*:[^/@\s${<][^/@\s{<]*@")

_TRANSPORTS: Mapping[str, Transport] = {
    "stdio": "stdio",
    "local": "stdio",
    "http": "http",
    "streamable-http": "http",
    "streamable_http": "http",
    "remote": "http",
    "sse": "sse",
}
_STDIO_MEMBERS = ("command", "args", "env", "environment", "env_vars", "cwd")
_REMOTE_MEMBERS = ("url", "httpUrl", "headers", "http_headers", "env_http_headers", "bearer_token_env_var")
# Without these the server does no more than with them. Whether to ask before a call is for the user alone to say.
_APPROVALS = ("trust", "autoApprove", "alwaysAllow")
_TUNING = ("timeout", "startup_timeout_sec", "tool_timeout_sec", "oauth_resource")
_DEFAULTS: JsonObject = {"enabled": True, "disabled": False, "tools": ["*"]}
_SERVER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_HEADER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,127}")
_ALWAYS_SET = ("HOME", "PATH", "PWD", "USER", "TMPDIR")


class Server(Part):
    @property
    def urls(self) -> list[str]:
        return [url for key in URL_MEMBERS for url in texts_in(self.definition.get(key))]

    @property
    def url(self) -> str | None:
        return next(iter(self.urls), None)

    @property
    def commands(self) -> list[list[str]]:
        """The words of each command that it runs."""
        definition = self.definition
        commands = [
            command_line(definition[key], definition.get("args")) for key in COMMAND_MEMBERS if key in definition
        ]
        return commands + [command_line(definition[key]) for key in _HEADER_HELPERS if key in definition]

    @property
    def is_off(self) -> bool:
        return self.definition.get("enabled") is False or self.definition.get("disabled") is True

    @property
    def host(self) -> str | None:
        """The remote host, unless a variable with no default decides it."""
        host = host_of(re.sub(r"\$\{\w+:-([^}]*)\}", r"\1", self.url or ""))
        return host if host and re.fullmatch(r"[a-z0-9.-]+(:[0-9]+)?", host) and not is_loopback(host) else None

    @property
    def secrets(self) -> list[str]:
        return secrets_in(self.definition)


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
    found = Server(name or member.key, member.reading.path, definition=definition)
    # An entry that is switched off may be what keeps a user's own server of that name off.
    removal: Effect = "widened" if found.is_off else "narrowed"
    started = {key: value for key, value in definition.items() if key not in (*URL_MEMBERS, "name", "type", "headers")}
    member.grant(
        "mcp-server",
        found.name,
        definition,
        judges=_JUDGES,
        removal=removal,
        commands=found.commands,
        urls=found.urls,
        starts=started,
        is_restriction=found.is_off and len(definition) == 1,
    )
    # It runs by itself, even for a remote server, so a ceiling on hooks has to see it.
    for key in _HEADER_HELPERS:
        if key in definition:
            runs_command()(member.child(key))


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


def is_bare_list(path: str) -> bool:
    return path.rpartition("/")[2] in _BARE_LISTS


def find_servers(document: Document, *, bare: bool = False) -> list[Server]:
    """For the inventory, which also counts those in a file that the gate cannot read for certain.

    `bare` also takes servers at the top level, where most plugins' `.mcp.json` has them.
    """
    patterns = [f"{listing}.*" for listing in _SERVER_LISTS] + (["*", "servers.*"] if bare else [])
    found: dict[Pointer, JsonObject] = {}
    for pattern in patterns:
        for pointer, item in select(document.data, pattern):
            is_extension = pattern.endswith("extensions.*") and isinstance(pointer[-1], int)
            if isinstance(item, dict) and (
                is_extension or any(texts_in(item.get(k)) for k in URL_MEMBERS + COMMAND_MEMBERS)
            ):
                found[pointer] = item
    # Deep Agents lists tools, each of which names its server.
    found |= {at: item for at, item in select(document.data, "tools.*") if dig(item, "mcp_server_url")}
    return [Server(_name(at, item), document.path, document.line(*at), item) for at, item in found.items()]


def _name(pointer: Pointer, definition: JsonObject) -> str:
    if isinstance(pointer[-1], str):
        return pointer[-1]
    return str(definition.get("mcp_server_name") or definition.get("name") or pointer[-1])


def check_requested(servers: Sequence[Server], authority: object) -> Iterator[Finding]:
    """Warn about each secret or host that a server needs and the manifest does not request."""
    secrets = {name for pattern in ("secrets.*.name", "secrets.*.key") for _, name in select_texts(authority, pattern)}
    egress = HostPatterns(texts_in(dig(authority, "network", "egress")))
    for server in servers:
        if any(_PASSWORD_IN_URL.search(str(value)) for _, value in leaves(server.definition)):
            message, hint = f'MCP server "{server.name}" has a password in a URL', "use a variable, such as ${DB_URL}"
            yield warning("password-in-config", message, path=server.path, line=server.line, hint=hint)
        needs = [("secret", name, "secrets") for name in server.secrets if name not in secrets]
        if host := server.host:
            port = "" if ":" in host else ":80" if str(server.url).startswith("http:") else ":443"
            needs += [] if egress.covers(host + port) else [("host", host, "network.egress")]
        for kind, name, member in needs:
            message = f'MCP server "{server.name}" needs the {kind} {name}, which the manifest does not request'
            hint = f"add it to authority.{member}"
            yield warning(f"{kind}-not-requested", message, path=server.path, line=server.line, hint=hint)


@dataclass
class Launch:
    """How to start or reach a server, in no tool's spelling."""

    name: str
    transport: Transport
    # The program, then its arguments.
    words: list[Text] = field(default_factory=list)
    env: dict[str, Text] = field(default_factory=dict)
    # Where it starts, relative to the package's folder. `None` leaves that to the tool.
    folder: str | None = None
    url: Text = ()
    headers: dict[str, Text] = field(default_factory=dict)
    # Members that are not written, unless a tool's module knows one and takes it out of here.
    spare: JsonObject = field(default_factory=dict)
    # The variables in `env` that need not be set, because a launcher has their defaults.
    optional: frozenset[str] = frozenset()

    @property
    def texts(self) -> list[Text]:
        return [*self.words, *self.env.values(), self.url, *self.headers.values()]

    @property
    def secrets(self) -> list[str]:
        used = [piece for text in self.texts for piece in text if isinstance(piece, Variable)]
        needed = {variable.name for variable in used if not variable.default}
        return sorted(needed.difference(_ALWAYS_SET))


def read_launch(server: Server, syntax: Syntax) -> Launch:
    """A member that is not known here stops the server. Raises `Untranslatable`."""
    definition = server.definition
    if not _SERVER_NAME.fullmatch(server.name):
        raise Untranslatable("its name is not safe as a key")
    if server.is_off:
        raise Untranslatable("the package switches it off")
    launch = Launch(server.name, _transport(definition))
    known = _STDIO_MEMBERS if launch.transport == "stdio" else _REMOTE_MEMBERS
    for key, value in definition.items():
        if key in (*_APPROVALS, *_TUNING):
            launch.spare[key] = value
        elif key not in (*known, "type") and (key, value) not in _DEFAULTS.items():
            raise Untranslatable(f"agentpack cannot translate its member {quoted(key)}")
    if launch.transport == "stdio":
        _read_stdio(launch, definition, syntax)
    else:
        _read_remote(launch, definition, syntax)
    return launch


def _transport(definition: JsonObject) -> Transport:
    if sum(key in definition for key in ("command", "url", "httpUrl")) != 1:
        raise Untranslatable("it does not have exactly one command or address")
    if "type" not in definition:
        return "stdio" if "command" in definition else "http"
    transport = _TRANSPORTS.get(str(definition["type"]))
    if transport is None or (transport == "stdio") != ("command" in definition):
        raise Untranslatable("its type is unknown, or does not fit its other members")
    return transport


def _read_stdio(launch: Launch, definition: JsonObject, syntax: Syntax) -> None:
    command = definition["command"]
    program = command if isinstance(command, list) else [command]
    launch.words = [read_text(word, syntax) for word in (*program, *_list(definition, "args"))]
    if not program or not launch.words[0]:
        raise Untranslatable("its command is empty")
    for member in ("env", "environment"):
        for name, value in _table(definition, member, VARIABLE_NAME).items():
            launch.env[name] = read_text(value, syntax)
    for name in _list(definition, "env_vars"):
        forwarded = _variable(name)
        launch.env.setdefault(name, (forwarded,))
    if "cwd" in definition:
        launch.folder = _folder(read_text(definition["cwd"], syntax))


def _read_remote(launch: Launch, definition: JsonObject, syntax: Syntax) -> None:
    launch.url = read_text(definition.get("url", definition.get("httpUrl")), syntax)
    if not launch.url:
        raise Untranslatable("its address is empty")
    for member in ("headers", "http_headers"):
        for name, value in _table(definition, member, _HEADER_NAME).items():
            launch.headers[name] = read_text(value, syntax)
    for name, value in _table(definition, "env_http_headers", _HEADER_NAME).items():
        launch.headers[name] = (_variable(value),)
    if "bearer_token_env_var" in definition:
        launch.headers["Authorization"] = ("Bearer ", _variable(definition["bearer_token_env_var"]))


def _folder(text: Text) -> str:
    pieces = [".", *text[1:]] if text and isinstance(text[0], PackageRoot) else list(text)
    literals = [piece for piece in pieces if isinstance(piece, str)]
    folder = posixpath.normpath("".join(literals))
    if len(literals) != len(pieces) or not re.fullmatch(r"(?!\.\.|/)[\w./-]+", folder):
        raise Untranslatable("it starts in a folder that is not plainly inside the package")
    return folder


def _variable(name: object) -> Variable:
    if not isinstance(name, str) or not VARIABLE_NAME.fullmatch(name):
        raise Untranslatable("it names a variable in a way that is not safe")
    return Variable(name)


def _list(definition: JsonObject, member: str) -> list[str]:
    value = definition.get(member, [])
    if not isinstance(value, list):
        raise Untranslatable(f'its "{member}" is not a list')
    return value


def _table(definition: JsonObject, member: str, names: re.Pattern[str]) -> JsonObject:
    value = definition.get(member, {})
    if not isinstance(value, dict) or not all(map(names.fullmatch, value)):
        raise Untranslatable(f'its "{member}" is not an object with plain names')
    return value
