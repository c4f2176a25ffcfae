"""What becomes of one package in a run. Each stands alone, so none holds back another."""

from dataclasses import dataclass
from typing import ClassVar

from agentpack.core.errors import AgentpackError
from agentpack.core.findings import Finding
from agentpack.installer.gate import Review
from agentpack.packages.releases import Candidate
from agentpack.packages.results import State
from agentpack.packages.revocations import revocations_of
from agentpack.packages.session import Session


@dataclass(frozen=True)
class Ready:
    """It has passed every check so far, and is to be put in place."""

    state: ClassVar[State] = "ready"
    candidate: Candidate
    # Empty for what the lock pins, which was accepted in the commit that wrote it.
    reviews: tuple[Review, ...] = ()
    # Warnings and notes.
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class Held:
    """It failed, and stays exactly as it was."""

    state: ClassVar[State] = "held"
    failure: AgentpackError

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.failure.findings


@dataclass(frozen=True)
class Revoked:
    """It is unloaded. Its lines stay in `agentpack.toml` and the lock, as the baseline of its next update."""

    state: ClassVar[State] = "revoked"
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class Removed:
    """It is no longer wanted, and goes."""

    state: ClassVar[State] = "removed"
    findings: tuple[Finding, ...] = ()


Outcome = Ready | Held | Revoked | Removed


def failed(session: Session, name: str, failure: AgentpackError) -> Held | Revoked:
    """Whatever the failure, a package may stay as it was only if that is not revoked."""
    revocations = revocations_of(name, session.wanted.packages.get(name), session.lock.get(name), session.releases)
    if not revocations:
        return Held(failure)
    codes = {finding.code for finding in revocations}
    return Revoked((*revocations, *(finding for finding in failure.findings if finding.code not in codes)))
