"""Agent Skills: a folder with a `SKILL.md`. Tools search for these at any depth."""

from agentpack.frameworks.framework import Framework, Marker, Place, Strength
from agentpack.frameworks.globs import find
from agentpack.frameworks.native import NativeFiles
from agentpack.frameworks.prompts import read_prompt


def _only_skills(files: NativeFiles, root: str) -> list[str]:
    others = find(files.tree, root, "{AGENTS.md,.mcp.json,mcp.json,agents/,commands/,hooks/,tools/,subagents/}")
    return [] if others else find(files.tree, root, "skills/*/SKILL.md")


FRAMEWORK = Framework(
    "agent-skills",
    (Marker(Strength.MANIFEST, "SKILL.md"), Marker(Strength.INSTRUCTION_FILE, _only_skills)),
    places=(Place("SKILL.md", read_prompt),),
    rank=90,
)
