"""Turn an AI-agent project into a signed release, and verify what you download.

The names in `__all__` are the whole public API. Every submodule is internal and may change.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agentpack.authority.changes import Change
    from agentpack.authority.diff import Diff
    from agentpack.core.errors import AgentpackError, CheckFailed, StorageError, UsageError
    from agentpack.core.findings import Finding
    from agentpack.core.results import Release
    from agentpack.core.signer import Signer
    from agentpack.packages.results import Installation, Package, Part, Placed
    from agentpack.workflows.build import build
    from agentpack.workflows.diff import diff
    from agentpack.workflows.packages import add, install, list_packages, remove, update
    from agentpack.workflows.pull import pull
    from agentpack.workflows.push import push
    from agentpack.workflows.sign import sign
    from agentpack.workflows.unpack import unpack
    from agentpack.workflows.verify import verify

from agentpack.core.about import VERSION as __version__

__all__ = [
    "AgentpackError",
    "Change",
    "CheckFailed",
    "Diff",
    "Finding",
    "Installation",
    "Package",
    "Part",
    "Placed",
    "Release",
    "Signer",
    "StorageError",
    "UsageError",
    "__version__",
    "add",
    "build",
    "diff",
    "install",
    "list_packages",
    "pull",
    "push",
    "remove",
    "sign",
    "unpack",
    "update",
    "verify",
]

# Imported at first use, so that the command line starts quickly.
_MODULES = {
    **dict.fromkeys(("AgentpackError", "CheckFailed", "StorageError", "UsageError"), "core.errors"),
    **{verb: f"workflows.{verb}" for verb in ("build", "diff", "pull", "push", "sign", "unpack", "verify")},
    **dict.fromkeys(("add", "install", "list_packages", "remove", "update"), "workflows.packages"),
    **dict.fromkeys(("Installation", "Package", "Part", "Placed"), "packages.results"),
    "Change": "authority.changes",
    "Diff": "authority.diff",
    "Finding": "core.findings",
    "Release": "core.results",
    "Signer": "core.signer",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'agentpack' has no attribute {name!r}")
        return getattr(importlib.import_module(f"agentpack.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
