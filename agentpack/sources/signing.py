"""Adds a signature beside a tarball."""

from collections.abc import Iterator

from agentpack.bundle.claims import Claims
from agentpack.core.atomic import folder_lock
from agentpack.core.digests import digest_of
from agentpack.core.errors import raise_on_errors
from agentpack.core.findings import Finding, error, info, warning
from agentpack.sources.local_bundle import LocalBundle
from agentpack.trust.envelope import make_line, make_payload, parse_envelope
from agentpack.trust.keys import PrivateKey
from agentpack.trust.signature_file import beside, write_signatures


def add_signature(bundle: LocalBundle, key: PrivateKey, *, allow_unevaluated: bool) -> list[Finding]:
    findings = raise_on_errors(_check_evaluations(bundle.record.claims, allow_unevaluated))
    payload = make_payload(bundle.record.to_json(), bundle.digest, bundle.size, digest_of(bundle.manifest))
    file = beside(bundle.path)
    with folder_lock(file.parent):
        own, stale = bundle.signatures()
        envelopes = {line: parse_envelope(line) for line in own}
        if any(envelope.is_signed_by(key.public) for envelope in envelopes.values()):
            findings.append(info("already-signed", "this key has signed this bundle already"))
            lines = own
        else:
            # A line that names this key but does not verify is damaged, and the new one takes its place.
            lines = [line for line in own if envelopes[line].hint != key.public.hint]
            lines.append(make_line(key, payload))
        if stale:
            findings.append(warning("signatures-removed", "signatures of other content were removed", path=str(file)))
        if stale or lines != own:
            write_signatures(file, lines)
    return findings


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
