"""What a package holds for a tool, whatever its layout, narrowed to what was asked for."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from agentpack.core.errors import CheckFailed
from agentpack.core.jsondata import dig, texts_in
from agentpack.core.paths import normalise
from agentpack.core.text import counted, shortened, visible
from agentpack.frameworks.globs import find
from agentpack.frameworks.grant_search import find_grants
from agentpack.frameworks.grants import Grant, Granted
from agentpack.frameworks.placement import Offer
from agentpack.frameworks.placers.skills import Part, all_skills, offered_skills

CLAUDE_MANIFEST = ".claude-plugin/plugin.json"
CODEX_MANIFEST = ".codex-plugin/plugin.json"
AGENT_MANIFEST = "plugin.json"
GEMINI_MANIFEST = "gemini-extension.json"
COPILOT_MANIFESTS = (".plugin/plugin.json", ".github/plugin/plugin.json")
_MANIFESTS = (
    *(CLAUDE_MANIFEST, CODEX_MANIFEST, AGENT_MANIFEST, GEMINI_MANIFEST),
    *(*COPILOT_MANIFESTS, ".cursor-plugin/plugin.json"),
)
_PROJECT_SERVER_FILES = (
    *(".codex/config.toml", ".gemini/settings.json", "opencode.json", "opencode.jsonc", ".opencode/opencode.json"),
    *(".opencode/opencode.jsonc", ".github/mcp.json", ".cursor/mcp.json", ".vscode/mcp.json"),
)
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
_INSTRUCTIONS = "{AGENTS,CLAUDE,GEMINI,.claude/CLAUDE}.md"
_OTHER_COMMANDS = "{commands/**/*.toml,.gemini/commands/**/*.toml,.cursor/commands/**/*.md,.opencode/command*/**/*.md}"
# One path part that means the same on every system. Windows keeps the names of its devices for itself.
_SAFE_NAME = re.compile(
    r"(?!(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$))[a-z0-9_][a-z0-9._+-]{0,127}(?<!\.)", re.ASCII | re.IGNORECASE
)


class Parts:
    def __init__(self, offer: Offer, root: str, manifests: tuple[str, ...]) -> None:
        self.offer = offer
        # The folder in the release that is the plugin or the project: empty, or ending in "/".
        self.root = root
        # The plugin manifests there, relative to `root`.
        self.manifests = manifests
        self.skills: list[Part] = []
        # In Claude Code's format.
        self.subagents: list[Part] = []
        self.commands: list[Part] = []
        # As the gate reads them. Several files may define the same name.
        self.servers: list[Grant] = []
        # What no tool takes one by one, such as "2 hooks".
        self.others: list[str] = []
        # What cannot be placed one by one because of the package itself, each with its reason.
        self.left_out: list[str] = []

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


def quoted(name: str) -> str:
    """A name from a release, fit to be shown."""
    return f'"{shortened(visible(name), 80)}"'


def find_parts(offer: Offer) -> Parts:
    granted = offer.granted or find_grants(offer.files)
    root = f"{offer.manifest.root}/" if offer.manifest.root not in ("", ".") else ""
    parts = Parts(offer, root, tuple(name for name in _MANIFESTS if _is_manifest(offer, granted, root, name)))
    skills = all_skills(offer)
    parts.skills = offered_skills(offer, skills, root, _pointed(parts, "skills"), is_plugin=bool(parts.manifests))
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


def _pointed(parts: Parts, member: str) -> list[str]:
    """The paths that the plugin's manifests give for `member`."""
    paths = []
    for manifest in parts.manifests:
        for text in texts_in(parts.offer.files.data(parts.root + manifest).get(member)):
            relative = re.sub(r"^\$\{(?:\w*PLUGIN_ROOT|extensionPath)\}", ".", text)
            paths.append(normalise(posixpath.normpath(f"{parts.root}./{relative}")))
    return list(dict.fromkeys(paths))


def _chosen_skills(offer: Offer, names: Sequence[str], skills: Sequence[Part]) -> list[Part]:
    by_name = {skill.name: skill for skill in reversed(skills)}
    for name in names:
        if name not in by_name:
            known = shortened(visible(", ".join(sorted(by_name))), 600)
            hint = f"choose from {known}" if known else "it has no skills, so name none"
            raise CheckFailed.of("skill-unknown", f"{offer.name} has no skill named {quoted(name)}", hint=hint)
    return [by_name[name] for name in dict.fromkeys(names)]


