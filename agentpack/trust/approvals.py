"""Which reviewers' signatures approve exactly this release, and whether that is all that the policy requires."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from agentpack.bundle.record import Record
from agentpack.core.findings import Finding
from agentpack.trust import refusals
from agentpack.trust.attestations import Attestation, Signatures
from agentpack.trust.ceilings import revocation_in
from agentpack.trust.methods.interfaces import Party
from agentpack.trust.parties import known_party, objection_to
from agentpack.trust.policy import Policy
from agentpack.trust.policy_file import Layer


def check_approvals(
    record: Record, digests: Collection[str], signatures: Signatures, policy: Policy
) -> tuple[tuple[Attestation, ...], list[Finding]]:
    """The approvals, and an error for each requirement that they miss. `digests` are what the publishers signed."""
    app_id = record.facts.application.id
    approvals: dict[str, Attestation] = {}
    doubts = []
    publishers = {item.signer.party.actor for item in signatures.publishers}
    for item in signatures.reviewers:
        reviewer = item.signer.for_application(app_id)
        if item.statement.predicate != record.content or set(item.statement.subjects).isdisjoint(digests):
            doubts.append(refusals.other_approval(item.signer.entries[0], item.statement, record.facts.application))
        elif item.signer.party.actor in publishers:
            doubts.append(refusals.own_approval())
        elif reviewer is None:
            doubts.append(refusals.out_of_scope(item.signer.entries[0], app_id))
        elif revocation := _revocation(record, digests, policy):
            doubts.append(revocation)
        else:
            approvals[reviewer.party.fingerprint] = item._replace(signer=reviewer)

    found = tuple(approvals.values())
    unmet = [refusals.unapproved(layer, [*doubts, *signatures.objections]) for layer in _unmet(found, app_id, policy)]
    if unmet:
        return (), [*dict.fromkeys(doubts), *unmet]
    # Without an approval the gate will stop, and these say why.
    return found, [] if found else [replace(doubt, severity="warning") for doubt in dict.fromkeys(doubts)]


def check_reviewer(
    party: Party, record: Record, publishers: Sequence[Attestation], policy: Policy
) -> Iterator[Finding]:
    """Before `approve` signs: what this machine's policy would have against that approval."""
    digests = {subject for item in publishers for subject in item.statement.subjects}
    if revocation := _revocation(record, digests, policy):
        yield revocation
    if any(item.signer.party.actor == party.actor for item in publishers):
        yield refusals.own_approval()
        return
    matches = [entry for entry in policy.signers if entry.verifier.names(party)]
    known = known_party(party, matches, policy) if matches else None
    if known is None:
        yield refusals.unknown_reviewer()
    elif objection := objection_to(known, policy):
        yield objection
    elif not known.is_reviewer:
        yield refusals.not_a_reviewer(known.entries[0])
    elif known.for_application(record.facts.application.id) is None:
        yield refusals.out_of_scope(known.entries[0], record.facts.application.id)


def _revocation(record: Record, digests: Collection[str], policy: Policy) -> Finding | None:
    for layer in policy.layers:
        name = revocation_in(layer, "approvals", record, digests)
        if name is not None:
            return refusals.revoked_approval(layer, name)
    return None


def _unmet(approvals: Sequence[Attestation], app_id: str, policy: Policy) -> Iterator[Layer]:
    for layer in policy.layers:
        if policy.is_for_review or not layer.requires_approval:
            continue
        if not any(_counts_for(layer, approval, app_id) for approval in approvals):
            yield layer


def _counts_for(layer: Layer, approval: Attestation, app_id: str) -> bool:
    """Only a system policy's own reviewers meet its requirement."""
    own = approval.signer.entries_in(layer)
    return not layer.is_system or any(entry.role == "approve" and entry.may_sign(app_id) for entry in own)
