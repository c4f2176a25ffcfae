"""The other tool's copies: which are proven to be unedited, and how those make room for a package."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from agentpack.bundle.contents import Contents
from agentpack.bundle.folder import is_cache
from agentpack.core.about import STATE_FOLDER
from agentpack.core.digests import digest_of
from agentpack.core.documents import read_document
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import Finding, warning
from agentpack.core.reading import open_regular
from agentpack.frameworks.placement import Link
from agentpack.frameworks.placing import link_folders
from agentpack.frameworks.skills import typed_text
from agentpack.installer.replacement import is_link, is_real_folder, remove_if_empty
from agentpack.packages.links import Catalogue, digest_on_disk
from agentpack.packages.outcomes import Outcome, Ready
from agentpack.packages.placements import place_all
from agentpack.packages.places import Places
from agentpack.packages.receipt import Bounds
from agentpack.packages.results import Installation
from agentpack.packages.scope import Scope
from agentpack.packages.takeover.listings import Listed, folder_name

_SKILL_FILE = "SKILL.md"
# `skills` leaves these out of a copy.
_NOT_COPIED = {"metadata.json", "__pycache__", "__pypackages__"}
# `skills` hashes files in Unicode's collation order, which has these before the letters.
_COLLATION = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$0123456789"

# By path in the copy. A copy of one file has only the path "".
_Files = Mapping[str, bytes]


@dataclass(frozen=True)
class Copy:
    # In the project.
    path: str
    real: Path
    # The name of its folder, if it is a skill.
    skill: str | None
    # The name of that skill's folder in the package, which `skills` does not keep.
    upstream_name: str | None
    is_unedited: bool
    # What lay there when it was judged.
    fingerprint: str


def find_copies(package: Listed, upstream: Contents, scope: Scope) -> list[Copy]:
    """Only where agentpack itself could place something, whatever the other tool's files claim."""
    places, bounds = Places(scope), Bounds(is_user=scope.is_user)
    skill_folders = sorted(folder for folder in link_folders(is_user=scope.is_user) if folder.endswith("/skills"))
    originals = dict(_skills_in(upstream))
    names = set(map(folder_name, package.skills)) or {folder.rpartition("/")[2] for folder in originals} - {""}
    wanted: dict[str, str | None] = {}
    for path in filter(bounds.allows_link, package.file_hashes):
        folder = next((folder for folder in skill_folders if path.startswith(f"{folder}/")), None)
        if folder is None:
            wanted[path] = None
        else:
            names.add(path.removeprefix(f"{folder}/").partition("/")[0])
    wanted |= {f"{folder}/{name}": name for folder in skill_folders for name in sorted(names)}

    renamed = {_declared_name(upstream, folder): folder.rpartition("/")[2] for folder in originals if folder}
    copies: dict[Path, Copy] = {}
    for path, skill in wanted.items():
        real = places.of_link(path) if bounds.allows_link(path) else None
        if real is None or not os.path.lexists(real) or Path(os.path.realpath(real)).is_relative_to(places.store):
            continue
        fingerprint = _fingerprint(real)
        is_unedited = not is_link(real) and _is_unedited(path, real, package, originals.values())
        copies.setdefault(real, Copy(path, real, skill, renamed.get(real.name, skill), is_unedited, fingerprint))
    return [_as_its_target(copy, copies) if is_link(copy.real) else copy for copy in copies.values()]


def _as_its_target(link: Copy, copies: Mapping[Path, Copy]) -> Copy:
    """A link to anything but a copy of the same skill is the user's own."""
    target = copies.get(Path(os.path.realpath(link.real)))
    return replace(link, is_unedited=target is not None and target.skill == link.skill and target.is_unedited)


def _skills_in(upstream: Contents) -> Iterator[tuple[str, dict[str, str]]]:
    """Each skill's folder, and the digests of its files."""
    tree = upstream.tree
    for file in tree.paths:
        folder, _, name = file.rpartition("/")
        if name == _SKILL_FILE:
            start = len(file) - len(name)
            yield folder, {path[start:]: upstream.lock.digest_of(tree, path) for path in tree.under(folder)}


def _declared_name(upstream: Contents, folder: str) -> str:
    path = f"{folder}/{_SKILL_FILE}"
    with suppress(CheckFailed):
        return folder_name(typed_text(read_document(path, upstream.tree.read(path)), "name") or "")
    return ""


def _is_unedited(path: str, real: Path, package: Listed, originals: Collection[Mapping[str, str]]) -> bool:
    try:
        files = dict(_read(real, ""))
    except (CheckFailed, OSError):
        return False
    return (
        package.folder_hashes.get(real.name) == _skills_hash(files)
        or _matches_file_hashes(path, files, package.file_hashes)
        or any(_matches_upstream(files, original) for original in originals)
    )


