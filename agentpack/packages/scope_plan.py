"""The changes that one outcome for each package makes to a scope: to its store, its links and its settings."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property

from agentpack.bundle.contents import Contents
from agentpack.core.about import PACKAGE_LOCK_PATH
from agentpack.core.errors import AgentpackError, CheckFailed, raise_on_errors
from agentpack.core.findings import Finding, error, strictly, warning
from agentpack.frameworks.placement import Placement
from agentpack.installer.gate import Review
from agentpack.installer.store import StorePlan, shown
from agentpack.packages.baselines import Baseline
from agentpack.packages.entries import Claim, claims_of
from agentpack.packages.lock import LockedPackage
from agentpack.packages.outcomes import Held, Outcome, Ready, Removed, Revoked, failed
from agentpack.packages.ownership import (
    adopt,
    adopt_copies,
    adopt_entries,
    adopt_ignored,
    adopt_revoked,
    digest_at,
    edited_items,
    find_orphans,
)
from agentpack.packages.placement_plan import PlacementPlan, plan_placements
from agentpack.packages.placements import as_package, check_loading, check_twins, locked_package, place_all
from agentpack.packages.receipt import IGNORE_BLOCK, Bounds, Footprint, Receipt, package_of, split_receipt
from agentpack.packages.results import Installation
from agentpack.packages.session import Session
from agentpack.packages.wanted import Wanted, with_package, without_package
from agentpack.trust.verification import Intact


class ScopePlan:
    """It changes nothing. Settings files in `skipped` are left as they are."""

    def __init__(self, session: Session, outcomes: Mapping[str, Outcome], skipped: Collection[str] = ()) -> None:
        self.outcomes = outcomes
        self.ready = {name: item for name, item in outcomes.items() if isinstance(item, Ready)}
        self.held = [name for name, item in outcomes.items() if isinstance(item, Held)]
        self.revoked = [name for name, item in outcomes.items() if isinstance(item, Revoked)]
        self.removed = [name for name, item in outcomes.items() if isinstance(item, Removed)]
        self._session, self._scope = session, session.scope
        self._baselines = session.baselines
        self._skipped = skipped

    @cached_property
    def refusals(self) -> list[Finding]:
        """Why it cannot be applied."""
        try:
            findings = [*self.placement_plan.refusals, *check_twins(self._ready_and_held_pins())]
            if self._session.store.is_writable:
                findings = [*self.store_plan.findings, *findings]
        except CheckFailed as failure:
            findings = list(failure.findings)
        return [finding for finding in findings if finding.severity == "error"]

    @cached_property
    def store_plan(self) -> StorePlan:
        unloading = [folder for folder in self.leaving if package_of(folder) in self.revoked]
        back_up = self._session.consent.backup_conflicts
        return self._session.store.plan(self.to_write, self.leaving, self._ours, back_up=back_up, unloading=unloading)

    @cached_property
    def placement_plan(self) -> PlacementPlan:
        contents = self._contents
        adopting = [folder for folder in contents if package_of(folder) in self._session.lock]
        unrecorded = set(adopting).difference(self._session.receipt.packages)
        lost = [placement for placement in self.placements if placement.package in unrecorded]
        receipt = adopt_copies(self._scope, self._receipt(), lost, contents)
        known = [*receipt.settings, *Footprint.of(self.placements).keys]
        edited = (
            key
            for key in edited_items(self._scope, [*self.ready, *self.removed], known)
            if key.file not in self._skipped
        )
        kept, receipt = split_receipt(receipt, self.held, self._kept_footprint(receipt))
        return plan_placements(
            self._scope,
            receipt | Receipt(settings=dict.fromkeys(edited, frozenset())),
            self.placements,
            contents,
            adopting=adopting,
            force=self._session.consent.backup_conflicts,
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
        held = [offer for name in self.held for offer in self._baselines.offers(name)]
        return place_all([item.candidate for item in self.ready.values()], self._scope, reviewed, held)

    @property
    def to_write(self) -> dict[str, Intact]:
        return {folder: release for folder, (release, is_in_place) in self._releases.items() if not is_in_place}

    @property
    def leaving(self) -> list[str]:
        return [folder for folder in self._ours if folder not in self._releases and package_of(folder) not in self.held]

    @property
    def reviews(self) -> list[Review]:
        return [review for item in self.ready.values() for review in item.reviews]

    @property
    def wanted(self) -> Wanted:
        """What `agentpack.toml` becomes."""
        wanted = self._session.wanted
        for name, outcome in self.outcomes.items():
            if isinstance(outcome, Ready):
                wanted = with_package(wanted, outcome.candidate.stated)
            elif isinstance(outcome, Removed):
                wanted = without_package(wanted, name)
        return wanted

    @property
    def lock(self) -> dict[str, LockedPackage]:
        """What the lock becomes."""
        staying = {name: locked for name, locked in self._session.lock.items() if name not in self.removed}
        return staying | {name: self._pinned(name) for name in self.ready}

    @property
    def unproven(self) -> dict[Claim, str]:
        """The entries that go or change on a lock's word alone, as they are now, each with its package."""
        wanted = claims_of(self.placements)
        return {
            found: name
            for name, _, found in self._claimed
            if found not in wanted and found.digest not in self._proven.settings.get(found.key, ())
        }

    def with_notes(self, outcomes: Mapping[str, Outcome]) -> "ScopePlan":
        """The same changes, for outcomes that differ only in their findings."""
        plan = copy(self)
        plan.outcomes = outcomes
        return plan

    def drift(self) -> list[Finding]:
        """An error for each thing that applying it would change."""
        drift = [
            (name, "this package is missing, is not exactly what the lock pins, or lacks a signature")
            for name in self.to_write
        ]
        unpinned = (name for name in self.leaving if package_of(name) not in self.revoked)
        drift += [(name, "this package is installed, but the lock does not pin it") for name in unpinned]
        if self._session.store.work.has_journal:
            drift.append(("", "an earlier run stopped half-way"))
        hint = "`agentpack install` mends that, or names what is in the way"
        findings = [error("install-drift", message, path=shown(name), hint=hint) for name, message in drift]
        for name in self.ready:
            # The user's own entries hold the home folder's path, which differs between machines that share a lock.
            if not self._scope.is_user and self._session.lock[name].settings not in (None, self._claims_of(name)):
                message = f"the settings listed for {name} are not those that it places"
                findings.append(error("lock-outdated", message, path=PACKAGE_LOCK_PATH, hint=hint))
        return [*findings, *strictly(self.orphans()), *self.placement_plan.refusals, *self.placement_plan.drift]

    def orphans(self) -> Iterator[Finding]:
        return find_orphans(self._scope, self.placements, self.held)

    def result(self, findings: Sequence[Finding] = ()) -> Installation:
        changed = set(map(package_of, self.to_write))
        for name, item in self.ready.items():
            before = self._session.wanted.packages.get(name), self._session.lock.get(name)
            if before != (item.candidate.stated, self._pinned(name)):
                changed.add(name)
        packages = [
            as_package(self.ready[name].candidate, self.placements, self._session.store)
            if name in self.ready
            else replace(locked_package(locked, self._session.store), revoked=name in self.revoked)
            for name, locked in sorted(self.lock.items())
        ]
        placed_anew = [item for item in self.placements if package_of(item.package) in changed]
        findings = [
            *_findings_of(self.outcomes),
            *self._warnings(),
            *check_loading(placed_anew, self._scope),
            *findings,
        ]
        return Installation(
            packages=tuple(packages),
            outcomes={name: outcome.state for name, outcome in self.outcomes.items()},
            changed=tuple(sorted(changed)),
            removed=tuple(self.removed),
            diffs={review.name: review.diff for review in self.reviews},
            # Each once, as one obstacle may hold several packages.
            findings=tuple(dict.fromkeys(map(self._scope.with_real_path, findings))),
            error_type=self._error_type(),
        )

    def _error_type(self) -> type[AgentpackError]:
        """A check that said no comes first, as trying again would not help."""
        failures = [item.failure for item in self.outcomes.values() if isinstance(item, Held)]
        if self.revoked or not failures:
            return CheckFailed
        return type(min(failures, key=lambda failure: failure.exit_code))

    def _warnings(self) -> Iterator[Finding]:
        for name in self._replaced:
            is_listed = self._session.lock[name].settings is not None
            if (name in self.ready or not is_listed) and self._baselines.locked(name) is None:
                message = "the locked release cannot be had any more, so it counts as nothing"
                hint = None if is_listed else "check the settings files for entries of it"
                yield warning("not-found", message, path=name, hint=hint)

    def _pinned(self, name: str) -> LockedPackage:
        candidate = self.ready[name].candidate
        if candidate.keeps_v1_lock or self._session.keeps_lock:
            return self._session.lock[name]
        return candidate.pinned._replace(settings=self._claims_of(name))

    def _claims_of(self, name: str) -> tuple[Claim, ...]:
        return claims_of(item for item in self.placements if package_of(item.package) == name)

    @cached_property
    def _releases(self) -> dict[str, tuple[Intact, bool]]:
        """By folder in the store: the release, and whether it is in place."""
        releases: dict[str, tuple[Intact, bool]] = {}
        for name, item in self.ready.items():
            releases[name] = item.candidate.release, item.candidate.is_in_place
            releases |= {plugin.name: (plugin.release, plugin.is_in_place) for plugin in item.candidate.plugins}
        return releases

    @property
    def _contents(self) -> dict[str, Contents]:
        return {folder: release.contents for folder, (release, _) in self._releases.items()}

    @cached_property
    def _ours(self) -> list[str]:
        """The lock also vouches for a folder, in case the receipt was lost."""
        store = self._session.store
        locked = (name for name in self._session.lock if store.folder_of(name) is not None)
        revoked = (folder for name in self.revoked for folder in (name, *store.plugins_of(name)))
        return sorted({*self._session.receipt.packages, *locked, *revoked})

    @cached_property
    def _replaced(self) -> list[str]:
        """The locked packages that get another release, are placed in another way, or go."""
        staying = [name for name, item in self.ready.items() if item.candidate.is_as_locked]
        return [name for name in self._session.lock if name not in (*staying, *self.held)]

    def _ready_and_held_pins(self) -> list[tuple[LockedPackage, str]]:
        """Each with its id."""
        held = [self._session.lock[name] for name in self.held if name in self._session.lock]
        return [
            *((locked, locked_package(locked, self._session.store).id) for locked in held),
            *((item.candidate.pinned, item.candidate.app_id) for item in self.ready.values()),
        ]

    def _receipt(self) -> Receipt:
        """A clone or a pull brings a teammate's settings entries. The lock, or else their releases, tell which."""
        return adopt_entries(self._scope, self._proven, [listed for _, listed, _ in self._claimed])

    @cached_property
    def _claimed(self) -> list[tuple[str, Claim, Claim]]:
        """The entries that a lock lists and the receipt lacks: the package, what is listed, and what is there."""
        recorded = self._session.receipt
        bounds = Bounds(is_user=self._scope.is_user)
        held = {claim.key for name, claim in self._baselines.claims if name in self.held}
        claimed = []
        for name, claim in self._baselines.claims:
            key = claim.key
            if key in held or key == IGNORE_BLOCK or key.file in self._skipped or not bounds.allows_entry(key):
                continue
            if claim.digest in recorded.settings.get(key, ()):
                continue
            found = digest_at(self._scope, key)
            # An edited entry of a package that goes must not stay unnoticed. The plan refuses it, or saves it.
            takes_edited = name not in self.ready and name not in recorded.packages
            if found is not None and (found == claim.digest or takes_edited):
                claimed.append((name, claim, Claim(key, found)))
        return claimed

    @cached_property
    def _proven(self) -> Receipt:
        """The receipt, with what equals the placements of a release that is or was locked."""
        receipt = self._session.receipt
        unrecorded = [name for name in self._session.lock if name not in receipt.packages and name not in self.held]
        if unrecorded or self._claimed or not all(map(self._baselines.is_known, self._replaced)):
            receipt = adopt_ignored(self._scope, receipt)
        pulled = [item for item in self.placements if package_of(item.package) in unrecorded]
        if pulled:
            receipt = adopt(self._scope, receipt, pulled, skipped=self._skipped)
        for name in self.revoked:
            known = self._baselines.locked(name)
            # Once the receipt names the package, another entry with the same name is the user's own.
            is_recorded = name in self._session.receipt.packages
            receipt = adopt_revoked(self._scope, receipt, name, [] if known is None else known.placements, is_recorded)
        for known in self._adoptable():
            receipt = adopt(self._scope, receipt, known.placements, skipped=self._skipped)
            receipt = adopt_copies(self._scope, receipt, known.placements, known.contents)
        return receipt

    def _adoptable(self) -> Iterator[Baseline]:
        yield from filter(None, map(self._baselines.locked, self._replaced))
        yield from (known for name, known in self._baselines.committed.items() if name not in self.held)

    def _unloaded(self) -> tuple[str, ...]:
        """The receipt goes on naming a revoked package, once all its entries have been looked for."""
        recorded = self._session.receipt.packages
        return tuple(name for name in self.revoked if name in recorded or self._baselines.locked(name) is not None)

    @property
    def _held_placements(self) -> list[Placement]:
        return [item for item in self.all_placements if package_of(item.package) in self.held]

    @cached_property
    def _knows_held(self) -> bool:
        return all(map(self._baselines.is_known, self.held))

    def _kept_footprint(self, receipt: Receipt) -> Footprint:
        footprint = Footprint.of(self._held_placements, sharing_with=self.placements)
        if not self._knows_held and all(map(self._baselines.is_known, self.revoked)):
            # Whatever no other package accounts for may be a held one's.
            others = [item for known in self._adoptable() for item in known.placements]
            footprint |= Footprint.of_receipt(receipt) - Footprint.of(others) - self._in_place(receipt)
            footprint -= self._listed_for([*self.removed, *self.revoked]) - self._listed_for(self.held)
        skipped = frozenset(key for key in receipt.settings if key.file in self._skipped)
        return (footprint - Footprint(keys=frozenset({IGNORE_BLOCK}))) | Footprint(keys=skipped)

    def _listed_for(self, names: Collection[str]) -> Footprint:
        return Footprint(keys=frozenset(claim.key for name, claim in self._baselines.claims if name in names))

    def _in_place(self, receipt: Receipt) -> Footprint:
        """What the ready packages have already. Any other place that one wants may be a held package's."""
        staying = [item for item in self.placements if self.ready[package_of(item.package)].candidate.is_as_locked]
        generated = {file.path for item in self.placements for file in item.generated}
        equal = {key for key, digest in claims_of(self.placements) if digest in receipt.settings.get(key, ())}
        return Footprint.of(staying) | Footprint(frozenset(generated), frozenset(equal))

    def _revoked_footprint(self, receipt: Receipt) -> Footprint:
        """An edit there goes to a backup, and stops nothing."""
        if not self.revoked:
            return Footprint()
        removed = [
            item for known in filter(None, map(self._baselines.locked, self.removed)) for item in known.placements
        ]
        return (
            Footprint.of_receipt(receipt) - Footprint.of([*self.placements, *removed]) - self._listed_for(self.removed)
        )


