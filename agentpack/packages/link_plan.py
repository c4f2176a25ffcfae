"""Plans and makes the links, the copies that stand in for them, and the generated files."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from agentpack.bundle.contents import Contents
from agentpack.core.about import STORE_PATH
from agentpack.core.findings import Finding, error, warning
from agentpack.core.paths import from_disk, on_disk, path_problem
from agentpack.frameworks.placement import Generated, Link, Placement
from agentpack.installer.backups import Backups
from agentpack.installer.directory import Directory
from agentpack.installer.replacement import OUTGOING, Aside, is_link, is_real_folder, swapping_in
from agentpack.packages.links import (
    Catalogue,
    Originals,
    destination,
    digest_on_disk,
    expected_digest,
    is_exact,
    original_of,
    try_link,
    wants_copies,
    write_copy,
)
from agentpack.packages.places import Places, blocked, changed_meanwhile, clash, diverted, drifted, edited, folded
from agentpack.packages.receipt import Bounds, Receipt, is_beside_packages


class _Wanted(NamedTuple):
    package: str
    item: Link | Generated
    real: Path

    @property
    def goal(self) -> str | bytes:
        return self.item[1]

    @property
    def is_copy(self) -> bool:
        return isinstance(self.item, Link) and self.item.is_copy


@dataclass
class _Owned:
    """All that the receipt says of one real place."""

    path: str
    as_link: bool = False
    digests: set[str] = field(default_factory=set)


class _Found(NamedTuple):
    """What lies at a place: a link's text, or else a digest. Neither, if nothing does."""

    link: str | None = None
    digest: str | None = None


_NOTHING = _Found()


class _Removal(NamedTuple):
    path: str
    real: Path
    found: _Found


class _Creation(NamedTuple):
    wanted: _Wanted
    replaces: _Removal | None
    as_copy: bool


