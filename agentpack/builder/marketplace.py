"""The entries of Claude Code's and Codex's marketplace files."""

import posixpath
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from agentpack.core.documents import read_document
from agentpack.core.errors import CheckFailed, raise_on_errors
from agentpack.core.jsondata import JsonObject, dig, texts_in
from agentpack.core.paths import normalise
from agentpack.core.reading import read_limited
from agentpack.frameworks.plugins import local_source

# Each marketplace file -> where a plugin of that tool keeps its manifest.
MARKETPLACES = {
    ".claude-plugin/marketplace.json": ".claude-plugin/plugin.json",
    ".agents/plugins/marketplace.json": ".codex-plugin/plugin.json",
}
# The members that say what a plugin holds.
COMPONENT_MEMBERS = (
    "skills",
    "commands",
    "agents",
    "outputStyles",
    "hooks",
    "mcpServers",
    "lspServers",
    "monitors",
    "apps",
)
# A plugin that is picked from a shared folder still needs that folder's terms.
NOTICES = tuple(
    f"{name}{suffix}" for name in ("LICENSE", "NOTICE", "THIRD_PARTY_NOTICES") for suffix in ("", ".md", ".txt")
)
_LISTING_ONLY = ("source", "strict", "category", "tags", "policy")


class Entry(NamedTuple):
    name: str
    data: JsonObject
    # The marketplace file, from the workspace's root, and this entry's line in it.
    file: str
    line: int
    # The plugin's folder from the workspace's root, or `None` if it is fetched from elsewhere.
    subfolder: str | None
    # Where the folder is shared: the paths in it that make up this plugin.
    picks: tuple[str, ...] = ()
    # It lacks a name or a source, so it fails, and the others do not.
    is_malformed: bool = False

    @property
    def manifest_path(self) -> str:
        return MARKETPLACES[self.file]

    @property
    def as_manifest(self) -> JsonObject:
        return {key: value for key, value in self.data.items() if key not in _LISTING_ONLY}


def read_entries(root: Path) -> list[Entry]:
    return entries_of(
        lambda file: read_limited(root / file) if (root / file).is_file() else None,
        lambda folder: (root / folder).is_dir(),
    )


def entries_of(read: Callable[[str], bytes | None], is_folder: Callable[[str], bool]) -> list[Entry]:
    """A plugin that both files list is taken from the first."""
    entries: list[Entry] = []
    for file in MARKETPLACES:
        if (content := read(file)) is not None:
            known = {(entry.name, entry.subfolder) for entry in entries}
            listed = _entries_in(file, content, is_folder)
            entries += [entry for entry in listed if (entry.name, entry.subfolder) not in known]
    return entries


def _entries_in(file: str, content: bytes, is_folder: Callable[[str], bool]) -> list[Entry]:
    document = read_document(file, content)
    raise_on_errors(document.findings)
    listed = dig(document.data, "plugins")
    if not isinstance(listed, list):
        raise CheckFailed(document.error("workspace-invalid", 'this marketplace has no list of "plugins"'))
    base = dig(document.data, "metadata", "pluginRoot")
    entries = []
    for index, data in enumerate(listed):
        name = dig(data, "name")
        subfolder = _subfolder(is_folder, local_source(dig(data, "source")), base)
        line = document.line("plugins", index)
        if isinstance(name, str) and dig(data, "source") is not None:
            entries.append(Entry(name, data, file, line, subfolder))
        else:
            name = name if isinstance(name, str) else f"entry-{index + 1}"
            entries.append(Entry(name, {}, file, line, subfolder, is_malformed=True))
    uses = Counter(entry.subfolder for entry in entries)
    return [_with_picks(entry) if entry.subfolder == "" or uses[entry.subfolder] > 1 else entry for entry in entries]


def _subfolder(is_folder: Callable[[str], bool], path: object, base: object) -> str | None:
    if not isinstance(path, str):
        return None
    if isinstance(base, str) and is_folder(f"{base}/{path}"):
        path = f"{base}/{path}"
    return path if path.startswith("/") else normalise(posixpath.normpath(path))


def _with_picks(entry: Entry) -> Entry:
    named = [path for member in COMPONENT_MEMBERS for path in texts_in(entry.data.get(member))]
    picks = [normalise(posixpath.normpath(path.removeprefix("${CLAUDE_PLUGIN_ROOT}"))) for path in named]
    if not texts_in(entry.data.get("skills")) or "" in picks:
        return entry
    return entry._replace(picks=tuple(picks))
