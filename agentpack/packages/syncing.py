"""Makes a scope match what is wanted: fetch and verify, review, plan, ask, then apply.

A package that fails a step is held as it was, or unloaded if it is revoked, and the others go on.

There is no journal across the steps. The receipt first claims all that may be written, and `agentpack.toml` and the
lock come next. Every run plans from that whole state, so whichever runs next finishes a killed one.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from agentpack.core.errors import AgentpackError, CheckFailed, disk_errors, raise_on_errors
from agentpack.core.findings import Finding, error, strictly, warning
from agentpack.packages import gate
from agentpack.packages.lock import LockedPackage, read_lock, write_lock
from agentpack.packages.offers import as_package, locked_package, place_all
from agentpack.packages.orphans import find_orphans
from agentpack.packages.outcomes import Held, Outcome, Ready, Removed, Revoked
from agentpack.packages.preparing import Choice, Prepared
from agentpack.packages.previous import PreviousReleases
from agentpack.packages.receipt import package_of
from agentpack.packages.results import Installation
from agentpack.packages.revocations import revocations_of
from agentpack.packages.run import Run
from agentpack.packages.scope_plan import ScopePlan
from agentpack.packages.store import shown
from agentpack.packages.wanted import Wanted, read_wanted, with_package, without_package, write_wanted


class Target:
    """The state to reach, as an outcome for each package. One that is known here and not in `prepared` is removed."""

    def __init__(self, run: Run, wanted: Wanted, prepared: Mapping[str, Prepared | AgentpackError]) -> None:
        self._run = run
        self._wanted = wanted
        self._previous = PreviousReleases(run)
        known = {*run.wanted.packages, *run.lock, *map(package_of, run.receipt.packages), *prepared}
        self.outcomes: dict[str, Outcome] = dict.fromkeys(sorted(known), Removed())
        for name, item in prepared.items():
            self.outcomes[name] = self._reviewed(item) if isinstance(item, Prepared) else self._failed(name, item)

    @property
    def reviews(self) -> list[gate.Review]:
        return [review for item in self.outcomes.values() if isinstance(item, Ready) for review in item.reviews]

    def preview(self) -> Installation:
        return self._result(self._plan(), [])

    def check(self) -> Installation:
        plan = self._plan()
        drift = [
            (name, "this package is missing, is not exactly what the lock pins, or lacks a signature")
            for name in plan.to_write
        ]
        unpinned = (name for name in plan.leaving if package_of(name) not in plan.revoked)
        drift += [(name, "this package is installed, but the lock does not pin it") for name in unpinned]
        if self._run.store.work.has_journal:
            drift.append(("", "an earlier run stopped half-way"))
        hint = "`agentpack install` mends that, or names what is in the way"
        findings = [error("install-drift", message, path=shown(name), hint=hint) for name, message in drift]
        findings += strictly(self._orphans(plan))
        return self._result(plan, [*findings, *plan.placing.refusals, *plan.placing.drift])

    def apply(self) -> Installation:
        plan = self._workable_plan()
        if self._pass_gate():
            plan = self._workable_plan()
        store, scope = self._run.store, self._run.options.scope
        findings = list(store.findings)
        if plan.held and len(plan.held) == len(self.outcomes):
            return self._result(plan, findings)
        self._require_unedited()

        findings += plan.store_plan.findings
        plan.placing.claim()
        write_wanted(scope, self._settled_wanted())
        write_lock(scope, self._settled_lock())
        findings += store.apply(plan.store_plan)
        findings += plan.placing.apply()
        findings += self._orphans(plan)
        for name in plan.revoked:
            hint = f"run `agentpack update {name}` for another release, or `agentpack remove {name}`"
            findings.append(warning("package-unloaded", "this revoked package is unloaded", path=name, hint=hint))
        return self._result(plan, findings)

    def _reviewed(self, prepared: Prepared) -> Outcome:
        name, choice = prepared.pinned.name, prepared.choice
        findings = [*prepared.notes, *prepared.release.warnings]
        if self._run.options.policy.threshold > 1 and (choice.package.public_key or choice.package.identity):
            message = "the project's signer was not checked, because your policy has a threshold of its own signers"
            findings.append(warning("signer-unused", message, path=name))
        if prepared.is_as_locked:
            return Ready(prepared, findings=tuple(findings))
        try:
            with disk_errors():
                findings += raise_on_errors(gate.check_succession(prepared))
                placements = place_all([prepared], self._run.options.scope, {}, [])
                reviews = gate.review(prepared, self._earlier(choice), placements)
        except AgentpackError as failure:
            return self._failed(name, failure)
        return Ready(prepared, tuple(reviews), tuple(findings))

    def _earlier(self, choice: Choice) -> gate.Earlier | None:
        previous = self._previous.locked(choice.package.name)
        if previous is None or choice.locked is None:
            return None
        return gate.Earlier(previous.releases, previous.placements, choice.locked.skills is not None)

    def _failed(self, name: str, failure: AgentpackError) -> Held | Revoked:
        """Whatever the failure, a package may stay as it was only if that is not revoked."""
        run = self._run
        revocations = revocations_of(name, run.wanted.packages.get(name), run.lock.get(name), run.preparer)
        if not revocations:
            return Held(failure)
        codes = {finding.code for finding in revocations}
        return Revoked((*revocations, *(finding for finding in failure.findings if finding.code not in codes)))

    def _plan(self, outcomes: Mapping[str, Outcome] | None = None, skipped: Sequence[str] = ()) -> ScopePlan:
        return ScopePlan(self._run, dict(outcomes or self.outcomes), self._previous, skipped)

    def _workable_plan(self) -> ScopePlan:
        """Holds each package that something is in the way of."""
        plan = self._plan()
        if not plan.refusals:
            return plan
        not_tried = Held(CheckFailed())
        waiting = sorted((*plan.removed, *plan.ready), key=self._turn)
        settled = self.outcomes | dict.fromkeys(waiting, not_tried)
        for name in waiting:
            refusals = self._plan(settled | {name: self.outcomes[name]}).refusals
            if refusals:
                self.outcomes[name] = self._failed(name, CheckFailed(*refusals))
            settled[name] = self.outcomes[name]
        plan = self._plan()
        if plan.refusals and plan.revoked:
            return self._plan_around(plan)
        if len(plan.held) < len(self.outcomes):
            raise_on_errors(plan.refusals)
        return plan

    def _turn(self, name: str) -> int:
        """What goes makes room, and what is there already wins a clash."""
        outcome = self.outcomes[name]
        if isinstance(outcome, Ready):
            return 1 if outcome.prepared.is_as_locked else 2
        return 0

    def _plan_around(self, refused: ScopePlan) -> ScopePlan:
        """One settings file that cannot be edited must not keep a revoked package in every other tool."""
        skipped: list[str] = []
        refusals: list[Finding] = []
        plan = refused
        while files := {str(finding.path) for finding in plan.refusals}.difference(skipped):
            refusals += plan.refusals
            skipped += files
            plan = self._plan(skipped=skipped)
        if plan.refusals:
            raise CheckFailed(*dict.fromkeys([*self._outcome_findings(), *plan.refusals]))
        for name in plan.revoked:
            self.outcomes[name] = Revoked((*self.outcomes[name].findings, *refusals))
        return plan

    def _pass_gate(self) -> bool:
        """Returns whether it stopped a package."""
        options, has_stopped = self._run.options, False
        for name, outcome in self.outcomes.items():
            if not isinstance(outcome, Ready):
                continue
            stops = any(review.stops for review in outcome.reviews)
            if stops and options.confirm is not None and not options.accept_authority:
                verdicts = gate.verdicts(outcome.reviews, is_accepted=options.confirm(outcome.reviews), was_shown=True)
            else:
                verdicts = gate.verdicts(outcome.reviews, is_accepted=options.accept_authority)
            try:
                self.outcomes[name] = replace(outcome, findings=tuple(raise_on_errors([*outcome.findings, *verdicts])))
            except CheckFailed as failure:
                self.outcomes[name] = self._failed(name, failure)
                has_stopped = True
        return has_stopped

    def _require_unedited(self) -> None:
        """A download or a question can take long enough for someone to save an edit."""
        scope = self._run.options.scope
        if read_wanted(scope).content != self._run.wanted.content or read_lock(scope) != self._run.lock:
            message = "agentpack.toml or its lock changed while this ran"
            raise CheckFailed.of("conflict", message, hint="run the command again")

    def _settled_wanted(self) -> Wanted:
        wanted = self._run.wanted
        for name, outcome in self.outcomes.items():
            if isinstance(outcome, Ready):
                wanted = with_package(wanted, self._wanted.packages[name])
            elif isinstance(outcome, Removed):
                wanted = without_package(wanted, name)
        return wanted

    def _settled_lock(self) -> dict[str, LockedPackage]:
        lock = dict(self._run.lock)
        for name, outcome in self.outcomes.items():
            if isinstance(outcome, Ready):
                lock[name] = outcome.prepared.pinned
            elif isinstance(outcome, Removed):
                lock.pop(name, None)
        return lock

    def _orphans(self, plan: ScopePlan) -> Iterator[Finding]:
        return find_orphans(self._run.options.scope, plan.placements, plan.held)

    def _outcome_findings(self) -> list[Finding]:
        return [finding for outcome in self.outcomes.values() for finding in outcome.findings]

    def _result(self, plan: ScopePlan, findings: Sequence[Finding]) -> Installation:
        run = self._run
        changed = set(map(package_of, plan.to_write))
        changed |= {name for name in plan.ready if run.wanted.packages.get(name) != self._wanted.packages[name]}
        changed |= {name for name, item in plan.ready.items() if item.prepared.choice.locked != item.prepared.pinned}
        packages = [
            as_package(plan.ready[name].prepared, plan.placements)
            if name in plan.ready
            else replace(locked_package(locked), revoked=name in plan.revoked)
            for name, locked in sorted(self._settled_lock().items())
        ]
        failures = [item.failure for item in self.outcomes.values() if isinstance(item, Held)]
        return Installation(
            packages=tuple(packages),
            outcomes={name: outcome.state for name, outcome in self.outcomes.items()},
            changed=tuple(sorted(changed)),
            removed=tuple(plan.removed),
            diffs={review.name: review.diff for review in self.reviews},
            findings=_each_once([*self._outcome_findings(), *plan.warnings(), *findings]),
            error_type=_error_type(failures) if not plan.revoked else CheckFailed,
        )


def _error_type(failures: Sequence[AgentpackError]) -> type[AgentpackError]:
    """A check that said no comes first, as trying again would not help."""
    return type(min(failures, key=lambda failure: failure.exit_code, default=CheckFailed()))


def _each_once(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    """One obstacle may hold several packages."""
    return tuple(dict.fromkeys(findings))
