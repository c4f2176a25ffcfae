"""What every key that stays in a service or a device shares: its name, and the ways in which using it fails."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from cryptography.hazmat.primitives.asymmetric import ec, utils

from agentpack.core import limits
from agentpack.core.errors import AgentpackError, CheckFailed, StorageError, UsageError
from agentpack.trust.keys import PublicKey, SigningKey

_Result = TypeVar("_Result")

_P256_NUMBER_BYTES = 32
_PAUSES = (0.25, 0.5, 1.0, 2.0)
_NETWORK_HINT = (
    f"check its address, its certificate and that it is up; if it is slow, raise {limits.KEY_TIMEOUT.setting}"
)


class Throttled(StorageError):
    """The service wants fewer requests."""


class RetryingKey:
    """A key in a service, which is asked again after a pause whenever it throttles."""

    def __init__(self, open_key: Callable[[str], SigningKey], uri: str) -> None:
        self._key = _with_retries(lambda: open_key(uri))
        self.public = self._key.public

    def sign(self, message: bytes) -> bytes:
        return _with_retries(lambda: self._key.sign(message))


def _with_retries(attempt: Callable[[], _Result]) -> _Result:
    for pause in _PAUSES:
        try:
            return attempt()
        except Throttled:
            # At random, so that the signers of a workspace do not all come back at once.
            time.sleep(pause * random.uniform(1, 2))
    return attempt()


class KeyHome(NamedTuple):
    """Where a key lives. Nothing in here is secret."""

    service: str
    key_name: str
    login_hint: str
    key_types: str = "a P-256 signing key"

    def wrong_type(self, found: str) -> UsageError:
        message = f"agentpack cannot sign with this type of key ({found})"
        hint = f"use {self.key_types}"
        return UsageError.of("key-unsupported", message, path=self.key_name, hint=hint)

    def not_found(self, what: str = "such key") -> UsageError:
        hint = "check each part of the URI, and which account or server your settings select"
        return UsageError.of("key-not-found", f"{self.service} has no {what}", path=self.key_name, hint=hint)

    def no_login(self) -> UsageError:
        message = f"there are no usable credentials for {self.service}"
        return UsageError.of("key-login-missing", message, path=self.key_name, hint=self.login_hint)

    def refused(self, reason: str) -> CheckFailed:
        message = f"{self.service} refused the login, or its use of this key ({reason})"
        return CheckFailed.of("key-login-refused", message, path=self.key_name, hint=self.login_hint)

    def unreachable(self, reason: str, hint: str = _NETWORK_HINT) -> StorageError:
        message = f"{self.service} is not available ({reason})"
        return StorageError.of("key-service-unreachable", message, path=self.key_name, hint=hint)

    def throttled(self, reason: str) -> Throttled:
        message = f"{self.service} is throttling requests ({reason})"
        hint = "try again later, or have its quota of requests raised"
        return Throttled.of("key-service-unreachable", message, path=self.key_name, hint=hint)

    def failed(self, reason: str, hint: str = "check that the key is enabled and is meant for signing") -> StorageError:
        message = f"{self.service} did not do what was asked ({reason})"
        return StorageError.of("key-service-failed", message, path=self.key_name, hint=hint)

    def for_status(self, status: int, reason: str) -> AgentpackError:
        """What an HTTP status other than success means."""
        if status in (401, 403):
            return self.refused(reason)
        if status == 404:
            return self.not_found()
        if status == 429:
            return self.throttled(reason)
        if status in (502, 503, 504):
            return self.unreachable(reason)
        return self.failed(reason)

    @contextmanager
    def explaining(self, explain: Callable[["KeyHome", Exception], AgentpackError]) -> Iterator[None]:
        """Replaces every failure of a client library, because its text may quote a request and its credentials."""
        try:
            yield
        except AgentpackError:
            raise
        except Exception as cause:
            raise explain(self, cause) from None

    def p256(self, key: object) -> PublicKey:
        if not isinstance(key, ec.EllipticCurvePublicKey):
            raise self.wrong_type(type(key).__name__.removesuffix("PublicKey"))
        if not isinstance(key.curve, ec.SECP256R1):
            raise self.wrong_type(key.curve.name)
        return PublicKey(key)


def malformed_uri(form: str) -> UsageError:
    """It does not quote the URI, in which a secret could be anywhere."""
    return UsageError.of("key-invalid", "the key's URI is malformed", hint=f"write {form}")


def timeout_seconds() -> int:
    return max(limits.KEY_TIMEOUT.value, 1)


def der_signature(raw: bytes) -> bytes:
    """From a P-256 signature that is its two numbers side by side."""
    r = int.from_bytes(raw[:_P256_NUMBER_BYTES])
    s = int.from_bytes(raw[_P256_NUMBER_BYTES:])
    return utils.encode_dss_signature(r, s)
