"""What is ours where the receipt cannot tell: git brings settings files and never a receipt, and one can be lost."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from agentpack.bundle.contents import Contents
from agentpack.core import system
from agentpack.core.about import STORE_PATH
from agentpack.core.digests import digest_of
from agentpack.core.errors import CheckFailed, disk_errors
from agentpack.core.findings import Finding, warning
from agentpack.core.git import GitFailed, run_git
from agentpack.core.jsondata import texts_in
from agentpack.core.paths import parents as folders_above
from agentpack.frameworks.placement import Link, Placement
from agentpack.frameworks.placers.draft import GENERATED
from agentpack.frameworks.placing import settings_places
from agentpack.installer.backups import Backups
from agentpack.installer.replacement import is_link
from agentpack.packages.editing import read_entries, read_entry
from agentpack.packages.editing.editor import digest_of_value, dotted, is_item
from agentpack.packages.entries import FORMAT_VERSION, Claim, Key, claims_of, digest_of_entry, is_format_version
from agentpack.packages.ignore_block import ignore_lines, link_paths, may_be_ours, path_in
from agentpack.packages.links import Catalogue, destination, digest_on_disk, expected_digest, wants_copies
from agentpack.packages.lock_history import is_committed
from agentpack.packages.places import Places
from agentpack.packages.receipt import IGNORE_BLOCK, Bounds, Footprint, Receipt
from agentpack.packages.scope import Scope
from agentpack.packages.settings_plan import read_settings

# A digest that no copied folder has, so that the copy counts as edited.
_NO_COPY = frozenset({digest_of(b"no copy")})
_GENERATED_FOR_A_TOOL = rf"{re.escape(GENERATED)}/[\w-]+"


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
def edited_items(scope: Scope, packages: Collection[str], known: Iterable[Key]) -> frozenset[Key]:
    """The items of lists that name these packages' generated files, and are not among the `known` ones.

    An item's key is its digest, so after an edit only that path tells whose it is.
    """
    bounds = Bounds(is_user=scope.is_user)
    # A link may give a file two names.
    unedited = {(scope.locate(key.file), key.parts) for key in known if is_item(key.parts)}
    return frozenset(
        key
        for key, value in entries_into_store(scope)
        if is_item(key.parts) and bounds.allows_entry(key) and (scope.locate(key.file), key.parts) not in unedited
        if any(_names_folder(_GENERATED_FOR_A_TOOL, package, value) for package in packages)
    )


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
    claims = (claim for claim in claims_of(placements) if claim.key.file not in skipped)
    receipt = adopt_entries(scope, receipt, [claim for claim in claims if _is_there(scope, claim)])
    adopted = {}
    if not scope.is_user:
        # Several packages share the block, so it is owned line by line.
        adopted[IGNORE_BLOCK] = frozenset(map(digest_of_value, ignore_lines(Places(scope), link_paths(placements))))
    return receipt | Receipt(links=frozenset(_links_in_place(scope, placements)), settings=adopted)


def adopt_entries(scope: Scope, receipt: Receipt, claims: Iterable[Claim]) -> Receipt:
    """Nothing says who made the keys, files and folders around a teammate's entry, so they go once they are empty."""
    for key, digest in claims:
        if key not in receipt.settings:
            receipt |= _surroundings(scope, key)
        receipt |= Receipt(settings={key: frozenset({digest})})
    return receipt


@disk_errors()
def adopt_ignored(scope: Scope, receipt: Receipt) -> Receipt:
    """`receipt`, also owning the links into the store that our block hides, and its lines for those or for nothing."""
    places, bounds = Places(scope), Bounds(is_user=scope.is_user)
    if not has_ignore_block(scope):
        return receipt
    lines = ignore_lines(places, [])
    links: set[str] = set()
    for line in may_be_ours(places, texts_in(_entry_at(scope, IGNORE_BLOCK))):
        path = path_in(line)
        real = None if path is None else places.of_link(path)
        if path is None or real is None:
            continue
        if is_link(real) and places.store in destination(real, places.store).parents:
            links.update(filter(bounds.allows_link, [path]))
        elif is_link(real) or real.exists():
            continue
        lines.append(line)
    claims = [Claim(IGNORE_BLOCK, digest_of_value(line)) for line in lines]
    folders = frozenset(folder for link in links - receipt.links for folder in folders_above(link))
    return adopt_entries(scope, receipt, claims) | Receipt(links=frozenset(links), made_folders=folders)


