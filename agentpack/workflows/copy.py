"""`copy`: a release and its signatures from one store to another."""

from agentpack.bundle.record import parse_record
from agentpack.core import limits
from agentpack.core.context import Context
from agentpack.core.findings import Finding, warning
from agentpack.core.results import Release
from agentpack.registry import signatures
from agentpack.registry.connect import open_store
from agentpack.registry.published import Published
from agentpack.registry.reference import parse_reference
from agentpack.registry.store import Missing
from agentpack.registry.upload import Upload, publish, tag_to_write
from agentpack.sources.source import find_published
from agentpack.trust.envelope import claimed_statement
from agentpack.trust.signature_file import lines_about


def copy(source: str, destination: str, context: Context, *, force: bool) -> Release:
    """Moves blobs, each held to its digest. It opens no release and decides no trust: verify at the other end."""
    target = parse_reference(destination)
    origin = find_published(source, context)
    record = parse_record(origin.read_record())
    lines, left_behind = _signatures_about(origin)
    version = record.facts.application.version
    tag_to_write(target, version)  # Refuses before a layout is created.
    blobs = [origin.blob(layer) for layer in (origin.config, *origin.layers)]
    upload = Upload(version, origin.manifest, blobs, lines, origin.reference)
    sent = publish(open_store(target, context, writing=True), upload, force=force, context=context)
    return Release(
        record=record.to_json(),
        digest=origin.tarball_digest or _claimed_digest(lines),
        reference=str(target.pinned(origin.digest)),
        transferred=sent.size,
        findings=(*left_behind, *sent.findings),
    )


def _signatures_about(origin: Published) -> tuple[list[bytes], list[Finding]]:
    lines = []
    size = 0
    try:
        for line in signatures.fetch(origin.store, origin.digest):
            if lines_about([line], origin.digest):
                size += len(line)
                limits.SIGNATURE_BYTES.check(size, str(origin.reference))
                lines.append(line)
    except Missing:
        if not lines:
            raise  # The copy would look as if nobody had ever signed it.
        message = "a signature is listed but is no longer there, so the copy lacks it"
        return lines, [warning("signature-missing", message, path=str(origin.reference))]
    return lines, []


def _claimed_digest(lines: list[bytes]) -> str | None:
    statements = filter(None, map(claimed_statement, lines))
    return next((statement.subjects[0] for statement in statements), None)
