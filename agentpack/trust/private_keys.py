"""Private keys in a file or a variable, and their passwords. Verifying needs none of this."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from agentpack.core.errors import CheckFailed, UsageError
from agentpack.trust.keys import SUPPORTED, KeySource, PublicKey, ecdsa, is_p256, parse_public_key, read_key_text

PASSWORD_VARIABLE = "AGENTPACK_KEY_PASSWORD"
Password = str | Callable[[], str | None] | None


class PrivateKey(NamedTuple):
    key: ed25519.Ed25519PrivateKey | ec.EllipticCurvePrivateKey

    @classmethod
    def generate(cls, algorithm: str) -> "PrivateKey":
        if algorithm == "p256":
            return cls(ec.generate_private_key(ec.SECP256R1()))
        return cls(ed25519.Ed25519PrivateKey.generate())

    @property
    def public(self) -> PublicKey:
        return PublicKey(self.key.public_key())

    def pem(self, password: str | None) -> bytes:
        encryption = (
            serialization.BestAvailableEncryption(_as_bytes(password)) if password else serialization.NoEncryption()
        )
        return self.key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)

    def sign(self, message: bytes) -> bytes:
        if isinstance(self.key, ed25519.Ed25519PrivateKey):
            return self.key.sign(message)
        return self.key.sign(message, ecdsa())


def load_private_key(source: KeySource, password: Password = None) -> PrivateKey:
    name, text = read_key_text(source)
    return _parse_private_key(name, text, password)


def load_public_half(source: KeySource, password: Password = None) -> PublicKey:
    """From either a public or a private key."""
    name, text = read_key_text(source)
    if "PRIVATE KEY" in text:
        return _parse_private_key(name, text, password).public
    return parse_public_key(name, text)


def _parse_private_key(name: str, text: str, password: Password) -> PrivateKey:
    is_ssh = "OPENSSH PRIVATE KEY" in text
    load: Any = serialization.load_ssh_private_key if is_ssh else serialization.load_pem_private_key
    try:
        key = load(text.encode(), None)
    except (TypeError, ValueError, UnsupportedAlgorithm) as cause:
        is_encrypted = isinstance(cause, TypeError) or "password" in str(cause)
        key = _decrypt(name, lambda secret: load(text.encode(), secret), password) if is_encrypted else None
    if isinstance(key, ed25519.Ed25519PrivateKey) or (isinstance(key, ec.EllipticCurvePrivateKey) and is_p256(key)):
        return PrivateKey(key)
    raise UsageError.of("key-invalid", "this is not a usable private key", path=name, hint=SUPPORTED)


def _decrypt(name: str, load: Callable[[bytes], object], password: Password) -> object:
    secret = password_from(password)
    if not secret:
        raise UsageError.of("password-missing", "this key is encrypted", path=name, hint=f"set {PASSWORD_VARIABLE}")
    try:
        return load(_as_bytes(secret))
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


def _as_bytes(password: str) -> bytes:
    return password.encode(errors="surrogateescape")
