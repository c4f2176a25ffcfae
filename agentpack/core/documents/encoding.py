"""Bytes to text, however an editor saved them, and whatever the locale."""

import json
import re

from agentpack.core.errors import CheckFailed


def wide_encoding(start: bytes) -> str | None:
    """The UTF-16 or UTF-32 encoding that a file's first bytes show, if any."""
    encoding = json.detect_encoding(start[:4])
    if encoding in ("utf-16", "utf-32"):
        return encoding
    # Without a byte-order mark the library goes by one zero byte, and takes fonts, videos and WebAssembly for text.
    if encoding.startswith("utf-16") and re.fullmatch("[\x01-\xff]{4}", start[:8].decode(encoding, "replace")):
        return encoding
    return None


def decode(path: str, data: bytes, errors: str = "strict", *, keep_crlf: bool = False) -> str:
    """The text, without byte-order mark or DOS end-of-file mark, and with LF line ends unless `keep_crlf`."""
    encoding = wide_encoding(data) or "utf-8"
    try:
        text = data.decode(encoding, errors)
    except UnicodeDecodeError as cause:
        raise CheckFailed.of(
            "encoding",
            f"this file is not valid {encoding.upper()}; it may be saved in a legacy code page",
            path=path,
            line=data.count(b"\n", 0, cause.start) + 1,
            hint="save it as UTF-8",
        ) from None
    text = text.lstrip("\ufeff").rstrip("\x1a\0")
    if keep_crlf:
        return "\r\n".join(piece.replace("\r", "\n") for piece in text.split("\r\n"))
    return text.replace("\r\n", "\n").replace("\r", "\n")
