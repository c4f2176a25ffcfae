"""`push`: put a release and its signatures into a store."""

from functools import partial
from pathlib import Path

from agentpack.core.context import Context, PathLike
from agentpack.core.digests import digest_of
from agentpack.core.errors import CheckFailed, disk_errors
from agentpack.core.progress import Progress
from agentpack.core.reading import read_range
from agentpack.core.results import Release
from agentpack.registry.connect import open_store
from agentpack.registry.reference import Reference, parse_reference
from agentpack.registry.store import Blob
from agentpack.registry.upload import Upload, publish, tag_to_write
from agentpack.sources.local_bundle import LocalBundle, open_bundle


@disk_errors()
def push(
    bundle: PathLike,
    reference: str,
    *,
    force: bool = False,
    allow_unsigned: bool = False,
    plain_http: bool = False,
    ca_file: PathLike | None = None,
    progress: Progress | None = None,
) -> Release:
    """Publish a bundle and its signatures. Only the blobs that the registry lacks are sent.

    Args:
        bundle: A tarball from `build`, with its signatures beside it.
        reference: `host/repository[:tag]` or `oci-layout:DIR[:tag]`. The tag defaults to the version.
        force: Replace a version that is published with other content.
        allow_unsigned: Push although there is no signature.
        plain_http: Use HTTP for a registry that is not on loopback.
        ca_file: The CA bundle to hold the registry's certificate to.
        progress: Called with a stage's name, the bytes done and the bytes in all, possibly from another thread.

    Raises:
        CheckFailed: The bundle is not intact or not signed, or its version is taken.
        UsageError: There is no such tarball, or the reference cannot be used.
        StorageError: The registry or the disk failed. Calling it again finishes the push.
    """
    context = Context(plain_http=plain_http, ca_file=ca_file, progress=progress)
    destination = parse_reference(reference)
    local = open_bundle(Path(bundle), context)
    return push_bundle(local, destination, context, force=force, allow_unsigned=allow_unsigned)


def push_bundle(
    local: LocalBundle, destination: Reference, context: Context, *, force: bool, allow_unsigned: bool = False
) -> Release:
    lines, stale = local.signatures()
    if stale:
        message = "a signature beside this bundle is for other content"
        raise CheckFailed.of("signature-mismatch", message, path=str(local.path), hint="sign it again")
    if not lines and not allow_unsigned:
        hint = "sign it with `agentpack sign`, or pass --allow-unsigned"
        raise CheckFailed.of("unsigned", "this bundle has no signature", path=str(local.path), hint=hint)
    version = local.record.facts.application.version
    tag_to_write(destination, version)  # Refuses before a layout is created.
    layers = [Blob(at.digest, at.size, partial(read_range, local.path, at.offset, at.size)) for at in local.layers]
    upload = Upload(version, local.manifest, [Blob.of(local.record.content), *layers], lines)
    sent = publish(open_store(destination, context, writing=True), upload, force=force, context=context)
    return Release(
        record=local.record.to_json(),
        digest=local.digest,
        bundle=local.path,
        reference=str(destination.pinned(digest_of(local.manifest))),
        transferred=sent.size,
        findings=sent.findings,
    )
