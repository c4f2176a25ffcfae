"""Works out what each agent tool needs in order to load packages from the store. It reads only, and writes nothing."""

from collections.abc import Mapping, Sequence

from agentpack.core.errors import UsageError
from agentpack.frameworks.framework import Placer
from agentpack.frameworks.grant_search import find_grants
from agentpack.frameworks.placement import Offer, Placement, Site
from agentpack.frameworks.placers.draft import Draft
from agentpack.frameworks.placers.selection import select_parts
from agentpack.frameworks.table import FRAMEWORKS

_BY_PRECEDENCE = sorted(FRAMEWORKS, key=lambda framework: (framework.precedence, framework.name))
_LAYOUTS = [framework.layout for framework in _BY_PRECEDENCE]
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
        drafts += [Draft(parts, tool, site) for tool in dict.fromkeys(tools)]
    for tool in dict.fromkeys(draft.tool for draft in drafts):
        _placer(tool).place([draft for draft in drafts if draft.tool == tool])
    for draft in drafts:
        moved_by = _placer(draft.tool).moved_by
        if site.home is not None and moved_by is not None and (note := moved_by.note(site.home)):
            draft.notes.append(note)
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


def relocating_variables() -> list[str]:
    """Those that make a tool look for the user's settings somewhere else."""
    return [moved_by.variable for tool in TOOLS if (moved_by := _placer(tool).moved_by)]


def _placer(tool: str) -> Placer:
    if tool not in _PLACERS:
        hint = f"choose from {', '.join(TOOLS)}"
        raise UsageError.of("tool-unknown", f'agentpack cannot install into "{tool}"', hint=hint)
    return _PLACERS[tool]
