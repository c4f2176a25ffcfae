"""Ed25519 and P-256 public keys, in PEM or OpenSSH form. All cryptography is the `cryptography` package's."""

import base64
import os
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from agentpack.core.digests import digest_of
from agentpack.core.documents import decode
from agentpack.core.errors import UsageError
from agentpack.core.reading import is_stream, read_given

KeySource = str | os.PathLike[str]
"""A file, a pipe, or `env:NAME`."""

_URI_SCHEMES = ("awskms", "azurekms", "gcpkms", "hashivault", "openbao", "pkcs11")
SUPPORTED = "agentpack takes Ed25519 and P-256 keys, in PEM or OpenSSH form; `agentpack keygen` makes one"


@dataclass(frozen=True, repr=False)
class PublicKey:
    key: ed25519.Ed25519PublicKey | ec.EllipticCurvePublicKey

    @cached_property
    def fingerprint(self) -> str:
        """SHA-256 of the SPKI DER, so one key has one fingerprint however it was saved."""
        return digest_of(self.key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo))

    @property
    def hint(self) -> str:
        return base64.b64encode(bytes.fromhex(self.fingerprint.removeprefix("sha256:"))).decode()

    def pem(self) -> bytes:
        return self.key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)

    def ed25519_bytes(self) -> bytes | None:
        return self.key.public_bytes_raw() if isinstance(self.key, ed25519.Ed25519PublicKey) else None

    def verify(self, signature: bytes, message: bytes) -> bool:
        try:
            if isinstance(self.key, ed25519.Ed25519PublicKey):
                self.key.verify(signature, message)
            else:
                self.key.verify(signature, message, ecdsa())
        except InvalidSignature:
            return False
        return True


class SigningKey(Protocol):
    """A private key in a file, or one that never leaves its service or device."""

    @property
    def public(self) -> PublicKey: ...

    def sign(self, message: bytes) -> bytes:
        """Ed25519, or ECDSA over SHA-256 in DER."""


def load_public_key(source: KeySource) -> PublicKey:
    return parse_public_key(*read_key_text(source))


def parse_public_key(name: str, text: str) -> PublicKey:
    if "PRIVATE KEY" in text:
        raise UsageError.of("key-invalid", "this is a private key", path=name, hint="give the public one (.pub)")
    if text.count("-----BEGIN") > 1 or len(re.findall(r"(?m)^(?:ssh|ecdsa)-", text)) > 1:
        raise UsageError.of("key-invalid", "this holds several keys", path=name, hint="give each key on its own")
    load = serialization.load_pem_public_key if "-----BEGIN" in text else serialization.load_ssh_public_key
    try:
        key = load(text.encode())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if isinstance(key, ed25519.Ed25519PublicKey) or (isinstance(key, ec.EllipticCurvePublicKey) and is_p256(key)):
        return PublicKey(key)
    raise UsageError.of("key-invalid", "this is not a usable public key", path=name, hint=SUPPORTED)


def uri_scheme(name: str) -> str | None:
    """The scheme, if this names a key in a service or a device. No file of the same name can stand in for it."""
    scheme, colon, _ = name.partition(":")
    if colon and scheme in _URI_SCHEMES:
        return scheme
    return None


def read_key_text(source: KeySource) -> tuple[str, str]:
    """A name that is safe to show, and the key's text."""
    name = os.fspath(source)
    if uri_scheme(name) is not None:
        hint = "save its public half with `agentpack public-key URI > key.pub`, and give that file"
        raise UsageError.of("key-invalid", "a key's URI was given where a public key file is needed", hint=hint)
    from_environment = isinstance(source, str) and re.fullmatch(r"env:[A-Za-z_]\w{0,60}", name)
    if from_environment and os.environ.get(name[4:]):
        # Many CI systems turn a line break in a secret into a backslash and an "n".
        value = os.environ[name[4:]].replace("\\n", "\n")
        text = decode(name, value.encode(errors="surrogateescape"), "replace")
    elif from_environment:
        raise UsageError.of("key-invalid", f"the variable {name[4:]} is not set", hint="put the key's text in it")
    elif os.path.isfile(name) or is_stream(name):
        text = decode(name, read_given(name), "replace")
    else:
        # Someone may have passed the key itself, or a misspelt URI with a PIN in it.
        shown = (
            None
            if re.search(r"(?i:pkcs.*=|pin.?value)|-----|\n|[A-Za-z0-9+=]{40}|^M[A-Za-z0-9+/=]{40}", name)
            else name
        )
        raise UsageError.of("key-invalid", "there is no such key file", path=shown, hint="give a file, or env:NAME")
    return name, "\n".join(line.strip() for line in text.strip().split("\n")) + "\n"


def is_p256(key: "ec.EllipticCurvePublicKey | ec.EllipticCurvePrivateKey") -> bool:

    return isinstance(key.curve, ec.SECP256R1)


def ecdsa() -> "ec.ECDSA":

    return ec.ECDSA(hashes.SHA256())
