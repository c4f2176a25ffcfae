"""Verifying a keyless signature, offline: a certificate for an identity, and a log's proof of when it signed."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509 import Certificate

from agentpack.core.errors import UsageError
from agentpack.core.extras import needing_extra
from agentpack.core.text import shortened, visible
from agentpack.trust.certificates import CertificateClaims, read_claims
from agentpack.trust.envelope import Envelope
from agentpack.trust.identity_patterns import check_one_customer, matches
from agentpack.trust.methods.interfaces import FETCH_AGAIN, Party, Rejected

if TYPE_CHECKING:
    from sigstore.verify import Verifier


_IF_YOU_TRUST_IT = "if its publisher confirms it, run `agentpack trust add NAME --identity IDENTITY --issuer URL`"


class IdentityVerifier(NamedTuple):
    pattern: str
    issuer: str
    # Gives the trusted root's JSON. It is called only for a certificate that claims a matching identity.
    root: Callable[[], str]

    def verify(self, envelope: Envelope) -> Party | None:
        if envelope.certificate is None:
            return None

        try:
            claims = read_claims(envelope.certificate)
        except ValueError as reason:
            raise Rejected("bad-signature", f"a signature's certificate is corrupt: {reason}", FETCH_AGAIN) from None
        self.check_claims(claims)
        try:
            _verify_with_sigstore(envelope, self.root)
        except UsageError as failure:
            # A missing extra or a damaged root costs this signature, and not those made with keys beside it.
            finding = failure.findings[0]
            message = ": ".join(filter(None, (finding.path, finding.message)))
            raise Rejected(finding.code, message, finding.hint or "") from None
        return Party.of_identity(claims.identity, claims.issuer)

    def names(self, party: Party) -> bool:
        return party.issuer == self.issuer and matches(self.pattern, str(party.identity))

    def check_claims(self, claims: "CertificateClaims") -> None:
        """Raises `Rejected` unless a genuine certificate with these claims would be trusted."""
        identity = _shown(claims.identity)
        if not matches(self.pattern, claims.identity):
            message = f"a signature claims the identity {identity}, from {_shown(claims.issuer)}, which is not trusted"
            raise Rejected("identity-untrusted", message, _IF_YOU_TRUST_IT)
        if claims.issuer != self.issuer:
            message = f"a signature claims {identity} from the issuer {_shown(claims.issuer)}, not from {self.issuer}"
            raise Rejected("issuer-untrusted", message, _IF_YOU_TRUST_IT)
        try:
            check_one_customer(self.pattern, self.issuer)
        except ValueError as reason:
            message = f"{self.pattern} trusts nobody, as {reason}"
            raise Rejected("identity-untrusted", message, "trust a narrower identity in its place") from None
        if claims.is_run_by_another_owner:
            source = _shown(str(claims.source_repository))
            message = f"a signature claims the workflow {identity}, but another owner ran it, in {source}"
            hint = "anyone can call a public reusable workflow, so it counts only in its owner's repositories"
            raise Rejected("identity-untrusted", message, hint)


class _SameCertificate(NamedTuple):
    """The policy for `sigstore`: what it verifies must be the certificate whose claims were checked."""

    der: bytes | None

    def verify(self, cert: "Certificate") -> None:

        if cert.public_bytes(Encoding.DER) != self.der:
            raise ValueError("the line can be read as holding two certificates")


def _verify_with_sigstore(envelope: Envelope, read_root: Callable[[], str]) -> None:
    with needing_extra("keyless", "verifying a keyless signature"):
        from sigstore.models import Bundle
    from agentpack.trust.methods.identity_failures import explain

    root = read_root()
    verifier = _verifier_for(root)
    try:
        verified = verifier.verify_dsse(Bundle.from_json(envelope.line), _SameCertificate(envelope.certificate))
    except Exception as cause:
        # Malformed log entries raise all kinds of error in the library.
        raise explain(envelope, root, cause) from cause
    if verified != (envelope.payload_type, envelope.payload):
        raise Rejected("bad-signature", "a signature is corrupt: it can be read as two statements", FETCH_AGAIN)


@functools.lru_cache(maxsize=16)
def _verifier_for(root: str) -> "Verifier":
    """Verifying changes nothing in it, so threads can share it."""
    from sigstore.models import TrustedRoot
    from sigstore.verify import Verifier
    from sigstore_models.trustroot import v1

    try:
        return Verifier(trusted_root=TrustedRoot(v1.TrustedRoot.from_json(root)))
    except Exception as cause:
        message = f"the trusted root cannot be used: {_shown(str(cause))}"
        raise Rejected("root-invalid", message, "trust the identity again, with a sound --trusted-root") from cause


def _shown(claim: str) -> str:
    return visible(shortened(claim, 300))
