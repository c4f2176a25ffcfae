"""Changed code. Nobody can tell from outside what new code does, so it counts as widened."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from agentpack.authority.changes import Change, same
from agentpack.authority.grants import settings_in
from agentpack.bundle.contents import Contents
from agentpack.bundle.lock import Entry
from agentpack.core import limits
from agentpack.core.documents import read_document
from agentpack.core.errors import CheckFailed
from agentpack.core.jsondata import as_object, dig, leaves, objects_in
from agentpack.core.paths import parents
from agentpack.frameworks.inventory import Inventory

_CODE = re.compile(
    r"(?i)(?:\.(?:[cm]?[jt]sx?|py[cw]?|pth|(?:ba|z|fi)?sh|ps1|bat|cmd|rb|pl|php|lua|go|rs|wasm|jar|so|dll|exe|node|mk)"
    r"|(?:^|/)(?:(?:gnu)?makefile|justfile|dockerfile|taskfile\.ya?ml|\.npmrc|\.yarnrc(?:\.yml)?|pip\.conf|uv\.toml))$"
)
_PROSE = re.compile(r"(?i)(?:^|/)(?:readme|licen[cs]e|changelog)(?:\.md|\.txt)?$")
# Where case is ignored, a framework loads `.MCP.json` as `.mcp.json`.
_LOADED_NAMES = {
    name.lower(): name
    for name in (
        *(".claude", ".claude-plugin", ".codex", ".gemini", ".opencode", ".goose", ".mcp.json", "mcp.json", "SKILL.md"),
        *("settings.json", "hooks.json", "plugin.json", "opencode.json", "config.toml", "agents", "commands", "hooks"),
    )
}
_ACCESS = re.compile(r"(?i)permission|tools|sandbox|agent$")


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


def compare_code(old: Side, new: Side, paths: list[str]) -> Iterator[Change]:
    tools = old.paths_of("tool") | new.paths_of("tool")
    mentions = _mentions(new)
    for path in paths:
        verb = "removed" if path not in new.entries else "changed" if path in old.entries else "added"
        is_config = path in old.inventory.configs or path in new.inventory.configs
        is_run = path in mentions or (path in new.entries and new.entries[path].executable)
        if _is_beyond_reading(path, old, new, is_config=is_config):
            yield Change("widened", "permissions", path, f"{verb}, and it cannot be read well enough to tell how")
        elif path in new.inventory.package_manifests:
            if verb == "added" or not same(_dependencies(old, path), _dependencies(new, path)):
                yield Change("widened", "packages", path, f"{verb}, so other code may be installed")
        elif is_config or (_PROSE.search(path) and not is_run):
            continue
        elif verb == "removed":
            # A rule, or a script that a hook still names, may have been what refused something.
            if is_run or path.endswith(".rules"):
                yield Change("widened", "tools", path, "removed, and it may have been a guard")
            elif owner(path, tools):
                yield Change("narrowed", "tools", path, verb)
        elif owner(path, tools) or is_run or _CODE.search(path):
            yield Change("widened", "tools" if owner(path, tools) else "code", path, verb)


def _mentions(side: Side) -> str:
    """Any file that a command, a setting or the set-up names may be run."""
    inventory = side.inventory
    named = [
        side.contents.record.facts.requests.get("environment"),
        *(server.definition for server in inventory.servers),
    ]
    for path, document in (*inventory.configs.items(), *inventory.headers.items()):
        settings = settings_in(inventory, path)
        # Permission lists name the files that may be read or edited, which does not run them.
        named += [dig(document.data, "hooks"), [value for name, value in settings.items() if not _ACCESS.search(name)]]
    return "\n".join(str(value) for _, value in leaves(named))


def _is_beyond_reading(path: str, old: Side, new: Side, *, is_config: bool) -> bool:
    if is_config or path in new.inventory.headers:
        return path in old.inventory.files.doubtful or path in new.inventory.files.doubtful
    if path not in new.entries or path.startswith("knowledge/"):
        return False
    is_goose = dig(new.contents.manifest.framework, "name") == "goose"
    may_be_recipe = is_goose and path.endswith((".yaml", ".yml", ".json"))
    is_misspelt = any(_LOADED_NAMES.get(part.lower(), part) != part for part in path.split("/"))
    return is_misspelt or (may_be_recipe and new.entries[path].size > limits.DOCUMENT_BYTES.value)


def _dependencies(side: Side, path: str) -> object:
    """A package manifest or lock without the package's own version, or its digest if it cannot be parsed."""
    syntax = "json" if path.endswith(".json") else "toml" if path.endswith((".toml", "uv.lock")) else None
    data = None
    with suppress(CheckFailed):
        data = read_document(path, side.contents.tree.read(path), syntax).data if syntax else None
    if not isinstance(data, dict) or not data:
        return side.entries[path].digest
    own = [data, data.get("project"), dig(data, "tool", "poetry"), data.get("package"), dig(data, "packages", "")]
    own += [item for item in objects_in(data.get("package")) if "." in as_object(item.get("source")).values()]
    for table in map(as_object, own):
        for member in ("version", "description"):
            table.pop(member, None)
    return data
