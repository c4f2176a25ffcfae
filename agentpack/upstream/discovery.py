"""Finds the package in a source: a plugin, an extension, a marketplace's entry, or skills."""

import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from agentpack.builder.marketplace import MARKETPLACES, NOTICES, Entry, entries_of
from agentpack.core.documents import read_document
from agentpack.core.errors import CheckFailed, UsageError
from agentpack.core.jsondata import JsonObject, as_object, dig
from agentpack.core.paths import normalise, parents
from agentpack.core.text import shortened, visible
from agentpack.core.tree import Tree
from agentpack.frameworks.layout import AGENT_MANIFEST, CLAUDE_MANIFEST, CODEX_MANIFEST, GEMINI_MANIFEST
from agentpack.frameworks.parts import SKILL_FILE, quoted
from agentpack.frameworks.skills import typed_text
from agentpack.manifests.formats import FILENAMES, load_manifest
from agentpack.upstream.files import Files

_PLUGIN_MANIFESTS = (CLAUDE_MANIFEST, CODEX_MANIFEST, ".cursor-plugin/plugin.json", GEMINI_MANIFEST, AGENT_MANIFEST)
_SAMPLES = re.compile(r"(?i)(?:^|/)(?:_*tests?_*|testdata|_*fixtures?_*|evals?|examples?|templates?|node_modules)/")
_CLIMBING_PATH = re.compile(r"(?:\.\./){1,20}[\w-][\w./-]{0,200}(?<![./])")
# What a repository of skills offers beside them. Its other files are its own code, or serve its contributors.
_BESIDE_SKILLS = ("agents", "commands", "rules", "references")
# A repository with no skills may still offer these.
_OTHER_PARTS = (
    *("agents", "commands", "rules", ".mcp.json", "mcp.json", "AGENTS.md", "CLAUDE.md", "GEMINI.md"),
    *(".claude", ".codex", ".cursor", ".gemini", ".opencode", ".agents", "opencode.json"),
)


@dataclass(frozen=True)
class Option:
    name: str
    description: str


Chooser = Callable[[Sequence[Option]], Option]


@dataclass(frozen=True)
class Package:
    # From the top of the source. `None` for an entry that is fetched from elsewhere.
    folder: str | None
    # Empty if only the source's own name can serve.
    name: str = ""
    description: str = ""
    version: str | None = None
    picks: tuple[str, ...] = ()
    entry: Entry | None = None
    # What `--plugin` takes to find it again.
    plugin: str | None = None
    # The chosen ones, as placing names them.
    skills: tuple[str, ...] = ()
    # One of agentpack's, whose version no tag overrides.
    has_manifest: bool = False


class NotThere(CheckFailed):
    """This commit does not hold what was asked for. Another may."""


def discover(files: Files, folder: str, plugin: str | None, skills: Sequence[str], choose: Chooser | None) -> Package:
    return _Search(files, folder).package(plugin, skills, choose)


def every_package(files: Files, folder: str) -> list[Package]:
    """Malformed entries too, and those that share a name. No entry's folder is looked at yet."""
    return _Search(files, folder).everything()


def describe_local(files: Files, package: Package) -> Package:
    return _Search(files, "").with_skills(package, ())


def describe_remote(files: Files, folder: str, entry: Entry, skills: Sequence[str]) -> Package:
    """The package that a marketplace's entry means, in that entry's own repository."""
    search = _Search(files, folder)
    own = search.plugin_at("")
    if own is None and search.has_marketplace:
        with suppress(NotThere):
            return replace(search.package(entry.name, skills, None), plugin=entry.name)
    listed = search.listed(entry._replace(subfolder="", picks=() if own else entry.picks))
    return search.with_skills(listed, skills)


