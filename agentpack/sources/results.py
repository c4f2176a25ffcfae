"""An open release, as the library's functions return it."""

from dataclasses import replace

from agentpack.core.findings import warning
from agentpack.core.results import Release
from agentpack.sources.source import Source
from agentpack.trust.verification import Intact, Verified


def as_result(source: Source, release: Intact) -> Release:
    result = Release(
        record=release.contents.record.to_json(),
        digest=release.digest,
        bundle=source.bundle,
        reference=source.reference,
        findings=release.warnings,
    )
    if isinstance(release, Verified):
        return replace(result, signers=release.signers, approvers=release.approvers)
    unsigned = warning("unsigned", "this release has no signature, so anyone could have made it", path=source.name)
    return replace(result, findings=(*release.warnings, unsigned))
