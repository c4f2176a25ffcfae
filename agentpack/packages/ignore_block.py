"""The block in a project's .gitignore that hides the store and each link from git."""

from collections.abc import Iterable, Sequence

from agentpack.core.about import STORE_PATH
from agentpack.core.errors import CheckFailed
from agentpack.core.jsondata import texts_in
from agentpack.core.patterns import regex
from agentpack.frameworks.placement import Placement
from agentpack.frameworks.placing import link_folders
from agentpack.packages.places import Places

_SPECIAL = regex(r"[\\*?\[]| \Z")
_UNWRITABLE = regex(r"[\x00-\x1f\ud800-\udfff]")


def ignore_lines(places: Places, placements: Sequence[Placement]) -> list[str]:
    """No line ends in a slash, so the same line hides one teammate's link and another's copy."""
    paths = {STORE_PATH, places.shown(places.store)}
    for placement in placements:
        for link in placement.links:
            real = places.of_link(link.path)
            if real is not None and not real.is_relative_to(places.store):
                # Git does not look through a linked folder, so it needs the real path.
                paths.update((link.path, places.shown(real)))
    return sorted(map(_pattern, paths))


def holds_only_our_lines(places: Places, block: object) -> bool:
    """A block arrives through git from any teammate, so it is known by what it hides and not by a digest."""
    folders = tuple(f"{_pattern(folder)}/" for folder in _spellings(places, link_folders(is_user=False)))
    stores = set(map(_pattern, _spellings(places, [STORE_PATH])))
    return all(not line.strip() or line in stores or line.startswith(folders) for line in texts_in(block))


def _spellings(places: Places, folders: Iterable[str]) -> set[str]:
    found = set(folders)
    for folder in folders:
        try:
            found.add(places.shown(places.locate(folder)))
        except CheckFailed:
            # Nothing of ours lies behind a link that leaves the project.
            continue
    return found


def _pattern(path: str) -> str:
    escaped = _SPECIAL.sub(r"\\\g<0>", path)
    if not escaped.isprintable():
        escaped = _UNWRITABLE.sub("?", escaped)
    return f"/{escaped}"
