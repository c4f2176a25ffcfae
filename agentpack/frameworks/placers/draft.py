"""Collects one package's placement in one tool. It has the steps that the tools share."""

import posixpath
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from agentpack.core.about import STORE_PATH
from agentpack.core.jsondata import JsonObject
from agentpack.core.text import counted
from agentpack.frameworks.conversion.launcher import launcher_script, through_launcher
from agentpack.frameworks.conversion.skills import ignored_limits
from agentpack.frameworks.conversion.source import ROOT_VARIABLE
from agentpack.frameworks.parts import SKILL_FILE, Skill, quoted
from agentpack.frameworks.placement import Generated, Link, PartKind, PartOutcome, Placement, Setting, Site
from agentpack.frameworks.placers.entries import Writer, launch_of
from agentpack.frameworks.placers.selection import Other, Selection
from agentpack.frameworks.servers import Launch, Server
from agentpack.frameworks.variables import Syntax, Untranslatable

GENERATED = f"{STORE_PATH}/.generated"
NOUNS: Mapping[PartKind, str] = {
    "skill": "skill",
    "subagent": "subagent",
    "command": "command",
    "hook": "hook",
    "rule": "rule",
    "server": "MCP server",
    "other": "other part",
}
_IGNORED = "it is placed, but this does not hold here"


class ServerList(NamedTuple):
    """Where a tool lists MCP servers, and how it spells one."""

    file: str
    key: str
    syntax: Syntax
    # Raises `Untranslatable`.
    entry: Callable[[Writer], JsonObject]
    root_prefix: str = ""


