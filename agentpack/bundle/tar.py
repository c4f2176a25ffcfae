"""Tar headers. Each entry has exactly one valid header, so no two programs can read a bundle differently."""

import re
import zlib
from collections.abc import Callable
from typing import NamedTuple

from agentpack.core.errors import CheckFailed

BLOCK = 512
END = bytes(2 * BLOCK)

_MTIME = 946_684_800  # 2000-01-01
_NAME_BYTES = 100
_LARGEST_PLAIN_SIZE = 8**11 - 1
_LARGEST_PAX = 64 * 1024
_FILE, _LINK, _PAX = b"0", b"2", b"x"
_OWNERS = b"0000000\0" * 2
_MAGIC = b"ustar\x0000".ljust(255, b"\0")
_FIXED_SUM = sum(_OWNERS + _MAGIC + b" " * 8)
_OTHER_TYPES = {
    b"1": "a hard link",
    b"3": "a device",
    b"4": "a device",
    b"5": "a folder",
    b"6": "a FIFO",
    b"S": "a sparse file",
    b"g": "a global PAX header",
    b"L": "a GNU long name",
    b"K": "a GNU long name",
}


class Member(NamedTuple):
    """An entry as some tar wrote it. `raw` is its whole header."""

    name: str
    size: int
    mode: int
    link: str | None
    raw: bytes


def header(name: str, size: int, executable: bool = False, link: str | None = None) -> bytes:
    target, extended = link or "", b""
    if len(name) > _NAME_BYTES or not name.isascii():
        extended += _pax_record("path", name)
    if len(target) > _NAME_BYTES or not target.isascii():
        extended += _pax_record("linkpath", target)
    if size > _LARGEST_PLAIN_SIZE:
        extended, size = extended + _pax_record("size", str(size)), 0
    mode = 0o755 if executable or link is not None else 0o644
    plain = _block(name, mode, size, _MTIME, _FILE if link is None else _LINK, target)
    if not extended:
        return plain
    return _block("././@PaxHeader", 0, len(extended), 0, _PAX, "") + extended + padding(len(extended)) + plain


def padding(size: int) -> bytes:
    return bytes(-size % BLOCK)


def read_member(read: Callable[[int], bytes]) -> Member | None:
    """The next header, or `None` at the archive's end. Refuses any kind of entry that a bundle cannot hold."""
    raw = block = read(BLOCK)
    if not any(block):
        return None
    extended: dict[str, str] = {}
    if block[156:157] == _PAX:
        size = _number(block[124:136])
        if size > _LARGEST_PAX:
            raise invalid_entry(None, f"a PAX header of {size:,} bytes")
        records = read(size + -size % BLOCK)
        extended = {_text(key): _text(value) for key, value in re.findall(rb"[0-9]+ ([^=\n]+)=([^\n]*)\n", records)}
        block = read(BLOCK)
        raw += records + block
    prefix = _text(block[345:500]) + "/" if block[345] and block[257:263] == b"ustar\0" else ""
    name, kind = extended.get("path", prefix + _text(block[:100])), block[156:157]
    if any(key.startswith("GNU.sparse") for key in extended):
        kind = b"S"
    if kind not in (_FILE, _LINK):
        raise invalid_entry(name, _OTHER_TYPES.get(kind, "an entry of an unknown type"))
    has_long_size = "size" in extended and re.fullmatch(r"[0-9]{1,20}", extended["size"])
    size = int(extended["size"]) if has_long_size else _number(block[124:136])
    link = extended.get("linkpath", _text(block[157:257])) if kind == _LINK else None
    return Member(name, size, _number(block[100:108]), link, raw)


def invalid_entry(name: str | None, what: str) -> CheckFailed:
    hint = "a bundle holds only regular files and links, as `agentpack build` writes them"
    return CheckFailed.of("entry-invalid", f"the archive holds {what}", path=name and name[:300], hint=hint)


def _block(name: str, mode: int, size: int, mtime: int, kind: bytes, link: str) -> bytes:
    name_field = name.encode("ascii", "replace")[:_NAME_BYTES]
    link_field = link.encode("ascii", "replace")[:_NAME_BYTES]
    mode_field, numbers = b"%07o\0" % mode, b"%011o\0%011o\0" % (size, mtime)
    # Adler-32's low half is 1 plus the sum of the bytes, which these few ASCII fields cannot overflow.
    checksum = _FIXED_SUM + (zlib.adler32(name_field + mode_field + numbers + kind + link_field) & 0xFFFF) - 1
    return b"".join(
        (
            name_field.ljust(_NAME_BYTES, b"\0"),
            *(mode_field, _OWNERS, numbers, b"%06o\0 " % checksum, kind),
            link_field.ljust(_NAME_BYTES, b"\0"),
            _MAGIC,
        )
    )


def _pax_record(key: str, value: str) -> bytes:
    body = f" {key}={value}\n".encode()
    # The length counts its own digits.
    length = len(body) + len(str(len(body) + len(str(len(body)))))
    return b"%d%s" % (length, body)


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="replace")


def _number(field: bytes) -> int:
    digits = field.strip(b" \0")
    if not re.fullmatch(rb"[0-7]*", digits):
        raise invalid_entry(None, "something that is not a POSIX tar header")
    return int(digits or b"0", 8)
