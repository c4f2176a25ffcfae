"""Adds a signature beside a tarball, or in a registry."""

from collections.abc import Iterator
from pathlib import Path

from agentpack.bundle.claims import Claims
from agentpack.core.atomic import folder_lock
from agentpack.core.context import Context
from agentpack.core.digests import digest_of
from agentpack.core.errors import CheckFailed, raise_on_errors
from agentpack.core.findings import Finding, error, info, warning
from agentpack.registry.connect import open_store
from agentpack.registry.signatures import attach
from agentpack.sources.local_bundle import LocalBundle, open_bundle
from agentpack.sources.source import RegistrySource, TarballSource
from agentpack.trust.envelope import make_payload, parse_envelope
from agentpack.trust.methods.interfaces import Rejected, Signer
from agentpack.trust.signature_file import beside, write_signatures
from agentpack.trust.verification import Verified

_ALREADY_SIGNED = info("already-signed", "this signer has signed this release already")


def add_signature(bundle: LocalBundle, signer: Signer, *, allow_unevaluated: bool) -> list[Finding]:
    findings = raise_on_errors(_check_evaluations(bundle.record.claims, allow_unevaluated))
    payload = make_payload(bundle.record.to_json(), bundle.digest, bundle.size, digest_of(bundle.manifest))
    file = beside(bundle.path)
    with folder_lock(file.parent):
        own, stale = bundle.signatures()
        lines, is_signed = _sort_out(own, signer)
        if is_signed:
            findings.append(_ALREADY_SIGNED)
        else:
            lines.append(signer.sign(payload))
        if stale:
            findings.append(warning("signatures-removed", "signatures of other content were removed", path=str(file)))
        if stale or lines != own:
            write_signatures(file, lines)
    return findings


def cosign(
    source: TarballSource | RegistrySource, release: Verified, signer: Signer, context: Context
) -> list[Finding]:
    """Signs exactly what was verified, where it lies."""
    if isinstance(source, TarballSource):
        bundle = open_bundle(Path(source.name), context)
        if bundle.digest != release.digest:
            raise CheckFailed.of("content-changed", "this file changed after it was verified", path=source.name)
        return add_signature(bundle, signer, allow_unevaluated=True)
    _, is_signed = _sort_out(list(release.signatures), signer)
    if is_signed:
        return [_ALREADY_SIGNED]
    published = source.published
    payload = make_payload(release.contents.record.to_json(), source.file.digest, source.file.size, published.digest)
    attach(open_store(published.reference, context, writing=True), published.manifest, [signer.sign(payload)])
    return []


def _sort_out(lines: list[bytes], signer: Signer) -> tuple[list[bytes], bool]:
    """The lines to keep, and whether one is this signer's. A damaged line of this key gives way to a new one."""
    kept = []
    for line in lines:
        try:
            if signer.verifier.verify(parse_envelope(line)) == signer.party:
                return lines, True
        except Rejected as rejection:
            if rejection.code == "bad-signature" and signer.party.identity is None:
                continue
        kept.append(line)
    return kept, False


def _check_evaluations(claims: Claims, allow_unevaluated: bool) -> Iterator[Finding]:
    """A signer is about to vouch for these results, so one that is not a pass stops them."""
    for suite in claims.evaluations:
        if not suite.required or suite.result == "passed":
            continue
        if suite.result == "failed":
            yield error("evaluation-failed", "this required suite failed", path=suite.path)
        elif allow_unevaluated:
            yield warning("evaluation-not-run", "the record says that this suite did not run", path=suite.path)
        else:
            hint = "give it a runner and build with --run-evals, or sign with --allow-unevaluated"
            yield error("evaluation-not-run", "this required suite did not run", path=suite.path, hint=hint)
