"""Signing with no key to keep: a throwaway key, a certificate that ties it to an identity, and a log entry."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

from cryptography.hazmat.primitives.serialization import Encoding

from agentpack.core.errors import AgentpackError, CheckFailed, StorageError
from agentpack.core.jsondata import canonical, parse_object
from agentpack.core.text import shortened
from agentpack.trust.certificates import CertificateClaims, read_claims
from agentpack.trust.envelope import parse_envelope
from agentpack.trust.methods.identity import IdentityVerifier
from agentpack.trust.methods.interfaces import Party, Rejected
from agentpack.trust.sigstore_instance import Instance

if TYPE_CHECKING:
    import sigstore.sign


# The log must record a signature before its certificate ends, and the log can be slow.
RENEWAL_MARGIN = timedelta(minutes=2)

_AT_A_TAG = "@refs/tags/"
_CHECK_THE_CONFIG = "nothing was written; check that the config's trusted root belongs to its services"


class _Certified(NamedTuple):
    signer: "sigstore.sign.Signer"
    claims: "CertificateClaims"
    expires: datetime


class KeylessSigner:
    """Creating one gets a certificate, so that a wrong identity does not cost a build."""

    def __init__(self, instance: Instance, token: str | None = None, *, may_open_browser: bool = False) -> None:
        from agentpack.trust.identity_tokens import TokenSource  # It needs the extra.

        self._tokens = TokenSource(token, may_open_browser)
        self._config = instance.fetch_config()
        self._lock = threading.Lock()
        self._certified = self._certify()
        claims = self._certified.claims
        root = self._config.trusted_root._inner.to_json()
        self.party = Party.of_identity(claims.identity, claims.issuer)
        self.verifier = IdentityVerifier(_at_any_tag(claims.identity), claims.issuer, lambda: root)
        with _own_check():
            self.verifier.check_claims(claims)

    def sign(self, payload: bytes) -> bytes:
        from sigstore.dsse import Statement

        signer, statement = self._current_signer(), Statement(payload)
        with _calling("transparency log", refusal="log-refused"):
            bundle = signer.sign_dsse(statement)
        line = canonical(parse_object(bundle.to_json().encode()))
        envelope = parse_envelope(line)
        with _own_check():
            if self.verifier.verify(envelope) != self.party or envelope.payload != payload:
                raise Rejected("bad-signature", "it is for another identity or statement", "")
        return line

    def _current_signer(self) -> "sigstore.sign.Signer":
        with self._lock:
            if self._certified.expires - datetime.now(UTC) < RENEWAL_MARGIN:
                renewed = self._certify()
                party = Party.of_identity(renewed.claims.identity, renewed.claims.issuer)
                if party != self.party:
                    message = f"signing began as {self.party}, but the renewed certificate is for {party}"
                    raise CheckFailed.of("token-invalid", message, hint="run the command again, with one identity")
                self._certified = renewed
            return self._certified.signer

    def _certify(self) -> _Certified:
        from sigstore.sign import Signer

        from agentpack.trust.sigstore_connections import signing_context

        token = self._tokens.fetch(self._config)
        with _calling("certificate authority", refusal="token-refused", secret=str(token)):
            signer = Signer(token, signing_context(self._config))
            certificate = signer._signing_cert()
            claims = read_claims(certificate.public_bytes(Encoding.DER))
        return _Certified(signer, claims, certificate.not_valid_after_utc)


def _at_any_tag(identity: str) -> str:
    """Each tag gives a workflow a new identity, yet what it signed at an earlier tag is still its own."""
    workflow, separator, _tag = identity.partition(_AT_A_TAG)
    if separator and "://" in workflow and "@" not in workflow:
        return f"{workflow}{_AT_A_TAG}*"
    return identity


@contextmanager
def _own_check() -> Iterator[None]:
    try:
        yield
    except Rejected as rejection:
        hint = rejection.hint if rejection.code == "identity-untrusted" else _CHECK_THE_CONFIG
        message = f"the new signature would not verify: {rejection.message}"
        raise CheckFailed.of(rejection.code, message, hint=hint) from None


@contextmanager
def _calling(service: str, *, refusal: str, secret: str = "") -> Iterator[None]:
    try:
        yield
    except AgentpackError:
        raise
    except Exception as cause:
        # A service's odd answer can raise any kind of error in the library.
        raise _failure(service, refusal, cause, secret) from None


def _failure(service: str, refusal: str, cause: Exception, secret: str) -> AgentpackError:
    from sigstore.errors import VerificationError

    if isinstance(cause, VerificationError):
        message = f"the answer of Sigstore's {service} does not fit the trusted root"
        return CheckFailed.of("root-unknown", message, hint=_CHECK_THE_CONFIG)
    reason = str(cause) or type(cause).__name__
    for part in filter(None, secret.split(".")):
        reason = reason.replace(part, "***")
    hint = "check that this Sigstore instance accepts your identity's issuer, and this machine's clock"
    return StorageError.of(refusal, f"Sigstore's {service} refused: {shortened(reason, 200)}", hint=hint)
