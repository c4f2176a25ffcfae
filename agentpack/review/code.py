"""Changed code. Nobody can tell from outside what new code does, so it counts as widened."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from agentpack.bundle.contents import Contents
from agentpack.bundle.lock import Entry
from agentpack.core.jsondata import leaves
from agentpack.core.paths import parents
from agentpack.project.inventory import Inventory
from agentpack.review.changes import Change

_CODE = re.compile(
    r"(?i)\.(?:[cm]?[jt]sx?|py[cw]?|pth|(?:ba|z|fi)?sh|ps1|bat|cmd|rb|pl|php|lua|go|rs|wasm|jar|so|dll|exe|node)$"
)
_PROSE = re.compile(r"(?i)(?:^|/)(?:readme|licen[cs]e|changelog)(?:\.md|\.txt)?$")
_OWN_VERSION = re.compile(r'("?\b(?:version|description)"?\s*[:=]\s*)"[^"\n]*"')


@dataclass(frozen=True)
class Side:
    """One release's files, as a diff needs them."""

    contents: Contents
    inventory: Inventory

    @cached_property
    def entries(self) -> dict[str, Entry]:
        """What each path opens, so that pointing a link elsewhere is a change of content."""
        tree, files = self.contents.tree, self.contents.lock.files
        return {path: files[tree.resolve(path) or path] for path in tree.paths}

    def paths_of(self, *types: str) -> set[str]:
        return {item.path for item in self.inventory.components if item.type in types}


def owner(path: str, component_paths: set[str]) -> str | None:
    return next((candidate for candidate in (path, *parents(path), ".") if candidate in component_paths), None)


def changed_paths(old: Side, new: Side) -> list[str]:
    return sorted(path for path in old.entries | new.entries if old.entries.get(path) != new.entries.get(path))


def compare_code(old: Side, new: Side) -> Iterator[Change]:
    tools = old.paths_of("tool") | new.paths_of("tool")
    # Any file that a command, a setting or the set-up names may be run.
    named = [new.contents.record.get("environment"), *(server.definition for server in new.inventory.servers)]
    named += [
        _commands(document.data) for document in (*new.inventory.configs.values(), *new.inventory.headers.values())
    ]
    mentions = "\n".join(str(value) for _, value in leaves(named))
    for path in changed_paths(old, new):
        verb = "removed" if path not in new.entries else "changed" if path in old.entries else "added"
        is_config = path in old.inventory.configs or path in new.inventory.configs
        if path in old.inventory.files.doubtful | new.inventory.files.doubtful and _can_grant(path, old, new):
            yield Change("widened", "permissions", path, f"{verb}, and it cannot be read well enough to tell how")
        elif path in new.inventory.package_manifests:
            if verb == "added" or _dependencies(old, path) != _dependencies(new, path):
                yield Change("widened", "packages", path, f"{verb}, so other code may be installed")
        elif is_config or (_PROSE.search(path) and path not in mentions):
            continue
        elif owner(path, tools):
            yield Change("narrowed" if verb == "removed" else "widened", "tools", path, verb)
        elif verb != "removed" and (new.entries[path].executable or path in mentions or _is_source(path)):
            yield Change("widened", "code", path, verb)


def _commands(data: object) -> list[object]:
    return [value for pointer, value in leaves(data) if {"hooks", "command", "args"}.intersection(pointer)]


def _can_grant(path: str, old: Side, new: Side) -> bool:
    return path in old.inventory.configs or path in new.inventory.configs or path in new.inventory.headers


def _is_source(path: str) -> bool:
    return _CODE.search(path) is not None and not path.startswith("knowledge/")


def _dependencies(side: Side, path: str) -> str:
    """A package manifest without its own version and description, which come first in it."""
    return _OWN_VERSION.sub(r"\1", side.inventory.files.text(path), count=2) or side.entries[path].digest
