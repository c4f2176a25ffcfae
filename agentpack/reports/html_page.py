"""A report as one HTML page, with no script and no outside asset. Every anchor is a number of our own."""

import html
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from pathlib import Path

from agentpack.reports.patches import Patch
from agentpack.reports.report import (
    LONGEST_CELL,
    LONGEST_HEAD_LINE,
    Report,
    Section,
    WorkspaceReport,
    inert,
    patch_lines,
)

_STYLE_FILE = Path(__file__).with_name("report.css")
_PATCH_CLASSES = {"+": "added", "-": "removed", "@": "place", "\\": "place"}
# A longer patch starts folded, even if it widens.
_LONGEST_OPEN_PATCH = 200
_END = "</main>\n</html>"


def as_html(report: Report) -> str:
    return "\n".join([*_start(report.title), *_head(report), *_body(report), _END])


def workspace_as_html(report: WorkspaceReport) -> str:
    anchors = {name: f"member-{number}" for number, name in enumerate(report.members)}
    parts = [*_start(report.overview.title), *_head(report.overview)]
    for section in report.overview.sections:
        parts += [_fold(section), *_table(section, anchors), "</details>"]
    for name, member in report.members.items():
        parts.append(f'<h1 class="member" id="{anchors[name]}">{_escaped(name)}</h1>')
        parts += [*_head(member, "h2"), *_body(member, f"{anchors[name]}-")]
    return "\n".join([*parts, _END])


def _body(report: Report, prefix: str = "") -> list[str]:
    """Every anchor starts with `prefix`."""
    anchors = {patch.path: f"{prefix}patch-{number}" for number, patch in enumerate(report.patches)}
    patch_groups = {
        "Patches of what widened": [patch for patch in report.patches if patch.is_widened],
        "Other patches": [patch for patch in report.patches if not patch.is_widened],
    }
    patch_groups = {f"{title} ({len(patches):,})": patches for title, patches in patch_groups.items() if patches}
    titles = [*(section.title for section in report.sections), *patch_groups]
    parts = ["<nav><b>Contents</b><ul>"]
    parts += [f'<li><a href="#{prefix}part-{number}">{title}</a></li>' for number, title in enumerate(titles)]
    parts.append("</ul></nav>")
    for number, section in enumerate(report.sections):
        parts.append(_fold(section))
        parts += [f'<div id="{prefix}part-{number}">', *_table(section, anchors), "</div></details>"]
    for number, (title, patches) in enumerate(patch_groups.items(), len(report.sections)):
        parts.append(f'<h2 id="{prefix}part-{number}">{title}</h2>')
        parts += [_patch(patch, anchors[patch.path]) for patch in patches]
    return parts


def _fold(section: Section) -> str:
    return f"<details{'' if section.is_minor else ' open'}><summary><h2>{section.title}</h2></summary>"


def _start(title: str) -> Iterator[str]:
    yield '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">'
    yield """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
    yield '<meta name="viewport" content="width=device-width, initial-scale=1">'
    yield f"<title>{_escaped(title)}</title>\n<style>\n{_STYLE_FILE.read_text('utf-8')}</style>\n<main>"


def _head(report: Report, heading: str = "h1") -> Iterator[str]:
    for banner in report.banners:
        details = "".join(f"<p>{_escaped(detail)}</p>" for detail in banner.details)
        yield f'<div class="{"good" if banner.is_good else "bad"}"><b>{banner.headline}</b>{details}</div>'
    yield f"<{heading}>{_escaped(report.title)}</{heading}>"
    for group in report.summary:
        items = "".join(f'<li dir="auto">{_escaped(line, LONGEST_HEAD_LINE)}</li>' for line in group.lines)
        yield f'<div class="summary"><b>{group.title}</b><ul>{items}</ul></div>'


def _table(section: Section, anchors: Mapping[str, str]) -> Iterator[str]:
    if not section.rows:
        yield f"<p>{section.when_empty}</p>"
        return
    yield "<table><tr>" + "".join(f"<th>{column}</th>" for column in section.columns) + "</tr>"
    for row, link in zip_longest(section.rows, section.links):
        cells = [_escaped(cell) for cell in row]
        if link is not None:
            cells[0] = f'<a href="#{anchors[link]}">{cells[0]}</a>'
            cells[-1] = f'<a class="count" href="#{anchors[link]}">{cells[-1]}</a>'
        yield "<tr>" + "".join(f'<td dir="auto">{cell}</td>' for cell in cells) + "</tr>"
    yield "</table>"


def _patch(patch: Patch, anchor: str) -> str:
    is_open = patch.is_widened and len(patch.lines) <= _LONGEST_OPEN_PATCH
    counts = f'<span class="count"><ins>+{patch.added:,}</ins> <del>-{patch.removed:,}</del></span>'
    notes = "".join(f"<p>({_escaped(note)})</p>" for note in patch.notes)
    lines = "".join(
        f'<span class="{_PATCH_CLASSES.get(line[:1], "same")}">{html.escape(line)}</span>'
        for line in patch_lines(patch)
    )
    # The anchor is inside the fold, so that following a link opens it.
    return (
        f'<details class="patch"{" open" if is_open else ""}><summary><code>{_escaped(patch.path)}</code> {counts}'
        f'</summary><div id="{anchor}">{notes}<pre>{lines}</pre></div></details>'
    )


def _escaped(text: str, most: int = LONGEST_CELL) -> str:
    return html.escape(inert(text, most))
