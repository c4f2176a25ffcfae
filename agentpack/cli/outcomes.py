"""How a `Release` is shown."""

from dataclasses import asdict

from agentpack.cli.frame import Outcome
from agentpack.core.results import Release
from agentpack.core.text import human_size


def release_outcome(release: Release, verb: str, *details: str) -> Outcome:
    application = release.record["application"]
    facts = {
        "bundle": None if release.bundle is None else str(release.bundle),
        "digest": release.digest,
        "contentDigest": release.content_digest,
    }
    lines = [f"{verb} {application['id']} {application['version']}", *(f"  {detail}" for detail in details)]
    shown = {"bundle": facts["bundle"], "digest": release.digest, "reference": release.reference}
    lines += [f"  {label}: {value}" for label, value in shown.items() if value]
    data: dict[str, object] = dict(facts)
    if release.reference is not None:
        data["reference"] = release.reference
    if release.transferred is not None:
        data["transferred"] = release.transferred
        lines.append(f"  transferred: {human_size(release.transferred)}")
    return Outcome(lines, data | {"record": release.record}, release.findings)


def checked_outcome(release: Release, action: str = "", *details: str) -> Outcome:
    """The one place that says "verified", and only when a trusted publisher has signed."""
    if release.verified and action:
        verb = f"verified and {action}"
    elif release.verified:
        verb = "verified"
    else:
        verb = f"{action or 'intact but'} UNSIGNED"
    signers = (f"signed by: {signer}" for signer in release.signers)
    approvers = (f"approved by: {approver}" for approver in release.approvers)
    outcome = release_outcome(release, verb, *signers, *approvers, *details)
    trust = {
        "verified": release.verified,
        "signers": [asdict(signer) for signer in release.signers],
        "approvers": [asdict(approver) for approver in release.approvers],
    }
    return Outcome(outcome.lines, trust | outcome.data, outcome.findings)
