"""The few lines on which an upgrade can be decided. `diff` starts with them, and `unpack` refuses with them."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from agentpack.authority.changes import Change, stops_at
from agentpack.authority.diff import Diff
from agentpack.core.digests import is_digest
from agentpack.core.jsondata import dotted, leaves
from agentpack.core.secrets import redact
from agentpack.core.text import counted, shortened
from agentpack.frameworks.masking import NOT_STATED
from agentpack.reports.report import LONGEST_HEAD_LINE, Banner, Group, inert

HEAD_LINES = 25
GRANTS, AUTOMATIC, UNKNOWN, ON_REQUEST, UNREFERENCED = TITLES = (
    "Grants",
    "Code that runs automatically",
    "Unknown files and settings",
    "Code that runs on request",
    "Code that nothing refers to",
)
_CODE_TITLES = {"automatically": AUTOMATIC, "on-request": ON_REQUEST, "unreferenced": UNREFERENCED}
# What starts by itself comes first. Any other area stands between these and the permissions.
_FIRST_AREAS = ("hooks", "mcp", "lsp", "monitors", "connectors", "plugins", "packages", "shell")
_LONGEST_NAME, _LONGEST_DETAIL, _SHARED_START = 70, 150, 20


def widened_by_title(diff: Diff) -> dict[str, list[Change]]:
    groups: dict[str, list[Change]] = {title: [] for title in TITLES}
    for change in diff.changes:
        if change.effect == "widened":
            groups[_title(change)].append(change)
    return {title: changes for title, changes in groups.items() if changes}


def authority_banner(diff: Diff) -> Banner:
    widened = sum(change.effect == "widened" for change in diff.changes)
    at_grants = sum(stops_at(change, "grants") for change in diff.changes)
    headline = "AUTHORITY NOT WIDENED"
    if widened:
        headline = f"AUTHORITY WIDENED: {counted(widened, 'change')}, {at_grants or 'none'} at the grants level"
    return Banner(not widened, headline, tuple(finding.message for finding in diff.findings))


def summarise(diff: Diff, lines: int, *, in_full: str | None = None) -> list[Group]:
    """In at most `lines` lines, but for the groups in which something stops at the level `in_full`."""
    groups = widened_by_title(diff)
    rows = {title: _rows(changes) for title, changes in groups.items()}
    shares = _shares([len(group) for group in rows.values()], lines - len(groups) - 1)
    summary = []
    for (title, changes), fair_share in zip(groups.items(), shares, strict=True):
        is_needed = in_full is not None and any(stops_at(change, in_full) for change in changes)
        share = len(rows[title]) if is_needed else fair_share
        left_out = sum(map(len, rows[title][share:]))
        rest = f" ({left_out:,} more in the full diff)" if left_out else ""
        summary.append(Group(f"{title}: {len(changes):,}{rest}", [_line(row) for row in rows[title][:share]]))
    return [*summary, Group(_rest(diff))]


def summary_lines(summary: Sequence[Group]) -> Iterator[str]:
    for group in summary:
        yield group.title
        yield from (f"  {inert(line, LONGEST_HEAD_LINE)}" for line in group.lines)


def refusal_lines(diff: Diff) -> tuple[str, ...]:
    """With the error and its hint, they fit the same number of lines as the head of a diff."""
    return (authority_banner(diff).headline, *summary_lines(summarise(diff, HEAD_LINES - 3)))


def consent_lines(diff: Diff) -> tuple[str, ...]:
    """What a person says yes to, so no grant and nothing that runs by itself is left out."""
    return (authority_banner(diff).headline, *summary_lines(summarise(diff, HEAD_LINES - 3, in_full="grants")))


def detail_of(change: Change, most: int) -> str:
    """Where the detail is too long to show, the old and new values from the point at which they differ."""
    is_cut = len(change.detail) > most or " characters)" in change.detail
    if not is_cut or change.old is None or change.new is None or is_digest(change.new):
        return change.detail
    old, new = dict(leaves(change.old)), dict(leaves(change.new))
    members = [member for member in old | new if repr(old.get(member)) != repr(new.get(member))]
    parts = []
    for member in members:
        contrast = _contrast(old.get(member), new.get(member), max(most // (2 * len(members)), 2 * _SHARED_START))
        parts.append(f"{dotted(member)}: {contrast}" if member else contrast)
    return "; ".join(parts) or change.detail


def _contrast(old: Any, new: Any, most: int) -> str:
    texts = [redact(_spelt(value)) for value in (old, new)]
    start = _shared_length(*texts) - _SHARED_START
    if start > 0 and max(map(len, texts)) > most:
        texts = [f"...{text[start:]}" for text in texts]
    return " -> ".join(shortened(text, most) for text in texts)


def _shared_length(old: str, new: str) -> int:
    differences = (index for index, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1])
    return next(differences, min(len(old), len(new)))


def _spelt(value: Any) -> str:
    if value is None:
        return NOT_STATED
    return value if isinstance(value, str) else json.dumps(value, default=str)


def _title(change: Change) -> str:
    if change.kind == "grant":
        return GRANTS
    if change.kind == "code":
        return _CODE_TITLES[change.runs or "unreferenced"]
    return UNKNOWN


def _shares(sizes: Sequence[int], lines: int) -> list[int]:
    """Each group gets a line. Then, round by round, an earlier group takes more of them than a later one."""
    shares = [1] * len(sizes)
    lines = min(lines, sum(sizes)) - len(sizes)
    while lines > 0:
        for index, size in enumerate(sizes):
            taken = min(len(sizes) - index, size - shares[index], lines)
            shares[index] += taken
            lines -= taken
    return shares


def _rows(changes: Sequence[Change]) -> list[list[Change]]:
    """Changes that differ only in their file share a row. Areas take turns, so that none crowds out the others."""
    alike: dict[tuple[str, ...], list[Change]] = {}
    for change in changes:
        key = (change.area, change.subject, change.detail, repr(change.old), repr(change.new))
        alike.setdefault(key, []).append(change)
    turns: Counter[str] = Counter()
    ranked = []
    for row in alike.values():
        area = row[0].area
        turns[area] += 1
        ranked.append(((area == "permissions", area not in _FIRST_AREAS, turns[area]), row))
    return [row for _, row in sorted(ranked, key=lambda pair: pair[0])]


def _line(row: Sequence[Change]) -> str:
    change = row[0]
    name = shortened(redact(change.subject), _LONGEST_NAME)
    detail = detail_of(change, _LONGEST_DETAIL)
    if change.subject == change.path:
        return f"{name}: {detail}"
    files = len({other.path for other in row})
    others = f" and {counted(files - 1, 'other file')}" if files > 1 else ""
    place = f" ({change.path}{others})" if change.path else ""
    return f"{change.area}: {name}: {detail}{place}"


def _rest(diff: Diff) -> str:
    effects = Counter(change.effect for change in diff.changes)
    if not effects:
        return "Nothing changed."
    files = len({change.path for change in diff.changes} - {None})
    counts = f"{effects['narrowed']:,} narrowed and {effects['neutral']:,} neutral"
    return f"{'The rest' if effects['widened'] else 'Changes'}: {counts}; {counted(files, 'file')} in all"
