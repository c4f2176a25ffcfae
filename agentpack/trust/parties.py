"""What one party is to the policy: a publisher, a reviewer or neither. And how many signers several parties make."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from agentpack.core.findings import Finding
from agentpack.trust import refusals
from agentpack.trust.methods.interfaces import Party
from agentpack.trust.policy import Policy
from agentpack.trust.policy_file import Layer, Trusted, UpgradeLevel


class KnownParty(NamedTuple):
    party: Party
    # The entries that decide its role and its scope. Never empty, and all have one role.
    entries: tuple[Trusted, ...]
    # Every entry that names it, in any layer.
    matches: tuple[Trusted, ...]

    @property
    def name(self) -> str:
        return self.entries[0].name

    @property
    def is_reviewer(self) -> bool:
        return self.entries[0].role == "approve"

    @property
    def upgrades(self) -> UpgradeLevel:
        """The strictest that a policy file gives it."""
        in_files = [entry for entry in self.matches if entry.document is not None]
        if in_files and all(entry.upgrades == "grants" for entry in in_files):
            return "grants"
        return "widened"

    def for_application(self, app_id: str) -> "KnownParty | None":
        entries = tuple(entry for entry in self.entries if entry.may_sign(app_id))
        return self._replace(entries=entries) if entries else None

    def entries_in(self, layer: Layer) -> list[Trusted]:
        return _in_layer(self.matches, layer)


def known_party(party: Party, matches: Sequence[Trusted], policy: Policy) -> KnownParty | None:
    """The first layer that names a party decides, so no later one widens its scope or changes its role.

    `None` for a publisher other than those that `--key` or the project asks for.
    """
    by_layer = (_in_layer(matches, layer) for layer in policy.layers)
    deciding = next(filter(None, by_layer), matches)
    # One signature must never be both a release's publisher and its approval.
    reviewers = [entry for entry in deciding if entry.role == "approve"]
    if reviewers:
        return KnownParty(party, tuple(reviewers), tuple(matches))
    if policy.only and not any(entry in policy.only for entry in matches):
        return None
    return KnownParty(party, tuple(deciding), tuple(matches))


def objection_to(known: KnownParty, policy: Policy) -> Finding | None:
    """Why a party that the policy names does not count after all."""
    for layer in policy.layers:
        if is_revoked(known.party, layer):
            return refusals.revoked(layer, known.name, known.party)
    for layer in policy.layers:
        if layer.is_exclusive and not known.entries_in(layer):
            return refusals.excluded(layer, known.name)
    return None


def is_revoked(party: Party, layer: Layer) -> bool:
    revoked = layer.table("revoked")
    if party.fingerprint in revoked.get("keys", ()):
        return True
    if party.identity is None or party.issuer is None:
        return False
    for entry in revoked.get("identities", ()):
        # A revocation leans to too much: it ignores case, and its `*` is any text.
        pattern = entry["identity"].casefold().replace("[", "[[]")
        is_same_issuer = entry["issuer"].casefold().rstrip("/") == party.issuer.casefold().rstrip("/")
        if is_same_issuer and fnmatchcase(party.identity.casefold(), pattern):
            return True
    return False


def count_signers(parties: Sequence[KnownParty]) -> int:
    """Each party counts once, and so does each entry: one pattern may match many workflows of one team.

    `parties` are of distinct parties. This is the size of the largest pairing of parties with entries.
    """
    holders: dict[int, KnownParty] = {}

    def pair(known: KnownParty, tried: set[int]) -> bool:
        for entry in map(id, known.entries):
            if entry in tried:
                continue
            tried.add(entry)
            if entry not in holders or pair(holders[entry], tried):
                holders[entry] = known
                return True
        return False

    return sum(pair(known, set()) for known in _each_actor_once(parties))


def _each_actor_once(parties: Sequence[KnownParty]) -> list[KnownParty]:
    merged: dict[tuple[str | None, str], KnownParty] = {}
    for known in parties:
        earlier = merged.get(known.party.actor)
        if earlier is not None:
            known = earlier._replace(entries=earlier.entries + known.entries)
        merged[known.party.actor] = known
    return list(merged.values())


def _in_layer(entries: Sequence[Trusted], layer: Layer) -> list[Trusted]:
    return [entry for entry in entries if entry in layer.signers]
