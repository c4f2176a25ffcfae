"""Recognises what `agentpack install` put into a project: a store, the links into it, and copies in their place."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from agentpack.builder.defaults import INSTALLED
from agentpack.builder.ignore import IgnoreRule
from agentpack.core import limits
from agentpack.core.about import PACKAGE_LOCK_PATH, RECEIPT_PATH, STORE_PATH
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import Finding, warning
from agentpack.core.jsondata import JsonObject, as_list, dig, parse_object, texts_in
from agentpack.core.paths import path_problem
from agentpack.core.reading import read_limited
from agentpack.core.tree import Tree
from agentpack.frameworks.native import NativeFiles

_STORE_PARENT = STORE_PATH.partition("/")[0]
# Files that installing may make, and that are also evidence of a framework. Each with its table of servers.
_SERVER_FILES = {
    ".mcp.json": "mcpServers",
    ".codex/config.toml": "mcp_servers",
    ".cursor/mcp.json": "mcpServers",
    "opencode.json": "mcp",
}


class Installed(NamedTuple):
    # The folder that is walked. Every path here is a real one, because a link may stand on the way to a store.
    root: Path
    # The stores and the copies that were found so far.
    places: frozenset[Path] = frozenset()
    # Their last parts, so that other entries cost nothing.
    last_names: frozenset[str] = frozenset()

    def entering(self, folder: str, entries: Mapping[str, os.DirEntry[str]]) -> "Installed":
        if _STORE_PARENT not in entries:
            return self
        return self.with_store_of(Path(folder))

    def with_store_of(self, project: Path) -> "Installed":
        """A package may be built from where it lies, so a store around the root does not count."""
        if not _has_store(project):
            return self
        store = _real(project / STORE_PATH)
        links, copies = _read_receipt(project)
        # A junction looks like a folder, so only the receipt points it out.
        still_linked = [link for link in links if _real(link).is_relative_to(store)]
        found = (store, *(_real(path.parent) / path.name for path in (*copies, *still_linked)))
        places = self.places | {place for place in found if not self.root.is_relative_to(place)}
        return Installed(self.root, places, frozenset(place.name for place in places))

    def among(self, folder: str, entries: Mapping[str, os.DirEntry[str]]) -> set[str]:
        """The names in this folder that were installed."""
        names = {name for name, entry in entries.items() if entry.is_symlink() and self._is_ours(_real(entry.path))}
        for name in self.last_names.intersection(entries):
            if _real(folder) / name in self.places:
                names.add(name)
        return names

    def _is_ours(self, target: Path) -> bool:
        # The walk may not have come to that store yet, or it lies outside the root.
        stores = (store for store in stores_around(target) if not self.root.is_relative_to(store))
        return any(stores) or not self.places.isdisjoint((target, *target.parents))


def installed_above(root: Path) -> Installed:
    """A root such as `.claude` holds what was installed for a folder above it. Tools load only from hidden folders."""
    installed = Installed(root)
    for folder in (root, *root.parents):
        if folder.name.startswith("."):
            installed = installed.with_store_of(folder.parent)
    return installed


def stores_around(path: Path) -> Iterator[Path]:
    if _STORE_PARENT in path.parts:
        for folder in path.parents:
            if path.is_relative_to(folder / STORE_PATH) and _has_store(folder):
                yield folder / STORE_PATH


def installed_rule(shown_path: str) -> IgnoreRule:
    return IgnoreRule(shown_path, reason=INSTALLED)


def without_installed_servers(files: NativeFiles) -> NativeFiles:
    """For telling the framework. Only committed files decide, so a clone builds the same before and after `install`."""
    tree = files.tree
    if not tree.is_file(PACKAGE_LOCK_PATH):
        return files
    only_servers = {path for path, key in _SERVER_FILES.items() if files.data(path).keys() <= {key, "$schema"}}
    return NativeFiles(Tree((path for path in tree.files if path not in only_servers), tree.links, tree.read))


def check_installed_settings(project: Path, tree: Tree) -> Iterator[Finding]:
    """These files are the team's own, so they ship, and a package's server would ship in them."""
    if not _has_store(project):
        return
    files = {
        dig(setting, "file")
        for setting in as_list(_receipt_data(project).get("settings"))
        if isinstance(dig(setting, "file"), str)
    }
    for file in sorted(files - {".gitignore"}):
        if tree.is_file(file):
            message = "this file ships with entries of installed packages, which themselves do not"
            yield warning("installed-settings", message, path=file, hint="list it in .agentpackignore")


def _receipt_data(project: Path) -> JsonObject:
    try:
        return parse_object(read_limited(project / RECEIPT_PATH, limits.RECORD_BYTES))
    except ValueError:
        return {}


def _has_store(project: Path) -> bool:
    """A folder of that name with no receipt in it is the user's own."""
    return os.path.isfile(project / RECEIPT_PATH)


def _read_receipt(project: Path) -> tuple[list[Path], list[Path]]:
    """Its links and its copies, which is all that a build needs of it."""
    file = project / RECEIPT_PATH
    receipt = _receipt_data(project)
    links, copies = texts_in(receipt.get("links")), receipt.get("copies")
    if not isinstance(copies, dict) or any(map(path_problem, (*links, *copies))):
        message = "this receipt does not say which files were installed, and those must not ship"
        hint = f"delete {STORE_PATH}, then run `agentpack install`"
        raise CheckFailed.of("receipt-invalid", message, path=str(file), hint=hint)
    return [project / path for path in links], [project / path for path in copies]


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))
