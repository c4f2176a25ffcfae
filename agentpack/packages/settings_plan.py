"""Plans and writes our entries in settings files that other people also edit."""

import os
from collections.abc import Collection, Iterable
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from agentpack.core import limits
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import Finding, error
from agentpack.core.jsondata import as_object, dotted, texts_in
from agentpack.core.reading import read_limited
from agentpack.installer.backups import Backups
from agentpack.installer.replacement import write_file
from agentpack.packages.editing import is_blank, move_lines_out, read_entry, remove_entry, set_entry
from agentpack.packages.editing.editor import digest_of_value, is_item
from agentpack.packages.entries import FORMAT_VERSION, Key, digest_of_entry, is_format_version
from agentpack.packages.ignore_block import ignore_lines
from agentpack.packages.places import Places, blocked, changed_meanwhile, clash, diverted, drifted, edited, folded
from agentpack.packages.receipt import IGNORE_BLOCK, Bounds, Receipt

_Parts = tuple[str, ...]


class WantedEntry(NamedTuple):
    package: str
    key: Key
    value: object
    # A teammate may have committed this very entry.
    may_adopt: bool

    @property
    def digest(self) -> str:
        return digest_of_entry(self.key.parts, self.value)


class SettingsFile:
    """One real file, which links may give several names."""

    def __init__(self, places: Places, file: str, *, force: bool, unloading: Collection[Key]) -> None:
        self.file = file
        self.real = places.locate(file)
        self.refusals: list[Finding] = []
        self.drift: list[Finding] = []
        self.wanted: dict[_Parts, WantedEntry] = {}
        self._places = places
        self._force = force
        self._unloading = {key.parts for key in unloading if places.locate(key.file) == self.real}
        # Of agentpack's block in .gitignore: the lines that the receipt accounts for.
        self._our_lines: set[str] = set()
        self._read_entry = lru_cache(maxsize=8)(partial(read_entry, file))
        self._owned: dict[_Parts, frozenset[str]] = {}
        self._made_keys: set[_Parts] = set()
        self._is_made = False
        self._made_folders: frozenset[str] = frozenset()
        # The entries to set or remove, each with the digest that it had when that was decided.
        self._changes: dict[_Parts, str | None] = {}
        self._has_edits = False

    def own(self, receipt: Receipt, file: str) -> None:
        """Take in what the receipt says under one of this file's names."""
        for key, digests in receipt.settings.items():
            if key.file == file:
                self._owned[key.parts] = self._owned.get(key.parts, frozenset()) | digests
        self._made_keys.update(key.parts for key in receipt.made_keys if key.file == file)
        self._is_made |= file in receipt.made_files
        if file == IGNORE_BLOCK.file:
            self._our_lines.update(ignore_lines(self._places, [*receipt.links, *receipt.copies]))

    def want(self, entry: WantedEntry) -> None:
        parts = entry.key.parts
        first = next((other for other in self.wanted.values() if _are_namesakes(other.key.parts, parts)), entry)
        if first.key.parts == parts and digest_of_value(first.value) == digest_of_value(entry.value):
            self.wanted[parts] = first._replace(may_adopt=first.may_adopt or entry.may_adopt)
            return
        theirs = f'"{first.package}" needs {_spelled(first.key.parts)} in {first.key.file}'
        self.refusals.append(clash(entry.key.file, f'"{entry.package}" needs {_spelled(parts)}, and {theirs}'))

    def plan(self) -> None:
        if self._places.is_diverted(self.file):
            self.refusals.append(diverted(self.file))
            return
        try:
            content = read_settings(self.real)
            for parts in sorted(self._owned.keys() - self.wanted.keys()):
                self._plan_removal(content, parts)
            for entry in list(self.wanted.values()):
                self._plan_entry(content, entry)
            if self._edited(content) != content:
                self._plan_write(content)
        except CheckFailed as failure:
            self.refusals.extend(failure.findings)
        except PermissionError:
            self.refusals.append(blocked(self.file, "you may not read it", "check its permissions"))

    def owned(self) -> Receipt:
        keys = [entry.key for entry in self.wanted.values()]
        above = {Key(key.file, parent) for key in keys for parent in _parents(key.parts)}
        return Receipt(
            settings={entry.key: frozenset({entry.digest}) for entry in self.wanted.values()},
            made_files=frozenset(key.file for key in keys if self._is_made),
            made_keys=frozenset(key for key in above if key.parts in self._made_keys),
        )

    def claimed(self) -> Receipt:
        return self.owned() | Receipt(made_folders=self._made_folders)

    def apply(self, backups: Backups) -> None:
        if not self.drift:
            return
        if self._has_edits:
            backups.save_copy(self.real, self.file)
        # A tool that is running may have written its settings since the plan was made.
        content = read_settings(self.real)
        for parts, planned in self._changes.items():
            if self._digest_at(content, parts) not in (planned, None):
                raise changed_meanwhile(self.file)
        result = self._edited(content)
        if result is None:
            self.real.unlink(missing_ok=True)
        elif result != content:
            # A tool may later keep its logins in the user's own settings.
            write_file(self.real, result, is_private=self._places.scope.is_user)

    def _plan_removal(self, content: bytes | None, parts: _Parts) -> None:
        found = self._digest_at(content, parts)
        if found is not None and not is_format_version(Key(self.file, parts)):
            self._check_unedited(content, parts)
            self._changes[parts] = found
            self.drift.append(drifted(self.file, f"no package needs {self._named(parts)} any more"))

    def _plan_entry(self, content: bytes | None, entry: WantedEntry) -> None:
        parts = entry.key.parts
        found = self._digest_at(content, parts)
        is_ours = parts in self._owned or entry.key == IGNORE_BLOCK
        if found == entry.digest and (is_ours or entry.may_adopt):
            return
        if found is not None and is_format_version(entry.key):
            del self.wanted[parts]
            return
        if found is None:
            self._refuse_namesakes(content, entry)
            self._made_keys.update(parent for parent in _parents(parts) if not self._has(content, parent))
        elif is_ours:
            self._check_unedited(content, parts)
        else:
            self._refuse_clash(entry, parts)
            return
        self._changes[parts] = found
        state = "missing" if found is None else "out of date"
        self.drift.append(drifted(self.file, f"{self._named(parts)} is {state}"))

    def _plan_write(self, content: bytes | None) -> None:
        if not self.drift:
            self.drift.append(drifted(self.file, "an empty part that agentpack made is left in this file"))
        obstacle = self._places.obstacle(self.file, self.real)
        if obstacle is not None:
            self.refusals.append(obstacle)
        elif content is None:
            self._is_made = True
            self._made_folders = self._places.missing_folders([self.file])
        elif not os.access(self.real, os.W_OK):
            self.refusals.append(blocked(self.file, "it is read-only", "check its permissions"))

    def _check_unedited(self, content: bytes | None, parts: _Parts) -> None:
        value = self._read(content, parts)
        if digest_of_entry(parts, value) in self._owned.get(parts, ()):
            return
        if Key(self.file, parts) == IGNORE_BLOCK:
            return  # The user's lines are moved out of it.
        self._has_edits = True
        if not self._force and parts not in self._unloading:
            self.refusals.append(edited(self.file, self._named(parts)))

    def _refuse_namesakes(self, content: bytes | None, entry: WantedEntry) -> None:
        parent = entry.key.parts[:-1]
        if not parent:
            return
        for name in as_object(self._read(content, parent)):
            other = (*parent, str(name))
            if _are_namesakes(other, entry.key.parts) and other not in self._changes:
                self._refuse_clash(entry, other)

    def _refuse_clash(self, entry: WantedEntry, yours: _Parts) -> None:
        own = "copy of it" if is_item(yours) else dotted(yours)
        message = f'"{entry.package}" needs {_spelled(entry.key.parts)}, and your own {own} is there'
        self.refusals.append(clash(self.file, message))

    def _edited(self, content: bytes | None) -> bytes | None:
        """The file as it should be, or `None` if there should be none."""
        if content is not None and self.file == IGNORE_BLOCK.file and self._changes:
            content = move_lines_out(self.file, content, IGNORE_BLOCK.parts, self._users_lines(content))
        for parts in self._changes:
            if parts in self.wanted:
                content = set_entry(self.file, content, parts, self.wanted[parts].value)
            elif content is not None:
                content = remove_entry(self.file, content, parts)
        if content is None:
            return None
        for parts in sorted(self._made_keys, reverse=True):
            if self._read(content, parts) in ({}, []):
                content = remove_entry(self.file, content, parts)
        if FORMAT_VERSION in self._owned and not self.wanted:
            rest = remove_entry(self.file, content, FORMAT_VERSION)
            content = rest if is_blank(self.file, rest) else content
        if self._is_made and not self.wanted and is_blank(self.file, content):
            return None
        return content

    def _users_lines(self, content: bytes) -> set[str]:
        """Those in agentpack's block that no package accounts for."""
        block = self._read(content, IGNORE_BLOCK.parts)
        digests = self._owned.get(IGNORE_BLOCK.parts, frozenset())
        if digest_of_value(block) in digests:
            return set()
        ours = self._our_lines.union(*(texts_in(entry.value) for entry in self.wanted.values()))
        return {
            line
            for line in texts_in(block)
            if line.strip() and line not in ours and digest_of_value(line) not in digests
        }

    def _read(self, content: bytes | None, parts: _Parts) -> object | None:
        """As `read_entry`, but a parent's entries cost one parse together."""
        parent = parts[:-1]
        if parent and not is_item(parts):
            siblings = self._read_entry(content, parent)
            # A null entry is left for `read_entry` to refuse.
            if isinstance(siblings, dict) and (parts[-1], None) not in siblings.items():
                return siblings.get(parts[-1])
        return self._read_entry(content, parts)

    def _has(self, content: bytes | None, parts: _Parts) -> bool:
        return self._read(content, parts) is not None

    def _digest_at(self, content: bytes | None, parts: _Parts) -> str | None:
        value = self._read(content, parts)
        if value is None:
            return None
        return digest_of_entry(parts, value)

    def _named(self, parts: _Parts) -> str:
        if Key(self.file, parts) == IGNORE_BLOCK:
            return "agentpack's block"
        return _spelled(parts)


