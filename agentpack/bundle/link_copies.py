"""Most Windows accounts may not make links. There, a copy of what a release's link leads to stands in for it."""

import os
from collections.abc import Iterable
from pathlib import Path

from agentpack.bundle.lock import Lock
from agentpack.core import system
from agentpack.core.about import TEMP_PREFIX
from agentpack.core.paths import name_on_disk
from agentpack.core.reading import read_limited
from agentpack.core.tree import Tree


def can_make_links(folder: Path) -> bool:
    """`folder` is one that nobody else writes to."""
    if not system.IS_WINDOWS:
        return True
    trial = folder / f"{TEMP_PREFIX}link"
    try:
        system.make_link(trial, "nothing", to_folder=False)
    except OSError:
        return False
    trial.unlink()
    return True


def copies_for(tree: Tree, links: Iterable[str]) -> dict[str, str]:
    """The path of each file that stands in for these links -> the regular file that it copies."""
    copies = {}
    for link in links:
        for path in [link] if tree.is_file(link) else tree.under(link):
            copies[path] = tree.resolve(path) or path
    return copies


def as_installed(folder: Path, lock: Lock) -> Lock:
    """What `folder` must hold: the lock's files, with copies for each link whose place something else has taken."""
    if not (system.IS_WINDOWS and lock.links):
        return lock
    tree = Tree(lock.regular_files, lock.links, lambda path: read_limited(name_on_disk(folder, path)))
    copied = {link for link in lock.links if _is_no_link(name_on_disk(folder, link))}
    files = {path: entry for path, entry in lock.files.items() if path not in copied}
    for path, original in copies_for(tree, copied).items():
        files[path] = lock.files[original]
    return Lock(dict(sorted(files.items())), lock.plugins)


def _is_no_link(path: str) -> bool:
    return os.path.lexists(path) and not system.is_link(os.lstat(path))
