"""A release or a project, as a report or a diff sees it."""

from functools import cached_property
from typing import NamedTuple

from agentpack.bundle.claims import Parts
from agentpack.bundle.contents import Contents
from agentpack.bundle.record import Record
from agentpack.core.signer import Signer
from agentpack.frameworks.finding import find_grants
from agentpack.frameworks.grants import Granted
from agentpack.frameworks.inventory import Inventory, parts_of, take_inventory
from agentpack.frameworks.native import NativeFiles

# What stands in for anything that a file in `local_paths` says.
NOT_SHOWN = "this file is the operator's own, so it is not shown"


class Verdict(NamedTuple):
    verified: bool
    # Why not.
    reason: str = ""
    signers: tuple[Signer, ...] = ()
    approvers: tuple[Signer, ...] = ()
    # It was not verified, because a lock or a signed record pins its digest, and `reason` says which.
    is_pinned: bool = False


class Snapshot:
    def __init__(
        self,
        verdict: Verdict,
        record: Record,
        digest: str | None = None,
        contents: Contents | None = None,
        reference: str | None = None,
        *,
        local_paths: frozenset[str] = frozenset(),
        is_nothing: bool = False,
    ) -> None:
        self.verdict = verdict
        self.record = record
        # The tarball's.
        self.digest = digest
        # `None` where only the record was fetched.
        self.contents = contents
        # Pinned by digest, if it came from a registry.
        self.reference = reference
        # In an installed folder: what the operator added or edited. No report may quote these files.
        self.local_paths = local_paths
        # Stands for no release at all. Its record is borrowed from the other side, and must not be shown.
        self.is_nothing = is_nothing

    @cached_property
    def inventory(self) -> Inventory | None:
        if self.contents is None:
            return None
        return take_inventory(NativeFiles(self.contents.tree), self.contents.manifest)

    @cached_property
    def granted(self) -> Granted | None:
        if self.inventory is None:
            return None
        return find_grants(self.inventory.files)

    @cached_property
    def parts(self) -> Parts:
        """As found in the files. Without the files there is only the signer's list, and a report must say so."""
        if self.contents is None or self.inventory is None:
            return self.record.claims.parts
        return parts_of(self.inventory, self.contents.lock)
