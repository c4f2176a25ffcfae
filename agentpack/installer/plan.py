"""Decides how to get from the files that are owned now to those that are wanted. It changes nothing."""

import os
from collections.abc import Callable, Collection, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from agentpack.bundle.lock import Entry
from agentpack.core.about import INSTALLING_PATH
from agentpack.core.findings import Finding, by_place, error
from agentpack.core.paths import parents
from agentpack.installer.directory import Directory, is_folder, is_plain_name
from agentpack.installer.listing import MOUNTED, list_beneath
from agentpack.installer.survey import Obstacle, Spot, Survey

# Where a plan is staged and journalled, under its root.
WORK_PATH = INSTALLING_PATH

EDITED = "this file of the release was edited here"
IN_THE_WAY = "this file was added here, and the new release needs its place"


class Plan(NamedTuple):
    """A path that is replaced is in `write`, and also in `remove` or `back_up`."""

    write: tuple[str, ...] = ()
    # Each is deleted only if it is still exactly this entry.
    remove: Mapping[str, Entry] = {}
    # The user's files that cannot stay, and why.
    back_up: Mapping[str, str] = {}
    # Each is removed only if it is empty by then. Inner ones come first.
    remove_folders: tuple[str, ...] = ()
    # Already as wanted, or no longer wanted but better left alone.
    keep: tuple[str, ...] = ()
    refusals: tuple[Finding, ...] = ()
    # A file that names what is installed -> its digests before and after. With any other, the plan is out of date.
    witnesses: Mapping[str, tuple[str, ...]] = {}


def make_plan(
    root: Path,
    owned: Mapping[str, Entry],
    wanted: Mapping[str, Entry],
    *,
    owned_folders: Collection[str] = (),
    disposable: Collection[str] = (),
    back_up_conflicts: bool = False,
) -> Plan:
    """Looks only at the paths given, and into a folder that stands where a file is wanted.

    `owned_folders` go once they are empty and unwanted. A `disposable` file may go whatever it holds, and stays if it
    cannot be removed. Without `back_up_conflicts`, each of the user's files that cannot stay is a refusal.
    """
    unsafe = sorted(path for path in {*owned, *wanted, *owned_folders, *disposable} if not is_installable(path))
    if unsafe:
        message = "this path leads out of the folder, or into agentpack's own work"
        return Plan(refusals=tuple(error("path-unsafe", message, path=path) for path in unsafe))

    with Directory.open(root) as top, closing(Survey(top)) as survey:
        planner = _Planner(top, survey, owned, wanted, set(disposable) - owned.keys())
        planner.run()

    refusals = [_blocked(obstacle) for obstacle in sorted(planner.obstacles)]
    if not back_up_conflicts:
        refusals += [conflict(path, reason) for path, reason in planner.back_up.items()]
    needed = {folder for path in wanted for folder in parents(path)}
    return Plan(
        write=tuple(planner.write),
        remove=planner.remove,
        back_up=dict(sorted(planner.back_up.items())),
        remove_folders=tuple(sorted({*owned_folders, *planner.folders_in_the_way} - needed, reverse=True)),
        keep=tuple(sorted(planner.keep)),
        refusals=tuple(by_place(refusals)),
    )


def is_installable(path: str) -> bool:
    folded = f"{path.casefold()}/"
    touches_work = folded.startswith(f"{WORK_PATH}/") or f"{WORK_PATH}/".startswith(folded)
    return not touches_work and all(is_plain_name(name) for name in path.split("/"))


def conflict(path: str, reason: str) -> Finding:
    hint = "undo that or move the file away, or pass --backup-conflicts to keep it in a backup folder"
    return error("conflict", reason, path=path, hint=hint)


def _blocked(obstacle: Obstacle) -> Finding:
    hint = "change its permissions or move it away, or run this as its owner"
    if obstacle.reason == MOUNTED:
        hint = "unmount it for the upgrade, or mount it where the release has no file"
    return error("destination-blocked", obstacle.reason, path=obstacle.path, hint=hint)


