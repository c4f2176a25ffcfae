"""Finds what a TARGET names (a tarball, an unpacked folder or a reference) and takes it through verification."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from agentpack.authority.snapshot import Signer
from agentpack.bundle.folder import Folder
from agentpack.bundle.reader import Tarball
from agentpack.bundle.sinks import Sink
from agentpack.core import limits
from agentpack.core.about import SIGNATURES_PATH
from agentpack.core.errors import UsageError
from agentpack.core.findings import warning
from agentpack.core.progress import Progress
from agentpack.registry import signatures
from agentpack.registry.connect import Network
from agentpack.registry.download import download
from agentpack.registry.published import Published, look_up
from agentpack.registry.reference import looks_like_reference, parse_reference
from agentpack.trust.policy import Policy
from agentpack.trust.signature_file import beside, lines_about, read_signatures
from agentpack.trust.verification import Attestation, Checked, Listing, check_content, check_signatures
from agentpack.workflows.results import PathLike, Release


@dataclass
class Target:
    name: str
    # Exactly one of these two is set.
    path: Path | None = None
    published: Published | None = None
    # Signatures that `attest` came across, trusted or not, so that a copy keeps those of other signers too.
    _seen: list[bytes] = field(default_factory=list)

    @property
    def listing(self) -> Listing | None:
        published = self.published
        return (
            None if published is None else Listing(published.digest, published.config.digest, published.reference.tag)
        )

    def attest(self, policy: Policy, *, allow_unsigned: bool = False) -> list[Attestation]:
        return check_signatures(self._lines(), policy, self.name, allow_unsigned=allow_unsigned, listing=self.listing)

    @contextmanager
    def on_disk(self, progress: Progress | None, scratch: Path | None = None) -> Iterator[Path]:
        if self.path is not None:
            yield self.path
        elif self.published is not None:
            with tempfile.TemporaryDirectory(dir=scratch) as staging:
                yield download(self.published, Path(staging), (), progress)[0]

    def check(
        self, path: Path, attestations: Sequence[Attestation], policy: Policy, sink: Sink, progress: Progress | None
    ) -> Checked:
        if path.is_dir():
            return check_content(Folder(path, progress), attestations, policy)
        with closing(Tarball(path, sink, progress, self.name)) as tarball:
            return check_content(tarball, attestations, policy, self.listing)

    def signatures_to_keep(self, checked: Checked, others: Sequence[bytes] = ()) -> list[bytes]:
        trusted = [attestation.line for attestation in checked.attestations]
        about_it = lines_about([*self._seen, *others], checked.digest or "")
        return list(dict.fromkeys(trusted + about_it))[: limits.SIGNATURES.value]

    def release(self, checked: Checked) -> Release:
        findings = list(checked.warnings)
        if not checked.attestations:
            findings.append(
                warning("unsigned", "this release has no signature, so anyone could have made it", path=self.name)
            )
        return Release(
            record=checked.contents.record,
            digest=checked.digest,
            bundle=self.path if self.path and self.path.is_file() else None,
            reference=self.published.pinned if self.published else None,
            signers=signers_of(checked.attestations),
            findings=tuple(findings),
        )

    def _lines(self) -> Iterator[bytes]:
        lines: Iterable[bytes] = ()
        if self.published is not None:
            lines = signatures.fetch(self.published.store, self.published.digest)
        elif self.path is not None:
            lines = read_signatures(self.path / SIGNATURES_PATH if self.path.is_dir() else beside(self.path))
        room = limits.SIGNATURE_BYTES.value // 2
        for line in lines:
            if len(line) < room:
                room -= len(line)
                self._seen.append(line)
            yield line


def find_target(target: PathLike, network: Network) -> Target:
    name = os.fspath(target)
    if os.path.exists(name):
        return Target(name, path=Path(name))
    if isinstance(target, str) and looks_like_reference(name):
        return find_published(name, network)
    hint = "give a tarball, an unpacked folder, host/repository:tag or oci-layout:DIR:tag"
    raise UsageError.of(
        "usage", "there is no such file or folder", path=re.sub(r"^[^/]*:[^/]*@", "[redacted]@", name), hint=hint
    )


def find_published(reference: str, network: Network) -> Target:
    published = look_up(network.open(parse_reference(reference)))
    return Target(str(published.reference), published=published)


def signers_of(attestations: Iterable[Attestation]) -> tuple[Signer, ...]:
    return tuple(Signer(item.signer.name, item.signer.key.fingerprint) for item in attestations)
