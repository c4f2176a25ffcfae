"""What one party is to the policy: a publisher, a reviewer or neither. And how many signers several parties make."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from agentpack.core.findings import Finding
from agentpack.trust import refusals
from agentpack.trust.methods.interfaces import Party
from agentpack.trust.policy import Policy
from agentpack.trust.policy_file import Layer, Trusted, UpgradeLevel


class Standing(NamedTuple):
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

    def for_application(self, app_id: str) -> "Standing | None":
        entries = tuple(entry for entry in self.entries if entry.may_sign(app_id))
        return self._replace(entries=entries) if entries else None

    def entries_in(self, layer: Layer) -> list[Trusted]:
        return _in_layer(self.matches, layer)


def standing_of(party: Party, matches: Sequence[Trusted], policy: Policy) -> Standing | None:
    """The first layer that names a party decides, so no later one widens its scope or changes its role.

    `None` for a publisher other than those that `--key` or the project asks for.
    """
    by_layer = (_in_layer(matches, layer) for layer in policy.layers)
    deciding = next(filter(None, by_layer), matches)
    # One signature must never be both a release's publisher and its approval.
    reviewers = [entry for entry in deciding if entry.role == "approve"]
    if reviewers:
        return Standing(party, tuple(reviewers), tuple(matches))
    if policy.only and not any(entry in policy.only for entry in matches):
        return None
    return Standing(party, tuple(deciding), tuple(matches))


def objection_to(standing: Standing, policy: Policy) -> Finding | None:
    """Why a party that the policy names does not count after all."""
    for layer in policy.layers:
        if is_revoked(standing.party, layer):
            return refusals.revoked(layer, standing.name, standing.party)
    for layer in policy.layers:
        if layer.is_exclusive and not standing.entries_in(layer):
            return refusals.excluded(layer, standing.name)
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


def count_signers(standings: Sequence[Standing]) -> int:
    """Each party counts once, and so does each entry: one pattern may match many workflows of one team.

    `standings` are of distinct parties. This is the size of the largest pairing of parties with entries.
    """
    holders: dict[int, Standing] = {}

    def pair(standing: Standing, tried: set[int]) -> bool:
        for entry in map(id, standing.entries):
            if entry in tried:
                continue
            tried.add(entry)
            if entry not in holders or pair(holders[entry], tried):
                holders[entry] = standing
                return True
        return False

    return sum(pair(standing, set()) for standing in _each_actor_once(standings))


def _each_actor_once(standings: Sequence[Standing]) -> list[Standing]:
    merged: dict[tuple[str | None, str], Standing] = {}
    for standing in standings:
        earlier = merged.get(standing.party.actor)
        if earlier is not None:
            standing = earlier._replace(entries=earlier.entries + standing.entries)
        merged[standing.party.actor] = standing
    return list(merged.values())


def _in_layer(entries: Sequence[Trusted], layer: Layer) -> list[Trusted]:
    return [entry for entry in entries if entry in layer.signers]
