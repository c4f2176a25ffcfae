"""The block in a project's .gitignore that hides the store and each link from git."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from agentpack.core.about import STORE_PATH
from agentpack.core.errors import CheckFailed
from agentpack.core.paths import path_problem
from agentpack.frameworks.placement import Placement
from agentpack.frameworks.placing import link_folders
from agentpack.packages.places import Places

_SPECIAL = re.compile(r"[\\*?\[]| \Z")
_UNWRITABLE = re.compile(r"[\x00-\x1f\ud800-\udfff]")


def link_paths(placements: Sequence[Placement]) -> list[str]:
    return [link.path for placement in placements for link in placement.links]


def ignore_lines(places: Places, links: Iterable[str]) -> list[str]:
    """No line ends in a slash, so the same line hides one teammate's link and another's copy."""
    paths = {STORE_PATH, places.shown(places.store)}
    for link in links:
        real = places.of_link(link)
        if real is not None and not real.is_relative_to(places.store):
            # Git does not look through a linked folder, so it needs the real path.
            paths.update((link, places.shown(real)))
    return sorted(map(pattern_for, paths))


def may_be_ours(places: Places, lines: Iterable[str]) -> list[str]:
    """Those that hide something in a folder where links are made."""
    folders = tuple(f"{pattern_for(folder)}/" for folder in _spellings(places, link_folders(is_user=False)))
    return [line for line in lines if line.startswith(folders)]


def _spellings(places: Places, folders: Iterable[str]) -> set[str]:
    found = set(folders)
    for folder in folders:
        # Nothing of ours lies behind a link that leaves the project.
        with suppress(CheckFailed):
            found.add(places.shown(places.locate(folder)))
    return found


def path_in(line: str) -> str | None:
    """The one path that a line hides, if agentpack could have written it."""
    path = re.sub(r"\\(.)", r"\1", line).removeprefix("/")
    return path if pattern_for(path) == line and path_problem(path) is None else None


def pattern_for(path: str) -> str:
    escaped = _SPECIAL.sub(r"\\\g<0>", path)
    if not escaped.isprintable():
        escaped = _UNWRITABLE.sub("?", escaped)
    return f"/{escaped}"
