"""A report as terminal text, Markdown or one HTML page. A release's text is inert in all three."""

import html
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from agentpack.core.secrets import redact
from agentpack.core.text import shortened, visible
from agentpack.reports.report import Report, Section

_WIDEST_COLUMN, _LONGEST_CELL = 40, 2000
_STYLE_FILE = Path(__file__).with_name("report.css")
_PATCH_CLASSES = {"+": "added", "-": "removed", "@": "place"}


def as_text(report: Report) -> str:
    # Only agentpack's own words start a line, so a release cannot print a verdict of its own.
    lines = []
    for banner in report.banners:
        lines += [banner.headline, *(f"  {_inert(detail)}" for detail in banner.details)]
    lines += ["", f"Release: {_inert(report.title)}"]
    for section in report.sections:
        lines += ["", section.title, *(f"  {line}" for line in _aligned(section))]
    for path, patch in report.patches:
        lines += ["", f"Changes in {_inert(path)}", *(f"  {line}" for line in _patch_lines(patch))]
    return "\n".join(lines)


def as_markdown(report: Report) -> str:
    lines = [f"# {_literal(report.title)}"]
    for banner in report.banners:
        lines += ["", f"**{banner.headline}**", *([""] if banner.details else [])]
        lines += [f"- {_literal(detail)}" for detail in banner.details]
    for section in report.sections:
        table = [section.columns, ("---",) * len(section.columns), *(map(_literal, row) for row in section.rows)]
        body = [f"| {' | '.join(row)} |" for row in table] if section.rows else [section.when_empty]
        lines += ["", f"## {section.title}", "", *body]
    for path, patch in report.patches:
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", patch))])
        lines += ["", f"## Changes in {_literal(path)}", "", f"{fence}diff", *_patch_lines(patch), fence]
    return "\n".join(lines)


def as_html(report: Report) -> str:
    parts = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">""",
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{_escaped(report.title)}</title>\n<style>\n{_STYLE_FILE.read_text('utf-8')}</style>\n<main>",
    ]
    for banner in report.banners:
        details = "".join(f"<p>{_escaped(detail)}</p>" for detail in banner.details)
        parts.append(f'<div class="{"good" if banner.is_good else "bad"}"><b>{banner.headline}</b>{details}</div>')
    parts.append(f"<h1>{_escaped(report.title)}</h1>")
    for section in report.sections:
        parts += [f"<h2>{section.title}</h2>", *_html_table(section)]
    for path, patch in report.patches:
        spans = (
            f'<span class="{_PATCH_CLASSES.get(line[:1], "same")}">{html.escape(line)}</span>'
            for line in _patch_lines(patch)
        )
        parts.append(f"<h2>Changes in {_escaped(path)}</h2>\n<pre>{''.join(spans)}</pre>")
    return "\n".join([*parts, "</main>\n</html>"])


RENDERERS: dict[str, Callable[[Report], str]] = {"text": as_text, "markdown": as_markdown, "html": as_html}


def _inert(text: str) -> str:
    return visible(shortened(redact(text), _LONGEST_CELL))


def _patch_lines(patch: str) -> list[str]:
    return [visible(line.expandtabs(4)) for line in patch.split("\n")]


def _aligned(section: Section) -> list[str]:
    rows = [[_inert(cell) for cell in row] for row in section.rows]
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows] or [section.when_empty]


def _literal(text: str) -> str:
    """As code, so that no link, mention or emphasis forms. Entities stand in where a code span could be left."""
    text = _inert(text)
    if re.search(r"[`|<\\\[]", text):
        return "<code>" + re.sub(r"[!-+:<-@\[-`{-~]|(?<=www)\.", lambda found: f"&#{ord(found[0])};", text) + "</code>"
    return f"`{text}`" if text.strip() else ""


def _escaped(text: str) -> str:
    return html.escape(_inert(text))


def _html_table(section: Section) -> Iterator[str]:
    if not section.rows:
        yield f"<p>{section.when_empty}</p>"
        return
    yield "<table><tr>" + "".join(f"<th>{column}</th>" for column in section.columns) + "</tr>"
    for row in section.rows:
        effect = f' class="{_escaped(row[0])}"' if section.columns[0] == "Effect" else ""
        yield f"<tr{effect}>" + "".join(f'<td dir="auto">{_escaped(cell)}</td>' for cell in row) + "</tr>"
    yield "</table>"
