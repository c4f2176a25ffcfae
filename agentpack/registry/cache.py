"""The user's cache of releases. No release in it is believed: whoever reads one holds it to a digest or a key.

Every name in it is a digest, so no source can lead a write elsewhere. An entry appears by one rename, and its
modification time tells when it was last used. A cache that cannot be read or written only costs a download.
"""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Literal

from platformdirs import user_cache_path

from agentpack.core import limits
from agentpack.core.atomic import folder_lock
from agentpack.core.digests import digest_of, hex_of, is_digest
from agentpack.core.errors import CheckFailed, StorageError
from agentpack.core.reading import read_limited
from agentpack.registry.reference import Reference, is_tag

# Entries of the kind "commits" hold upstream files and are named by their pin. The others go by a manifest's digest.
Kind = Literal["manifests", "tarballs", "signatures", "commits"]
_DAY = 24 * 3600  # seconds
_ABANDONED_AFTER = _DAY
_DROPPED_AFTER = 90 * _DAY
_RELEASE_KINDS: tuple[Kind, ...] = ("manifests", "tarballs", "signatures")
_ENTRY_FOLDERS = (*_RELEASE_KINDS, "commits", "answers", "installs")


def cache_folder() -> Path:
    if chosen := os.environ.get("AGENTPACK_CACHE"):
        return Path(chosen)
    if home := os.environ.get("AGENTPACK_HOME"):
        return Path(home) / "cache"
    return user_cache_path("agentpack", appauthor=False)


def not_cached(what: str, name: str) -> StorageError:
    message = f"the cache holds no sound copy of {what}, and --offline forbids a download"
    return StorageError.of("not-cached", message, path=name, hint="run the command once without --offline")


