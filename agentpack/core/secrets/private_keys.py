"""Reads private keys: PEM, whole or in pieces, and JSON Web Keys."""

import re
from collections.abc import Iterator

from agentpack.core.secrets.evidence import PLACEHOLDER, Reader, Secret, is_made_up, looks_random
from agentpack.core.secrets.shapes import ESCAPED_BASE64

_PEM_HEADER = re.compile(rb"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----")
# Between a PEM header and its body: line ends in any quoting, and the headers of an encrypted key.
_PEM_BODY = re.compile(rb"""(?:[\s"',+#>*;/]|\\+[rn]|[A-Za-z-]+: [^\n\\]*)*+([A-Za-z0-9+/]{40,})""")
# An escaped + or / does not end a piece, or a short key would fall into crumbs.
_PEM_CHARACTER = rf"(?:{ESCAPED_BASE64}|\\{{2,3}}(?:/|u002[BbFf])|&#(?:4[37]|x2[BbFf]);)"
_PEM_PIECE = re.compile(rf"({_PEM_CHARACTER}{{16,}})|\\[rn]|%[0-9A-Fa-f]{{2}}".encode())
_PEM_REACH = 1024
_PEM_LEAST = 48
# Names in code that parses keys, such as PKCS8EncodedKeySpec, look random too.
_NAME_IN_CODE = re.compile(rb"PKCS[0-9]|X509|[Bb]ase64|KeySpec|[Pp]rivate")
# Docs show an RSA or OpenSSH key's first line, which holds nothing private, and then dots.
_PEM_STUB = re.compile(rb"(?:MII|b3Blbn)[A-Za-z0-9+/]{0,73}+(?:[\s\[]|\\[rn]){0,24}(?:\.[.\s]|\xe2\x80\xa6)")
# The last is for SSH2's keys, and the two before it for URLs.
_PEM_ENDINGS = (
    *(b"PRIVATE KEY-----", b"PRIVATE KEY BLOCK-----"),
    *(b"PRIVATE%20KEY-----", b"PRIVATE+KEY-----", b"PRIVATE KEY ----"),
)
_DASHES = re.compile(rb"-{4,5}")

# In JSON, in a string that holds JSON, in JavaScript and in YAML.
_JWK_TYPE = re.compile(rb"""\bkty[\\"']{0,2} ?:""")
_JWK_PRIVATE_PART = re.compile(rb"""(?<![\w-])d[\\"']{0,2} ?:\s{0,40}[\\"']{0,2}([A-Za-z0-9_-]{43,})""")
_JWK_REACH = 4096

_PEM_BLOCK = re.compile(rb"(?s)-----BEGIN [A-Z0-9 ]{0,40}PRIVATE KEY(?: BLOCK)?-----(.*?)(?=-----(?:END|BEGIN) |\Z)")
_BASE64_RUN = re.compile(rb"(?:(?<=\\[nr])|(?<![A-Za-z0-9+/\\]))[A-Za-z0-9+/]++={0,2}")
_PEM_LINE, _LONGEST_PEM_GAP = 40, 16


def key_lines(data: bytes) -> Iterator[tuple[int, int]]:
    """The spans of all full lines of base64 in each PEM key, and of a shorter last one. A reader finds only a start."""
    for block in _PEM_BLOCK.finditer(data):
        position = None
        for run in _BASE64_RUN.finditer(data, *block.span(1)):
            is_mixed = run[0] != run[0].lower() and b"///" not in run[0]
            is_next = position is not None and run.start() - position < 2 * _PEM_LINE
            is_last = is_next and block.end() - run.end() < _LONGEST_PEM_GAP
            if (is_mixed and len(run[0]) >= _PEM_LINE) or (is_last and (is_mixed or run[0].endswith(b"="))):
                yield run.span()
                position = run.end()


def private_key_readers() -> Iterator[tuple[bytes, Reader]]:
    yield b"-----BEGIN ", _read_pem
    for ending in _PEM_ENDINGS:
        yield ending, _read_split_pem
    yield b"kty", _read_jwk


def _read_jwk(data: bytes, offset: int) -> Secret | int:
    """A JSON Web Key is private if it has the member `d`."""
    if not _JWK_TYPE.match(data, offset):
        return offset
    earliest = max(offset - _JWK_REACH, 0)
    start = max(earliest, data.rfind(b"{", earliest, offset), data.rfind(b"}", earliest, offset))
    closing = data.find(b"}", offset, offset + _JWK_REACH)
    end = offset + _JWK_REACH if closing < 0 else closing
    private = _JWK_PRIVATE_PART.search(data, start, end)
    if private is None or is_made_up(private[1]):
        return end
    return Secret(*private.span(1), "a private key")


def _read_pem(data: bytes, start: int) -> Secret | int:
    header = _PEM_HEADER.match(data, start)
    body = header and _PEM_BODY.match(data, header.end(), header.end() + _PEM_REACH)
    if body is None or PLACEHOLDER.search(body[1]) or _PEM_STUB.match(data, body.start(1)):
        return start
    return Secret(start, body.end(), "a private key", (body.span(1),))


def _read_split_pem(data: bytes, start: int) -> Secret | int:
    """A key in pieces, with any language's quotes, continuations and calls between them."""
    if b"END" in data[max(start - 24, 0) : start].rpartition(b"BEGIN")[2]:
        return start
    body = next(_DASHES.finditer(data, start)).end()
    footer = data.find(b"----", body, body + _PEM_REACH)
    runs = _PEM_PIECE.finditer(data, body, body + _PEM_REACH if footer < 0 else footer)
    pieces = [run for run in runs if run[1] and looks_random(run[1]) and not _NAME_IN_CODE.search(run[1])]
    key = b"".join(piece[1] for piece in pieces)
    if len(key) < _PEM_LEAST or pieces[0].start() > body + _PEM_REACH // 4 or PLACEHOLDER.search(key):
        return start
    if len(pieces) == 1 and _PEM_STUB.match(data, pieces[0].start()):
        return start
    return Secret(start, pieces[-1].end(), "a private key", tuple(piece.span() for piece in pieces))
