"""Reads the tokens of known shapes, JWTs, and AWS secret keys."""

import base64
import re
from collections.abc import Iterator
from functools import partial

from agentpack.core.secrets.evidence import (
    PLACEHOLDER,
    Reader,
    Secret,
    ends_word,
    is_made_up,
    looks_random,
    lower_pairs,
    starts_word,
)
from agentpack.core.secrets.shapes import ASSIGNED, ESCAPED_BASE64, NAMED_SHAPES, SHAPES, Shape

_TOKEN_TEXT = re.compile(rb"[A-Za-z0-9_~.-]*")
# A shorter prefix turns up inside too many words, unless it ends in "_".
_DISTINCT_PREFIX = 4
# A prefix this long does not turn up in base64 by chance.
_UNIQUE_PREFIX = 7
_SEPARATOR = re.compile(rb"[-_.]")
_FEWEST_RANDOM_CHARACTERS = 12
# A hash that is longer than git's or a page's id, or hex and nothing else.
_HEX_TOKEN = re.compile(rb"[0-9a-f]{48}|\A[0-9a-f_-]+\Z")
_FEWEST_HEX_DIGITS = 8
# With this much base64 on one side, a match is chance.
_ENCODED_REACH = 24
_ENCODED = re.compile(rb"[A-Za-z0-9+/_\r\n-]{%d}" % _ENCODED_REACH)
_DIGIT = re.compile(rb"[0-9]")
_COUNTING = re.compile(rb"(?i)12345678|abcdefgh|a1b2c3d4")
_SHORTEST_IDENTIFIER = 28
_CAMEL_WORD = re.compile(rb"[A-Z][a-z]*|[a-z]+")
_VOWEL = re.compile(rb"(?i)[aeiou]")

_AWS_NAME = re.compile(rb"(?i)secret[ _.-]?access[ _.-]?key|(?:(?<=aws)|(?<=aws[_.-]))secret")
_AWS_PLAIN = re.compile(rb"(?i:(?:aws_)?secret_?access_?key)[\"']?[ \t]*[=:][ \t]*[\"']?[A-Za-z0-9/+]{40}")
_AWS_VALUE = re.compile(f"(?<![A-Za-z0-9/+]){ESCAPED_BASE64}{{40}}(?![A-Za-z0-9/+=])".encode())
# This name is common, so only the signs of an assignment, and a type, may stand before the value.
_SHORT_AWS_NAME = re.compile(f"(?i)secret[_.-]?key{ASSIGNED}".encode())
_VALUE_BEFORE_NAME = re.compile(
    rb"""["']?value["']?: ?["']([A-Za-z0-9/+]{40})["'],?\s{0,40}["']?name["']?: ?["']?\w{0,40}\Z"""
)
# Room for a type, a call or the next line of YAML between a name and its value.
_AWS_REACH = 160

_JWT = re.compile(rb"([A-Za-z0-9_-]+)(?:\.([A-Za-z0-9_-]+)(?:\.([A-Za-z0-9_-]+))?)?")
_JWT_HEADER = re.compile(rb"[A-Za-z0-9_-]{8,512}+(?=\.)")
_SHORTEST_SIGNATURE = 43
_SIGNED = re.compile(rb'"alg"\s*:\s*"(?!(?i:none)")')
# The samples of jwt.io, of the RFCs, of Supabase's local set-up and of PyJWT.
_SAMPLE_CLAIMS = re.compile(
    rb'"sub": ?"1234567890",\s*"name": ?"John Doe"|"iss": ?"joe",\s*"exp": ?1300819380'
    rb'|"iss": ?"supabase-demo"|\A\{"some": ?"payload"\}'
)


def token_readers() -> Iterator[tuple[bytes, Reader]]:
    """Each after its marker. Of those with the same marker, the first to find a secret names it."""
    # How base64 spells the start of a JSON object.
    for start in (b"eyJ", b"eyAi", b"ewog"):
        yield start, _read_jwt
    for word in _spellings("secret"):
        yield word, _read_aws_secret
    for shape in SHAPES:
        pattern = re.compile(shape.rest.encode())
        for prefix in shape.prefixes.encode().split():
            yield prefix, partial(_read_token, shape, prefix, pattern)
    for named in NAMED_SHAPES:
        pattern = re.compile(f"(?i:{named.provider}{named.lead})({named.token})".encode())
        for word in _spellings(named.provider):
            yield word, partial(_read_named_token, named.kind, pattern)


def _spellings(word: str) -> tuple[bytes, ...]:
    return word.encode(), word.title().encode(), word.upper().encode()


