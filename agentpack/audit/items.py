"""What an audit finds."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from agentpack.core.findings import Finding
from agentpack.core.jsondata import JsonObject, as_object
from agentpack.core.secrets import redact
from agentpack.frameworks.grants import Grant

# "settings" is what a settings file grants or holds besides its servers and hooks.
ItemType = Literal["skill", "hook", "server", "subagent", "command", "plugin", "settings"]
UNLOADED = "package-unloaded"
_ENVIRONMENTS = ("env", "set")


class Sign(NamedTuple):
    """A cue or a literal credential, and where it stands."""

    name: str
    path: str
    line: int | None
    # A cue's line. A credential has none.
    text: str = ""

    @property
    def place(self) -> str:
        return self.path if self.line is None else f"{self.path}:{self.line}"


class Entry(NamedTuple):
    """An entry of a settings file, as the package lock names one."""

    parts: tuple[str, ...]
    digest: str


@dataclass
class Item:
    type: ItemType
    name: str
    # Its file or folder, as a tool finds it and as it is shown; and where that really is.
    path: str
    real: Path
    line: int | None = None
    entry: Entry | None = None
    tools: set[str] = field(default_factory=set)
    package: str | None = None
    # They may hold secrets, so show them through `summary_of`.
    grants: list[Grant] = field(default_factory=list)
    cues: list[Sign] = field(default_factory=list)
    credentials: list[Sign] = field(default_factory=list)
    # The codes of the errors about it or its package.
    problems: list[str] = field(default_factory=list)

    @property
    def place(self) -> str:
        return self.path if self.line is None else f"{self.path}:{self.line}"

    @property
    def allowing_grants(self) -> list[Grant]:
        return [grant for grant in self.grants if not grant.is_restriction]

    @property
    def order(self) -> tuple[object, ...]:
        """The worst comes first."""
        starts_something = any(grant.type not in ("permission", "subagent") for grant in self.allowing_grants)
        concerns = (self.problems, self.credentials, self.cues, starts_something, self.allowing_grants)
        return *(not concern for concern in concerns), self.type, self.name, self.path, self.line or 0

    def to_json(self) -> JsonObject:
        return {
            "name": redact(self.name),
            "type": self.type,
            "path": redact(self.path),
            "line": self.line,
            "tools": sorted(self.tools),
            "package": self.package,
            "problems": self.problems,
            "grants": [_grant_json(grant) for grant in self.allowing_grants],
            "cues": [{**_sign_json(cue), "text": cue.text} for cue in self.cues],
            "credentials": [_sign_json(credential) for credential in self.credentials],
        }


@dataclass(frozen=True)
class Audit:
    items: tuple[Item, ...]
    findings: tuple[Finding, ...]


def summary_of(grant: Grant) -> str:
    """Of variables only the names: a person's own settings hold real secrets, under any name."""
    if grant.type == "permission" and grant.name.rpartition(".")[2] in _ENVIRONMENTS:
        return redact(f"sets {', '.join(as_object(grant.definition.get(grant.name)))}")
    return redact(grant.summary)


def _grant_json(grant: Grant) -> JsonObject:
    return {
        "type": grant.type,
        "name": redact(grant.name),
        "path": redact(grant.source),
        "summary": summary_of(grant),
        "hosts": [redact(host) for host in grant.hosts],
        "secrets": [redact(name) for name in grant.secrets],
    }


def _sign_json(sign: Sign) -> JsonObject:
    return {"name": sign.name, "path": redact(sign.path), "line": sign.line}
