"""What `inspect` and `diff` show, in a form that each output format renders its own way."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from agentpack.authority.snapshot import Snapshot
from agentpack.core.secrets import redact
from agentpack.core.text import shortened, visible
from agentpack.reports.patches import Patch

Row = tuple[str, ...]
LONGEST_CELL, LONGEST_HEAD_LINE = 10_000, 300
# So much more than is shown gets searched, to find a secret that the cut would halve.
_LONGEST_SECRET = 4096


class Banner(NamedTuple):
    is_good: bool
    # agentpack's own words; `details` may hold a release's text.
    headline: str
    details: tuple[str, ...]


class Group(NamedTuple):
    """A part of the summary: one line of agentpack's own, and a line for each of the first few changes."""

    title: str
    lines: Sequence[str] = ()


class Section(NamedTuple):
    title: str
    columns: Row
    rows: Sequence[Row]
    when_empty: str = "None."
    # The path of the patch that goes with each row.
    links: Sequence[str | None] = ()
    # Whether a format that can fold it away should.
    is_minor: bool = False


class Report(NamedTuple):
    """Only headlines, the titles of its parts and column names are agentpack's own. The rest must be made inert."""

    title: str
    banners: Sequence[Banner]
    sections: Sequence[Section]
    summary: Sequence[Group] = ()
    patches: Sequence["Patch"] = ()


class WorkspaceReport(NamedTuple):
    # Its rows link to members by name.
    overview: Report
    # By name, the most urgent first.
    members: Mapping[str, Report]


def verdict_banner(snapshot: Snapshot, prefix: str = "") -> Banner:
    verdict = snapshot.verdict
    signers = (f"signed by {signer}" for signer in verdict.signers)
    approvers = (f"approved by {approver}" for approver in verdict.approvers)
    details = (*([verdict.reason] if verdict.reason else []), *signers, *approvers)
    if verdict.is_pinned:
        return Banner(True, f"{prefix}PINNED", details)
    return Banner(verdict.verified, prefix + ("VERIFIED" if verdict.verified else "NOT VERIFIED"), details)


def inert(text: str, most: int = LONGEST_CELL) -> str:
    """One line with no secret and no hidden character. Markup is for each format to escape."""
    start = redact(text[: most + _LONGEST_SECRET])
    shown = visible(start[:most])
    if len(start) <= most and len(text) <= most + _LONGEST_SECRET:
        return shortened(shown, most)
    return f"{shown[:most]}... ({len(text):,} characters)"


def patch_lines(patch: Patch) -> list[str]:
    return [visible(line.expandtabs(4)) for line in patch.lines]


def line_counts(patch: Patch) -> str:
    return f"+{patch.added:,} -{patch.removed:,}"
