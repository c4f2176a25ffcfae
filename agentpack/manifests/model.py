"""The one model that every manifest format loads into."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from agentpack.core.findings import Finding
from agentpack.core.jsondata import JsonObject

COMPONENT_TYPES = (
    "instructions",
    "agent-skill",
    "subagent",
    "tool",
    "mcp-config",
    "knowledge",
    "artifact-definition",
    "migration",
)
REQUEST_MEMBERS = ("authority", "instances", "environment", "workspace", "triggers", "interfaces")


class NamedPath(NamedTuple):
    """A path that the manifest `source` names at `line`, so it must exist and ship."""

    path: str
    role: str
    source: str
    line: int | None = None
    # Some formats only warn about a path that is not there. One that a rule hides is always an error.
    may_be_missing: bool = False


class DeclaredComponent(NamedTuple):
    type: str
    path: str


class PluginRequest(NamedTuple):
    name: str
    source: str
    version: str | None = None
    digest: str | None = None
    activate: tuple[str, ...] | None = None
    line: int | None = None


class Suite(NamedTuple):
    """An evaluation suite."""

    path: str
    kind: str
    required: bool = True
    runner: str | None = None


class EvidenceClaims(NamedTuple):
    """Section status and provenance, assurance records and a claimed stage, as someone wrote them down."""

    sections: Mapping[str, JsonObject] = {}
    assurance: JsonObject = {}  # noqa: RUF012 (never changed)
    conformance: str | None = None
    # Where `conformance` is claimed.
    path: str | None = None
    line: int | None = None


class Manifest(NamedTuple):
    """A structurally sound manifest. Its paths are normalised and relative to the manifest's folder."""

    format: str
    path: str
    # `id`, `name`, `version` and, where stated, `description`, `publisher`, `license` and two links.
    application: JsonObject
    # Those of REQUEST_MEMBERS that are stated. An absent one is "not stated", which is not "none".
    requests: JsonObject
    framework: JsonObject | None = None
    root: str = ""
    entrypoints: tuple[str, ...] = ()
    components: tuple[DeclaredComponent, ...] = ()
    plugins: tuple[PluginRequest, ...] = ()
    package_manifests: tuple[str, ...] = ()
    evaluations: tuple[Suite, ...] = ()
    # The content of each part that a person can review.
    sections: Mapping[str, Any] = {}
    # What the manifest itself says about its evidence, where the format has a place for that.
    claims: EvidenceClaims = EvidenceClaims()


class Request(NamedTuple):
    """What the caller wants from a format's `validate`."""

    # Verification sets this: a signed release must not stop verifying because advice got stricter.
    structure_only: bool = False
    folder_name: str | None = None
    format_version: str | None = None
    # Reads a file beside the manifest that never ships. Returns `None` if there is none.
    read_withheld: Callable[[str], bytes | None] = lambda _: None


class Validation(NamedTuple):
    """Everything that one run finds. `manifest` is `None` where the structure is too broken to load."""

    findings: tuple[Finding, ...]
    manifest: Manifest | None = None
    named_paths: tuple[NamedPath, ...] = ()
    # Members that the format's own tools expect in the JSON result of `validate`.
    report: JsonObject = {}  # noqa: RUF012 (never changed)
