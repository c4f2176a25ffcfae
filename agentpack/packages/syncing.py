"""Makes a scope match what is wanted: fetch and verify everything, plan, then apply.

There is no journal across the steps. The receipt first claims all that may be written, and `agentpack.toml` and the
lock come next. Every run plans from that whole state, so whichever runs next finishes a killed one.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from agentpack.core.errors import CheckFailed, raise_on_errors
from agentpack.core.findings import Finding, error, strictly, warning
from agentpack.frameworks.placement import Placement
from agentpack.packages import gate
from agentpack.packages.adopting import adopt_copies, adopt_release, committed_releases
from agentpack.packages.gate import Review
from agentpack.packages.lock import LockedPackage, read_lock, write_lock
from agentpack.packages.offers import as_package, check_twins, place_all
from agentpack.packages.orphans import find_orphans
from agentpack.packages.placing import Placing, plan_placing
from agentpack.packages.preparing import Prepared
from agentpack.packages.receipt import Receipt
from agentpack.packages.results import Installation
from agentpack.packages.run import Run
from agentpack.packages.store import shown
from agentpack.packages.wanted import Wanted, read_wanted, write_wanted
from agentpack.trust.verification import Intact


class Target:
    """The state to reach. Every release in it is verified."""

    def __init__(self, run: Run, wanted: Wanted, prepared: Mapping[str, Prepared]) -> None:
        self.run = run
        self.wanted = wanted
        self.prepared = prepared

    @cached_property
    def reviews(self) -> list[Review]:
        return [
            review for item in self._moving for review in gate.review(item, self._baseline(item), self.run.preparer)
        ]

    def _baseline(self, item: Prepared) -> Intact | None:
        return None if item.choice.goes_beyond_skills else self._earlier.get(item.pinned.name)

    def preview(self) -> Installation:
        findings = [finding for item in self._moving for finding in gate.check_succession(item)]
        return self._result(raise_on_errors([*findings, *self._warnings()]))

    def check(self) -> Installation:
        drift = [
            (name, "this package is missing, is not exactly what the lock pins, or lacks a signature")
            for name in self._to_write
        ]
        drift += [(name, "this package is installed, but the lock does not pin it") for name in self._leaving]
        if self.run.store.work.has_journal:
            drift.append(("", "an earlier run stopped half-way"))
        hint = "`agentpack install` mends that, or names what is in the way"
        findings = [error("install-drift", message, path=shown(name), hint=hint) for name, message in drift]
        findings += strictly(find_orphans(self.run.options.scope, self._placements))
        placing = self._plan_placing()
        return self._result(raise_on_errors([*findings, *placing.refusals, *placing.drift, *self._warnings()]))

    def apply(self) -> Installation:
        scope, back_up = self.run.options.scope, self.run.options.backup_conflicts
        store_plan = self.run.store.plan(self._to_write, self._leaving, self._ours, back_up=back_up)
        placing = self._plan_placing()
        findings = [*self.run.store.findings, *self._warnings(), *store_plan.findings, *placing.refusals]
        findings += [finding for item in self._moving for finding in gate.check_succession(item)]
        raise_on_errors([*findings, *check_twins(self.prepared.values())])
        findings = raise_on_errors([*findings, *self._pass_gate()])
        self._require_unedited()

        placing.claim()
        write_wanted(scope, self.wanted)
        write_lock(scope, {name: item.pinned for name, item in self.prepared.items()})
        findings += self.run.store.apply(store_plan)
        findings += placing.apply()
        findings += find_orphans(scope, self._placements)
        return self._result(findings)

    @cached_property
    def _moving(self) -> list[Prepared]:
        """What the lock pins was accepted in the commit that wrote it. Everything else goes through the gate."""
        return [
            item
            for item in self.prepared.values()
            if item.choice.goes_beyond_skills or not _is_same_release(item.choice.locked, item.pinned)
        ]

    @cached_property
    def _earlier(self) -> dict[str, Intact | None]:
        """The locked releases that are replaced, go, or are placed in another way."""
        lock = self.run.lock
        names = [item.pinned.name for item in self._moving if item.pinned.name in lock]
        staying = {name for name, item in self.prepared.items() if item.choice.is_placed_as_locked}
        names += [name for name in lock if name not in staying]
        return {name: self.run.preparer.earlier(lock[name]) for name in dict.fromkeys(names)}

    @cached_property
    def _releases(self) -> dict[str, tuple[Intact, bool]]:
        """By folder in the store: the release, and whether it is in place."""
        releases: dict[str, tuple[Intact, bool]] = {}
        for name, item in self.prepared.items():
            releases[name] = item.release, item.is_in_place
            releases |= {plugin.name: (plugin.release, plugin.is_in_place) for plugin in item.plugins}
        return releases

    @property
    def _to_write(self) -> dict[str, Intact]:
        return {name: release for name, (release, is_in_place) in self._releases.items() if not is_in_place}

    @property
    def _ours(self) -> list[str]:
        """The lock also vouches for a folder, in case the receipt was lost."""
        locked = (name for name in self.run.lock if self.run.store.folder_of(name) is not None)
        return sorted({*self.run.receipt.packages, *locked})

    @property
    def _leaving(self) -> list[str]:
        return [name for name in self._ours if name not in self._releases]

    @cached_property
    def _placements(self) -> list[Placement]:
        reviewed = {review.name: review.new for review in self.reviews}
        return place_all(self.prepared.values(), self.run.options.scope, reviewed)

    def _plan_placing(self) -> Placing:
        contents = {name: release.contents for name, (release, _) in self._releases.items()}
        adopting = [name for name in contents if name.partition("+")[0] in self.run.lock]
        scope, force = self.run.options.scope, self.run.options.backup_conflicts
        unrecorded = set(adopting).difference(self.run.receipt.packages)
        lost = [placement for placement in self._placements if placement.package in unrecorded]
        receipt = adopt_copies(scope, self._receipt(), lost, contents)
        return plan_placing(scope, receipt, self._placements, contents, adopting=adopting, force=force)

    def _receipt(self) -> Receipt:
        """A clone or a pull brings a teammate's settings entries. The releases that they came from tell which."""
        run, receipt = self.run, self.run.receipt
        earlier = [(run.lock[name], release) for name, release in self._earlier.items() if release is not None]
        for locked, release in (*earlier, *committed_releases(run)):
            receipt = adopt_release(run, receipt, locked, release)
        return receipt

    def _warnings(self) -> Iterator[Finding]:
        for name, release in self._earlier.items():
            if release is None:
                message = "the locked release cannot be had any more, so it counts as nothing"
                yield warning("not-found", message, path=name, hint="check the settings files for entries of it")
        for item in self.prepared.values():
            yield from item.release.warnings
            package = item.choice.package
            if self.run.options.policy.threshold > 1 and (package.public_key or package.identity):
                message = "the project's signer was not checked, because your policy has a threshold of its own signers"
                yield warning("signer-unused", message, path=package.name)

    def _pass_gate(self) -> Iterator[Finding]:
        lines = [line for review in self.reviews if review.stops for line in review.lines]
        confirm = self.run.options.confirm
        if lines and confirm is not None and not self.run.options.accept_authority:
            return gate.verdicts(self.reviews, is_accepted=confirm(lines), was_shown=True)
        return gate.verdicts(self.reviews, is_accepted=self.run.options.accept_authority)

    def _require_unedited(self) -> None:
        """A download or a question can take long enough for someone to save an edit."""
        scope = self.run.options.scope
        if read_wanted(scope).content != self.run.wanted.content or read_lock(scope) != self.run.lock:
            message = "agentpack.toml or its lock changed while this ran"
            raise CheckFailed.of("conflict", message, hint="run the command again")

    def _result(self, findings: Sequence[Finding]) -> Installation:
        before = self.run.wanted.packages
        changed = {name.partition("+")[0] for name in self._to_write}
        changed |= {name for name in self.prepared if before.get(name) != self.wanted.packages[name]}
        changed |= {name for name, item in self.prepared.items() if item.choice.locked != item.pinned}
        known = {*before, *self.run.lock, *(name.partition("+")[0] for name in self._leaving)}
        return Installation(
            packages=tuple(as_package(item, self._placements) for item in self.prepared.values()),
            changed=tuple(sorted(changed)),
            removed=tuple(sorted(known.difference(self.prepared))),
            diffs={review.name: review.diff for review in self.reviews},
            findings=tuple(findings),
        )


def _is_same_release(locked: LockedPackage | None, pinned: LockedPackage) -> bool:
    return locked is not None and locked.manifest_digest == pinned.manifest_digest
