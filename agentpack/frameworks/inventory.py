"""Finds a project's components, models, MCP servers and package manifests, in the files themselves."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from agentpack.bundle.claims import ComponentPart, FilePart, Parts
from agentpack.bundle.lock import Lock
from agentpack.core.documents import Document
from agentpack.core.findings import Finding, by_place
from agentpack.core.jsondata import as_object, dig, select, select_texts, texts_in
from agentpack.core.paths import normalise, parents
from agentpack.frameworks.globs import find
from agentpack.frameworks.native import NativeFiles
from agentpack.frameworks.parts import SKILL_FILE, skill_files
from agentpack.frameworks.servers import Server, find_servers, is_bare_list
from agentpack.frameworks.skills import check_skill, typed_text
from agentpack.frameworks.table import FRAMEWORKS
from agentpack.frameworks.tools.eve import EVE_COMPONENTS
from agentpack.manifests.model import COMPONENT_TYPES, Manifest

_FOLDER_INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md", "GEMINI.md")
_CONFIG_SUFFIXES = (".json", ".jsonc", ".toml", ".yaml", ".yml")
# A folder that holds one of these is laid out like a project of its own.
_NESTED_ROOT = re.compile(
    r"(.+?/)(?:\.(?:claude|codex|opencode|gemini|goose)(?:-plugin)?/|\.mcp\.json$|gemini-extension\.json$)"
)
_NOT_TOOLS = re.compile(r"\..*|readme(\..*)?|__init__\.py|(__)?tests?(__)?|test_.*|.*[._](test|spec)\.\w+", re.I)
_PACKAGE_MANIFESTS = frozenset(
    (
        *("package.json", "package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb"),
        *("deno.json", "deno.jsonc", "deno.lock", "pyproject.toml", "uv.lock", "poetry.lock", "pdm.lock"),
        *("Pipfile", "Pipfile.lock", "Cargo.toml", "Cargo.lock", "go.mod", "go.sum", "Gemfile", "Gemfile.lock"),
    )
)
_MODEL_MEMBERS = (
    *("model", "model.name", "small_model", "model_id", "runtime.model.model_id", "agent.*.model", "profiles.*.model"),
    *("settings.goose_model", "recipe.settings.goose_model"),
)
# Members of a config file that name more files, by the type of component that those are.
_POINTERS = {
    "contextFileName": "instructions",
    "instructions": "instructions",
    "outputStyles": "instructions",
    "commands": "agent-skill",
    "agents.*.config_file": "subagent",
    "agents": "subagent",
    "hooks": "tool",
    "mcpServers": "mcp-config",
}
# OpenCode also defines these in its config file itself.
_INLINE = {"agent": "subagent", "command": "agent-skill"}


class Component(NamedTuple):
    type: str
    name: str
    # "." is the whole project.
    path: str
    origin: str = "detected"


class Inventory(NamedTuple):
    components: tuple[Component, ...]
    models: tuple[str, ...]
    servers: tuple[Server, ...]
    package_manifests: tuple[str, ...]
    # Config files and recipes, then the frontmatter of skills and subagents: all that can grant something.
    configs: Mapping[str, Document]
    headers: Mapping[str, Document]
    subagent_headers: frozenset[str]
    files: NativeFiles
    findings: tuple[Finding, ...]


def take_inventory(files: NativeFiles, manifest: Manifest | None) -> Inventory:
    search = _Search(files)
    for declared in manifest.components if manifest else ():
        search.add(declared.type, declared.path, "declared")
    search.everywhere(f"{manifest.root}/" if manifest and manifest.root else "")
    for path in manifest.entrypoints if manifest else ():
        if path.endswith(_CONFIG_SUFFIXES) and files.tree.is_file(path):
            search.config(path, None)

    packages = {path for path in files.tree.files if _is_package_manifest(path.rpartition("/")[2])}
    packages.update(manifest.package_manifests if manifest else ())
    documents = [*search.configs.values(), *search.headers.values()]
    models = {name for doc in documents for at in _MODEL_MEMBERS for _, name in select_texts(doc.data, at)}
    unread = [finding for document in documents for finding in document.findings if _is_worth_saying(document)]
    return Inventory(
        tuple(sorted(search.components.values(), key=lambda item: (COMPONENT_TYPES.index(item.type), item.path))),
        tuple(sorted((models | search.models) - {"inherit", ""})),
        tuple(sorted(search.servers, key=lambda server: (server.path, server.name))),
        tuple(sorted(packages)),
        search.configs,
        search.headers,
        frozenset(search.subagent_headers),
        files,
        tuple(by_place([*unread, *search.findings])),
    )


def parts_of(inventory: Inventory, lock: Lock) -> Parts:
    tree = inventory.files.tree
    components = (
        ComponentPart(item.type, item.name, item.path, lock.digest_of(tree, item.path), item.origin)
        for item in inventory.components
    )
    packages = (FilePart(path, lock.digest_of(tree, path)) for path in inventory.package_manifests)
    return Parts(tuple(components), inventory.models, tuple(packages))


def _is_package_manifest(name: str) -> bool:
    return name in _PACKAGE_MANIFESTS or (name.startswith("requirements") and name.endswith(".txt"))


def _is_worth_saying(document: Document) -> bool:
    # A recipe is a template, which need not be YAML until it is rendered.
    return not (document.path.endswith((".yaml", ".yml")) and document.data)


class _Search:
    def __init__(self, files: NativeFiles) -> None:
        self._files = files
        self._tree = files.tree
        self._roots_done: set[str] = set()
        self._eve_roots: list[str] = []
        self.components: dict[tuple[str, str], Component] = {}
        self.configs: dict[str, Document] = {}
        self.headers: dict[str, Document] = {}
        self.subagent_headers: set[str] = set()
        self.servers: list[Server] = []
        self.models: set[str] = set()
        self.findings: list[Finding] = []

    def everywhere(self, native_root: str) -> None:
        paths = self._tree.paths
        if not paths:
            return  # A first release is compared with this.
        likely = (path for path in paths if "/." in path or path.endswith("extension.json"))
        nested = {found[1] for path in likely if (found := _NESTED_ROOT.match(path))}
        for root in sorted({"", native_root} | nested):
            self._in_root(root)
            if find(self._tree, root, "agent/instructions{.md,.ts,/}"):
                self._eve_roots.append(f"{root}agent/")
                self._in_root(f"{root}agent/")
        for folder, _ in skill_files(self._tree):
            self.add("agent-skill", folder)
        for path in paths:
            folder, _, name = path.rpartition("/")
            if name in _FOLDER_INSTRUCTIONS and ("subagent", folder) not in self.components:
                self.add("instructions", path)
        recipes, sub_recipes = self._files.recipes("")
        for kind, found_paths in (("instructions", recipes), ("subagent", sub_recipes)):
            for path in found_paths:
                self.add(kind, path)
                self.config(path, None)

    def add(self, kind: str, path: str, origin: str = "detected") -> None:
        if (kind, path) in self.components:
            return
        name = path.rpartition("/")[2]
        is_file = self._tree.is_file(path)
        if is_file and kind not in ("instructions", "mcp-config"):
            name = name.rpartition(".")[0] or name
        if is_file and kind == "agent-skill" and "commands/" in path:
            name = ":".join([*path.rpartition("commands/")[2].split("/")[:-1], name])
        if kind in ("agent-skill", "subagent"):
            name = self._header(kind, path, is_file) or name
        self.components[kind, path] = Component(kind, name or "project", path or ".", origin)
        if is_file and kind == "mcp-config" and path.endswith(_CONFIG_SUFFIXES):
            self.config(path, None, bare=True)
        elif is_file and path.endswith("hooks.json"):
            self.config(path, None)

    def _in_root(self, root: str, *, is_subagent: bool = False) -> None:
        if root in self._roots_done:
            return
        self._roots_done.add(root)
        is_eve = self._is_eve(root)
        # In a skill, `agents/` holds that skill's resources.
        is_skill = self._tree.is_file(root + SKILL_FILE) and not self._tree.is_folder(f"{root}.claude-plugin")
        for table in [framework.components for framework in FRAMEWORKS] + ([EVE_COMPONENTS] if is_eve else []):
            for kind, path in self._matches(root, table):
                if not (is_subagent and kind == "instructions") and not (
                    is_skill and path.startswith(f"{root}agents/")
                ):
                    self.add(kind, path)
                if kind == "subagent" and self._tree.is_folder(path):
                    self._in_root(f"{path}/", is_subagent=True)
        for glob in (glob for framework in FRAMEWORKS for glob in framework.configs):
            for path in find(self._tree, root, glob):
                self.config(path, root)
        if is_eve:
            self._read_eve_sources(root)

    def _is_eve(self, path: str) -> bool:
        return path.startswith(tuple(self._eve_roots))

    def _matches(self, root: str, table: Mapping[str, Iterable[str]]) -> list[tuple[str, str]]:
        return [
            (kind, path)
            for kind, globs in table.items()
            for glob in globs
            for path in find(self._tree, root, glob)
            if "*" not in glob or self._is_component(kind, path)
        ]

    def _is_component(self, kind: str, path: str) -> bool:
        name = path.rpartition("/")[2]
        if kind == "tool":  # A command may well be called test.md; only code has tests beside it.
            return not _NOT_TOOLS.fullmatch(name)
        return bool(self._files.data(path)) if name == "README.md" else name not in (SKILL_FILE, ".gitkeep")

    def _header(self, kind: str, path: str, is_file: bool) -> str | None:
        """Reads a skill's or a subagent's frontmatter, and returns the name in it."""
        main = path if is_file else normalise(f"{path}/{SKILL_FILE if kind == 'agent-skill' else 'AGENTS.md'}")
        if not main.endswith((".md", ".toml")) or not self._tree.is_file(main):
            return None
        if kind == "subagent":
            self.subagent_headers.add(main)
        is_new = main not in self.headers
        document = self.headers[main] = self._files.document(main)
        if is_new:
            self.servers += find_servers(document)
        if is_new and main.endswith(SKILL_FILE):
            folder = next(parents(main), "").rpartition("/")[2] or None
            self.findings += check_skill(document, folder, needs_name=not self._is_eve(main))
        return typed_text(document, "name")

    def config(self, path: str, root: str | None, *, bare: bool = False) -> None:
        if path in self.configs:
            return
        document = self.configs[path] = self._files.document(path)
        servers = find_servers(document, bare=bare or is_bare_list(path))
        self.servers += servers
        if servers or is_bare_list(path) or path.endswith("tools.json"):
            self.add("mcp-config", path)
        if isinstance(dig(document.data, "hooks"), dict):
            self.add("tool", path)
        for member, kind in _POINTERS.items() if root is not None else ():
            base = path[: path.rfind("/") + 1] if member.endswith("config_file") else root or ""
            for named in (text for _, value in select(document.data, member) for text in texts_in(value)):
                self._follow(kind, base, normalise(named.replace("${CLAUDE_PLUGIN_ROOT}", "")))
        for member, kind in _INLINE.items() if "opencode" in path else ():
            for name in as_object(dig(document.data, member)):
                self.components[kind, f"{path}#{name}"] = Component(kind, name, path)

    def _follow(self, kind: str, root: str, named: str) -> None:
        if len(named) > 256 or "{" in named or named.count("*") > 3:
            return
        self._files.charge(8 * len(self._tree.starting_with(root + named.partition("*")[0])), root + named)
        for path in find(self._tree, root, named) or (find(self._tree, root, f"{named}/**/*.md") if named else []):
            self.add(kind, path)
            if kind == "tool":
                self.config(path, None)

    def _read_eve_sources(self, root: str) -> None:
        """eve's config is TypeScript, so only literal values can be seen."""
        self.models.update(self._files.find_all(f"{root}agent.ts", r"""\bmodel:\s*["']([^"'\n]+)["']"""))
        for path in find(self._tree, root, "connections/*.ts"):
            urls = self._files.find_all(path, r"""\burl:\s*["'`](https?://[^"'`\s]+)""")
            variables = self._files.find_all(path, r"process\.env\.(\w+)")
            definition = {"env_vars": variables} | ({"url": urls[0]} if urls else {})
            self.servers.append(Server(path.rpartition("/")[2].removesuffix(".ts"), path, 1, definition))
