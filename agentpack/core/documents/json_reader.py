"""JSON, also with comments and trailing commas. The standard parser keeps no line numbers."""

import json
import math
import re
from typing import Any

from agentpack.core.documents.document import Document, Recorder, syntax_error
from agentpack.core.errors import CheckFailed
from agentpack.core.jsondata import Pointer

_GAP = re.compile(r"(?:\s++|//[^\n]*+|/\*.*?\*/)*+", re.DOTALL)
_SCALAR = re.compile(r'"(?:[^"\\\n]++|\\.)*+"|-?[0-9][0-9.eE+-]*+|true|false|null')
_ADVICE = {
    "'": "JSON needs double quotes",
    "\u201c": "replace the typographic quotes with plain ones",
    "\u201d": "replace the typographic quotes with plain ones",
    "<": "resolve the merge conflict",
    "#": "start a comment with //",
    "": "the file ends too early",
}


def read_json(path: str, text: str) -> Document:
    return _Parser(path, text).parse()


class _Parser:
    def __init__(self, path: str, text: str) -> None:
        self._recorder = Recorder(path)
        self._text = text
        self._position = 0
        self._line = 1

    def parse(self) -> Document:
        self._peek()
        self._recorder.document.data = self._value((), self._line)
        if self._peek():
            raise self._expected("the end of the file")
        return self._recorder.document

    def _value(self, pointer: Pointer, line: int) -> Any:
        self._recorder.note(pointer, line)
        if self._take("{"):
            members: dict[str, Any] = {}
            while self._has_more("}", members):
                self._member(pointer, members)
            return members
        if self._take("["):
            items: list[Any] = []
            while self._has_more("]", items):
                items.append(self._value((*pointer, len(items)), self._line))
            return items
        return self._scalar()

    def _member(self, pointer: Pointer, members: dict[str, Any]) -> None:
        if self._peek() != '"':
            raise self._expected("a name in double quotes")
        line, key = self._line, self._scalar()
        if not self._take(":"):
            raise self._expected('":"')
        if key in members:
            self._recorder.repeated((*pointer, key), line)
        members[key] = self._value((*pointer, key), line)

    def _has_more(self, closer: str, so_far: object) -> bool:
        if so_far and self._peek() != closer and not self._take(","):
            raise self._expected(f'"," or "{closer}"')
        return not self._take(closer)

    def _scalar(self) -> Any:
        found = _SCALAR.match(self._text, self._position)
        if found is None:
            raise self._expected("a value")
        try:
            value = json.loads(found[0], strict=False)
            if isinstance(value, str):
                value.encode()  # Half a surrogate pair could never be written out again.
            elif isinstance(value, float) and not math.isfinite(value):
                raise ValueError
        except ValueError:
            hint = "write a backslash as \\\\" if found[0][0] == '"' else "put text in double quotes"
            raise syntax_error(self._recorder.document.path, self._line, "this value is not valid JSON", hint) from None
        self._position = found.end()
        return value

    def _peek(self) -> str:
        gap = _GAP.match(self._text, self._position)
        if gap is not None:
            self._line += gap[0].count("\n")
            self._position = gap.end()
        return self._text[self._position : self._position + 1]

    def _take(self, char: str) -> bool:
        found = self._peek() == char
        self._position += found
        return found

    def _expected(self, what: str) -> CheckFailed:
        hint = _ADVICE.get(self._peek(), "look for a missing comma, quote or bracket here or just before")
        return syntax_error(self._recorder.document.path, self._line, f"expected {what} in this JSON", hint)
