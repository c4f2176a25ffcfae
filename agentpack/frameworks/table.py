"""The agent frameworks: how to recognise each, and where it keeps its components."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from agentpack.core.jsondata import dig
from agentpack.frameworks.globs import find
from agentpack.frameworks.native import NativeFiles

GENERIC = "generic"


class Strength(IntEnum):
    """How much a marker says. One root often carries the markers of several frameworks."""

    INSTRUCTION_FILE = 1
    DOT_FOLDER = 2
    CONTENT = 3
    MANIFEST = 4


class Marker(NamedTuple):
    strength: Strength
    # A glob, or a function from the files and the root to the paths that are evidence.
    finder: str | Callable[[NativeFiles, str], list[str]]


@dataclass(frozen=True)
class Framework:
    name: str
    markers: tuple[Marker, ...]
    # Component type -> globs.
    components: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # Files that can hold MCP servers, hooks, permissions and models.
    configs: tuple[str, ...] = ()


def _agent_plugin(files: NativeFiles, root: str) -> list[str]:
    schema = str(files.data(f"{root}plugin.json").get("$schema"))
    return [f"{root}plugin.json"] if schema.startswith("https://agent-plugins.org/schemas/") else []


def _only_skills(files: NativeFiles, root: str) -> list[str]:
    others = find(files.tree, root, "{AGENTS.md,.mcp.json,mcp.json,agents/,commands/,hooks/,tools/,subagents/}")
    return [] if others else find(files.tree, root, "skills/*/SKILL.md")


def _recipes(files: NativeFiles, root: str) -> list[str]:
    return files.recipes(root)[0]


def _agent_json(files: NativeFiles, root: str) -> list[str]:
    both = find(files.tree, root, "{agent.json,AGENTS.md}")
    return both if len(both) == 2 else []


def _depends_on_deepagents(files: NativeFiles, root: str) -> list[str]:
    manifests = find(files.tree, root, "{pyproject.toml,requirements*.txt,package.json}")
    wanted = r"""(?m)(?:^|["'])deepagents(?:-cli)?(?:\s*[\[<>=~!;@]|["']\s*[:,\]]|\s*$)"""
    return [path for path in manifests if re.search(wanted, files.text(path))]


def _eve(files: NativeFiles, root: str) -> list[str]:
    package = files.data(f"{root}package.json")
    instructions = find(files.tree, root, "agent/instructions{.md,.ts,/}")
    depends = any(dig(package, group, "eve") for group in ("dependencies", "devDependencies"))
    return [f"{root}package.json", *instructions] if depends and instructions else []


FRAMEWORKS = (
    Framework(
        "agent-plugins",
        (Marker(Strength.MANIFEST, _agent_plugin),),
        configs=("plugin.json", "mcp.json"),
    ),
    Framework(
        "claude-code",
        (
            Marker(Strength.MANIFEST, ".claude-plugin/{plugin,marketplace}.json"),
            Marker(Strength.DOT_FOLDER, ".claude/"),
            Marker(Strength.INSTRUCTION_FILE, "CLAUDE.md"),
        ),
        {
            "instructions": ("{,.claude/}CLAUDE.md", ".claude/rules/**/*.md", "{,.claude/}output-styles/*.md"),
            "agent-skill": ("{,.claude/}commands/**/*.md",),
            "subagent": ("{,.claude/}agents/**/*.md",),
            "tool": ("{.claude/hooks,hooks,bin}/{*,*/}",),
        },
        (".claude-plugin/{plugin,marketplace}.json", ".claude/settings{,.local}.json", ".lsp.json", "settings.json"),
    ),
    Framework(
        "gemini-cli",
        (Marker(Strength.MANIFEST, "gemini-extension.json"),),
        {
            "instructions": ("GEMINI.md",),
            "agent-skill": ("{,.gemini/}commands/**/*.toml",),
            "subagent": (".gemini/agents/*.md",),
        },
        ("gemini-extension.json", ".gemini/settings.json", "{,.gemini/}policies/*.toml"),
    ),
    Framework(
        "codex",
        (Marker(Strength.MANIFEST, ".codex-plugin/plugin.json"), Marker(Strength.DOT_FOLDER, ".codex/")),
        {"subagent": (".codex/agents/*.toml",), "tool": (".codex/{hooks.json,rules/*}",)},
        (".codex-plugin/plugin.json", ".codex/{config.toml,config.local.toml,hooks.json}"),
    ),
    Framework(
        "opencode",
        (Marker(Strength.MANIFEST, "opencode.{json,jsonc}"), Marker(Strength.DOT_FOLDER, ".opencode/")),
        {
            "agent-skill": (".opencode/command{,s}/**/*.md",),
            "subagent": (".opencode/agent{,s}/**/*.md",),
            "tool": (".opencode/{tool,plugin}{,s}/{*,*/}",),
        },
        ("{,.opencode/}opencode.{json,jsonc}",),
    ),
    Framework("eve", (Marker(Strength.MANIFEST, _eve),)),
    Framework(
        "deepagents",
        (
            Marker(Strength.MANIFEST, _agent_json),
            Marker(Strength.CONTENT, _depends_on_deepagents),
            Marker(Strength.DOT_FOLDER, ".deepagents/"),
        ),
        {"instructions": (".deepagents/AGENTS.md",), "subagent": ("subagents/*/", ".deepagents/agents/*/")},
        ("agent.json", "tools.json", ".deepagents/.mcp.json"),
    ),
    Framework(
        "goose",
        (
            Marker(Strength.CONTENT, _recipes),
            Marker(Strength.DOT_FOLDER, ".goose/"),
            Marker(Strength.INSTRUCTION_FILE, ".goosehints"),
        ),
        {"instructions": (".goosehints",), "subagent": ("{.agents,.goose}/agents/*.md",)},
    ),
    Framework(
        "agent-skills",
        (Marker(Strength.MANIFEST, "SKILL.md"), Marker(Strength.INSTRUCTION_FILE, _only_skills)),
    ),
    Framework(
        GENERIC,
        (),
        {
            "instructions": ("AGENTS.md",),
            "tool": ("tools/{*,*/}",),
            "knowledge": ("knowledge/",),
            "artifact-definition": ("artifacts/{*,*/}",),
            "migration": ("migrations/{*,*/}",),
        },
        (".mcp.json", "hooks/hooks.json"),
    ),
)
# eve keeps these in `agent/`, and again in each subagent's folder.
EVE_COMPONENTS = {
    "instructions": ("instructions{.md,.ts,/}",),
    "agent-skill": ("skills/*.{md,ts}",),
    "subagent": ("subagents/*.ts",),
    "mcp-config": ("connections/*.ts",),
}


class Detection(NamedTuple):
    name: str
    strength: Strength
    evidence: list[str]


def detect(files: NativeFiles, root: str = "") -> list[Detection]:
    """Every framework with a marker here, the likeliest first."""
    detections = []
    for framework in FRAMEWORKS:
        found = [
            (strength, path)
            for strength, finder in framework.markers
            for path in (find(files.tree, root, finder) if isinstance(finder, str) else finder(files, root))
        ]
        if found:
            detections.append(Detection(framework.name, max(found)[0], [path for _, path in found]))
    return sorted(detections, key=lambda detection: -detection.strength)
