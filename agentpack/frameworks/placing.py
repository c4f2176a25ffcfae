"""Works out what each agent tool needs in order to load packages from the store. It reads only, and writes nothing."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence

from agentpack.core.errors import UsageError
from agentpack.core.findings import Finding
from agentpack.frameworks.framework import Placer
from agentpack.frameworks.grant_search import find_grants
from agentpack.frameworks.placement import Offer, Placement, Site
from agentpack.frameworks.placers.draft import Draft
from agentpack.frameworks.placers.part_search import select_parts
from agentpack.frameworks.placers.selection import SHARED_SKILLS
from agentpack.frameworks.surroundings import Surroundings, namesake_entries, namesake_folders
from agentpack.frameworks.table import FRAMEWORKS

_BY_PRECEDENCE = sorted(FRAMEWORKS, key=lambda framework: (framework.precedence, framework.name))
_LAYOUTS = {framework.name: framework.layout for framework in _BY_PRECEDENCE}
_PLACERS = {framework.name: framework.placer for framework in _BY_PRECEDENCE if framework.placer is not None}
TOOLS: tuple[str, ...] = tuple(_PLACERS)


def tools_shown(site: Site) -> tuple[str, ...]:
    """The tools whose own files or folders are there."""
    is_user = site.home is not None
    return tuple(tool for tool in TOOLS if any(map(site.exists, _placer(tool).at(is_user=is_user).signs)))


def place(offers: Sequence[tuple[Offer, Sequence[str]]], site: Site) -> list[Placement]:
    """One placement for each offer in each of its tools. Raises `CheckFailed` for a skill that a package lacks."""
    drafts = []
    for offer, tools in offers:
        parts = select_parts(offer, offer.granted or find_grants(offer.files), _LAYOUTS)
        siblings = [Draft(parts, tool, site) for tool in dict.fromkeys(tools)]
        for draft in siblings:
            draft.siblings = siblings
        drafts += siblings
    used = dict.fromkeys(draft.tool for draft in drafts)
    for tool in sorted(used, key=lambda tool: (_placer(tool).reads_others, TOOLS.index(tool))):
        peers = [draft for draft in drafts if draft.tool == tool]
        for draft in peers:
            draft.peers = peers
        _placer(tool).place(peers)
    return [draft.finished() for draft in drafts]


def link_folders(*, is_user: bool) -> frozenset[str]:
    """Every folder outside the store in or beneath which a link may lie."""
    return frozenset(folder for tool in TOOLS for folder in _placer(tool).at(is_user=is_user).link_folders)


def settings_places(*, is_user: bool) -> Mapping[str, frozenset[tuple[str, ...]]]:
    """Each file in which a setting may lie, and the keys under which it may."""
    return {
        file: frozenset((parent,) for parent in parents)
        for tool in TOOLS
        for file, parents in _placer(tool).at(is_user=is_user).settings.items()
    }


def project_signs() -> list[str]:
    """The tools' own files and folders. What is placed may depend on which of them are there."""
    return [sign for tool in TOOLS for sign in _placer(tool).project.signs]


def relocating_variables() -> list[str]:
    """Those that make a tool look for the user's settings somewhere else."""
    return list(dict.fromkeys(moved_by.variable for tool in TOOLS for moved_by in _placer(tool).moved_by))


def relocations(site: Site) -> Mapping[str, str]:
    """Each usual path that a variable has moved, with the absolute path of the folder or file that stands for it."""
    found: dict[str, str] = {}
    for variable, paths in (moved_by for tool in TOOLS for moved_by in _placer(tool).moved_by):
        if site.home is not None and (folder := site.moved.get(variable)):
            found |= {usual: os.path.abspath(os.path.join(folder, below)) for usual, below in paths.items()}
    return {usual: real for usual, real in found.items() if real != os.path.abspath(f"{site.home}/{usual}")}


def warnings_for(placements: Sequence[Placement], site: Site, read: Callable[[str], bytes | None]) -> Iterator[Finding]:
    """What will be hidden by the user's own set, or will not load. `read` takes an absolute path."""
    home = site.home or os.path.expanduser("~")
    moved = site.moved if site.home else os.environ
    around = Surroundings(site, home, relocations(Site(home, site.exists, moved)), read)
    # Tools that share a link would each report it.
    yield from dict.fromkeys(finding for placement in placements for finding in _warnings(placement, around))


def _warnings(placement: Placement, around: Surroundings) -> Iterator[Finding]:
    placer = _placer(placement.tool)
    if around.site.home is None:
        yield from namesake_folders(placement, around, SHARED_SKILLS)
        for file, key in placer.user_servers:
            yield from namesake_entries(placement, around, file, key)
    yield from placer.warnings(placement, around)


def _placer(tool: str) -> Placer:
    if tool not in _PLACERS:
        hint = f"choose from {', '.join(TOOLS)}"
        raise UsageError.of("tool-unknown", f'agentpack cannot install into "{tool}"', hint=hint)
    return _PLACERS[tool]
