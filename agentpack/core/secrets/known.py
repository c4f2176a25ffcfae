"""Finds tokens and keys of known shapes. A fixed marker picks the places, and a reader decides at each one."""

import re
from collections.abc import Iterable, Iterator
from functools import cache

from agentpack.core.searching import Literals
from agentpack.core.secrets.evidence import Reader, Secret
from agentpack.core.secrets.private_keys import private_key_readers
from agentpack.core.secrets.tokens import token_readers

# Every secret holds this many of these characters in a row.
RUN_CHARACTER, RUN_LENGTH = "[A-Za-z0-9+/_-]", 16

_RUN = re.compile(f"{RUN_CHARACTER}{{{RUN_LENGTH}}}".encode())


def secret_in(text: str) -> str | None:
    """The kind of the first secret in `text`. Stored manifests are verified by this."""
    return next((found.kind for found in known_secrets(text.encode(errors="surrogatepass"))), None)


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


def known_secrets(data: bytes) -> list[Secret]:
    return secrets_at(data, _marker_search().find(data)) if _RUN.search(data) else []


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
