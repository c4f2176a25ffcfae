"""One shape for everything that agentpack has to say about its input."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, NamedTuple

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
        return {member.name: getattr(self, member.name) for member in fields(Finding)}

    def __str__(self) -> str:
        if self.path is None:
            place = ""
        elif self.line:
            place = f"{self.path}:{self.line}: "
        else:
            place = f"{self.path}: "
        return f"{self.severity}[{self.code}]: {place}{self.message}"


class Summary(NamedTuple):
    """What a terminal shows in place of many findings: some lines that are already inert, then one finding."""

    lines: tuple[str, ...]
    finding: Finding


@dataclass(frozen=True, eq=False, repr=False)
class SummarisedFinding(Finding):
    """One of many that share a summary. To a program it is a finding like any other."""

    summary: Summary = field(kw_only=True)


def summarised(findings: Iterable[Finding], summary: Summary) -> list[Finding]:
    return [SummarisedFinding(**finding.to_json(), summary=summary) for finding in findings]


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
