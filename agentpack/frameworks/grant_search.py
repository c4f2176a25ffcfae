"""Finds every grant in a tree: by where a file lies, and by what points to it."""

import re
from collections import deque
from functools import cache

from agentpack.frameworks.grants import Granted
from agentpack.frameworks.links import with_named_subagents
from agentpack.frameworks.mentions import Mentions
from agentpack.frameworks.native import NativeFiles
from agentpack.frameworks.places import Match, Places
from agentpack.frameworks.readers import Reader, Reading
from agentpack.frameworks.table import FRAMEWORKS

# Marketplaces keep their plugins here, and a plugin needs no manifest.
_USUAL_PLUGIN_ROOT = re.compile(r"(?:.*/)?(?:external_)?plugins/[^/]+/")


def find_grants(files: NativeFiles) -> Granted:
    """Every framework's places are read, whichever framework the manifest names."""
    search = _Search(files)
    matches = {path: found for path in files.tree.paths if (found := _places().matches(path))}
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
    )


@cache
def _places() -> Places:
    return Places(place for framework in FRAMEWORKS for place in framework.places)


class _Search:
    def __init__(self, files: NativeFiles) -> None:
        self._files = files
        self._mentions = Mentions(files.tree)
        self._taken: set[str] = set()
        self.readings: dict[tuple[str, Reader], Reading] = {}
        self.roots = {""}

    def read_first(self, path: str, matches: list[Match], *, fallback: bool) -> None:
        """Read `path` in the best of its places whose reader does not decline it."""
        if fallback and path in self._taken:
            return
        for place, root in matches:
            if place.is_fallback != fallback or (place.where == "root" and not self._is_root(root)):
                continue
            reading = self._read_and_follow(path, root, place.reader)
            if not reading.is_declined or reading.grants:
                return

    def _is_root(self, root: str) -> bool:
        if root not in self.roots and _USUAL_PLUGIN_ROOT.fullmatch(root):
            self.roots.add(root)
        return root in self.roots

    def _read_and_follow(self, path: str, root: str, reader: Reader) -> Reading:
        pending = deque([(path, root, reader)])
        while pending:
            next_path, next_root, next_reader = pending.popleft()
            earlier = self.readings.get((next_path, next_reader))
            # A reader that declined a file under one root may take it under another.
            if earlier is not None and (earlier.grants or not earlier.is_declined):
                continue
            reading = Reading(self._files, self._mentions, next_path, next_root)
            self.readings[next_path, next_reader] = reading
            next_reader(reading)
            if not reading.is_declined:
                self._taken.add(next_path)
            self.roots.update(reading.plugins)
            pending += reading.followed
        return self.readings[path, reader]
