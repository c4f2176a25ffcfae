"""A list of lines in a .gitignore file, between two marker comments."""

import re
from collections.abc import Collection
from typing import NamedTuple

from agentpack.core.jsondata import JsonObject
from agentpack.packages.editing.editor import Key, line_number, refusal


class _Block(NamedTuple):
    opening: re.Match[str]
    closing: re.Match[str]


class GitignoreEditor:
    new_file = b""

    def read(self, text: str, key: Key) -> JsonObject:
        block = _find(text, key)
        if block is None:
            return {}
        lines = text[block.opening.end() : block.closing.start()].split("\n")[:-1]
        return {key[0]: [line.removesuffix("\r") for line in lines]}

    def set(self, text: str, key: Key, value: object) -> str:
        if not isinstance(value, list):
            raise TypeError("a .gitignore block is a list of lines")
        lines = "".join(f"{line}\n" for line in value)
        block = _find(text, key)
        if block is not None:
            return text[: block.opening.end()] + lines + text[block.closing.start() :]
        if text:
            text += "\n"
        return f"{text}# BEGIN {key[0]}\n{lines}# END {key[0]}\n"

    def comments(self, text: str) -> list[str]:
        """None is lost, because `move_lines_out` comes before any change of a block."""
        return []

    def move_out(self, text: str, key: Key, lines: Collection[str]) -> str:
        """Straight after the block, where a `!` line still has the last word."""
        block = _find(text, key)
        if block is None:
            return text
        inside = text[block.opening.end() : block.closing.start()].split("\n")[:-1]
        staying = "".join(f"{line}\n" for line in inside if line.removesuffix("\r") not in lines)
        moving = "".join(f"{line}\n" for line in inside if line.removesuffix("\r") in lines)
        return text[: block.opening.end()] + staying + block.closing[0] + moving + text[block.closing.end() :]

    def remove(self, text: str, key: Key) -> str:
        block = _find(text, key)
        if block is None:
            return text
        before = text[: block.opening.start()]
        if before.endswith("\n\n"):
            before = before[:-1]
        return before + text[block.closing.end() :]


def _find(text: str, key: Key) -> _Block | None:
    markers = list(re.finditer(rf"(?m)^# (BEGIN|END) {re.escape(key[0])}[ \t\r]*$\n?", text))
    if not markers:
        return None
    if [marker[1] for marker in markers] != ["BEGIN", "END"]:
        message = f'expected one "# BEGIN {key[0]}" line, and one "# END {key[0]}" line after it'
        hint = "restore the pair, or delete the markers and the lines that belong between them"
        raise refusal(message, hint, line_number(text, markers[-1].start()))
    return _Block(*markers)
