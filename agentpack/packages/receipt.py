"""The receipt: what agentpack owns in a scope. It is a stored format, and a cloned project may bring a forged one."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from agentpack.core import limits
from agentpack.core.about import RECEIPT_PATH, STATE_FOLDER, STORE_PATH, TEMP_PREFIX
from agentpack.core.digests import is_digest
from agentpack.core.errors import CheckFailed, disk_errors
from agentpack.core.jsondata import JsonObject, parse_object, pretty
from agentpack.core.paths import parents, path_problem
from agentpack.core.reading import read_limited
from agentpack.frameworks.placement import Placement
from agentpack.frameworks.placing import link_folders, settings_places
from agentpack.packages.editing.editor import is_item
from agentpack.packages.entries import Key, is_format_version, key_of
from agentpack.packages.scope import Scope

RECEIPT_VERSION = 1
_RECEIPT_NAME = RECEIPT_PATH.rpartition("/")[2]
_NAME = r"[a-z0-9]+(?:[._-]+[a-z0-9]+)*"
_STORED_NAME = re.compile(rf"{_NAME}(?:\+[^/:]+)?")
_Owned = TypeVar("_Owned")


IGNORE_BLOCK = Key(".gitignore", ("agentpack",))


class Receipt(NamedTuple):
    """Paths start at the scope's root. A thing has several digests while a run is changing it."""

    # The store's folders that are ours.
    packages: tuple[str, ...] = ()
    links: frozenset[str] = frozenset()
    copies: Mapping[str, frozenset[str]] = {}
    generated: Mapping[str, frozenset[str]] = {}
    settings: Mapping[Key, frozenset[str]] = {}
    # These were not there before, and go again once they are empty.
    made_folders: frozenset[str] = frozenset()
    made_files: frozenset[str] = frozenset()
    made_keys: frozenset[Key] = frozenset()

    def __or__(self, other: "Receipt") -> "Receipt":
        return Receipt(
            packages=tuple(sorted({*self.packages, *other.packages})),
            links=self.links | other.links,
            copies=_merged(self.copies, other.copies),
            generated=_merged(self.generated, other.generated),
            settings=_merged(self.settings, other.settings),
            made_folders=self.made_folders | other.made_folders,
            made_files=self.made_files | other.made_files,
            made_keys=self.made_keys | other.made_keys,
        )

    def to_bytes(self) -> bytes:
        settings = [_key_json(key) | {"digests": sorted(self.settings[key])} for key in sorted(self.settings)]
        return pretty(
            {
                "version": RECEIPT_VERSION,
                "packages": sorted(self.packages),
                "links": sorted(self.links),
                "copies": _digests_json(self.copies),
                "generated": _digests_json(self.generated),
                "settings": settings,
                "madeFolders": sorted(self.made_folders),
                "madeFiles": sorted(self.made_files),
                "madeKeys": [_key_json(key) for key in sorted(self.made_keys)],
            }
        )


class Bounds:
    """What a receipt may name: only places where agentpack could have put something."""

    def __init__(self, *, is_user: bool) -> None:
        self.link_folders = link_folders(is_user=is_user)
        self._settings = dict(settings_places(is_user=is_user))
        if not is_user:
            self._settings[IGNORE_BLOCK.file] = frozenset({()})

    def allows_link(self, path: str) -> bool:
        is_for_a_tool = not self.link_folders.isdisjoint(parents(path))
        return is_beside_packages(path) or (is_for_a_tool and _is_plain(path))

    def allows_folder(self, path: str) -> bool:
        if path in self.link_folders or self.allows_link(path):
            return True
        return any(path in parents(place) for place in (*self.link_folders, *self._settings))

    def allows_file(self, file: str) -> bool:
        return file in self._settings

    def allows_entry(self, key: Key) -> bool:
        if key.file == IGNORE_BLOCK.file and key != IGNORE_BLOCK:
            return False
        if not all(part.isprintable() for part in key.parts):
            return False
        if is_format_version(key) or (key.file.endswith(".md") and len(key.parts) == 1):
            return self.allows_file(key.file)
        if is_item(key.parts) and len(key.parts) > 1 and self.allows_parent(Key(key.file, key.parts[:-1])):
            return True
        return bool(key.parts) and key.parts[:-1] in self._settings.get(key.file, ())

    def allows_parent(self, key: Key) -> bool:
        depth = len(key.parts)
        places = self._settings.get(key.file, ())
        # Any entry may be a list that holds items of ours.
        return depth > 0 and (key.parts[:-1] in places or any(place[:depth] == key.parts for place in places))


