"""Which tools a package is for, and what each of them is offered."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from agentpack.authority.snapshot import Snapshot
from agentpack.core import limits
from agentpack.core.errors import CheckFailed, UsageError
from agentpack.core.findings import Finding, error
from agentpack.core.reading import read_limited
from agentpack.frameworks.native import NativeFiles
from agentpack.frameworks.placement import Generated, Offer, Placement, Site
from agentpack.frameworks.placing import TOOLS, place, tools_shown, warnings_for
from agentpack.installer.store import Store, shown
from agentpack.packages.lock import LockedPackage
from agentpack.packages.pins import RegistryPin
from agentpack.packages.plugins import Plugin
from agentpack.packages.releases import Candidate
from agentpack.packages.results import Package, Part, Placed
from agentpack.packages.scope import Scope
from agentpack.packages.wanted import Wanted, WantedPackage
from agentpack.sources.opening import approver_names
from agentpack.trust.verification import Intact

# The project's own .gitignore changes with the branch, and the store stays behind until the next install.
_HIDES_STORE = Generated(shown(".gitignore"), b"/*\n")


def site_of(scope: Scope) -> Site:
    home = str(scope.root) if scope.is_user else None
    return Site(home, lambda path: os.path.lexists(scope.path_of(path)), scope.moved)


def check_loading(placements: Sequence[Placement], scope: Scope) -> list[Finding]:
    """A warning for whatever will hide these from their tools."""
    return list(warnings_for(placements, site_of(scope), _read_if_there))


def _read_if_there(path: str) -> bytes | None:
    try:
        return read_limited(Path(path), limits.RECORD_BYTES)
    except (OSError, CheckFailed):
        return None


def tools_for(
    package: WantedPackage, wanted: Wanted, scope: Scope, locked: LockedPackage | None = None
) -> tuple[str, ...]:
    for stated in (package.tools, wanted.tools, locked.tools if locked else None):
        if stated:
            return stated
    tools = tools_shown(site_of(scope))
    if not tools:
        hint = f"pass --tool to `add`, or list tools under [install] in agentpack.toml; they are {', '.join(TOOLS)}"
        raise UsageError.of("usage", "nothing here shows which agent tools you use", hint=hint)
    return tools


def place_all(
    candidates: Iterable[Candidate],
    scope: Scope,
    reviewed: Mapping[str, Snapshot],
    held: Sequence[tuple[Offer, Sequence[str]]],
) -> list[Placement]:
    """`reviewed` has what the gate has read already, by package. `held` are offers that stay, with their tools."""
    offers = list(held)
    for item in candidates:
        package = item.choice.package
        tools = item.pinned.tools
        own = [offer_of(package.name, item.release, reviewed.get(package.name))._replace(skills=package.skills)]
        # Whoever picks skills wants nothing else of the package.
        if package.skills is None:
            own += plugin_offers(item.plugins)
        offers += [(offer._replace(has_v1_lock=item.keeps_v1_lock), tools) for offer in own]
    placements = place(offers, site_of(scope))
    return [item._replace(generated=(*item.generated, _HIDES_STORE)) for item in placements]


def plugin_offers(plugins: Iterable[Plugin]) -> list[Offer]:
    return [offer_of(item.name, item.release)._replace(activate=tuple(item.pin.activate or ())) for item in plugins]


def check_anything_placed(name: str, placements: Sequence[Placement]) -> Iterator[Finding]:
    if not any(item.placed for item in placements):
        reasons = "".join(f"; {text}" for text in dict.fromkeys(text for item in placements for text in item.left_out))
        tools = ", ".join(dict.fromkeys(item.tool for item in placements))
        hint = "choose another tool with --tool; `agentpack inspect` shows what the package holds"
        yield error("nothing-placed", f"no part of it can be placed in {tools}{reasons}", path=name, hint=hint)


def check_twins(packages: Iterable[tuple[LockedPackage, str]]) -> Iterator[Finding]:
    """Each comes with its id. Under two names, one plugin would load twice and run each hook twice."""
    holders: dict[tuple[str, str], str] = {}
    for pinned, app_id in packages:
        if pinned.skills is not None or not app_id:
            continue
        others = {holders.setdefault((app_id, tool), pinned.name) for tool in pinned.tools} - {pinned.name}
        for other in sorted(others):
            message = f"{other} and {pinned.name} are both {app_id}, in the same tool"
            yield error("install-clash", message, hint="keep one of them, or pick skills with --skill")


def offer_of(name: str, release: Intact, reviewed: Snapshot | None = None) -> Offer:
    manifest = release.contents.manifest
    if reviewed is not None and reviewed.inventory is not None:
        return Offer(name, shown(name), reviewed.inventory.files, manifest, granted=reviewed.granted)
    return Offer(name, shown(name), NativeFiles(release.contents.tree), manifest)


def locked_package(locked: LockedPackage, store: Store) -> Package:
    pin = locked.pin
    package = Package(name=locked.name, id="", version=locked.version, type=pin.type, tools=locked.tools)
    if isinstance(pin, RegistryPin):
        return replace(package, id=pin.id, source=locked.source)
    facts = store.facts_of(locked.name)
    app_id = "" if facts is None else facts.application.id
    return replace(package, id=app_id, source=pin.origin.location, commit=pin.origin.commit)


def as_package(candidate: Candidate, placements: Sequence[Placement], store: Store) -> Package:
    pinned = candidate.pinned
    placed = placed_of(pinned.name, placements)
    return replace(
        locked_package(pinned, store),
        id=candidate.app_id,
        tools=tuple(item.tool for item in placed),
        approved_by=approver_names(candidate.release),
        placements=placed,
    )


def placed_of(name: str, placements: Sequence[Placement]) -> tuple[Placed, ...]:
    own = [item for item in placements if item.package.partition("+")[0] == name]
    tools = dict.fromkeys(item.tool for item in own)
    return tuple(_merged(tool, [item for item in own if item.tool == tool]) for tool in tools)


def _merged(tool: str, placements: Sequence[Placement]) -> Placed:
    """A package with its plugins."""
    return Placed(
        tool=tool,
        placed=tuple(_said_of(item, text) for item in placements for text in item.placed),
        left_out=tuple(_said_of(item, text) for item in placements for text in item.left_out),
        parts=tuple(
            Part(kind=part.kind, name=_said_of(item, part.name), placed=part.is_placed, reason=part.reason)
            for item in placements
            for part in item.parts
        ),
        omissions=tuple(_said_of(item, text) for item in placements for text in item.omissions),
        secrets=tuple(sorted({name for item in placements for name in item.secrets})),
        notes=tuple(dict.fromkeys(note for item in placements for note in item.notes)),
    )


def _said_of(placement: Placement, text: str) -> str:
    plugin = placement.package.partition("+")[2]
    return f"{text} (plugin {plugin})" if plugin else text
