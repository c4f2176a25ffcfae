"""A folder of many projects, and the place of one project in it."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from agentpack.builder.checkout import find_checkout, find_outermost_top
from agentpack.builder.installed import stores_around
from agentpack.builder.marketplace import MARKETPLACES, NOTICES, Entry, read_entries
from agentpack.builder.proposal import slug
from agentpack.builder.selection import Selection
from agentpack.builder.walk import OWN_IGNORE_FILE, Surroundings, hides_folder
from agentpack.core.about import SETTINGS_PATH
from agentpack.core.documents import read_document
from agentpack.core.errors import CheckFailed, raise_on_errors
from agentpack.core.findings import Finding, error
from agentpack.core.jsondata import dig
from agentpack.core.paths import parents
from agentpack.core.reading import read_limited
from agentpack.core.tree import Tree
from agentpack.frameworks.globs import find
from agentpack.manifests.formats import FILENAMES, INPUTS, load_manifest
from agentpack.manifests.settings import Settings, read_settings

# The files that make a folder a project of its own, and that may hold its name.
_NATIVE_MANIFESTS = (
    *(".claude-plugin/plugin.json", ".codex-plugin/plugin.json", ".cursor-plugin/plugin.json"),
    *("plugin.json", "gemini-extension.json", "SKILL.md"),
)
# Without a list of members, these are taken to be a repository's own tooling and test data.
_NOT_FOR_RELEASE = re.compile(r"\.[^/]+/.*|(.*/)?(tests?|__tests__|fixtures|testdata)/.*")
_REPOSITORY_PART = re.compile(r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*")
_RENAME = "rename one of them; only a to z and digits count in a name"
# Outside git, nothing marks where a workspace could begin.
_MOST_LEVELS_UP = 3


class Member(NamedTuple):
    # Fit to be the last part of a repository's name.
    name: str
    folder: Path
    # From the workspace's root.
    subfolder: str
    around: Surroundings
    # The root's.
    root_settings: Settings
    entry: Entry | None = None
    # Why it cannot be built.
    problem: Finding | None = None

    def select(self) -> Selection:
        if self.problem is not None:
            raise CheckFailed(self.problem)
        if self.entry is None or not self.entry.picks:
            return Selection(self.folder, around=self.around)
        selection = Selection(self.folder, around=self.around, only=(*self.entry.picks, *NOTICES))
        for pick in self.entry.picks:
            if selection.tree.resolve(pick) is None:
                message = f'"{self.entry.name}" picks {pick}, which does not exist or does not ship'
                raise CheckFailed.of("workspace-invalid", message, path=self.entry.file, line=self.entry.line)
        return selection

    def settings(self, own: Settings | None) -> Settings:
        """The root's, with the member's own laid over them. Evidence is never shared."""
        start = f"{self.subfolder}/" if self.subfolder else ""
        inherited = tuple(
            allowance._replace(path=allowance.path.removeprefix(start), line=None)
            for allowance in self.root_settings.allowances
            if allowance.path.startswith(start)
        )
        if own is None:
            return self.root_settings._replace(allowances=inherited, claims=Settings().claims)
        states_namespace = own.workspace is not None and own.workspace.namespace is not None
        is_timeout_stated = own.eval_timeout != Settings().eval_timeout
        return own._replace(
            workspace=own.workspace if states_namespace else self.root_settings.workspace,
            strict=own.strict or self.root_settings.strict,
            eval_timeout=own.eval_timeout if is_timeout_stated else self.root_settings.eval_timeout,
            allowances=(*inherited, *own.allowances) if self.subfolder else inherited,
        )


class Skipped(NamedTuple):
    name: str
    reason: str


class Named(Protocol):
    """A member of a workspace or of a mirror."""

    @property
    def name(self) -> str: ...

    @property
    def subfolder(self) -> str: ...


class Roster(Protocol):
    """A workspace or a mirror."""

    @property
    def members(self) -> Sequence[Named]: ...

    @property
    def skipped(self) -> Sequence[Skipped]: ...


class Workspace(NamedTuple):
    root: Path
    members: tuple[Member, ...]
    skipped: tuple[Skipped, ...]


def find_workspace(root: Path) -> Workspace:
    real = root.resolve()
    around = Surroundings(real, find_checkout(real))
    settings = _root_settings(real)
    globs = settings.workspace.members if settings.workspace else None
    entries = read_entries(real)
    skipped = []
    places: list[tuple[str, Entry | None]] = []
    if globs is not None:
        for subfolder in _matching(around, globs):
            own = [entry for entry in entries if entry.subfolder == subfolder]
            places += [(subfolder, entry) for entry in own] or [(subfolder, None)]
    elif entries:
        remote = [entry for entry in entries if entry.subfolder is None and not entry.is_malformed]
        places = [(entry.subfolder or "", entry) for entry in entries if entry not in remote]
        skipped = [Skipped(entry.name, "its source is remote") for entry in remote]
    else:
        found = _projects_below(around)
        places = [(subfolder, None) for subfolder in found if not _NOT_FOR_RELEASE.fullmatch(subfolder)]
        reason = "it lies in a hidden folder or among tests, and [workspace] members does not list it"
        skipped = [Skipped(subfolder, reason) for subfolder in found if _NOT_FOR_RELEASE.fullmatch(subfolder)]

    members = []
    for subfolder, entry in places:
        member = _member(root, around, settings, subfolder, entry)
        ignored = None if member.problem else _why_ignored(around, subfolder)
        if ignored is None:
            members.append(member)
        else:
            skipped.append(Skipped(member.name, ignored))
    if not members:
        hint = f"add a marketplace file, or list [workspace] members in {SETTINGS_PATH}"
        raise CheckFailed.of("workspace-invalid", "this workspace has no local member", path=str(root), hint=hint)
    return Workspace(root, tuple(sorted(_without_twins(members), key=lambda member: member.name)), tuple(skipped))


def _why_ignored(around: Surroundings, subfolder: str) -> str | None:
    if any(store.is_relative_to(around.root) for store in stores_around(around.root / subfolder)):
        return "it is an installed package"
    checkout = around.checkout
    is_tracked = checkout is not None and (subfolder in checkout.tracked_folders or subfolder in checkout.modes)
    for file in (OWN_IGNORE_FILE,) if is_tracked else (OWN_IGNORE_FILE, ".gitignore"):
        rule = hides_folder(around.root, around.root / subfolder, file)
        if rule is not None:
            return f'{file} ignores "{rule.pattern}"'
    return None


def member_at(folder: Path, *, has_manifest: bool) -> Member | None:
    """The place of a project that is built on its own, so that it comes out as it would with its workspace."""
    real = folder.resolve()
    top = find_outermost_top(real)
    levels = len(real.relative_to(top).parts) if top else _MOST_LEVELS_UP
    for root in (real, *real.parents[:levels]):
        subfolder = "/".join(real.relative_to(root).parts)
        entry = None if has_manifest else _only_entry(root, subfolder)
        if entry is not None or (subfolder and _declares_workspace(root)):
            member = _member(root, Surroundings(root, None), _root_settings(root), subfolder, entry)
            return member._replace(folder=folder)
    return None


def _only_entry(root: Path, subfolder: str) -> Entry | None:
    if not any((root / file).is_file() for file in MARKETPLACES):
        return None
    try:
        own = [entry for entry in read_entries(root) if entry.subfolder == subfolder]
    except CheckFailed:
        if subfolder:
            raise
        return None  # The project ships that file, and its findings say what is wrong with it.
    return own[0] if len(own) == 1 and not own[0].picks else None


def _declares_workspace(root: Path) -> bool:
    file = root / SETTINGS_PATH
    if not file.is_file() or b"workspace" not in read_limited(file).replace(b"\0", b""):
        return False
    return _root_settings(root).workspace is not None


def _root_settings(root: Path) -> Settings:
    file = root / SETTINGS_PATH
    settings, findings = read_settings(read_limited(file) if file.exists() else None, str(file))
    raise_on_errors(findings)
    return settings


def _member(root: Path, around: Surroundings, settings: Settings, subfolder: str, entry: Entry | None) -> Member:
    folder = around.root / subfolder
    problem = _entry_problem(entry, folder, around.root) if entry else None
    stated = entry.name if entry else _stated_name(folder)
    name = stated if _REPOSITORY_PART.fullmatch(stated) and len(stated) <= 60 else slug(stated) or slug(folder.name)
    return Member(name or "agent", root / subfolder, subfolder, around, settings, entry, problem)


def _entry_problem(entry: Entry, folder: Path, root: Path) -> Finding | None:
    if entry.is_malformed:
        message = f'"{entry.name}" needs a "name" and a "source"'
    elif not (folder.is_dir() and folder.resolve().is_relative_to(root)):
        message = f'the source of "{entry.name}" is not a folder inside the workspace'
    elif folder.resolve() != folder:
        # An ignore rule could be written for either path, and would miss the other.
        message = f'the source of "{entry.name}" leads through a link, to {folder.resolve().relative_to(root)}'
    else:
        return None
    return error("workspace-invalid", message, path=entry.file, line=entry.line, hint="correct that entry")


def _stated_name(folder: Path) -> str:
    for file in _NATIVE_MANIFESTS:
        with suppress(OSError, CheckFailed):
            name = dig(read_document(file, read_limited(folder / file)).data, "name")
            if isinstance(name, str) and name.strip():
                return name
    return folder.name


def _matching(around: Surroundings, globs: tuple[str, ...]) -> list[str]:
    tree = Selection(around.root, around=around).tree
    found: dict[str, None] = {}
    for glob in globs:
        pattern = glob.removeprefix("./").strip("/")
        folders = [""] if pattern in ("", ".") else find(tree, "", f"{pattern}/")
        if not folders:
            message = f'workspace.members: "{glob}" matches no folder that ships'
            raise CheckFailed.of("workspace-invalid", message, path=SETTINGS_PATH, hint="correct it, or remove it")
        found |= dict.fromkeys(folders)
    return list(found)


def _projects_below(around: Surroundings) -> list[str]:
    """The outermost ones: a skill inside a plugin belongs to that plugin."""
    found = set()
    for path in Selection(around.root, around=around).tree.files:
        markers = (name for name in (*_NATIVE_MANIFESTS, *FILENAMES) if path.endswith(f"/{name}"))
        marker = next(markers, None)
        # What is left for a manifest at the root itself is its tool's hidden folder.
        if marker is not None and not re.search(r"(?:^|/)\.[^/]*-plugin/$", path.removesuffix(marker)):
            found.add(path.removesuffix(f"/{marker}"))
    return sorted(folder for folder in found if found.isdisjoint(parents(folder)))


def _without_twins(members: list[Member]) -> Iterator[Member]:
    """Two members of one name or id would overwrite each other, so neither is built."""
    places: dict[str, list[str]] = defaultdict(list)
    keys = [(f"name {slug(member.name)}", *_stated_id(member)) for member in members]
    for member, own in zip(members, keys, strict=True):
        for key in own:
            places[key].append(member.subfolder or ".")
    for member, own in zip(members, keys, strict=True):
        shared = next((key for key in own if len(places[key]) > 1), None)
        if shared is None:
            yield member
        else:
            message = f"{' and '.join(places[shared])} have the same {shared}"
            yield member._replace(problem=error("workspace-invalid", message, hint=_RENAME))


def _stated_id(member: Member) -> list[str]:
    names = [name for name in INPUTS if os.path.isfile(member.folder / name)]
    if member.problem or (member.entry and member.entry.picks) or not set(names) & set(FILENAMES):
        return []
    try:
        manifest = load_manifest(Tree(names, {}, lambda name: read_limited(member.folder / name)))
    except CheckFailed:
        return []  # Its build says why.
    return [f"id {manifest.application['id']}"]
