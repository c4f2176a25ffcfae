"""eve."""

from agentpack.core.jsondata import dig
from agentpack.frameworks.framework import Framework, Marker, Strength
from agentpack.frameworks.globs import find
from agentpack.frameworks.native import NativeFiles


def _eve(files: NativeFiles, root: str) -> list[str]:
    package = files.data(f"{root}package.json")
    instructions = find(files.tree, root, "agent/instructions{.md,.ts,/}")
    depends = any(dig(package, group, "eve") for group in ("dependencies", "devDependencies"))
    return [f"{root}package.json", *instructions] if depends and instructions else []


FRAMEWORK = Framework("eve", (Marker(Strength.MANIFEST, _eve),))
# eve keeps these in `agent/`, and again in each subagent's folder.
EVE_COMPONENTS = {
    "instructions": ("instructions{.md,.ts,/}",),
    "agent-skill": ("skills/*.{md,ts}",),
    "subagent": ("subagents/*.ts",),
    "mcp-config": ("connections/*.ts",),
}
