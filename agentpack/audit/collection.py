"""Turns a skill, a plugin or a file into items. Each is read alone, so that a broken one hides no other."""

import json
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import getitem
from pathlib import Path

from agentpack.audit.disk import Disk, real_path
from agentpack.audit.items import Entry, Item, ItemType, Sign
from agentpack.audit.signs import Scanner, secrets_in_entry
from agentpack.core.documents import Document
from agentpack.core.errors import CheckFailed
from agentpack.core.jsondata import Pointer, as_object
from agentpack.core.reading import read_limited
from agentpack.core.tree import Tree
from agentpack.frameworks.grant_search import find_grants
from agentpack.frameworks.grants import Grant, Granted
from agentpack.frameworks.locations import Plugin
from agentpack.frameworks.native import NativeFiles
from agentpack.frameworks.parts import SKILL_FILE, Command
from agentpack.frameworks.servers import Server
from agentpack.frameworks.table import FRAMEWORKS
from agentpack.packages.editing.editor import item_name
from agentpack.packages.entries import digest_of_entry

_SKILL_SOURCES = (SKILL_FILE, "agents/openai.yaml")
# What a tool loads from a plugin with no word from its manifest.
_USUAL_IN_PLUGINS = re.compile(
    r"(?:skills/.+/|[^/]+/)?SKILL\.md|(?:agents|commands|bin|policies|monitors|com\.github\.copilot)/.+"
    r"|(?:\.?mcp|\.?lsp|\.app|settings|(?:hooks/)?hooks)\.json"
)
_ENTRY_TYPES: Mapping[str, ItemType] = {"mcp-server": "server", "hook": "hook", "subagent": "subagent"}
_LOADINGS = {framework.name: framework.loading for framework in FRAMEWORKS if framework.loading}
_SERVERS_FILE = ".mcp.json"


@dataclass
class _Unit:
    """Files that are read together. `paths` gives the real one for each name that the grant finder sees."""

    # Where its commands' relative paths start.
    root: Path
    paths: Mapping[str, Path]
    files: NativeFiles
    granted: Granted


