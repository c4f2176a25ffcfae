"""Signing and verifying with a key pair, wherever its private half lives."""

from typing import NamedTuple

from agentpack.core.errors import CheckFailed
from agentpack.trust.envelope import Envelope, make_line, parse_envelope
from agentpack.trust.keys import PublicKey, SigningKey
from agentpack.trust.methods.interfaces import FETCH_AGAIN, Party, Rejected


class KeyVerifier(NamedTuple):
    key: PublicKey

    def verify(self, envelope: Envelope) -> Party | None:
        if envelope.is_signed_by(self.key):
            return Party(self.key.fingerprint)
        if envelope.hint == self.key.hint:
            message = "a signature is corrupt: it names a trusted key, but does not hold"
            raise Rejected("bad-signature", message, FETCH_AGAIN)
        return None

    def names(self, party: Party) -> bool:
        return party.fingerprint == self.key.fingerprint


class KeySigner(NamedTuple):
    key: SigningKey

    @property
    def party(self) -> Party:
        return Party(self.key.public.fingerprint)

    @property
    def verifier(self) -> KeyVerifier:
        return KeyVerifier(self.key.public)

    def sign(self, payload: bytes) -> bytes:
        line = make_line(self.key, payload)
        if not parse_envelope(line).is_signed_by(self.key.public):
            message = "the key's service gave a signature that its own public key does not verify"
            raise CheckFailed.of("bad-signature", message, hint="nothing was written; check the key and try again")
        return line
