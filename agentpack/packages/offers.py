"""Which tools a package is for, and what each of them is offered."""

import os
from collections.abc import Iterable, Sequence

from agentpack.core.errors import UsageError
from agentpack.frameworks.native import NativeFiles
from agentpack.frameworks.placement import Offer, Placement, Site
from agentpack.frameworks.placing import TOOLS, place, tools_shown
from agentpack.packages.preparing import Prepared
from agentpack.packages.results import Package, Placed
from agentpack.packages.scope import Scope
from agentpack.packages.store import shown
from agentpack.packages.wanted import Wanted, WantedPackage
from agentpack.trust.verification import Intact


def site_of(scope: Scope) -> Site:
    return Site(str(scope.root) if scope.is_user else None, lambda path: os.path.lexists(scope.root / path))


def tools_for(package: WantedPackage, wanted: Wanted, scope: Scope) -> tuple[str, ...]:
    for stated in (package.tools, wanted.tools):
        if stated is not None:
            return stated
    tools = tools_shown(site_of(scope))
    if not tools:
        hint = f"pass --tool to `add`, or list tools under [install] in agentpack.toml; they are {', '.join(TOOLS)}"
        raise UsageError.of("usage", "nothing here shows which agent tools you use", hint=hint)
    return tools


def place_all(prepared: Iterable[Prepared], wanted: Wanted, scope: Scope) -> list[Placement]:
    offers: list[tuple[Offer, Sequence[str]]] = []
    for item in prepared:
        package = item.choice.package
        tools = tools_for(package, wanted, scope)
        offers.append((offer_of(package.name, item.release)._replace(skills=package.skills), tools))
        # Whoever picks skills wants nothing else of the package.
        for plugin in item.plugins if package.skills is None else ():
            activate = tuple(plugin.pin.activate or ())
            offers.append((offer_of(plugin.name, plugin.release)._replace(activate=activate), tools))
    return place(offers, site_of(scope))


def offer_of(name: str, release: Intact) -> Offer:
    return Offer(name, shown(name), NativeFiles(release.contents.tree), release.contents.manifest)


def as_package(prepared: Prepared, placements: Sequence[Placement]) -> Package:
    pinned = prepared.pinned
    own = [item for item in placements if item.package.partition("+")[0] == pinned.name]
    tools = tuple(dict.fromkeys(item.tool for item in own))
    placed = tuple(_merged(tool, [item for item in own if item.tool == tool]) for tool in tools)
    return Package(name=pinned.name, id=pinned.id, version=pinned.version, tools=tools, placements=placed)


def _merged(tool: str, placements: Sequence[Placement]) -> Placed:
    """A package with its plugins."""
    return Placed(
        tool=tool,
        placed=tuple(_said_of(item, text) for item in placements for text in item.placed),
        left_out=tuple(_said_of(item, text) for item in placements for text in item.left_out),
        secrets=tuple(sorted({name for item in placements for name in item.secrets})),
        notes=tuple(dict.fromkeys(note for item in placements for note in item.notes)),
    )


def _said_of(placement: Placement, text: str) -> str:
    plugin = placement.package.partition("+")[2]
    return f"{text} (plugin {plugin})" if plugin else text
