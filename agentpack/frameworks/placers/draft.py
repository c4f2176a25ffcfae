"""Collects one package's placement in one tool. It has the steps that the tools share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from agentpack.core.jsondata import JsonObject
from agentpack.core.text import counted
from agentpack.frameworks.parts import Part, Skill, quoted
from agentpack.frameworks.placement import Generated, Link, Placement, Setting, Site
from agentpack.frameworks.placers.entries import Writer, launch_of
from agentpack.frameworks.placers.selection import Selection
from agentpack.frameworks.servers import Server
from agentpack.frameworks.variables import Syntax, Untranslatable

_ROOT_VARIABLES = ("${CLAUDE_PLUGIN_ROOT}", "${PLUGIN_ROOT}", "${extensionPath}")


class ServerList(NamedTuple):
    """Where a tool lists MCP servers, and how it spells one."""

    file: str
    key: str
    syntax: Syntax
    # Raises `Untranslatable`.
    entry: Callable[[Writer], JsonObject]
    root_prefix: str = ""


@dataclass
class Draft:
    parts: Selection
    tool: str
    site: Site
    links: list[Link] = field(default_factory=list)
    generated: list[Generated] = field(default_factory=list)
    settings: list[Setting] = field(default_factory=list)
    sources: set[str] = field(default_factory=set)
    placed: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    secrets: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    @property
    def is_user(self) -> bool:
        return self.site.home is not None

    def is_moved_by(self, variable: str) -> bool:
        return self.is_user and bool(self.site.moved.get(variable))

    def from_root(self, path: str) -> str:
        """A path of the scope, as a tool's settings have to give it."""
        return f"./{path}" if self.site.home is None else f"{self.site.home.rstrip('/')}/{path}"

    def count(self, amount: int, noun: str) -> None:
        if amount:
            self.placed.append(counted(amount, noun))

    def took_whole(self, noun: str) -> None:
        """Say that the tool loads the package in place, with all that it holds for that tool."""
        self.sources.add(self.parts.root.removesuffix("/"))
        self.placed.append(f"the whole {noun}")
        self.count(len(self.parts.skills), "skill")
        self.count(len(self.parts.servers), "MCP server")
        self.secrets.update(name for server in self.parts.servers for name in server.secrets)

    def link_skills(self, folder: str, obstacle: Callable[[Selection, Skill], str | None] | None = None) -> None:
        """`obstacle` says why this tool cannot be given a skill."""
        linked = []
        for skill in self.parts.skills:
            reason = obstacle(self.parts, skill) if obstacle else None
            if reason is None:
                self.links.append(Link(f"{folder}/{skill.name}", self.parts.in_store(skill.path)))
                self.sources.add(skill.path)
                linked.append(skill)
            else:
                self.left_out.append(f"skill {quoted(skill.name)}: {reason}")
        self.count(len(linked), "skill")
        rooted = [skill.name for skill in linked if self._names_root(f"{skill.path}/SKILL.md".removeprefix("/"))]
        if rooted:
            self.notes.append(f"the plugin-root variable is not set here, and is used in: {', '.join(rooted)}")

    def link_prompts(self, folder: str, noun: str, prompts: Sequence[Part]) -> None:
        linked = 0
        for prompt in prompts:
            if self._names_root(prompt.path):
                reason = "it uses the plugin-root variable, which is set only in a whole plugin"
                self.left_out.append(f"{noun} {quoted(prompt.name)}: {reason}")
            else:
                self.links.append(Link(f"{folder}/{prompt.name}.md", self.parts.in_store(prompt.path)))
                self.sources.add(prompt.path)
                linked += 1
        self.count(linked, noun)

    def add_servers(self, listing: ServerList) -> int:
        """Returns how many were added."""
        by_name: dict[str, list[Server]] = {}
        # Where several files define a server, the one that was written for this tool is tried first.
        for server in sorted(self.parts.servers, key=lambda server: not server.path.endswith(listing.file)):
            by_name.setdefault(server.name, []).append(server)
        added = sum(self._add_first(listing, servers) for servers in by_name.values())
        self.count(added, "MCP server")
        return added

    def leave_out_prompts(self, title: str) -> None:
        for noun, prompts in (("subagent", self.parts.subagents), ("command", self.parts.commands)):
            if prompts:
                self.left_out.append(f"{counted(len(prompts), noun)}: not converted to the format of {title}")

    def leave_out_the_rest(self, title: str) -> None:
        """For a package that was placed part by part."""
        self.left_out += self.parts.left_out
        if self.parts.others:
            self.left_out.append(f"{', '.join(self.parts.others)}: not converted for {title}")

    def finished(self) -> Placement:
        return Placement(
            self.parts.offer.name,
            self.tool,
            links=tuple(self.links),
            generated=tuple(self.generated),
            settings=tuple(self.settings),
            sources=tuple(sorted(self.sources)),
            placed=tuple(self.placed),
            left_out=tuple(self.left_out),
            secrets=tuple(sorted(self.secrets)),
            notes=tuple(dict.fromkeys(self.notes)),
        )

    def _names_root(self, path: str) -> bool:
        text = self.parts.offer.files.text(path)
        return any(variable in text for variable in _ROOT_VARIABLES)

    def _add_first(self, listing: ServerList, servers: Sequence[Server]) -> bool:
        reasons = []
        for server in servers:
            try:
                self._add_server(listing, server)
            except Untranslatable as failure:
                reasons.append(str(failure))
            else:
                return True
        self.left_out.append(f"MCP server {quoted(servers[0].name)}: {reasons[0]}")
        return False

    def _add_server(self, listing: ServerList, server: Server) -> None:
        launch = launch_of(server, self.parts)
        root = self.from_root(self.parts.in_store(self.parts.root))
        entry = listing.entry(Writer(launch, listing.syntax, root, listing.root_prefix))
        self.settings.append(Setting(listing.file, (listing.key, server.name), entry))
        self.sources.add(server.path)
        self.secrets.update(launch.secrets)
        if launch.spare:
            self.left_out.append(f"{', '.join(launch.spare)} of MCP server {quoted(server.name)}: not copied")
        if not self.is_user and not listing.root_prefix and root in str(entry):
            self.notes.append("start the tool in the project's top folder, since a server's path is relative to it")
