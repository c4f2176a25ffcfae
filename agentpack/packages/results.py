"""What the functions that install packages return."""

from dataclasses import dataclass, field

from agentpack.authority.diff import Diff
from agentpack.core.findings import Finding


@dataclass(frozen=True, kw_only=True)
class Placed:
    """What one agent tool got of a package. Apart from `tool` and `secrets`, the text is for people."""

    tool: str
    placed: tuple[str, ...]
    left_out: tuple[str, ...]
    # The names of the environment variables that must be set.
    secrets: tuple[str, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Package:
    """A package that the lock pins."""

    name: str
    id: str
    version: str
    tools: tuple[str, ...]
    # The names of the reviewers who approved this release.
    approved_by: tuple[str, ...] = ()
    # Only from `list_packages(outdated=True)`: the newest version in the package's range, and the newest of all.
    wanted: str | None = None
    latest: str | None = None
    # Empty from `list_packages`.
    placements: tuple[Placed, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Installation:
    """Every package after a run, each one verified. After a dry run, as they would be."""

    packages: tuple[Package, ...]
    # The names of those that the run installed, moved or placed anew, and of those that it took out.
    changed: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    # By name, for each release that went through the gate. Only a dry run works out their patches.
    diffs: dict[str, Diff] = field(default_factory=dict)
    # Warnings and notes. Errors are raised.
    findings: tuple[Finding, ...] = ()