@dataclass(eq=False)
class Draft:
    parts: Selection
    tool: str
    site: Site
    # Every package's draft for this tool, and this package's for every tool.
    peers: Sequence["Draft"] = ()
    siblings: Sequence["Draft"] = ()
    links: list[Link] = field(default_factory=list)
    generated: list[Generated] = field(default_factory=list)
    settings: list[Setting] = field(default_factory=list)
    sources: set[str] = field(default_factory=set)
    outcomes: dict[tuple[PartKind, str], PartOutcome] = field(default_factory=dict)
    # The folder or file that each part went to, where another tool may read it too.
    places: dict[tuple[PartKind, str], str] = field(default_factory=dict)
    # "plugin" or "extension", if the tool loads the package in place.
    whole: str | None = None
    # Members of placed servers that stay out.
    omissions: list[str] = field(default_factory=list)
    # What other placed parts lose: the member, the kind of part and the reason -> the parts' names.
    losses: dict[tuple[str, PartKind, str], list[str]] = field(default_factory=dict)
    secrets: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    @property
    def is_user(self) -> bool:
        return self.site.home is not None

    @property
    def has_v1_lock(self) -> bool:
        return self.parts.offer.has_v1_lock

    @property
    def generated_folder(self) -> str:
        return f"{GENERATED}/{self.tool}/{self.parts.offer.name}"

    @property
    def package_root(self) -> str:
        return self.from_root(self.parts.in_store(self.parts.root))

    @property
    def has_placed(self) -> bool:
        return any(outcome.is_placed for outcome in self.outcomes.values())

    def is_moved_by(self, variable: str) -> bool:
        return self.is_user and bool(self.site.moved.get(variable))

    def from_root(self, path: str) -> str:
        """A path of the scope, as a tool's settings have to give it."""
        return f"./{path}" if self.site.home is None else f"{self.site.home.rstrip('/')}/{path}"

    def took(self, kind: PartKind, name: str, source: str, place: str | None = None) -> None:
        self.outcomes[kind, name] = PartOutcome(kind, name, True)
        self.sources.add(source)
        if place is not None:
            self.places[kind, name] = place

    def leave_out(self, kind: PartKind, name: str, reason: str) -> None:
        self.outcomes.setdefault((kind, name), PartOutcome(kind, name, False, reason))

    def lose(self, member: str, kind: PartKind, name: str, reason: str) -> None:
        self.losses.setdefault((member, kind, reason), []).append(name)

    def leave_out_until_update(self, kind: PartKind, name: str) -> None:
        self.leave_out(kind, name, 'the lock is of version 1; "agentpack update" places it, where the tool can take it')

    def elsewhere(self, kind: PartKind, name: str) -> set[str]:
        """Where the tools before this one have put that part."""
        return {draft.places[kind, name] for draft in self.siblings if (kind, name) in draft.places}

    def took_whole(self, noun: str, formats: Collection[str], loads: Callable[[Other], bool]) -> None:
        """The tool loads the package in place, with the plugin's parts that are in these tools' formats."""
        parts = self.parts
        self.whole = noun
        self.sources.add(parts.root.removesuffix("/"))
        self.secrets.update(name for server in parts.servers for name in server.secrets)
        loaded: list[tuple[PartKind, str]] = [
            *(("skill", skill.name) for skill in parts.skills if parts.is_in_plugin(skill)),
            *(("server", server.name) for server in parts.servers),
            *(("hook", hook.name) for hook in parts.hooks if hook.tool in formats),
            *(("other", other.name) for other in parts.others if other.is_in_plugin and loads(other)),
        ]
        for kind, sources in parts.prompts.items():
            loaded += [(kind, item.name) for item in sources if item.is_in_plugin and item.tool in formats]
        self.outcomes |= {(kind, name): PartOutcome(kind, name, True) for kind, name in loaded}
        for hook in parts.hooks:
            for member in hook.fail_closed_members if hook.tool in formats else ():
                self.lose(quoted(member), "hook", hook.name, _IGNORED)

    def link_skills(self, folder: str, obstacle: Callable[[Selection, Skill], str | None] | None = None) -> None:
        """`obstacle` says why this tool cannot be given a skill."""
        rooted = []
        for skill in self.parts.skills:
            if ("skill", skill.name) in self.outcomes:
                continue
            if reason := obstacle(self.parts, skill) if obstacle else None:
                self.leave_out("skill", skill.name, reason)
                continue
            self.links.append(Link(f"{folder}/{skill.name}", self.parts.in_store(skill.path)))
            self.took("skill", skill.name, skill.path)
            if ROOT_VARIABLE.search(self.parts.offer.files.text(f"{skill.path}/{SKILL_FILE}".removeprefix("/"))):
                rooted.append(skill.name)
        if rooted:
            self.notes.append(f"the plugin-root variable is not set here, and is used in: {', '.join(rooted)}")

    def add_converted(self, path: str, content: str | Mapping[str, str], *, is_copy: bool = False) -> None:
        """Put a file's text, or a folder's files, into the store, and link `path` to that."""
        if any(link.path.lower() == path.lower() for link in self.links):
            raise Untranslatable("another part of the package has the same name in this tool")
        # With its dots, a tool that searches the store would take it for a project's own folder.
        stored = f"{self.generated_folder}/{path.removeprefix('.')}"
        texts = {stored: content} if isinstance(content, str) else {f"{stored}/{k}": v for k, v in content.items()}
        self.generated += [Generated(file, text.encode(errors="replace")) for file, text in texts.items()]
        self.links.append(Link(path, stored, is_copy))

    def add_servers(self, listing: ServerList) -> int:
        """Returns how many were added."""
        entries = self.server_entries(listing)
        self.settings += [Setting(listing.file, (listing.key, name), entry) for name, entry in entries.items()]
        return len(entries)

    def server_entries(self, listing: ServerList) -> dict[str, JsonObject]:
        entries = {}
        # Where several files define a server, the one that was written for this tool is tried first.
        for server in sorted(self.parts.servers, key=lambda server: not server.path.endswith(listing.file)):
            outcome = self.outcomes.get(("server", server.name))
            if outcome is not None and outcome.is_placed:
                continue
            try:
                entries[server.name] = self._server_entry(listing, server)
            except Untranslatable as failure:
                self.leave_out("server", server.name, str(failure))
            else:
                self.took("server", server.name, server.path)
        return entries

    def finished(self) -> Placement:
        for other in self.parts.others:
            self.leave_out("other", other.name, other.reason)
        for kind, name in self.parts.names():
            self.leave_out(kind, name, "this tool has no place for it")
        self._name_losses()
        outcomes = (*self.outcomes.values(), *self.parts.left_out)
        counts = Counter(outcome.kind for outcome in outcomes if outcome.is_placed)
        placed = [counted(counts[kind], noun) for kind, noun in NOUNS.items() if counts[kind]]
        return Placement(
            self.parts.offer.name,
            self.tool,
            links=tuple(self.links),
            generated=tuple(dict.fromkeys(self.generated)),
            settings=tuple(self.settings),
            sources=tuple(sorted(self.sources)),
            placed=(*([f"the whole {self.whole}"] if self.whole else []), *placed),
            left_out=(*(_in_words(outcome) for outcome in outcomes if not outcome.is_placed), *self.omissions),
            secrets=tuple(sorted(self.secrets)),
            notes=tuple(dict.fromkeys(self.notes)),
            parts=outcomes,
            omissions=tuple(self.omissions),
        )

    def _name_losses(self) -> None:
        for skill in self.parts.skills:
            if self.outcomes["skill", skill.name].is_placed:
                for member in ignored_limits(self.parts.offer.files, skill, self.tool):
                    self.lose(quoted(member), "skill", skill.name, _IGNORED)
        for (member, kind, reason), names in self.losses.items():
            noun = NOUNS[kind] + ("s" if names[1:] else "")
            self.omissions.append(f"{member} of {noun} {', '.join(map(quoted, names))}: {reason}")

    def _server_entry(self, listing: ServerList, server: Server) -> JsonObject:
        launch = launch_of(server, self.parts)
        writer = Writer(launch, listing.syntax, self.package_root, listing.root_prefix, self.has_v1_lock)
        try:
            entry = listing.entry(writer)
        except Untranslatable:
            if launch.transport != "stdio" or self.has_v1_lock:
                raise
            entry = self._launcher_entry(listing, launch)
        self.secrets.update(launch.secrets)
        if launch.spare:
            self.omissions.append(f"{', '.join(launch.spare)} of MCP server {quoted(server.name)}: not copied")
        if not self.is_user and not listing.root_prefix and f"./{STORE_PATH}/" in str(entry):
            self.notes.append("start the tool in the project's top folder, since a server's path is relative to it")
        return entry

    def _launcher_entry(self, listing: ServerList, launch: Launch) -> JsonObject:
        path = f"{self.generated_folder}/{launch.name}.sh"
        writer = Writer(through_launcher(launch), listing.syntax, self.from_root(path), listing.root_prefix)
        entry = listing.entry(writer)
        way_to_root = posixpath.relpath(self.parts.in_store(self.parts.root), self.generated_folder)
        self.generated.append(Generated(path, launcher_script(launch, self.parts.offer.name, way_to_root).encode()))
        return entry


def _in_words(outcome: PartOutcome) -> str:
    part = outcome.name if outcome.kind == "other" else f"{NOUNS[outcome.kind]} {quoted(outcome.name)}"
    return f"{part}: {outcome.reason}"
