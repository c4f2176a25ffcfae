"""Signatures as referrers of a release's manifest."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from agentpack.bundle.oci import MANIFEST_TYPE, describe
from agentpack.core import limits
from agentpack.core.digests import digest_of, is_digest
from agentpack.core.errors import AgentpackError, CheckFailed, StorageError
from agentpack.core.jsondata import JsonObject, canonical, dig, objects_in, parse_object
from agentpack.registry.parallel import together
from agentpack.registry.store import Blob, Missing, Store, readable_manifest
from agentpack.trust.envelope import BUNDLE_TYPE, PREDICATE_TYPE, parse_envelope

_EMPTY_TYPE, _EMPTY = "application/vnd.oci.empty.v1+json", b"{}"
_PREDICATE_ANNOTATION = "dev.sigstore.bundle.predicateType"
_ANNOTATIONS = {"dev.sigstore.bundle.content": "dsse-envelope", _PREDICATE_ANNOTATION: PREDICATE_TYPE}
# Stands for a signature that is listed but cannot be had whole, so that it counts as corrupt and not as absent.
_DAMAGED = b"{}"
# Past this, the registry is failing rather than holding junk.
_MOST_FAILURES = 8


class Attachment:
    """Adds signatures to a release in two steps, of which the first may run while the release is being uploaded."""

    def __init__(self, store: Store, manifest: bytes, lines: Sequence[bytes]) -> None:
        self._store = store
        self._subject = describe(MANIFEST_TYPE, manifest)
        self._lines = list(dict.fromkeys(lines))
        self._unwritten: list[tuple[JsonObject, bytes]] = []
        # How many were not there, or not whole.
        self.added = 0

    def begin(self) -> None:
        if not self._lines:
            return
        entries, sent = together(lambda: self._store.referrers(self._subject["digest"]), self._send_blobs)
        listed = {str(entry.get("digest")) for entry in entries}
        for line in self._lines:
            content = _referrer_manifest(self._subject, line)
            entry = describe(MANIFEST_TYPE, content) | {"artifactType": BUNDLE_TYPE, "annotations": _ANNOTATIONS}
            # A list proves nothing: garbage collection removes a signature and leaves its entry.
            if entry["digest"] not in listed or sent & {line, _EMPTY} or not self._has_manifest(entry["digest"]):
                self._unwritten.append((entry, content))
        self.added = len(self._unwritten)
        if self._store.is_slow_to_list_referrers():
            # Some registries refuse a referrer before its subject. `finish` then tries again.
            with suppress(StorageError):
                self.finish()

    def finish(self) -> None:
        """Once the release's manifest is there."""
        if self._unwritten:
            self._store.put_referrers(self._subject["digest"], self._unwritten)
            self._unwritten = []

    def _send_blobs(self) -> set[bytes]:
        """Returns those that the store lacked."""
        lines, empty = together(lambda: self._send(self._lines), lambda: self._send([_EMPTY]))
        return lines | empty

    def _send(self, contents: list[bytes]) -> set[bytes]:
        lacking = [content for content in contents if not self._store.has_blob(digest_of(content))]
        for content in lacking:
            self._store.put_blob(Blob.of(content))
        return set(lacking)

    def _has_manifest(self, digest: str) -> bool:
        try:
            return readable_manifest(self._store, digest) is not None
        except CheckFailed:
            return False


def attach(store: Store, manifest: bytes, lines: Sequence[bytes]) -> None:
    """Adds those that are not there yet to a published release."""
    attachment = Attachment(store, manifest, lines)
    attachment.begin()
    attachment.finish()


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
    is_any_gone = False
    for digest in list(digests)[: limits.REFERRERS.value]:
        try:
            if line := _signature_in(store, digest, subject):
                yield line
        except Missing:
            is_any_gone = True
        except (CheckFailed, ValueError):
            yield _DAMAGED
        except StorageError as cause:
            failures.append(cause)
            if len(failures) == _MOST_FAILURES:
                break
    if failures:
        raise failures[0]
    limits.REFERRERS.check(len(digests), str(store.reference))
    if is_any_gone:
        raise _gone(store)


def _gone(store: Store) -> Missing:
    message = "a signature is listed but is no longer there, as after a garbage collection of untagged manifests"
    hint = "have the publisher push the release again, which restores it"
    return Missing.of("signature-missing", message, path=str(store.reference), hint=hint)


def _referrer_manifest(subject: JsonObject, line: bytes) -> bytes:
    return canonical(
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


def _is_ours(manifest_or_entry: JsonObject) -> bool:
    return dig(manifest_or_entry, "annotations", _PREDICATE_ANNOTATION) in (None, PREDICATE_TYPE)


def _signature_in(store: Store, digest: str, subject: str) -> bytes | None:
    stored = store.get_manifest(digest)
    if stored is None:
        raise _gone(store)
    manifest = parse_object(stored)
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
