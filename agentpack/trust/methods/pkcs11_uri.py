"""The part of RFC 7512 that names one key: `pkcs11:token=LABEL;object=LABEL?module-path=FILE&pin-value=PIN`."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import unquote, unquote_to_bytes

from agentpack.core.errors import UsageError
from agentpack.trust.methods.remote import malformed_uri

TOKEN_ATTRIBUTES = ("token", "serial", "model", "manufacturer", "slot-id")
_ATTRIBUTES = (*TOKEN_ATTRIBUTES, "object", "id", "type", "module-path", "pin-value")
_FORM = "pkcs11:token=LABEL;object=LABEL?module-path=FILE, with special characters percent-encoded"


@dataclass(frozen=True)
class Pkcs11Uri:
    # Safe to show: it has only the attributes that select the token and the key.
    name: str
    module: str
    token: dict[str, str]
    label: str | None
    key_id: bytes | None
    pin: str | None = field(repr=False)


def parse_uri(uri: str) -> Pkcs11Uri:
    encoded = _attributes(uri)
    values = {name: unquote(value) for name, value in encoded.items()}
    token = {name: values[name] for name in TOKEN_ATTRIBUTES if name in values}
    # Without a token named, the PIN could be tried on another one, and lock it.
    if not token or not (values.get("object") or values.get("id")):
        raise malformed_uri(_FORM)
    module = values.get("module-path") or os.environ.get("COSIGN_PKCS11_MODULE_PATH", "")
    if not os.path.isabs(module):
        hint = "add ?module-path=FILE to the URI, or set COSIGN_PKCS11_MODULE_PATH"
        raise UsageError.of("key-invalid", "a PKCS#11 key needs the absolute path of its module", hint=hint)
    shown = [f"{name}={encoded[name]}" for name in (*TOKEN_ATTRIBUTES, "object", "id") if name in encoded]
    return Pkcs11Uri(
        name="pkcs11:" + ";".join(shown),
        module=module,
        token=token,
        label=values.get("object") or None,
        key_id=unquote_to_bytes(encoded.get("id", "")) or None,
        pin=values.get("pin-value") or os.environ.get("COSIGN_PKCS11_PIN") or None,
    )


def _attributes(uri: str) -> dict[str, str]:
    attributes: dict[str, str] = {}
    for part in filter(None, re.split(r"[;?&]", uri.removeprefix("pkcs11:"))):
        name, equals, value = part.partition("=")
        # A second "=" is a separator gone wrong, which may have left the PIN in a value that is shown.
        runs_on = name != "pin-value" and "=" in value
        if name not in _ATTRIBUTES or name in attributes or not equals or runs_on or not value.isprintable():
            raise malformed_uri(_FORM)
        attributes[name] = value
    return attributes
