"""A release as a store lists it: its manifest and its record, without the layers."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from agentpack.bundle.claims import ListedLayer
from agentpack.bundle.oci import CONFIG_TYPE, Layer, laid_out
from agentpack.core import limits
from agentpack.core.digests import digest_of, is_digest
from agentpack.core.errors import CheckFailed, StorageError
from agentpack.core.jsondata import JsonObject, as_list, dig, parse_object
from agentpack.core.ranges import LATEST, resolve_tag
from agentpack.core.versions import in_order
from agentpack.registry.reference import Reference
from agentpack.registry.store import Blob, Store

_MOST_LAYERS = 501


class Published(NamedTuple):
    store: Store
    # With the tag that was used, if one was.
    reference: Reference
    manifest: bytes
    config: Layer
    layers: tuple[Layer, ...]

    @property
    def digest(self) -> str:
        return digest_of(self.manifest)

    @property
    def pinned(self) -> str:
        return str(self.reference.pinned(self.digest))

    @property
    def tarball_digest(self) -> str | None:
        """`None` for several layers, where only a signature or a download tells."""
        return self.layers[0].digest if len(self.layers) == 1 else None

    def blob(self, layer: Layer) -> Blob:
        return Blob(layer.digest, layer.size, lambda: self.store.read_blob(layer.digest, layer.size))

    def read_record(self) -> bytes:
        limits.RECORD_BYTES.check(self.config.size, str(self.reference))
        return b"".join(self.blob(self.config))


def release_tags(store: Store) -> list[str]:
    """In version order, without the tags that only hold signatures."""
    return in_order({tag for tag in store.tags() if not re.fullmatch(r"sha256-[0-9a-f]{64}(\.\w+)?", tag)})


def tag_in_range(store: Store, tags: Iterable[str], wanted: str | None) -> str | None:
    """As `resolve_tag`. A bare number is a version if the release under it is numbered so."""

    def is_numbered_so(tag: str) -> bool:
        try:
            manifest = parse_object(store.get_manifest(tag) or b"")
        except ValueError:
            return False
        version = dig(manifest, "annotations", "org.opencontainers.image.version")
        return str(version).removeprefix("v").isdigit()

    return resolve_tag(tags, wanted, is_numbered_so)


def look_up(store: Store) -> Published:
    """With neither tag nor digest: the newest version, or else `latest`."""
    reference = store.reference
    if reference.tag is None and reference.digest is None:
        reference = reference._replace(tag=tag_in_range(store, release_tags(store), None) or LATEST)
    content = store.get_manifest(reference.digest or reference.tag or "")
    if content is None:
        hint = "`agentpack tags` lists what is there"
        raise StorageError.of("not-found", "there is no such release", path=str(reference), hint=hint)
    return Published(store, reference, content, *listed_blobs(content, reference))


def listed_blobs(content: bytes, reference: Reference) -> tuple[Layer, tuple[Layer, ...]]:
    """The record and the layers of a release's manifest."""
    try:
        manifest: JsonObject = parse_object(content)
    except ValueError:
        manifest = {}
    blobs = [manifest.get("config"), *as_list(manifest.get("layers"))]
    is_sound = all(
        is_digest(dig(blob, "digest")) and type(dig(blob, "size")) is int and dig(blob, "size") > 0 for blob in blobs
    )
    if dig(manifest, "config", "mediaType") != CONFIG_TYPE or not is_sound or not 1 < len(blobs) <= _MOST_LAYERS + 1:
        found = str(manifest.get("artifactType") or dig(manifest, "config", "mediaType") or "of an unknown type")[:100]
        if re.fullmatch(r"application/vnd\.agentpack\.bundle\.v(?!1$)[0-9]+", found):
            raise CheckFailed.of("format-unsupported", f"it is {found}", path=str(reference), hint="upgrade agentpack")
        message = f"this is not a sound agentpack release; it is {found}"
        raise CheckFailed.of("bundle-invalid", message, path=str(reference), hint="check the reference")
    config, *listed = (ListedLayer(dig(blob, "digest"), dig(blob, "size")) for blob in blobs)
    layers = laid_out(listed)
    limits.check_tarball(sum(layer.size for layer in layers), str(reference))
    return Layer(config.digest, config.size, 0), tuple(layers)
