"""The changes that one outcome for each package makes to a scope: to its store, its links and its settings."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

from agentpack.bundle.contents import Contents
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import Finding, warning
from agentpack.frameworks.placement import Placement
from agentpack.packages.adopting import adopt, adopt_copies, adopt_revoked
from agentpack.packages.footprints import Footprint, split_receipt
from agentpack.packages.lock import LockedPackage
from agentpack.packages.offers import check_twins, place_all
from agentpack.packages.outcomes import Held, Outcome, Ready, Removed, Revoked
from agentpack.packages.placing import Placing, plan_placing
from agentpack.packages.previous import Previous, PreviousReleases
from agentpack.packages.receipt import IGNORE_BLOCK, Key, Receipt, package_of
from agentpack.packages.run import Run
from agentpack.packages.settings_plan import digest_of_value
from agentpack.packages.store import StorePlan
from agentpack.trust.verification import Intact


class ScopePlan:
    """It changes nothing. Settings files in `skipped` are left as they are."""

    def __init__(
        self, run: Run, outcomes: Mapping[str, Outcome], previous: PreviousReleases, skipped: Collection[str] = ()
    ) -> None:
        self.outcomes = outcomes
        self.ready = {name: item for name, item in outcomes.items() if isinstance(item, Ready)}
        self.held = [name for name, item in outcomes.items() if isinstance(item, Held)]
        self.revoked = [name for name, item in outcomes.items() if isinstance(item, Revoked)]
        self.removed = [name for name, item in outcomes.items() if isinstance(item, Removed)]
        self._run, self._scope = run, run.options.scope
        self._previous = previous
        self._skipped = skipped

    @cached_property
    def refusals(self) -> list[Finding]:
        """Why it cannot be applied."""
        try:
            findings = [*self.placing.refusals, *check_twins(self._ready_and_held_pins())]
            if self._run.store.is_writable:
                findings = [*self.store_plan.findings, *findings]
        except CheckFailed as failure:
            findings = list(failure.findings)
        return [finding for finding in findings if finding.severity == "error"]

    @cached_property
    def store_plan(self) -> StorePlan:
        unloading = [folder for folder in self.leaving if package_of(folder) in self.revoked]
        back_up = self._run.options.backup_conflicts
        return self._run.store.plan(self.to_write, self.leaving, self._ours, back_up=back_up, unloading=unloading)

    @cached_property
    def placing(self) -> Placing:
        contents = self._contents
        adopting = [folder for folder in contents if package_of(folder) in self._run.lock]
        unrecorded = set(adopting).difference(self._run.receipt.packages)
        lost = [placement for placement in self.placements if placement.package in unrecorded]
        receipt = adopt_copies(self._scope, self._receipt(), lost, contents)
        kept, receipt = split_receipt(receipt, self.held, self._kept_footprint(receipt))
        return plan_placing(
            self._scope,
            receipt,
            self.placements,
            contents,
            adopting=adopting,
            force=self._run.options.backup_conflicts,
            kept=kept | Receipt(packages=self._unloaded()),
            held=self._held_placements if self._knows_held else None,
            unloading=self._revoked_footprint(receipt),
            skipped=self._skipped,
        )

    @property
    def placements(self) -> list[Placement]:
        return [item for item in self.all_placements if package_of(item.package) in self.ready]

    @cached_property
    def all_placements(self) -> list[Placement]:
        """With those of the held packages, because a tool may list all its plugins in one file."""
        reviewed = {review.name: review.new for item in self.ready.values() for review in item.reviews}
        held = [offer for name in self.held for offer in self._previous.offers(name)]
        return place_all([item.prepared for item in self.ready.values()], self._scope, reviewed, held)

    @property
    def to_write(self) -> dict[str, Intact]:
        return {folder: release for folder, (release, is_in_place) in self._releases.items() if not is_in_place}

    @property
    def leaving(self) -> list[str]:
        return [folder for folder in self._ours if folder not in self._releases and package_of(folder) not in self.held]

    def warnings(self) -> Iterator[Finding]:
        for name in self._replaced:
            if self._previous.locked(name) is None:
                message = "the locked release cannot be had any more, so it counts as nothing"
                yield warning("not-found", message, path=name, hint="check the settings files for entries of it")

    @cached_property
    def _releases(self) -> dict[str, tuple[Intact, bool]]:
        """By folder in the store: the release, and whether it is in place."""
        releases: dict[str, tuple[Intact, bool]] = {}
        for name, item in self.ready.items():
            releases[name] = item.prepared.release, item.prepared.is_in_place
            releases |= {plugin.name: (plugin.release, plugin.is_in_place) for plugin in item.prepared.plugins}
        return releases

    @property
    def _contents(self) -> dict[str, Contents]:
        return {folder: release.contents for folder, (release, _) in self._releases.items()}

    @cached_property
    def _ours(self) -> list[str]:
        """The lock also vouches for a folder, in case the receipt was lost."""
        store = self._run.store
        locked = (name for name in self._run.lock if store.folder_of(name) is not None)
        revoked = (folder for name in self.revoked for folder in (name, *store.plugins_of(name)))
        return sorted({*self._run.receipt.packages, *locked, *revoked})

    @cached_property
    def _replaced(self) -> list[str]:
        """The locked packages that get another release, are placed in another way, or go."""
        staying = [name for name, item in self.ready.items() if item.prepared.is_as_locked]
        return [name for name in self._run.lock if name not in (*staying, *self.held)]

    def _ready_and_held_pins(self) -> list[LockedPackage]:
        held = [self._run.lock[name] for name in self.held if name in self._run.lock]
        return [*held, *(item.prepared.pinned for item in self.ready.values())]

    def _receipt(self) -> Receipt:
        """A clone or a pull brings a teammate's settings entries. The releases that they came from tell which."""
        receipt = self._run.receipt
        for name in self.revoked:
            known = self._previous.locked(name)
            # Once the receipt names the package, another entry with the same name is the user's own.
            is_recorded = name in self._run.receipt.packages
            receipt = adopt_revoked(self._scope, receipt, name, [] if known is None else known.placements, is_recorded)
        for known in self._adoptable():
            receipt = adopt(self._scope, receipt, known.placements, skipped=self._skipped)
            receipt = adopt_copies(self._scope, receipt, known.placements, known.contents)
        return receipt

    def _adoptable(self) -> Iterator[Previous]:
        yield from filter(None, map(self._previous.locked, self._replaced))
        yield from (known for name, known in self._previous.committed.items() if name not in self.held)

    def _unloaded(self) -> tuple[str, ...]:
        """The receipt goes on naming a revoked package, once all its entries have been looked for."""
        recorded = self._run.receipt.packages
        return tuple(name for name in self.revoked if name in recorded or self._previous.locked(name) is not None)

    @property
    def _held_placements(self) -> list[Placement]:
        return [item for item in self.all_placements if package_of(item.package) in self.held]

    @cached_property
    def _knows_held(self) -> bool:
        return all(map(self._previous.is_known, self.held))

    def _kept_footprint(self, receipt: Receipt) -> Footprint:
        footprint = Footprint.of(self._held_placements, sharing_with=self.placements)
        if not self._knows_held and all(map(self._previous.is_known, self.revoked)):
            # Whatever no other package accounts for may be a held one's.
            others = [item for known in self._adoptable() for item in known.placements]
            footprint |= Footprint.of_receipt(receipt) - Footprint.of(others) - self._in_place(receipt)
        skipped = frozenset(key for key in receipt.settings if key.file in self._skipped)
        return (footprint - Footprint(keys=frozenset({IGNORE_BLOCK}))) | Footprint(keys=skipped)

    def _in_place(self, receipt: Receipt) -> Footprint:
        """What the ready packages have already. Any other place that one wants may be a held package's."""
        staying = [item for item in self.placements if self.ready[package_of(item.package)].prepared.is_as_locked]
        generated = {file.path for item in self.placements for file in item.generated}
        values = {Key(entry.file, entry.key): entry.value for item in self.placements for entry in item.settings}
        equal = {key for key, value in values.items() if digest_of_value(value) in receipt.settings.get(key, ())}
        return Footprint.of(staying) | Footprint(frozenset(generated), frozenset(equal))

    def _revoked_footprint(self, receipt: Receipt) -> Footprint:
        """An edit there goes to a backup, and stops nothing."""
        if not self.revoked:
            return Footprint()
        removed = [
            item for known in filter(None, map(self._previous.locked, self.removed)) for item in known.placements
        ]
        return Footprint.of_receipt(receipt) - Footprint.of([*self.placements, *removed])
