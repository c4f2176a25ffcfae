"""A tarball that is about to be signed or pushed, shown to be intact and cut into its layers."""

from dataclasses import dataclass
from pathlib import Path

from agentpack.bundle.oci import Layer, cut_layers, manifest_bytes
from agentpack.bundle.record import Record
from agentpack.core.context import Context
from agentpack.core.errors import CheckFailed, UsageError
from agentpack.sources.opening import open_intact
from agentpack.sources.source import TarballSource
from agentpack.trust.envelope import parse_envelope
from agentpack.trust.signature_file import beside, read_signatures


@dataclass(frozen=True)
class LocalBundle:
    path: Path
    digest: str
    size: int
    record: Record
    layers: list[Layer]
    manifest: bytes

    def signatures(self) -> tuple[list[bytes], list[bytes]]:
        """The lines that are about this tarball, and those about another."""
        own: list[bytes] = []
        stale: list[bytes] = []
        for number, line in enumerate(read_signatures(beside(self.path)), 1):
            try:
                subjects = parse_envelope(line).statement().subjects
            except ValueError as cause:
                message, hint = f"a signature is corrupt: {cause}", "remove that line, and sign again"
                raise CheckFailed.of(
                    "bad-signature", message, path=str(beside(self.path)), line=number, hint=hint
                ) from None
            if self.digest in subjects:
                own.append(line)
            else:
                stale.append(line)
        return own, stale


def open_bundle(path: Path, context: Context) -> LocalBundle:
    if not path.is_file():
        raise UsageError.of("usage", "there is no such tarball", path=str(path), hint="make one with `agentpack build`")
    source = TarballSource(path, context)
    with open_intact(source) as release:
        record = release.contents.record
    layers = cut_layers(source.file, record)
    return LocalBundle(path, source.file.digest, source.file.size, record, layers, manifest_bytes(record, layers))
