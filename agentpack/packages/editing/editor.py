"""What each format's editor does, and the errors that they share."""

import re
from typing import Protocol

from agentpack.core.documents import read_document
from agentpack.core.errors import CheckFailed
from agentpack.core.jsondata import JsonObject

Key = tuple[str, ...]


class Editor(Protocol):
    """`set` and `remove` get text that `read` has accepted, and that is empty or ends with a line end."""

    # What a file that does not exist yet starts as.
    new_file: bytes

    def read(self, text: str, key: Key) -> JsonObject:
        """All the file's data. Refuses a file that leaves doubt about where `key` is."""

    def set(self, text: str, key: Key, value: object) -> str: ...

    def remove(self, text: str, key: Key) -> str:
        """Called only for an entry that is there."""

    def comments(self, text: str) -> list[str]:
        """Each with its marks."""


def refusal(message: str, hint: str, line: int | None = None) -> CheckFailed:
    return CheckFailed.of("syntax", message, line=line, hint=hint)


def repeated(key: Key, line: int) -> CheckFailed:
    return CheckFailed.of("duplicate-key", f"{dotted(key)} is given twice", line=line, hint="keep one of the two")


def dotted(key: Key) -> str:
    if not key:
        return "the top level"
    return '"' + ".".join(key) + '"'


def nested(key: Key, value: object) -> object:
    """`value` inside one mapping for each part of `key`."""
    for name in reversed(key):
        value = {name: value}
    return value


def line_start(text: str, position: int) -> int:
    return text.rfind("\n", 0, position) + 1


def line_number(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def refuse_odd_line_ends(text: str, odd: str) -> None:
    """`odd` matches what the format's reader takes for a line end, and its editor does not."""
    found = re.search(odd, text)
    if found is not None:
        message = "a line ends with a bare carriage return or a Unicode separator, unlike the others"
        raise refusal(message, "save the file with LF or CRLF line ends", line_number(text, found.start()))


def parse(text: str, syntax: str) -> object:
    """The data. A parser's own message is dropped, as it may quote the file."""
    try:
        return read_document("", text.encode(), syntax).data
    except CheckFailed as failure:
        finding = failure.findings[0]
        if finding.code != "syntax":
            raise
        raise refusal(f"this file is not valid {syntax.upper()}", finding.hint or "correct it", finding.line) from None
