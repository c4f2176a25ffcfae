"""A bundle as an OCI artifact. The manifest is a pure function of the tarball's bytes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from agentpack.bundle.claims import ListedLayer
from agentpack.bundle.record import Record
from agentpack.bundle.stream import ByteStream, PinnedFile
from agentpack.core.digests import digest_of
from agentpack.core.errors import CheckFailed
from agentpack.core.jsondata import JsonObject, canonical, without_none
from agentpack.core.reading import digest_chunks

MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"
ARTIFACT_TYPE = "application/vnd.agentpack.bundle.v1"
CONFIG_TYPE = "application/vnd.agentpack.release.v1+json"
LAYER_TYPE = "application/vnd.oci.image.layer.v1.tar+gzip"


class Layer(NamedTuple):
    digest: str
    size: int
    # Where it starts in the tarball.
    offset: int


def laid_out(listed: Iterable[ListedLayer], start: int = 0) -> list[Layer]:
    layers = []
    for layer in listed:
        layers.append(Layer(layer.digest, layer.size, start))
        start += layer.size
    return layers


def later_layers(record: Record, tarball_size: int) -> list[Layer]:
    """Where the record says that the layers after the first are. Nothing is checked."""
    listed = record.claims.layers
    return laid_out(listed, tarball_size - sum(layer.size for layer in listed))


def cut_layers(file: PinnedFile, record: Record) -> list[Layer]:
    """Every layer, each checked against the file."""
    later = later_layers(record, file.size)
    if not later:
        return [Layer(file.digest, file.size, 0)]
    stream = ByteStream(file.chunks(), str(file.path))
    if (first_size := later[0].offset) > 0:
        first = Layer(digest_chunks(stream.chunks(first_size)), first_size, 0)
        if all(layer.size and digest_chunks(stream.chunks(layer.size)) == layer.digest for layer in later):
            return [first, *later]
    message = "the layers that the record lists are not in this file; it may have been compressed again"
    raise CheckFailed.of("record-mismatch", message, path=str(file.path), hint="build it again")


def manifest_bytes(record: Record, layers: Sequence[Layer]) -> bytes:
    application = record.facts.application
    name = application.bundle_name
    annotations = {"version": application.version, "licenses": application.license}
    if record.claims.source is not None:
        annotations |= {"source": record.claims.source.repository, "revision": record.claims.source.revision}
    return canonical(
        {
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "artifactType": ARTIFACT_TYPE,
            "config": describe(CONFIG_TYPE, record.content),
            "layers": [
                {
                    "mediaType": LAYER_TYPE,
                    "digest": layer.digest,
                    "size": layer.size,
                    "annotations": {"org.opencontainers.image.title": f"{name}.{at:03}" if len(layers) > 1 else name},
                }
                for at, layer in enumerate(layers)
            ],
            "annotations": {
                f"org.opencontainers.image.{key}": value for key, value in without_none(annotations).items()
            },
        }
    )


def describe(media_type: str, content: bytes) -> JsonObject:
    return {"mediaType": media_type, "digest": digest_of(content), "size": len(content)}