class _Search:
    """Paths are from the folder that is searched, except in a `Package`."""

    def __init__(self, files: Files, folder: str) -> None:
        self._files = files
        usual = (*MARKETPLACES, *_PLUGIN_MANIFESTS, *FILENAMES, SKILL_FILE)
        likely = {posixpath.join(folder, name) for name in usual} & files.modes.keys()
        files.prefetch(likely - files.submodules.keys() | files.link_paths)
        self._tree = files.tree
        self._top = self._real_folder(folder)

    @property
    def has_marketplace(self) -> bool:
        return any(map(self._is_file, MARKETPLACES))

    def package(self, plugin: str | None, skills: Sequence[str], choose: Chooser | None) -> Package:
        plugins = self._plugins(is_asked_for=plugin is not None)
        if plugin is not None:
            return self.with_skills(self._named(plugins, plugin), skills)
        if len(plugins) == 1:
            with suppress(NotThere):
                return self.with_skills(plugins[0], skills)
        if skills:
            return self._only_skills(skills)
        if plugins:
            return self._sound(_chosen(plugins, choose))
        return self._without_plugin()

    def everything(self) -> list[Package]:
        entries = entries_of(self._read_if_there, lambda path: self._tree.is_folder(self._path(path)))
        if not entries:
            return self._plugins(is_asked_for=False) or [self._without_plugin()]
        own = self.plugin_at("")
        first_file = {entry.name: entry.file for entry in reversed(entries)}
        # A pinned entry means that commit, even if it is the repository's own plugin.
        return [
            self.listed(entry if dig(entry.data, "source", "sha") else _at_home(entry, own))
            for entry in entries
            if entry.file == first_file[entry.name]
        ]

    def with_skills(self, package: Package, wanted: Sequence[str]) -> Package:
        package = self._sound(package)
        if package.folder is None or not wanted:
            return package
        inside = _Search(self._files, package.folder)
        picks = tuple(f"{pick}/" for pick in package.picks or ())
        offered = [folder for folder in inside._skill_folders() if not picks or f"{folder}/".startswith(picks)]
        return replace(package, skills=tuple(inside._match_skills(wanted, offered)))

    def _plugins(self, *, is_asked_for: bool) -> list[Package]:
        own = self.plugin_at("")
        by_name: dict[str, Package] = {}
        for entry in self._entries(may_be_broken=own is not None or not is_asked_for):
            by_name.setdefault(entry.name, self.listed(_at_home(entry, own)))
        if by_name:
            return list(by_name.values())
        if own is not None:
            return [own]
        if not is_asked_for and (self._is_file(SKILL_FILE) or any(map(_is_in_skills, self._skill_folders()))):
            return []
        return self._nested_plugins()

    def _entries(self, *, may_be_broken: bool) -> list[Entry]:
        try:
            entries = entries_of(self._read_if_there, lambda path: self._tree.is_folder(self._path(path)))
        except CheckFailed:
            if may_be_broken and (self.plugin_at("") or self._skill_folders()):
                return []  # The build warns about that file.
            raise
        return [entry for entry in entries if not entry.is_malformed]

    def listed(self, entry: Entry) -> Package:
        folder = None if entry.subfolder is None else posixpath.join(self._top, entry.subfolder).removesuffix("/")
        description, version = _text(entry.data, "description"), _text(entry.data, "version")
        picks = (*entry.picks, *NOTICES) if entry.picks else ()
        return Package(folder, entry.name, description, version or None, picks, entry, entry.name)

    def _sound(self, package: Package) -> Package:
        """With its real folder, and the version that it states itself."""
        if package.folder is None or package.entry is None:
            return package
        inside = _Search(self._files, package.folder)
        own = None if package.picks else inside.plugin_at("")
        if own is not None and own.version is not None:
            package = replace(package, version=own.version, has_manifest=own.has_manifest)
        return replace(package, folder=inside._top)

    def plugin_at(self, folder: str) -> Package | None:
        """Also a project with a manifest of agentpack's."""
        path = self._path(folder)
        manifests = [data for name in _PLUGIN_MANIFESTS if (data := self._manifest(posixpath.join(folder, name)))]
        names = [name for name in FILENAMES if self._is_file(posixpath.join(folder, name))]
        has_manifest = False
        if names:
            with suppress(CheckFailed):
                tree = Tree(names, {}, lambda name: self._tree.read(posixpath.join(path, name)))
                application = load_manifest(tree).application
                manifests.insert(0, {**application, "name": application["id"].rpartition(".")[2]})
                has_manifest = True
            if not manifests and any(not name.endswith(".md") for name in names):
                return Package(path)  # Its build says what is wrong.
        if not manifests:
            return None
        name, description, version = (
            next(filter(None, (_text(data, key) for data in manifests)), "")
            for key in ("name", "description", "version")
        )
        return Package(path, name, description, version or None, has_manifest=has_manifest)

    def _manifest(self, path: str) -> JsonObject:
        if not self._is_file(path):
            return {}
        data = as_object(read_document(path, self._tree.read(self._path(path))).data)
        if posixpath.basename(path) == AGENT_MANIFEST and not posixpath.dirname(path).endswith("-plugin"):
            # Many other programs have a file of this name.
            return data if "agent-plugins.org" in str(data.get("$schema")) else {}
        return data

    def _nested_plugins(self) -> list[Package]:
        markers = {}
        for path in self._paths():
            name = next((name for name in _PLUGIN_MANIFESTS if path.endswith(f"/{name}")), None)
            if name is not None and not _SAMPLES.search(path) and not path.startswith("."):
                markers[path] = path.removesuffix(f"/{name}")
        self._files.prefetch(map(self._path, markers))
        found = {folder: plugin for folder in markers.values() if (plugin := self.plugin_at(folder))}
        by_name: dict[str, Package] = {}
        for folder, plugin in found.items():
            if found.keys().isdisjoint(parents(folder)):
                name = plugin.name or posixpath.basename(folder)
                by_name.setdefault(name, replace(plugin, name=name, plugin=name))
        return list(by_name.values())

    def _named(self, plugins: Sequence[Package], name: str) -> Package:
        for plugin in plugins:
            if plugin.name == name:
                return replace(plugin, plugin=name)
        hint = f"choose from {_listed(plugin.name for plugin in plugins)}" if plugins else "leave out --plugin"
        raise NotThere.of("plugin-unknown", f"this source has no plugin named {quoted(name)}", hint=hint)

    def _without_plugin(self) -> Package:
        if self._is_file(SKILL_FILE):
            return self._lone_skill()
        folders = self._skill_folders()
        offered = [folder for folder in folders if not _is_sample(folder)] or folders
        if self._files.commit is None and (offered or any(map(self._exists, _OTHER_PARTS))):
            return Package(self._top)  # Whoever names a folder means all of it.
        if offered:
            picks = [*map(_skills_folder, offered), *self._named_outside(offered), *_BESIDE_SKILLS, *NOTICES]
            return Package(self._top, picks=self._present(picks))
        if any(map(self._exists, _OTHER_PARTS)):
            return Package(self._top)
        hint = "pass --path or --ref if it lies elsewhere"
        if submodules := [path for path in self._files.submodules if path.startswith(self._top)]:
            hint = f"submodules are not fetched ({_listed(submodules)}): add the submodule's own repository"
        raise NotThere.of("source-empty", "this source holds no plugin, extension, marketplace or skill", hint=hint)

    def _lone_skill(self) -> Package:
        return Package(self._top, self._declared_name(""))

    def _only_skills(self, wanted: Sequence[str]) -> Package:
        matched = self._match_skills(wanted, self._skill_folders())
        if "" in matched.values():
            return replace(self._lone_skill(), skills=tuple(matched))
        picks = [*matched.values(), *self._named_outside(list(matched.values())), *NOTICES]
        return Package(self._top, picks=self._present(picks), skills=tuple(matched))

    def _named_outside(self, folders: Sequence[str]) -> list[str]:
        """The files and folders that these skills name by a path that climbs out of their own folders."""
        mains = {folder: self._tree.resolve(self._path(f"{folder}/{SKILL_FILE}")) for folder in folders}
        self._files.prefetch(filter(None, mains.values()))
        named = []
        for folder, main in mains.items():
            text = self._tree.read(main).decode(errors="replace") if main else ""
            named += [posixpath.normpath(f"{folder}/{path}") for path in _CLIMBING_PATH.findall(text)]
        return [path for path in named if not path.startswith("..")]

    def _skill_folders(self) -> list[str]:
        """The likeliest first."""
        folders = [posixpath.dirname(path) for path in self._paths() if posixpath.basename(path) == SKILL_FILE]
        linked = (path for path in self._below(self._tree.links) if self._is_file(f"{path}/{SKILL_FILE}"))
        folders += [path for path in linked if _is_in_skills(path)]
        return sorted(folders, key=lambda path: (_is_sample(path), not _is_in_skills(path), path.startswith("."), path))

    def _match_skills(self, wanted: Sequence[str], folders: Sequence[str]) -> dict[str, str]:
        """Each skill's folder, by the name that placing gives it."""
        known = {posixpath.basename(folder): folder for folder in reversed(folders) if folder}
        by_folder = known | {folder: folder for folder in folders}
        if not all(normalise(name) in by_folder for name in wanted):
            mains = (self._tree.resolve(self._path(posixpath.join(folder, SKILL_FILE))) for folder in folders)
            self._files.prefetch(filter(None, mains))
            known = {self._declared_name(folder): folder for folder in reversed(folders)} | known
            if "" in folders and self._top:
                known.setdefault(posixpath.basename(self._top), "")
        matched = {}
        for name in wanted:
            folder = known.get(name, by_folder.get(normalise(name)))
            if folder is None:
                hint = f"choose from {_listed(sorted(known))}" if known else "it has no skills, so name none"
                raise NotThere.of("skill-unknown", f"this source has no skill named {quoted(name)}", hint=hint)
            matched[posixpath.basename(folder) or self._declared_name("") or name] = folder
        return matched

    def _declared_name(self, folder: str) -> str:
        path = self._path(posixpath.join(folder, SKILL_FILE))
        return typed_text(read_document(path, self._tree.read(path)), "name") or ""

    def _real_folder(self, folder: str) -> str:
        real = self._tree.resolve(folder)
        if real is not None and not folder.startswith("/") and self._tree.is_folder(real):
            return real
        if not self._files.submodules.keys().isdisjoint((folder, *parents(folder))):
            message = "this lies in a submodule, which is not fetched"
            raise CheckFailed.of("submodule", message, path=folder, hint="add the submodule's own repository")
        hint = "write the path from the top of the source; case matters"
        raise NotThere.of("path-missing", "the source has no such folder inside it", path=folder, hint=hint)

    def _present(self, paths: Iterable[str]) -> tuple[str, ...]:
        found = set(filter(self._exists, paths))
        return tuple(sorted(path for path in found if found.isdisjoint(parents(path))))

    def _paths(self) -> list[str]:
        """A file that is a link counts, but nothing below a linked folder."""
        return self._below([*self._tree.files, *filter(self._tree.is_file, self._tree.links)])

    def _below(self, paths: Iterable[str]) -> list[str]:
        prefix = f"{self._top}/" if self._top else ""
        return [path.removeprefix(prefix) for path in paths if path.startswith(prefix)]

    def _path(self, path: str) -> str:
        return normalise(f"{self._top}/{path}")

    def _exists(self, path: str) -> bool:
        return self._tree.resolve(self._path(path)) is not None

    def _is_file(self, path: str) -> bool:
        return self._tree.is_file(self._path(path))

    def _read_if_there(self, path: str) -> bytes | None:
        return self._tree.read(self._path(path)) if self._is_file(path) else None


