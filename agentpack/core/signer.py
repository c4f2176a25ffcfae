"""Who has signed a release, as results and reports name them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Signer:
    """A trusted key or identity that signed a release: its name in the policy (or its file), and its fingerprint."""

    name: str
    fingerprint: str
    # For a keyless signature: whom its certificate names, and who vouched for that.
    identity: str | None = None
    issuer: str | None = None

    def __str__(self) -> str:
        if self.identity is None:
            return f"{self.name} ({self.fingerprint})"
        return f"{self.name} ({self.identity}, from {self.issuer})"
