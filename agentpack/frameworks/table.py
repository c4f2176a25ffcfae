"""The agent frameworks, and which of them a folder is laid out for."""

from typing import NamedTuple

from agentpack.frameworks.framework import Strength
from agentpack.frameworks.globs import find
from agentpack.frameworks.native import NativeFiles
from agentpack.frameworks.tools import (
    agent_plugins,
    agent_skills,
    claude_code,
    codex,
    copilot,
    cursor,
    deepagents,
    eve,
    gemini_cli,
    generic,
    goose,
    opencode,
)

# Where markers are equally strong and cover as many files, the earlier one wins.
FRAMEWORKS = (
    agent_plugins.FRAMEWORK,
    claude_code.FRAMEWORK,
    gemini_cli.FRAMEWORK,
    codex.FRAMEWORK,
    opencode.FRAMEWORK,
    eve.FRAMEWORK,
    deepagents.FRAMEWORK,
    goose.FRAMEWORK,
    copilot.FRAMEWORK,
    cursor.FRAMEWORK,
    agent_skills.FRAMEWORK,
    generic.FRAMEWORK,
)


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
    return sorted(detections, key=lambda detection: (-detection.strength, -_file_count(files, detection.evidence)))


def _file_count(files: NativeFiles, evidence: list[str]) -> int:
    """A folder counts as the files in it."""
    return len({path for marker in evidence for path in files.tree.under(marker) or [marker]})
