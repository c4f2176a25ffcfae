"""What the gate is shown of a package: its release against the one that the lock pins, or against nothing."""

from collections.abc import Mapping, Sequence

from agentpack.authority.diff import compare
from agentpack.authority.reach import Exposure, compare_exposed
from agentpack.authority.snapshot import Snapshot, Verdict, nothing_like
from agentpack.bundle.facts import Application
from agentpack.core.findings import Finding, warning
from agentpack.frameworks.placement import Placement
from agentpack.installer.gate import Predecessor, Review, check_succession
from agentpack.packages.baselines import Baseline
from agentpack.packages.plugins import Plugin
from agentpack.packages.releases import Candidate
from agentpack.sources.opening import approver_names, upgrade_level
from agentpack.trust.verification import Intact, Verified


def review(candidate: Candidate, baseline: Baseline | None, placements: Sequence[Placement]) -> list[Review]:
    """The package first, then each plugin of it that changed. Only what `placements` give a tool counts."""
    name, release = candidate.pinned.name, candidate.release
    is_selection = candidate.pinned.skills is not None
    releases: dict[str, Intact] = {name: release}
    if not is_selection:
        releases |= {plugin.name: plugin.release for plugin in candidate.plugins}
    reviews = []
    for member, new in releases.items():
        after = Exposure(_offered(new), _sources(member, placements), is_selection)
        before = None
        if baseline is not None and member in baseline.releases:
            accepted = _accepted(baseline.releases[member])
            before = Exposure(accepted, _sources(member, baseline.placements), baseline.is_selection)
        old = nothing_like(after.snapshot) if before is None else before.snapshot
        diff = compare_exposed(before, after)
        if member == name or diff.changes:
            reviews.append(Review(member, old, after.snapshot, diff, upgrade_level(release), approver_names(release)))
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
    choice, new = candidate.choice, candidate.pinned
    old = choice.locked
    if old is None or old.manifest_digest == new.manifest_digest:
        return []
    predecessor = Predecessor(
        application=Application(old.id, old.version),
        state="locked",
        described=f"this package is {old.id}",
        other_application_hint=f"pass --name to install it beside that one, or run `agentpack remove {new.name}` first",
        downgrade_hint=f"to take it, run `agentpack add {new.source}:{new.version} --name {new.name}`",
        package=new.name,
    )
    was_asked_for = not choice.lock_holds or choice.renew_from != choice.package.source
    findings = check_succession(predecessor, Application(new.id, new.version), allow_downgrade=was_asked_for)
    if old.version == new.version:
        message = f"version {new.version} was published again, as other bytes"
        findings.append(warning("version-exists", message, path=new.name))
    return findings


def _sources(name: str, placements: Sequence[Placement]) -> set[str]:
    return {path for placement in placements if placement.package == name for path in placement.sources}


def _compared(name: str, old: Intact | None, new: Intact) -> Review:
    after = _offered(new)
    before = nothing_like(after) if old is None else _accepted(old)
    return Review(name, before, after, compare(before, after))


def _offered(release: Intact) -> Snapshot:
    verdict = _verdict(release, "the package's signed record pins it")
    return Snapshot(verdict, release.contents.record, release.digest, release.contents)


def _accepted(release: Intact) -> Snapshot:
    verdict = _verdict(release, "it is the release that was accepted earlier")
    return Snapshot(verdict, release.contents.record, release.digest, release.contents)


def _verdict(release: Intact, otherwise: str) -> Verdict:
    if isinstance(release, Verified):
        return Verdict(True, signers=release.signers, approvers=release.approvers)
    return Verdict(False, otherwise, is_pinned=True)
