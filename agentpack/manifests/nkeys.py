"""An Ed25519 public key in NATS NKey spelling: base32 of a type byte, the key and a CRC-16."""

import base64
import binascii

_USER = bytes([20 << 3])  # Spelt "U".


def spell_nkey(public_key: bytes) -> str:
    body = _USER + public_key
    return base64.b32encode(body + binascii.crc_hqx(body, 0).to_bytes(2, "little")).decode()


def parse_nkey(text: str) -> bytes | None:
    try:
        key = base64.b32decode(text)[1:-2]
    except ValueError:
        return None
    return key if len(key) == 32 and spell_nkey(key) == text else None
