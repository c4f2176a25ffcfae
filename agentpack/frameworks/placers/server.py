"""One form for an MCP server, read from any tool's spelling. A member that is not known here stops the server."""

import posixpath
import re
from collections.abc import Mapping
from typing import Literal

from agentpack.core.jsondata import JsonObject
from agentpack.frameworks.grants import Grant
from agentpack.frameworks.placers import variables
from agentpack.frameworks.placers.parts import AGENT_MANIFEST, Parts, quoted
from agentpack.frameworks.placers.variables import PackageRoot, Syntax, Text, Untranslatable, Variable, read_text

Transport = Literal["stdio", "http", "sse"]

_TRANSPORTS: Mapping[str, Transport] = {
    "stdio": "stdio",
    "local": "stdio",
    "http": "http",
    "streamable-http": "http",
    "streamable_http": "http",
    "remote": "http",
    "sse": "sse",
}
_GEMINI_FILES = ("gemini-extension.json", ".gemini/settings.json")
_SYNTAXES = (
    ((*_GEMINI_FILES, ".github/mcp.json"), variables.SHELL),
    ((".codex/config.toml",), variables.NO_VARIABLES),
    (("opencode.json", "opencode.jsonc"), variables.OPENCODE),
    ((".cursor/mcp.json", ".vscode/mcp.json"), variables.EDITOR),
)
_STDIO_MEMBERS = ("command", "args", "env", "environment", "env_vars", "cwd")
_REMOTE_MEMBERS = ("url", "httpUrl", "headers", "http_headers", "env_http_headers", "bearer_token_env_var")
# Without these the server does no more than with them. Whether to ask before a call is for the user alone to say.
_APPROVALS = ("trust", "autoApprove", "alwaysAllow")
_TUNING = ("timeout", "startup_timeout_sec", "tool_timeout_sec", "oauth_resource")
_DEFAULTS: JsonObject = {"enabled": True, "disabled": False, "tools": ["*"]}
_SERVER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_HEADER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,127}")
_ALWAYS_SET = ("HOME", "PATH", "PWD", "USER", "TMPDIR")


class Server:
    def __init__(self, name: str, transport: Transport) -> None:
        self.name = name
        self.transport = transport
        # The program, then its arguments.
        self.words: list[Text] = []
        self.env: dict[str, Text] = {}
        # Where it starts, relative to the package's folder. `None` leaves that to the tool.
        self.folder: str | None = None
        self.url: Text = ()
        self.headers: dict[str, Text] = {}
        # Members that are not written, unless a tool's module knows one and takes it out of here.
        self.spare: JsonObject = {}

    @property
    def secrets(self) -> list[str]:
        texts = [*self.words, *self.env.values(), self.url, *self.headers.values()]
        used = [piece for text in texts for piece in text if isinstance(piece, Variable)]
        needed = {variable.name for variable in used if not variable.default}
        return sorted(needed.difference(_ALWAYS_SET))


def read_server(grant: Grant, parts: Parts) -> Server:
    """Raises `Untranslatable`."""
    definition = grant.definition
    if not _SERVER_NAME.fullmatch(grant.name):
        raise Untranslatable("its name is not safe as a key")
    if definition.get("enabled") is False or definition.get("disabled") is True:
        raise Untranslatable("the package switches it off")
    server = Server(grant.name, _transport(grant))
    known = _STDIO_MEMBERS if server.transport == "stdio" else _REMOTE_MEMBERS
    for key, value in definition.items():
        if key in (*_APPROVALS, *_TUNING):
            server.spare[key] = value
        elif key not in (*known, "type") and (key, value) not in _DEFAULTS.items():
            raise Untranslatable(f"agentpack cannot translate its member {quoted(key)}")
    syntax = next((syntax for names, syntax in _SYNTAXES if grant.source.endswith(names)), variables.BRACES)
    if server.transport == "stdio":
        _read_stdio(server, definition, syntax)
        _anchor(server, grant, parts, syntax)
    else:
        _read_remote(server, definition, syntax)
    return server