@disk_errors()
def announce_unproven(scope: Scope, entries: Mapping[Claim, str]) -> list[Finding]:
    """Only a lock says that these entries are their packages', and anybody may have written it.

    So each is named before it goes, and its file is saved unless git has the entry.
    """
    backups = Backups.inside(scope.store, hides_from_git=True)
    for file in sorted({claim.key.file for claim in entries if not is_committed(scope, claim)}):
        backups.save_copy(scope.locate(file), file)
    saved = {file: Places(scope).shown(folder / file) for file, folder in backups.saved}
    findings = []
    for (key, _), package in entries.items():
        message = f'{dotted(key.parts)} is taken out, because a lock lists it for "{package}"'
        hint = f"if it was your own, take it back from {saved.get(key.file, 'the last commit')}"
        findings.append(warning("entry-removed", message, path=key.file, hint=hint))
    return findings


def has_ignore_block(scope: Scope) -> bool:
    return not scope.is_user and digest_at(scope, IGNORE_BLOCK) is not None


def digest_at(scope: Scope, key: Key) -> str | None:
    """`None` if there is no such entry. A file that cannot be read is refused by the plan, if that needs it."""
    with suppress(CheckFailed, OSError):
        value = _entry_at(scope, key)
        return None if value is None else digest_of_entry(key.parts, value)
    return None


def _surroundings(scope: Scope, key: Key) -> Receipt:
    version = Key(key.file, FORMAT_VERSION)
    first_version = digest_of_value(1)
    has_version = is_format_version(version) and digest_at(scope, version) == first_version
    return Receipt(
        settings={version: frozenset({first_version})} if has_version else {},
        made_keys=frozenset(key.parents),
        made_files=frozenset(() if is_link(scope.root / key.file) else {key.file}),
        made_folders=frozenset(folders_above(key.file)),
    )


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


def _is_there(scope: Scope, claim: Claim) -> bool:
    return digest_of_entry(claim.key.parts, _entry_at(scope, claim.key)) == claim.digest


def _entry_at(scope: Scope, key: Key) -> object | None:
    return read_entry(key.file, read_settings(scope.locate(key.file)), key.parts)


def find_orphans(scope: Scope, placements: Sequence[Placement], held: Collection[str]) -> Iterator[Finding]:
    """Git can put the lock back and leave a later release's entry. Nothing proves it ours, so it is only named."""
    # A link may give a file two names.
    wanted = {(scope.locate(key.file), key.parts) for key in Footprint.of(placements).keys}
    for key, value in entries_into_store(scope):
        if (scope.locate(key.file), key.parts) not in wanted and not any(starts_from(name, value) for name in held):
            named = dotted(key.parts if is_item(key.parts) else key.parts[-1:])
            message = f"{named} starts something from the store, but no package asks for it"
            yield warning("install-drift", message, path=key.file, hint="delete it, unless it is your own")


def entries_into_store(scope: Scope) -> Iterator[tuple[Key, object]]:
    for key, value in _entries(scope, containing=STORE_PATH.encode()):
        if f"{STORE_PATH}/" in json.dumps(value, default=str):
            yield key, value


def present_entries(scope: Scope) -> set[Claim]:
    return {Claim(key, digest_of_entry(key.parts, value)) for key, value in _entries(scope)}


def _entries(scope: Scope, containing: bytes = b"") -> Iterator[tuple[Key, object]]:
    for file, parents in sorted(settings_places(is_user=scope.is_user).items()):
        # Another tool's file may be in any state.
        with suppress(CheckFailed, OSError):
            content = read_settings(scope.locate(file))
            if content is not None and containing in content:
                yield from entries_in(file, content, parents).items()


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
    """Whether an entry names this package's folder or its generated files, or those of one of its plugins."""
    return _names_folder(f"(?:{re.escape(STORE_PATH)}|{_GENERATED_FOR_A_TOOL})", package, value)


def _names_folder(parent_pattern: str, package: str, value: object) -> bool:
    folder = f"{parent_pattern}/{re.escape(package)}"
    return re.search(rf"{folder}(?![\w.-])", json.dumps(value, default=str)) is not None
