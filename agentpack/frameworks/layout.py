"""Where a package that was made for one tool keeps the parts that other tools can be given."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from agentpack.frameworks.conversion.commands import Prompt
from agentpack.frameworks.conversion.hooks import HookFormat
from agentpack.frameworks.conversion.rules import Guidance
from agentpack.frameworks.conversion.source import Format
from agentpack.frameworks.conversion.subagents import Agent
from agentpack.frameworks.variables import BRACES, Syntax

# The plugin manifests that matter beyond their own tool.
CLAUDE_MANIFEST = ".claude-plugin/plugin.json"
CODEX_MANIFEST = ".codex-plugin/plugin.json"
AGENT_MANIFEST = "plugin.json"
GEMINI_MANIFEST = "gemini-extension.json"


@dataclass(frozen=True)
class Dialect:
    """How a file spells its MCP servers."""

    syntax: Syntax = BRACES
    # Whether a version 1 lock took a `url` with no `type` for the SSE transport.
    was_url_sse: bool = False


@dataclass(frozen=True)
class ContextFiles:
    """How a manifest names the plugin's own files of instructions."""

    member: str
    default: str


@dataclass(frozen=True)
class Layout:
    """Paths are relative to the plugin's or the project's folder."""

    # Each makes that folder a plugin.
    manifests: tuple[str, ...] = ()
    # These two count in a project alone. In a plugin, they serve the people who develop it.
    server_files: tuple[str, ...] = ()
    skill_folders: tuple[str, ...] = ()
    # By the end of a file's path, for the files that differ from Claude Code's.
    dialects: Mapping[str, Dialect] = field(default_factory=dict)
    # Globs for the files of instructions that it loads in a project.
    instructions: tuple[str, ...] = ()
    context_files: ContextFiles | None = None
    subagents: Format[Agent] | None = None
    commands: Format[Prompt] | None = None
    rules: Format[Guidance] | None = None
    hooks: HookFormat | None = None
