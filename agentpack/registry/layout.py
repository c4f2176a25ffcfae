"""An OCI image layout on disk. Blobs are written whole or not at all, and the index changes under a lock."""

from collections.abc import Iterator
from pathlib import Path

from agentpack.bundle.oci import MANIFEST_TYPE, describe
from agentpack.core import limits
from agentpack.core.about import TEMP_PREFIX
from agentpack.core.atomic import folder_lock, replacing, write_atomically
from agentpack.core.digests import digest_of, hex_of, is_digest
from agentpack.core.errors import StorageError
from agentpack.core.jsondata import JsonObject, dig, objects_in, parse_object, pretty
from agentpack.core.reading import read_limited, read_range
from agentpack.registry.reference import Reference
from agentpack.registry.store import INDEX_TYPE, Blob, blob_missing, digest_mismatch, fallback_tag
from agentpack.trust.envelope import BUNDLE_TYPE

_TAG_ANNOTATION = "org.opencontainers.image.ref.name"


class LayoutStore:
    def __init__(self, reference: Reference, *, writing: bool) -> None:
        self.reference = reference
        self._root = Path(reference.repository).expanduser()
        if writing:
            self._create()
        elif not (self._root / "index.json").is_file():
            hint = "check the folder; `agentpack push BUNDLE oci-layout:DIR` creates one"
            raise StorageError.of("not-found", "there is no OCI layout here", path=str(self._root), hint=hint)

    def get_manifest(self, tag_or_digest: str) -> bytes | None:
        tagged = (entry.get("digest") for entry in self._entries() if _tag(entry) == tag_or_digest)
        digest = tag_or_digest if is_digest(tag_or_digest) else next(tagged, None)
        if not is_digest(digest) or not self.has_blob(digest):
            return None
        content = read_limited(self._path(digest))
        if digest_of(content) != digest:
            raise digest_mismatch(digest)
        return content

    def put_manifest(self, content: bytes) -> None:
        self.put_blob(Blob.of(content))
        with folder_lock(self._root):
            self._add_to_index([describe(MANIFEST_TYPE, content)])

    def set_tag(self, tag: str, content: bytes, *, may_move: bool) -> bool:
        """Compares and writes under one lock, so of several writers at once exactly one gets a new tag."""
        with folder_lock(self._root):
            current = self.get_manifest(tag)
            if current == content:
                return True
            if current is not None and not may_move:
                return False
            self.put_blob(Blob.of(content))
            self._add_to_index([describe(MANIFEST_TYPE, content) | {"annotations": {_TAG_ANNOTATION: tag}}])
        return True

    def has_blob(self, digest: str) -> bool:
        return self._path(digest).is_file()

    def put_blob(self, blob: Blob, origin: Reference | None = None) -> bool:
        with replacing(self._path(blob.digest)) as file:
            file.writelines(blob)
        return True

    def read_blob(self, digest: str, size: int, offset: int = 0) -> Iterator[bytes]:
        if not self.has_blob(digest):
            raise blob_missing(self.reference, digest)
        return read_range(self._path(digest), offset, size - offset + 1)

    def tags(self) -> list[str]:
        return [tag for tag in map(_tag, self._entries()) if tag]

    def referrers(self, subject: str) -> list[JsonObject]:
        # oras and agentpack list a referrer in the layout's index. skopeo copies a registry's fallback tag instead.
        return [entry for entry in self._entries() if self._may_refer_to(entry, subject)] + self._under_tag(subject)

    def is_slow_to_list_referrers(self) -> bool:
        return False

    def put_referrers(self, subject: str, referrers: list[tuple[JsonObject, bytes]]) -> None:
        for _, content in referrers:
            self.put_blob(Blob.of(content))
        with folder_lock(self._root):
            self._add_to_index([descriptor for descriptor, _ in referrers])

    def _under_tag(self, subject: str) -> list[JsonObject]:
        found = []
        for entry in self._entries():
            if _tag(entry) == fallback_tag(subject):
                index = self._document(entry)
                # A list that is gone is passed on as a referrer that is gone.
                found += [entry] if index is None else objects_in(index.get("manifests"))
        return found

    def _may_refer_to(self, entry: JsonObject, subject: str) -> bool:
        manifest = self._document(entry)
        if manifest is None:
            # Nothing tells whose signature it was, so no release may pass for unsigned.
            return entry.get("artifactType") == BUNDLE_TYPE
        return bool(dig(manifest, "subject", "digest") == subject)

    def _document(self, entry: JsonObject) -> JsonObject | None:
        """`None` if it is gone or damaged."""
        digest = entry.get("digest")
        if not is_digest(digest) or not self.has_blob(digest):
            return None
        try:
            return parse_object(b"".join(read_range(self._path(digest), 0, limits.DOCUMENT_BYTES.value)))
        except ValueError:
            return None

    def _create(self) -> None:
        self._root.mkdir(parents=True, exist_ok=True)
        with folder_lock(self._root):
            if not (self._root / "oci-layout").exists():
                if any(not path.name.startswith(TEMP_PREFIX) for path in self._root.iterdir()):
                    message = "this folder holds other files and is not an OCI layout"
                    raise StorageError.of("layout-invalid", message, path=str(self._root), hint="use a new folder")
                write_atomically(self._root / "oci-layout", b'{"imageLayoutVersion":"1.0.0"}')
            (self._root / "blobs/sha256").mkdir(parents=True, exist_ok=True)
            if not (self._root / "index.json").exists():
                empty = {"schemaVersion": 2, "mediaType": INDEX_TYPE, "manifests": []}
                write_atomically(self._root / "index.json", pretty(empty))

    def _add_to_index(self, additions: list[JsonObject]) -> None:
        """The caller holds the folder's lock."""
        index = self._index()
        entries = objects_in(index.get("manifests"))
        for new in additions:
            entries = _with_entry(entries, new)
        write_atomically(self._root / "index.json", pretty(index | {"manifests": entries}))

    def _entries(self) -> list[JsonObject]:
        return objects_in(self._index().get("manifests"))

    def _index(self) -> JsonObject:
        path = self._root / "index.json"
        try:
            return parse_object(read_limited(path, limits.RECORD_BYTES))
        except ValueError as cause:
            hint = "restore it, or push into a new folder"
            raise StorageError.of("layout-invalid", f"it is damaged: {cause}", path=str(path), hint=hint) from None

    def _path(self, digest: str) -> Path:
        return self._root / "blobs/sha256" / hex_of(digest)


def _tag(entry: JsonObject) -> str | None:
    tag = dig(entry, "annotations", _TAG_ANNOTATION)
    return tag if isinstance(tag, str) else None


def _with_entry(entries: list[JsonObject], new: JsonObject) -> list[JsonObject]:
    """A manifest that loses its tag stays listed, so that references by digest keep working in other tools."""
    tag = _tag(new)
    if tag is None:
        is_listed = any(entry.get("digest") == new["digest"] for entry in entries)
        return entries if is_listed else [*entries, new]
    kept = []
    for entry in entries:
        if _tag(entry) == tag:
            entry = entry | {"annotations": {}}
        if _tag(entry) or entry.get("digest") != new["digest"]:
            kept.append(entry)
    return [*kept, new]
