"""Ed25519 and P-256 keys, in PEM or OpenSSH form. All cryptography is the `cryptography` package's."""

import base64
import hashlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from agentpack.core.documents import decode
from agentpack.core.errors import CheckFailed, UsageError
from agentpack.core.reading import is_stream, read_given

PASSWORD_VARIABLE = "AGENTPACK_KEY_PASSWORD"
KeySource = str | os.PathLike[str]
"""A file, a pipe, or `env:NAME`."""
Password = str | Callable[[], str | None] | None

_URI_SCHEMES = ("awskms", "azurekms", "gcpkms", "hashivault", "pkcs11")
_ECDSA = ec.ECDSA(hashes.SHA256())
_SUPPORTED = "agentpack takes Ed25519 and P-256 keys, in PEM or OpenSSH form; `agentpack keygen` makes one"


@dataclass(frozen=True)
class PublicKey:
    key: ed25519.Ed25519PublicKey | ec.EllipticCurvePublicKey

    @cached_property
    def fingerprint(self) -> str:
        """SHA-256 of the SPKI DER, so one key has one fingerprint however it was saved."""
        der = self.key.public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
        return f"sha256:{hashlib.sha256(der).hexdigest()}"

    @property
    def hint(self) -> str:
        return base64.b64encode(bytes.fromhex(self.fingerprint.removeprefix("sha256:"))).decode()

    def pem(self) -> bytes:
        return self.key.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)

    def ed25519_bytes(self) -> bytes | None:
        return self.key.public_bytes_raw() if isinstance(self.key, ed25519.Ed25519PublicKey) else None

    def verify(self, signature: bytes, message: bytes) -> bool:
        try:
            if isinstance(self.key, ed25519.Ed25519PublicKey):
                self.key.verify(signature, message)
            else:
                self.key.verify(signature, message, _ECDSA)
        except InvalidSignature:
            return False
        return True


class SigningKey(Protocol):
    """A private key in a file, or one that never leaves its service or device."""

    @property
    def public(self) -> PublicKey: ...

    def sign(self, message: bytes) -> bytes:
        """Ed25519, or ECDSA over SHA-256 in DER."""


class PrivateKey(NamedTuple):
    key: ed25519.Ed25519PrivateKey | ec.EllipticCurvePrivateKey

    @classmethod
    def generate(cls, algorithm: str) -> "PrivateKey":
        is_p256 = algorithm == "p256"
        return cls(ec.generate_private_key(ec.SECP256R1()) if is_p256 else ed25519.Ed25519PrivateKey.generate())

    @property
    def public(self) -> PublicKey:
        return PublicKey(self.key.public_key())

    def pem(self, password: str | None) -> bytes:
        encryption = (
            serialization.BestAvailableEncryption(_bytes(password)) if password else serialization.NoEncryption()
        )
        return self.key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)

    def sign(self, message: bytes) -> bytes:
        if isinstance(self.key, ed25519.Ed25519PrivateKey):
            return self.key.sign(message)
        return self.key.sign(message, _ECDSA)


def load_public_key(source: KeySource) -> PublicKey:
    return parse_public_key(*_read(source))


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
    if isinstance(key, ed25519.Ed25519PublicKey) or (isinstance(key, ec.EllipticCurvePublicKey) and _is_p256(key)):
        return PublicKey(key)
    raise UsageError.of("key-invalid", "this is not a usable public key", path=name, hint=_SUPPORTED)


def load_private_key(source: KeySource, password: Password = None) -> PrivateKey:
    name, text = _read(source)
    return _parse_private_key(name, text, password)


def load_public_half(source: KeySource, password: Password = None) -> PublicKey:
    """From either a public or a private key."""
    name, text = _read(source)
    if "PRIVATE KEY" in text:
        return _parse_private_key(name, text, password).public
    return parse_public_key(name, text)


def uri_scheme(name: str) -> str | None:
    """The scheme, if this names a key in a service or a device. No file of the same name can stand in for it."""
    scheme, colon, _ = name.partition(":")
    if colon and scheme in _URI_SCHEMES:
        return scheme
    return None


def _parse_private_key(name: str, text: str, password: Password) -> PrivateKey:
    is_ssh = "OPENSSH PRIVATE KEY" in text
    load: Any = serialization.load_ssh_private_key if is_ssh else serialization.load_pem_private_key
    try:
        key = load(text.encode(), None)
    except (TypeError, ValueError, UnsupportedAlgorithm) as cause:
        is_encrypted = isinstance(cause, TypeError) or "password" in str(cause)
        key = _decrypt(name, lambda secret: load(text.encode(), secret), password) if is_encrypted else None
    if isinstance(key, ed25519.Ed25519PrivateKey) or (isinstance(key, ec.EllipticCurvePrivateKey) and _is_p256(key)):
        return PrivateKey(key)
    raise UsageError.of("key-invalid", "this is not a usable private key", path=name, hint=_SUPPORTED)


def _decrypt(name: str, load: Callable[[bytes], object], password: Password) -> object:
    secret = password_from(password)
    if not secret:
        raise UsageError.of("password-missing", "this key is encrypted", path=name, hint=f"set {PASSWORD_VARIABLE}")
    try:
        return load(_bytes(secret))
    except (ValueError, UnsupportedAlgorithm):
        hint = f"check {PASSWORD_VARIABLE}, or what you typed"
        raise CheckFailed.of("password-wrong", "the password does not open this key", path=name, hint=hint) from None


def password_from(password: Password) -> str | None:
    """`password` itself, else `AGENTPACK_KEY_PASSWORD`, else what the function `password` returns."""
    if isinstance(password, str):
        return password
    if os.environ.get(PASSWORD_VARIABLE):
        return os.environ[PASSWORD_VARIABLE]
    if password is None:
        return None
    return password()


def _read(source: KeySource) -> tuple[str, str]:
    """A name that is safe to show, and the key's text."""
    name = os.fspath(source)
    if uri_scheme(name) is not None:
        hint = "save its public half with `agentpack public-key URI > key.pub`, and give that file"
        raise UsageError.of("key-invalid", "a key's URI was given where a public key file is needed", hint=hint)
    from_environment = isinstance(source, str) and re.fullmatch(r"env:[A-Za-z_]\w{0,60}", name)
    if from_environment and os.environ.get(name[4:]):
        # Many CI systems turn a line break in a secret into a backslash and an "n".
        text = decode(name, _bytes(os.environ[name[4:]].replace("\\n", "\n")), "replace")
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


def _is_p256(key: ec.EllipticCurvePublicKey | ec.EllipticCurvePrivateKey) -> bool:
    return isinstance(key.curve, ec.SECP256R1)


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
