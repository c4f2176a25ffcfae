"""What the lock holds a package to: a signed release in a registry, a commit, or a folder's files."""

from dataclasses import dataclass
from typing import Literal

from agentpack.upstream.origin import Origin

PinType = Literal["registry", "git", "folder"]
_SHORT_COMMIT = 12


@dataclass(frozen=True)
class RegistryPin:
    id: str
    manifest_digest: str
    content_digest: str

    @property
    def type(self) -> PinType:
        return "registry"


@dataclass(frozen=True)
class UnsignedPin:
    """It holds nothing that the builder made, so that no other version of agentpack can disagree with it."""

    origin: Origin
    # What `agentpack.toml` asked for. A marketplace's entry may have led elsewhere, so the origin cannot tell.
    ref: str | None = None
    range: str | None = None
    path: str | None = None
    plugin: str | None = None

    @property
    def type(self) -> PinType:
        return self.origin.kind

    @property
    def names(self) -> tuple[str, ...]:
        """By which a policy can revoke it."""
        return tuple(filter(None, (self.origin.commit, self.origin.files_digest)))


def unsigned_words(commit: str | None) -> str:
    """What is said in place of "verified"."""
    if commit is None:
        return "unsigned, pinned to the folder's files"
    return f"unsigned, pinned to commit {short_commit(commit)}"


def short_commit(commit: str) -> str:
    return commit[:_SHORT_COMMIT]