class Cache:
    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()

    def path(self, kind: Kind, digest: str) -> Path:
        """Asking for it counts as a use, so an entry that is there now stays."""
        if not is_digest(digest):
            raise CheckFailed.of("reference-invalid", "a digest must be sha256: and 64 hex digits")
        return self._used(self._folder / kind / hex_of(digest))

    def keep_release(self, digest: str) -> None:
        """Counts as a use of a release that need not be read, as it is installed."""
        for kind in _RELEASE_KINDS:
            self.path(kind, digest)

    def drop_unused(self) -> None:
        """Looks at most once a day."""
        stamp = self._folder / "last-trimmed"
        with suppress(OSError):
            if stamp.exists() and _age(stamp) < _DAY:
                return
            stamp.touch()
            for name in _ENTRY_FOLDERS:
                for entry in _entries_in(self._folder / name):
                    self._drop_if_unused(entry)
            for folder in _entries_in(self._folder / "tags"):
                self._drop_tags(folder)

    def manifest(self, digest: str) -> bytes | None:
        content = _read(self.path("manifests", digest), limits.DOCUMENT_BYTES)
        if digest_of(content) != digest:
            return None
        return content or None

    def keep_manifest(self, content: bytes) -> None:
        self._write(self.path("manifests", digest_of(content)), content)

    def signatures(self, digest: str) -> list[bytes]:
        lines = _read(self.path("signatures", digest), limits.SIGNATURE_BYTES).splitlines()
        return lines[: limits.SIGNATURES.value]

    def keep_signatures(self, digest: str, lines: Sequence[bytes]) -> None:
        self._write(self.path("signatures", digest), b"\n".join(lines))

    def tags(self, reference: Reference) -> dict[str, str]:
        """The manifest digest that each tag of this repository had last, for the releases that were downloaded."""
        found = {}
        with suppress(OSError):
            for path in self._tags_folder(reference).iterdir():
                tag, _, digest = _read(path, limits.DOCUMENT_BYTES).decode(errors="replace").partition("@")
                is_sound = path.name == _name_for(tag) and is_tag(tag) and is_digest(digest)
                if is_sound and self._has_tarball(digest):
                    found[tag] = digest
        return found

    def keep_tag(self, reference: Reference, tag: str, digest: str) -> None:
        self._write(self._tags_folder(reference) / _name_for(tag), f"{tag}@{digest}".encode())

    def answer(self, question: str) -> bytes:
        """What a git repository last gave for a request."""
        return _read(self._used(self._folder / "answers" / _name_for(question)), limits.DOCUMENT_BYTES)

    def keep_answer(self, question: str, answer: bytes) -> None:
        self._write(self._folder / "answers" / _name_for(question), answer)

    def keep_file(self, entry: Path, file: Path) -> None:
        """Moves it into the cache, if that can be written."""
        with suppress(OSError), self._staging() as staging:
            _put(Path(shutil.move(file, staging)), entry)

    def fill(self, entry: Path, make: Callable[[Path], Path], cleanup: ExitStack) -> Path:
        """Where the file lies that `make` wrote into an empty folder: at `entry`, or else until `cleanup` closes."""
        try:
            with self._staging() as staging:
                _put(make(Path(staging)), entry)
        except OSError:
            pass
        except StorageError as failure:
            if failure.findings[0].code != "disk-error":
                raise
        else:
            return entry
        return make(Path(cleanup.enter_context(tempfile.TemporaryDirectory())))

    def _used(self, entry: Path) -> Path:
        """With the lock, an entry is either marked before it is judged, or gone before it is read."""
        with suppress(OSError):
            if _age(entry) > _DAY:
                with folder_lock(self._folder):
                    os.utime(entry)
        return entry

    def _drop_if_unused(self, entry: Path) -> None:
        with suppress(OSError), folder_lock(self._folder):
            if _age(entry) > _DROPPED_AFTER:
                entry.unlink()

    def _drop_tags(self, folder: Path) -> None:
        """A tag stays for as long as its release does."""
        for entry in _entries_in(folder):
            digest = _read(entry, limits.DOCUMENT_BYTES).decode(errors="replace").partition("@")[2]
            if not self._has_tarball(digest):
                self._drop_if_unused(entry)
        with suppress(OSError):
            folder.rmdir()

    def _has_tarball(self, digest: str) -> bool:
        return is_digest(digest) and os.path.isfile(self._folder / "tarballs" / hex_of(digest))

    def _tags_folder(self, reference: Reference) -> Path:
        return self._folder / "tags" / _name_for(str(Reference(reference.host, reference.repository)))

    def _write(self, entry: Path, content: bytes) -> None:
        if _read(self._used(entry), limits.SIGNATURE_BYTES) == content:
            return
        with suppress(OSError), self._staging() as staging:
            finished = Path(staging) / "entry"
            finished.write_bytes(content)
            _put(finished, entry)

    def _staging(self) -> "tempfile.TemporaryDirectory[str]":
        # Releases from a private registry are for this user's eyes only.
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        parent = self._folder / "staging"
        parent.mkdir(mode=0o700, exist_ok=True)
        _sweep(parent)
        return tempfile.TemporaryDirectory(prefix="agentpack-", dir=parent, ignore_cleanup_errors=True)


def _name_for(text: str) -> str:
    return hex_of(digest_of(text.encode(errors="backslashreplace")))


def _age(entry: Path) -> float:
    return time.time() - entry.lstat().st_mtime


def _entries_in(folder: Path) -> list[Path]:
    """Only what the cache could have written, as AGENTPACK_CACHE may name a folder that holds other things too."""
    if folder.is_symlink():
        return []
    return [entry for entry in folder.glob("*") if is_digest(f"sha256:{entry.name}")]


def _read(entry: Path, limit: limits.Limit) -> bytes:
    try:
        return read_limited(entry, limit)
    except (OSError, CheckFailed):
        return b""


def _put(finished: Path, entry: Path) -> None:
    """Nothing is flushed, as an entry that a crash has damaged is noticed and fetched again."""
    entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if entry.is_dir() and not entry.is_symlink():
        shutil.rmtree(entry)
    os.replace(finished, entry)


def _sweep(staging: Path) -> None:
    """Removes what a killed process left."""
    for folder in staging.glob("agentpack-*"):
        with suppress(OSError):
            if _age(folder) > _ABANDONED_AFTER:
                shutil.rmtree(folder)
