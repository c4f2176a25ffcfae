"""What is at a path now, and whether this process could change it."""

import os
import stat
from typing import NamedTuple

from agentpack.bundle.lock import Entry
from agentpack.installer.directory import Directory
from agentpack.installer.listing import MOUNTED


class Spot(NamedTuple):
    """The item at a path or, if real folders do not lead there, the first one on the way that is no folder."""

    path: str
    # Open until the survey looks into another folder.
    parent: Directory
    name: str
    # `None` if nothing is there.
    status: os.stat_result | None


class Obstacle(NamedTuple):
    path: str
    reason: str


class Survey:
    """Looks only at the paths that it is asked about, and at the folders above them."""

    def __init__(self, root: Directory) -> None:
        self._root = root
        self._asked = ""
        self._folder, self._missing = root.deepest("")

    def close(self) -> None:
        self._folder.close()

    def locate(self, path: str) -> Spot:
        above, _, name = path.rpartition("/")
        if above != self._asked:
            previous = self._folder
            self._folder, self._missing = self._root.deepest(above)
            self._asked = above
            previous.close()
        if self._missing:
            path = path.rsplit("/", len(self._missing))[0]
            name = self._missing[0]
        return Spot(path, self._folder, name, self._folder.status(name))

    def entry_at(self, path: str) -> Entry | None:
        spot = self.locate(path)
        if spot.path != path or spot.status is None:
            return None
        return spot.parent.read_entry(spot.name, spot.status)

    def obstacle(self, spot: Spot) -> Obstacle | None:
        """Why nothing can be put at this spot, or taken from it."""
        above = spot.path.rpartition("/")[0] or "."
        if spot.parent.mount != self._root.mount:
            return Obstacle(above, MOUNTED)
        if spot.status is not None and spot.parent.is_mount_point(spot.name, spot.status):
            return Obstacle(spot.path, MOUNTED)
        if not spot.parent.is_writable:
            return Obstacle(above, "you may not write to this folder")
        if spot.status is not None and _is_held_by_sticky_bit(spot.parent.own_status, spot.status):
            return Obstacle(spot.path, "this is another user's, in a folder where only the owner may remove it")
        return None


def _is_held_by_sticky_bit(folder: os.stat_result, item: os.stat_result) -> bool:
    return bool(folder.st_mode & stat.S_ISVTX) and os.geteuid() not in (0, folder.st_uid, item.st_uid)