def _read_token(shape: Shape, prefix: bytes, pattern: re.Pattern[bytes], data: bytes, offset: int) -> Secret | int:
    start = offset - shape.before
    if start < 0 or not _TOKEN_TEXT.fullmatch(data, start, offset):
        return offset
    may_be_joined = (len(prefix) >= _DISTINCT_PREFIX or prefix.endswith(b"_")) and not shape.before
    is_at_word_start = starts_word(data, start)
    if not is_at_word_start and not may_be_joined:
        return offset
    rest = pattern.match(data, offset + len(prefix))
    if rest is None:
        return offset
    end = rest.end()
    if is_made_up(data[start:end]) or _is_identifier(rest[0]):
        return end
    if is_at_word_start and ends_word(data, end):
        return Secret(start, end, shape.kind)
    if not may_be_joined or not _is_token_although_joined(prefix, rest[0]):
        return end
    if len(prefix) < _UNIQUE_PREFIX and _is_amid_base64(data, start, end):
        return end
    return Secret(start, end, shape.kind)


def _read_named_token(kind: str, pattern: re.Pattern[bytes], data: bytes, offset: int) -> Secret | int:
    found = pattern.match(data, offset)
    if found is None or not ends_word(data, found.end()):
        return offset
    token = found[1]
    # Such a name is also given a variable's name or a row of digits, in code and in docs.
    if is_made_up(token) or _COUNTING.search(token) or not _is_random(token):
        return offset
    return Secret(*found.span(1), kind)


def _read_jwt(data: bytes, start: int) -> Secret | int:
    token = _JWT.match(data, start) if starts_word(data, start) or _starts_signed_header(data, start) else None
    if token is None:
        return start
    header, claims, signature = token.groups(b"")
    if len(signature) < _SHORTEST_SIGNATURE or PLACEHOLDER.search(signature):
        return token.end(1)
    if not _SIGNED.search(_decoded(header)) or _SAMPLE_CLAIMS.search(_decoded(claims)):
        return token.end(1)
    return Secret(start, token.end(), "a signed JWT")


def _starts_signed_header(data: bytes, start: int) -> bool:
    header = _JWT_HEADER.match(data, start)
    return header is not None and _SIGNED.search(_decoded(header[0])) is not None


def _read_aws_secret(data: bytes, offset: int) -> Secret | int:
    """It has no prefix, so only the name before it gives it away."""
    name = _AWS_NAME.match(data, offset)
    if name is None:
        return _after_short_name(data, offset) or offset
    start = offset - 4 if data[max(offset - 4, 0) : offset].lower() == b"aws_" else offset
    plain = _AWS_PLAIN.match(data, start)
    if plain and starts_word(data, start) and ends_word(data, plain.end()) and not is_made_up(plain[0]):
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
    if value is None or not looks_random(value[group]) or PLACEHOLDER.search(value[group]):
        return None
    return Secret(*value.span(group), "an AWS secret key")


def _is_amid_base64(data: bytes, start: int, end: int) -> bool:
    """Otherwise the letters that touch a token are its neighbours, as the columns of a database's row are."""
    sides = (_ENCODED.fullmatch(data, max(start - _ENCODED_REACH, 0), start), _ENCODED.match(data, end))
    return any(side is not None and lower_pairs(side[0]) < _ENCODED_REACH / 2 for side in sides)


def _is_token_although_joined(prefix: bytes, rest: bytes) -> bool:
    if len(prefix) < _DISTINCT_PREFIX:
        return looks_random(rest)
    return (rest.isalnum() and _DIGIT.search(rest) is not None) or _is_random(rest)


def _is_random(run: bytes) -> bool:
    """Unlike words with dashes between them, as in "task-proj-2-Move-the-billing-service"."""
    if _HEX_TOKEN.search(run):
        return len(set(run)) >= _FEWEST_HEX_DIGITS
    pieces = (piece for piece in _SEPARATOR.split(run) if looks_random(piece) and not _CAMEL_WORD.fullmatch(piece))
    return sum(map(len, pieces)) >= _FEWEST_RANDOM_CHARACTERS


def _is_identifier(run: bytes) -> bool:
    """Words in camel case. In a random token, under a fifth of the neighbours are both lower-case letters."""
    if len(run) < _SHORTEST_IDENTIFIER or not run.isalnum() or run == run.lower():
        return False
    if lower_pairs(run) <= 0.6 * len(run):
        return False
    # Some random runs of letters get this far. Words also have small letters, a vowel each, and many vowels in all.
    are_words = all(len(word) > 1 and _VOWEL.search(word) for word in _CAMEL_WORD.findall(run))
    return are_words and len(_VOWEL.findall(run)) > 0.3 * len(run)


def _decoded(part: bytes) -> bytes:

    # Unlike "=", this completes the last group whatever its length.
    return base64.urlsafe_b64decode(part + b"A" * (-len(part) % 4))
