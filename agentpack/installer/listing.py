"""Everything beneath a folder, without recursion, and without following a link or entering a mount."""

import errno
from typing import NamedTuple

from agentpack.installer.directory import Directory, is_folder

MOUNTED = "this is a mount, and agentpack never changes anything on one"


class Listing(NamedTuple):
    # Also links, and whatever else is not a folder.
    files: list[str]
    # Each comes after the folder that holds it.
    folders: list[str]
    # The folders that were not entered, and why.
    closed: dict[str, str]


def list_beneath(root: Directory, top: str = "", *, skip: str | None = None) -> Listing:
    """Paths start at `root`, and `top` is among the folders. This only looks: a change must find its own way down."""
    listing = Listing([], [], {})
    pending = [top]
    while pending:
        path = pending.pop()
        try:
            with Directory.open(root.path_of(path)) as folder:
                if folder.mount != root.mount:
                    listing.closed[path] = MOUNTED
                    continue
                items = [(name, folder.status(name)) for name in folder.names()]
        except OSError as cause:
            listing.closed[path] = f"this folder cannot be read ({cause.strerror})"
            continue
        listing.folders.append(path)
        for name, status in items:
            inner = f"{path}/{name}".removeprefix("/")
            if inner == skip:
                continue
            if is_folder(status):
                pending.append(inner)
            else:
                listing.files.append(inner)
    return listing


def delete_tree(root: Directory, top: str) -> None:
    """Only for a folder in which everything is known to be agentpack's. Deletes nothing if part of it is closed."""
    listing = list_beneath(root, top)
    for path, reason in listing.closed.items():
        raise OSError(errno.EBUSY, reason, root.path_of(path))
    for path in reversed(listing.folders):
        with root.make_folders(path) as folder:
            for name in folder.names():
                folder.unlink(name)
        root.remove_if_empty(path)
