"""What a registry and a layout on disk have in common."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from agentpack.core.digests import digest_of, spell
from agentpack.core.errors import CheckFailed, StorageError
from agentpack.core.jsondata import JsonObject
from agentpack.registry.reference import Reference

INDEX_TYPE = "application/vnd.oci.image.index.v1+json"


@dataclass(frozen=True)
class Blob:
    digest: str
    size: int
    # Called again for each attempt to send it.
    source: Callable[[], Iterable[bytes]]

    @classmethod
    def of(cls, content: bytes) -> "Blob":
        return cls(digest_of(content), len(content), lambda: [content])

    def __iter__(self) -> Iterator[bytes]:
        """Holds the last chunk back until the digest is right, because some registries never check it."""
        hasher, left, held = hashlib.sha256(), self.size, b""
        for chunk in self.source():
            left -= len(chunk)
            if left < 0:
                break
            if held:
                yield held
            hasher.update(held := chunk)
        if left or spell(hasher) != self.digest:
            raise digest_mismatch(self.digest)
        yield held


class Store(Protocol):
    """One repository."""

    reference: Reference

    def get_manifest(self, tag_or_digest: str) -> bytes | None:
        """The exact bytes, checked against the digest where one is known. `None` if there is none."""

    def put_manifest(self, content: bytes) -> None:
        """Under its digest alone."""

    def set_tag(self, tag: str, content: bytes, *, may_move: bool) -> bool:
        """Points `tag` at this manifest. Returns `False`, and leaves it, if it names another and may not move."""

    def has_blob(self, digest: str) -> bool: ...

    def put_blob(self, blob: Blob, origin: Reference | None = None) -> bool:
        """Returns `False` if the store took it from `origin` by itself, so that nothing was sent."""

    def read_blob(self, digest: str, size: int, offset: int = 0) -> Iterator[bytes]:
        """Unchecked, but never much more than `size`."""

    def tags(self) -> list[str]: ...

    def referrers(self, subject: str) -> list[JsonObject]:
        """Descriptors that anyone with write access may have put there."""

    def is_slow_to_list_referrers(self) -> bool:
        """Whether `put_referrers` must wait for other writers. It is known once `referrers` was called."""

    def put_referrers(self, subject: str, referrers: list[tuple[JsonObject, bytes]]) -> None:
        """Each is a descriptor and its manifest."""


class Missing(CheckFailed):
    """The store lists something that it does not have."""


class Withheld(StorageError):
    """The store has a manifest, and a rule of its own keeps it from being read."""


def readable_manifest(store: Store, tag_or_digest: str) -> bytes | None:
    """For a writer. Harbor can withhold a manifest until it is signed, and writing one again does no harm."""
    try:
        return store.get_manifest(tag_or_digest)
    except Withheld:
        return None


def fallback_tag(subject: str) -> str:
    """The tag of the index that lists a manifest's referrers where there is no API for that."""
    return subject.replace(":", "-")


def digest_mismatch(digest: str) -> CheckFailed:
    message = f"the bytes of {digest} do not have that digest, so they were changed or damaged"
    return CheckFailed.of("digest-mismatch", message, hint="try again; if it stays so, tell whoever runs the registry")


def blob_missing(reference: Reference, digest: str) -> Missing:
    hint = "have the publisher push the release again"
    return Missing.of("blob-missing", f"{digest} is not there", path=str(reference), hint=hint)
