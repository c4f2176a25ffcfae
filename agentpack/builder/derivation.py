"""The manifest, the descriptor and the plugin manifest of a project that has none. They ship, and are on no disk."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from agentpack.builder.installed import without_installed_servers
from agentpack.builder.marketplace import COMPONENT_MEMBERS, MARKETPLACES, NOTICES, Entry
from agentpack.builder.proposal import Proposal, draft_descriptor, native_version, propose, slug
from agentpack.builder.selection import Selection
from agentpack.core.about import DESCRIPTOR_PATH
from agentpack.core.errors import CheckFailed, UsageError
from agentpack.core.git import GitFailed
from agentpack.core.jsondata import JsonObject, pick, pretty, texts_in
from agentpack.core.paths import is_safe_id, is_safe_version, parents
from agentpack.core.reading import read_range
from agentpack.frameworks.framework import Strength
from agentpack.frameworks.inventory import Inventory, take_inventory
from agentpack.frameworks.native import NativeFiles
from agentpack.frameworks.parts import GENERIC
from agentpack.frameworks.table import Detection, detect
from agentpack.manifests import agentapp
from agentpack.manifests.agentapp_schema import ID_PATTERN
from agentpack.manifests.formats import FILENAMES
from agentpack.manifests.settings import NAMESPACE_PATTERN

MANIFEST_PATH = agentapp.FILENAMES[0]
VERSION_OUTSIDE_GIT = "0.1.0"
_PROJECT_MARKERS = (*agentapp.FILENAMES, *MARKETPLACES.values())
# Any repository may have a `tools/` or a `migrations/` folder.
_AGENT_COMPONENTS = ("instructions", "agent-skill", "subagent", "mcp-config")


class Naming(NamedTuple):
    """What the command line says a derived release is called."""

    app_id: str | None = None
    namespace: str | None = None
    version: str | None = None

    def check(self) -> None:
        if self.app_id is not None and not (re.fullmatch(ID_PATTERN, self.app_id) and is_safe_id(self.app_id)):
            raise UsageError.of("usage", "--id must be a lower-case reverse-domain name, such as com.example.notes")
        if self.namespace is not None and not (
            re.fullmatch(NAMESPACE_PATTERN, self.namespace) and len(self.namespace) < 64
        ):
            raise UsageError.of("usage", "--namespace must be a lower-case reverse-domain name, such as com.example")
        if self.version is not None and not is_safe_version(self.version):
            raise UsageError.of("usage", "--version must be at most 64 letters, digits and . _ + -, such as 1.2.0")


class ChosenVersion(NamedTuple):
    text: str
    # The file that states it, from the project's folder, if one does.
    file: str | None
    # How to get the next one.
    hint: str
    is_counted: bool = False

    @classmethod
    def stated_in(cls, text: str, file: str) -> "ChosenVersion":
        return cls(text, file, f"raise the version in {file}")


class Derived(NamedTuple):
    files: dict[str, bytes]
    proposal: Proposal
    # The chosen framework first, then the runners-up.
    detections: list[Detection]
    version: ChosenVersion
    has_agent_content: bool


def has_manifest(folder: Path) -> bool:
    """Also one that a rule hides, which is a mistake to report. An APP.md with no frontmatter is somebody's notes."""
    for name in FILENAMES:
        if name.endswith(".md") and (folder / name).is_file():
            start = (
                b"".join(read_range(folder / name, 0, 256)).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
            )
            if start.startswith(b"---"):
                return True
        elif os.path.lexists(folder / name):
            return True
    return False


def derive(
    selection: Selection, naming: Naming, entry: Entry | None, *, entry_file: str = "", framework: str | None = None
) -> Derived:
    """Adds the files to `selection` too. `entry_file` is the way from the project's folder to the entry's file."""
    files = _plugin_manifest(selection, entry) if entry else {}
    selection.add(files)
    native = NativeFiles(selection.tree)
    detections = detect(without_installed_servers(native))
    name = framework or (detections[0].name if detections else GENERIC)
    chosen = next((found for found in detections if found.name == name), Detection(name, Strength.MANIFEST, []))
    inventory = take_inventory(native, None)

    version = _version(selection, inventory, chosen, naming, entry, entry_file)
    proposal = propose(inventory, chosen, selection.root.resolve().name, version.text)
    application = proposal.manifest["application"]
    own_name = slug(entry.name) if entry else ""
    application["id"] = naming.app_id or f"{naming.namespace or 'local'}.{own_name or application['id']}"
    if entry and "description" not in application and isinstance(entry.data.get("description"), str):
        application["description"] = " ".join(entry.data["description"].split())

    files[MANIFEST_PATH] = pretty(proposal.manifest)
    descriptor = draft_descriptor(application)
    if descriptor is not None and not os.path.lexists(selection.root / DESCRIPTOR_PATH):
        files[DESCRIPTOR_PATH] = pretty(descriptor)
    selection.add(files)
    detections = [chosen, *(found for found in detections if found is not chosen)]
    return Derived(files, proposal, detections, version, _has_agent_content(inventory, detections))