@dataclass
class _Planner:
    _root: Directory
    _survey: Survey
    _owned: Mapping[str, Entry]
    _wanted: Mapping[str, Entry]
    _disposable: set[str]
    # By folded path and inode: where case is ignored, a file that goes is also found under its new spelling.
    _leaving: set[tuple[str, int]] = field(default_factory=set)
    write: list[str] = field(default_factory=list)
    remove: dict[str, Entry] = field(default_factory=dict)
    back_up: dict[str, str] = field(default_factory=dict)
    keep: list[str] = field(default_factory=list)
    folders_in_the_way: list[str] = field(default_factory=list)
    obstacles: set[Obstacle] = field(default_factory=set)

    def run(self) -> None:
        for path in sorted((self._owned.keys() | self._disposable) - self._wanted.keys()):
            self._consider(path, self._plan_unwanted)
        for path in sorted(self._wanted):
            self._consider(path, self._plan_wanted)

    def _consider(self, path: str, decide: Callable[[str, Spot], None]) -> None:
        try:
            decide(path, self._survey.locate(path))
        except PermissionError as cause:
            if path in self._disposable and path not in self._wanted:
                self.keep.append(path)
            else:
                unreadable = Path(cause.filename).relative_to(self._root.path).as_posix()
                self.obstacles.add(Obstacle(unreadable, "you may not read this"))

    def _plan_unwanted(self, path: str, spot: Spot) -> None:
        if spot.path != path or spot.status is None or is_folder(spot.status):
            return
        obstacle = self._survey.obstacle(spot)
        if obstacle is not None and (obstacle.reason == MOUNTED or path in self._disposable):
            self.keep.append(path)
            return
        entry = self._identify(spot, spot.status)
        if entry is None and path in self._disposable:
            self.keep.append(path)
        else:
            self._take_away(spot, spot.status, entry)

    def _plan_wanted(self, path: str, spot: Spot) -> None:
        if spot.status is None:
            self._require_change(spot)
        elif spot.path != path or self._is_leaving(spot, spot.status):
            self._take_away(spot, spot.status, None)
        elif is_folder(spot.status):
            self._clear_folder(path)
        else:
            entry = self._identify(spot, spot.status)
            if entry == self._wanted[path]:
                self.keep.append(path)
                return
            self._take_away(spot, spot.status, entry)
        self.write.append(path)

    def _identify(self, spot: Spot, status: os.stat_result) -> Entry | None:
        """The file's entry, or `None` if it is the user's."""
        if spot.path in self._disposable:
            return spot.parent.read_entry(spot.name, status)
        return spot.parent.identify(spot.name, status, self._wanted.get(spot.path), self._owned.get(spot.path))

    def _clear_folder(self, top: str) -> None:
        listing = list_beneath(self._root, top)
        for path, reason in listing.closed.items():
            self.obstacles.add(Obstacle(path, reason))
        for path in listing.folders:
            self._require_change(self._survey.locate(path))
        for path in listing.files:
            spot = self._survey.locate(path)
            if spot.status is not None:  # pragma: no branch (it was listed a moment ago)
                self._take_away(spot, spot.status, None)
        self.folders_in_the_way += listing.folders

    def _take_away(self, spot: Spot, status: os.stat_result, entry: Entry | None) -> None:
        if self._is_leaving(spot, status):
            return
        self._leaving.add((spot.path.casefold(), status.st_ino))
        self._require_change(spot)
        if entry is not None:
            self.remove[spot.path] = entry
        elif spot.path in self._owned:
            self.back_up[spot.path] = EDITED
        else:
            self.back_up[spot.path] = IN_THE_WAY

    def _is_leaving(self, spot: Spot, status: os.stat_result) -> bool:
        return (spot.path.casefold(), status.st_ino) in self._leaving

    def _require_change(self, spot: Spot) -> None:
        obstacle = self._survey.obstacle(spot)
        if obstacle is not None:
            self.obstacles.add(obstacle)