def plan_settings(
    places: Places,
    receipt: Receipt,
    entries: Collection[WantedEntry],
    *,
    force: bool,
    unloading: Collection[Key],
    skipped: Collection[str],
) -> list[SettingsFile]:
    names = {entry.key.file for entry in entries} | receipt.made_files
    names |= {key.file for key in (*receipt.settings, *receipt.made_keys)}
    files: dict[Path, SettingsFile] = {}
    for name in sorted(names.difference(skipped)):
        file = files.setdefault(places.locate(name), SettingsFile(places, name, force=force, unloading=unloading))
        file.own(receipt, name)
    bounds = Bounds(is_user=places.scope.is_user)
    for entry in entries:
        if entry.key.file in skipped:
            continue
        file = files[places.locate(entry.key.file)]
        if bounds.allows_entry(entry.key):
            file.want(entry)
        else:
            message = f'"{entry.package}" cannot be placed as {dotted(entry.key.parts)}'
            file.refusals.append(error("path-unsafe", message, path=entry.key.file, hint="tell its publisher"))
    for file in files.values():
        file.plan()
    return list(files.values())


def read_settings(real: Path) -> bytes | None:
    try:
        return read_limited(real, limits.SETTINGS_BYTES)
    except (FileNotFoundError, NotADirectoryError):
        return None


def _spelled(parts: _Parts) -> str:
    return f"an item of {dotted(parts[:-1])}" if is_item(parts) else dotted(parts)


def _parents(parts: _Parts) -> Iterable[_Parts]:
    return (parts[:depth] for depth in range(1, len(parts)))


def _are_namesakes(first: _Parts, second: _Parts) -> bool:
    return first[:-1] == second[:-1] and folded(first[-1]) == folded(second[-1])
