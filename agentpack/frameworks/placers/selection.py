"""Which of a package's parts it offers to a tool, and under which names, narrowed to what was asked for."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from agentpack.core.errors import CheckFailed
from agentpack.core.jsondata import dig, texts_in
from agentpack.core.paths import normalise, parents
from agentpack.core.text import counted, shortened, visible
from agentpack.frameworks.globs import find
from agentpack.frameworks.grants import Granted
from agentpack.frameworks.layout import AGENT_MANIFEST, GEMINI_MANIFEST, Dialect, Layout
from agentpack.frameworks.parts import Command, Part, Skill, Subagent, quoted
from agentpack.frameworks.placement import Offer
from agentpack.frameworks.servers import Server
from agentpack.frameworks.skills import typed_text

# Every tool but Claude Code looks here, so they share one link for each skill.
SHARED_SKILLS = ".agents/skills"

# Where a file lists the servers that always apply, unlike those of a profile.
_SERVER_LISTS = ((), ("mcpServers",), ("mcp_servers",), ("servers",), ("mcp",), ("mcpServers", "mcpServers"))
_NOUNS = {
    "hook": "hook",
    "lsp-server": "language server",
    "monitor": "monitor",
    "connector": "connector",
    "plugin-code": "program",
    "permission": "setting",
}
_SAMPLES = re.compile(r"(?i)(?:^|/)(?:tests?|fixtures?|evals?|examples?|templates?|node_modules)/")
# One path part that means the same on every system. Windows keeps the names of its devices for itself.
_SAFE_NAME = re.compile(
    r"(?!(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$))[a-z0-9_][a-z0-9._+-]{0,127}(?<!\.)", re.ASCII | re.IGNORECASE
)
_Kind = TypeVar("_Kind", bound=Part)


@dataclass
class Selection:
    offer: Offer
    # Every framework's, in the order in which their files count.
    layouts: Sequence[Layout]
    # The folder in the release that is the plugin or the project: empty, or ending in "/".
    root: str
    # The plugin manifests there, relative to `root`.
    manifests: tuple[str, ...]
    skills: list[Skill] = field(default_factory=list)
    # In Claude Code's format.
    subagents: list[Subagent] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)
    # Several files may define the same name.
    servers: list[Server] = field(default_factory=list)
    # What no tool takes one by one, such as "2 hooks".
    others: list[str] = field(default_factory=list)
    # What cannot be placed one by one because of the package itself, each with its reason.
    left_out: list[str] = field(default_factory=list)

    @property
    def is_narrowed(self) -> bool:
        return self.offer.skills is not None or self.offer.activate is not None

    def loads_whole(self, *manifests: str) -> bool:
        """Whether a tool that reads these manifests may be given the whole folder."""
        return not self.is_narrowed and any(manifest in self.manifests for manifest in manifests)

    def in_store(self, path: str) -> str:
        """Where a path of the release really lies, from the scope's root."""
        real = self.offer.files.tree.resolve(path)
        return f"{self.offer.folder}/{real}" if real else self.offer.folder

    def dialect_of(self, server: Server) -> Dialect:
        for layout in self.layouts:
            for name, dialect in layout.dialects.items():
                if server.path.endswith(name):
                    return dialect
        return Dialect()


def select_parts(offer: Offer, granted: Granted, layouts: Sequence[Layout]) -> Selection:
    root = f"{offer.manifest.root}/" if offer.manifest.root not in ("", ".") else ""
    manifests = [name for layout in layouts for name in layout.manifests if _is_manifest(offer, granted, root, name)]
    parts = Selection(offer, layouts, root, tuple(manifests))
    skills = [replace(skill, name=_skill_name(offer, skill.path)) for skill in granted.parts_of(Skill)]
    parts.skills = _offered_skills(parts, skills)
    if offer.skills is not None:
        parts.skills = _chosen_skills(offer, offer.skills, [*parts.skills, *skills])
    else:
        _add_prompts(parts, granted)
        parts.servers = _servers(parts, granted)
    if offer.activate is not None:
        _keep_activated(parts, offer.activate)
    if not parts.is_narrowed:
        parts.others = list(_others(parts, granted))
        _mention_stray_skills(parts, skills)
    parts.skills = _well_named(parts, "skill", parts.skills)
    parts.subagents = _well_named(parts, "subagent", parts.subagents)
    parts.commands = _well_named(parts, "command", parts.commands)
    return parts