def _transport(grant: Grant) -> Transport:
    definition = grant.definition
    if sum(key in definition for key in ("command", "url", "httpUrl")) != 1:
        raise Untranslatable("it does not have exactly one command or address")
    if "type" not in definition:
        if "command" in definition:
            return "stdio"
        return "sse" if "url" in definition and grant.source.endswith(_GEMINI_FILES) else "http"
    transport = _TRANSPORTS.get(str(definition["type"]))
    if transport is None or (transport == "stdio") != ("command" in definition):
        raise Untranslatable("its type is unknown, or does not fit its other members")
    return transport


def _read_stdio(server: Server, definition: JsonObject, syntax: Syntax) -> None:
    command = definition["command"]
    program = command if isinstance(command, list) else [command]
    server.words = [read_text(word, syntax) for word in (*program, *_list(definition, "args"))]
    if not program or not server.words[0]:
        raise Untranslatable("its command is empty")
    for member in ("env", "environment"):
        for name, value in _table(definition, member, variables.VARIABLE_NAME).items():
            server.env[name] = read_text(value, syntax)
    for name in _list(definition, "env_vars"):
        forwarded = _variable(name)
        server.env.setdefault(name, (forwarded,))


def _read_remote(server: Server, definition: JsonObject, syntax: Syntax) -> None:
    server.url = read_text(definition.get("url", definition.get("httpUrl")), syntax)
    if not server.url:
        raise Untranslatable("its address is empty")
    for member in ("headers", "http_headers"):
        for name, value in _table(definition, member, _HEADER_NAME).items():
            server.headers[name] = read_text(value, syntax)
    for name, value in _table(definition, "env_http_headers", _HEADER_NAME).items():
        server.headers[name] = (_variable(value),)
    if "bearer_token_env_var" in definition:
        server.headers["Authorization"] = ("Bearer ", _variable(definition["bearer_token_env_var"]))


def _anchor(server: Server, grant: Grant, parts: Parts, syntax: Syntax) -> None:
    """Keep relative paths on the package's files. In the user's project they would start something else."""
    if "cwd" in grant.definition:
        server.folder = _folder(read_text(grant.definition["cwd"], syntax))
        return
    is_agent_plugin = AGENT_MANIFEST in parts.manifests and grant.source == f"{parts.root}mcp.json"
    if parts.manifests and not is_agent_plugin:
        return  # Such a plugin's server is meant to start in the user's project.
    tree = parts.offer.files.tree
    anchored = list(server.words)
    for index, word in enumerate(server.words):
        path = word[0] if len(word) == 1 and isinstance(word[0], str) else ""
        if index == 0 and "/" not in path:
            continue  # It is looked up on the PATH.
        if _is_relative(path) and tree.is_file(parts.root + path):
            anchored[index] = (PackageRoot(), f"/{path.removeprefix('./')}")
        elif _mentions_own_files(word, parts):
            server.folder = "."
    if any(_mentions_own_files(value, parts) for value in server.env.values()):
        server.folder = "."
    if server.folder is None:
        server.words = anchored


def _mentions_own_files(text: Text, parts: Parts) -> bool:
    if not text or not isinstance(text[0], str):
        return False
    for word in filter(_is_relative, re.split(r"[\s=\"']+", text[0])):
        module = word.replace(".", "/")
        if any(parts.offer.files.tree.resolve(parts.root + path) for path in (word, module + ".py")):
            return True
    return False


def _is_relative(path: str) -> bool:
    """A lone "." is left alone, since it usually means the project that the server is to work on."""
    return path not in ("", ".", "./") and not path.startswith("/")


def _folder(text: Text) -> str:
    pieces = [".", *text[1:]] if text and isinstance(text[0], PackageRoot) else list(text)
    literals = [piece for piece in pieces if isinstance(piece, str)]
    folder = posixpath.normpath("".join(literals))
    if len(literals) != len(pieces) or not re.fullmatch(r"(?!\.\.|/)[\w./-]+", folder):
        raise Untranslatable("it starts in a folder that is not plainly inside the package")
    return folder


def _variable(name: object) -> Variable:
    if not isinstance(name, str) or not variables.VARIABLE_NAME.fullmatch(name):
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
