"""MCP servers as the frameworks configure them, and the secrets and hosts that they need."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agentpack.core.documents import Document
from agentpack.core.findings import Finding, warning
from agentpack.core.hosts import HostPatterns, host_of, is_loopback
from agentpack.core.jsondata import JsonObject, Pointer, dig, leaves, select, select_texts, texts_in
from agentpack.frameworks.endpoints import secrets_in

# Where a config file lists servers. The top-level members among these are not settings.
SERVER_LISTS = ("mcpServers", "mcp_servers", "mcp.servers", "mcp", "extensions", "recipe.extensions")

_URL_KEYS = ("url", "uri", "httpUrl", "serverUrl", "mcp_server_url")
_COMMAND_KEYS = ("command", "cmd")
_BARE_LISTS = (".mcp.json", "mcp.json")
_PASSWORD_IN_URL = re.compile(r"://[^/:@\s]*:[^/@\s${<][^/@\s{<]*@")


class Server(NamedTuple):
    name: str
    path: str
    line: int
    definition: JsonObject

    @property
    def url(self) -> str | None:
        return next((url for key in _URL_KEYS for url in texts_in(self.definition.get(key))), None)

    @property
    def target(self) -> str:
        """What it connects to or runs, without a query, headers or environment, which may hold secrets."""
        words = [word for key in (*_COMMAND_KEYS, "args") for word in texts_in(self.definition.get(key))]
        targets = (" ".join(words), re.split(r"[?#]", self.url or "")[0])
        return " and ".join(filter(None, targets)) or str(self.definition.get("type", "not stated"))

    @property
    def host(self) -> str | None:
        """The remote host, unless a variable with no default decides it."""
        host = host_of(re.sub(r"\$\{\w+:-([^}]*)\}", r"\1", self.url or ""))
        return host if host and re.fullmatch(r"[a-z0-9.-]+(:[0-9]+)?", host) and not is_loopback(host) else None

    @property
    def secrets(self) -> list[str]:
        return secrets_in(self.definition)


def is_bare_list(path: str) -> bool:
    return path.rpartition("/")[2] in _BARE_LISTS


def find_servers(document: Document, *, bare: bool = False) -> list[Server]:
    """`bare` also takes servers at the top level, where most plugins' `.mcp.json` has them."""
    patterns = [f"{listing}.*" for listing in SERVER_LISTS] + (["*", "servers.*"] if bare else [])
    found: dict[Pointer, JsonObject] = {}
    for pattern in patterns:
        for pointer, item in select(document.data, pattern):
            is_extension = pattern.endswith("extensions.*") and isinstance(pointer[-1], int)
            if isinstance(item, dict) and (
                is_extension or any(texts_in(item.get(k)) for k in _URL_KEYS + _COMMAND_KEYS)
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