def _is_manifest(offer: Offer, granted: Granted, root: str, name: str) -> bool:
    """Only a folder that the gate has read as a plugin may be loaded as one."""
    if root not in granted.roots or root + name not in granted.read_paths:
        return False
    data = offer.files.data(root + name)
    if name == AGENT_MANIFEST:
        # Many other programs have a file of this name.
        return str(data.get("$schema")).startswith("https://agent-plugins.org/schemas/")
    return bool(data)


def _pointed(parts: Selection, member: str) -> list[str]:
    """The paths that the plugin's manifests give for `member`."""
    paths = []
    for manifest in parts.manifests:
        for text in texts_in(parts.offer.files.data(parts.root + manifest).get(member)):
            relative = re.sub(r"^\$\{(?:\w*PLUGIN_ROOT|extensionPath)\}", ".", text)
            paths.append(normalise(posixpath.normpath(f"{parts.root}./{relative}")))
    return list(dict.fromkeys(paths))


def _chosen_skills(offer: Offer, names: Sequence[str], skills: Sequence[Skill]) -> list[Skill]:
    by_name = {skill.name: skill for skill in reversed(skills)}
    for name in names:
        if name not in by_name:
            known = shortened(visible(", ".join(sorted(by_name))), 600)
            hint = f"choose from {known}" if known else "it has no skills, so name none"
            raise CheckFailed.of("skill-unknown", f"{offer.name} has no skill named {quoted(name)}", hint=hint)
    return [by_name[name] for name in dict.fromkeys(names)]


def _add_prompts(parts: Selection, granted: Granted) -> None:
    subagents = {part.path: part for part in granted.parts_of(Subagent)}
    for path, name in _prompt_files(parts, "agents").items():
        if path not in subagents:
            parts.left_out.append(f"subagent {quoted(name)}: a review does not read it as a subagent")
        elif parts.manifests != (GEMINI_MANIFEST,) and "description" in subagents[path].definition:
            parts.subagents.append(replace(subagents[path], name=name))
    commands = {part.path: part for part in granted.parts_of(Command)}
    for path, name in _prompt_files(parts, "commands").items():
        if path in granted.prompts:
            # One that was read as another kind of prompt has shown its grants all the same.
            command = commands.get(path, Command(name, path))
            parts.commands.append(replace(command, name=name))
        else:
            parts.left_out.append(f"command {quoted(name)}: a review does not read it as a command")


def _prompt_files(parts: Selection, kind: str) -> dict[str, str]:
    """The files that Claude Code would load, each with the name that it would go by."""
    tree = parts.offer.files.tree
    places = _pointed(parts, kind)
    if not parts.manifests:
        places.append(f"{parts.root}.claude/{kind}")
    # In a bare skill, a folder of this name holds the skill's resources.
    if parts.manifests or not tree.is_file(f"{parts.root}SKILL.md"):
        places.append(f"{parts.root}{kind}")
    names: dict[str, str] = {}
    for place in filter(None, places):
        if tree.is_file(place):
            names.setdefault(place, posixpath.basename(place))
        for path in tree.under(place):
            names.setdefault(path, path[len(place) + 1 :])
    return {
        path: name.removesuffix(".md")
        for path, name in names.items()
        if name.endswith(".md") and posixpath.basename(name).lower() not in ("readme.md", "skill.md")
    }


def _servers(parts: Selection, granted: Granted) -> list[Server]:
    names = [*parts.manifests, ".mcp.json", "mcp.json"]
    if not parts.manifests:
        names += [name for layout in parts.layouts for name in layout.server_files]
    paths = dict.fromkeys([*_pointed(parts, "mcpServers"), *(parts.root + name for name in names)])
    servers = granted.parts_of(Server)
    return [server for path in paths for server in servers if server.path == path and _is_listed(parts, server)]


def _is_listed(parts: Selection, server: Server) -> bool:
    data = parts.offer.files.data(server.path)
    entries = [dig(data, *keys, server.name) for keys in _SERVER_LISTS]
    return any(isinstance(entry, dict) and server.definition.items() <= entry.items() for entry in entries)


