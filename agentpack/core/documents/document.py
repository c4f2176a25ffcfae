"""A document's data, and the line of each value in it."""

from dataclasses import dataclass, field
from typing import Any

from agentpack.core import limits
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import Finding
from agentpack.core.jsondata import Pointer

# The code for one line that was read as text, which leaves no doubt about the rest.
UNQUOTED_TEXT = "unquoted-text"


@dataclass(eq=False, repr=False)
class Document:
    path: str
    data: Any = None
    lines: dict[Pointer, int] = field(default_factory=dict, init=False)
    # The text of each unquoted YAML scalar, whose type only a schema can settle.
    unquoted: dict[Pointer, str] = field(default_factory=dict, init=False)
    # What did not stop the reading, such as a repeated key.
    findings: list[Finding] = field(default_factory=list, kw_only=True)

    def line(self, *pointer: str | int) -> int:
        """The line of this value or, if it is not there, of the nearest one around it."""
        while pointer and pointer not in self.lines:
            pointer = pointer[:-1]
        return self.lines.get(pointer, 1)

    def error(self, code: str, message: str, *pointer: str | int, hint: str | None = None) -> Finding:
        return Finding("error", code, message, self.path, self.line(*pointer), hint)

    def warning(self, code: str, message: str, *pointer: str | int, hint: str | None = None) -> Finding:
        return Finding("warning", code, message, self.path, self.line(*pointer), hint)

    def set(self, pointer: Pointer, value: Any) -> None:
        if not pointer:
            self.data = value
            return
        parent = self.data
        for key in pointer[:-1]:
            parent = parent[key]
        parent[pointer[-1]] = value


class Recorder:
    """Notes where each value is while a reader builds a `Document`, and holds it to the limits."""

    def __init__(self, path: str) -> None:
        self.document = Document(path)
        self._values_left = limits.DOCUMENT_VALUES.value
        self._deepest = limits.DEPTH.value

    def note(self, pointer: Pointer, line: int) -> None:
        self._values_left -= 1
        if self._values_left < 0:
            raise limits.DOCUMENT_VALUES.exceeded(self.document.path, line)
        if len(pointer) > self._deepest:
            raise limits.DEPTH.exceeded(self.document.path, line)
        self.document.lines[pointer] = line

    def repeated(self, pointer: Pointer, line: int) -> None:
        message = f'"{pointer[-1]}" is given twice, on line {self.document.line(*pointer)} and line {line}'
        self.document.findings.append(
            Finding("error", "duplicate-key", message, self.document.path, line, "keep one of the two")
        )
        unquoted = self.document.unquoted
        if len(self.document.findings) > 20:
            raise CheckFailed(*self.document.findings)
        for stale in [other for other in unquoted if other[: len(pointer)] == pointer]:
            del unquoted[stale]


def syntax_error(path: str, line: int | None, message: str, hint: str | None = None) -> CheckFailed:
    return CheckFailed.of("syntax", message, path=path, line=line, hint=hint)
