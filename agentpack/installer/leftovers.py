"""What a killed upgrade by agentpack 0.1.0 left beside the folder. That version swapped whole folders.

In the leftover, `new` is the staged release with links to the user's files or, just after the swap, the old folder.
`old` and `trash` are the old folder. The file `listed` is there before any file of the user's is.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path

from agentpack.bundle.folder import OWN_FILES, is_cache
from agentpack.bundle.lock import Entry, parse_lock
from agentpack.core import limits
from agentpack.core.about import LOCK_PATH, TEMP_PREFIX
from agentpack.core.digests import digest_of, hex_of
from agentpack.core.errors import CheckFailed
from agentpack.core.reading import read_limited
from agentpack.installer.directory import Directory, is_folder
from agentpack.installer.listing import delete_tree, list_beneath
from agentpack.installer.survey import Survey


def temporary_beside(destination: Path, purpose: str) -> Path:
    """The same for each run, so that the next one finds it."""
    name_digest = hex_of(digest_of(os.fsencode(destination.name)))
    return destination.parent / f"{TEMP_PREFIX}{purpose}-{name_digest[:16]}"


def settle_swap(destination: Path) -> None:
    """Put the folder back if it is missing. Delete the rest if nothing would be lost, and refuse otherwise."""
    leftover = temporary_beside(destination, "unpack")
    if not os.path.lexists(leftover):
        return
    with Directory.open(destination.parent) as parent, parent.child(leftover.name) as folder:
        if is_folder(folder.status("old")) and not os.path.lexists(destination):
            folder.move("old", parent, destination.name)
        names = folder.names()
        suspects = {"old", "trash", "new"} if "listed" in names else {"old", "trash"}
        at_risk = [
            f"{name}/{path}"
            for name in names
            if name in suspects
            for path in _only_copies(leftover / name, destination)
        ]
        if at_risk:
            message = f"a killed upgrade left this folder, which may hold your only copy of {', '.join(at_risk[:5])}"
            hint = f"move what is yours into {destination}, delete this folder, and run the command again"
            raise CheckFailed.of("upgrade-interrupted", message, path=str(leftover), hint=hint)
        delete_tree(parent, leftover.name)


def _only_copies(tree: Path, destination: Path) -> Iterator[str]:
    """What is neither the file of the release in `tree`, nor also in `destination`."""
    released = _locked_files(tree)
    with Directory.open(tree) as root, closing(Survey(root)) as survey:
        listing = list_beneath(root)
        yield from listing.closed
        for path in listing.files:
            if path in OWN_FILES or is_cache(path):
                continue
            entry = survey.entry_at(path)
            if entry is None or (entry != released.get(path) and entry != _entry_in(destination, path)):
                yield path


def _locked_files(tree: Path) -> Mapping[str, Entry]:
    try:
        return parse_lock(read_limited(tree / LOCK_PATH, limits.LOCK_BYTES)).files
    except (OSError, CheckFailed):
        return {}


def _entry_in(folder: Path, path: str) -> Entry | None:
    if not folder.is_dir():
        return None
    with Directory.open(folder) as root, closing(Survey(root)) as survey:
        return survey.entry_at(path)
