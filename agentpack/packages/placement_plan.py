"""Makes a scope's links and settings match the placements, and touches nothing that is not ours.

The receipt first claims the old and the new together. Whenever a run is killed after that, all that it left is ours,
and the next run can plan from there towards any wanted state.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import reduce
from operator import or_
from pathlib import Path

from agentpack.bundle.contents import Contents
from agentpack.core.about import RECEIPT_PATH, STATE_FOLDER, STORE_PATH
from agentpack.core.errors import disk_errors, raise_on_errors
from agentpack.core.findings import Finding, warning
from agentpack.core.jsondata import texts_in
from agentpack.core.paths import on_disk, parents
from agentpack.frameworks.placement import Placement
from agentpack.installer.backups import Backups
from agentpack.installer.replacement import remove_if_empty, sweep, write_file
from agentpack.packages.editing import read_entry
from agentpack.packages.entries import key_of, value_of
from agentpack.packages.ignore_block import ignore_lines, link_paths, may_be_ours
from agentpack.packages.link_plan import LinkPlan
from agentpack.packages.places import Places, drifted
from agentpack.packages.receipt import IGNORE_BLOCK, Footprint, Receipt, read_receipt, receipt_file
from agentpack.packages.scope import Scope
from agentpack.packages.settings_plan import SettingsFile, WantedEntry, plan_settings, read_settings

_NOTHING = Receipt()
_NOWHERE = Footprint()


class PlacementPlan:
    """A plan. With any `refusals`, it can be neither claimed nor applied."""

    def __init__(
        self,
        places: Places,
        receipt: Receipt,
        packages: Collection[str],
        links: LinkPlan,
        files: list[SettingsFile],
        kept: Receipt,
    ) -> None:
        self._places = places
        self._packages = tuple(sorted({*packages, *kept.packages}))
        self._kept = kept
        self._links = links
        self._files = files
        self._claimed = receipt | kept | Receipt(self._packages)
        self._claimed = reduce(or_, [links.claimed(), *(file.claimed() for file in files)], self._claimed)
        self._made_folders = {
            path: places.locate(path)
            for path in self._claimed.made_folders - kept.made_folders
            if not places.is_diverted(path)
        }

        refusals = [*links.refusals, *(finding for file in files for finding in file.refusals)]
        drift = [*links.drift, *(finding for file in files for finding in file.drift)]
        if not drift and self._final() != receipt | kept:
            drift.append(drifted(RECEIPT_PATH, "the receipt is out of date"))
        obstacle = places.obstacle(RECEIPT_PATH, receipt_file(places.scope))
        if drift and obstacle is not None:
            refusals.append(obstacle)
        self.refusals = tuple(dict.fromkeys(refusals))
        self.drift = tuple(drift)

    @disk_errors()
    def claim(self) -> None:
        """Write a receipt that owns the old and the new. This comes before any other change."""
        raise_on_errors(self.refusals)
        self._store_receipt(self._claimed)

    @disk_errors()
    def apply(self) -> list[Finding]:
        """Make the changes, once the store is up to date. Returns what the user should know."""
        self.claim()
        places = self._places
        for folder in {places.store, *self._links.folders, *(file.real.parent for file in self._files)}:
            sweep(folder)
        backups = Backups.inside(places.store, hides_from_git=True)
        self._links.apply(backups)
        for file in self._files:
            file.apply(backups)
        for folder in sorted(set(self._made_folders.values()) - self._needed_folders(), reverse=True):
            remove_if_empty(folder)
        if self._packages:
            self._store_receipt(self._final())
        else:
            self._remove_store()
        return [*dict.fromkeys(self._links.notes), *self._backup_notes(backups), *self._ignore_notes()]

    def _needed_folders(self) -> set[Path]:
        kept = [*self._links.kept, *(file.real for file in self._files if file.wanted)]
        return {folder for nearest in {real.parent for real in kept} for folder in (nearest, *nearest.parents)}

    def _final(self) -> Receipt:
        needed = self._needed_folders()
        folders = frozenset(path for path, real in self._made_folders.items() if real in needed)
        parts = [self._kept, self._links.owned(), *(file.owned() for file in self._files)]
        return reduce(or_, parts, Receipt(self._packages, made_folders=folders))

    def _store_receipt(self, receipt: Receipt) -> None:
        if receipt != read_receipt(self._places.scope):
            write_file(receipt_file(self._places.scope), receipt.to_bytes())

    def _remove_store(self) -> None:
        scope = self._places.scope
        receipt_file(scope).unlink(missing_ok=True)
        scope.folders_file.unlink(missing_ok=True)
        remove_if_empty(self._places.store / STATE_FOLDER)
        # By name and not by real place: a link there is the user's, and so is the folder that it leads to.
        for path in (STORE_PATH, *parents(STORE_PATH)):
            folder, _, name = path.rpartition("/")
            remove_if_empty(scope.locate(folder) / name)

    def _backup_notes(self, backups: Backups) -> Iterator[Finding]:
        for path, folder in backups.saved:
            message = f"your edited version was saved as {self._places.shown(on_disk(folder, path))}"
            yield warning("install-edited", message, path=path)

    def _ignore_notes(self) -> list[Finding]:
        scope = self._places.scope
        if scope.is_user or not self._packages or not (scope.root / IGNORE_BLOCK.file).is_symlink():
            return []
        message = "git does not read a .gitignore that is a link, so it sees the installed packages"
        return [warning("install-not-ignored", message, path=IGNORE_BLOCK.file, hint="replace the link with a file")]


@disk_errors()
def plan_placements(
    scope: Scope,
    receipt: Receipt,
    placements: Sequence[Placement],
    contents: Mapping[str, Contents],
    *,
    adopting: Collection[str],
    force: bool = False,
    kept: Receipt = _NOTHING,
    held: Sequence[Placement] | None = (),
    unloading: Footprint = _NOWHERE,
    skipped: Collection[str] = (),
) -> PlacementPlan:
    """Work out every change, and make none. The store need not hold the packages yet.

    Args:
        contents: Every wanted package by name, also those with no placement.
        adopting: The packages that the lock already pinned. An entry that equals what one of them wants was
            committed by a teammate, and becomes ours.
        force: Save and replace an edited entry or copy of ours, instead of refusing.
        kept: What is ours beside `receipt`, and is left exactly as it is.
        held: The placements of the packages that are left so, or `None` if they are not known.
        unloading: Where `force` holds in any case.
        skipped: Settings files that are not touched.
    """
    places = Places(scope)
    entries = []
    for placement in placements:
        # A release's own plugin is pinned through that release.
        may_adopt = placement.package in adopting or placement.package.partition("+")[0] in adopting
        for setting in placement.settings:
            entries.append(WantedEntry(placement.package, key_of(setting), value_of(setting), may_adopt))
    if (contents or kept.packages or held or held is None) and not scope.is_user:
        lines = ignore_lines(places, [*link_paths([*placements, *(held or ())]), *kept.links, *kept.copies])
        if held is None and IGNORE_BLOCK.file not in skipped:
            lines = sorted({*lines, *may_be_ours(places, _present_ignore_lines(places))})
        entries.append(WantedEntry("agentpack", IGNORE_BLOCK, lines, may_adopt=True))
    links = LinkPlan(places, receipt, placements, contents, force=force, unloading=unloading.paths)
    files = plan_settings(places, receipt, entries, force=force, unloading=unloading.keys, skipped=skipped)
    return PlacementPlan(places, receipt, contents, links, files, kept)


def _present_ignore_lines(places: Places) -> list[str]:
    content = read_settings(places.locate(IGNORE_BLOCK.file))
    return list(texts_in(read_entry(IGNORE_BLOCK.file, content, IGNORE_BLOCK.parts)))
