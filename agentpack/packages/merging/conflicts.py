"""The conflicts that git left in a project, read from its index, so that no style of marker matters."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Generic, NamedTuple, TypeVar

from agentpack.core.git import EXECUTABLE, REGULAR, GitFailed, object_reader, run_git
from agentpack.packages.settings_plan import read_settings

_MARKER = re.compile(rb"(?:<{7,}|={7,}|>{7,}|\|{7,})(?: |$)")
_Side = TypeVar("_Side")


class Sides(NamedTuple, Generic[_Side]):
    base: _Side
    ours: _Side
    theirs: _Side


class Conflict(NamedTuple):
    real: Path
    # `None` where there is no such file.
    sides: Sides[bytes | None]
    # What the file holds now.
    content: bytes

    @property
    def is_open(self) -> bool:
        """The index goes on listing a file that was resolved, until it is added."""
        if self.sides.ours is None or self.sides.theirs is None:
            return self.content.splitlines() == (self.sides.ours or self.sides.theirs or b"").splitlines()
        return any(_MARKER.match(line) for line in _lines(self.content).difference(*map(_lines, self.sides)))

    @property
    def is_edited(self) -> bool:
        """Whether somebody has added or deleted a line since git wrote the file."""
        base, ours, theirs = map(_lines, self.sides)
        present = _lines(self.content)
        has_new_lines = not all(map(_MARKER.match, present - base - ours - theirs))
        return has_new_lines or not (ours & theirs) | ((ours | theirs) - base) <= present


def open_conflicts(root: Path, files: Collection[Path]) -> dict[Path, Conflict]:
    """Those among `files`."""
    try:
        listing = run_git(root, "ls-files", "--unmerged", "-z")
    except GitFailed:
        return {}
    stages: dict[Path, dict[str, str]] = {}
    for record in filter(None, listing.split("\0")):
        facts, _, path = record.partition("\t")
        mode, blob, stage = facts.split()
        if root / path in files and mode in (REGULAR, EXECUTABLE):
            stages.setdefault(root / path, {})[stage] = blob
    if not stages:
        return {}
    conflicts = {}
    with object_reader(Path(run_git(root, "rev-parse", "--absolute-git-dir").removesuffix("\n"))) as read:
        for real, blobs in stages.items():
            sides = Sides(*(b"".join(read(blobs[stage])) if stage in blobs else None for stage in "123"))
            content = read_settings(real)
            if content is not None and (conflict := Conflict(real, sides, content)).is_open:
                conflicts[real] = conflict
    return conflicts


def merge_lines(sides: Sides[bytes | None], *, keeps_both: bool) -> bytes | None:
    """As git would merge them, or `None` for a conflict. With `keeps_both`, a conflict takes both sides' lines."""
    with TemporaryDirectory() as folder, suppress(GitFailed):
        for name, content in sides._asdict().items():
            Path(folder, name).write_bytes(content or b"")
        run_git(Path(folder), "merge-file", *(["--union"] if keeps_both else []), "ours", "base", "theirs")
        return Path(folder, "ours").read_bytes()
    return None


def _lines(content: bytes | None) -> set[bytes]:
    return set((content or b"").splitlines())
