"""`sign`: check a bundle, then add one signature beside it."""

from pathlib import Path

from agentpack.core.atomic import folder_lock
from agentpack.core.digests import digest_of
from agentpack.core.errors import disk_errors, raise_on_errors
from agentpack.core.findings import Finding, error, info, warning
from agentpack.core.jsondata import JsonObject
from agentpack.core.progress import Progress
from agentpack.trust.envelope import make_line, make_payload, parse_envelope
from agentpack.trust.keys import PrivateKey, load_private_key
from agentpack.trust.signature_file import beside, write_signatures
from agentpack.workflows.local_bundle import open_bundle
from agentpack.workflows.results import PathLike, Release


@disk_errors()
def sign(
    bundle: PathLike,
    key: PathLike,
    *,
    password: str | None = None,
    allow_unevaluated: bool = False,
    progress: Progress | None = None,
) -> Release:
    """Add a signature to `<bundle>.sigstore.jsonl`. `key` is a file or `env:NAME`. Signing twice adds nothing."""
    return sign_with(Path(bundle), load_private_key(key, password), allow_unevaluated, progress)


def sign_with(path: Path, key: PrivateKey, allow_unevaluated: bool, progress: Progress | None) -> Release:
    bundle = open_bundle(path, progress)
    findings = raise_on_errors(_check_evaluations(bundle.record, allow_unevaluated))
    payload = make_payload(bundle.record, bundle.digest, bundle.size, digest_of(bundle.manifest))
    with folder_lock(path.parent):
        own, stale = bundle.signatures()
        envelopes = {line: parse_envelope(line) for line in own}
        if any(envelope.is_signed_by(key.public) for envelope in envelopes.values()):
            findings.append(info("already-signed", "this key has signed this bundle already"))
            lines = own
        else:
            # A line that names this key but does not hold is damaged, and the new one takes its place.
            lines = [line for line in own if envelopes[line].hint != key.public.hint] + [make_line(key, payload)]
        if stale:
            findings.append(
                warning("signatures-removed", "signatures of other content were removed", path=str(beside(path)))
            )
        if stale or lines != own:
            write_signatures(beside(path), lines)
    return Release(record=bundle.record, digest=bundle.digest, bundle=path, findings=tuple(findings))


def _check_evaluations(record: JsonObject, allow_unevaluated: bool) -> list[Finding]:
    findings = []
    for suite in (suite for suite in record["evaluations"] if suite["required"]):
        if suite["result"] == "failed":
            findings.append(error("evaluation-failed", "this required suite failed", path=suite["path"]))
        elif suite["result"] == "not_run" and allow_unevaluated:
            findings.append(
                warning("evaluation-not-run", "the record says that this suite did not run", path=suite["path"])
            )
        elif suite["result"] == "not_run":
            hint = "give it a runner and build with --run-evals, or sign with --allow-unevaluated"
            findings.append(
                error("evaluation-not-run", "this required suite did not run", path=suite["path"], hint=hint)
            )
    return findings
