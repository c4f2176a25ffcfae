"""Whether a policy revokes a release, judged without its files, which may be edited or out of reach.

Nothing here is verified, so it can only ever refuse.
"""

import base64
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from agentpack.bundle.facts import Application
from agentpack.core.findings import Finding
from agentpack.trust import refusals
from agentpack.trust.attestations import Signatures, sort_signatures
from agentpack.trust.ceilings import revoked_name
from agentpack.trust.certificates import read_claims
from agentpack.trust.envelope import claimed_statement, parse_envelope
from agentpack.trust.methods.interfaces import Party
from agentpack.trust.parties import count_signers, is_revoked
from agentpack.trust.policy import Policy


def find_revocations(
    application: Application, digests: Collection[str], lines: Sequence[bytes], policy: Policy
) -> list[Finding]:
    """`digests` name the release, and `lines` are its signatures, which give its other digests."""
    statements = filter(None, map(claimed_statement, lines))
    digests = {*digests, *(subject for statement in statements for subject in statement.subjects)}
    findings = []
    for layer in policy.layers:
        if name := revoked_name(layer, "releases", application, digests):
            findings.append(refusals.revoked_release(layer, name))
        if policy.requires_approval and (name := revoked_name(layer, "approvals", application, digests)):
            findings.append(refusals.revoked_approval(layer, name))
    return findings + find_revoked_signers(lines, policy)


def find_revoked_names(names: Collection[str], policy: Policy) -> list[Finding]:
    """For a commit, or the digest of its files, before anything is built of them."""
    return find_revocations(Application("", ""), names, (), policy)


def find_revoked_signers(lines: Sequence[bytes], policy: Policy) -> list[Finding]:
    """None if those who are still trusted suffice, as after a key's rotation."""
    findings = [
        refusals.revoked(layer, _name_of(party, policy), party)
        for party in dict.fromkeys(_claimed_parties(lines))
        for layer in policy.layers
        if is_revoked(party, layer)
    ]
    if findings and _are_enough(sort_signatures(lines, policy, ""), policy):
        return []
    return findings


def _are_enough(signatures: Signatures, policy: Policy) -> bool:
    if policy.requires_approval and not signatures.reviewers:
        return False
    publishers = {item.signer.party: item.signer for item in signatures.publishers}
    return count_signers(list(publishers.values())) >= policy.threshold


def _claimed_parties(lines: Sequence[bytes]) -> Iterator[Party]:
    """A revoked signer need not be in the policy any more, so there may be no key to verify with."""
    for line in lines:
        with suppress(ValueError):
            envelope = parse_envelope(line)
            if envelope.certificate is None:
                yield Party(f"sha256:{base64.b64decode(envelope.hint).hex()}")
            else:
                claims = read_claims(envelope.certificate)
                yield Party.of_identity(claims.identity, claims.issuer)


def _name_of(party: Party, policy: Policy) -> str:
    return next((entry.name for entry in policy.signers if entry.verifier.names(party)), party.fingerprint)
