"""What the gate is shown of a package: its release against the one that the lock pins, or against nothing."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from agentpack.authority.changes import Change
from agentpack.authority.diff import compare
from agentpack.authority.reach import Exposure, compare_exposed
from agentpack.authority.snapshot import Snapshot, Verdict, nothing_like
from agentpack.bundle.facts import Application
from agentpack.core import system
from agentpack.core.findings import Finding, warning
from agentpack.frameworks.placement import Placement
from agentpack.installer.gate import Predecessor, Review, check_succession
from agentpack.packages.baselines import Baseline
from agentpack.packages.lock import LockedPackage
from agentpack.packages.pins import RegistryPin, UnsignedPin, short_commit, unsigned_words
from agentpack.packages.plugins import Plugin
from agentpack.packages.releases import Candidate
from agentpack.packages.scope import Scope
from agentpack.registry.reference import parse_reference
from agentpack.sources.opening import approver_names, upgrade_level
from agentpack.trust.verification import Intact, Verified
from agentpack.upstream.origin import Origin

_PINNED_BY_SIGNED = "the package's signed record pins it"


def review(
    candidate: Candidate, baseline: Baseline | None, placements: Sequence[Placement], scope: Scope
) -> list[Review]:
    """The package first, then each plugin of it that changed. Only what `placements` give a tool counts."""
    name, release = candidate.pinned.name, candidate.release
    is_selection = candidate.pinned.skills is not None
    releases: dict[str, Intact] = {name: release}
    if not is_selection:
        releases |= {plugin.name: plugin.release for plugin in candidate.plugins}
    level, approvers = upgrade_level(release), approver_names(release)
    target = shlex.join(_inspect_arguments(candidate.pinned, scope))
    reviews = []
    for member, new in releases.items():
        after = Exposure(
            _offered(new, _why_unverified(candidate.pinned, member)), _sources(member, placements), is_selection
        )
        before = None
        if baseline is not None and member in baseline.releases:
            accepted = _accepted(baseline.releases[member])
            before = Exposure(accepted, _sources(member, baseline.placements), baseline.is_selection)
        old = nothing_like(after.snapshot) if before is None else before.snapshot
        diff = compare_exposed(before, after)
        if member == name:
            diff = replace(diff, changes=(*_new_source(candidate, baseline), *diff.changes))
        if member == name or diff.changes:
            reviews.append(Review(member, old, after.snapshot, diff, level, approvers, target))
    return reviews


def compare_with_plugins(
    name: str, old: Intact | None, new: Intact, old_plugins: Mapping[str, Intact], plugins: Sequence[Plugin]
) -> list[Review]:
    """All of a package, wherever it may be placed, then each plugin of it that changed."""
    reviews = [_compared(name, old, new)]
    for plugin in plugins:
        earlier = old_plugins.get(plugin.name)
        if earlier is None or earlier.contents.lock_bytes != plugin.release.contents.lock_bytes:
            reviews.append(_compared(plugin.name, earlier, plugin.release))
    return reviews


def check_against_lock(candidate: Candidate) -> list[Finding]:
    """An unsigned source can claim any id, so there the gate asks about a change of source instead."""
    old, new = candidate.choice.locked, candidate.pinned
    if old is None or candidate.is_locked_release:
        return []
    if isinstance(old.pin, RegistryPin) and isinstance(new.pin, RegistryPin):
        hint = f"to take it, run `agentpack add {new.source}:{new.version} --name {new.name}`"
        findings = _check_order(candidate, Application(old.pin.id, old.version), new.pin.id, hint)
        if old.version == new.version:
            message = f"version {new.version} was published again, as other bytes"
            findings.append(warning("version-exists", message, path=new.name))
        return findings
    if isinstance(old.pin, UnsignedPin) and isinstance(new.pin, UnsignedPin) and _place(old) == _place(new):
        return _check_tags(candidate, old.version, old.pin.origin, new.pin.origin)
    return []


def _check_tags(candidate: Candidate, old_version: str, old: Origin, new: Origin) -> list[Finding]:
    """A branch or a folder has no order of versions to keep to."""
    name = candidate.pinned.name
    if old.tag is None or new.tag is None:
        return []
    if old.tag != new.tag:
        hint = f'to take it, set version = "{candidate.pinned.version}" in agentpack.toml'
        return _check_order(candidate, Application(name, old_version), name, hint)
    if old.commit == new.commit:
        return []
    message = f"the tag {new.tag} has moved from {short_commit(str(old.commit))} to {short_commit(str(new.commit))}"
    return [warning("tag-moved", message, path=name, hint="a version should never change, so ask its publisher why")]


def _check_order(candidate: Candidate, old: Application, new_id: str, downgrade_hint: str) -> list[Finding]:
    choice, new = candidate.choice, candidate.pinned
    predecessor = Predecessor(
        application=old,
        state="locked",
        described=f"this package is {old.id}",
        other_application_hint=f"pass --name to install it beside that one, or run `agentpack remove {new.name}` first",
        downgrade_hint=downgrade_hint,
        package=new.name,
    )
    was_asked_for = not choice.lock_holds or choice.renew_from != choice.package.source
    return check_succession(predecessor, Application(new_id, new.version), allow_downgrade=was_asked_for)


def _new_source(candidate: Candidate, baseline: Baseline | None) -> list[Change]:
    """No signer stands behind an unsigned source, so the user has to: at first, and with nothing to compare."""
    old, new = candidate.choice.locked, candidate.pinned
    if not isinstance(new.pin, UnsignedPin):
        return []
    origin = new.pin.origin
    detail = unsigned_words(origin.commit)
    if old is not None and _place(old) != _place(new):
        detail += f", in place of {_place(old)[-1]}"
    elif baseline is not None:
        return []
    return [Change("widened", "source", _place(new)[-1], detail, kind="grant")]


def _place(package: LockedPackage) -> tuple[str, ...]:
    """The source, and last where the files really come from."""
    if not isinstance(package.pin, UnsignedPin):
        return (package.source,)
    origin = package.pin.origin
    where = f"{origin.location} ({origin.path})" if origin.path else origin.location
    return package.source, package.pin.plugin or "", where


def _inspect_arguments(package: LockedPackage, scope: Scope) -> list[str]:
    """With these, `inspect` shows this very release, from the working folder."""
    pin = package.pin
    if isinstance(pin, RegistryPin):
        reference = parse_reference(package.source)
        if reference.host is None:
            reference = reference._replace(repository=_from_here(reference.repository, scope))
        return [str(reference.pinned(pin.manifest_digest))]
    commit = (pin.origin.listing or pin.origin).commit
    arguments = [f"{package.source}#{commit}" if commit else _from_here(package.source, scope)]
    options = [("--path", pin.path), ("--plugin", pin.plugin), *(("--skill", name) for name in package.skills or ())]
    return arguments + [word for flag, value in options if value for word in (flag, value)]


def _from_here(folder: str, scope: Scope) -> str:
    path = Path(system.relative_if_possible(str(scope.settings_folder / folder), Path.cwd()))
    return path.as_posix() if path.is_absolute() or path.parts[:1] == ("..",) else f"./{path.as_posix()}"


def _why_unverified(package: LockedPackage, member: str) -> str:
    if not isinstance(package.pin, UnsignedPin):
        return _PINNED_BY_SIGNED
    return unsigned_words(package.pin.origin.commit) if member == package.name else "the unsigned package pins it"


def _sources(name: str, placements: Sequence[Placement]) -> set[str]:
    return {path for placement in placements if placement.package == name for path in placement.sources}


def _compared(name: str, old: Intact | None, new: Intact) -> Review:
    after = _offered(new)
    before = nothing_like(after) if old is None else _accepted(old)
    return Review(name, before, after, compare(before, after))


def _offered(release: Intact, why_unverified: str = _PINNED_BY_SIGNED) -> Snapshot:
    verdict = _verdict(release, why_unverified)
    return Snapshot(verdict, release.contents.record, release.digest, release.contents)


def _accepted(release: Intact) -> Snapshot:
    verdict = _verdict(release, "it is the release that was accepted earlier")
    return Snapshot(verdict, release.contents.record, release.digest, release.contents)


def _verdict(release: Intact, otherwise: str) -> Verdict:
    if isinstance(release, Verified):
        return Verdict(True, signers=release.signers, approvers=release.approvers)
    return Verdict(False, otherwise, is_pinned=True)
