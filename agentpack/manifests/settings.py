"""`agentpack.toml`: build settings, allowed findings, the evidence behind each section, and packages to install."""

from typing import NamedTuple

from agentpack.core.about import SETTINGS_PATH
from agentpack.core.documents import read_document
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import Finding, has_errors
from agentpack.core.paths import normalise
from agentpack.core.schema import FLAG, TEXT, check_schema, closed, list_of, map_of, one_of, shaped
from agentpack.manifests.claims import SECTION_MEMBERS, STAGES, check_statuses, read_assurance
from agentpack.manifests.model import EvidenceClaims

NAMESPACE_PATTERN = r"[a-z0-9]+(-[a-z0-9]+)*(\.[a-z0-9]+(-[a-z0-9]+)*)*"
PACKAGE_NAME = shaped(
    r"(?!.{65})[a-z0-9]+([._-]+[a-z0-9]+)*",
    "a name of at most 64 lower-case letters and digits, with . _ - between them",
)
# This file ships, so a build refuses a password too.
PACKAGE_SOURCE = shaped(
    # An @ may stand in a path on disk, and after the user's name in an SSH address.
    r"(?:oci-layout:|\.{0,2}/|[A-Za-z]:/|(?:git\+)?file://).+|(?:(?:git\+)?ssh://[\w.-]+@|[\w.-]+@[\w.-]+:)?[^@]*",
    "a repository with no digest and no password (see `agentpack login`)",
)

_NAMES = list_of(TEXT, minItems=1)
_PACKAGE = closed(
    {"source": PACKAGE_SOURCE},
    version=TEXT,
    ref=TEXT,
    path=TEXT,
    plugin=TEXT,
    tools=_NAMES,
    skills=_NAMES,
    public_key=TEXT,
    identity=TEXT,
    issuer=TEXT,
    trusted_root=TEXT,
)
_INSTALLING = {"install": closed(tools=_NAMES), "packages": map_of(_PACKAGE, propertyNames=PACKAGE_NAME)}

_SCHEMA = closed(
    conformance=one_of(*STAGES),
    build=closed(strict=FLAG, eval_timeout={"type": "integer", "minimum": 1, "maximum": 1_000_000}),
    allow=list_of(closed({"path": TEXT, "fingerprint": TEXT, "reason": shaped(r"\s*\S[\s\S]*", "a reason, in words")})),
    sections=map_of(closed({"status": SECTION_MEMBERS["status"]}, **SECTION_MEMBERS, digest=TEXT)),
    assurance={},
    workspace=closed(
        namespace=shaped(NAMESPACE_PATTERN, "a lower-case name such as com.example"), members=list_of(TEXT)
    ),
    **_INSTALLING,
)
# Installing leaves the other tables to the build, but refuses an unknown one: it may be a misspelt [packages].
INSTALLING_SCHEMA = closed(**{name: _INSTALLING.get(name, {}) for name in _SCHEMA["properties"]})


class Allowance(NamedTuple):
    """Lets one finding of the content scan ship."""

    path: str
    fingerprint: str
    reason: str
    # `None` for one from a workspace's root, which other members may need.
    line: int | None


class WorkspaceSettings(NamedTuple):
    namespace: str | None = None
    # Globs.
    members: tuple[str, ...] | None = None


class Settings(NamedTuple):
    workspace: WorkspaceSettings | None = None
    strict: bool = False
    eval_timeout: int = 600
    allowances: tuple[Allowance, ...] = ()
    claims: EvidenceClaims = EvidenceClaims()


def read_settings(content: bytes | None, path: str = SETTINGS_PATH) -> tuple[Settings, list[Finding]]:
    """The settings, or the defaults if there is no file or the findings hold an error."""
    if content is None:
        return Settings(), []
    try:
        document = read_document(path, content, "toml")
    except CheckFailed as failure:
        return Settings(), list(failure.findings)
    assurance, findings = read_assurance(document)
    findings += [
        *check_schema(document, _SCHEMA, "settings-invalid"),
        *check_statuses(document, "sections.*"),
    ]
    if has_errors(findings):
        return Settings(), findings
    data = document.data
    allowances = tuple(
        Allowance(normalise(item["path"]), item["fingerprint"], item["reason"], document.line("allow", index))
        for index, item in enumerate(data.get("allow", ()))
    )
    claims = EvidenceClaims(
        data.get("sections", {}), assurance, data.get("conformance"), path, document.line("conformance")
    )
    workspace = None
    if "workspace" in data:
        members = data["workspace"].get("members")
        workspace = WorkspaceSettings(data["workspace"].get("namespace"), None if members is None else tuple(members))
    return Settings(workspace, **data.get("build", {}), allowances=allowances, claims=claims), findings
