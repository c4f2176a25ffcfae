"""Opens the store that a reference names."""

import os
from dataclasses import dataclass
from pathlib import Path

from agentpack.registry.layout import LayoutStore
from agentpack.registry.reference import Reference
from agentpack.registry.store import Store


@dataclass(frozen=True)
class Network:
    """How to reach registries."""

    plain_http: bool = False
    ca_file: str | os.PathLike[str] | None = None

    @property
    def ca_path(self) -> Path | None:
        return None if self.ca_file is None else Path(self.ca_file)

    def open(self, reference: Reference, *, writing: bool = False) -> Store:
        if reference.host is None:
            return LayoutStore(reference, writing=writing)
        # Importing oras takes a quarter of a second.
        from agentpack.registry.remote import RemoteStore

        return RemoteStore(reference, writing=writing, plain_http=self.plain_http, ca_file=self.ca_path)
