"""The agent frameworks, and which of them a folder is laid out for."""

from importlib import import_module
from pkgutil import iter_modules
from typing import NamedTuple

from agentpack.frameworks import tools
from agentpack.frameworks.framework import Framework, Strength
from agentpack.frameworks.globs import find
from agentpack.frameworks.native import NativeFiles


def _load_frameworks() -> tuple[Framework, ...]:
    modules = [import_module(f"{tools.__name__}.{module.name}") for module in iter_modules(tools.__path__)]
    frameworks: list[Framework] = [module.FRAMEWORK for module in modules]
    return tuple(sorted(frameworks, key=lambda framework: (framework.rank, framework.name)))


FRAMEWORKS = _load_frameworks()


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
