"""The files of a pinned commit, kept as a plain tar archive that can be held to the pin's digest without git."""

import re
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from agentpack.builder.pins import GIT_SOURCE
from agentpack.bundle.contents import open_tree
from agentpack.bundle.facts import Pin
from agentpack.bundle.lock import Entry, Lock
from agentpack.bundle.sinks import Extractor
from agentpack.core import git, limits
from agentpack.core.about import LOCK_PATH, STATE_FOLDER
from agentpack.core.digests import digest_of_files
from agentpack.core.errors import CheckFailed, StorageError, raise_on_errors
from agentpack.core.paths import check_paths
from agentpack.core.reading import CHUNK, digest_chunks, open_regular
from agentpack.core.secrets import redact

# Neither the user nor the host starts with "-", which ssh would take for an option.
_USER, _HOST = r"\w[\w.-]*@", r"[A-Za-z0-9][A-Za-z0-9.-]*"
_PATH = r"[\w~/][\w.~/+%@-]*"
_SAFE_URL = re.compile(rf"(?:https|ssh)://(?:{_USER})?{_HOST}(?::[0-9]+)?/{_PATH}|{_USER}{_HOST}:{_PATH}", re.ASCII)
_REVISION = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_EXECUTABLE = 0o755


def remote_of(pin: Pin) -> tuple[str, str]:
    """The URL and the revision, if both are safe to hand to git."""
    found = GIT_SOURCE.fullmatch(pin.source)
    if found is None or not _SAFE_URL.fullmatch(found[1]):
        reason = "a git source must be an https or ssh URL with no password"
    elif pin.revision is None or not _REVISION.fullmatch(pin.revision):
        reason = "its revision is not the full name of a commit"
    else:
        return found[1], pin.revision
    message = f'plugin "{pin.name}" cannot be installed: {reason}'
    raise CheckFailed.of("plugin-unresolved", message, hint="ask the publisher to pin it anew")


def fetch_commit(pin: Pin, staging: Path) -> Path:
    """Nothing is checked out, so no hook, filter or submodule comes into play."""
    url, revision = remote_of(pin)
    clone, archive = staging / "clone", staging / "commit.tar"
    clone.mkdir()
    object_format = "sha1" if len(revision) == 40 else "sha256"
    try:
        git.run_git(clone, "init", "--quiet", "--bare", "--template=", f"--object-format={object_format}")
        fetch = ("fetch", "--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules", "--", url, revision)
        git.run_git(clone, "--git-dir=.", *fetch, timeout=5 * limits.TIMEOUT.value)
        _write_archive(clone, revision, archive)
    except git.GitFailed as failure:
        message = f'plugin "{pin.name}" cannot be fetched: {redact(str(failure))}'
        hint = "check that you can reach the repository, and that it still has the pinned revision"
        raise StorageError.of("plugin-unresolved", message, path=url, hint=hint) from None
    return archive


def check_commit(archive: Path, pin: Pin) -> None:
    with _opened(archive) as tar:
        _pinned_entries(tar, pin)


def extract_commit(archive: Path, pin: Pin, folder: Path) -> Lock:
    """Writes nothing unless the files are the pinned ones, and all their paths and links are safe."""
    with _opened(archive) as tar:
        entries = _pinned_entries(tar, pin)
        # Copies in place of links would give the plugin another digest.
        extractor = Extractor(folder, may_copy=False)
        lock = Lock({member.name: entry for member, entry in entries.items()})
        tree = open_tree(lock, extractor.read, extractor.read_head)
        raise_on_errors(tree.check_links())
        extractor.prepare(lock, tree)
        for member, entry in entries.items():
            extractor.take(member.name, entry, _chunks(tar, member))
    return lock


@contextmanager
def _opened(archive: Path) -> Iterator[tarfile.TarFile]:
    with open_regular(archive) as file, tarfile.open(fileobj=file, mode="r:", encoding="utf-8") as tar:
        yield tar


def _pinned_entries(tar: tarfile.TarFile, pin: Pin) -> dict[tarfile.TarInfo, Entry]:
    """The files and links. A submodule counts in the digest, as in `builder/pins.py`, and is left out."""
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
    found = digest_of_files(pinned)
    if found != pin.digest:
        message = f'plugin "{pin.name}" is pinned to {pin.digest}, but its revision has {found}'
        raise CheckFailed.of("plugin-digest-mismatch", message, hint="do not use it; tell the publisher")
    # The lock is in no release, but it says what the plugin's own plugins are pinned to.
    entries = {member: entry for member, entry in entries.items() if not member.name.startswith(f"{STATE_FOLDER}/")}
    raise_on_errors(check_paths(member.name for member in entries if member.name != LOCK_PATH))
    return entries


def _write_archive(clone: Path, revision: str, archive: Path) -> None:
    listing = git.run_git(clone, "--git-dir=.", "ls-tree", "-r", "-l", "-z", revision).split("\0")[:-1]
    limits.FILES.check(len(listing))
    total = 0
    with (
        git.object_reader(clone) as read_object,
        tarfile.open(archive, "w", encoding="utf-8") as tar,
    ):
        for line in listing:
            about, _, path = line.partition("\t")
            mode, _, name, size = about.split()
            member = tarfile.TarInfo(path)
            if mode == git.SUBMODULE:
                member.type, member.linkname = tarfile.DIRTYPE, name
                tar.addfile(member)
            elif mode == git.LINK:
                limits.PATH_BYTES.check(int(size), path)
                member.type = tarfile.SYMTYPE
                member.linkname = b"".join(read_object(name)).decode(errors="replace")
                tar.addfile(member)
            else:
                member.size = int(size)
                total += member.size
                limits.UNPACKED_BYTES.check(total)
                if mode == git.EXECUTABLE:
                    member.mode = _EXECUTABLE
                with tempfile.SpooledTemporaryFile(CHUNK, dir=str(archive.parent)) as content:
                    for chunk in read_object(name):
                        content.write(chunk)
                    content.seek(0)
                    tar.addfile(member, content)


def _chunks(tar: tarfile.TarFile, member: tarfile.TarInfo) -> Iterator[bytes]:
    content = tar.extractfile(member)
    assert content is not None
    yield from iter(partial(content.read, CHUNK), b"")
