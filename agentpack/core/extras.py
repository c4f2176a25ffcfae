"""The optional dependencies. A plain install has none of them."""

import importlib.metadata
import importlib.util
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from packaging.requirements import Requirement

from agentpack.core.errors import UsageError


@contextmanager
def needing_extra(extra: str, purpose: str) -> Iterator[None]:
    """Put the imports of that extra's packages in the block."""
    try:
        yield
    except ImportError:
        raise UsageError.of("extra-missing", f"{purpose} needs agentpack[{extra}]", hint=_hint(extra)) from None


def _hint(extra: str) -> str:
    # The extra's own packages: asking an index for `agentpack[extra]` would fetch whatever has that name there.
    requirements = " ".join(f'"{requirement}"' for requirement in _requirements(extra))
    if not requirements:
        return f'run `{_installer()} ".[{extra}]"` in the folder of agentpack\'s source'
    return f"run `{_installer()} {requirements}`"


def _installer() -> str:

    if importlib.util.find_spec("pip") is not None:
        return f'"{sys.executable}" -m pip install'
    if shutil.which("uv"):
        return f'uv pip install --python "{sys.executable}"'
    return f'pip --python "{sys.executable}" install'


def _requirements(extra: str) -> list[str]:

    try:
        declared = importlib.metadata.requires("agentpack") or []
    except importlib.metadata.PackageNotFoundError:
        return []
    requirements = []
    for requirement in map(Requirement, declared):
        if requirement.marker is not None and requirement.marker.evaluate({"extra": extra}):
            requirement.marker = None
            requirements.append(str(requirement))
    return requirements
