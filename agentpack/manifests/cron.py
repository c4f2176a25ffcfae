"""Whether a five-field cron expression names times that exist."""

import re

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_FIELDS: tuple[tuple[str, int, int, tuple[str, ...]], ...] = (
    ("minute", 0, 59, ()),
    ("hour", 0, 23, ()),
    ("day of the month", 1, 31, ()),
    ("month", 1, 12, _MONTHS),
    ("day of the week", 0, 7, _WEEKDAYS),
)
_ITEM = re.compile(r"(?:\*|([0-9]{1,2}|[a-z]{3})(?:-([0-9]{1,2}|[a-z]{3}))?)(?:/0*[1-9][0-9]{0,2})?")


def cron_problems(expression: str) -> list[str]:
    return [
        f"the {label} must be *, or values and ranges from {low} to {high}"
        for field, (label, low, high, names) in zip(expression.lower().split(), _FIELDS, strict=False)
        if not all(_is_valid(item, low, high, names) for item in field.split(","))
    ]


def _is_valid(item: str, low: int, high: int, names: tuple[str, ...]) -> bool:
    found = _ITEM.fullmatch(item.replace("-sun", "-7") if names is _WEEKDAYS else item)
    if found is None:
        return False
    bounds = [
        int(bound) if bound.isdigit() else names.index(bound) + low if bound in names else -1
        for bound in found.groups()
        if bound is not None
    ]
    return bounds == sorted(bounds) and all(low <= bound <= high for bound in bounds)