def _has_agent_content(inventory: Inventory, detections: list[Detection]) -> bool:
    """Of its own: a folder that only holds other projects is a workspace."""
    paths = [path for found in detections for path in found.evidence]
    paths += [
        item.path for item in inventory.components if item.type in _AGENT_COMPONENTS or item.path.endswith("hooks.json")
    ]
    tree = inventory.files.tree
    return any(
        not any(tree.is_file(f"{folder}/{name}") for folder in parents(path) for name in _PROJECT_MARKERS)
        for path in paths
    )


def _plugin_manifest(selection: Selection, entry: Entry) -> dict[str, bytes]:
    """What an entry defines would be lost outside its marketplace, so it ships in the plugin's own manifest."""
    native = NativeFiles(selection.tree)
    path = entry.manifest_path
    if not selection.tree.is_file(path):
        is_defined = any(
            found.strength == Strength.MANIFEST and found.evidence[0].endswith("plugin.json")
            for found in detect(native)
        )
        needs_none = is_defined and not pick(entry.data, *COMPONENT_MEMBERS)
        return {} if needs_none else {path: pretty(entry.as_manifest)}
    own = native.data(path)
    if path in native.doubtful:
        return {}
    additions = {key: _merged(own.get(key), value) for key, value in pick(entry.data, *COMPONENT_MEMBERS).items()}
    merged: JsonObject = own | additions
    return {} if merged == own else {path: pretty(merged)}


def _merged(own: object, listed: object) -> object:
    if own is None or own == listed:
        return listed
    if isinstance(own, dict) and isinstance(listed, dict):
        return own | {key: _merged(own.get(key), value) for key, value in listed.items()}
    items = [item for side in (own, listed) for item in (side if isinstance(side, list) else [side])]
    return [item for index, item in enumerate(items) if item not in items[:index]]


def _version(
    selection: Selection,
    inventory: Inventory,
    framework: Detection,
    naming: Naming,
    entry: Entry | None,
    entry_file: str,
) -> ChosenVersion:
    if naming.version is not None:
        return ChosenVersion(naming.version, None, "pass another --version")
    stated = native_version(inventory, framework)
    if stated is not None and os.path.exists(selection.root / stated[1]):
        return ChosenVersion.stated_in(*stated)
    for listed in texts_in(entry.data.get("version")) if entry else ():
        if is_safe_version(listed):
            return ChosenVersion.stated_in(listed, entry_file)
    return _counted_version(selection, entry.picks if entry else ())


def _counted_version(selection: Selection, picks: tuple[str, ...]) -> ChosenVersion:
    checkout = selection.checkout
    if checkout is None or (checkout.status is None and not checkout.problem):
        return ChosenVersion(
            VERSION_OUTSIDE_GIT, None, "state a version in the project's own manifest, or pass --version"
        )
    hint = "run `git fetch --unshallow` (in CI, set `fetch-depth: 0`), state a version, or pass --version"
    try:
        history = checkout.history
    except GitFailed as failure:
        message = f"no version is stated, and git cannot count this folder's commits ({failure})"
        raise CheckFailed.of("version-unknown", message, hint="mend that, state a version, or pass --version") from None
    if history.is_shallow:
        message = "no version is stated, and a shallow clone cannot count this folder's commits"
        raise CheckFailed.of("version-unknown", message, hint=hint)
    paths = [(checkout.prefix + pick).removesuffix("/") for pick in ((*picks, *NOTICES) if picks else ("",))]
    commits = set[int]().union(*map(history.touching, paths))
    hint = (
        "the version counts the commits that touch this folder, and not those that only change a marketplace entry or"
        " an ignore rule above it: commit a change in the folder, or state a version"
    )
    return ChosenVersion(f"0.0.{len(commits)}", None, hint, is_counted=True)
