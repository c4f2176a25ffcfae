"""What every step of one operation shares. It is made once, at the edge, and handed down."""

import os
from dataclasses import dataclass, field, replace
from typing import Any

from agentpack.core.progress import Meter, Progress

PathLike = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True, eq=False)
class Context:
    # Use HTTP for a registry that is not on loopback.
    plain_http: bool = False
    # The CA bundle that registries' certificates are held to.
    ca_file: PathLike | None = None
    progress: Progress | None = None
    # The connections and logins of `registry/host.py`.
    hosts: dict[object, Any] = field(default_factory=dict, repr=False)

    def meter(self, stage: str, total: int) -> Meter:
        return Meter(self.progress, stage, total)

    def without_progress(self) -> "Context":
        """It shares this one's connections."""
        return replace(self, progress=None)
