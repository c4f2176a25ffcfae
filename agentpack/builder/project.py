"""Reads a project and drafts its record: what `validate`, `build` and `diff` have in common."""

import os
import posixpath
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from agentpack.builder.advice import advise
from agentpack.builder.derivation import ChosenVersion, Naming, derive, has_manifest
from agentpack.builder.pins import Pinner
from agentpack.builder.proposal import slug
from agentpack.builder.selection import Selection
from agentpack.builder.source_file import changed_while_read
from agentpack.builder.workspace import Member, member_at
from agentpack.bundle.claims import ListedLayer
from agentpack.bundle.contents import Contents
from agentpack.bundle.facts import facts_in_files
from agentpack.bundle.lock import Entry, Lock, parse_lock
from agentpack.bundle.record import Record, make_record
from agentpack.core import limits
from agentpack.core.about import DESCRIPTOR_PATH, LOCK_PATH, SETTINGS_PATH
from agentpack.core.digests import digest_of
from agentpack.core.errors import CheckFailed, UsageError, raise_on_errors
from agentpack.core.findings import Finding, by_place, strictly, warning
from agentpack.core.jsondata import JsonObject
from agentpack.core.paths import normalise
from agentpack.core.reading import read_limited
from agentpack.frameworks.inventory import Inventory, parts_of, take_inventory
from agentpack.frameworks.native import NativeFiles
from agentpack.frameworks.servers import check_requested
from agentpack.manifests.claims import provenance_kinds
from agentpack.manifests.descriptor import Descriptor, validate_descriptor
from agentpack.manifests.evidence import Evidence, ProjectState, assess
from agentpack.manifests.formats import FILENAMES, INPUTS, find_manifest, validate_manifest
from agentpack.manifests.model import Manifest, PluginRequest, Request
from agentpack.manifests.settings import Settings, read_settings

_NO_NAMING = Naming()


@dataclass(frozen=True)
class Project:
    selection: Selection
    # `None` if it is too broken to load; `manifest_findings` then holds an error.
    manifest: Manifest | None
    descriptor: Descriptor | None
    settings: Settings
    inventory: Inventory
    manifest_findings: Sequence[Finding]
    other_findings: Sequence[Finding]
    report: JsonObject
    # Set if agentpack made the manifest. Then nothing is written into the project.
    derived_version: ChosenVersion | None

    @property
    def is_derived(self) -> bool:
        return self.derived_version is not None

    @property
    def version_origin(self) -> ChosenVersion:
        manifest = self.sound_manifest()
        return self.derived_version or ChosenVersion.stated_in(manifest.application["version"], manifest.path)

    @property
    def findings(self) -> list[Finding]:
        return [*self.manifest_findings, *self.other_findings]

    def sound_manifest(self) -> Manifest:
        if self.manifest is None:
            raise CheckFailed(*self.findings)
        return self.manifest

    def offline_pins(self) -> tuple[dict[str, JsonObject], list[Finding]]:
        """From the earlier lock and from local folders."""
        manifest, earlier = self.sound_manifest(), None
        with suppress(CheckFailed):  # `build` reports a damaged lock.
            earlier = earlier_lock(self.selection.root) if manifest.plugins else None
        return self.pin_plugins(earlier.plugins if earlier else {}, None)

    def pin_plugins(
        self, earlier: Mapping[str, JsonObject], resolve_oci: Callable[[PluginRequest], JsonObject | None] | None
    ) -> tuple[dict[str, JsonObject], list[Finding]]:
        manifest = self.sound_manifest()
        if not manifest.plugins:
            return {}, []
        # Few projects have plugins, and loading modules is half of a small build's time.

        return Pinner(self.selection, earlier, resolve_oci).pin_all(manifest)

    def assess(
        self, pins: Mapping[str, JsonObject], evaluations: Sequence[JsonObject], source: JsonObject | None
    ) -> tuple[Evidence, list[Finding]]:
        manifest = self.sound_manifest()
        facts = ProjectState(
            has_instructions=any(item.type in ("instructions", "agent-skill") for item in self.inventory.components),
            has_descriptor=self.descriptor is not None,
            unpinned_plugins=[item.name for item in manifest.plugins if item.name not in pins and not item.digest],
            evaluations=evaluations,
            clean_revision=source is not None and not source["dirty"],
            ships=lambda path: self.selection.tree.is_file(normalise(path)),
        )
        return assess(manifest, self.settings.claims, facts)


