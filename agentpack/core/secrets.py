"""Finds secrets in text, and hides them. A fixed marker picks the places, and a reader decides at each one."""

from collections.abc import Iterable, Iterator
from functools import cache

from agentpack.core.patterns import regex
from agentpack.core.searching import Literals
from agentpack.core.secret_readers.evidence import Reader, Secret
from agentpack.core.secret_readers.private_keys import private_key_readers
from agentpack.core.secret_readers.tokens import token_readers

# The name of a member whose value is a secret, whatever that looks like.
SECRET_MEMBER = r"(?i)(.*[_-])?(password|token|secret|api_?key|credentials?)"
# Every secret holds this many of these characters in a row.
RUN_CHARACTER, RUN_LENGTH = "[A-Za-z0-9+/_-]", 16

_RUN = regex(f"{RUN_CHARACTER}{{{RUN_LENGTH}}}")
# Without the characters that end a URL's host or a shell's word, so that redacting cannot hide a command.
_URL_USERINFO = regex(r"(?<=://)[^/\s?#\\;|$`&<>()]+@")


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
    resume: dict[Reader, int] = {}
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
def _readers() -> dict[bytes, list[Reader]]:
    readers: dict[bytes, list[Reader]] = {}
    for marker, reader in (*private_key_readers(), *token_readers()):
        readers.setdefault(marker, []).append(reader)
    return readers
