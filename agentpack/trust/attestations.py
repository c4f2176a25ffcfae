"""Sorts a release's signatures into publishers', reviewers' and those that do not count, with the reason for each."""

from collections.abc import Iterable
from typing import NamedTuple

from agentpack.core.errors import AgentpackError
from agentpack.core.findings import Finding
from agentpack.core.signer import Signer
from agentpack.trust import refusals
from agentpack.trust.envelope import Envelope, Statement, parse_envelope
from agentpack.trust.methods.interfaces import Party, Rejected
from agentpack.trust.parties import KnownParty, known_party, objection_to
from agentpack.trust.policy import Policy
from agentpack.trust.policy_file import Trusted


class Attestation(NamedTuple):
    """What a signer in the policy has signed."""

    signer: KnownParty
    statement: Statement
    line: bytes


class Signatures(NamedTuple):
    """Each of these holds. Which release they are about has not been looked at yet."""

    publishers: list[Attestation]
    reviewers: list[Attestation]
    # Why others do not count, the most telling first.
    objections: list[Finding]
    # How many are by nobody whom the policy names.
    strangers: int


def signers_of(attestations: Iterable[Attestation]) -> tuple[Signer, ...]:
    return tuple(Signer(item.signer.name, *item.signer.party) for item in attestations)


def sort_signatures(lines: Iterable[bytes], policy: Policy, name: str) -> Signatures:
    sorter = _Sorter(policy, name)
    try:
        for line in lines:
            sorter.take(line)
    except AgentpackError:
        # A referrer that cannot be fetched must not block a good signature, nor pass for an absent one.
        if not sorter.result().publishers:
            raise
    return sorter.result()


class _Sorter:
    def __init__(self, policy: Policy, name: str) -> None:
        self._policy, self._name = policy, name
        self._attestations: dict[tuple[Party, bytes], Attestation] = {}
        self._objections: list[Finding] = []
        self._strangers = 0

    def result(self) -> Signatures:
        publishers = [item for item in self._attestations.values() if not item.signer.is_reviewer]
        reviewers = [item for item in self._attestations.values() if item.signer.is_reviewer]
        return Signatures(publishers, reviewers, sorted(self._objections, key=refusals.rank), self._strangers)

    def take(self, line: bytes) -> None:
        try:
            self._take(parse_envelope(line))
        except ValueError as cause:
            self._objections.append(refusals.corrupt(self._name, str(cause)))

    def _take(self, envelope: Envelope) -> None:
        accepted, rejections = self._verify(envelope)
        if not accepted and rejections:
            self._objections.append(min(rejections, key=refusals.rank))
            return
        known = None
        if accepted:
            party, matches = next(iter(accepted.items()))
            known = known_party(party, matches, self._policy)
        if known is None:
            self._strangers += 1
            return
        statement = envelope.statement()
        objection = objection_to(known, self._policy)
        if objection is None:
            self._attestations[known.party, envelope.payload] = Attestation(known, statement, envelope.line)
        else:
            self._objections.append(objection)

    def _verify(self, envelope: Envelope) -> tuple[dict[Party, list[Trusted]], list[Finding]]:
        """The entries under which the signature holds, and what the others have against it."""
        accepted: dict[Party, list[Trusted]] = {}
        rejections = []
        for entry in self._policy.signers:
            try:
                party = entry.verifier.verify(envelope)
            except Rejected as rejection:
                rejections.append(refusals.rejected(self._name, entry, rejection))
                continue
            if party is not None:
                accepted.setdefault(party, []).append(entry)
        return accepted, rejections