def examine(
    root: Path,
    *,
    manifest_path: str | None = None,
    format_version: str | None = None,
    honour_ignores: bool = True,
    member: Member | None = None,
    naming: Naming = _NO_NAMING,
) -> Project:
    """Collects findings instead of raising them, so that one run shows them all."""
    naming.check()
    is_picked = member is not None and member.entry is not None and bool(member.entry.picks)
    is_derived = honour_ignores and manifest_path is None and (is_picked or not has_manifest(root))
    own_name = slug(member.name) if member else None
    if member is None and honour_ignores:
        member = member_at(root, has_manifest=not is_derived)
    selection = member.select() if member else Selection(root, honour_ignores=honour_ignores)
    read_beside = partial(_read_if_there, root)
    # From the disk, as a project may keep this file out of its releases.
    own_settings = None if is_picked else read_beside(SETTINGS_PATH)
    settings, settings_findings = read_settings(own_settings)
    if member is not None:
        settings = member.settings(None if own_settings is None else settings)
    version = _derive(selection, member, settings, naming) if is_derived else None

    tree = selection.tree
    hidden = [
        finding for name in INPUTS if not tree.is_file(name) and (finding := selection.ignored(f'"{name}"', name, name))
    ]
    if not any(map(tree.is_file, FILENAMES)):
        # A manifest that is there but would not ship needs other advice than "run init".
        raise_on_errors(finding for finding in hidden + tree.check_links() if finding.path in FILENAMES)
    request = Request(folder_name=root.resolve().name, format_version=format_version, read_withheld=read_beside)
    validation = validate_manifest(tree, manifest_path or find_manifest(tree), request)
    manifest = validation.manifest
    if manifest is not None and not is_derived:
        require_agreement(manifest, naming, own_name)
    descriptor, descriptor_findings = _descriptor(
        selection, manifest, is_optional=is_derived or _was_proposed(settings)
    )
    inventory = take_inventory(NativeFiles(tree), manifest)
    others = [*hidden, *descriptor_findings, *settings_findings, *selection.check(), *inventory.findings]
    others += selection.check_agent_ships(has_components=bool(inventory.components))
    if manifest is not None:
        others += check_requested(inventory.servers, manifest.requests.get("authority"))
    others += advise(selection, inventory, manifest, is_derived=is_derived)
    own = by_place([*validation.findings, *selection.check_named(validation.named_paths)])
    return Project(selection, manifest, descriptor, settings, inventory, own, others, validation.report, version)


def files_to_ship(root: Path) -> Selection:
    """With the files that a build would derive, if it could."""
    if not has_manifest(root):
        with suppress(CheckFailed):
            return examine(root).selection
    member = member_at(root, has_manifest=True)
    return member.select() if member else Selection(root)


def _derive(selection: Selection, member: Member | None, settings: Settings, naming: Naming) -> ChosenVersion:
    if settings.workspace is not None:
        naming = naming._replace(namespace=naming.namespace or settings.workspace.namespace)
    entry = member.entry if member else None
    entry_file = posixpath.relpath(f"/{entry.file}", f"/{member.subfolder}") if member and entry else ""
    derived = derive(selection, naming, entry, entry_file=entry_file)
    if not derived.has_agent_content:
        raise_on_errors(strictly(selection.check_agent_ships(has_components=False)))
        message = "there is no manifest here, and no agent's instructions, skills, servers or plugin to derive one from"
        hint = "pass --workspace if the projects are below it, or run `agentpack init` to write a manifest"
        raise CheckFailed.of("manifest-missing", message, hint=hint)
    return derived.version