def _add_prompts(parts: Parts, granted: Granted) -> None:
    subagent_files = {grant.source for grant in granted.grants if grant.type == "subagent"}
    for part in _prompt_files(parts, "agents"):
        if part.path not in subagent_files:
            parts.left_out.append(f"subagent {quoted(part.name)}: a review does not read it as a subagent")
        elif parts.manifests != (GEMINI_MANIFEST,) and "description" in parts.offer.files.data(part.path):
            parts.subagents.append(part)
    for part in _prompt_files(parts, "commands"):
        if part.path in granted.prompts:
            parts.commands.append(part)
        else:
            parts.left_out.append(f"command {quoted(part.name)}: a review does not read it as a command")


def _prompt_files(parts: Parts, kind: str) -> list[Part]:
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
    return [
        Part(name.removesuffix(".md"), path)
        for path, name in names.items()
        if name.endswith(".md") and posixpath.basename(name).lower() not in ("readme.md", "skill.md")
    ]


def _servers(parts: Parts, granted: Granted) -> list[Grant]:
    """They are taken from the gate's own reading, so that none can start which a review would not show."""
    names = [*parts.manifests, ".mcp.json", "mcp.json"]
    if not parts.manifests:
        names += _PROJECT_SERVER_FILES
    sources = dict.fromkeys([*_pointed(parts, "mcpServers"), *(parts.root + name for name in names)])
    servers = [grant for grant in granted.grants if grant.type == "mcp-server"]
    return [grant for source in sources for grant in servers if grant.source == source and _is_listed(parts, grant)]


def _is_listed(parts: Parts, grant: Grant) -> bool:
    data = parts.offer.files.data(grant.source)
    entries = [dig(data, *keys, grant.name) for keys in _SERVER_LISTS]
    return any(isinstance(entry, dict) and grant.definition.items() <= entry.items() for entry in entries)


def _keep_activated(parts: Parts, names: Sequence[str]) -> None:
    known = {grant.name for grant in parts.servers}
    for found in (parts.skills, parts.subagents, parts.commands):
        known.update(spelling for part in found for spelling in part)
        found[:] = [part for part in found if part.name in names or part.path in names]
    parts.servers = [grant for grant in parts.servers if grant.name in names]
    for name in names:
        if name not in known:
            parts.left_out.append(f"{quoted(name)}: the plugin has no skill, subagent, command or server of this name")


def _others(parts: Parts, granted: Granted) -> Iterator[str]:
    tree = parts.offer.files.tree
    taken = {part.path for part in parts.subagents}
    taken_servers = {grant.name for grant in parts.servers}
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
    counts["further command"] = len(find(tree, parts.root, _OTHER_COMMANDS))
    counts["instruction file"] = len(find(tree, parts.root, _INSTRUCTIONS))
    return (counted(amount, noun) for noun, amount in counts.items() if amount)


def _mention_stray_skills(parts: Parts, skills: Sequence[Part]) -> None:
    stray = {skill.name for skill in skills} - {skill.name for skill in parts.skills}
    if stray:
        reason = "outside the package's folder of skills, or inside another skill; --skill can name them"
        parts.left_out.append(f"{counted(len(stray), 'skill')}: {reason}")


def _well_named(parts: Parts, noun: str, found: Sequence[Part]) -> list[Part]:
    """The first of each name, if that name is safe as a path. Only subagents and commands may lie in subfolders."""
    tree = parts.offer.files.tree
    kept: dict[str, Part] = {}
    for part in found:
        steps = [part.name] if noun == "skill" else part.name.split("/")
        if not all(map(_SAFE_NAME.fullmatch, steps)):
            parts.left_out.append(f"{noun} {quoted(part.name)}: its name is not safe as a file name")
            continue
        first = kept.setdefault(part.name.lower(), part)
        if tree.resolve(first.path) != tree.resolve(part.path):
            parts.left_out.append(f"{noun} at {quoted(part.path)}: {quoted(first.path)} has the same name")
    return list(kept.values())
