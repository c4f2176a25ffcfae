"""What `diff --workspace` shows: a table of the members, and then a comparison for each one that changed."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from agentpack.authority.changes import stops_at
from agentpack.authority.diff import Diff
from agentpack.core.findings import Finding
from agentpack.core.jsondata import JsonObject
from agentpack.core.text import counted, shortened
from agentpack.reports.report import Banner, Group, Report, Row, Section, WorkspaceReport

Status = Literal["changed", "new", "failed", "unchanged"]
_STATUSES: tuple[Status, ...] = ("changed", "new", "failed", "unchanged")
_LONGEST_LIST = 400


@dataclass(frozen=True)
class MemberDiff:
    """Holds no open release, so that any number of members can wait for the report."""

    name: str
    status: Status
    findings: Sequence[Finding] = ()
    # These three are `None` for a member that failed.
    diff: Diff | None = None
    old: JsonObject | None = None
    new: JsonObject | None = None
    # Only for one that is changed or new.
    report: Report | None = None

    def count(self, level: str) -> int:
        """How many changes stop at `level`."""
        if self.diff is None:
            return 0
        return sum(stops_at(change, level) for change in self.diff.changes)


def workspace_report(
    prefix: str, members: Sequence[MemberDiff], skipped: Mapping[str, str], removed: Sequence[str] | None
) -> WorkspaceReport:
    """`skipped` gives the reason for each name. `removed` is `None` if nobody can tell."""
    listed = sorted((member for member in members if member.status != "unchanged"), key=_urgency)
    reports = {member.name: member.report for member in listed if member.report is not None}
    sections = []
    if listed:
        columns = ("Member", "Status", "Version", "Authority", "Files")
        links = [member.name if member.name in reports else None for member in listed]
        sections.append(Section(f"Members ({len(listed):,})", columns, list(map(_row, listed)), links=links))
    if removed:
        rows = [(name, "removed", "its releases stay in the registry until you revoke them") for name in removed]
        sections.append(Section(f"Published, but no member ({len(rows):,})", ("Name", "Status", "Note"), rows))
    if problems := [(member.name, str(finding)) for member in listed for finding in member.findings]:
        sections.append(Section(f"Errors and warnings ({len(problems):,})", ("Member", "Finding"), problems))
    if skipped:
        sections.append(Section(f"Skipped ({len(skipped):,})", ("Why", "Entries"), _by_reason(skipped), is_minor=True))
    statuses = Counter(member.status for member in members)
    counts = ", ".join(f"{statuses[status]:,} {status}" for status in _STATUSES)
    if removed is None:
        counts += "; the registry does not list its repositories, so removed members are not known"
    elif removed:
        counts += f"; {len(removed):,} removed"
    overview = Report(prefix, _banners(members), sections, [Group(f"{counted(len(members), 'member')}: {counts}")])
    return WorkspaceReport(overview, reports)


def _by_reason(skipped: Mapping[str, str]) -> list[Row]:
    names: dict[str, list[str]] = defaultdict(list)
    for name, reason in skipped.items():
        names[reason].append(name)
    return [(reason, shortened(", ".join(alike), _LONGEST_LIST)) for reason, alike in names.items()]


def _banners(members: Sequence[MemberDiff]) -> list[Banner]:
    widened = sum(member.count("widened") > 0 for member in members)
    at_grants = sum(member.count("grants") > 0 for member in members)
    failed = sum(member.status == "failed" for member in members)
    banners = []
    if widened:
        headline = f"AUTHORITY WIDENED: {counted(widened, 'member')}, {at_grants or 'none'} at the grants level"
        banners.append(Banner(False, headline, ()))
    if failed:
        banners.append(Banner(False, f"AUTHORITY NOT KNOWN: {counted(failed, 'member')} could not be compared", ()))
    return banners or [Banner(True, "AUTHORITY NOT WIDENED", ())]


def _urgency(member: MemberDiff) -> tuple[bool, bool, bool, str]:
    return not member.count("grants"), not member.count("widened"), member.status != "failed", member.name


def _row(member: MemberDiff) -> Row:
    if member.diff is None or member.old is None or member.new is None:
        return member.name, member.status, "", "not known", ""
    versions = [side["application"]["version"] for side in (member.old, member.new) if side["application"]]
    authority = "not widened"
    if member.diff.widened:
        authority = f"widened: {member.count('widened'):,}, {member.count('grants'):,} at the grants level"
    return member.name, member.status, " -> ".join(versions), authority, counted(len(member.diff.patches), "file")
