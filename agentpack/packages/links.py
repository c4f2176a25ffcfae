"""Links into the store, and the copies that stand in for them.

What a copy must hold is known from the releases' locks, before the store has the files.
"""

import errno
import hashlib
import os
import stat
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from agentpack.bundle.contents import Contents
from agentpack.bundle.folder import is_cache
from agentpack.core import system
from agentpack.core.about import STORE_PATH
from agentpack.core.digests import digest_of, digest_of_files, spell
from agentpack.core.errors import CheckFailed, UsageError
from agentpack.core.paths import from_disk, name_on_disk, on_disk
from agentpack.core.reading import digest_chunks, hashing, read_range
from agentpack.frameworks.placement import Generated, Placement
from agentpack.installer.replacement import is_link, is_real_folder

_VARIABLE = "AGENTPACK_LINKS"
# How a file system says that it has no links. A full disk is no reason to make a copy.
_UNSUPPORTED = {errno.EPERM, errno.EACCES, errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP}
_MODE_BITS = stat.S_IXUSR | stat.S_ISUID | stat.S_ISGID
_NO_FILE = "neither a file nor a folder"


def wants_copies() -> bool:
    value = os.environ.get(_VARIABLE, "").strip()
    if value not in ("", "copy"):
        raise UsageError.of("setting-invalid", f"{_VARIABLE} has an unknown value", hint='set it to "copy" or unset it')
    return value == "copy"


def destination(link: Path, store: Path) -> Path:
    """Where `link` leads. A plain way into the store is not followed further, as the store may be about to change."""
    text = os.readlink(link)
    named = Path(os.path.normpath(link.parent / text))
    if text == os.path.normpath(text) and named.is_relative_to(store):
        return named
    return Path(os.path.realpath(link))


def try_link(link: Path, target: Path) -> bool:
    """Make a relative link or, failing that, a junction. False if neither can be made here."""
    try:
        system.make_link(link, os.path.relpath(target, link.parent), to_folder=target.is_dir())
    except (NotImplementedError, ValueError):
        # No relative path leads to another drive.
        return _try_junction(link, target)
    except OSError as cause:
        if cause.errno not in _UNSUPPORTED:
            raise
        return _try_junction(link, target)
    return True


def _try_junction(link: Path, target: Path) -> bool:
    if sys.platform == "win32" and target.is_dir():
        import _winapi

        try:
            _winapi.CreateJunction(str(target), str(link))
        except OSError:
            if os.path.lexists(link):
                link.rmdir()
            return False
        return True
    return False


class Original(NamedTuple):
    digest: str
    # A file in the store, or the content of a generated one.
    source: str | bytes
    executable: bool = False


# By their paths in the copy. A copy of one file has only the path "".
Originals = Mapping[str, Original]


def original_of(file: Generated) -> Original:
    return Original(digest_of(file.content), file.content, file.is_executable)


class Catalogue:
    """The files that the store will hold."""

    def __init__(self, store: Path, placements: Sequence[Placement], contents: Mapping[str, Contents]) -> None:
        self._store = store
        self._contents = contents
        self._generated = {file.path: file for placement in placements for file in placement.generated}
        self._links = {link.path: link.target for placement in placements for link in placement.links}

    def at(self, target: str) -> Originals:
        name, _, inner = target.removeprefix(f"{STORE_PATH}/").partition("/")
        if name in self._contents:
            return self._in_package(name, inner)
        # A folder beside the packages, made of generated files and of links into a package.
        found = {}
        for path, file in self._generated.items():
            if f"{path}/".startswith(f"{target}/"):
                found[path[len(target) + 1 :]] = original_of(file)
        for path, linked in self._links.items():
            if f"{path}/".startswith(f"{target}/"):
                for below, original in self.at(linked).items():
                    found[f"{path}/{below}"[len(target) + 1 :].rstrip("/")] = original
        return found

    def _in_package(self, name: str, inner: str) -> Originals:
        tree, lock = self._contents[name].tree, self._contents[name].lock
        real = tree.resolve(inner)
        if real is None:
            return {}
        found = {}
        for path in [real] if tree.is_file(real) else tree.under(real):
            file = tree.resolve(path) or path
            entry = lock.files[file]
            source = name_on_disk(self._store, f"{name}/{file}")
            found[path.removeprefix(real).lstrip("/")] = Original(entry.digest, source, entry.executable)
        return found


def expected_digest(originals: Originals) -> str:
    return _digest({path: original.digest for path, original in originals.items()})


def digest_on_disk(copy: Path) -> str:
    return _digest(dict(_hashed(copy, "")))


def is_exact(copy: Path, originals: Originals) -> bool:
    """For a copy whose digest is right. That leaves out modes, and a release's own files with the names of caches."""
    for path, original in originals.items():
        file = on_disk(copy, path)
        if is_cache(path, original.digest) and not (file.is_file() and digest_on_disk(file) == original.digest):
            return False
        wanted = stat.S_IXUSR if original.executable else 0
        if not system.IS_WINDOWS and file.stat().st_mode & _MODE_BITS != wanted:
            return False
    return True


def write_copy(copy: Path, originals: Originals) -> None:
    if "" not in originals:
        copy.mkdir()
    for path, original in originals.items():
        file = on_disk(copy, path)
        file.parent.mkdir(parents=True, exist_ok=True)
        _write(file, original)


def _write(file: Path, original: Original) -> None:
    source = original.source
    chunks = [source] if isinstance(source, bytes) else read_range(source)
    mode = 0o777 if original.executable else 0o666
    hasher = hashlib.sha256()
    with open(file, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as written:
        written.writelines(hashing(chunks, hasher))
    if spell(hasher) != original.digest:
        raise CheckFailed.of("file-changed", "this file's content differs from the lock", path=str(source))


def _hashed(real: Path, path: str) -> Iterator[tuple[str, str]]:
    if is_real_folder(real):
        for name in os.listdir(real):
            yield from _hashed(real / name, f"{path}/{from_disk(name)}".lstrip("/"))
    elif real.is_file() and not is_link(real):
        yield path, digest_chunks(read_range(real))
    else:
        yield path, _NO_FILE


def _digest(files: Mapping[str, str]) -> str:
    if "" in files:
        return files[""]
    # Running or browsing a copy leaves caches in it, and that is no edit. Nor is a mode, which is simply put right.
    counted = (path for path in files if not is_cache(path, files[path]) or files[path] == _NO_FILE)
    return digest_of_files((path, files[path], False) for path in counted)
