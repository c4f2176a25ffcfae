"""The decision to stop an install: succession, the policy's level, approval and consent."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from agentpack.authority.changes import Change, stops_at
from agentpack.authority.diff import Diff
from agentpack.authority.snapshot import Snapshot
from agentpack.bundle.facts import Application
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import Finding, Summary, error, info, summarised, warning
from agentpack.core.text import counted, visible
from agentpack.core.versions import is_older
from agentpack.reports.summary import consent_lines, refusal_lines
from agentpack.trust.policy_file import UpgradeLevel


@dataclass(frozen=True)
class Review:
    """What a release changes, against the one that it replaces or against nothing."""

    # The package's or its plugin's. A release that is unpacked has none.
    name: str
    old: Snapshot
    new: Snapshot
    diff: Diff
    # What the policy says of the release's signers.
    level: UpgradeLevel = "widened"
    # The reviewers who approved the release, and so the plugins that it pins.
    approvers: tuple[str, ...] = ()
    # The arguments with which `inspect` shows it, quoted for a shell.
    target: str = ""

    @property
    def widening(self) -> list[Change]:
        return [change for change in self.diff.changes if stops_at(change, self.level)]

    @property
    def stops(self) -> list[Change]:
        return [] if self.approvers else self.widening

    @property
    def lines(self) -> tuple[str, ...]:
        """Fit for a terminal."""
        if not self.name:
            return refusal_lines(self.old, self.new, self.diff)
        verdict = self.new.verdict
        why_unverified = f" ({verdict.reason})" if verdict.is_pinned else ""
        heading = visible(f"Package {self.name}: {self.new.record.facts.application}{why_unverified}")
        return heading, *consent_lines(self.old, self.new, self.diff)


@dataclass(frozen=True)
class Consent:
    """What the user has agreed to."""

    allow_downgrade: bool = False
    accept_authority: bool = False
    backup_conflicts: bool = False
    # Shows one release's reviews to a person, and returns their answer.
    confirm: Callable[[Sequence[Review]], bool] | None = None


@dataclass(frozen=True, kw_only=True)
class Predecessor:
    """The release that a folder or a package has now, and the words for refusing its successor."""

    application: Application
    state: Literal["installed", "locked"]
    # Such as "this folder holds com.example.app 1.0.0".
    described: str
    other_application_hint: str
    downgrade_hint: str
    package: str | None = None


def check_succession(old: Predecessor, new: Application, *, allow_downgrade: bool) -> list[Finding]:
    """Raises `CheckFailed` for another application, as nothing else about the two is worth saying."""
    if old.application.id != new.id:
        message = f"{old.described}, not {new.id}"
        raise CheckFailed.of("other-application", message, path=old.package, hint=old.other_application_hint)
    version = old.application.version
    older = is_older(new.version, than=version)
    if new.version == version or older is False:
        return []
    relation = "is older than" if older else "cannot be shown to be newer than"
    message = f"{new.version} {relation} the {old.state} {version}"
    if allow_downgrade:
        return [warning("downgrade", message, path=old.package)]
    return [error("downgrade", message, path=old.package, hint=old.downgrade_hint)]


def check_authority(reviews: Sequence[Review], consent: Consent) -> list[Finding]:
    """An error for each widening change that nobody has agreed to, and a warning for each that the user has.

    `reviews` are those of one release and its plugins. One answer holds for them all.
    """
    is_accepted, was_asked = consent.accept_authority, False
    if not is_accepted and consent.confirm is not None and any(review.stops for review in reviews):
        is_accepted, was_asked = consent.confirm(reviews), True
    findings: list[Finding] = []
    for review in reviews:
        findings += _notes(review)
        if review.stops:
            findings += _verdicts(review, is_accepted=is_accepted, was_asked=was_asked)
    return findings


def in_words(change: Change) -> str:
    place = "" if change.path in (None, change.subject) else f" ({change.path})"
    cues = "".join(f"; {cue.name} on line {cue.line}: {cue.text}" for cue in change.cues)
    return f"{change.area}: {change.subject}: {change.detail}{place}{cues}"


def _notes(review: Review) -> Iterator[Finding]:
    """What the comparison had to say, and what the level and the approval let pass."""
    path = review.name or None
    for finding in review.diff.findings:
        yield replace(finding, message=f"{review.name}: {finding.message}") if review.name else finding
    by_level = sum(stops_at(change, "widened") and not stops_at(change, review.level) for change in review.diff.changes)
    if by_level:
        message = f'the signers have upgrades = "grants", which lets {counted(by_level, "widening change")} pass'
        yield warning("upgrade-level", message, path=path, hint="`agentpack diff` shows every change")
    if review.approvers and review.widening:
        names = " and ".join(f'"{name}"' for name in review.approvers)
        amount = counted(len(review.widening), "widening change")
        yield info("approved", f"the approval of {names} lets {amount} pass", path=path)


def _verdicts(review: Review, *, is_accepted: bool, was_asked: bool) -> list[Finding]:
    """A finding for each change that stops. A terminal shows the summary in their place, unless it just has."""
    path = review.name or None
    amount = counted(len(review.stops), "widening change")
    if is_accepted:
        message = f"you accepted {amount}" if review.name else f"--accept-authority accepts {amount}"
        in_all = warning("authority-widened", message, path=path)
    else:
        in_all = error("authority-widened", f"this needs your consent to {amount}", path=path, hint=_hint(review))
    each = [replace(in_all, message=in_words(change)) for change in review.stops]
    return summarised(each, Summary(() if was_asked else review.lines, in_all))


def _hint(review: Review) -> str:
    command = "update --dry-run" if review.name else "diff"
    if review.old.is_nothing:
        command = f"inspect {review.target}".rstrip()
    return f"review it with `agentpack {command}`, then pass --accept-authority"
