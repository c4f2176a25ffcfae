"""What `diff` shows: the verdict, a summary, every row that widens, the other rows, and the patches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from agentpack.authority.changes import Change
from agentpack.authority.diff import Diff
from agentpack.authority.snapshot import Snapshot
from agentpack.reports.patches import Patch, make_patches, with_patches
from agentpack.reports.report import LONGEST_CELL, Banner, Report, Row, Section, line_counts, verdict_banner
from agentpack.reports.summary import CUES, HEAD_LINES, authority_banner, detail_of, summarise, widened_by_title

_MOST_MINOR_ROWS, _LONGEST_MINOR_DETAIL = 100, 300


@dataclass(frozen=True)
class Comparison:
    """Two snapshots, and their diff with its patches. Use it while the snapshots are open."""

    old: Snapshot
    new: Snapshot
    diff: Diff
    patches: Sequence[Patch]

    @classmethod
    def of(cls, old: Snapshot, new: Snapshot, diff: Diff) -> Self:
        patches = make_patches(old, new, diff)
        return cls(old, new, with_patches(diff, patches), patches)

    def report(self) -> Report:
        return comparison(self.old, self.new, self.diff, self.patches)


def comparison(old: Snapshot, new: Snapshot, diff: Diff, patches: Sequence[Patch]) -> Report:
    old_banner = verdict_banner(old, "Old: ")
    old_name = str(old.record.facts.application)
    if old.is_nothing:
        old_banner, old_name = Banner(True, "Old: nothing", (old.verdict.reason,)), "nothing"
    banners = [old_banner, verdict_banner(new, "New: "), authority_banner(diff)]
    banners = [
        banner._replace(details=("; ".join(banner.details),)) if banner.details else banner for banner in banners
    ]
    # The title and a blank line take two more.
    room = HEAD_LINES - sum(1 + len(banner.details) for banner in banners) - 2
    by_path = _by_path(new, diff, patches)
    sections = [
        _cue_section(changes, by_path) if title == CUES else _section(title, changes, by_path)
        for title, changes in widened_by_title(diff).items()
    ]
    if narrowed := [change for change in diff.changes if change.effect == "narrowed"]:
        sections.append(_section("Narrowed", narrowed, by_path)._replace(is_minor=True))
    if neutral := [change for change in diff.changes if change.effect == "neutral"]:
        neutral.sort(key=lambda change: change.path is not None)
        sections.append(_brief(_section("Other changes", neutral, by_path, _LONGEST_MINOR_DETAIL)))
    if unpatched := [patch for patch in patches if not patch.lines]:
        rows = [(patch.path, "; ".join(patch.notes)) for patch in unpatched]
        section = Section(f"Changed files with no patch ({len(rows):,})", ("File", "Why"), rows)
        sections.append(_brief(section, sum(patch.is_widened for patch in unpatched)))
    title = f"{old_name} -> {new.record.facts.application}"
    return Report(title, banners, sections, summarise(diff, patches, room), [patch for patch in patches if patch.lines])


def _by_path(new: Snapshot, diff: Diff, patches: Sequence[Patch]) -> dict[str | None, Patch]:
    """A path that leads through a link has the patch of the real file."""
    by_path: dict[str | None, Patch] = {patch.path: patch for patch in patches if patch.lines}
    for change in diff.changes:
        if change.path and new.contents and (real := new.contents.tree.resolve(change.path)) in by_path:
            by_path.setdefault(change.path, by_path[real])
    return by_path


def _section(
    title: str, changes: Sequence[Change], patches: Mapping[str | None, Patch], most: int = LONGEST_CELL
) -> Section:
    rows: list[Row] = []
    links = []
    for change in changes:
        patch = patches.get(change.path)
        subject = change.subject
        if change.path is None or change.path not in subject:
            subject = f"{change.area}: {subject}" + (f" ({change.path})" if change.path else "")
        rows.append((subject, detail_of(change, most), line_counts(patch) if patch else ""))
        links.append(patch.path if patch else None)
    return Section(f"{title} ({len(rows):,})", ("Subject", "Change", "Patch"), rows, links=links)


def _cue_section(changes: Sequence[Change], patches: Mapping[str | None, Patch]) -> Section:
    cues = [(change.path, cue) for change in changes for cue in change.cues]
    rows = [(f"{path}:{cue.line}", cue.text, cue.name) for path, cue in cues]
    links = [patches[path].path if path in patches else None for path, _ in cues]
    return Section(f"{CUES} ({len(rows):,})", ("Place", "Line", "Cue"), rows, links=links)


def _brief(section: Section, essential_rows: int = 0) -> Section:
    most = essential_rows + _MOST_MINOR_ROWS
    rows = list(section.rows[:most])
    if len(section.rows) > most:
        rest = (f"{len(section.rows) - most:,} more", "`agentpack diff --json` lists them all", "")
        rows.append(rest[: len(section.columns)])
    return section._replace(rows=rows, links=section.links[:most], is_minor=not essential_rows)
