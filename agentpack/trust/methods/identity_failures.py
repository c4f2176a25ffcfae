"""Why `sigstore` refused a signature, in words. It has been refused already: nothing here can let it pass."""

import base64
import hashlib
import re
from contextlib import suppress

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.serialization import Encoding

from agentpack.core.jsondata import JsonObject, dig, leaves, objects_in, parse_object
from agentpack.core.text import shortened, visible
from agentpack.trust.envelope import Envelope
from agentpack.trust.methods.interfaces import FETCH_AGAIN, Rejected
from agentpack.trust.trusted_roots import authority_certificates

_NO_TRUSTED_TIME = re.compile("no timestamp authorities|not enough sources of verified time", re.IGNORECASE)
_GET_THE_ROOT = "run `agentpack trust refresh`; for a private Sigstore, trust the identity with its --trusted-root"


def explain(envelope: Envelope, root: str, cause: Exception) -> Rejected:
    try:
        return _first_fault(envelope, parse_object(root.encode()), cause)
    except Exception:
        return Rejected("bad-signature", "a keyless signature is corrupt: it cannot be read", FETCH_AGAIN)


def _first_fault(envelope: Envelope, root: JsonObject, cause: Exception) -> Rejected:
    certificate = x509.load_der_x509_certificate(envelope.certificate or b"")
    entries = objects_in(dig(parse_object(envelope.line), "verificationMaterial", "tlogEntries"))
    if not any(_is_issued_by(certificate, authority) for authority in authority_certificates(root)):
        message = "a signature's certificate comes from an authority that is not in the trusted root"
        return Rejected("root-unknown", message, _GET_THE_ROOT)
    if not entries:
        message = "a keyless signature has no transparency log entry, so nothing shows when it was made"
        return Rejected("log-entry-missing", message, FETCH_AGAIN)
    if not _is_signed_with(envelope, certificate):
        if _is_borrowed(certificate, envelope, entries[0]):
            message = "a signature carries a certificate that was issued for another signature"
            return Rejected("certificate-mismatch", message, FETCH_AGAIN)
        return Rejected("bad-signature", "a signature is corrupt: it does not hold for its certificate", FETCH_AGAIN)
    if dig(entries[0], "logId") not in [log.get("logId") for log in objects_in(root.get("tlogs"))]:
        message = "a signature was recorded by a transparency log that is not in the trusted root"
        return Rejected("root-unknown", message, _GET_THE_ROOT)
    detail = visible(shortened(str(cause), 160))
    if detail.startswith("failed to verify SCT"):
        message = "a signature's certificate was not recorded by a certificate log in the trusted root"
        return Rejected("root-unknown", message, _GET_THE_ROOT)
    timestamps = dig(parse_object(envelope.line), "verificationMaterial", "timestampVerificationData")
    if dig(timestamps, "rfc3161Timestamps") and _NO_TRUSTED_TIME.search(str(cause)):
        message = "no timestamp authority in the trusted root vouches for a signature's timestamp"
        return Rejected("root-unknown", message, _GET_THE_ROOT)
    return Rejected("log-entry-invalid", f"a signature's transparency log entry does not hold ({detail})", FETCH_AGAIN)


def _is_issued_by(certificate: x509.Certificate, authority: str) -> bool:
    try:
        certificate.verify_directly_issued_by(x509.load_der_x509_certificate(base64.b64decode(authority)))
    except (ValueError, TypeError, InvalidSignature):
        return False
    return True


def _is_signed_with(envelope: Envelope, certificate: x509.Certificate) -> bool:
    key = certificate.public_key()
    with suppress(InvalidSignature):
        if isinstance(key, ec.EllipticCurvePublicKey):
            key.verify(envelope.signature, envelope.signed_bytes, ec.ECDSA(hashes.SHA256()))
            return True
        if isinstance(key, ed25519.Ed25519PublicKey):
            key.verify(envelope.signature, envelope.signed_bytes)
            return True
    return False


def _is_borrowed(certificate: x509.Certificate, envelope: Envelope, entry: JsonObject) -> bool:
    """Whether the log recorded another certificate, or this one with another signature over another statement."""
    body = parse_object(base64.b64decode(entry["canonicalizedBody"]))
    logged = {value for _, value in leaves(body)}
    # Each as the log's first version spells it, then as its second does.
    this_certificate = {_base64(certificate.public_bytes(encoding)) for encoding in (Encoding.PEM, Encoding.DER)}
    this_statement = {
        hashlib.sha256(envelope.payload).hexdigest(),
        _base64(hashlib.sha256(envelope.signed_bytes).digest()),
    }
    if logged.isdisjoint(this_certificate):
        return True
    return logged.isdisjoint(this_statement) and _base64(envelope.signature) not in logged


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
