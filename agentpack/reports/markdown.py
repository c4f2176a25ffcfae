"""A report as Markdown that fits a comment on a pull request, and says what did not fit."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from agentpack.core.text import counted
from agentpack.reports.patches import Patch
from agentpack.reports.report import (
    LONGEST_HEAD_LINE,
    Report,
    Section,
    WorkspaceReport,
    inert,
    line_counts,
    patch_lines,
)

# GitHub takes 65,536 characters. These are bytes, which are never fewer, and the rest is for the last paragraph.
_ROOM = 60_000
_LONGEST_CELL, _MOST_DETAILS, _MOST_NAMED, _LONGEST_NAME = 2000, 4, 5, 80
# A patch is left out rather than cut to less than this.
_SMALLEST_PATCH = 2000
# One member takes no more than this part of the room that is left, while as many still wait.
_SHARE, _SMALLEST_BODY = 4, 2500
_FOLD = "\n<details><summary>{}</summary>\n\n{}\n\n</details>"


def as_markdown(report: Report) -> str:
    page = _Page(_ROOM)
    page.add("\n".join(_head(report, f"# {_literal(report.title)}")))
    page.add_body(report)
    return page.text()


def workspace_as_markdown(report: WorkspaceReport) -> str:
    """The table gets room first, then the members' summaries, and then their rows and patches."""
    page = _Page(_ROOM)
    page.add("\n".join(_head(report.overview, f"# {_literal(report.overview.title)}")))
    for section in report.overview.sections:
        page.add_section(section, page.room // (12 if section.is_minor else 2))
    all_heads = (
        "\n".join(_head(member, f"\n## {_literal(name, _LONGEST_NAME)}: {_literal(member.title)}"))
        for name, member in report.members.items()
    )
    heads = _fitting(all_heads, page.room * 3 // 4)
    spare = page.room - sum(map(_size, heads))
    without_body = 0
    for index, (head, member) in enumerate(zip(heads, report.members.values(), strict=False)):
        page.add(head)
        share = max(spare // min(len(heads) - index, _SHARE), _SMALLEST_BODY)
        # Titles and the note on what is left out come on top of a page's room.
        body = _Page(share * 9 // 10, "###")
        if share <= spare:
            body.add_body(member)
        if share > spare or _size(body.text()) > spare:
            without_body += 1
            continue
        page.add(body.text())
        spare -= _size(body.text())
    omitted = {
        "The rows and patches of members": without_body,
        "Whole members": len(report.members) - len(heads),
    }
    return page.text([f"- {what}: {count:,}" for what, count in omitted.items() if count])


@dataclass
class _Page:
    room: int
    heading: str = "##"
    parts: list[str] = field(default_factory=list)
    _rows_left_out: int = 0
    _patches_cut: int = 0
    _patches_left_out: list[str] = field(default_factory=list)

    def text(self, also_omitted: Sequence[str] = ()) -> str:
        items = [*self._omissions(), *also_omitted]
        if not items:
            return "\n".join(self.parts)
        advice = "These did not fit. `--format html` and `--format text` show them."
        return "\n".join([*self.parts, "", f"{self.heading} Left out", "", advice, "", *items])

    def add_body(self, report: Report) -> None:
        widened = [patch for patch in report.patches if patch.is_widened]
        others = [patch for patch in report.patches if not patch.is_widened]
        for section in report.sections:
            # Each table leaves room for what follows. Beside patches that matter, a minor one takes little.
            share = 12 if section.is_minor and widened else 2
            self.add_section(section, self.room // share)
        self.add_patches("Patches of what widened", widened)
        self.add_patches("Other patches", others)

    def add(self, text: str) -> None:
        self.parts.append(text)
        self.room -= _size(text)

    def add_section(self, section: Section, room: int) -> None:
        rows = _fitting((_table_row(_literal(cell, _LONGEST_CELL) for cell in row) for row in section.rows), room)
        body = [_table_row(section.columns), _table_row(["---"] * len(section.columns)), *rows]
        if missing := len(section.rows) - len(rows):
            self._rows_left_out += missing
            body += ["", f"Left out here: {counted(missing, 'row')}."]
        text = "\n".join(body) if section.rows else section.when_empty
        if section.is_minor:
            self.add(_FOLD.format(section.title, text))
        else:
            self.add(f"\n{self.heading} {section.title}\n\n{text}")

    def add_patches(self, title: str, patches: Sequence[Patch]) -> None:
        if not patches:
            return
        self.add(f"\n{self.heading} {title}")
        sizes = [_size(_folded(patch, patch_lines(patch))) for patch in patches[: _ROOM // 100]]
        largest = _fair_share(sizes, self.room)
        for patch in patches:
            text = self._within(patch, min(largest, self.room)) if self.room >= _SMALLEST_PATCH // 4 else None
            if text is None:
                self._patches_left_out.append(patch.path)
            else:
                self.add(text)

    def _within(self, patch: Patch, room: int) -> str | None:
        lines = patch_lines(patch)
        text = _folded(patch, lines)
        if _size(text) <= room:
            return text
        frame = _size(_folded(patch, [], len(lines))) + 2 * len(_fence(lines))
        kept = _fitting(lines, room - frame)
        if len(kept) < 2:
            return None
        self._patches_cut += 1
        return _folded(patch, kept, len(lines) - len(kept))

    def _omissions(self) -> list[str]:
        items = []
        if self._rows_left_out:
            items.append(f"- Rows: {self._rows_left_out:,}")
        if self._patches_cut:
            items.append(f"- The ends of patches: {self._patches_cut:,}")
        if self._patches_left_out:
            names = ", ".join(_literal(path, _LONGEST_NAME) for path in self._patches_left_out[:_MOST_NAMED])
            items.append(f"- Whole patches: {len(self._patches_left_out):,}, starting with {names}")
        return items


def _head(report: Report, heading: str) -> Iterator[str]:
    yield f"{heading}\n"
    for banner in report.banners:
        yield f"- **{banner.headline}**"
        yield from (f"  - {_literal(detail)}" for detail in banner.details[:_MOST_DETAILS])
        if len(banner.details) > _MOST_DETAILS:
            yield f"  - and {len(banner.details) - _MOST_DETAILS} more"
    for group in report.summary:
        yield f"- {group.title}"
        yield from (f"  - {_literal(line)}" for line in group.lines)


def _fair_share(sizes: Sequence[int], room: int) -> int:
    """The size to which the largest patches must be cut for all to fit."""
    for index, size in enumerate(sorted(sizes)):
        share = room // (len(sizes) - index)
        if size > share:
            return max(share, _SMALLEST_PATCH)
        room -= size
    return _ROOM


def _folded(patch: Patch, lines: Sequence[str], missing: int = 0) -> str:
    fence = _fence(lines)
    body = [f"{_literal(note)}\n" for note in patch.notes]
    body += [f"{fence}diff", *lines, fence]
    if missing:
        body.append(f"\nLeft out here: {counted(missing, 'line')}.")
    return _FOLD.format(f"{_as_entities(inert(patch.path, LONGEST_HEAD_LINE))} {line_counts(patch)}", "\n".join(body))


def _fence(lines: Sequence[str]) -> str:
    return "`" * max([3, *(len(run) + 1 for run in re.findall("`+", "\n".join(lines)))])


def _fitting(lines: Iterable[str], room: int) -> list[str]:
    kept = []
    for line in lines:
        room -= _size(line)
        if room < 0:
            break
        kept.append(line)
    return kept


def _size(line: str) -> int:
    return len(line.encode()) + 1


def _table_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _literal(text: str, most: int = LONGEST_HEAD_LINE) -> str:
    """As code, so that no link, mention or emphasis forms. Entities stand in where a code span could be left."""
    text = inert(text, most)
    if re.search(r"[`|<\\\[]", text):
        return _as_entities(text)
    return f"`{text}`" if text.strip() else ""


def _as_entities(text: str) -> str:
    return "<code>" + re.sub(r"[!-+:<-@\[-`{-~]|(?<=www)\.", lambda found: f"&#{ord(found[0])};", text) + "</code>"
