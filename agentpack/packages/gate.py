"""Holds each release that the lock does not pin yet to the one that it replaces, or to nothing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from agentpack.authority.changes import Change, stops_at
from agentpack.authority.diff import Diff, compare
from agentpack.authority.reach import Exposure, compare_exposed
from agentpack.authority.snapshot import Snapshot, Verdict, nothing_like
from agentpack.core.findings import Finding, Summary, error, summarised, warning
from agentpack.core.text import counted, visible
from agentpack.core.versions import is_older
from agentpack.frameworks.placement import Placement
from agentpack.installer.upgrade_rules import in_words, passed_by_approval, passed_by_level
from agentpack.packages.plugins import Plugin
from agentpack.packages.preparing import Prepared
from agentpack.reports.summary import consent_lines
from agentpack.sources.opening import approver_names, upgrade_level
from agentpack.trust.policy_file import UpgradeLevel
from agentpack.trust.verification import Intact, Verified


class Review(NamedTuple):
    name: str
    old: Snapshot
    new: Snapshot
    diff: Diff
    level: UpgradeLevel = "widened"
    # The reviewers who approved the package, and so the plugins that it pins.
    approvers: tuple[str, ...] = ()

    @property
    def widening(self) -> list[Change]:
        return [change for change in self.diff.changes if stops_at(change, self.level)]

    @property
    def stops(self) -> list[Change]:
        return [] if self.approvers else self.widening

    @property
    def lines(self) -> tuple[str, ...]:
        """Fit for a terminal."""
        return visible(f"Package {self.name}: {self.new.record.facts.application}"), *consent_lines(
            self.old, self.new, self.diff
        )


@dataclass(frozen=True)
class Earlier:
    """The release that the lock pins and its plugins, by name, and what they gave each tool."""

    releases: Mapping[str, Intact]
    placements: Sequence[Placement]
    is_selection: bool


def review(prepared: Prepared, previous: Earlier | None, placements: Sequence[Placement]) -> list[Review]:
    """The package first, then each plugin of it that changed. Only what `placements` give a tool counts."""
    name, release = prepared.pinned.name, prepared.release
    is_selection = prepared.pinned.skills is not None
    releases: dict[str, Intact] = {name: release}
    if not is_selection:
        releases |= {plugin.name: plugin.release for plugin in prepared.plugins}
    reviews = []
    for member, new in releases.items():
        after = Exposure(_offered(new), _sources(member, placements), is_selection)
        before = None
        if previous is not None and member in previous.releases:
            accepted = _accepted(previous.releases[member])
            before = Exposure(accepted, _sources(member, previous.placements), previous.is_selection)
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


def check_succession(prepared: Prepared) -> Iterator[Finding]:
    choice, new = prepared.choice, prepared.pinned
    old = choice.locked
    if old is None or old.manifest_digest == new.manifest_digest:
        return
    if old.id != new.id:
        hint = f"pass --name to install it beside that one, or run `agentpack remove {new.name}` first"
        yield error("other-application", f"this package is {old.id}, not {new.id}", path=new.name, hint=hint)
    elif old.version == new.version:
        yield warning("version-exists", f"version {new.version} was published again, as other bytes", path=new.name)
    elif is_older(new.version, than=old.version) is not False:
        relation = "is older than" if is_older(new.version, than=old.version) else "cannot be shown to be newer than"
        message = f"{new.version} {relation} the locked {old.version}"
        was_asked_for = not choice.lock_holds or choice.renew_from != choice.package.source
        if was_asked_for:
            yield warning("downgrade", message, path=new.name)
        else:
            hint = f"to take it, run `agentpack add {new.source}:{new.version} --name {new.name}`"
            yield error("downgrade", message, path=new.name, hint=hint)


def verdicts(reviews: Sequence[Review], *, is_accepted: bool, was_shown: bool = False) -> Iterator[Finding]:
    """A finding for each change that stops. A terminal shows each review's summary in their place."""
    for item in reviews:
        yield from (replace(finding, message=f"{item.name}: {finding.message}") for finding in item.diff.findings)
        yield from (replace(finding, path=item.name) for finding in passed_by_level(item.diff, item.level))
        if item.approvers and item.widening:
            yield replace(passed_by_approval(item.widening, item.approvers), path=item.name)
        if not item.stops:
            continue
        amount = counted(len(item.stops), "widening change")
        if is_accepted:
            in_all = warning("authority-widened", f"you accepted {amount}", path=item.name)
        else:
            in_all = error(
                "authority-widened", f"this needs your consent to {amount}", path=item.name, hint=_hint(item)
            )
        each = (replace(in_all, message=in_words(change)) for change in item.stops)
        yield from summarised(each, Summary(() if was_shown else item.lines, in_all))


def _hint(item: Review) -> str:
    command = "agentpack inspect" if item.old.is_nothing else "agentpack update --dry-run"
    return f"review it with `{command}`, then pass --accept-authority"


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
