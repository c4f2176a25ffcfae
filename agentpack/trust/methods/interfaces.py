"""What every way of signing, and of checking a signature, has in common."""

from typing import NamedTuple, Protocol

from agentpack.core.digests import digest_of
from agentpack.core.jsondata import canonical
from agentpack.trust.envelope import Envelope

FETCH_AGAIN = "do not use it; get it again from its publisher"


class Party(NamedTuple):
    """Who made a signature: a key, or an identity that an issuer vouched for. A party counts once."""

    fingerprint: str
    identity: str | None = None
    issuer: str | None = None

    @classmethod
    def of_identity(cls, identity: str, issuer: str) -> "Party":
        """Its fingerprint is the same for each of its certificates."""
        return cls(digest_of(canonical([issuer, identity])), identity, issuer)

    @property
    def actor(self) -> tuple[str | None, str]:
        """A workflow has another identity at each branch and tag, but a second tag must not make a second signer."""
        return self.issuer, (self.identity or self.fingerprint).partition("@refs/")[0]

    def __str__(self) -> str:
        if self.identity is None:
            return self.fingerprint
        return f"{self.identity}, from {self.issuer}"


class Rejected(Exception):
    """A signature looks as if it were meant for this verifier, and does not hold."""

    def __init__(self, code: str, message: str, hint: str) -> None:
        super().__init__(message)
        self.code, self.message, self.hint = code, message, hint


class Verifier(Protocol):
    def verify(self, envelope: Envelope) -> Party | None:
        """Who signed exactly this payload and its type, or `None` for a stranger. Raises `Rejected`. It is offline."""

    def names(self, party: Party) -> bool:
        """Whether a sound signature by this party would hold. It proves nothing, and serves only to advise."""


class Signer(Protocol):
    """Several threads may use one at once."""

    @property
    def party(self) -> Party: ...

    @property
    def verifier(self) -> Verifier:
        """Recognises what this signer has signed before."""

    def sign(self, payload: bytes) -> bytes:
        """One line of a signature file, which has been checked."""
