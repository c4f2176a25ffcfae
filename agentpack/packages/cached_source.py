"""A release by its manifest digest, as a `Source`: from the cache, and from its registry only for what is lacking."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from functools import cached_property
from pathlib import Path

from agentpack.bundle.oci import Layer
from agentpack.bundle.reader import Tarball
from agentpack.bundle.record import parse_record
from agentpack.bundle.sinks import Sink
from agentpack.bundle.stream import ByteStream, PinnedFile
from agentpack.core.context import Context
from agentpack.core.digests import digest_of
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import info
from agentpack.core.reading import digest_chunks
from agentpack.registry import signatures
from agentpack.registry.cache import Cache, not_cached
from agentpack.registry.connect import open_store
from agentpack.registry.download import download
from agentpack.registry.published import Published, listed_blobs, look_up
from agentpack.registry.reference import Reference
from agentpack.registry.store import Store, digest_mismatch
from agentpack.sources.opening import merge_signatures
from agentpack.trust.policy import Policy
from agentpack.trust.verification import Intact, Listing, Reader, SignedRecord, check_signatures, check_signed_record

# Refusals that no other signature could lift.
_NOT_ABOUT_SIGNATURES = {"release-revoked", "policy-refused", "other-application", "tag-mismatch", "no-trusted-key"}


class CachedSource:
    """`wanted` has the manifest's digest, and the tag that led to it. A download lasts until `cleanup` closes."""

    bundle: Path | None = None

    def __init__(self, wanted: Reference, cache: Cache, context: Context, cleanup: ExitStack, *, offline: bool) -> None:
        assert wanted.digest is not None
        self.name = str(wanted)
        self._wanted, self._digest = wanted, wanted.digest
        self._cache, self._context, self._cleanup = cache, context, cleanup
        self._may_ask = not offline or wanted.host is None
        self._cached_lines: list[bytes] = []
        self._manifest = cache.manifest(self._digest) or self._fetch_manifest()
        self._config, self._layers = listed_blobs(self._manifest, wanted)
        self._listing = Listing(self._digest, self._config.digest, wanted.tag)
        self.reference: str | None = str(wanted.pinned(self._digest))
        self.listing: Listing | None = self._listing

    @property
    def asks_for_signatures(self) -> bool:
        return not self._cached_lines

    def choose_signatures(self, policy: Policy, *, wants_approval: bool) -> None:
        """Takes the cached signatures unless the registry's could do better. This decides only where to look.

        It comes before any file is read, because a sink can be filled only once.
        """
        lines = self._cache.signatures(self._digest)
        if not lines:
            return
        try:
            signed = self._check_signers(lines, policy)
        except CheckFailed as refusal:
            is_final = any(finding.code in _NOT_ABOUT_SIGNATURES for finding in refusal.findings)
            if is_final:
                raise
            if self._may_ask:
                return
            message = "only the cached signatures were checked, and they may be damaged or out of date"
            note = info("not-cached", message, path=self.name, hint="run the command once without --offline")
            raise CheckFailed(*refusal.findings, note) from None
        may_be_approved_since = wants_approval and not signed.approvals and self._may_ask
        if not may_be_approved_since:
            self._cached_lines = lines

    def check_signers(self, policy: Policy) -> None:
        """Raises `CheckFailed` for what the signatures alone can refuse. It downloads no layer."""
        self.choose_signatures(policy, wants_approval=False)
        self._check_signers(self.signatures(), policy)

    def keep_signatures(self, release: Intact) -> None:
        """With the earlier ones, which another project's policy may depend on."""
        lines = merge_signatures(release.signatures, self._cache.signatures(self._digest), release)
        self._cache.keep_signatures(self._digest, lines)

    def signatures(self) -> Iterable[bytes]:
        if self._cached_lines:
            return self._cached_lines
        return signatures.fetch(self._store("this release's signatures"), self._digest)

    def reader(self, sink: Sink) -> AbstractContextManager[Reader]:
        return closing(Tarball(self._file, sink, self.name))

    @cached_property
    def _file(self) -> PinnedFile:
        entry = self._cache.path("tarballs", self._digest)
        with suppress(OSError, CheckFailed):
            return self._held_to_manifest(entry)
        published = Published(self._store("this release"), self._wanted, self._manifest, self._config, self._layers)

        def fetch(staging: Path) -> Path:
            return download(published, staging, (), self._context)[0]

        return self._held_to_manifest(self._cache.fill(entry, fetch, self._cleanup))

    def _held_to_manifest(self, path: Path) -> PinnedFile:
        file = PinnedFile(path, self._context)
        if not _consists_of(file, self._layers):
            raise digest_mismatch(self._digest)
        return file

    def _check_signers(self, lines: Iterable[bytes], policy: Policy) -> SignedRecord:
        found = check_signatures(lines, policy, self.name, self._listing)
        records = [item.statement.predicate for item in found.publishers]
        listed = next((record for record in records if digest_of(record) == self._config.digest), None)
        if listed is None:
            raise CheckFailed.of("record-mismatch", "the release record is not the one that was signed", path=self.name)
        return check_signed_record(self.name, parse_record(listed), found, policy, self._listing)

    def _fetch_manifest(self) -> bytes:
        manifest = look_up(self._store("this release")).manifest
        self._cache.keep_manifest(manifest)
        return manifest

    def _store(self, needed: str) -> Store:
        if not self._may_ask:
            raise not_cached(needed, self.name)
        return open_store(self._wanted, self._context)


def _consists_of(file: PinnedFile, layers: Sequence[Layer]) -> bool:
    if file.size != sum(layer.size for layer in layers):
        return False
    if len(layers) == 1:
        return file.digest == layers[0].digest
    stream = ByteStream(file.chunks(), str(file.path))
    return all(digest_chunks(stream.chunks(layer.size)) == layer.digest for layer in layers)
