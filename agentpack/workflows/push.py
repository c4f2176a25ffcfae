"""`push` and `copy`: put a release and its signatures into a store."""

from functools import partial
from pathlib import Path

from agentpack.bundle.record import parse_record
from agentpack.core import limits
from agentpack.core.digests import digest_of
from agentpack.core.errors import CheckFailed, disk_errors
from agentpack.core.findings import Finding, info, warning
from agentpack.core.progress import Progress
from agentpack.core.reading import read_range
from agentpack.registry import signatures
from agentpack.registry.connect import Network
from agentpack.registry.published import look_up
from agentpack.registry.reference import parse_reference
from agentpack.registry.store import Blob
from agentpack.registry.upload import Sent, Upload, publish, tag_to_write
from agentpack.trust.envelope import claimed_statement
from agentpack.trust.signature_file import lines_about
from agentpack.workflows.local_bundle import open_bundle
from agentpack.workflows.results import PathLike, Release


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
    """Publish a bundle and its signatures. The tag defaults to the version. Only missing blobs are sent."""
    destination, local = parse_reference(reference), open_bundle(Path(bundle), progress)
    lines, stale = local.signatures()
    if stale:
        message = "a signature beside this bundle is for other content"
        raise CheckFailed.of("signature-mismatch", message, path=str(bundle), hint="sign it again")
    if not lines and not allow_unsigned:
        hint = "sign it with `agentpack sign`, or pass --allow-unsigned"
        raise CheckFailed.of("unsigned", "this bundle has no signature", path=str(bundle), hint=hint)
    version = local.record["application"]["version"]
    tag_to_write(destination, version)  # Refuses before a layout is created.
    layers = [Blob(at.digest, at.size, partial(read_range, local.path, at.offset, at.size)) for at in local.layers]
    upload = Upload(version, local.manifest, [Blob.of(local.record_bytes), *layers], lines)
    sent = publish(Network(plain_http, ca_file).open(destination, writing=True), upload, force=force, progress=progress)
    return Release(
        record=local.record,
        digest=local.digest,
        bundle=local.path,
        reference=str(destination.pinned(digest_of(local.manifest))),
        transferred=sent.size,
        findings=_notes(sent, lines),
    )


def copy(source: str, destination: str, *, force: bool, network: Network, progress: Progress | None) -> Release:
    """Every byte is held to its digest, but no trust is decided: verify at the other end."""
    target, origin = parse_reference(destination), look_up(network.open(parse_reference(source)))
    record = parse_record(origin.read_record())
    lines, size = [], 0
    for line in signatures.fetch(origin.store, origin.digest):
        if lines_about([line], origin.digest):
            lines.append(line)
            limits.SIGNATURE_BYTES.check(size := size + len(line), source)
    blobs = [origin.blob(layer) for layer in (origin.config, *origin.layers)]
    version = record["application"]["version"]
    tag_to_write(target, version)  # Refuses before a layout is created.
    upload = Upload(version, origin.manifest, blobs, lines, origin.reference)
    sent = publish(network.open(target, writing=True), upload, force=force, progress=progress)
    statement = claimed_statement(lines[0]) if lines else None
    digest = origin.tarball_digest or (statement.subjects[0] if statement else None)
    reference = str(target.pinned(origin.digest))
    return Release(
        record=record, digest=digest, reference=reference, transferred=sent.size, findings=_notes(sent, lines)
    )


def _notes(sent: Sent, lines: list[bytes]) -> tuple[Finding, ...]:
    if not lines:
        return (warning("unsigned", "no signature was published with this release"),)
    if sent.was_there and not sent.signatures:
        return (info("already-published", "this release and its signatures were there already"),)
    return ()
