"""A package's parts by tools, with the reason for each gap beneath."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import get_args

from agentpack.core.text import counted
from agentpack.frameworks.placement import PartKind
from agentpack.packages.results import Placed

_NOUNS = {"server": "MCP server", "other": "other part"}
_MOST_NAMES = 3


def parts_lines(placements: Sequence[Placed], *, names_all: bool) -> Iterator[str]:
    yield from aligned(_rows(placements))
    yield from _gap_lines(placements, names_all=names_all)
    if secrets := sorted({name for placed in placements for name in placed.secrets}):
        yield f"set: {', '.join(secrets)}"
    for note in dict.fromkeys(note for placed in placements for note in placed.notes):
        yield f"note for {', '.join(placed.tool for placed in placements if note in placed.notes)}: {note}"


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _rows(placements: Sequence[Placed]) -> list[list[str]]:
    """One for each kind of part, so that the table is as short for 50 parts as for 5."""
    totals = [Counter(part.kind for part in placed.parts) for placed in placements]
    taken = [Counter(part.kind for part in placed.parts if part.placed) for placed in placements]
    rows = [
        [f"{_noun(kind)}s"] + [_cell(got[kind], total[kind]) for got, total in zip(taken, totals, strict=True)]
        for kind in get_args(PartKind)
        if any(total[kind] for total in totals)
    ]
    return [["PARTS", *(placed.tool for placed in placements)], *rows] if rows else []


def _cell(placed: int, total: int) -> str:
    return str(total) if placed == total else f"{placed} of {total}"


def _gap_lines(placements: Sequence[Placed], *, names_all: bool) -> Iterator[str]:
    """Parts with one reason share a line, and so do tools with the same gap."""
    tools_by_gap: dict[str, list[str]] = {}
    for placed in placements:
        names_by_cause: dict[tuple[str, str], list[str]] = {}
        for part in placed.parts:
            if not part.placed:
                names_by_cause.setdefault((part.kind, part.reason), []).append(part.name)
        missing = [
            f"{_subject(kind, names, names_all=names_all)}: {reason}"
            for (kind, reason), names in names_by_cause.items()
        ]
        for gap in dict.fromkeys([*missing, *placed.omissions]):
            tools_by_gap.setdefault(gap, []).append(placed.tool)
    gaps_by_tools: dict[str, list[str]] = {}
    for gap, tools in sorted(tools_by_gap.items(), key=lambda item: -len(item[1])):
        heading = "every tool" if len(tools) == len(placements) > _MOST_NAMES else ", ".join(tools)
        gaps_by_tools.setdefault(heading, []).append(gap)
    for heading, gaps in gaps_by_tools.items():
        yield f"left out of {heading}:"
        yield from (f"  {gap}" for gap in gaps)


def _subject(kind: str, names: Sequence[str], *, names_all: bool) -> str:
    shown = names if names_all or len(names) <= _MOST_NAMES + 1 else names[:_MOST_NAMES]
    listed = ", ".join(shown) + (f" and {len(names) - len(shown)} more" if len(shown) < len(names) else "")
    if kind == "other":
        return listed
    return f"{_noun(kind)} {listed}" if len(names) == 1 else f"{counted(len(names), _noun(kind))} ({listed})"


def _noun(kind: str) -> str:
    return _NOUNS.get(kind, kind)