def _read(real: Path, path: str) -> Iterator[tuple[str, bytes]]:
    """Neither tool puts a link inside a copy."""
    if is_link(real):
        raise CheckFailed()
    if is_real_folder(real):
        for item in real.iterdir():
            yield from _read(item, f"{path}/{item.name}".removeprefix("/"))
    elif not is_cache(path):
        with open_regular(real) as file:
            yield path, file.read()


def _skills_hash(files: _Files) -> str:
    digest = hashlib.sha256()
    for path in sorted(files, key=_collation_key):
        digest.update(os.fsencode(path) + files[path])
    return digest.hexdigest()


def _collation_key(path: str) -> tuple[list[int], str]:
    """Exact for ASCII. A wrong order can only fail to prove a copy unedited."""
    weights = [_COLLATION.index(letter) if letter in _COLLATION else ord(letter) for letter in path.lower()]
    return weights, path.swapcase()


def _matches_file_hashes(path: str, files: _Files, hashes: Mapping[str, str]) -> bool:
    recorded = {name[len(path) + 1 :]: digest for name, digest in hashes.items() if f"{name}/".startswith(f"{path}/")}
    return bool(recorded) and _has_digests(files, recorded)


def _matches_upstream(files: _Files, original: Mapping[str, str]) -> bool:
    copied = {
        name: digest for name, digest in original.items() if name in files or _NOT_COPIED.isdisjoint(name.split("/"))
    }
    return _has_digests(files, copied)


def _has_digests(files: _Files, digests: Mapping[str, str]) -> bool:
    """Git may have checked a copy out with other line ends."""
    if files.keys() != digests.keys():
        return False
    return all(
        digests[name] in (digest_of(content), digest_of(content.replace(b"\r\n", b"\n")))
        for name, content in files.items()
    )


def _fingerprint(real: Path) -> str:
    return os.readlink(real) if is_link(real) else digest_on_disk(real)


@dataclass(frozen=True)
class Replacement:
    """Unedited copies, by the name of the package that is to take their place."""

    scope: Scope
    copies: Mapping[str, Sequence[Copy]]

    def install(self, gated: Mapping[str, Outcome], apply: Callable[[], Installation]) -> Installation:
        """The copies wait in the store while `apply` runs, and go back unless their package is then in place."""
        leaving = {copy: name for name, item in gated.items() for copy in self._superseded(name, item)}
        if not leaving:
            return apply()
        folder = Path(tempfile.mkdtemp(prefix="replaced-", dir=self.scope.store / STATE_FOLDER))
        waiting = {copy: folder / f"{number}-{copy.real.name}" for number, copy in enumerate(leaving)}
        installed: set[str] = set()
        notes: list[Finding] = []
        try:
            for copy, aside in waiting.items():
                shutil.move(copy.real, aside)
            result = apply()
            installed = {name for name, state in result.outcomes.items() if state == "ready"}
        finally:
            for copy, aside in waiting.items():
                notes += _settle(copy, aside, is_replaced=leaving[copy] in installed)
            remove_if_empty(folder)
            remove_if_empty(folder.parent)
        return replace(result, findings=(*result.findings, *notes))

    def _superseded(self, name: str, outcome: Outcome) -> Iterator[Copy]:
        """Those whose very skill or file the package brings to the same folder."""
        if name not in self.copies or not isinstance(outcome, Ready):
            return
        places = Places(self.scope)
        placements = place_all([outcome.candidate], self.scope, {}, [])
        catalogue = Catalogue(places.store, placements, {name: outcome.candidate.release.contents})

        def supersedes(link: Link, copy: Copy) -> bool:
            real = places.of_link(link.path)
            if real is None or real.parent != copy.real.parent:
                return False
            if real.name in (copy.real.name, copy.upstream_name):
                return True
            inside = f"/{copy.upstream_name}/{_SKILL_FILE}"
            return copy.skill is not None and any(path.endswith(inside) for path in catalogue.at(link.target))

        links = [link for placement in placements for link in placement.links]
        for copy in self.copies[name]:
            with suppress(FileNotFoundError):
                if any(supersedes(link, copy) for link in links) and _fingerprint(copy.real) == copy.fingerprint:
                    yield copy


def _settle(copy: Copy, aside: Path, *, is_replaced: bool) -> Iterator[Finding]:
    if not os.path.lexists(aside):
        return
    if not is_replaced and not os.path.lexists(copy.real):
        shutil.move(aside, copy.real)
    elif _fingerprint(aside) != copy.fingerprint:
        yield warning("install-edited", f"your edited version was saved as {aside}", path=copy.path)
    elif is_real_folder(aside):
        shutil.rmtree(aside)
    else:
        aside.unlink()
