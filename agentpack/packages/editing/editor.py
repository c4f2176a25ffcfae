"""What each format's editor does, and the errors that they share."""

import json
import re
from typing import Protocol

from agentpack.core.digests import digest_of
from agentpack.core.documents import read_document
from agentpack.core.errors import CheckFailed
from agentpack.core.jsondata import JsonObject

# The last part may name an item of a list. See `item_name`.
Key = tuple[str, ...]

_ITEM_NAME = re.compile(r"\[sha256:[0-9a-f]{64}\]")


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


def digest_of_value(value: object) -> str:
    """The order of members does not count, since tools rewrite their settings."""
    try:
        text = json.dumps(value, sort_keys=True, default=repr)
    except TypeError:
        # YAML allows keys that JSON has no word for. No value of ours has one.
        text = repr(value)
    return digest_of(text.encode())


def item_name(value: object) -> str:
    """An item of a list is known by its value, as other people's edits move it."""
    return f"[{digest_of_value(value)}]"


def is_item(key: Key) -> bool:
    return bool(key) and _ITEM_NAME.fullmatch(key[-1]) is not None


def item_index(items: list[object], name: str) -> int | None:
    return next((index for index, item in enumerate(items) if item_name(item) == name), None)


def as_block(text: str) -> str:
    """Markdown as it reads back from a block, whatever git or a formatter does to the line ends."""
    return re.sub(r"\r\n?", "\n", text).replace("\0", "\ufffd").strip("\n")


def refusal(message: str, hint: str, line: int | None = None) -> CheckFailed:
    return CheckFailed.of("syntax", message, line=line, hint=hint)


def repeated(key: Key, line: int) -> CheckFailed:
    return CheckFailed.of("duplicate-key", f"{dotted(key)} is given twice", line=line, hint="keep one of the two")


def dotted(key: Key) -> str:
    if not key:
        return "the top level"
    if is_item(key):
        return f"an item of {dotted(key[:-1])}"
    return '"' + ".".join(key) + '"'


def nested(key: Key, value: object) -> object:
    """`value` inside one mapping, or list, for each part of `key`."""
    for name in reversed(key):
        value = [value] if is_item((name,)) else {name: value}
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
