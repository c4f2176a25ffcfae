"""One shape for everything that agentpack has to say about its input."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

Severity = Literal["error", "warning", "info"]


@dataclass(frozen=True)
class Finding:
    """What is wrong (`message`), where (`path`, `line`) and how to fix it (`hint`)."""

    severity: Severity
    code: str
    message: str
    path: str | None = None
    line: int | None = None
    hint: str | None = None

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        if self.path is None:
            place = ""
        elif self.line:
            place = f"{self.path}:{self.line}: "
        else:
            place = f"{self.path}: "
        return f"{self.severity}[{self.code}]: {place}{self.message}"


def error(
    code: str, message: str, *, path: str | None = None, line: int | None = None, hint: str | None = None
) -> Finding:
    return Finding("error", code, message, path, line, hint)


def warning(
    code: str, message: str, *, path: str | None = None, line: int | None = None, hint: str | None = None
) -> Finding:
    return Finding("warning", code, message, path, line, hint)


def info(
    code: str, message: str, *, path: str | None = None, line: int | None = None, hint: str | None = None
) -> Finding:
    return Finding("info", code, message, path, line, hint)


def by_place(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: (finding.path or "", finding.line or 0))


def has_errors(findings: Iterable[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)


def strictly(findings: Iterable[Finding]) -> list[Finding]:
    """The same findings with every warning raised to an error."""
    return [replace(item, severity="error") if item.severity == "warning" else item for item in findings]