def is_beside_packages(path: str) -> bool:
    """Whether `path` is under one of the store's dot-names, other than those of the receipt and the work folder."""
    if not path.startswith(f"{STORE_PATH}/.") or not _is_plain(path):
        return False
    name = path.removeprefix(f"{STORE_PATH}/").partition("/")[0]
    return name.casefold() not in (_RECEIPT_NAME, STATE_FOLDER)


def package_of(folder: str) -> str:
    """A plugin's folder in the store is named after the package that pins it."""
    return folder.partition("+")[0]


def receipt_file(scope: Scope) -> Path:
    return scope.store / _RECEIPT_NAME


@disk_errors()
def read_receipt(scope: Scope) -> Receipt:
    """The scope's receipt, or an empty one."""
    file = receipt_file(scope)
    if file.is_symlink():
        raise _invalid("it is a link")
    try:
        content = read_limited(file, limits.RECORD_BYTES)
    except (FileNotFoundError, NotADirectoryError):
        return Receipt()
    return parse_receipt(content, Bounds(is_user=scope.is_user))


def parse_receipt(content: bytes, bounds: Bounds) -> Receipt:
    try:
        data = parse_object(content)
    except ValueError as cause:
        raise _invalid(f"it is not valid JSON ({cause})") from None
    version = data.get("version")
    if type(version) is not int or version < RECEIPT_VERSION:
        raise _invalid('it needs a "version"')
    if version > RECEIPT_VERSION:
        message = f"it has version {version}; this agentpack reads {RECEIPT_VERSION}"
        raise CheckFailed.of("format-unsupported", message, path=RECEIPT_PATH, hint="upgrade agentpack")
    entries = _member(data, "settings", list)
    return Receipt(
        packages=tuple(sorted(_names(_member(data, "packages", list), _is_stored_name))),
        links=_names(_member(data, "links", list), bounds.allows_link),
        copies=_digests_by_path(_member(data, "copies", dict), bounds.allows_link),
        generated=_digests_by_path(_member(data, "generated", dict), is_beside_packages),
        settings={_key(item, bounds.allows_entry): _digests(item.get("digests")) for item in entries},
        made_folders=_names(_member(data, "madeFolders", list), bounds.allows_folder),
        made_files=_names(_member(data, "madeFiles", list), bounds.allows_file),
        made_keys=frozenset(_key(item, bounds.allows_parent) for item in _member(data, "madeKeys", list)),
    )


def _merged(
    first: Mapping[_Owned, frozenset[str]], second: Mapping[_Owned, frozenset[str]]
) -> dict[_Owned, frozenset[str]]:
    return {name: first.get(name, frozenset()) | second.get(name, frozenset()) for name in (*first, *second)}


def _key_json(key: Key) -> JsonObject:
    return {"file": key.file, "key": list(key.parts)}


def _digests_json(digests: Mapping[str, frozenset[str]]) -> JsonObject:
    return {path: sorted(digests[path]) for path in sorted(digests)}


def _is_plain(path: str) -> bool:
    return path_problem(path) is None and f"/{TEMP_PREFIX}" not in path


def _is_stored_name(name: str) -> bool:
    return _STORED_NAME.fullmatch(name) is not None and _is_plain(f"{STORE_PATH}/{name}")


def _member(data: JsonObject, name: str, kind: type) -> Any:
    if not isinstance(data.get(name), kind):
        raise _invalid(f'"{name}" is missing, or has the wrong type')
    return data[name]


def _names(names: Iterable[Any], is_allowed: Callable[[str], bool]) -> frozenset[str]:
    for name in names:
        if not isinstance(name, str) or not is_allowed(name):
            raise _invalid(f"it names {name!r:.200}, where agentpack puts nothing")
    return frozenset(names)


