"""Writes an MCP server's values as one tool spells them."""

from collections.abc import Mapping
from typing import NamedTuple

from agentpack.core.jsondata import JsonObject
from agentpack.frameworks.placers.server import Server
from agentpack.frameworks.placers.variables import Syntax, Text, Untranslatable, sole_variable, write_text


class Writer(NamedTuple):
    server: Server
    syntax: Syntax
    # The package's folder: absolute, or starting with "./" in a project.
    root: str
    # The tool's own way to say "in the project", where it has one.
    root_prefix: str = ""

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