class LinkPlan:
    def __init__(
        self,
        places: Places,
        receipt: Receipt,
        placements: Sequence[Placement],
        contents: Mapping[str, Contents],
        *,
        force: bool,
        unloading: Collection[str],
    ) -> None:
        self.refusals: list[Finding] = []
        self.drift: list[Finding] = []
        self.notes: list[Finding] = []
        self._places = places
        self._force = force
        self._unloading = unloading
        self._wants_copies = wants_copies()
        self._catalogue = Catalogue(places.store, placements, contents)
        self._owned = _owned_places(places, receipt)
        self._owned_digests = {place.path: place.digests for place in self._owned.values()}
        self._wanted: dict[str, _Wanted] = {}
        self._removals: list[_Removal] = []
        self._creations: list[_Creation] = []
        self._copied: set[Path] = set()

        for wanted in self._located(placements):
            self._want(wanted)
        self._refuse_nesting()
        for real in sorted(self._owned.keys() - set(self.kept)):
            self._plan_removal(real)
        for wanted in self._wanted.values():
            self._plan_creation(wanted)

    @property
    def kept(self) -> list[Path]:
        return [wanted.real for wanted in self._wanted.values()]

    @property
    def folders(self) -> set[Path]:
        """Every folder in which this run or a killed one works."""
        return {real.parent for real in (*self._owned, *self.kept)}

    def claimed(self) -> Receipt:
        """Whether a link can be made shows only on trying, so each new one is claimed as a copy too."""
        created = [creation.wanted for creation in self._creations]
        paths = [wanted.item.path for wanted in created]
        copies = {wanted.item.path: self._digests(wanted) for wanted in created if isinstance(wanted.item, Link)}
        return self.owned() | Receipt(copies=copies, made_folders=self._places.missing_folders(paths))

    def owned(self) -> Receipt:
        links, copies, generated = set(), {}, {}
        for wanted in self._wanted.values():
            if isinstance(wanted.item, Generated):
                generated[wanted.item.path] = self._digests(wanted)
            elif wanted.real in self._copied:
                copies[wanted.item.path] = self._digests(wanted)
            else:
                links.add(wanted.item.path)
        return Receipt(links=frozenset(links), copies=copies, generated=generated)

    def apply(self, backups: Backups) -> None:
        for folder in sorted(filter(is_real_folder, self.folders)):
            with self._aside_in(folder, backups) as aside:
                aside.settle_leftovers(self._owned_digests)
        for removal in self._removals:
            self._take_away(removal, backups)
        # The store's own come first, because Windows needs to know whether a link's target is a folder.
        for creation in sorted(self._creations, key=lambda each: not is_beside_packages(each.wanted.item.path)):
            self._create(creation, backups)

    def _create(self, creation: _Creation, backups: Backups) -> None:
        item, real = creation.wanted.item, creation.wanted.real
        with swapping_in(real) as incoming:
            is_linked = False
            if isinstance(item, Link) and not creation.as_copy:
                is_linked = try_link(incoming, self._places.in_store(item.target))
            if not is_linked:
                write_copy(incoming, self._originals(item))
                self._copied.add(real)
            self._take_away(creation.replaces or _Removal(item.path, real, _NOTHING), backups)

    def _take_away(self, removal: _Removal, backups: Backups) -> None:
        found = _look_at(removal.real)
        if found == _NOTHING:
            return
        if found != removal.found:
            raise changed_meanwhile(removal.path)
        with self._aside_in(removal.real.parent, backups) as aside:
            aside.take(aside.folder, from_disk(removal.real.name), removal.path)

    @contextmanager
    def _aside_in(self, folder: Path, backups: Backups) -> Iterator[Aside]:
        """An item waits in its own folder, as that may be on another mount than the store."""

        def is_ours(name: str, path: str) -> bool:
            item = on_disk(folder, name)
            if is_link(item):
                return self._leads_into_store(item)
            return digest_on_disk(item) in self._owned_digests.get(path, ())

        with Directory.open(folder) as opened:
            yield Aside(opened, backups, is_ours, OUTGOING)

    def _located(self, placements: Sequence[Placement]) -> Iterator[_Wanted]:
        bounds = Bounds(is_user=self._places.scope.is_user)
        for placement in placements:
            items: list[Link | Generated] = [*placement.links, *placement.generated]
            for item in items:
                if not _is_allowed(item, bounds):
                    message = f'"{placement.package}" cannot be placed under this name'
                    self.refusals.append(error("path-unsafe", message, path=item.path, hint="tell its publisher"))
                    continue
                real = self._places.of_link(item.path)
                if real is None:
                    self.refusals.append(diverted(item.path))
                else:
                    yield _Wanted(placement.package, item, real)

    def _want(self, wanted: _Wanted) -> None:
        name = folded(str(wanted.real))
        first = self._wanted.setdefault(name, wanted)
        if (first.real, first.goal) == (wanted.real, wanted.goal):
            # A copy serves both tools, where only one of them takes a link.
            self._wanted[name] = max(first, wanted, key=lambda each: each.is_copy)
            return
        outer, inner = sorted((first, wanted), key=lambda each: str(each.goal))
        if outer.package == inner.package and outer.item.path != inner.item.path and _holds(outer, inner):
            # Two tools share a folder, and a plugin has the name of its own skill. The plugin includes the skill.
            self._wanted[name] = outer
            message = f'this is the same place as {outer.item.path}, which holds all of "{outer.package}"'
            hint = "a tool that does not search subfolders misses this skill; add the package with another --name"
            self.notes.append(warning("install-clash", message, path=inner.item.path, hint=hint))
        else:
            self._refuse_both(first, wanted)

    def _refuse_nesting(self) -> None:
        """A link below another would be made inside a package."""
        for wanted in self._wanted.values():
            for folder in wanted.real.parents:
                outer = self._wanted.get(folded(str(folder)))
                if outer is not None:
                    self._refuse_both(outer, wanted)

    def _refuse_both(self, first: _Wanted, second: _Wanted) -> None:
        message = f'"{second.package}" needs this place, and "{first.package}" needs it for {first.item.path}'
        self.refusals.append(clash(second.item.path, message))

    def _plan_removal(self, real: Path) -> None:
        path = self._owned[real].path
        if not self._places.is_taken(real):
            return
        removal = self._removal(path, real)
        if removal is None:
            self.notes.append(warning("files-kept", "this is no longer agentpack's link, so it stays", path=path))
            return
        self._removals.append(removal)
        self._record_change(path, real, "no package needs this any more")

    def _plan_creation(self, wanted: _Wanted) -> None:
        path, real = wanted.item.path, wanted.real
        leaving = {removal.real for removal in self._removals}
        present = [other for other in self._places.namesakes(real) if other not in leaving]
        is_there = self._places.is_taken(real)
        if is_there and self._is_in_place(wanted):
            return
        replaces = None
        if is_there:
            replaces = self._removal(path, real)
        if present and replaces is None:
            yours = self._places.shown(real if is_there else present[0])
            self.refusals.append(clash(path, f'"{wanted.package}" needs this place, which your own {yours} has'))
            return
        # A copy stays one, since whoever asked for it may not set the variable each time.
        was_copy = replaces is not None and replaces.found.digest is not None
        self._creations.append(_Creation(wanted, replaces, as_copy=self._wants_copies or wanted.is_copy or was_copy))
        state = "out of date" if is_there else "missing"
        self._record_change(path, real, f'this part of "{wanted.package}" is {state}')

    def _is_in_place(self, wanted: _Wanted) -> bool:
        item, real = wanted.item, wanted.real
        if is_link(real):
            takes_link = not (self._wants_copies or wanted.is_copy)
            return takes_link and isinstance(item, Link) and self._leads_to(real, item.target)
        is_ours = isinstance(item, Generated) or bool(real in self._owned and self._owned[real].digests)
        if is_ours and digest_on_disk(real) in self._digests(wanted) and is_exact(real, self._originals(item)):
            self._copied.add(real)
            return True
        return False

    def _leads_to(self, link: Path, target: str) -> bool:
        return destination(link, self._places.store) == self._places.in_store(target)

    def _leads_into_store(self, link: Path) -> bool:
        return self._places.store in destination(link, self._places.store).parents

    def _removal(self, path: str, real: Path) -> _Removal | None:
        """How to clear `real`, or `None` if what lies there is the user's."""
        owned = self._owned.get(real, _Owned(path))
        if is_link(real):
            wanted = self._wanted.get(folded(str(real)))
            is_wanted = wanted is not None and isinstance(wanted.goal, str) and self._leads_to(real, wanted.goal)
            if is_wanted or (owned.as_link and self._leads_into_store(real)):
                return _Removal(path, real, _look_at(real))
            return None
        if not owned.digests:
            return None
        found = _look_at(real)
        is_edited = found.digest not in owned.digests
        if is_edited and not (self._force or owned.path in self._unloading):
            self.refusals.append(edited(path, "this"))
        elif is_edited and not (real.is_file() or real.is_dir()):
            self.refusals.append(blocked(path, "it is neither a file nor a folder", "move it away"))
        return _Removal(owned.path, real, found)

    def _record_change(self, path: str, real: Path, message: str) -> None:
        self.drift.append(drifted(path, message))
        obstacle = self._places.obstacle(path, real)
        if obstacle is not None:
            self.refusals.append(obstacle)

    def _originals(self, item: Link | Generated) -> Originals:
        if isinstance(item, Generated):
            return {"": original_of(item)}
        return self._catalogue.at(item.target)

    def _digests(self, wanted: _Wanted) -> frozenset[str]:
        return frozenset({expected_digest(self._originals(wanted.item))})


