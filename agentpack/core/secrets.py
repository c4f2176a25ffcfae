"""Finds secrets in text, and hides them. A fixed marker picks the places, and a reader decides at each one."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial

from agentpack.core.patterns import regex
from agentpack.core.searching import Literals
from agentpack.core.secret_shapes import NAMED_SHAPES, SHAPES, Shape
from agentpack.core.tuples import NamedTuple

# The name of a member whose value is a secret, whatever that looks like.
SECRET_MEMBER = r"(?i)(.*[_-])?(password|token|secret|api_?key|credentials?)"
# Every secret holds this many of these characters in a row.
RUN_CHARACTER, RUN_LENGTH = "[A-Za-z0-9+/_-]", 16

_RUN = regex(f"{RUN_CHARACTER}{{{RUN_LENGTH}}}")
_TOKEN_TEXT = regex(rb"[A-Za-z0-9_~.-]*")
_PLACEHOLDER = regex(
    rb"(?i)x{8}|0{12}|example|placeholder|redacted|changeme|(?:your|replace|insert)[-_]|your(?:api|key|token)"
)
# Lower-case words, or a seed's length of capitals, are prose or a protein rather than random.
_PROSE = regex(rb"(?:[a-z]+[-_]){3,}[a-z]+|S[A-Z]+")
# These end in a letter or a digit, but not in a word: an escape, a terminal colour, a length in a binary file, and a
# character of a double-byte code page.
_NO_WORD = regex(rb"(?:[\\`][nrt]|(?:%(?:25)?|\\x|\\u00)[0-9A-Fa-f]{2}|=3D|\[[0-9;]*[mK]|\x1b\(B|[^\t\n\r -~].)\Z")
# A shorter prefix turns up inside too many words.
_DISTINCT_PREFIX = 4
# With this much base64 on one side, a match is chance.
_ENCODED_REACH = 24
_ENCODED = regex(rb"[A-Za-z0-9+/_\r\n-]{%d}" % _ENCODED_REACH)
_DIGIT = regex(rb"[0-9]")
_COUNTING = regex(rb"(?i)12345678|abcdefgh|a1b2c3d4")
_SHORTEST_IDENTIFIER = 32
_LOWER_CASE = regex(rb"[a-z]+")
_CAMEL_WORD = regex(rb"[A-Z][a-z]*|[a-z]+")
_VOWEL = regex(rb"(?i)[aeiou]")
# Without the characters that end a URL's host or a shell's word, so that redacting cannot hide a command.
_URL_USERINFO = regex(r"(?<=://)[^/\s?#\\;|$`&<>()]+@")

_AWS_NAME = regex(rb"(?i)secret[ _.-]?access[ _.-]?key|(?:(?<=aws)|(?<=aws[_.-]))secret")
_AWS_PLAIN = regex(rb"(?i:(?:aws_)?secret_?access_?key)[\"']?[ \t]*[=:][ \t]*[\"']?[A-Za-z0-9/+]{40}")
# JSON writers and URLs may escape a "/" or a "+".
_AWS_VALUE = regex(rb"(?<![A-Za-z0-9/+])(?:[A-Za-z0-9/+]|\\/|(?:\\u00|%)2[BbFf]){40}(?![A-Za-z0-9/+=])")
# This name is common, so only the signs of an assignment, and a type, may stand before the value.
_SHORT_AWS_NAME = regex(rb"""(?i)secret[_.-]?key(?:</name>\s{0,40}<value>|: ?str(?:ing)?\b|[ \t"'\\\]:=>]){1,56}+""")
_VALUE_BEFORE_NAME = regex(
    rb"""["']?value["']?: ?["']([A-Za-z0-9/+]{40})["'],?\s{0,40}["']?name["']?: ?["']?\w{0,40}\Z"""
)
# Room for a type, a call or the next line of YAML between a name and its value.
_AWS_REACH = 160

_PEM_HEADER = regex(rb"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----")
# Between a PEM header and its body: line ends in any quoting, and the headers of an encrypted key.
_PEM_BODY = regex(rb"""(?:[\s"',+#>*;/]|\\+[rn]|[A-Za-z-]+: [^\n\\]*)*+([A-Za-z0-9+/]{40,})""")
_PEM_PIECE = regex(rb"\\[rn]|([A-Za-z0-9+/]{16,})")
_PEM_REACH = 1024
_PEM_LEAST = 48

_JWT = regex(rb"([A-Za-z0-9_-]+)(?:\.([A-Za-z0-9_-]+)(?:\.([A-Za-z0-9_-]+))?)?")
_SHORTEST_SIGNATURE = 43
_SIGNED = regex(rb'"alg"\s*:\s*"(?!(?i:none)")')
# The samples of jwt.io, of the RFCs, of Supabase's local set-up and of PyJWT.
_SAMPLE_CLAIMS = regex(
    rb'"sub": ?"1234567890",\s*"name": ?"John Doe"|"iss": ?"(?:joe|supabase-demo)"|\A\{"some": ?"payload"\}'
)


class Secret(NamedTuple):
    start: int
    end: int
    kind: str
    # What to hide, where the rest is not secret and could be a command.
    parts: tuple[tuple[int, int], ...] = ()


# From the data and a marker's offset: the secret, or else the offset before which this reader need not look again.
_Reader = Callable[[bytes, int], Secret | int]


def secret_in(text: str) -> str | None:
    """The kind of the first secret in `text`."""
    return next((found.kind for found in _secrets_of(text)), None)


def redact(text: str) -> str:
    text = hide_tokens(text)
    return _URL_USERINFO.sub("[redacted]@", text) if "://" in text else text


def hide_tokens(text: str) -> str:
    if secrets := _secrets_of(text):
        data = text.encode(errors="surrogatepass")
        kept, position = [], 0
        for start, end in sorted(part for found in secrets for part in found.parts or [(found.start, found.end)]):
            kept.append(data[position:start])
            position = max(position, end)
        text = b"[redacted]".join([*kept, data[position:]]).decode(errors="surrogatepass")
    return text


def markers() -> Iterable[bytes]:
    """Every secret has one of these in it or just before it."""
    return _readers().keys()


def secrets_at(data: bytes, places: Iterable[tuple[int, bytes]]) -> list[Secret]:
    """In order. `places` are the offsets of markers, in order, each with its marker."""
    found: list[Secret] = []
    resume: dict[_Reader, int] = {}
    for offset, marker in places:
        for reader in _readers().get(marker, ()):
            if offset < resume.get(reader, 0):
                continue
            result = reader(data, offset)
            if isinstance(result, Secret):
                found.append(result)
                resume[reader] = result.end
                break
            resume[reader] = result
    return list(_outermost(found))


def _secrets_of(text: str) -> list[Secret]:
    if len(text) < RUN_LENGTH or not _RUN.search(text):
        return []
    data = text.encode(errors="surrogatepass")
    return secrets_at(data, _marker_search().find(data))


def _outermost(secrets: list[Secret]) -> Iterator[Secret]:
    """Leaves out a secret that is part of another, such as the JWT in a GitHub token."""
    covered = 0
    for secret in sorted(secrets, key=lambda secret: (secret.start, -secret.end)):
        if secret.start >= covered:
            yield secret
            covered = secret.parts[0][1] if secret.parts else secret.end


@cache
def _marker_search() -> Literals:
    return Literals(markers())


@cache
def _readers() -> dict[bytes, list[_Reader]]:
    readers: dict[bytes, list[_Reader]] = {
        b"-----BEGIN ": [_read_pem],
        b"PRIVATE KEY-----": [_read_split_pem],
        b"PRIVATE KEY BLOCK-----": [_read_split_pem],
        # How base64 spells the start of a JSON object.
        **{start: [_read_jwt] for start in (b"eyJ", b"eyAi", b"ewog")},
        **{word: [_read_aws_secret] for word in (b"secret", b"Secret", b"SECRET")},
    }
    for shape in SHAPES:
        pattern = regex(shape.rest.encode())
        for prefix in shape.prefixes.encode().split():
            readers.setdefault(prefix, []).append(partial(_read_token, shape, len(prefix), pattern))
    for named in NAMED_SHAPES:
        pattern = regex(f"(?i:{named.provider}{named.lead})({named.token})".encode())
        provider = named.provider.encode()
        for spelling in (provider, provider.title(), provider.upper()):
            readers.setdefault(spelling, []).append(partial(_read_named_token, named.kind, pattern))
    return readers


def _read_token(shape: Shape, prefix_length: int, pattern: re.Pattern[bytes], data: bytes, offset: int) -> Secret | int:
    start = offset - shape.before
    if start < 0 or not _TOKEN_TEXT.fullmatch(data, start, offset):
        return offset
    may_be_joined = prefix_length >= _DISTINCT_PREFIX and not shape.before
    starts_word = _starts_word(data, start)
    if not starts_word and not may_be_joined:
        return offset
    rest = pattern.match(data, offset + prefix_length)
    if rest is None:
        return offset
    end = rest.end()
    if _is_made_up(data[start:end]) or _is_identifier(rest[0]):
        return end
    stands_alone = starts_word and _ends_word(data, end)
    if stands_alone or (may_be_joined and _DIGIT.search(rest[0]) and not _is_amid_base64(data, start, end)):
        return Secret(start, end, shape.kind)
    return end


def _read_named_token(kind: str, pattern: re.Pattern[bytes], data: bytes, offset: int) -> Secret | int:
    found = pattern.match(data, offset)
    if found is None or not _ends_word(data, found.end()):
        return offset
    token = found[1]
    # Such a name is also given a variable's name or a row of digits, in code and in docs.
    if _is_made_up(token) or token.isalpha() or _COUNTING.search(token):
        return offset
    return Secret(*found.span(1), kind)


def _read_jwt(data: bytes, start: int) -> Secret | int:
    token = _JWT.match(data, start) if _starts_word(data, start) else None
    if token is None:
        return start
    header, claims, signature = token.groups(b"")
    if len(signature) < _SHORTEST_SIGNATURE or _PLACEHOLDER.search(signature):
        return token.end(1)
    if not _SIGNED.search(_decoded(header)) or _SAMPLE_CLAIMS.search(_decoded(claims)):
        return token.end(1)
    return Secret(start, token.end(), "a signed JWT")


def _read_aws_secret(data: bytes, offset: int) -> Secret | int:
    """It has no prefix, so only the name before it gives it away."""
    name = _AWS_NAME.match(data, offset)
    if name is None:
        return _after_short_name(data, offset) or offset
    start = offset - 4 if data[max(offset - 4, 0) : offset].lower() == b"aws_" else offset
    plain = _AWS_PLAIN.match(data, start)
    if plain and _starts_word(data, start) and _ends_word(data, plain.end()) and not _is_made_up(plain[0]):
        return Secret(start, plain.end(), "an AWS secret key")
    reach = name.end() + _AWS_REACH
    for value in _AWS_VALUE.finditer(data, name.end(), reach + 1):
        if value.end() <= reach and (secret := _as_aws_secret(value, 0)):
            return secret
    return _as_aws_secret(_VALUE_BEFORE_NAME.search(data, max(offset - _AWS_REACH, 0), offset), 1) or offset


def _after_short_name(data: bytes, offset: int) -> Secret | None:
    name = _SHORT_AWS_NAME.match(data, offset)
    return None if name is None else _as_aws_secret(_AWS_VALUE.match(data, name.end()), 0)


def _as_aws_secret(value: re.Match[bytes] | None, group: int) -> Secret | None:
    if value is None or not _looks_random(value[group]) or _PLACEHOLDER.search(value[group]):
        return None
    return Secret(*value.span(group), "an AWS secret key")


def _read_pem(data: bytes, start: int) -> Secret | int:
    header = _PEM_HEADER.match(data, start)
    body = header and _PEM_BODY.match(data, header.end(), header.end() + _PEM_REACH)
    if body is None or _PLACEHOLDER.search(body[1]):
        return start
    return Secret(start, body.end(), "a private key", (body.span(1),))


def _read_split_pem(data: bytes, start: int) -> Secret | int:
    """A key in pieces, with any language's quotes, continuations and calls between them."""
    if b"END" in data[max(start - 24, 0) : start].rpartition(b"BEGIN")[2]:
        return start
    body = data.index(b"-----", start) + 5
    footer = data.find(b"-----", body, body + _PEM_REACH)
    runs = _PEM_PIECE.finditer(data, body, body + _PEM_REACH if footer < 0 else footer)
    pieces = [run for run in runs if run[1] and _looks_random(run[1])]
    key = b"".join(piece[1] for piece in pieces)
    if len(key) < _PEM_LEAST or pieces[0].start() > body + _PEM_REACH // 4 or _PLACEHOLDER.search(key):
        return start
    return Secret(start, pieces[-1].end(), "a private key", tuple(piece.span() for piece in pieces))


def _starts_word(data: bytes, start: int) -> bool:
    before = data[max(start - 16, 0) : start]
    return not before[-1:].isalnum() or _NO_WORD.search(before) is not None


def _ends_word(data: bytes, end: int) -> bool:
    return not data[end : end + 1].isalnum()


def _is_amid_base64(data: bytes, start: int, end: int) -> bool:
    """Otherwise the letters that touch a token are its neighbours, as the columns of a database's row are."""
    return bool(_ENCODED.fullmatch(data, max(start - _ENCODED_REACH, 0), start) or _ENCODED.match(data, end))


def _is_made_up(token: bytes) -> bool:
    return bool(_PLACEHOLDER.search(token) or _PROSE.fullmatch(token))


def _is_identifier(run: bytes) -> bool:
    """Words in camel case. In a random token, under a fifth of the neighbours are both lower-case letters."""
    if len(run) < _SHORTEST_IDENTIFIER or not run.isalnum() or run == run.lower():
        return False
    if _lower_pairs(run) <= 0.6 * len(run):
        return False
    # Some random runs of letters get this far. Words also have small letters, a vowel each, and many vowels in all.
    are_words = all(len(word) > 1 and _VOWEL.search(word) for word in _CAMEL_WORD.findall(run))
    return are_words and len(_VOWEL.findall(run)) > 0.3 * len(run)


def _looks_random(run: bytes) -> bool:
    """Unlike a hash in hex, it has both cases. Unlike a name or a path, it has few lower-case letters in a row."""
    if run in (run.lower(), run.upper()):
        return False
    return _lower_pairs(run) < len(run) / 2


def _lower_pairs(run: bytes) -> int:
    return sum(len(letters) - 1 for letters in _LOWER_CASE.findall(run))


def _decoded(part: bytes) -> bytes:
    import base64

    # Unlike "=", this completes the last group whatever its length.
    return base64.urlsafe_b64decode(part + b"A" * (-len(part) % 4))