def _digests(value: object) -> frozenset[str]:
    if not isinstance(value, list) or not all(map(is_digest, value)):
        raise _invalid("a list of digests is missing or wrong")
    return frozenset(value)


def _digests_by_path(items: JsonObject, is_allowed: Callable[[str], bool]) -> dict[str, frozenset[str]]:
    return {path: _digests(items[path]) for path in _names(items, is_allowed)}


def _key(item: object, is_allowed: Callable[[Key], bool]) -> Key:
    if not isinstance(item, dict) or not isinstance(item.get("key"), list):
        raise _invalid('a settings entry needs a "file" and a "key"')
    file: Any = item.get("file")
    key = Key(file, tuple(item["key"]))
    is_text = all(isinstance(text, str) for text in (key.file, *key.parts))
    if not is_text or not is_allowed(key):
        raise _invalid(f"it names an entry in {key.file!r:.200} that agentpack never writes")
    return key


def _invalid(reason: str) -> CheckFailed:
    hint = f'move {STORE_PATH} away, then run "agentpack install"'
    return CheckFailed.of("receipt-invalid", f"this is no usable receipt: {reason}", path=RECEIPT_PATH, hint=hint)


@dataclass(frozen=True)
class Footprint:
    # Of links, copies and generated files.
    paths: frozenset[str] = frozenset()
    keys: frozenset[Key] = frozenset()

    @classmethod
    def of(cls, placements: Sequence[Placement], *, sharing_with: Sequence[Placement] = ()) -> "Footprint":
        """Without what one of `sharing_with` places in just the same way."""
        shared_files = {file for item in sharing_with for file in (*item.links, *item.generated)}
        shared_settings = [setting for item in sharing_with for setting in item.settings]
        paths = {link.path for item in placements for link in item.links if link not in shared_files}
        paths |= {file.path for item in placements for file in item.generated if file not in shared_files}
        settings = (setting for item in placements for setting in item.settings if setting not in shared_settings)
        return cls(frozenset(paths), frozenset(map(key_of, settings)))

    @classmethod
    def of_receipt(cls, receipt: Receipt) -> "Footprint":
        return cls(frozenset({*receipt.links, *receipt.copies, *receipt.generated}), frozenset(receipt.settings))

    def __or__(self, other: "Footprint") -> "Footprint":
        return Footprint(self.paths | other.paths, self.keys | other.keys)

    def __sub__(self, other: "Footprint") -> "Footprint":
        return Footprint(self.paths - other.paths, self.keys - other.keys)


def split_receipt(receipt: Receipt, names: Iterable[str], footprint: Footprint) -> tuple[Receipt, Receipt]:
    """The part for these packages and this footprint, and the rest."""
    names = set(names)
    own = [folder for folder in receipt.packages if package_of(folder) in names]
    part = _within(receipt, own, footprint)
    rest = _within(receipt, set(receipt.packages).difference(own), Footprint.of_receipt(receipt) - footprint)

    files = {key.file for key in part.settings}
    folders = {folder for path in (*Footprint.of_receipt(part).paths, *files) for folder in parents(path)}
    above = {Key(key.file, key.parts[:depth]) for key in part.settings for depth in range(len(key.parts))}
    part = part._replace(
        made_folders=receipt.made_folders & folders,
        made_files=receipt.made_files & files,
        made_keys=receipt.made_keys & above,
    )
    rest = rest._replace(
        made_folders=receipt.made_folders - folders,
        made_files=receipt.made_files - files,
        made_keys=receipt.made_keys - above,
    )
    return part, rest


def _within(receipt: Receipt, packages: Iterable[str], footprint: Footprint) -> Receipt:
    return Receipt(
        packages=tuple(sorted(packages)),
        links=receipt.links & footprint.paths,
        copies={path: digests for path, digests in receipt.copies.items() if path in footprint.paths},
        generated={path: digests for path, digests in receipt.generated.items() if path in footprint.paths},
        settings={key: digests for key, digests in receipt.settings.items() if key in footprint.keys},
    )