def _is_allowed(item: Link | Generated, bounds: Bounds) -> bool:
    if isinstance(item, Generated):
        return is_beside_packages(item.path)
    is_in_store = item.target.startswith(f"{STORE_PATH}/") and path_problem(item.target) is None
    return is_in_store and bounds.allows_link(item.path)


def _holds(outer: _Wanted, inner: _Wanted) -> bool:
    """Whether `outer` links a whole package, or the folder beside the packages that wraps it, and `inner` a part."""
    if not isinstance(outer.goal, str) or not isinstance(inner.goal, str) or outer.real != inner.real:
        return False
    return inner.goal.startswith(f"{outer.goal}/") or is_beside_packages(outer.goal)


def _owned_places(places: Places, receipt: Receipt) -> dict[Path, _Owned]:
    owned: dict[Path, _Owned] = {}
    for path in sorted({*receipt.links, *receipt.copies, *receipt.generated}):
        real = places.of_link(path)
        if real is not None:
            place = owned.setdefault(real, _Owned(path))
            place.as_link |= path in receipt.links
            place.digests.update(receipt.copies.get(path, ()), receipt.generated.get(path, ()))
    return owned


def _look_at(real: Path) -> _Found:
    if is_link(real):
        return _Found(link=os.readlink(real))
    if os.path.lexists(real):
        return _Found(digest=digest_on_disk(real))
    return _NOTHING
