"""A package's text in a Markdown file, between two marker comments."""

import re

from agentpack.core.jsondata import JsonObject
from agentpack.packages.editing.editor import Key, as_block, line_number, refusal

_MARKER = re.compile(r"(?m)^<!-- (BEGIN|END) agentpack: (\S+) -->[ \t\r]*$\n?")
# A line that could pass for a marker gets one more backslash, and loses it on reading.
_LOOKS_LIKE_MARKER = r"(?=\\*<!--\s*(?:BEGIN|END) agentpack)"
_TO_ESCAPE = re.compile(rf"(?m)^([ \t]*){_LOOKS_LIKE_MARKER}")
_ESCAPED = re.compile(rf"(?m)^([ \t]*)\\{_LOOKS_LIKE_MARKER}")


class MarkdownEditor:
    new_file = b""

    def read(self, text: str, key: Key) -> JsonObject:
        return {
            name: as_block(_ESCAPED.sub(r"\1", text[opening.end() : closing.start()]))
            for name, (opening, closing) in _blocks(text).items()
        }

    def set(self, text: str, key: Key, value: object) -> str:
        lines = _TO_ESCAPE.sub(r"\1\\", f"{value}\n")
        if block := _blocks(text).get(key[0]):
            opening, closing = block
            return text[: opening.end()] + lines + text[closing.start() :]
        if text:
            text += "\n"
        return f"{text}<!-- BEGIN agentpack: {key[0]} -->\n{lines}<!-- END agentpack: {key[0]} -->\n"

    def remove(self, text: str, key: Key) -> str:
        opening, closing = _blocks(text)[key[0]]
        before, after = text[: opening.start()], text[closing.end() :]
        if not before:
            return after.removeprefix("\n")
        # The blank line stays if it now parts two paragraphs.
        if f"\n{before}".endswith("\n\n") and after[:1] in ("", "\n"):
            before = before[:-1]
        return before + after

    def comments(self, text: str) -> list[str]:
        return []


def _blocks(text: str) -> dict[str, tuple[re.Match[str], re.Match[str]]]:
    blocks = {}
    markers = _MARKER.finditer(text)
    for opening in markers:
        name, closing = opening[2], next(markers, None)
        if opening[1] != "BEGIN" or closing is None or closing.groups() != ("END", name) or name in blocks:
            message = "expected one BEGIN marker for this package, and its END marker next"
            hint = "restore the pair, or delete the markers and the text that belongs between them"
            raise refusal(message, hint, line_number(text, opening.start()))
        blocks[name] = opening, closing
    return blocks
