"""Keeps a person's comments through an edit that takes away the entry which they stood by."""

from collections import Counter
from collections.abc import Callable


def with_lost_comments(before: str, after: str, comments_in: Callable[[str], list[str]]) -> str:
    """`after`, with each comment that the edit took away put back above the first line that changed."""
    lost = Counter(comments_in(before)) - Counter(comments_in(after))
    if not lost:
        return after
    lines = after.splitlines(keepends=True)
    pairs = enumerate(zip(before.splitlines(keepends=True), lines, strict=False))
    first = next((number for number, (old, new) in pairs if old != new), len(lines))
    return "".join([*lines[:first], *(f"{comment}\n" for comment in lost.elements()), *lines[first:]])
