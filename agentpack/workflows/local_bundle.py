"""A tarball that is about to be signed or pushed, checked as steps 3 and 4 of verification check it."""

import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from agentpack.bundle.oci import Layer, cut_layers, manifest_bytes
from agentpack.bundle.reader import Tarball
from agentpack.bundle.sinks import Spool
from agentpack.core.errors import CheckFailed, UsageError
from agentpack.core.jsondata import JsonObject
from agentpack.core.progress import Progress
from agentpack.trust.envelope import parse_envelope
from agentpack.trust.policy import Policy
from agentpack.trust.signature_file import beside, read_signatures
from agentpack.trust.verification import check_content


@dataclass(frozen=True)
class LocalBundle:
    path: Path
    digest: str
    size: int
    record: JsonObject
    record_bytes: bytes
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
            (own if self.digest in subjects else stale).append(line)
        return own, stale


def open_bundle(path: Path, progress: Progress | None) -> LocalBundle:
    if not path.is_file():
        raise UsageError.of("usage", "there is no such tarball", path=str(path), hint="make one with `agentpack build`")
    with tempfile.TemporaryFile() as spool, closing(Tarball(path, Spool(spool), progress)) as tarball:
        contents = check_content(tarball, (), Policy()).contents
    layers = cut_layers(tarball.file, contents.record)
    manifest = manifest_bytes(contents.record, contents.record_bytes, layers)
    return LocalBundle(
        path, tarball.file.digest, tarball.file.size, contents.record, contents.record_bytes, layers, manifest
    )
