"""The releases that were accepted before this run, and how each was placed. None need be trusted any more."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from agentpack.bundle.contents import Contents
from agentpack.core.errors import CheckFailed
from agentpack.frameworks.native import NativeFiles
from agentpack.frameworks.placement import Offer, Placement
from agentpack.frameworks.placing import place
from agentpack.installer.stock import read_installed
from agentpack.installer.store import shown
from agentpack.packages.entries import Claim
from agentpack.packages.lock import LockedPackage
from agentpack.packages.lock_history import left_by_rollbacks, lock_at
from agentpack.packages.ownership import has_ignore_block, present_entries
from agentpack.packages.placements import offer_of, plugin_offers, site_of
from agentpack.packages.receipt import Receipt
from agentpack.packages.releases import Releases
from agentpack.packages.scope import Scope
from agentpack.trust.verification import Intact


@dataclass(frozen=True)
class Baseline:
    # The release and its plugins, by name.
    releases: Mapping[str, Intact]
    # Each with its tools.
    offers: Sequence[tuple[Offer, Sequence[str]]]
    placements: Sequence[Placement]
    # Whether every plugin that is installed with it could be had.
    is_whole: bool
    # Whether only some of its skills were placed.
    is_selection: bool

    @property
    def contents(self) -> Mapping[str, Contents]:
        return {name: release.contents for name, release in self.releases.items()}


@dataclass
class Baselines:
    """Each is fetched once, and only if it is asked for."""

    _scope: Scope
    _releases: Releases
    _lock: Mapping[str, LockedPackage]
    _receipt: Receipt
    _wanted: Collection[str] = ()
    _locked: dict[str, Baseline | None] = field(default_factory=dict)

    def locked(self, name: str) -> Baseline | None:
        """`None` if the lock pins none, or it cannot be had."""
        if name not in self._locked:
            locked = self._lock.get(name)
            self._locked[name] = None if locked is None else self._open(locked)
        return self._locked[name]

    def offers(self, name: str) -> Sequence[tuple[Offer, Sequence[str]]]:
        """Those of the locked release. If that cannot be had, what is left unedited in its folder stands in."""
        if baseline := self.locked(name):
            return baseline.offers
        locked, folder = self._lock.get(name), self._releases.store.folder_of(name)
        if locked is None or folder is None:
            return []
        with suppress(CheckFailed, OSError):
            contents = read_installed(folder)
            offer = Offer(name, shown(name), NativeFiles(contents.tree), contents.manifest, skills=locked.skills)
            offer = offer._replace(has_v1_lock=locked.settings is None)
            place([(offer, locked.tools)], site_of(self._scope))
            return [(offer, locked.tools)]
        return []

    def is_known(self, name: str) -> bool:
        """Whether `locked` accounts for all that this package may have placed."""
        locked = self._lock.get(name)
        if locked is None:
            return name not in self._receipt.packages
        baseline = self.locked(name)
        if baseline is None or not baseline.is_whole:
            return False
        return self._releases.store.content_digest_of(name) in (None, baseline.contents[name].record.facts.lock.digest)

    @cached_property
    def committed(self) -> dict[str, Baseline]:
        """In a fresh clone whose lock was put back, settings files hold what the last commit's version 1 lock pins."""
        if self._receipt.packages or not self._lock:
            return {}
        committed = lock_at(self._scope, "HEAD").values()
        others = [item for item in committed if item.settings is None and item != self._lock.get(item.name)]
        return {locked.name: baseline for locked in others if (baseline := self._open(locked))}

    @cached_property
    def claims(self) -> list[tuple[str, Claim]]:
        """By package: the entries that the lock lists, and those that a rollback of the lock alone left behind."""
        listed = [(name, claim) for name, locked in self._lock.items() for claim in locked.settings or ()]
        if self._scope.is_user:
            return listed
        unknown = present_entries(self._scope).difference(claim for _, claim in listed)
        unknown = {claim for claim in unknown if claim.digest not in self._receipt.settings.get(claim.key, ())}
        names = {*self._lock, *self._wanted}
        # `remove` would have left a receipt, or taken the block away.
        if unknown and not self._receipt.packages and has_ignore_block(self._scope):
            names.update(lock_at(self._scope, "HEAD"))
        left = left_by_rollbacks(self._scope, unknown, self._lock, names)
        return listed + [(name, claim) for claim, name in left.items()]

    def _open(self, locked: LockedPackage) -> Baseline | None:
        release = self._releases.earlier(locked)
        if release is None:
            return None
        plugins = self._releases.earlier_plugins(locked.name, release) if locked.skills is None else []
        own = offer_of(locked.name, release)._replace(skills=locked.skills)
        offers = [
            (offer._replace(has_v1_lock=locked.settings is None), locked.tools)
            for offer in (own, *plugin_offers(plugins))
        ]
        releases = {locked.name: release} | {plugin.name: plugin.release for plugin in plugins}
        is_selection = locked.skills is not None
        is_whole = is_selection or releases.keys() >= set(self._releases.store.plugins_of(locked.name))
        # A lock that was edited by hand may name a skill that the release lacks.
        with suppress(CheckFailed):
            return Baseline(releases, offers, place(offers, site_of(self._scope)), is_whole, is_selection)
        return Baseline(releases, [], [], is_whole=False, is_selection=is_selection)
