"""Which paths a release may hold: those that mean the same, and stay inside, on every system."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from agentpack.core import limits
from agentpack.core.about import LOCK_PATH, STATE_FOLDER
from agentpack.core.findings import Finding, error

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")
_DRIVE = re.compile(r"[A-Za-z]:")
# The older of its file systems, HFS+, skips these when it compares names.
_IGNORED_BY_MACOS = re.compile(r"[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
_NAME_BYTES = 255
# Most paths: in a folder, and every name starts with an ASCII letter or digit.
_PLAINLY_SAFE = re.compile(r"[A-Za-z0-9][\w-]{0,200}(?:/[A-Za-z0-9][\w.-]{0,200})+", re.ASCII)
_APPLICATION_ID = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9._-]{0,126}[A-Za-z0-9])?")
_VERSION = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+-]{0,63}")


def is_safe_id(value: object) -> bool:
    """An application id becomes a folder in the archive and part of a file name."""
    return isinstance(value, str) and _APPLICATION_ID.fullmatch(value) is not None


def is_safe_version(value: object) -> bool:
    """A version becomes part of a file name, and a registry tag."""
    return isinstance(value, str) and _VERSION.fullmatch(value) is not None


def normalise(path: str) -> str:
    """A path as a person wrote it (`./a//b/`), in the lock's spelling (`a/b`). The root is ``."""
    return unicodedata.normalize("NFC", "/".join(part for part in path.split("/") if part not in ("", ".")))


def on_disk(folder: Path, path: str) -> Path:
    """Names are written as UTF-8, whatever the locale."""
    return Path(name_on_disk(folder, path))


def name_on_disk(folder: Path, path: str) -> str:
    """As `on_disk`, for work on each of many files: a `Path` costs more than opening the file does."""
    return os.path.join(folder, for_disk(path))


def for_disk(path: str) -> str:
    return path if path.isascii() else os.fsdecode(path.encode(errors="surrogateescape"))


def from_disk(name: str) -> str:
    """A name from the file system read as UTF-8, whatever the locale made of its bytes."""
    return name if name.isascii() else os.fsencode(name).decode(errors="surrogateescape")


def parents(path: str) -> Iterator[str]:
    """The folders above `path`, nearest first, without the root."""
    while path := path.rpartition("/")[0]:
        yield path


def spelling_problem(text: str) -> str | None:
    """Why `text` can be neither a path nor a link's target, or `None`."""
    if "\\" in text:
        return "holds a backslash"
    if not text.isprintable() and (found := _UNPRINTABLE.search(text)):
        return "holds a control character" if found[0].isascii() else "is not valid UTF-8"
    if text.startswith("/") or _DRIVE.match(text):
        return "is absolute"
    if not text.isascii() and not unicodedata.is_normalized("NFC", text):
        return "is not in Unicode form NFC"
    return None


def path_problem(path: str) -> str | None:
    """Why `path` cannot be in a release, or `None`."""
    if _PLAINLY_SAFE.fullmatch(path):
        return None
    if problem := spelling_problem(path):
        return problem
    parts = path.split("/")
    if ".." in parts:
        return 'holds ".."'
    if "" in parts or "." in parts:
        return "has an empty part"
    if len(path) * 4 > _NAME_BYTES and any(len(part.encode()) > _NAME_BYTES for part in parts):
        return f"has a name of more than {_NAME_BYTES} bytes"
    visible = path if path.isascii() else _IGNORED_BY_MACOS.sub("", path)
    if visible.partition("/")[0].casefold() in (STATE_FOLDER, LOCK_PATH):
        return "is reserved for agentpack"
    if "/.git/" in f"/{visible.lower()}/":
        return "is inside .git, where git would run it"
    return None


def check_paths(paths: Iterable[str]) -> list[Finding]:
    """Every path that is unsafe, or that collides with another where case is ignored."""
    findings = []
    longest = limits.PATH_BYTES.value
    # Folded spelling -> (spelling, whether it is a folder).
    taken: dict[str, tuple[str, bool]] = {}
    for path in paths:
        if len(path) * 4 > longest and len(path.encode(errors="replace")) > longest:
            raise limits.PATH_BYTES.exceeded(f"{path[:80]}...")
        if problem := path_problem(path):
            findings.append(error("path-unsafe", f"this path {problem}", path=path, hint="rename it"))
        elif collision := _claim(path, taken):
            findings.append(collision)
    return findings


def _claim(path: str, taken: dict[str, tuple[str, bool]]) -> Finding | None:
    name, is_folder = path, False
    while name:
        folded = name.lower() if name.isascii() else unicodedata.normalize("NFC", name.upper().casefold())
        if (earlier := taken.get(folded)) is not None:
            if is_folder and earlier == (name, True):
                return None
            if earlier[0] != name:
                message = f'"{name}" and "{earlier[0]}" are one name on macOS and Windows'
            elif is_folder or earlier[1]:
                message = f'"{name}" is a folder and also a file or link'
            else:
                message = "two files have this name once it is in Unicode form NFC"
            return error("path-collision", message, path=path, hint="rename one of them")
        taken[folded] = (name, is_folder)
        name, is_folder = name.rpartition("/")[0], True
    return None
