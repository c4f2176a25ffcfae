"""Writes an MCP server's values as one tool spells them."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from agentpack.core.jsondata import JsonObject
from agentpack.frameworks.layout import AGENT_MANIFEST
from agentpack.frameworks.placers.selection import Selection
from agentpack.frameworks.servers import Launch, Server, read_launch
from agentpack.frameworks.variables import (
    NO_VARIABLES,
    PLUGIN_FOLDERS,
    PackageData,
    PackageRoot,
    Syntax,
    Text,
    Untranslatable,
    sole_variable,
    write_text,
)


class Writer(NamedTuple):
    server: Launch
    syntax: Syntax
    # The package's folder: absolute, or starting with "./" in a project.
    root: str
    # The tool's own way to say "in the project", where it has one.
    root_prefix: str = ""
    has_v1_lock: bool = False

    def text(self, text: Text) -> str:
        root = self.root
        if self.server.folder is not None and not root.startswith("/"):
            # The way back up from the folder in which the server starts.
            root = "/".join(".." for part in self.server.folder.split("/") if part != ".") or "."
        return write_text(text, self.syntax, root, self.root_prefix)

    def words(self) -> list[str]:
        return [self.text(word) for word in self.server.words]

    def env(self) -> dict[str, str]:
        return {name: self.text(value) for name, value in self.server.env.items()}

    def split_env(self) -> tuple[dict[str, str], list[str]]:
        """Fixed values, and the names to pass on, for a tool that can only pass a variable on under its own name."""
        forwarded = [name for name, value in self.server.env.items() if sole_variable(value) == name]
        fixed = {name: self.text(value) for name, value in self.server.env.items() if name not in forwarded}
        return fixed, forwarded

    def folder(self) -> str | None:
        if self.server.folder is None:
            return None
        folder = self.root if self.server.folder == "." else f"{self.root}/{self.server.folder}"
        return write_text((folder,), self.syntax)

    def refuse_folder(self) -> None:
        if self.server.folder is not None:
            raise Untranslatable("it has to start in the package's folder, and this tool has no setting for that")

    def recent_folder(self) -> str | None:
        """For a tool whose member for it was not written under a version 1 lock."""
        if self.has_v1_lock:
            self.refuse_folder()
        return self.folder()

    def refuse_sse(self) -> None:
        if self.server.transport == "sse":
            raise Untranslatable("this tool does not speak the SSE transport")

    def url(self) -> str:
        return write_text(self.server.url, self.syntax)

    def headers(self) -> dict[str, str]:
        return {name: write_text(value, self.syntax) for name, value in self.server.headers.items()}

    def stdio(self) -> JsonObject:
        """The form that Claude Code began and most tools follow."""
        command, *arguments = self.words()
        return without_empty({"command": command, "args": arguments, "env": self.env(), "cwd": self.folder()})

    def typed_remote(self) -> JsonObject:
        return without_empty({"type": self.server.transport, "url": self.url(), "headers": self.headers()})


def without_empty(members: Mapping[str, object]) -> JsonObject:
    return {key: value for key, value in members.items() if value}


def launch_of(server: Server, parts: Selection) -> Launch:
    """Raises `Untranslatable`."""
    dialect, has_v1_lock = parts.dialect_of(server), parts.offer.has_v1_lock
    is_agent_plugin = AGENT_MANIFEST in parts.manifests and server.path == f"{parts.root}mcp.json"
    if is_agent_plugin and not has_v1_lock:
        return _agent_plugins_launch(server)
    launch = read_launch(server, dialect.syntax)
    if has_v1_lock and dialect.was_url_sse and "url" in server.definition and "type" not in server.definition:
        launch.transport = "sse"
    if launch.transport == "stdio" and launch.folder is None:
        _anchor(launch, parts, is_agent_plugin=is_agent_plugin)
    return launch


def _agent_plugins_launch(server: Server) -> Launch:
    """As Agent Plugins 1.0 has it: paths start at the plugin, and only its two folders are filled in and set."""
    is_stdio = "command" in server.definition
    launch = read_launch(server, PLUGIN_FOLDERS if is_stdio else NO_VARIABLES)
    if is_stdio:
        program = launch.words[0]
        if isinstance(program[0], str) and program[0].startswith("./"):
            launch.words[0] = (PackageRoot(), program[0].removeprefix("."), *program[1:])
        launch.folder = launch.folder or "."
        launch.env |= {"PLUGIN_ROOT": (PackageRoot(),), "PLUGIN_DATA": (PackageData(),)}
    return launch


def _anchor(launch: Launch, parts: Selection, *, is_agent_plugin: bool) -> None:
    """Keep relative paths on the package's files. In the user's project they would start something else."""
    if parts.manifests and not is_agent_plugin:
        return  # Such a plugin's server is meant to start in the user's project.
    tree = parts.offer.files.tree
    anchored = list(launch.words)
    for index, word in enumerate(launch.words):
        path = word[0] if len(word) == 1 and isinstance(word[0], str) else ""
        if index == 0 and "/" not in path:
            continue  # It is looked up on the PATH.
        if _is_relative(path) and tree.is_file(parts.root + path):
            anchored[index] = (PackageRoot(), f"/{path.removeprefix('./')}")
        elif _mentions_own_files(word, parts):
            launch.folder = "."
    if any(_mentions_own_files(value, parts) for value in launch.env.values()):
        launch.folder = "."
    if launch.folder is None:
        launch.words = anchored


def _mentions_own_files(text: Text, parts: Selection) -> bool:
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
