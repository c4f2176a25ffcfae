"""Which of a release's files count at the gate: those that agent tools are given, and those that these lead to."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from agentpack.authority.automatic import Automatic
from agentpack.authority.changes import urgency
from agentpack.authority.diff import Diff, compare
from agentpack.authority.file_types import file_type
from agentpack.authority.nothing import nothing_like
from agentpack.authority.side import Side
from agentpack.authority.snapshot import Snapshot
from agentpack.frameworks.mentions import folders_above, paths_in_prose, words_in


@dataclass(frozen=True)
class Exposure:
    """What agent tools are given of one release."""

    snapshot: Snapshot
    # Files and folders. An empty path is the whole release.
    paths: Collection[str]
    # The user picked skills, and wants nothing else of the package.
    is_selection: bool


def compare_exposed(old: Exposure | None, new: Exposure) -> Diff:
    """What was given to a tool before is an upgrade. What is given for the first time is a first install."""
    now = _counted(new)
    if old is None:
        first = compare(nothing_like(new.snapshot), new.snapshot)
        return replace(first, changes=tuple(change for change in first.changes if change.path in now))
    was = _counted(old)
    counted = was | now
    upgrade = compare(old.snapshot, new.snapshot)
    changes = [change for change in upgrade.changes if change.path in counted]
    if newly_placed := (now - was) & Side(old.snapshot).files.keys():
        first = compare(nothing_like(new.snapshot), new.snapshot)
        changes += [change for change in first.changes if change.path in newly_placed]
    return replace(upgrade, changes=tuple(sorted(changes, key=urgency)))


def _counted(exposure: Exposure) -> set[str | None]:
    """`None` stands for the release as a whole."""
    side = Side(exposure.snapshot)
    everything: set[str | None] = {None, *side.files, *side.tree.links}
    if "" in exposure.paths and not exposure.is_selection:
        return everything
    given = [file for path in exposure.paths for file in (path, *side.tree.under(path)) if file in side.files]
    reached = _reached(side, given)
    # Automatic code is followed further than by names, as into the project that `uv run` starts.
    placed_grants = [grant for grant in side.granted.grants if grant.source in reached]
    if any(grant.type in ("hook", "mcp-server", "lsp-server", "monitor") for grant in placed_grants):
        automatic = Automatic(side, placed_grants)
        reached |= {path for path in side.files if path in automatic or automatic.may_steer(path)}
    if exposure.is_selection:
        return set(reached)
    # The package lies in the project, where a model may open any file. But a hook that stays out starts nothing.
    starting = (grant.source for grant in side.granted.grants if grant.type not in ("request", "package"))
    left_out = _reached(side, starting, skip=reached)
    return everything - left_out


def _reached(side: Side, starts: Iterable[str], skip: Collection[str] = ()) -> set[str]:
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
