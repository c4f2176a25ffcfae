"""The part of a release record that follows from the files. Verification holds every field here to them."""

from typing import NamedTuple, Self

from agentpack.bundle.lock import Lock
from agentpack.core.about import BUNDLE_SUFFIX
from agentpack.core.jsondata import JsonObject, pick, without_none
from agentpack.core.tree import Tree
from agentpack.manifests.descriptor import Descriptor
from agentpack.manifests.model import REQUEST_MEMBERS, Manifest, PluginRequest, Suite


class Application(NamedTuple):
    id: str
    version: str
    name: str = ""
    description: str | None = None
    # `name` and, where stated, `url`.
    publisher: JsonObject | None = None
    license: str | None = None
    homepage: str | None = None
    repository: str | None = None

    @classmethod
    def from_json(cls, data: JsonObject) -> Self:
        return cls(**pick(data, *cls._fields))

    @property
    def bundle_name(self) -> str:
        return f"{self.id}-{self.version}{BUNDLE_SUFFIX}"

    def __str__(self) -> str:
        return f"{self.id} {self.version}"


class ManifestFacts(NamedTuple):
    path: str
    format: str
    digest: str


class DescriptorFacts(NamedTuple):
    path: str
    digest: str
    agent_version: str
    # "draft" or "bound".
    state: str
    # Whether its subject has signed it.
    signed: bool | None


class LockFacts(NamedTuple):
    # The release's content digest.
    digest: str
    files: int
    size: int


class FrameworkFacts(NamedTuple):
    name: str
    version: str | None = None


class Pin(NamedTuple):
    """A plugin that the manifest asks for, and the exact content that the lock pins it to."""

    name: str
    source: str
    version: str | None = None
    revision: str | None = None
    digest: str | None = None
    activate: list[str] | None = None


class SuiteFacts(NamedTuple):
    path: str
    kind: str
    required: bool


class Facts(NamedTuple):
    application: Application
    manifest: ManifestFacts
    descriptor: DescriptorFacts | None
    lock: LockFacts
    framework: FrameworkFacts | None
    plugins: tuple[Pin, ...]
    evaluations: tuple[SuiteFacts, ...]
    # Those of REQUEST_MEMBERS that are stated. Their shape depends on the manifest's format.
    requests: JsonObject

    @classmethod
    def from_json(cls, record: JsonObject) -> Self:
        """Members that this version does not know are left behind, so no code can read one as checked."""
        lock = record["lock"]
        return cls(
            application=Application.from_json(record["application"]),
            manifest=ManifestFacts(**pick(record["manifest"], "path", "format", "digest")),
            descriptor=_parse_descriptor(record["descriptor"]),
            lock=LockFacts(lock["digest"], int(lock["files"]), int(lock["size"])),
            framework=_parse_framework(record.get("framework")),
            plugins=tuple(Pin(**pick(pin, *Pin._fields)) for pin in record["dependencies"]["plugins"]),
            evaluations=tuple(
                SuiteFacts(suite["path"], suite["kind"], suite["required"]) for suite in record["evaluations"]
            ),
            requests=pick(record, *REQUEST_MEMBERS),
        )


def facts_in_files(
    tree: Tree, lock: Lock, lock_digest: str, manifest: Manifest, descriptor: Descriptor | None
) -> JsonObject:
    """As the record spells them. A build writes these members, and verification works them out again."""
    return {
        "application": manifest.application,
        "manifest": {"path": manifest.path, "format": manifest.format, "digest": lock.digest_of(tree, manifest.path)},
        "descriptor": _descriptor_json(descriptor),
        "lock": {"digest": lock_digest, "files": len(lock.files), "size": lock.total_size},
        "dependencies": {"plugins": [_pin_json(plugin, lock) for plugin in manifest.plugins]},
        "evaluations": [suite_entry(suite) for suite in manifest.evaluations],
        **without_none({"framework": manifest.framework}),
        **pick(manifest.requests, *REQUEST_MEMBERS),
    }


def suite_entry(suite: Suite, result: str = "not_run") -> JsonObject:
    return {"path": suite.path or ".", "kind": suite.kind, "required": suite.required, "result": result}


def _pin_json(plugin: PluginRequest, lock: Lock) -> JsonObject:
    pin: JsonObject = {"name": plugin.name, "source": plugin.source}
    pin |= pick(lock.plugins.get(plugin.name), "version", "revision", "digest")
    if plugin.digest is not None:
        pin["digest"] = plugin.digest
    if plugin.activate is not None:
        pin["activate"] = list(plugin.activate)
    return pin


def _descriptor_json(descriptor: Descriptor | None) -> JsonObject | None:
    if descriptor is None:
        return None
    return {
        "path": descriptor.path,
        "digest": descriptor.digest,
        "agentVersion": descriptor.data["agent_version"],
        "state": descriptor.state,
        "signed": descriptor.is_signed,
    }


def _parse_descriptor(data: JsonObject | None) -> DescriptorFacts | None:
    if data is None:
        return None
    return DescriptorFacts(data["path"], data["digest"], data["agentVersion"], data["state"], data.get("signed"))


def _parse_framework(data: JsonObject | None) -> FrameworkFacts | None:
    if data is None:
        return None
    return FrameworkFacts(data["name"], data.get("version"))
