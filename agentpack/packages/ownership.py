"""What is ours where the receipt cannot tell: git brings settings files and never a receipt, and one can be lost."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from agentpack.bundle.contents import Contents
from agentpack.core import system
from agentpack.core.about import STORE_PATH
from agentpack.core.digests import digest_of
from agentpack.core.errors import CheckFailed, disk_errors
from agentpack.core.findings import Finding, warning
from agentpack.core.git import GitFailed, run_git
from agentpack.frameworks.placement import Link, Placement
from agentpack.frameworks.placing import settings_places
from agentpack.installer.replacement import is_link
from agentpack.packages.editing import read_entries, read_entry
from agentpack.packages.editing.editor import digest_of_value, dotted, is_item
from agentpack.packages.entries import Key, claims_of, digest_of_entry
from agentpack.packages.ignore_block import ignore_lines, link_paths
from agentpack.packages.links import Catalogue, destination, digest_on_disk, expected_digest, wants_copies
from agentpack.packages.places import Places
from agentpack.packages.receipt import IGNORE_BLOCK, Bounds, Footprint, Receipt
from agentpack.packages.scope import Scope
from agentpack.packages.settings_plan import read_settings

# A digest that no copied folder has, so that the copy counts as edited.
_NO_COPY = frozenset({digest_of(b"no copy")})


@disk_errors()
def adopt_revoked(
    scope: Scope, receipt: Receipt, name: str, placements: Sequence[Placement], is_recorded: bool
) -> Receipt:
    """`receipt`, also owning what a revoked package placed and somebody then edited. That goes to a backup.

    Unless the package `is_recorded`, whatever has the name of one of its entries or copies counts as that.
    """
    bounds = Bounds(is_user=scope.is_user)
    keys = [key for key, value in entries_into_store(scope) if starts_from(name, value) and bounds.allows_entry(key)]
    copies = []
    if not is_recorded:
        keys += Footprint.of(placements).keys
        copies = [link.path for link, real in _possible_copies(Places(scope), placements) if not _is_committed(real)]
    return receipt | Receipt(settings=dict.fromkeys(keys, frozenset()), copies=dict.fromkeys(copies, _NO_COPY))


@disk_errors()
def adopt_copies(
    scope: Scope, receipt: Receipt, placements: Sequence[Placement], contents: Mapping[str, Contents]
) -> Receipt:
    """`receipt`, also owning the copies that hold exactly what the placements' links would lead to.

    The user may keep the same skill, so this is done only where copies are made, and never for what git has.
    """
    places = Places(scope)
    catalogue = Catalogue(places.store, placements, contents)
    copies = {}
    for link, real in _possible_copies(places, placements):
        if link.path in receipt.copies:
            continue
        digest = expected_digest(catalogue.at(link.target))
        if digest_on_disk(real) == digest and not _is_committed(real):
            copies[link.path] = frozenset({digest})
    return receipt | Receipt(copies=copies)


@disk_errors()
def adopt(scope: Scope, receipt: Receipt, placements: Sequence[Placement], skipped: Collection[str] = ()) -> Receipt:
    """`receipt`, also owning those of the placements' links and entries that are there exactly as placed."""
    adopted = {}
    for key, digest in claims_of(placements):
        if key.file not in skipped and digest_of_entry(key.parts, _entry_at(scope, key)) == digest:
            adopted[key] = frozenset({digest})
    if not scope.is_user:
        # Several packages share the block, so it is owned line by line.
        adopted[IGNORE_BLOCK] = frozenset(map(digest_of_value, ignore_lines(Places(scope), link_paths(placements))))
    return receipt | Receipt(links=frozenset(_links_in_place(scope, placements)), settings=adopted)


def _possible_copies(places: Places, placements: Sequence[Placement]) -> Iterator[tuple[Link, Path]]:
    makes_copies = wants_copies() or system.IS_WINDOWS
    for link, real in _located_links(places, placements):
        if (makes_copies or link.is_copy) and real.exists() and not is_link(real):
            yield link, real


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

    try:
        run_git(path.parent, "cat-file", "-e", f"HEAD:./{path.name}")
    except GitFailed:
        return False
    return True


def _entry_at(scope: Scope, key: Key) -> object | None:
    return read_entry(key.file, read_settings(scope.locate(key.file)), key.parts)


def find_orphans(scope: Scope, placements: Sequence[Placement], held: Collection[str]) -> Iterator[Finding]:
    """Git can put the lock back and leave a later release's entry. Nothing proves it ours, so it is only named."""
    wanted = Footprint.of(placements).keys
    for key, value in entries_into_store(scope):
        if key not in wanted and not any(starts_from(name, value) for name in held):
            message = f"{dotted(key.parts if is_item(key.parts) else key.parts[-1:])} starts something from the store, but no package asks for it"
            yield warning("install-drift", message, path=key.file, hint="delete it, unless it is your own")


def entries_into_store(scope: Scope) -> Iterator[tuple[Key, object]]:
    for file, parents in sorted(settings_places(is_user=scope.is_user).items()):
        # Another tool's file may be in any state.
        with suppress(CheckFailed, OSError):
            content = read_settings(scope.locate(file))
            if content is None or STORE_PATH.encode() not in content:
                continue
            for key, value in entries_in(file, content, parents).items():
                if f"{STORE_PATH}/" in json.dumps(value, default=str):
                    yield key, value


def entries_in(file: str, content: bytes | None, parents: Collection[tuple[str, ...]]) -> dict[Key, object]:
    """Everybody's entries under `parents`. A list counts by its items."""
    entries: dict[tuple[str, ...], object] = {}
    for parent in [()] if file.endswith(".md") else sorted(parents):
        for parts, value in read_entries(file, content, parent).items():
            if isinstance(value, list) and not is_item(parts):
                entries |= read_entries(file, content, parts)
            elif not any(other[: len(parts)] == parts for other in parents):
                entries[parts] = value
    return {Key(file, parts): value for parts, value in entries.items()}


def starts_from(package: str, value: object) -> bool:
    """Whether an entry names this package's folder, or that of one of its plugins."""
    folder = re.escape(f"{STORE_PATH}/{package}")
    return re.search(rf"{folder}(?![\w.-])", json.dumps(value, default=str)) is not None
