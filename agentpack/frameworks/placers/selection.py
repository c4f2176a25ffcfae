"""A package's parts, as they are offered to each tool."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from agentpack.core.jsondata import texts_in
from agentpack.core.paths import normalise
from agentpack.frameworks.conversion.hooks import HookSource
from agentpack.frameworks.conversion.source import Source
from agentpack.frameworks.layout import Dialect, Layout
from agentpack.frameworks.parts import SKILL_FILE, Skill
from agentpack.frameworks.placement import Offer, PartKind, PartOutcome
from agentpack.frameworks.servers import Server

# Every tool but Claude Code looks here, so they share one link for each skill.
SHARED_SKILLS = ".agents/skills"
PLUGIN_HOOKS = "hooks/hooks.json"
# Only a plugin has these, and Claude Code takes one without a manifest.
_PLUGIN_FILES = (PLUGIN_HOOKS, ".lsp.json", "monitors/monitors.json")


class Other(NamedTuple):
    """What no tool takes from another, such as a language server."""

    noun: str
    # With its noun, and fit to be shown.
    name: str
    path: str
    is_in_plugin: bool
    # Why a tool does not get it.
    reason: str


@dataclass
class Selection:
    offer: Offer
    # Every framework's, by name, in the order in which their files count.
    layouts: Mapping[str, Layout]
    # The folder in the release that is the plugin or the project: empty, or ending in "/".
    root: str
    # The plugin manifests there, relative to `root`, each with its framework.
    manifests: Mapping[str, str]
    # The files that a review reads as prompts. No other is linked as one.
    reviewed_prompts: frozenset[str]
    skills: list[Skill] = field(default_factory=list)
    # In each of these, several files may define the same name for different tools.
    subagents: list[Source] = field(default_factory=list)
    commands: list[Source] = field(default_factory=list)
    rules: list[Source] = field(default_factory=list)
    hooks: list[HookSource] = field(default_factory=list)
    servers: list[Server] = field(default_factory=list)
    # Such as AGENTS.md, the most general first. A tool gets one of them.
    instructions: list[Source] = field(default_factory=list)
    others: list[Other] = field(default_factory=list)
    # What no tool gets, because of the package itself.
    left_out: list[PartOutcome] = field(default_factory=list)

    @property
    def is_narrowed(self) -> bool:
        return self.offer.skills is not None or self.offer.activate is not None

    @cached_property
    def is_bare_skill(self) -> bool:
        """Then its folders hold the skill's resources, whatever they are called."""
        return not self.manifests and self.offer.files.tree.is_file(self.root + SKILL_FILE)

    @cached_property
    def is_plugin(self) -> bool:
        has_plugin_file = any(self.offer.files.tree.is_file(self.root + name) for name in _PLUGIN_FILES)
        return bool(self.manifests) or (has_plugin_file and not self.is_bare_skill)

    @property
    def prompts(self) -> Mapping[PartKind, Sequence[Source]]:
        return {"subagent": self.subagents, "command": self.commands, "rule": [*self.instructions, *self.rules]}

    def names(self) -> Iterator[tuple[PartKind, str]]:
        yield from (("skill", skill.name) for skill in self.skills)
        yield from ((kind, source.name) for kind, sources in self.prompts.items() for source in sources)
        yield from (("hook", hook.name) for hook in self.hooks)
        yield from (("server", server.name) for server in self.servers)

    def leave_out(self, kind: PartKind, name: str, reason: str) -> None:
        self.left_out.append(PartOutcome(kind, name, False, reason))

    def loads_whole(self, *manifests: str) -> bool:
        """Whether a tool that reads these manifests may be given the whole folder."""
        return not self.is_narrowed and any(manifest in self.manifests for manifest in manifests)

    def hooks_for(self, tool: str) -> list[HookSource]:
        """Hooks in several formats do the same job, so a tool gets those of one: its own, or else the first."""
        formats = [hook.tool for hook in self.hooks]
        return [hook for hook in self.hooks if hook.tool == (tool if tool in formats else formats[0])]

    def is_in_plugin(self, skill: Skill) -> bool:
        """Whether a tool that loads the whole plugin finds it."""
        folders = [*self.pointed("skills"), f"{self.root}skills"]
        return skill.path == self.root.removesuffix("/") or any(lies_in(skill.path, folder) for folder in folders)

    def pointed(self, member: str) -> dict[str, str]:
        """The paths that the plugin's manifests give for `member`, each with the first framework that gives it."""
        paths: dict[str, str] = {}
        for manifest, tool in self.manifests.items():
            for text in texts_in(self.offer.files.data(self.root + manifest).get(member)):
                relative = re.sub(r"^\$\{(?:\w*PLUGIN_ROOT|extensionPath)\}", ".", text)
                paths.setdefault(normalise(posixpath.normpath(f"{self.root}./{relative}")), tool)
        return paths

    def in_store(self, path: str) -> str:
        """Where a path of the release really lies, from the scope's root."""
        real = self.offer.files.tree.resolve(path)
        return f"{self.offer.folder}/{real}" if real else self.offer.folder

    def dialect_of(self, server: Server) -> Dialect:
        for layout in self.layouts.values():
            for name, dialect in layout.dialects.items():
                if server.path.endswith(name):
                    return dialect
        return Dialect()


def lies_in(path: str, folder: str) -> bool:
    return folder in ("", ".") or f"{path}/".startswith(f"{folder}/")
