"""A key in a hardware security module or a smart card, through its PKCS#11 module."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pkcs11
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_der_public_key
from pkcs11 import Attribute, KeyType, Mechanism, ObjectClass, exceptions
from pkcs11.util.ec import encode_ec_public_key

from agentpack.core.errors import AgentpackError, UsageError
from agentpack.trust.keys import PublicKey
from agentpack.trust.methods.pkcs11_uri import parse_uri
from agentpack.trust.methods.remote import KeyHome, der_signature
from agentpack.trust.private_keys import PASSWORD_VARIABLE, Password, password_from

_LOGIN_HINT = f"put the token's user PIN in {PASSWORD_VARIABLE}; repeated wrong PINs can lock the token"
_DEVICE_HINT = "check the module's path and its own settings, and that the device is connected"
_ED25519_BYTES = 32
# In DER, a token names the curve by its object identifier or in words.
_ED25519_PARAMETERS = (bytes.fromhex("06032b6570"), b"\x13\x0cedwards25519")
_REFUSALS = (
    exceptions.PinExpired,
    exceptions.PinIncorrect,
    exceptions.PinInvalid,
    exceptions.PinLenRange,
    exceptions.PinLocked,
    exceptions.UserPinNotInitialized,
)
# A login belongs to the whole process, and a module need not be safe for threads.
_ONE_SESSION = threading.Lock()


class Pkcs11Key:
    def __init__(self, uri: str, password: Password) -> None:
        self._uri = parse_uri(uri)
        self._home = KeyHome("the PKCS#11 module", self._uri.name, _LOGIN_HINT, "a P-256 or Ed25519 key")
        with _ONE_SESSION, self._home.explaining(_explain):
            self._token = self._find_token()
        self._pin = self._uri.pin or password_from(password)
        if not self._pin:
            raise self._home.no_login()
        with self._private_key() as private:
            self.public = self._public_key(private)

    def sign(self, message: bytes) -> bytes:
        with self._private_key() as private:
            pin_again = None
            if _wants_pin_again(private):
                pin_again = self._pin
            if self.public.ed25519_bytes() is not None:
                return bytes(private.sign(message, mechanism=Mechanism.EDDSA, pin=pin_again))
            digest = hashlib.sha256(message).digest()
            return der_signature(private.sign(digest, mechanism=Mechanism.ECDSA, pin=pin_again))

    def _find_token(self) -> pkcs11.Token:
        try:
            module = pkcs11.lib(self._uri.module)
        except RuntimeError:
            raise self._home.unreachable(f"{self._uri.module} cannot be loaded or started", _DEVICE_HINT) from None
        tokens = [token for token in module.get_tokens() if self._uri.token.items() <= _describe(token).items()]
        if not tokens:
            raise self._home.not_found("such token")
        if len(tokens) > 1:
            raise _ambiguous(self._home, "tokens", "serial")
        return tokens[0]

    @contextmanager
    def _private_key(self) -> Iterator[Any]:
        with _ONE_SESSION, self._home.explaining(_explain), self._token.open(user_pin=self._pin) as session:
            yield self._find_key(session, ObjectClass.PRIVATE_KEY, self._uri.label, self._uri.key_id)

    def _find_key(self, session: pkcs11.Session, half: ObjectClass, label: str | None, key_id: bytes | None) -> Any:
        wanted = {Attribute.CLASS: half, Attribute.LABEL: label, Attribute.ID: key_id}
        # Not `get_key`, which leaves its search open when several keys match.
        keys = list(session.get_objects({name: value for name, value in wanted.items() if value is not None}))
        if not keys:
            raise self._home.not_found("such key pair")
        if len(keys) > 1:
            raise _ambiguous(self._home, "keys", "id")
        return keys[0]

    def _public_key(self, private: Any) -> PublicKey:
        if private.key_type not in (KeyType.EC, KeyType.EC_EDWARDS):
            raise self._home.wrong_type(private.key_type.name)
        # The two halves share an id. On a smart card their labels often differ.
        if private.id:
            public = self._find_key(private.session, ObjectClass.PUBLIC_KEY, None, private.id)
        else:
            public = self._find_key(private.session, ObjectClass.PUBLIC_KEY, private.label, None)
        if private.key_type == KeyType.EC:
            return self._home.p256(load_der_public_key(encode_ec_public_key(public)))
        if public[Attribute.EC_PARAMS] not in _ED25519_PARAMETERS:
            raise self._home.wrong_type("an Edwards curve other than Ed25519")
        return PublicKey(Ed25519PublicKey.from_public_bytes(public[Attribute.EC_POINT][-_ED25519_BYTES:]))


def _describe(token: pkcs11.Token) -> dict[str, str]:
    return {
        "token": token.label,
        "serial": token.serial.decode(errors="replace").strip(),
        "model": token.model,
        "manufacturer": token.manufacturer_id,
        "slot-id": str(token.slot.slot_id),
    }


def _wants_pin_again(private: Any) -> bool:
    try:
        return bool(private[Attribute.ALWAYS_AUTHENTICATE])
    except exceptions.AttributeTypeInvalid:
        return False


def _ambiguous(home: KeyHome, things: str, attribute: str) -> UsageError:
    hint = f"add {attribute}= to the URI"
    return UsageError.of("key-invalid", f"several {things} match", path=home.key_name, hint=hint)


def _explain(home: KeyHome, cause: Exception) -> AgentpackError:
    reason = type(cause).__name__
    if isinstance(cause, _REFUSALS):
        return home.refused(reason)
    if isinstance(cause, exceptions.DeviceError | exceptions.DeviceRemoved | exceptions.TokenNotPresent):
        return home.unreachable(reason, _DEVICE_HINT)
    return home.failed(reason)
