"""Goose."""

from agentpack.frameworks.framework import Framework, Marker, Strength
from agentpack.frameworks.native import NativeFiles


def _recipes(files: NativeFiles, root: str) -> list[str]:
    return files.recipes(root)[0]


FRAMEWORK = Framework(
    "goose",
    (
        Marker(Strength.CONTENT, _recipes),
        Marker(Strength.DOT_FOLDER, ".goose/"),
        Marker(Strength.INSTRUCTION_FILE, ".goosehints"),
    ),
    {"instructions": (".goosehints",), "subagent": ("{.agents,.goose}/agents/*.md",)},
)
