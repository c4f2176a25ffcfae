"""`add`, `install`, `update` and `remove`, for the command line and the library alike.

Each says which packages are wanted, and then all take the same steps, which follow here in their order: resolve, fetch
and verify; review; gate; plan; apply. A package that fails a step raises nothing. It is held as it was, or unloaded if
it is revoked, its errors are among the findings of the result, and the others go on.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from agentpack.core.about import PACKAGE_LOCK_PATH
from agentpack.core.errors import AgentpackError, CheckFailed, UsageError, disk_errors, raise_on_errors
from agentpack.core.findings import has_errors, warning
from agentpack.installer.gate import check_authority
from agentpack.packages.addition import Addition, Renewal, as_added, as_wanted
from agentpack.packages.git_exclude import exclude_file, exclude_links
from agentpack.packages.known_projects import remember
from agentpack.packages.last_install import unless_unchanged
from agentpack.packages.lock import write_lock
from agentpack.packages.outcomes import Outcome, Ready, Removed, failed
from agentpack.packages.ownership import announce_unproven
from agentpack.packages.package_policy import why_signer_is_unused
from agentpack.packages.placements import check_anything_placed, place_all, tools_for
from agentpack.packages.receipt import package_of
from agentpack.packages.releases import Candidate, Choice, Releases, about_package
from agentpack.packages.results import Installation, as_warning
from agentpack.packages.reviews import check_against_lock, review
from agentpack.packages.scope_plan import ScopePlan, workable_plan
from agentpack.packages.session import Options, Session, open_session, with_catalogs
from agentpack.packages.wanted import Wanted, with_package, without_package, write_wanted
from agentpack.reports.comparison import comparison
from agentpack.reports.patches import make_patches, with_patches
from agentpack.reports.report import Report

_PACKAGES_AT_ONCE = 4

# By name, each package that is to stay, or why it cannot be had.
_Candidates = dict[str, Candidate | AgentpackError]
# Gets the outcomes of the gate, and calls the function that plans and applies them once it has cleared their places.
_RoomMaker = Callable[[Mapping[str, Outcome], Callable[[], Installation]], Installation]


def add(additions: Sequence[Addition], options: Options, make_room: _RoomMaker | None = None) -> Installation:
    """An addition that cannot be used stops no other. If none can be used, that is raised."""
    options = with_catalogs(options, "now")
    return _with_catalog_notes(_add(additions, options, make_room), options)


def _add(additions: Sequence[Addition], options: Options, make_room: _RoomMaker | None) -> Installation:
    with open_session(options, is_writable=True) as session:
        wanted = session.wanted
        renewals: dict[str, Renewal] = {}
        failures: list[AgentpackError] = []
        for addition in additions:
            try:
                package, renewal = as_wanted(addition, wanted, options)
                wanted = with_package(wanted, package)
            except AgentpackError as failure:
                failures.append(failure)
                continue
            renewals[package.name] = renewal
        if failures and not renewals:
            raise _as_one(failures)
        if session.unlisted().keys() - renewals.keys():
            # With these packages alone in a new agentpack.toml, the next run would remove the others.
            return _install(session, _fetch(session, session.wanted, {}))
        candidates = _fetch(session, wanted, renewals)
        for name, renewal in renewals.items():
            if isinstance(added := candidates[name], Candidate):
                candidates[name] = as_added(added, renewal)
        if make_room is None:
            return _with_failures(_install(session, candidates), failures)
        gated = {name: _gate(session, name, outcome) for name, outcome in _review_all(session, candidates).items()}
        return _with_failures(make_room(gated, lambda: _apply(session, workable_plan(session, gated))), failures)


def install(options: Options, *, locked: bool, check: bool) -> Installation:
    options = with_catalogs(options, "hourly")
    return _with_catalog_notes(install_as_consulted(options, locked=locked, check=check), options)


def install_as_consulted(options: Options, *, locked: bool, check: bool) -> Installation:
    """For `options` that have been through `with_catalogs`."""
    in_full = partial(_install_in_full, options, locked=locked, check=check)
    return in_full() if check else unless_unchanged(options.scope, options.policy, in_full)


def _install_in_full(options: Options, *, locked: bool, check: bool) -> Installation:
    with open_session(options, is_writable=not check, merges=not check, keeps_lock=locked or check) as session:
        candidates = _fetch(session, session.wanted, {})
        if not check:
            return _install(session, candidates)
        plan = ScopePlan(session, _review_all(session, candidates))
        return plan.result(plan.drift())


def update(names: Sequence[str], options: Options) -> Installation:
    options = with_catalogs(options, "now")
    with open_session(options, is_writable=True) as session:
        result = _install(session, _fetch(session, session.wanted, _renewals(session, names)))
    return _with_catalog_notes(result, options)


def preview_update(names: Sequence[str], options: Options) -> tuple[Installation, dict[str, Report]]:
    """Changes nothing. The reports are by package."""
    diffs, reports = {}, {}
    options = with_catalogs(options, "now")
    with open_session(options, is_writable=False) as session:
        candidates = _fetch(session, session.wanted, _renewals(session, names))
        plan = ScopePlan(session, _review_all(session, candidates))
        for item in plan.reviews:
            patches = make_patches(item.old, item.new, item.diff)
            diffs[item.name] = with_patches(item.diff, patches)
            reports[item.name] = comparison(item.old, item.new, item.diff, patches)
        return _with_catalog_notes(replace(plan.result(), diffs=diffs), options), reports


def remove(names: Sequence[str], options: Options) -> Installation:
    """What is wrong with another package is only a warning here."""
    with open_session(options, is_writable=True) as session:
        # After a kill, a package may be left in the lock or the receipt alone.
        _require_known(names, {*session.wanted.packages, *session.lock, *session.receipt.packages})
        wanted = session.wanted
        for name in session.wanted.packages.keys() & set(names):
            wanted = without_package(wanted, name)
        others = {name: item for name, item in _fetch(session, wanted, {}).items() if name not in names}
        result = _install(session, others)
    if not set(map(package_of, names)) <= set(result.removed):
        return result
    return replace(result, findings=tuple(map(as_warning, result.findings)))


def _fetch(session: Session, wanted: Wanted, renewals: Mapping[str, Renewal]) -> _Candidates:
    """Resolves, fetches and verifies each wanted package, several at once."""
    failures = session.unlisted()
    choices = {}
    for name, package in sorted(wanted.packages.items()):
        locked = session.lock.get(name)
        try:
            tools = tools_for(package, wanted, session.scope, locked)
        except UsageError as failure:
            failures[name] = UsageError(*about_package(name, failure.findings))
            continue
        renewal = renewals.get(name, Renewal())
        choice = Choice(package, tools, locked, renewal.source, renewal.app_id, renewal.found)
        if session.keeps_lock and not (choice.lock_holds and choice.is_placed_as_locked):
            failures[name] = _lock_outdated(name)
        elif session.lapses and (name in renewals or not choice.lock_holds):
            failures[name] = CheckFailed(*about_package(name, session.lapses))
        else:
            choices[name] = choice
    if session.keeps_lock:
        failures = {name: _lock_outdated(name) for name in session.lock if name not in wanted.packages} | failures
    threads = ThreadPoolExecutor(_PACKAGES_AT_ONCE)
    # Ctrl-C stops a download at once only on the main thread.
    each = map if len(choices) == 1 else threads.map
    try:
        fetched = each(partial(_fetch_one, session.releases), choices.values())
        return {**failures, **dict(zip(choices, fetched, strict=True))}
    finally:
        threads.shutdown(cancel_futures=True)


def _fetch_one(releases: Releases, choice: Choice) -> Candidate | AgentpackError:
    try:
        with disk_errors():
            return releases.fetch(choice)
    except AgentpackError as failure:
        return type(failure)(*about_package(choice.package.name, failure.findings))


def _install(session: Session, candidates: _Candidates) -> Installation:
    """Reviews, gates, plans and applies."""
    reviewed = _review_all(session, candidates)
    # Planned before the gate too, so that nobody is asked about a package that something is in the way of.
    plan = workable_plan(session, reviewed)
    gated = {name: _gate(session, name, outcome) for name, outcome in plan.outcomes.items()}
    if all(isinstance(gated[name], Ready) for name in plan.ready):
        return _apply(session, plan.with_notes(gated))
    return _apply(session, workable_plan(session, gated))


def _review_all(session: Session, candidates: _Candidates) -> dict[str, Outcome]:
    """A package that is known here, and is no candidate, is removed."""
    known = {*session.wanted.packages, *session.lock, *map(package_of, session.receipt.packages), *candidates}
    outcomes: dict[str, Outcome] = dict.fromkeys(sorted(known), Removed())
    for name, item in candidates.items():
        outcomes[name] = _review(session, item) if isinstance(item, Candidate) else failed(session, name, item)
    return outcomes


def _review(session: Session, candidate: Candidate) -> Outcome:
    package = candidate.choice.package
    findings = [*candidate.notes, *candidate.release.warnings]
    if reason := why_signer_is_unused(package, session.releases.policy):
        message = f"the project's signer was not checked, because {reason}"
        findings.append(warning("signer-unused", message, path=package.name))
    if candidate.is_as_locked:
        return Ready(candidate, findings=tuple(findings))
    try:
        with disk_errors():
            findings += raise_on_errors(check_against_lock(candidate))
            placements = place_all([candidate], session.scope, {}, [])
            if candidate.choice.renew_from is not None and not candidate.choice.is_placed_as_locked:
                raise_on_errors(check_anything_placed(package.name, placements))
            reviews = review(candidate, session.baselines.locked(package.name), placements, session.scope)
    except AgentpackError as failure:
        return failed(session, package.name, failure)
    return Ready(candidate, tuple(reviews), tuple(findings))


def _gate(session: Session, name: str, outcome: Outcome) -> Outcome:
    if not isinstance(outcome, Ready):
        return outcome
    findings = (*outcome.findings, *check_authority(outcome.reviews, session.consent))
    if has_errors(findings):
        return failed(session, name, CheckFailed(*findings))
    return replace(outcome, findings=findings)


def _apply(session: Session, plan: ScopePlan) -> Installation:
    """There is no journal across these steps, because running tools rewrite their settings.

    The receipt first claims all that may be written, and `agentpack.toml` and the lock come next. Every run plans from
    that whole state, so whichever runs next finishes a killed one.
    """
    findings = [*session.notes, *session.store.findings]
    is_all_held = bool(plan.held) and len(plan.held) == len(plan.outcomes)
    if session.receipt.packages or (plan.lock and not is_all_held):
        findings += remember(session.scope)
    if is_all_held:
        return plan.result(findings)
    session.require_unedited()

    findings += plan.store_plan.findings
    findings += session.move.apply(plan.held, force=session.consent.backup_conflicts or bool(plan.revoked))
    findings += announce_unproven(session.scope, plan.unproven)
    plan.placement_plan.claim()
    exclude = exclude_file(session.scope)
    if exclude is not None:
        exclude_links(session.scope, *exclude)
    write_wanted(session.scope, plan.wanted)
    write_lock(session.scope, plan.lock)
    findings += session.store.apply(plan.store_plan)
    findings += plan.placement_plan.apply()
    if exclude is not None:
        exclude_links(session.scope, *exclude)
    findings += plan.orphans()
    for name in plan.revoked:
        hint = f"run `agentpack update {name}` for another release, or `agentpack remove {name}`"
        findings.append(warning("package-unloaded", "this revoked package is unloaded", path=name, hint=hint))
    return plan.result(findings)


def _with_catalog_notes(result: Installation, options: Options) -> Installation:
    """A lapse that has stopped a package is not said again."""
    said = {finding.code for finding in result.findings} & {lapse.code for lapse in options.catalogs.lapses}
    notes = (note for note in options.catalogs.notes if note.code not in said)
    return replace(result, findings=(*notes, *result.findings))


def _as_one(failures: Sequence[AgentpackError]) -> AgentpackError:
    """A check that said no comes first, as trying again would not help."""
    gravest = min(failures, key=lambda failure: failure.exit_code)
    return type(gravest)(*(finding for failure in failures for finding in failure.findings))


def _with_failures(result: Installation, failures: Sequence[AgentpackError]) -> Installation:
    if not failures:
        return result
    if has_errors(result.findings):
        failure = _as_one([*failures, result.error_type(*result.findings)])
        return replace(result, findings=failure.findings, error_type=type(failure))
    failure = _as_one(failures)
    return replace(result, findings=(*failure.findings, *result.findings), error_type=type(failure))


def _renewals(session: Session, names: Sequence[str]) -> dict[str, Renewal]:
    """With no `names`, of every package."""
    packages = session.wanted.packages
    _require_known(names, {*packages, *session.unlisted()})
    return {name: Renewal(package.source) for name, package in packages.items() if not names or name in names}


def _lock_outdated(name: str) -> AgentpackError:
    message, hint = f"{name} is not pinned as agentpack.toml asks", "run `agentpack install`, and commit the lock"
    return CheckFailed.of("lock-outdated", message, path=PACKAGE_LOCK_PATH, hint=hint)


def _require_known(names: Sequence[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise UsageError.of("usage", "there is no such package", path=name, hint="`agentpack list` names them")
