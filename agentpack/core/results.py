"""What the library's functions return."""

from dataclasses import dataclass
from pathlib import Path

from agentpack.core.findings import Finding
from agentpack.core.jsondata import JsonObject
from agentpack.core.signer import Signer


@dataclass(frozen=True, kw_only=True)
class Release:
    """A release that was built, signed, pushed, pulled, verified or unpacked."""

    # The release record, as JSON. docs/bundle-format.md says which members are checked and which are claims.
    record: JsonObject
    # The tarball's digest. `None` only for an unpacked folder with no signature.
    digest: str | None
    # The tarball, where there is one on disk.
    bundle: Path | None = None
    # Pinned by digest, where a registry took part.
    reference: str | None = None
    # The trusted publishers whose signatures were checked and hold. Only `pull`, `verify` and `unpack` fill it.
    signers: tuple[Signer, ...] = ()
    # The reviewers who approved exactly this release. Filled as `signers` is.
    approvers: tuple[Signer, ...] = ()
    # Bytes of blobs sent by `push` or fetched by `pull`.
    transferred: int | None = None
    # Warnings and notes. Errors are raised.
    findings: tuple[Finding, ...] = ()

    @property
    def content_digest(self) -> str:
        """The lock's digest, which does not depend on the compressor."""
        return str(self.record["lock"]["digest"])

    @property
    def verified(self) -> bool:
        """Whether a trusted publisher signed it. False after `build`, `sign` and `push`, which decide no trust."""
        return bool(self.signers)
