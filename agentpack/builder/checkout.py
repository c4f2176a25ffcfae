"""What git knows about a project: its index, its exclude files and its revision."""

import os
import re
import sys
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from agentpack.core import system
from agentpack.core.errors import CheckFailed
from agentpack.core.git import GitFailed, run_git, stream_records
from agentpack.core.jsondata import JsonObject
from agentpack.core.paths import parents


class Status(NamedTuple):
    revision: str
    # Paths from the repository's top that differ from that revision.
    changed: tuple[str, ...]


class History(NamedTuple):
    is_shallow: bool
    # Each folder, by its path from the repository's top -> the numbers of the commits that touch it.
    folders: dict[str, set[int]]
    # Each folder -> a commit's number -> the names of the files in it that the commit touches, between slashes.
    # A set for each file would take ten times the memory.
    names: dict[str, dict[int, str]]

    def touching(self, path: str) -> set[int]:
        """The numbers of the commits that touch a file or a folder."""
        folder, _, name = path.rpartition("/")
        as_file = {number for number, names in self.names.get(folder, {}).items() if f"/{name}/" in names}
        return as_file | self.folders.get(path, set())


@dataclass(frozen=True)
class Checkout:
    """The repository around `folder`. Paths in `modes` are relative to `folder`."""

    folder: Path
    top: Path
    modes: dict[str, str] = field(default_factory=dict)
    tracked_folders: frozenset[str] = frozenset()
    config: dict[str, str] = field(default_factory=dict)
    # Paths that `git status` does not look at: outside a sparse checkout, or assumed unchanged.
    unwatched: tuple[str, ...] = ()
    # Why git could not be asked, if so.
    problem: str | None = None
    # The checkout that this is a part of, whose answers it shares.
    whole: "Checkout | None" = None

    @property
    def prefix(self) -> str:
        """`folder` from the repository's top: empty, or ending in "/"."""
        return _as_git_spells(self.folder.relative_to(self.top))

    def part(self, folder: Path) -> "Checkout":
        """The same for a folder below, without asking git again."""
        start = _as_git_spells(folder.relative_to(self.folder))
        modes = {path.removeprefix(start): self.modes[path] for path in _starting_with(self.tracked, start)}
        unwatched = tuple(path.removeprefix(start) for path in self.unwatched if path.startswith(start))
        return Checkout(folder, self.top, modes, _folders_of(modes), self.config, unwatched, self.problem, self)

    @cached_property
    def tracked(self) -> list[str]:
        """Sorted, so that each of many parts finds its own without reading them all."""
        return sorted(self.modes)

    @cached_property
    def tracked_in_any_case(self) -> frozenset[str]:
        return frozenset(map(str.casefold, self.modes))

    @cached_property
    def status(self) -> Status | None:
        """`None` if git cannot say, or nothing has been committed yet."""
        if self.whole is not None:
            return self.whole.status
        return None if self.problem else _read_status(self.folder)

    @cached_property
    def history(self) -> History:
        return _read_history(self.folder) if self.whole is None else self.whole.history

    @cached_property
    def converted(self) -> frozenset[str]:
        """The files that are committed with LF, and that git gave CRLF only because this is Windows."""
        if self.problem or not system.IS_WINDOWS:
            return frozenset()
        try:
            return _read_converted(self)
        except GitFailed as failure:
            message = f"git could not say which line ends it has converted ({failure})"
            raise CheckFailed.of("git-unavailable", message, hint="mend what `git ls-files --eol` reports") from None

    def setting(self, name: str, default: bool) -> bool:
        value = self.config.get(name)
        return default if value is None else value.lower() not in ("false", "no", "off", "0")

    def exclude_files(self) -> list[Path]:
        """From the lowest precedence to the highest."""
        config_home = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
        personal = os.path.expanduser(self.config.get("core.excludesfile", f"{config_home}/git/ignore"))
        return [self.top / personal, (self.whole or self).local_excludes]

    @cached_property
    def local_excludes(self) -> Path:
        if self.problem or (self.top / ".git").is_dir():
            return self.top / ".git/info/exclude"
        return self.top / run_git(self.top, "rev-parse", "--git-path", "info/exclude").rstrip("\n")


def find_top(folder: Path) -> Path | None:
    return next((path for path in (folder, *folder.parents) if is_checkout_top(path)), None)


def find_outermost_top(folder: Path) -> Path | None:
    """From a submodule, that of the repository which holds it."""
    top = find_top(folder)
    outer = find_top(top.parent) if top and top != top.parent else None
    if outer is not None and (outer / ".gitmodules").is_file():
        return find_outermost_top(outer)
    return top


def find_checkout(folder: Path, known: Checkout | None = None) -> Checkout | None:
    """`known` is the checkout of a folder above, if there is one. A submodule is not a part of it."""
    top = find_top(folder)
    if top is None:
        return None
    if known is not None and known.top == top:
        return known.part(folder)
    modes, unwatched = {}, []
    try:
        for entry in stream_records(folder, "ls-files", "--stage", "-v", "-z"):
            path = entry.partition("\t")[2]
            modes[path] = sys.intern(entry[2:8])
            if entry[0] in "Ssh":
                unwatched.append(path)
        settings = run_git(folder, "config", "--list", "-z")
    except GitFailed as failure:
        return Checkout(folder, top, problem=str(failure))
    config = {}
    for setting in settings.split("\0"):
        name, _, value = setting.partition("\n")
        config[name] = value
    return Checkout(folder, top, modes, _folders_of(modes), config, tuple(unwatched))


