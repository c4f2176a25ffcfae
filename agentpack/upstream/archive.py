"""A package's upstream files, kept as a plain tar archive that can be held to their digest without git."""

import json
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from agentpack.bundle.contents import open_tree
from agentpack.bundle.lock import Entry, Lock
from agentpack.bundle.sinks import Extractor, require_space
from agentpack.core import git, limits
from agentpack.core.about import LOCK_PATH, STATE_FOLDER
from agentpack.core.context import Context
from agentpack.core.digests import digest_of_files
from agentpack.core.errors import CheckFailed, raise_on_errors
from agentpack.core.findings import Finding
from agentpack.core.paths import check_paths
from agentpack.core.reading import CHUNK, digest_chunks, open_regular
from agentpack.upstream.contents import Contents
from agentpack.upstream.files import Files

_EXECUTABLE = 0o755
_FINDINGS = "agentpack.findings"


class OtherFiles(Exception):
    """The archive does not hold the pinned files. The argument is the digest of those that it holds."""


# What reading a cache's entry can raise if it is missing or damaged.
UNSOUND = (OSError, ValueError, TypeError, tarfile.TarError, CheckFailed, OtherFiles)


class Extracted(NamedTuple):
    root: Path
    lock: Lock
    # What was left out when the files were fetched.
    findings: tuple[Finding, ...]


def new_archive(files: Files, contents: Contents, context: Context, cleanup: ExitStack) -> Path:
    archive = _scratch(cleanup) / "files.tar"
    files.prefetch(contents.files.values())
    total = sum(map(files.size, contents.files.values()))
    limits.UNPACKED_BYTES.check(total)
    require_space(archive.parent, total)
    meter = context.meter("Reading", total)
    headers = {_FINDINGS: json.dumps([finding.to_json() for finding in contents.findings])}
    with tarfile.open(archive, "w", encoding="utf-8", pax_headers=headers) as tar:
        for path, real in contents.files.items():
            member = tarfile.TarInfo(path)
            member.size = files.size(real)
            if files.modes[real] == git.EXECUTABLE:
                member.mode = _EXECUTABLE
            with tempfile.SpooledTemporaryFile(CHUNK, dir=str(archive.parent)) as content:
                for chunk in files.chunks(real):
                    content.write(chunk)
                    meter.add(len(chunk))
                content.seek(0)
                tar.addfile(member, content)
        for kind, targets in ((tarfile.SYMTYPE, contents.links), (tarfile.DIRTYPE, contents.submodules)):
            for path, target in targets.items():
                member = tarfile.TarInfo(path)
                member.type, member.linkname = kind, target
                tar.addfile(member)
    return archive


def digest_of_archive(archive: Path) -> str:
    with _opened(archive) as tar:
        return _entries(tar)[1]


def extract(archive: Path, digest: str, name: str, cleanup: ExitStack, *, may_copy: bool = True) -> Extracted:
    """Writes nothing unless the files are the pinned ones, and all their paths and links are safe.

    With `may_copy`, copies stand in for links on a system that cannot make those.
    """
    with _opened(archive) as tar:
        entries, found = _entries(tar)
        if found != digest:
            raise OtherFiles(found)
        # The lock is in no release, but it says what the package's own plugins are pinned to.
        entries = {member: entry for member, entry in entries.items() if not member.name.startswith(f"{STATE_FOLDER}/")}
        raise_on_errors(check_paths(member.name for member in entries if member.name != LOCK_PATH))
        root = _scratch(cleanup) / name
        root.mkdir()
        extractor = Extractor(root, may_copy=may_copy)
        lock = Lock({member.name: entry for member, entry in entries.items()})
        tree = open_tree(lock, extractor.read, extractor.read_head)
        raise_on_errors(tree.check_links())
        extractor.prepare(lock, tree)
        for member, entry in entries.items():
            extractor.take(member.name, entry, _chunks(tar, member))
        findings = tuple(Finding(**members) for members in json.loads(tar.pax_headers.get(_FINDINGS, "[]")))
    return Extracted(root, lock, findings)


def _scratch(cleanup: ExitStack) -> Path:
    return Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="agentpack-")))


@contextmanager
def _opened(archive: Path) -> Iterator[tarfile.TarFile]:
    with open_regular(archive) as file, tarfile.open(fileobj=file, mode="r:", encoding="utf-8") as tar:
        yield tar


def _entries(tar: tarfile.TarFile) -> tuple[dict[tarfile.TarInfo, Entry], str]:
    """The files and links, and the digest. A submodule counts in that, as in `builder/pins.py`."""
    entries = {}
    pinned = []
    for member in tar.getmembers():
        if member.isfile():
            digest, is_executable = digest_chunks(_chunks(tar, member)), member.mode == _EXECUTABLE
            entries[member] = Entry(digest, member.size, is_executable)
            pinned.append((member.name, digest, is_executable))
        elif member.issym():
            entries[member] = Entry(link=member.linkname)
            pinned.append((member.name, f"link:{member.linkname}", False))
        else:
            pinned.append((member.name, f"commit:{member.linkname}", False))
    return entries, digest_of_files(pinned)


def _chunks(tar: tarfile.TarFile, member: tarfile.TarInfo) -> Iterator[bytes]:
    content = tar.extractfile(member)
    assert content is not None
    yield from iter(partial(content.read, CHUNK), b"")