def _at_home(entry: Entry, own: Package | None) -> Entry:
    """A plugin's own marketplace often names it by the repository's public address."""
    is_own = own is not None and entry.subfolder is None and entry.name == own.name
    return entry._replace(subfolder="") if is_own else entry


def _chosen(plugins: Sequence[Package], choose: Chooser | None) -> Package:
    options = [Option(plugin.name, plugin.description) for plugin in plugins]
    if choose is not None:
        return plugins[options.index(choose(options))]
    names = visible(", ".join(option.name for option in options))
    message = f"this source has {len(options)} plugins: {names}"
    raise UsageError.of("choice-needed", message, hint="choose one with --plugin NAME, or skills with --skill NAME")


def _is_in_skills(folder: str) -> bool:
    return folder.startswith("skills/")


def _is_sample(folder: str) -> bool:
    return not _is_in_skills(folder) and _SAMPLES.search(f"{posixpath.dirname(folder)}/") is not None


def _skills_folder(folder: str) -> str:
    """Skills in one folder of skills often share files there."""
    return next((above for above in parents(folder) if posixpath.basename(above) == "skills"), folder)


def _text(data: JsonObject, key: str) -> str:
    value = data.get(key)
    return " ".join(value.split()) if isinstance(value, str) else ""


def _listed(names: Iterable[str]) -> str:
    return shortened(visible(", ".join(filter(None, names))), 2000)