def is_checkout_top(folder: Path) -> bool:
    return os.path.isfile(folder / ".git") or os.path.isfile(folder / ".git/HEAD")


def describe_source(checkout: Checkout | None, matters: Callable[[str], bool], *, with_path: bool) -> JsonObject | None:
    """The release record's `source`. A changed path is dirt only if it `matters` to the release."""
    if checkout is None or checkout.status is None:
        return None
    prefix = checkout.prefix
    changed = (path.removeprefix(prefix) for path in checkout.status.changed if path.startswith(prefix))
    source = {
        "revision": checkout.status.revision,
        "repository": _public_address(checkout.config.get("remote.origin.url", "")),
        "dirty": any(matters(path.removesuffix("/")) for path in (*changed, *checkout.unwatched)),
    }
    return source | {"path": prefix.removesuffix("/")} if prefix and with_path else source


def _as_git_spells(folder: Path) -> str:
    """As `run_git` gives it, though macOS may have stored the name decomposed."""
    return unicodedata.normalize("NFC", "".join(f"{step}/" for step in folder.parts))


def _read_converted(checkout: Checkout) -> frozenset[str]:
    converts_all = checkout.setting("core.autocrlf", False)
    converted = set()
    for record in stream_records(checkout.folder, "ls-files", "--eol", "-z"):
        about, _, path = record.partition("\t")
        in_index, on_disk, *attributes = about.replace("attr/", "").split()
        is_text = "-text" not in attributes and (converts_all or bool(attributes))
        # With "eol=crlf", every system's checkout has CRLF.
        if is_text and in_index == "i/lf" and on_disk in ("w/crlf", "w/mixed") and "eol=crlf" not in attributes:
            converted.add(path)
    return frozenset(converted)


def _starting_with(sorted_paths: list[str], folder: str) -> list[str]:
    """`folder` is empty or ends in "/", and "0" is the character after that."""
    if not folder:
        return sorted_paths
    return sorted_paths[bisect_left(sorted_paths, folder) : bisect_left(sorted_paths, f"{folder[:-1]}0")]


def _folders_of(paths: Iterable[str]) -> frozenset[str]:
    nearest = {path.rpartition("/")[0] for path in paths}
    return frozenset(nearest.union(*map(parents, nearest)))


def _read_status(folder: Path) -> Status | None:
    arguments = ("--porcelain=v2", "--branch", "--no-ahead-behind", "--no-renames", "--untracked-files=all", "-z")
    try:
        entries = run_git(folder, "status", *arguments, ".").split("\0")
    except GitFailed:
        return None
    revision = entries[0].removeprefix("# branch.oid ")
    if not re.fullmatch(r"[0-9a-f]{40,}", revision):
        return None
    fields_before_path = {"1": 8, "u": 10, "?": 1}
    changed = (
        entry.split(" ", fields_before_path[entry[0]])[-1] for entry in entries if entry[:1] in fields_before_path
    )
    return Status(revision, tuple(changed))


def _read_history(folder: Path) -> History:
    """Raises `GitFailed`. A merge touches only what it changes from all its parents, so no change counts twice."""
    if run_git(folder, "rev-parse", "--is-shallow-repository").strip() == "true":
        return History(True, {}, {})
    settings = ("-c", "diff.relative=false", "-c", "log.follow=false", "-c", "log.showSignature=false")
    listing = ("--format=%x01", "--name-only", "--no-renames", "--full-history", "--root", "-c", "-z")
    folders: dict[str, set[int]] = defaultdict(set)
    names: dict[str, dict[int, str]] = defaultdict(dict)
    touched_files = _touched_files(stream_records(folder, *settings, "log", *listing, "HEAD", "--", "."))
    for (number, parent), files in groupby(touched_files, itemgetter(0, 1)):
        earlier = names[parent].get(number, "/")
        names[parent][number] = earlier + "".join(f"{name}/" for _, _, name in files)
        for touched in (parent, *parents(parent), ""):
            folders[touched].add(number)
    return History(False, dict(folders), dict(names))


def _touched_files(log: Iterable[str]) -> Iterator[tuple[int, str, str]]:
    """A commit's number, a folder and a name. The character 1 starts a commit."""
    number = 0
    for record in log:
        number += record.count("\x01")
        folder, _, name = record.strip("\x01\n").rpartition("/")
        if name:
            yield number, folder, name


def _public_address(url: str) -> str | None:
    """Without credentials. A remote on this disk would put a local path in the release.

    Any other form is left out, such as a remote helper's `gcrypt::ADDRESS`, since any part of it could be a password.
    """
    host, path = r"[\w.-]{2,}|\[[0-9A-Fa-f:]+\]", r"[\w.~%+ /-]*"
    if found := re.fullmatch(rf"(https?|ssh|git)://(?:[^/]*@)?((?:{host})(?::[0-9]+)?(?:/{path})?)(?:[?#][^@]*)?", url):
        return f"{found[1]}://{found[2]}"
    found = re.fullmatch(rf"(?:[^/]*@)?({host}):(?!//)/?({path})", url)
    return f"ssh://{found[1]}/{found[2]}" if found and found[2] else None
