"""Looks where each tool's module says that the tool loads from."""

import posixpath
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from agentpack.audit.collection import Collection
from agentpack.audit.disk import Disk, ScopeLookup
from agentpack.audit.items import Item
from agentpack.audit.signs import Scanner
from agentpack.core.tree import Tree
from agentpack.frameworks.globs import alternatives, find
from agentpack.frameworks.locations import Loading, Lookup, Plugin
from agentpack.frameworks.parts import SKILL_FILE
from agentpack.frameworks.table import FRAMEWORKS
from agentpack.packages.scope import Scope


def find_items(disk: Disk, user: Scope, projects: Sequence[Sequence[Scope]]) -> list[Item]:
    """Each project comes as its folders, the outermost first. With none, only the user's own are found."""
    collection = Collection(disk, Scanner(disk))
    home = ScopeLookup(user, disk)
    for scopes in projects or [()]:
        folders = [ScopeLookup(scope, disk) for scope in scopes]
        for framework in FRAMEWORKS:
            if framework.loading is None:
                continue
            for lookup in (*folders, home):
                _search(collection, framework.name, framework.loading, lookup, list(folders))
            for plugin in framework.loading.find_plugins(home, list(folders)):
                collection.add_plugin(framework.name, plugin, framework.loading.manifests)
    return list(collection.items.values())


def _search(collection: Collection, tool: str, loading: Loading, lookup: ScopeLookup, projects: list[Lookup]) -> None:
    scope, disk = lookup.scope, lookup.disk
    locations = loading.user if scope.is_user else loading.project
    for skills in (*map(scope.path_of, locations.skills), *loading.find_skills(lookup)):
        for folder in disk.subfolders(skills):
            _add_skills(collection, tool, loading, folder)
    for name in _files(lookup, locations.files):
        collection.add_file(tool, scope.root, scope.path_of(name), _read_as(name, loading))
    for name in _files(lookup, locations.hooks_in):
        collection.add_file(tool, scope.root, scope.path_of(name), name, only_hooks=True)
    for name, find_servers in locations.servers_in.items():
        document = disk.document(scope.path_of(name))
        if document is not None and isinstance(document.data, dict):
            collection.add_servers(
                tool, scope.root, scope.path_of(name), document, find_servers(document.data, projects)
            )
    for pattern in locations.plugins:
        for folder in lookup.folders(pattern):
            collection.add_plugin(tool, Plugin(folder.name, folder), loading.manifests)


def _add_skills(collection: Collection, tool: str, loading: Loading, folder: Path) -> None:
    disk = collection.disk
    if loading.has_plugins_among_skills and any(disk.is_file(folder / name) for name in loading.manifests):
        collection.add_plugin(tool, Plugin(folder.name, folder), loading.manifests)
    elif loading.searches_deep:
        for name in disk.files_in(folder):
            if posixpath.basename(name) == SKILL_FILE:
                collection.add_skill(tool, (folder / name).parent)
    elif disk.is_file(folder / SKILL_FILE):
        collection.add_skill(tool, folder)


def _files(lookup: ScopeLookup, globs: Sequence[str]) -> Iterator[str]:
    """By their usual paths. Only the folder before a glob's first `*` is searched."""
    for glob in chain.from_iterable(map(alternatives, globs)):
        folder, star, rest = glob.partition("/*")
        if star:
            tree = Tree(lookup.disk.files_in(lookup.scope.path_of(folder)), {}, lambda name: b"")
            yield from (f"{folder}/{name}" for name in find(tree, "", f"*{rest}"))
        elif lookup.disk.is_file(lookup.scope.path_of(glob)):
            yield glob


def _read_as(name: str, loading: Loading) -> str:
    starts = (start for start in loading.read_as if name.startswith(start))
    return next((loading.read_as[start] + name.removeprefix(start) for start in starts), name)
