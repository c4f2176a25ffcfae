"""Deep Agents."""

import re

from agentpack.frameworks.framework import Framework, Marker, Strength
from agentpack.frameworks.globs import find
from agentpack.frameworks.native import NativeFiles


def _agent_json(files: NativeFiles, root: str) -> list[str]:
    both = find(files.tree, root, "{agent.json,AGENTS.md}")
    return both if len(both) == 2 else []


def _depends_on_deepagents(files: NativeFiles, root: str) -> list[str]:
    manifests = find(files.tree, root, "{pyproject.toml,requirements*.txt,package.json}")
    wanted = r"""(?m)(?:^|["'])deepagents(?:-cli)?(?:\s*[\[<>=~!;@]|["']\s*[:,\]]|\s*$)"""
    return [path for path in manifests if re.search(wanted, files.text(path))]


FRAMEWORK = Framework(
    "deepagents",
    (
        Marker(Strength.MANIFEST, _agent_json),
        Marker(Strength.CONTENT, _depends_on_deepagents),
        Marker(Strength.DOT_FOLDER, ".deepagents/"),
    ),
    {"instructions": (".deepagents/AGENTS.md",), "subagent": ("subagents/*/", ".deepagents/agents/*/")},
    ("agent.json", "tools.json", ".deepagents/.mcp.json"),
)
