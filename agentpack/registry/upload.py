"""Publishes a release: the blobs and the manifest by digest, beside them the signatures, and the tag last.

Stopped at any point, that leaves the tag on the old release or on the whole new one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from agentpack.core.context import Context
from agentpack.core.digests import digest_of
from agentpack.core.errors import CheckFailed, UsageError
from agentpack.core.findings import Finding, info, warning
from agentpack.core.versions import tag_for, tag_misnames, tag_names
from agentpack.registry import signatures
from agentpack.registry.parallel import UPLOADS_AT_ONCE, Transfers, together
from agentpack.registry.reference import Reference
from agentpack.registry.store import Blob, Store, readable_manifest


@dataclass(frozen=True)
class Upload:
    version: str
    manifest: bytes
    blobs: Sequence[Blob]
    signatures: Sequence[bytes]
    # Where the blobs are already, if that is a registry.
    origin: Reference | None = None


@dataclass(frozen=True)
class Sent:
    size: int
    signatures: int
    was_there: bool
    is_signed: bool

    @property
    def findings(self) -> tuple[Finding, ...]:
        if not self.is_signed:
            return (warning("unsigned", "no signature was published with this release"),)
        if self.was_there and not self.signatures:
            return (info("already-published", "this release and its signatures were there already"),)
        return ()


def tag_to_write(reference: Reference, version: str) -> str | None:
    if reference.tag is not None and tag_misnames(reference.tag, version):
        message = f"the tag {reference.tag} is a version, but this release is {version}, so it would never verify"
        raise CheckFailed.of("tag-mismatch", message, hint="leave the tag out, or use a name such as latest")
    if reference.tag or reference.digest:
        return reference.tag
    return tag_for(version)


def publish(store: Store, upload: Upload, *, force: bool, context: Context) -> Sent:
    digest, tag = digest_of(upload.manifest), tag_to_write(store.reference, upload.version)
    if store.reference.digest not in (None, digest):
        raise UsageError.of("reference-invalid", f"this release's digest is {digest}", path=str(store.reference))

    is_version = tag is not None and tag_names(tag, upload.version)
    may_move = force or not is_version
    # `set_tag` looks again once the signatures are there, and never moves a version that it cannot read.
    current = readable_manifest(store, tag) if tag else None
    if current not in (None, upload.manifest) and not may_move:
        raise _version_exists(store.reference, upload.version)

    attachment = signatures.Attachment(store, upload.manifest, upload.signatures)

    def send_release() -> tuple[int, bool]:
        size, was_there = together(
            lambda: _send_blobs(store, upload, context),
            lambda: current == upload.manifest or readable_manifest(store, digest) is not None,
        )
        if not was_there:
            store.put_manifest(upload.manifest)
        return size, was_there

    size, was_there = together(send_release, attachment.begin)[0]
    attachment.finish()
    # Someone else may have published this version during the upload.
    if tag and not store.set_tag(tag, upload.manifest, may_move=may_move):
        raise _version_exists(store.reference, upload.version)
    is_new_tag = tag is not None and current != upload.manifest
    return Sent(size, attachment.added, was_there and not is_new_tag, is_signed=bool(upload.signatures))


def _version_exists(reference: Reference, version: str) -> CheckFailed:
    message = f"version {version} is already published with other content"
    hint = "raise the version, or pass --force to replace it"
    return CheckFailed.of("version-exists", message, path=str(reference), hint=hint)


def _send_blobs(store: Store, upload: Upload, context: Context) -> int:
    transfers = Transfers(context.meter("Pushing", sum(blob.size for blob in upload.blobs)), UPLOADS_AT_ONCE)

    def send(blob: Blob) -> int:
        watched = Blob(blob.digest, blob.size, lambda: transfers.watched(blob.source()))
        if not store.has_blob(blob.digest) and store.put_blob(watched, upload.origin):
            return blob.size
        transfers.skip(blob.size)
        return 0

    return transfers.run(send, {blob.digest: blob for blob in upload.blobs}.values())
