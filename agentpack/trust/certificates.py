"""What a signing certificate says about its holder. Reading it proves nothing."""

from typing import NamedTuple

from cryptography import x509

# Fulcio's extensions. The first issuer is bare text; the others are DER strings.
_FIRST_ISSUER = "1.3.6.1.4.1.57264.1.1"
_ISSUER = "1.3.6.1.4.1.57264.1.8"
_SOURCE_REPOSITORY = "1.3.6.1.4.1.57264.1.12"
_UTF8_STRING = b"\x0c"


class CertificateClaims(NamedTuple):
    identity: str
    issuer: str
    # Where the CI run took place. With a reusable workflow, that is the caller, and the identity is the callee.
    source_repository: str | None

    @property
    def is_run_by_another_owner(self) -> bool:
        if self.source_repository is None:
            return False
        workflow = self.identity.lower().split("/")
        source = self.source_repository.lower().split("/")
        # The parts are the scheme, nothing, the host and the owner.
        return workflow[2:3] == source[2:3] and workflow[3:4] != source[3:4]


def read_claims(der: bytes) -> CertificateClaims:
    """Raises `ValueError` with the reason."""
    try:
        extensions = x509.load_der_x509_certificate(der).extensions
        names = list(extensions.get_extension_for_class(x509.SubjectAlternativeName).value)
    except Exception as cause:
        # The parser has several kinds of error, with no common base.
        raise ValueError("it cannot be read") from cause
    if len(names) != 1 or not isinstance(names[0], x509.RFC822Name | x509.UniformResourceIdentifier):
        raise ValueError("it does not name exactly one email address or URI")
    values = {
        extension.oid.dotted_string: extension.value.value
        for extension in extensions
        if isinstance(extension.value, x509.UnrecognizedExtension)
    }
    source = None
    if _SOURCE_REPOSITORY in values:
        source = _der_text(values[_SOURCE_REPOSITORY])
    return CertificateClaims(names[0].value, _issuer(values), source)


def _issuer(values: dict[str, bytes]) -> str:
    if _ISSUER in values:
        return _der_text(values[_ISSUER])
    if _FIRST_ISSUER in values:
        return values[_FIRST_ISSUER].decode()
    raise ValueError("it names no issuer")


def _der_text(der: bytes) -> str:
    if len(der) < 2 or not der.startswith(_UTF8_STRING):
        raise ValueError("one of its extensions is not text")
    start, length = 2, der[1]
    if length >= 0x80:
        start += length - 0x80
        length = int.from_bytes(der[2:start])
    if len(der) != start + length:
        raise ValueError("one of its extensions has the wrong length")
    return der[start:].decode()