def _keep_activated(parts: Selection, names: Sequence[str]) -> None:
    known = {server.name for server in parts.servers}
    for part in (*parts.skills, *parts.subagents, *parts.commands):
        known.update((part.name, part.path))
    parts.skills = _named(parts.skills, names)
    parts.subagents = _named(parts.subagents, names)
    parts.commands = _named(parts.commands, names)
    parts.servers = [server for server in parts.servers if server.name in names]
    for name in names:
        if name not in known:
            parts.left_out.append(f"{quoted(name)}: the plugin has no skill, subagent, command or server of this name")


def _named(found: Sequence[_Kind], names: Sequence[str]) -> list[_Kind]:
    return [part for part in found if part.name in names or part.path in names]


def _others(parts: Selection, granted: Granted) -> Iterator[str]:
    tree = parts.offer.files.tree
    taken = {part.path for part in parts.subagents}
    taken_servers = {server.name for server in parts.servers}
    counts: Counter[str] = Counter()
    for grant in granted.grants:
        if grant.type == "subagent" and grant.source not in taken:
            counts["further subagent"] += 1
        elif grant.is_local:
            continue  # It comes with its skill, subagent or command.
        elif grant.type == "mcp-server" and grant.name not in taken_servers:
            counts["further MCP server"] += 1
        elif grant.type in _NOUNS:
            counts[_NOUNS[grant.type]] += 1
    for layout in parts.layouts:
        counts["further command"] += sum(len(find(tree, parts.root, glob)) for glob in layout.own_commands)
        counts["instruction file"] += sum(len(find(tree, parts.root, glob)) for glob in layout.instructions)
    return (counted(amount, noun) for noun, amount in counts.items() if amount)


def _mention_stray_skills(parts: Selection, skills: Sequence[Part]) -> None:
    stray = {skill.name for skill in skills} - {skill.name for skill in parts.skills}
    if stray:
        reason = "outside the package's folder of skills, or inside another skill; --skill can name them"
        parts.left_out.append(f"{counted(len(stray), 'skill')}: {reason}")


def _well_named(parts: Selection, noun: str, found: Sequence[_Kind]) -> list[_Kind]:
    """The first of each name, if that name is safe as a path. Only subagents and commands may lie in subfolders."""
    tree = parts.offer.files.tree
    kept: dict[str, _Kind] = {}
    for part in found:
        steps = [part.name] if noun == "skill" else part.name.split("/")
        if not all(map(_SAFE_NAME.fullmatch, steps)):
            parts.left_out.append(f"{noun} {quoted(part.name)}: its name is not safe as a file name")
            continue
        first = kept.setdefault(part.name.lower(), part)
        if tree.resolve(first.path) != tree.resolve(part.path):
            parts.left_out.append(f"{noun} at {quoted(part.path)}: {quoted(first.path)} has the same name")
    return list(kept.values())


def _offered_skills(parts: Selection, skills: Sequence[Skill]) -> list[Skill]:
    """Those in the places where a package keeps skills for its users, the likeliest place first."""
    offer, root, is_plugin = parts.offer, parts.root, bool(parts.manifests)
    declared = [component.path for component in offer.manifest.components if component.type == "agent-skill"]
    folders = [*_pointed(parts, "skills"), f"{root}skills", *declared]
    if not is_plugin:
        folders.append(root + SHARED_SKILLS)
        folders += [root + folder for layout in parts.layouts for folder in layout.skill_folders]
    found = [skill for folder in folders for skill in skills if _lies_in(skill.path, folder)]
    at_root = [skill for skill in skills if skill.path == root.removesuffix("/")]
    if at_root and not (is_plugin and found):
        return at_root
    if not found and not is_plugin:
        found = [skill for skill in skills if not _SAMPLES.search(f"{skill.path.rpartition('/')[0]}/")]
    return _outermost(list(dict.fromkeys(found)))


def _outermost(skills: Sequence[Skill]) -> list[Skill]:
    """A skill inside another comes with that one's link, and tools that search in depth would list it twice."""
    paths = {skill.path for skill in skills}
    return [skill for skill in skills if not skill.path or paths.isdisjoint(("", *parents(skill.path)))]


def _lies_in(path: str, folder: str) -> bool:
    return folder in ("", ".") or f"{path}/".startswith(f"{folder}/")


def _skill_name(offer: Offer, folder: str) -> str:
    if folder and folder != offer.manifest.root:
        return folder.rpartition("/")[2]
    document = offer.files.document(f"{folder}/SKILL.md".removeprefix("/"))
    return typed_text(document, "name") or offer.name.rpartition("+")[2]
