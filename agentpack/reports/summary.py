"""The few lines on which an upgrade can be decided. `diff` starts with them, and `unpack` refuses with them."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from posixpath import join, normpath
from textwrap import wrap
from typing import Any

from agentpack.authority.changes import LOADED_AREA, Change, stops_at
from agentpack.authority.diff import Diff
from agentpack.authority.snapshot import Snapshot
from agentpack.core.digests import is_digest
from agentpack.core.jsondata import dotted, leaves
from agentpack.core.secrets import redact
from agentpack.core.text import counted, shortened
from agentpack.frameworks.masking import NOT_STATED
from agentpack.frameworks.parts import SKILL_FILE
from agentpack.reports.patches import Patch, make_patches
from agentpack.reports.report import LONGEST_HEAD_LINE, Banner, Group, inert, line_counts

HEAD_LINES = 25
GRANTS, AUTOMATIC, UNKNOWN, CUES, INSTRUCTIONS, ON_REQUEST, OTHERS = TITLES = (
    "Grants",
    "Code that runs automatically",
    "Unknown files and settings",
    "Cues",
    "Instructions",
    "Code that runs on request",
    "Tests, CI, docs and other files",
)
_POINTED_OUT = {"hosts": "Hosts that the instructions newly name", "installs": "Packages that they newly install"}
# What starts by itself comes first. Any other area stands between these and the permissions.
_FIRST_AREAS = ("hooks", "mcp", "lsp", "monitors", "connectors", "plugins", "packages", "shell")
_LONGEST_NAME, _LONGEST_DETAIL, _SHARED_START, _LONGEST_LIST = 70, 150, 20, 200
_LEAST_EDITS = 2
_FEW_CUES = 2
_NAMES_WIDTH = 116
_TESTS_AND_DOCS = ("test", "tests", "doc", "docs")
_ITEM_COUNT = re.compile(r"\d (?:items: |members change)")


@dataclass(frozen=True)
class _Row:
    line: str
    # How many changes or cues it stands for.
    count: int = 1
    # A patch's added and removed lines, shown where there is room.
    edits: Sequence[str] = ()

    @property
    def least_lines(self) -> int:
        return 1 + min(len(self.edits), _LEAST_EDITS)


def widened_by_title(diff: Diff) -> dict[str, list[Change]]:
    """A change with cues stands under those, and under its own kind too."""
    groups: dict[str, list[Change]] = {title: [] for title in TITLES}
    for change in diff.changes:
        if change.effect == "widened":
            groups[_title(change)].append(change)
        if change.cues:
            groups[CUES].append(change)
    return {title: changes for title, changes in groups.items() if changes}


def authority_banner(diff: Diff) -> Banner:
    widened = sum(change.effect == "widened" for change in diff.changes)
    at_grants = sum(stops_at(change, "grants") for change in diff.changes)
    headline = "AUTHORITY NOT WIDENED"
    if widened:
        headline = f"AUTHORITY WIDENED: {counted(widened, 'change')}, {at_grants or 'none'} at the grants level"
    return Banner(not widened, headline, tuple(finding.message for finding in diff.findings))


def summarise(diff: Diff, patches: Sequence[Patch], lines: int, *, in_full: Collection[str] = ()) -> list[Group]:
    """In at most `lines` lines, but for the groups whose titles are `in_full`."""
    by_path = {patch.path: patch for patch in patches}
    rows = {title: _rows(title, changes, by_path) for title, changes in widened_by_title(diff).items()}
    pointed_out = list(_pointed_out(diff))
    room = lines - len(rows) - 2 * len(pointed_out) - 1
    shares = _shares([sum(row.least_lines for row in group) for group in rows.values()], room)
    with_edits = sum(bool(row.edits) for group in rows.values() for row in group)
    edits_each = _LEAST_EDITS + max(room - sum(shares), 0) // max(with_edits, 1)
    summary = []
    for (title, group), share in zip(rows.items(), shares, strict=True):
        shown = group if title in in_full else _fitting(group, share)
        left_out = sum(row.count for row in group[len(shown) :])
        rest = f" ({left_out:,} more in the full diff)" if left_out else ""
        heading = f"{title}: {sum(row.count for row in group):,}{rest}"
        summary.append(Group(heading, list(_with_edits(shown, edits_each))))
    last = len(summary) - (OTHERS in rows)
    return [*summary[:last], *pointed_out, *summary[last:], Group(_rest(diff))]


def summary_lines(summary: Sequence[Group]) -> Iterator[str]:
    for group in summary:
        yield group.title
        yield from (f"  {inert(line, LONGEST_HEAD_LINE)}" for line in group.lines)


def refusal_lines(old: Snapshot, new: Snapshot, diff: Diff) -> tuple[str, ...]:
    """With the error and its hint, they fit the same number of lines as the head of a diff."""
    return _first_screen(old, new, diff, in_full=())


def consent_lines(old: Snapshot, new: Snapshot, diff: Diff) -> tuple[str, ...]:
    """What a person says yes to, so no grant, no cue and nothing that runs by itself is left out."""
    *lines, rest = _first_screen(old, new, diff, in_full=(GRANTS, AUTOMATIC, UNKNOWN, CUES))
    return *lines, *summary_lines(list(_first_prompts(old, new, diff))), rest


def _first_prompts(old: Snapshot, new: Snapshot, diff: Diff) -> Iterator[Group]:
    """Plain prose widens nothing at first, so no other row names it."""
    if not old.is_nothing or new.inventory is None:
        return
    # The diff holds only what is placed.
    paths = {change.path for change in diff.changes}
    components = new.inventory.components
    prompts = [part for part in components if part.type == "agent-skill"]
    by_title = {
        "Skills": [part for part in prompts if normpath(join(part.path, SKILL_FILE)) in paths],
        "Commands": [part for part in prompts if part.path in paths],
        "Subagents": [part for part in components if part.type == "subagent" and part.path in paths],
    }
    for title, parts in by_title.items():
        if names := sorted({part.name for part in parts}):
            yield Group(f"{title}: {len(names):,}", wrap(", ".join(names), _NAMES_WIDTH, break_on_hyphens=False))


def _first_screen(old: Snapshot, new: Snapshot, diff: Diff, *, in_full: Collection[str]) -> tuple[str, ...]:
    groups = widened_by_title(diff)
    shown = [*groups.get(AUTOMATIC, []), *groups.get(INSTRUCTIONS, [])][:HEAD_LINES]
    # A new file's first lines tell little.
    patches = make_patches(old, new, diff, only={change.path for change in shown if not old.is_nothing})
    summary = summarise(diff, patches, HEAD_LINES - 3, in_full=in_full)
    return authority_banner(diff).headline, *summary_lines(summary)


def detail_of(change: Change, most: int) -> str:
    """Where the detail is too long to show, the old and new values from the point at which they differ."""
    is_cut = len(change.detail) > most or " characters)" in change.detail
    if (
        not is_cut
        or _ITEM_COUNT.search(change.detail)
        or change.old is None
        or change.new is None
        or is_digest(change.new)
    ):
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
    if change.kind == "instructions":
        return INSTRUCTIONS
    if change.kind == "unknown" and change.area == LOADED_AREA:
        return UNKNOWN
    if change.runs == "automatically":
        return AUTOMATIC
    return ON_REQUEST if change.runs == "on-request" else OTHERS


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


def _fitting(rows: Sequence[_Row], lines: int) -> list[_Row]:
    """At least the first one's own line."""
    ends = accumulate(row.least_lines for row in rows)
    return [row for row, end in zip(rows, ends, strict=True) if end <= lines] or [replace(rows[0], edits=())]