@dataclass
class Collection:
    disk: Disk
    scanner: Scanner
    # By the real path, the type, and the place in the file.
    items: dict[tuple[Path, ItemType, Pointer], Item] = field(default_factory=dict)
    _units: dict[tuple[Path, str], _Unit] = field(default_factory=dict)

    def add_skill(self, tool: str, folder: Path) -> None:
        item, is_new = self._item(tool, "skill", folder.name, folder)
        if not is_new:
            return
        names = self.disk.files_in(folder)
        for name in names:
            self.scanner.add_file(item, folder / name)
        with self.disk.noting(folder):
            unit = _read(folder, {name: folder / name for name in _SKILL_SOURCES if name in names})
            declared = unit.files.data(SKILL_FILE).get("name")
            item.name = declared if isinstance(declared, str) and declared else item.name
            for source in unit.paths:
                self._take_whole(item, unit, source)

    def add_file(self, tool: str, root: Path, path: Path, read_as: str, *, only_hooks: bool = False) -> None:
        with self.disk.noting(path):
            if (path, read_as) not in self._units:
                self._units[path, read_as] = _read(root, {read_as: path})
            self._add_source(tool, self._units[path, read_as], read_as, None, only_hooks=only_hooks)

    def add_servers(self, tool: str, root: Path, path: Path, document: Document, pointers: Iterable[Pointer]) -> None:
        for pointer in pointers:
            with self.disk.noting(path):
                listing = {"mcpServers": {pointer[-1]: reduce(getitem, pointer, document.data)}}
                unit = _read(root, {_SERVERS_FILE: path}, json.dumps(listing, default=str).encode())
                self._note_unknowns(unit, _SERVERS_FILE)
                line = document.line(*pointer) if document.lines else None
                for grant in filter(_entry_type, self._grants(unit, _SERVERS_FILE)):
                    placed = grant._replace(line=line, pointer=(*pointer, *grant.pointer[2:]))
                    self._add_entry(tool, unit, path, placed, document)

    def add_plugin(self, tool: str, plugin: Plugin, manifests: Sequence[str]) -> None:
        folder = plugin.folder
        names = self.disk.files_in(folder)
        if not names:
            return
        item, _ = self._item(tool, "plugin", plugin.name, folder)
        with self.disk.noting(folder):
            if (folder, "") not in self._units:
                self._units[folder, ""] = _read(folder, {name: folder / name for name in names})
            unit = self._units[folder, ""]
            named = tuple(load.target for load in unit.granted.loads if load.source in manifests and load.target)
            for name in names:
                if name in manifests or name.startswith(named) or _USUAL_IN_PLUGINS.fullmatch(name):
                    self._add_source(tool, unit, name, item)

    def _add_source(
        self, tool: str, unit: _Unit, source: str, plugin: Item | None, *, only_hooks: bool = False
    ) -> None:
        path, grants = unit.paths[source], self._grants(unit, source)
        whole_type = _whole_type(unit, source, grants)
        if posixpath.basename(source) == SKILL_FILE and whole_type is None:
            self.add_skill(tool, path.parent)
        elif whole_type is not None:
            item, is_new = self._item(tool, whole_type, path.stem.removesuffix(".agent"), path)
            if is_new:
                self.scanner.add_file(item, path)
                self._take_whole(item, unit, source)
        elif only_hooks:
            for grant in grants:
                if grant.pointer[:1] == ("hooks",):
                    self._add_entry(tool, unit, path, grant, unit.files.document(source))
        elif grants or source in unit.granted.read_paths:
            self._add_settings(tool, unit, source, plugin)

    def _add_settings(self, tool: str, unit: _Unit, source: str, plugin: Item | None) -> None:
        path, grants = unit.paths[source], self._grants(unit, source)
        loading = _LOADINGS[tool]
        self._note_unknowns(unit, source, loading.notes)
        if loading.commands_member is not None:
            self._add_commands(tool, unit, source, loading.commands_member)
            grants = [grant for grant in grants if grant.pointer[:1] != (loading.commands_member,)]
        in_entries = set()
        for grant in filter(_entry_type, grants):
            self._add_entry(tool, unit, path, grant, unit.files.document(source))
            in_entries |= {hit.fingerprint for hit in secrets_in_entry(grant)}
        others = [grant for grant in grants if not _entry_type(grant) and not _is_off(grant)]
        hits = [hit for hit in self.scanner.hits_in(path) if hit.code == "secret-found"]
        credentials = [
            Sign(hit.what, self.disk.shown(path), hit.line) for hit in hits if hit.fingerprint not in in_entries
        ]
        if not credentials and all(grant.is_restriction for grant in others):
            return
        item = plugin or self._item(tool, "settings", path.name, path)[0]
        item.credentials += [credential for credential in credentials if credential not in item.credentials]
        for grant in others:
            if grant not in item.grants:
                item.grants.append(grant)
                self.scanner.add_grant(item, grant, unit.root)

    def _add_commands(self, tool: str, unit: _Unit, source: str, member: str) -> None:
        for name in as_object(unit.files.data(source).get(member)):
            item, is_new = self._item(tool, "command", name, unit.paths[source], (member, name))
            if is_new:
                item.line = unit.files.document(source).line(member, name)
                item.grants = [grant for grant in self._grants(unit, source) if grant.pointer[:2] == (member, name)]
                for grant in item.grants:
                    self.scanner.add_grant(item, grant, unit.root)

    def _add_entry(self, tool: str, unit: _Unit, path: Path, grant: Grant, document: Document) -> None:
        item, is_new = self._item(tool, _entry_type(grant) or "settings", grant.name, path, grant.pointer)
        if not is_new:
            return
        item.line, item.grants, item.entry = grant.line, [grant], _entry_at(grant.pointer, document)
        self.scanner.add_grant(item, grant, unit.root)
        for hit in secrets_in_entry(grant):
            item.credentials.append(Sign(hit.what, item.path, grant.line))
        for name in grant.runs:
            self.scanner.add_file(item, unit.paths[name], with_cues=name not in unit.granted.read_paths)

    def _take_whole(self, item: Item, unit: _Unit, source: str) -> None:
        item.grants += self._grants(unit, source)
        self._note_unknowns(unit, source)

    def _note_unknowns(self, unit: _Unit, source: str, ignored: Sequence[Pointer] = ()) -> None:
        for unknown in unit.granted.unknowns:
            if unknown.source != source or not unknown.could_grant or unknown.pointer in ignored:
                continue
            if unknown.pointer:
                reason = f"{unknown.member}: {unknown.reason}"
                self.disk.note(unit.paths[source], reason, could_grant=unknown.could_grant != {"permission"})
                continue
            findings = unit.files.document(source).findings
            if findings:
                self.disk.note_finding(unit.paths[source], findings[0])
            else:
                self.disk.note(unit.paths[source], unknown.reason)

    def _grants(self, unit: _Unit, source: str) -> list[Grant]:
        shown = self.disk.shown(unit.paths[source])
        return [grant._replace(source=shown) for grant in unit.granted.grants if grant.source == source]

    def _item(self, tool: str, kind: ItemType, name: str, path: Path, pointer: Pointer = ()) -> tuple[Item, bool]:
        """The one item for this place, and whether it is new."""
        real = real_path(path)
        is_new = (real, kind, pointer) not in self.items
        item = self.items.setdefault((real, kind, pointer), Item(kind, name, self.disk.shown(path), real))
        item.tools.add(tool)
        return item, is_new


def _read(root: Path, paths: Mapping[str, Path], content: bytes | None = None) -> _Unit:
    def read(name: str) -> bytes:
        try:
            return read_limited(paths[name]) if content is None else content
        except OSError as cause:
            raise CheckFailed.of("not-a-file", cause.strerror or "the disk failed") from None

    files = NativeFiles(Tree(paths, {}, read))
    return _Unit(root, paths, files, find_grants(files))


def _whole_type(unit: _Unit, source: str, grants: Sequence[Grant]) -> ItemType | None:
    """For a file that is one part."""
    if any(command.path == source for command in unit.granted.parts_of(Command)):
        return "command"
    of_the_file = {grant.type for grant in grants if not grant.pointer}
    if "subagent" in of_the_file:
        return "subagent"
    return "plugin" if "plugin-code" in of_the_file else None


def _entry_type(grant: Grant) -> ItemType | None:
    if _is_off(grant):
        return None
    return "plugin" if grant.pointer[:1] == ("plugin",) else _ENTRY_TYPES.get(grant.type)


def _is_off(grant: Grant) -> bool:
    if grant.type == "package":
        return grant.definition.get(grant.name) in (False, {"enabled": False})
    return grant.type == "mcp-server" and Server(grant.name, grant.source, definition=grant.definition).is_off


def _entry_at(pointer: Pointer, document: Document) -> Entry | None:
    """A server is a member of a table, and a hook lies in an item of its event's list."""
    if len(pointer) < 2:
        return None
    parts = (str(pointer[0]), str(pointer[1]))
    value = as_object(as_object(document.data).get(parts[0])).get(parts[1])
    if isinstance(value, list) and len(pointer) > 2 and isinstance(pointer[2], int):
        value = value[pointer[2]]
        return Entry((*parts, item_name(value)), digest_of_entry(parts, value))
    return Entry(parts, digest_of_entry(parts, value))
