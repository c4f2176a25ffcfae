"""Where a package that was made for one tool keeps the parts that other tools can be given."""

from collections.abc import Mapping
from dataclasses import dataclass, field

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
    # Whether a `url` with no `type` means the SSE transport.
    is_url_sse: bool = False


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
    # Globs for what no other tool is given, so that a placement can say how much it leaves out.
    own_commands: tuple[str, ...] = ()
    instructions: tuple[str, ...] = ()
