"""Tells what is ours where the receipt cannot: git brings settings files and never a receipt, and one can be lost."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from agentpack.bundle.contents import Contents
from agentpack.core import system
from agentpack.core.errors import disk_errors
from agentpack.frameworks.placement import Link, Placement
from agentpack.frameworks.placing import place
from agentpack.packages.copies import Catalogue, digest_on_disk, expected_digest
from agentpack.packages.editing import read_entry
from agentpack.packages.ignore_block import holds_only_our_lines
from agentpack.packages.links import destination, wants_copies
from agentpack.packages.lock import LockedPackage, read_committed_lock
from agentpack.packages.offers import offer_of, plugin_offers, site_of
from agentpack.packages.places import Places
from agentpack.packages.receipt import IGNORE_BLOCK, Bounds, Key, Receipt
from agentpack.packages.run import Run
from agentpack.packages.scope import Scope
from agentpack.packages.settings_plan import digest_of_value, read_settings
from agentpack.packages.swapping import is_link
from agentpack.trust.verification import Intact


def committed_releases(run: Run) -> Iterator[tuple[LockedPackage, Intact]]:
    """In a fresh clone whose lock was put back, the settings files still hold what the last commit's lock pins."""
    if run.receipt.packages or not run.lock:
        return
    for name, locked in read_committed_lock(run.options.scope).items():
        if locked != run.lock.get(name) and (release := run.preparer.earlier(locked)) is not None:
            yield locked, release


def adopt_release(run: Run, receipt: Receipt, locked: LockedPackage, release: Intact) -> Receipt:
    """`receipt`, also owning what is there exactly as this locked release places it."""
    scope = run.options.scope
    plugins = run.preparer.earlier_plugins(locked.name, release) if locked.skills is None else []
    offers = [offer_of(locked.name, release)._replace(skills=locked.skills), *plugin_offers(plugins)]
    placements = place([(offer, locked.tools) for offer in offers], site_of(scope))
    contents = {locked.name: release.contents} | {plugin.name: plugin.release.contents for plugin in plugins}
    return adopt_copies(scope, adopt(scope, receipt, placements), placements, contents)


@disk_errors()
def adopt_copies(
    scope: Scope, receipt: Receipt, placements: Sequence[Placement], contents: Mapping[str, Contents]
) -> Receipt:
    """`receipt`, also owning the copies that hold exactly what the placements' links would lead to.

    The user may keep the same skill, so this is done only where copies are made, and never for what git has.
    """
    if not (wants_copies() or system.IS_WINDOWS):
        return receipt
    places = Places(scope)
    catalogue = Catalogue(places.store, placements, contents)
    copies = {}
    for link, real in _located_links(places, placements):
        if link.path in receipt.copies or is_link(real) or not real.exists():
            continue
        digest = expected_digest(catalogue.at(link.target))
        if digest_on_disk(real) == digest and not _is_committed(real):
            copies[link.path] = frozenset({digest})
    return receipt | Receipt(copies=copies)


@disk_errors()
def adopt(scope: Scope, receipt: Receipt, placements: Sequence[Placement]) -> Receipt:
    """`receipt`, also owning those of the placements' links and entries that are there exactly as placed."""
    values = [(Key(item.file, item.key), item.value) for placement in placements for item in placement.settings]
    adopted = {}
    for key, value in values:
        digest = digest_of_value(value)
        if digest_of_value(_entry_at(scope, key)) == digest:
            adopted[key] = frozenset({digest})
    if not scope.is_user:
        block = _entry_at(scope, IGNORE_BLOCK)
        if block is not None and holds_only_our_lines(Places(scope), block):
            adopted[IGNORE_BLOCK] = frozenset({digest_of_value(block)})
    return receipt | Receipt(links=frozenset(_links_in_place(scope, placements)), settings=adopted)


def _links_in_place(scope: Scope, placements: Sequence[Placement]) -> Iterator[str]:
    places = Places(scope)
    for link, real in _located_links(places, placements):
        if is_link(real) and destination(real, places.store) == places.in_store(link.target):
            yield link.path


def _located_links(places: Places, placements: Sequence[Placement]) -> Iterator[tuple[Link, Path]]:
    bounds = Bounds(is_user=places.scope.is_user)
    for link in (link for placement in placements for link in placement.links):
        real = places.of_link(link.path) if bounds.allows_link(link.path) else None
        if real is not None:
            yield link, real


def _is_committed(path: Path) -> bool:
    from agentpack.builder.git import GitFailed, run_git

    try:
        run_git(path.parent, "cat-file", "-e", f"HEAD:./{path.name}")
    except GitFailed:
        return False
    return True


def _entry_at(scope: Scope, key: Key) -> object | None:
    return read_entry(key.file, read_settings(scope.locate(key.file)), key.parts)
