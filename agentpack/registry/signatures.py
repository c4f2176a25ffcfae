"""Signatures as referrers of a release's manifest."""

from collections.abc import Iterator, Sequence

from agentpack.bundle.oci import MANIFEST_TYPE, describe
from agentpack.core import limits
from agentpack.core.digests import digest_of, is_digest
from agentpack.core.errors import AgentpackError, CheckFailed, StorageError
from agentpack.core.jsondata import JsonObject, canonical, dig, objects_in, parse_object
from agentpack.registry.store import Blob, Store
from agentpack.trust.envelope import BUNDLE_TYPE, PREDICATE_TYPE, parse_envelope

_EMPTY_TYPE, _EMPTY = "application/vnd.oci.empty.v1+json", b"{}"
_PREDICATE_ANNOTATION = "dev.sigstore.bundle.predicateType"
_ANNOTATIONS = {"dev.sigstore.bundle.content": "dsse-envelope", _PREDICATE_ANNOTATION: PREDICATE_TYPE}
# Stands for a signature that is listed but cannot be had whole, so that it counts as corrupt and not as absent.
_DAMAGED = b"{}"
# Past this, the registry is failing rather than holding junk.
_MOST_FAILURES = 8


def attach(store: Store, manifest: bytes, lines: Sequence[bytes]) -> int:
    """Adds those that are not there yet, and returns how many."""
    subject = describe(MANIFEST_TYPE, manifest)
    listed = {str(entry.get("digest")) for entry in store.referrers(subject["digest"])} if lines else set()
    referrers = []
    for line in dict.fromkeys(lines):
        content = canonical(
            {
                "schemaVersion": 2,
                "mediaType": MANIFEST_TYPE,
                "artifactType": BUNDLE_TYPE,
                "config": describe(_EMPTY_TYPE, _EMPTY),
                "layers": [describe(BUNDLE_TYPE, line)],
                "subject": subject,
                "annotations": _ANNOTATIONS,
            }
        )
        if digest_of(content) not in listed:
            for blob in (Blob.of(_EMPTY), Blob.of(line)):
                if not store.has_blob(blob.digest):
                    store.put_blob(blob)
            entry = describe(MANIFEST_TYPE, content) | {"artifactType": BUNDLE_TYPE, "annotations": _ANNOTATIONS}
            referrers.append((entry, content))
    if referrers:
        store.put_referrers(subject["digest"], referrers)
    return len(referrers)


def fetch(store: Store, subject: str) -> Iterator[bytes]:
    """Each signature that claims to be agentpack's, one at a time. Raises last for those that could not be fetched."""
    # Some tools list a referrer under its config's type.
    digests = {
        entry["digest"]: None
        for entry in store.referrers(subject)
        if is_digest(entry.get("digest"))
        and entry.get("artifactType") in (None, BUNDLE_TYPE, _EMPTY_TYPE)
        and _is_ours(entry)
    }
    failures: list[AgentpackError] = []
    for digest in list(digests)[: limits.REFERRERS.value]:
        try:
            if line := _signature_in(store, digest, subject):
                yield line
        except (CheckFailed, ValueError):
            yield _DAMAGED
        except StorageError as cause:
            failures.append(cause)
            if len(failures) == _MOST_FAILURES:
                break
    if failures:
        raise failures[0]
    limits.REFERRERS.check(len(digests), str(store.reference))


def _is_ours(manifest_or_entry: JsonObject) -> bool:
    return dig(manifest_or_entry, "annotations", _PREDICATE_ANNOTATION) in (None, PREDICATE_TYPE)


def _signature_in(store: Store, digest: str, subject: str) -> bytes | None:
    manifest = parse_object(store.get_manifest(digest) or b"{}")
    layer = next((layer for layer in objects_in(manifest.get("layers")) if layer.get("mediaType") == BUNDLE_TYPE), None)
    if layer is None or dig(manifest, "subject", "digest") != subject or not _is_ours(manifest):
        return None
    blob, size = layer.get("digest"), layer.get("size")
    # A signature is its record in base64, and a little more.
    if not is_digest(blob) or not isinstance(size, int) or size > limits.RECORD_BYTES.value * 1.4:
        raise ValueError
    content = b"".join(Blob(blob, size, lambda: store.read_blob(blob, size))).strip()
    if b"\n" in content or b"\r" in content:
        parse_envelope(content)
        content = canonical(parse_object(content))
    return content or _DAMAGED
