"""What every step of one operation shares. It is made once, at the edge, and handed down."""

import os
from typing import Any

from agentpack.core.progress import Meter, Progress

PathLike = str | os.PathLike[str]


class Context:
    def __init__(
        self, *, plain_http: bool = False, ca_file: PathLike | None = None, progress: Progress | None = None
    ) -> None:
        # Use HTTP for a registry that is not on loopback.
        self.plain_http = plain_http
        # The CA bundle that registries' certificates are held to.
        self.ca_file = ca_file
        self.progress = progress
        # The connections and logins of `registry/host.py`.
        self.hosts: dict[object, Any] = {}

    def meter(self, stage: str, total: int) -> Meter:
        return Meter(self.progress, stage, total)

    def without_progress(self) -> "Context":
        """It shares this one's connections."""
        quiet = Context(plain_http=self.plain_http, ca_file=self.ca_file)
        quiet.hosts = self.hosts
        return quiet
