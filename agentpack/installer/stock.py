"""Stock-taking: which files in a release's folder are the release's, which were added, and which are wanted."""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from agentpack.bundle.contents import Contents, open_tree
from agentpack.bundle.folder import OWN_FILES, Folder, is_cache_in
from agentpack.bundle.link_copies import as_installed
from agentpack.bundle.lock import Entry, Lock
from agentpack.bundle.record import parse_record
from agentpack.core.about import LOCK_PATH, RECORD_PATH, SIGNATURES_PATH, STATE_FOLDER
from agentpack.core.context import Context
from agentpack.core.errors import CheckFailed
from agentpack.core.paths import parents, path_problem
from agentpack.installer.directory import Directory
from agentpack.installer.listing import list_beneath
from agentpack.installer.plan import Plan, make_plan
from agentpack.installer.survey import Survey
from agentpack.manifests.descriptor import load_descriptor
from agentpack.manifests.formats import load_manifest
from agentpack.manifests.model import Manifest
from agentpack.trust.signature_file import as_file
from agentpack.trust.verification import read_lock

_CACHE_FOLDER = re.compile(r"(.*/)?(__pycache__|\.(pytest|mypy|ruff)_cache(/.*)?)")


@dataclass
class Stock:
    """What one plan starts from. A release's `folder` lies under `root`, or is "" for `root` itself."""

    root: Path
    owned: dict[str, Entry] = field(default_factory=dict)
    wanted: dict[str, Entry] = field(default_factory=dict)
    owned_folders: list[str] = field(default_factory=list)
    disposable: list[str] = field(default_factory=list)

    def want(self, folder: str, staging: Path, lock: Lock) -> None:
        """The release that is staged under `folder`, with its record, lock and signatures."""
        staged = staging / folder
        self.wanted |= _entries_under(folder, {**as_installed(staged, lock).files, **_own_entries(staged)})

    def take(self, folder: str, lock: Lock) -> list[str]:
        """The release that is installed in `folder`. Returns the files that were added to it, by their paths there."""
        installed = as_installed(self.root / folder, lock).files
        added = _added_files(self.root / folder, installed)
        caches = [path for path in added if is_cache_in(self.root / folder, path)]
        cache_folders = [above for path in caches for above in parents(path) if _CACHE_FOLDER.fullmatch(above)]
        self.owned |= _entries_under(folder, installed)
        self.owned_folders += under(folder, {above for path in installed for above in parents(path)})
        self.owned_folders += under(folder, cache_folders)
        self.disposable += under(folder, [*caches, *OWN_FILES])
        return added

    def plan(self, *, back_up_conflicts: bool) -> Plan:
        return make_plan(
            self.root,
            self.owned,
            self.wanted,
            owned_folders=self.owned_folders,
            disposable=self.disposable,
            back_up_conflicts=back_up_conflicts,
        )


def read_installed(path: Path) -> Contents:
    """The release as it was unpacked. A file that was edited since cannot be read, so it vouches for nothing."""
    folder = Folder(path, Context())
    record = parse_record(folder.read_record())
    try:
        lock_bytes, lock = read_lock(folder, record)
    except CheckFailed:
        message = "this is not the lock that was unpacked, so your files cannot be told from the release's"
        raise CheckFailed.of(
            "lock-mismatch", message, path=str(path / LOCK_PATH), hint="unpack into a new folder"
        ) from None
    tree = open_tree(lock, folder.read_file, folder.read_head)
    manifest = Manifest(record.facts.manifest.format, record.facts.manifest.path, {}, {})
    descriptor = None
    with suppress(CheckFailed):
        manifest, descriptor = load_manifest(tree), load_descriptor(tree)
    return Contents(record, lock, lock_bytes, tree, manifest, descriptor)


def stage_own_files(staging: Path, new: Contents, signatures: Sequence[bytes]) -> None:
    (staging / STATE_FOLDER).mkdir()
    (staging / RECORD_PATH).write_bytes(new.record.content)
    (staging / LOCK_PATH).write_bytes(new.lock_bytes)
    if signatures:
        (staging / SIGNATURES_PATH).write_bytes(as_file(staging / SIGNATURES_PATH, signatures))


def is_release_path(path: str) -> bool:
    return path in OWN_FILES or path_problem(path) is None


def under(folder: str, paths: Iterable[str]) -> list[str]:
    return [posixpath.join(folder, path) for path in paths]


def _entries_under(folder: str, entries: Mapping[str, Entry]) -> dict[str, Entry]:
    return {posixpath.join(folder, path): entry for path, entry in entries.items()}


def _own_entries(staged: Path) -> dict[str, Entry]:
    with Directory.open(staged) as root, closing(Survey(root)) as survey:
        entries = {path: survey.entry_at(path) for path in OWN_FILES}
    return {path: entry for path, entry in entries.items() if entry is not None}


def _added_files(folder: Path, installed: Mapping[str, Entry]) -> list[str]:
    """Not what is on another mount or cannot be read: the upgrade goes around that."""
    with Directory.open(folder) as top:
        files = list_beneath(top, skip=STATE_FOLDER).files
    return [path for path in files if path not in installed and path != LOCK_PATH]
