"""A release or a project, as a report or a diff sees it."""

from dataclasses import dataclass
from functools import cached_property

from agentpack.bundle.contents import Contents
from agentpack.core.jsondata import JsonObject
from agentpack.frameworks.inventory import Inventory, take_inventory, with_inventory
from agentpack.frameworks.native import NativeFiles


@dataclass(frozen=True)
class Signer:
    """A trusted key that signed a release: its name in the policy (or its file), and its fingerprint."""

    name: str
    fingerprint: str


@dataclass(frozen=True)
class Verdict:
    verified: bool
    # Why not.
    reason: str = ""
    signers: tuple[Signer, ...] = ()


@dataclass(frozen=True)
class Snapshot:
    verdict: Verdict
    record: JsonObject
    # The tarball's.
    digest: str | None = None
    # `None` where only the record was fetched.
    contents: Contents | None = None
    # Pinned by digest, if it came from a registry.
    reference: str | None = None

    @cached_property
    def inventory(self) -> Inventory | None:
        if self.contents is None:
            return None
        return take_inventory(NativeFiles(self.contents.tree), self.contents.manifest)

    @cached_property
    def facts(self) -> JsonObject:
        """The record, with components and models as found in the files, so that a signer can leave none out."""
        if self.contents is None or self.inventory is None:
            return self.record
        return with_inventory(self.record, self.contents.lock, self.inventory)