def require_agreement(manifest: Manifest, naming: Naming, member_name: str | None = None) -> None:
    """A member gets no other id in the namespace either, as that may be another member's."""
    app_id = manifest.application["id"]
    if naming.namespace is not None and naming.app_id is None:
        wanted = f"{naming.namespace}.{member_name or app_id.removeprefix(f'{naming.namespace}.')}"
        if app_id != wanted:
            message = f"this claims the id {app_id}, which is not one that --namespace {naming.namespace} gives it"
            hint = "correct the id, or leave out --namespace; `release --workspace --mirror` replaces every id"
            raise CheckFailed.of("namespace-differs", message, path=manifest.path, hint=hint)
    for flag, given, stated in (("--id", naming.app_id, "id"), ("--version", naming.version, "version")):
        if given not in (None, manifest.application[stated]):
            message = f"{flag} is for a project with no manifest, and this one states {manifest.application[stated]}"
            raise UsageError.of("usage", message, path=manifest.path, hint=f"edit that file, or leave out {flag}")


def earlier_lock(root: Path) -> Lock | None:
    return parse_lock(read_limited(root / LOCK_PATH, limits.LOCK_BYTES)) if os.path.lexists(root / LOCK_PATH) else None


def draft(
    project: Project,
    entries: Mapping[str, Entry],
    pins: Mapping[str, JsonObject],
    evaluations: Sequence[JsonObject],
    layers: Sequence[ListedLayer] = (),
) -> tuple[Contents, list[Finding]]:
    """The lock and the record for these hashes. The findings are about evidence."""
    lock = Lock(entries, pins)
    lock_bytes = lock.to_bytes()
    limits.LOCK_BYTES.check(len(lock_bytes), LOCK_PATH)
    record, findings = draft_record(project, lock, digest_of(lock_bytes), evaluations, layers)
    manifest, tree = project.sound_manifest(), project.selection.tree
    return Contents(record, lock, lock_bytes, tree, manifest, project.descriptor), findings


def draft_record(
    project: Project, lock: Lock, lock_digest: str, evaluations: Sequence[JsonObject], layers: Sequence[ListedLayer]
) -> tuple[Record, list[Finding]]:
    manifest, tree = project.sound_manifest(), project.selection.tree
    for path, digest in project.selection.digests_read.items():
        if lock.files[path].digest != digest:
            raise changed_while_read(path)
    source = project.selection.source()
    evidence, findings = project.assess(lock.plugins, evaluations, source)
    record = make_record(
        facts_in_files(tree, lock, lock_digest, manifest, project.descriptor),
        parts=parts_of(project.inventory, lock),
        source=source,
        evaluations=evaluations,
        evidence=evidence.to_json(),
        layers=layers,
    )
    return record, findings


def _descriptor(
    selection: Selection, manifest: Manifest | None, *, is_optional: bool
) -> tuple[Descriptor | None, list[Finding]]:
    if not selection.tree.is_file(DESCRIPTOR_PATH):
        if is_optional:
            return None, []  # agentpack made this manifest, so nobody here has asked for a descriptor.
        message = "there is no Agent Descriptor, so the release does not say what the agent does"
        hint = "describe the project in its manifest; then `agentpack init` drafts one"
        return None, [warning("descriptor-missing", message, path=DESCRIPTOR_PATH, hint=hint)]
    descriptor, findings = validate_descriptor(DESCRIPTOR_PATH, selection.tree.read(DESCRIPTOR_PATH))
    if selection.by_path.get(DESCRIPTOR_PATH) and selection.by_path[DESCRIPTOR_PATH].content is not None:
        findings = [finding for finding in findings if finding.severity == "error"]  # Nobody can edit a derived one.
    if descriptor and manifest and descriptor.data["agent_version"] != manifest.application["version"]:
        versions = descriptor.data["agent_version"], manifest.path, manifest.application["version"]
        message = "agent_version is {}, but {} has {}".format(*versions)
        findings.append(warning("descriptor-version", message, path=DESCRIPTOR_PATH, hint="make them the same"))
    return descriptor, findings


def _was_proposed(settings: Settings) -> bool:
    return "generated_proposal" in provenance_kinds(settings.claims.sections.get("application"))


def _read_if_there(root: Path, name: str) -> bytes | None:
    return read_limited(root / name) if (root / name).exists() else None
