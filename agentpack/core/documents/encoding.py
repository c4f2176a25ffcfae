"""Bytes to text, however an editor saved them, and whatever the locale."""

import codecs

from agentpack.core.errors import CheckFailed

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def wide_encoding(start: bytes) -> str | None:
    """The UTF-16 or UTF-32 encoding that a file's first bytes show, if any."""
    if start[:1] in b"\x00\xfe\xff":
        for mark, encoding in _MARKS:
            if start.startswith(mark):
                return encoding
    if 0 not in start[:2]:
        return None
    if start[1:8:2] == bytes(4) and 0 not in start[0:8:2]:
        return "utf-16-le"
    if start[0:8:2] == bytes(4) and 0 not in start[1:8:2]:
        return "utf-16-be"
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
    if "\r" not in text:
        return text
    if keep_crlf:
        return "\r\n".join(piece.replace("\r", "\n") for piece in text.split("\r\n"))
    return text.replace("\r\n", "\n").replace("\r", "\n")
