"""Reads a tree once, for its grants and its parts. A file is found by where a file lies, and by what points to it."""

import posixpath
import re
from collections import deque
from collections.abc import Iterator, Sequence

from agentpack.core.jsondata import as_object, dig
from agentpack.frameworks.grants import Granted
from agentpack.frameworks.links import with_named_subagents
from agentpack.frameworks.mentions import Mentions
from agentpack.frameworks.native import NativeFiles
from agentpack.frameworks.parts import Hook, Part, Skill, Subagent, skill_files
from agentpack.frameworks.places import Match, Places
from agentpack.frameworks.readers import Reader, Reading, Visit
from agentpack.frameworks.servers import Server
from agentpack.frameworks.table import FRAMEWORKS

# Marketplaces keep their plugins here, and a plugin needs no manifest.
_USUAL_PLUGIN_ROOT = re.compile(r"(?:.*/)?(?:external_)?plugins/[^/]+/")
_TOOL_OF = {place: framework.name for framework in FRAMEWORKS for place in framework.places}
_PLACES = Places(_TOOL_OF)


def find_grants(files: NativeFiles) -> Granted:
    """Every framework's places are read, whichever framework the manifest names."""
    search = _Search(files)
    matches = {path: found for path in files.tree.paths if (found := _PLACES.matches(path))}
    # Manifests and marketplaces come first, because they say which folders are plugins.
    for path, found in matches.items():
        if path.casefold().endswith(("plugin.json", "marketplace.json", "extension.json", "agentapp.json")):
            search.read_first(path, found, fallback=False)
    for fallback in (False, True):
        for path, found in matches.items():
            search.read_first(path, found, fallback=fallback)

    readings = sorted(search.readings.values(), key=lambda reading: reading.path)
    taken = [reading for reading in readings if not reading.is_declined]
    return Granted(
        grants=with_named_subagents([grant for reading in readings for grant in reading.grants]),
        unknowns=tuple(unknown for reading in taken for unknown in reading.unknowns),
        loads=tuple(dict.fromkeys(load for reading in taken for load in reading.loads)),
        read_paths=frozenset(reading.path for reading in taken),
        prompts=frozenset(reading.path for reading in taken if reading.is_prompt),
        roots=frozenset(search.roots),
        parts=(*_skills(files, readings), *search.whole_files.values(), *_granting_parts(readings)),
    )


def _skills(files: NativeFiles, readings: Sequence[Reading]) -> Iterator[Skill]:
    headers = {reading.path: reading.members for reading in readings if reading.is_prompt}
    for folder, path in skill_files(files.tree):
        yield Skill(folder.rpartition("/")[2], folder, definition=headers.get(path, {}), tool="agent-skills")


def _granting_parts(readings: Sequence[Reading]) -> Iterator[Part]:
    """They are made from the grants, so that none can be placed which a review would not show."""
    for reading in readings:
        for grant in reading.grants:
            if grant.type == "mcp-server":
                yield Server(grant.name, grant.source, grant.line, grant.definition, reading.tool)
            elif grant.type == "hook":
                yield Hook(grant.name, grant.source, grant.line, grant.definition, reading.tool)
            elif grant.type == "subagent":
                # Its grant holds only the members that give it authority.
                members = as_object(dig(reading.members, *map(str, grant.pointer)))
                yield Subagent(grant.name, grant.source, grant.line, members or grant.definition, reading.tool)


class _Search:
    def __init__(self, files: NativeFiles) -> None:
        self._files = files
        self._mentions = Mentions(files.tree)
        self._taken: set[str] = set()
        self.readings: dict[tuple[str, Reader], Reading] = {}
        # The parts that are a file each: commands and rules.
        self.whole_files: dict[tuple[type[Part], str], Part] = {}
        self.roots = {""}

    def read_first(self, path: str, matches: list[Match], *, fallback: bool) -> None:
        """Read `path` in the best of its places whose reader does not decline it."""
        if fallback and path in self._taken:
            return
        for place, root in matches:
            if place.is_fallback != fallback or (place.where == "root" and not self._is_root(root)):
                continue
            reading = self._read_and_follow(Visit(path, root, place.reader, place.kind), _TOOL_OF[place])
            if not reading.is_declined or reading.grants:
                return

    def _is_root(self, root: str) -> bool:
        if root not in self.roots and _USUAL_PLUGIN_ROOT.fullmatch(root):
            self.roots.add(root)
        return root in self.roots

    def _read_and_follow(self, first: Visit, tool: str) -> Reading:
        pending = deque([first])
        while pending:
            visit = pending.popleft()
            reading = self.readings.get((visit.path, visit.reader))
            # A reader that declined a file under one root may take it under another.
            if reading is None or (reading.is_declined and not reading.grants):
                reading = self._read(visit, tool)
                pending += reading.followed
            if visit.kind is not None:
                name = posixpath.basename(visit.path).rpartition(".")[0]
                part = visit.kind(name, visit.path, definition=reading.members, tool=tool)
                self.whole_files.setdefault((visit.kind, visit.path), part)
        return self.readings[first.path, first.reader]

    def _read(self, visit: Visit, tool: str) -> Reading:
        reading = Reading(self._files, self._mentions, visit.path, visit.root, tool)
        self.readings[visit.path, visit.reader] = reading
        visit.reader(reading)
        if not reading.is_declined:
            self._taken.add(visit.path)
        self.roots.update(reading.plugins)
        return reading
