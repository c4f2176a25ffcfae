"""A release or a project, as a report or a diff sees it."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import NamedTuple

from agentpack.bundle.claims import Parts
from agentpack.bundle.contents import Contents
from agentpack.bundle.lock import Lock
from agentpack.bundle.record import Record
from agentpack.core.jsondata import JsonObject, dig, pick
from agentpack.core.signer import Signer
from agentpack.core.tree import Tree
from agentpack.frameworks.grant_search import find_grants
from agentpack.frameworks.grants import Granted
from agentpack.frameworks.inventory import Inventory, parts_of, take_inventory
from agentpack.frameworks.native import NativeFiles
from agentpack.manifests.model import Manifest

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


@dataclass(eq=False)
class Snapshot:
    verdict: Verdict
    record: Record
    # The tarball's.
    digest: str | None = None
    # `None` where only the record was fetched.
    contents: Contents | None = None
    # Pinned by digest, if it came from a registry.
    reference: str | None = None
    _: KW_ONLY
    # In an installed folder: what the operator added or edited. No report may quote these files.
    local_paths: frozenset[str] = frozenset()
    # Stands for no release at all. Its record is borrowed from the other side, and must not be shown.
    is_nothing: bool = False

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


def nothing_like(first: Snapshot) -> Snapshot:
    """What a first release is compared with: the same application with no file, request or plugin."""
    facts = first.record.facts._replace(descriptor=None, plugins=(), requests=_least(first.record.facts.requests))
    record = first.record._replace(facts=facts)
    manifest = Manifest(facts.manifest.format, facts.manifest.path, application={}, requests={})
    contents = Contents(record, Lock({}), b"", Tree((), {}, _no_file), manifest, descriptor=None)
    return Snapshot(Verdict(False, "there is no earlier release"), record, contents=contents, is_nothing=True)


def _least(requests: JsonObject) -> JsonObject:
    """A manifest has to state a privacy domain. One instance for each person shares nothing, so it asks for nothing."""
    instances = requests.get("instances")
    if dig(instances, "privacyDomain") != "person":
        return {}
    return {"instances": pick(instances, "privacyDomain", "key")}


def _no_file(path: str) -> bytes:
    raise FileNotFoundError(path)