def workable_plan(session: Session, outcomes: Mapping[str, Outcome]) -> ScopePlan:
    """A plan that holds each package that something is in the way of."""
    plan = ScopePlan(session, outcomes)
    if not plan.refusals:
        return plan
    not_tried = Held(CheckFailed())
    waiting = sorted((*plan.removed, *plan.ready), key=lambda name: _turn(outcomes[name]))
    settled = {**outcomes, **dict.fromkeys(waiting, not_tried)}
    for name in waiting:
        refusals = ScopePlan(session, settled | {name: outcomes[name]}).refusals
        settled[name] = failed(session, name, CheckFailed(*refusals)) if refusals else outcomes[name]
    plan = ScopePlan(session, settled)
    if plan.refusals and plan.revoked:
        return _plan_around(session, plan)
    if len(plan.held) < len(outcomes):
        raise_on_errors(plan.refusals)
    return plan


def _turn(outcome: Outcome) -> int:
    """What goes makes room, and what is there already wins a clash."""
    if isinstance(outcome, Ready):
        return 1 if outcome.candidate.is_as_locked else 2
    return 0


def _plan_around(session: Session, refused: ScopePlan) -> ScopePlan:
    """One settings file that cannot be edited must not keep a revoked package in every other tool."""
    skipped: list[str] = []
    refusals: list[Finding] = []
    plan = refused
    while files := {str(finding.path) for finding in plan.refusals}.difference(skipped):
        refusals += plan.refusals
        skipped += files
        plan = ScopePlan(session, refused.outcomes, skipped)
    if plan.refusals:
        raise CheckFailed(*dict.fromkeys([*_findings_of(plan.outcomes), *plan.refusals]))
    revoked = {name: Revoked((*plan.outcomes[name].findings, *refusals)) for name in plan.revoked}
    return plan.with_notes({**plan.outcomes, **revoked})


def _findings_of(outcomes: Mapping[str, Outcome]) -> list[Finding]:
    return [finding for outcome in outcomes.values() for finding in outcome.findings]
