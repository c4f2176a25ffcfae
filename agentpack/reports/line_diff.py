"""Which lines of two texts are the same, found in near-linear time. `difflib` is quadratic on repetitive text."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_CONTEXT = 3
_STEPS_A_LINE, _STEPS_A_FILE = 20, 2000


class Edit(NamedTuple):
    """The old lines that give way to the new ones."""

    old: range
    new: range


def find_edits(old: Sequence[str], new: Sequence[str]) -> list[Edit]:
    """In order. They are always right, but once the allowance of work is spent they may be larger than needed."""
    search = _Search(old, new)
    edits, pending = [], [Edit(range(len(old)), range(len(new)))]
    while pending:
        region = search.trimmed(pending.pop())
        if pairs := search.common_lines(region):
            pending += reversed(list(_between(region, pairs)))
        elif region.old or region.new:
            edits.append(region)
    return edits


def hunks(edits: Sequence[Edit], old: Sequence[str], new: Sequence[str]) -> Iterator[str]:
    """The lines of a unified diff, after its two file names."""
    for group in _nearby(edits):
        before = min(_CONTEXT, group[0].old.start)
        after = min(_CONTEXT, len(old) - group[-1].old.stop)
        old_span = range(group[0].old.start - before, group[-1].old.stop + after)
        new_span = range(group[0].new.start - before, group[-1].new.stop + after)
        yield f"@@ -{_place(old_span)} +{_place(new_span)} @@"
        position = old_span.start
        for edit in group:
            yield from (f" {line}" for line in old[position : edit.old.start])
            yield from (f"-{old[index]}" for index in edit.old)
            yield from (f"+{new[index]}" for index in edit.new)
            position = edit.old.stop
        yield from (f" {line}" for line in old[position : old_span.stop])


class _Search:
    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        self._old, self._new = old, new
        self._steps_left = _STEPS_A_FILE + _STEPS_A_LINE * (len(old) + len(new))

    def trimmed(self, region: Edit) -> Edit:
        old, new = region
        while old and new and self._old[old[0]] == self._new[new[0]]:
            old, new = old[1:], new[1:]
        while old and new and self._old[old[-1]] == self._new[new[-1]]:
            old, new = old[:-1], new[:-1]
        return Edit(old, new)

    def common_lines(self, region: Edit) -> list[tuple[int, int]]:
        """Pairs of an old and a new index, both rising."""
        if not region.old or not region.new or self._steps_left < 0:
            return []
        self._steps_left -= len(region.old) + len(region.new)
        old_counts = Counter(self._old[index] for index in region.old)
        new_counts = Counter(self._new[index] for index in region.new)
        if old_counts.keys().isdisjoint(new_counts):
            return []
        unique = {self._new[index]: index for index in region.new if new_counts[self._new[index]] == 1}
        lines = ((index, self._old[index]) for index in region.old)
        anchors = [(index, unique[line]) for index, line in lines if old_counts[line] == 1 and line in unique]
        if anchors:
            return _longest_rising(anchors)
        # Each surplus line is an edit, and n edits take the search at least n * n / 2 steps.
        surplus = (old_counts - new_counts).total() + (new_counts - old_counts).total()
        if surplus * surplus // 2 > self._steps_left:
            return []
        return self._by_fewest_edits(region)

    def _by_fewest_edits(self, region: Edit) -> list[tuple[int, int]]:
        """Myers's search, which is quick where there are few edits. Empty if it runs out of steps."""
        old, new = self._old[region.old.start : region.old.stop], self._new[region.new.start : region.new.stop]
        furthest = {1: _Trail(0, 0, 0, None)}
        for edits in range(len(old) + len(new) + 1):
            for diagonal in range(-edits, edits + 1, 2):
                is_insertion = diagonal == -edits or (
                    diagonal != edits and furthest[diagonal - 1].end < furthest[diagonal + 1].end
                )
                earlier = furthest[diagonal + 1 if is_insertion else diagonal - 1]
                start = end = earlier.end if is_insertion else earlier.end + 1
                while end < len(old) and end - diagonal < len(new) and old[end] == new[end - diagonal]:
                    end += 1
                furthest[diagonal] = _Trail(
                    start, end, diagonal, earlier if earlier.start < earlier.end else earlier.earlier
                )
                if end >= len(old) and end - diagonal >= len(new):
                    return _pairs_on(furthest[diagonal], region)
                self._steps_left -= 1 + end - start
                if self._steps_left < 0:
                    return []
        return []


class _Trail(NamedTuple):
    """A run of equal lines: old indexes from `start` to `end`, each `diagonal` more than its new index."""

    start: int
    end: int
    diagonal: int
    earlier: "_Trail | None"


def _pairs_on(trail: _Trail | None, region: Edit) -> list[tuple[int, int]]:
    pairs = []
    while trail is not None:
        for index in reversed(range(trail.start, trail.end)):
            pairs.append((region.old[index], region.new[index - trail.diagonal]))
        trail = trail.earlier
    return pairs[::-1]


def _longest_rising(pairs: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """The most pairs whose second members rise too, by patience sorting."""
    tops: list[int] = []
    lengths = []
    for _, value in pairs:
        pile = bisect_left(tops, value)
        tops[pile : pile + 1] = [value]
        lengths.append(pile + 1)
    chosen: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(tops) - len(chosen):
            chosen.append(pair)
    return chosen[::-1]


def _between(region: Edit, pairs: Sequence[tuple[int, int]]) -> Iterator[Edit]:
    old_start, new_start = region.old.start, region.new.start
    for old_stop, new_stop in [*pairs, (region.old.stop, region.new.stop)]:
        if old_start < old_stop or new_start < new_stop:
            yield Edit(range(old_start, old_stop), range(new_start, new_stop))
        old_start, new_start = old_stop + 1, new_stop + 1


def _nearby(edits: Sequence[Edit]) -> list[list[Edit]]:
    groups: list[list[Edit]] = []
    for edit in edits:
        if not groups or edit.old.start - groups[-1][-1].old.stop > 2 * _CONTEXT:
            groups.append([])
        groups[-1].append(edit)
    return groups


def _place(span: range) -> str:
    if len(span) == 1:
        return str(span.start + 1)
    return f"{span.start + 1 if span else span.start},{len(span)}"
