"""Tells from a file's name what it may be a backup or a copy of."""

import re
from collections.abc import Iterator

_WORD_OR_DATE = r"(?:(?:bak|bkp|backup|old|orig|save|copy)(?:[._-]?\d+)?|20\d\d-?\d\d-?\d\d[\d_T:-]*+)"
# Every file's name is searched. Each choice starts with one fixed sign, which lets `re` skip the other characters.
_MARK = re.compile(
    r"(?i)(?:"
    r"\.~\d+~|~|\.sw[op]"  # Editors, and `cp --backup`.
    rf"|\.{_WORD_OR_DATE}|_{_WORD_OR_DATE}|-{_WORD_OR_DATE}"
    r"| (?:- )?copy(?: \d+)?| \(\d+\)|\(\d+\)"  # File managers and browsers.
    r")(?=(?:\.\w+)?\Z)"
)


def originals_of(name: str) -> Iterator[str]:
    """Takes off one mark after another, as a backup may be one of a copy."""
    is_from_vim = name.endswith((".swp", ".swo"))
    while name := _without_mark(name):
        yield name
        # Vim also puts a dot in front.
        if is_from_vim and name.startswith(".") and name != ".":
            yield name[1:]


def _without_mark(name: str) -> str:
    """Empty for a name that has none."""
    if name.startswith("#") and name.endswith("#"):
        return name[1:-1]
    mark = _MARK.search(name)
    return name[: mark.start()] + name[mark.end() :] if mark else ""
