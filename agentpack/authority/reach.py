"""Which of a release's files count at the gate: those that agent tools are given, and those that these lead to."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from agentpack.authority.automatic import Automatic
from agentpack.authority.changes import urgency
from agentpack.authority.diff import Diff, compare
from agentpack.authority.file_types import file_type
from agentpack.authority.programs import looks_like_code
from agentpack.authority.release_files import ReleaseFiles
from agentpack.authority.snapshot import Snapshot, nothing_like
from agentpack.frameworks.mentions import folders_above, paths_in_prose, words_in


@dataclass(frozen=True)
class Exposure:
    """What agent tools are given of one release."""

    snapshot: Snapshot
    # Files and folders. An empty path is the whole release.
    paths: Collection[str]
    # The user picked skills, and wants nothing else of the package.
    is_selection: bool


@dataclass(frozen=True)
class _Reach:
    """`None` stands for the release as a whole."""

    # What a first install asks about.
    given: set[str | None]
    # What an upgrade asks about. The whole package is stored, so only a part that stays out is missing here.
    watched: set[str | None]
    # The files whose grants are in force. `given` leans to too much, so it cannot tell that one of these is new.
    in_force: set[str]


def compare_exposed(old: Exposure | None, new: Exposure) -> Diff:
    """What was given to a tool before is an upgrade. What is given for the first time is a first install."""
    now = _reach(new)
    if old is None:
        first = compare(nothing_like(new.snapshot), new.snapshot)
        return replace(first, changes=tuple(change for change in first.changes if change.path in now.given))
    was = _reach(old)
    watched = was.watched | now.watched
    upgrade = compare(old.snapshot, new.snapshot)
    changes = [change for change in upgrade.changes if change.path in watched]
    newly_given = (now.given - was.given) | (now.in_force - was.in_force)
    if newly_placed := newly_given & ReleaseFiles(old.snapshot).files.keys():
        first = compare(nothing_like(new.snapshot), new.snapshot)
        changes += [change for change in first.changes if change.path in newly_placed]
    return replace(upgrade, changes=tuple(sorted(changes, key=urgency)))


def _reach(exposure: Exposure) -> _Reach:
    side = ReleaseFiles(exposure.snapshot)
    everything: set[str | None] = {None, *side.files, *side.tree.links}
    starting = {grant.source for grant in side.granted.grants if grant.type not in ("request", "package")}
    if "" in exposure.paths and not exposure.is_selection:
        return _Reach(everything, everything, starting)
    placed = [file for path in exposure.paths for file in (path, *side.tree.under(path)) if file in side.files]
    reached = _reached(side, placed)
    # Automatic code is followed further than by names, as into the project that `uv run` starts.
    placed_grants = [grant for grant in side.granted.grants if grant.source in reached]
    if any(grant.type in ("hook", "mcp-server", "lsp-server", "monitor") for grant in placed_grants):
        automatic = Automatic(side, placed_grants)
        reached |= {path for path in side.files if path in automatic or automatic.may_steer(path)}

    other_skills = _unnamed_skills(side, reached)
    left_out = _reached(side, starting, skip=reached) | other_skills
    given: set[str | None] = set(reached) if exposure.is_selection else everything - left_out
    if any(looks_like_code(side, path) for path in reached):
        # Code can load a file without spelling its name.
        left_out &= starting
    return _Reach(given, everything - left_out, starting.intersection(placed))


def _unnamed_skills(side: ReleaseFiles, reached: set[str]) -> set[str]:
    """The files of the skills that stay out. One whose bare name is spoken of is not among them."""
    texts = (side.text(path) for path in reached if file_type(side, path) != "media")
    words = {word for text in texts for word in re.findall(r"[\w-]+", text.casefold())}
    skills = {path: side.skill_of(path) for path in side.files.keys() - reached}
    return {path for path, skill in skills.items() if skill and PurePosixPath(skill).name.casefold() not in words}


def _reached(side: ReleaseFiles, starts: Iterable[str], skip: Collection[str] = ()) -> set[str]:
    """It goes by names, and takes a folder's name for all that is in it."""
    found: set[str] = set()
    folders_seen: set[str] = set()
    started_by: dict[str, list[str]] = {}
    for grant in side.granted.grants:
        started_by.setdefault(grant.source, []).extend(grant.runs)
    pending = list(starts)
    while pending:
        path = pending.pop()
        if path in found or path in skip or path not in side.files:
            continue
        found.add(path)
        pending += [side.files[path].real_path, *started_by.get(path, ())]
        if file_type(side, path) == "media":
            continue
        text = side.text(path)
        words = paths_in_prose(text) if file_type(side, path) == "prose" else words_in(text)
        pending += side.mentions.files(words, folders_above(path))
        folders = side.mentions.prefixes(words, folders_above(path)) - folders_seen
        folders_seen |= folders
        pending += [other for folder in folders for other in side.mentions.starting_with(folder)]
    return found
