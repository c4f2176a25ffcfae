"""A report as terminal text, and the table of all formats. A release's text is inert in each."""

from collections.abc import Callable

from agentpack.reports.html_page import as_html, workspace_as_html
from agentpack.reports.markdown import as_markdown, workspace_as_markdown
from agentpack.reports.report import Report, Section, WorkspaceReport, inert, line_counts, patch_lines
from agentpack.reports.summary import summary_lines

_WIDEST_COLUMN = 48


def as_text(report: Report, label: str = "Release") -> str:
    # Only agentpack's own words start a line, so a release cannot print a verdict of its own.
    lines = []
    for banner in report.banners:
        lines += [banner.headline, *(f"  {inert(detail)}" for detail in banner.details)]
    lines += ["", f"{label}: {inert(report.title)}", *summary_lines(report.summary)]
    for section in report.sections:
        lines += ["", section.title, *(f"  {line}" for line in _aligned(section))]
    for patch in report.patches:
        lines += ["", f"Changes in {inert(patch.path)} ({line_counts(patch)})"]
        lines += [f"  ({inert(note)})" for note in patch.notes]
        lines += [f"  {line}" for line in patch_lines(patch)]
    return "\n".join(lines)


def workspace_as_text(report: WorkspaceReport) -> str:
    members = (f"==== Member: {inert(name)}\n{as_text(member)}" for name, member in report.members.items())
    return "\n\n".join([as_text(report.overview, "Workspace"), *members])


WORKSPACE_RENDERERS: dict[str, Callable[[WorkspaceReport], str]] = {
    "text": workspace_as_text,
    "markdown": workspace_as_markdown,
    "html": workspace_as_html,
}
RENDERERS: dict[str, Callable[[Report], str]] = {"text": as_text, "markdown": as_markdown, "html": as_html}


def _aligned(section: Section) -> list[str]:
    rows = [[inert(cell) for cell in row] for row in section.rows]
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows] or [section.when_empty]
