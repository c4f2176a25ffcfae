"""SHA-256 digests in their OCI spelling, `sha256:<hex>`."""

import hashlib
import re
from collections.abc import Iterable
from typing import TypeGuard

_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")


def digest_of(data: bytes) -> str:
    return spell(hashlib.sha256(data))


def spell(hasher: "hashlib._Hash") -> str:
    return f"sha256:{hasher.hexdigest()}"


def digest_of_files(files: Iterable[tuple[str, str, bool]]) -> str:
    """One digest over a folder, from each file's relative path, digest (or `link:<target>`) and exec bit."""
    return digest_of_sorted_files(sorted(files))


def digest_of_sorted_files(files: Iterable[tuple[str, str, bool]]) -> str:
    """As `digest_of_files`, and holds only one file in memory at a time."""
    hasher = hashlib.sha256()
    for path, content, executable in files:
        hasher.update(f"{path}\0{content}\0{'755' if executable else '644'}\n".encode(errors="surrogateescape"))
    return spell(hasher)


def hex_of(digest: str) -> str:
    return digest.removeprefix("sha256:")


def is_digest(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and _DIGEST.fullmatch(value) is not None