def _rows(title: str, changes: Sequence[Change], patches: Mapping[str, Patch]) -> list[_Row]:
    if title == CUES:
        return _cue_rows(changes)
    if title in (AUTOMATIC, INSTRUCTIONS):
        return [_file_row(change, patches.get(change.path or "")) for change in changes]
    if title == OTHERS:
        return [_Row(_in_one_line([change.path or change.subject for change in changes]), len(changes))]
    return [_Row(_line(alike), len(alike)) for alike in _by_turns(changes)]


def _cue_rows(changes: Sequence[Change]) -> list[_Row]:
    """Those in the package's own tests and docs share the last row, unless they are few."""
    aside = [change for change in changes if _is_test_or_doc(change)]
    names = Counter(cue.name for change in aside for cue in change.cues)
    if names.total() <= _FEW_CUES:
        aside = []
    cues = ((change.path, cue) for change in changes if change not in aside for cue in change.cues)
    rows = [_Row(f"{cue.name}: {path}:{cue.line}: {cue.text}") for path, cue in cues]
    if aside:
        kinds = ", ".join(f"{count:,} {name}" for name, count in names.most_common())
        folders = ", ".join(dict.fromkeys(f"{_top_folder(change)}/" for change in aside))
        line = f"{kinds}: in {counted(len(aside), 'file')} under {folders}"
        rows.append(_Row(line, names.total()))
    return rows


def _is_test_or_doc(change: Change) -> bool:
    return _title(change) == OTHERS and _top_folder(change) in _TESTS_AND_DOCS


def _top_folder(change: Change) -> str:
    return (change.path or "").partition("/")[0]


def _file_row(change: Change, patch: Patch | None) -> _Row:
    if patch is None or not patch.lines:
        return _Row(_line([change]))
    edits = [line for line in patch.lines if line.startswith(("+", "-")) and line[1:].strip()]
    return _Row(f"{_line([change])} ({line_counts(patch)})", edits=edits)


def _with_edits(rows: Sequence[_Row], most: int) -> Iterator[str]:
    for row in rows:
        yield row.line
        yield from (f"  {line[0]} {shortened(line[1:].strip(), _LONGEST_DETAIL)}" for line in row.edits[:most])


def _pointed_out(diff: Diff) -> Iterator[Group]:
    for area, title in _POINTED_OUT.items():
        if subjects := list(dict.fromkeys(change.subject for change in diff.changes if change.area == area)):
            yield Group(f"{title}: {len(subjects):,}", [_in_one_line(subjects)])


def _in_one_line(names: Sequence[str]) -> str:
    lengths = accumulate(len(name) + 2 for name in names)
    fitting = max(sum(length <= _LONGEST_LIST for length in lengths), 1)
    rest = f" and {len(names) - fitting:,} more" if fitting < len(names) else ""
    return ", ".join(names[:fitting]) + rest


def _by_turns(changes: Sequence[Change]) -> list[list[Change]]:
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
