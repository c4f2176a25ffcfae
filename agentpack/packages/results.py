"""What the functions that install packages return."""

from dataclasses import dataclass, field
from typing import Literal

from agentpack.authority.diff import Diff
from agentpack.core.errors import AgentpackError, CheckFailed
from agentpack.core.findings import Finding, has_errors, warning
from agentpack.frameworks.placement import PartKind
from agentpack.packages.pins import PinType

State = Literal["ready", "held", "revoked", "removed"]


@dataclass(frozen=True, kw_only=True)
class Part:
    """What became of one part of a package in one agent tool."""

    kind: PartKind
    name: str
    placed: bool
    # Why it is left out, for people.
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class Placed:
    """What one agent tool got of a package. Apart from `tool`, `parts` and `secrets`, the text is for people."""

    tool: str
    placed: tuple[str, ...]
    left_out: tuple[str, ...]
    # The names of the environment variables that must be set.
    secrets: tuple[str, ...]
    notes: tuple[str, ...]
    parts: tuple[Part, ...] = ()
    # What parts that were placed have lost. `left_out` has these too.
    omissions: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Package:
    """A package that the lock pins."""

    name: str
    # An unsigned package has one only once it is built. Until then this is empty.
    id: str
    version: str
    # Only a package from a registry is signed.
    type: PinType = "registry"
    # Where its files come from, and for git at which commit.
    source: str = ""
    commit: str | None = None
    tools: tuple[str, ...]
    # The names of the reviewers who approved this release.
    approved_by: tuple[str, ...] = ()
    # Whether the policy revokes this release, its signer or one of its plugins.
    revoked: bool = False
    # Only from `list_packages(outdated=True)`: the newest version in the package's range, and the newest of all.
    wanted: str | None = None
    latest: str | None = None
    # Only from there too: the commit that `update` would take, and whether it would change the package.
    wanted_commit: str | None = None
    outdated: bool = False
    # From `list_packages` only with `verbose=True`.
    placements: tuple[Placed, ...] = ()
    # Only from `list_packages`: why it is revoked, is refused as unsigned, or will not load.
    findings: tuple[Finding, ...] = ()

    @property
    def signed(self) -> bool:
        return self.type == "registry"


@dataclass(frozen=True, kw_only=True)
class Installation:
    """Every package that the lock pins after a run. After a dry run, as they would be."""

    packages: tuple[Package, ...]
    # By name. Only a "ready" package passed every check. A "held" one is as it was, and a "revoked" one is unloaded.
    outcomes: dict[str, State] = field(default_factory=dict)
    # The names of those that the run installed, moved or placed anew, and of those that it took out.
    changed: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    # By name, for each release that went through the gate. Only a dry run works out their patches.
    diffs: dict[str, Diff] = field(default_factory=dict)
    # With errors among them, this is the `result` of an `error_type` that is raised.
    findings: tuple[Finding, ...] = ()
    error_type: type[AgentpackError] = CheckFailed

    def raise_on_errors(self) -> "Installation":
        if has_errors(self.findings):
            failure = self.error_type(*self.findings)
            failure.result = self
            raise failure
        return self


def as_warning(finding: Finding) -> Finding:
    if finding.severity != "error":
        return finding
    return warning(finding.code, finding.message, path=finding.path, line=finding.line, hint=finding.hint)
