"""One file of the trust policy: whose signatures count, for what, and what a release may ask for. A stored format."""

from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import cache, partial
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from agentpack.core.documents import Document, read_document
from agentpack.core.errors import CheckFailed, UsageError, raise_on_errors
from agentpack.core.jsondata import JsonObject
from agentpack.core.schema import AMOUNT, FLAG, TEXT, check_schema, closed, list_of, map_of, members, one_of, shaped
from agentpack.manifests.agentapp_schema import CURRENCY, EVALUATION_KINDS, HOST
from agentpack.manifests.claims import STAGES
from agentpack.trust.identity_patterns import check_issuer, check_pattern
from agentpack.trust.keys import PublicKey, parse_public_key
from agentpack.trust.methods.identity import IdentityVerifier
from agentpack.trust.methods.interfaces import Verifier
from agentpack.trust.methods.key import KeyVerifier
from agentpack.trust.server_patterns import ServerPatterns
from agentpack.trust.trusted_roots import load_root, read_public_root

POLICY_VERSION = 1
FINGERPRINT_PATTERN = r"sha256:[0-9a-f]{64}"
RELEASE_PATTERN = rf"{FINGERPRINT_PATTERN}|[0-9a-f]{{40}}|[A-Za-z0-9._-]+@[A-Za-z0-9._+-]+"

# Every grant type. They are spelt out here because the verifier imports nothing of the frameworks.
DENIABLE = (
    *("hook", "mcp-server", "lsp-server", "monitor", "connector", "inline-shell"),
    *("permission", "subagent", "plugin-code", "package", "request"),
)
# Where an upgrade stops: at anything that is not proven harmless, or only at grants and what they run.
UpgradeLevel = Literal["widened", "grants"]

# A publisher's signature makes a release verified. A reviewer's approves one that a publisher has signed.
Role = Literal["publish", "approve"]

_SIGNER_OPTIONS = {"upgrades": one_of(*get_args(UpgradeLevel)), "role": one_of(*get_args(Role))}
_APPLICATIONS = {"applications": list_of(TEXT, minItems=1)}
_IDENTITY = {"identity": TEXT, "issuer": TEXT}
_RELEASES = list_of(shaped(RELEASE_PATTERN, "a digest, sha256:<hex>, a whole commit, or <id>@<version>"))
_REVOKED = closed(
    keys=list_of(shaped(FINGERPRINT_PATTERN, "a key's fingerprint, sha256:<hex>")),
    identities=list_of(closed(_IDENTITY)),
    releases=_RELEASES,
    approvals=_RELEASES,
)
# Closed throughout: a misspelt rule must never be a rule that is not applied.
_SCHEMA = closed(
    version={"type": "integer", "minimum": 1},
    threshold={"type": "integer", "minimum": 1},
    exclusive=FLAG,
    keys=map_of(closed({"public_key": TEXT} | _APPLICATIONS, **_SIGNER_OPTIONS)),
    identities=map_of(closed(_IDENTITY | _APPLICATIONS, trusted_root=TEXT, **_SIGNER_OPTIONS)),
    revoked=_REVOKED,
    catalog=closed({"source": TEXT}, public_key=TEXT, trusted_root=TEXT, **_IDENTITY),
    ceilings=closed(
        egress=list_of(HOST),
        deny=list_of(one_of(*DENIABLE)),
        mcp_servers=list_of(TEXT),
        capabilities=list_of(TEXT),
        spending=closed({"currency": CURRENCY}, per_action=AMOUNT, per_month=AMOUNT),
    ),
    require=closed(
        approval=FLAG,
        descriptor=one_of("any", "bound"),
        evaluations=list_of(one_of(*EVALUATION_KINDS)),
        stage=one_of(*STAGES),
    ),
)


class Trusted(NamedTuple):
    """A key, or a pattern of identities, and what it is trusted for."""

    name: str
    verifier: Verifier
    applications: tuple[str, ...] = ("*",)
    upgrades: UpgradeLevel = "widened"
    role: Role = "publish"
    # The policy file that names it. `None` for one from the command line or from a project.
    document: Document | None = None

    @property
    def table(self) -> str:
        return "keys" if isinstance(self.verifier, KeyVerifier) else "identities"

    def may_sign(self, app_id: str) -> bool:
        return any(fnmatchcase(app_id, pattern) for pattern in self.applications)


class Followed(NamedTuple):
    """A catalog. Its signer is trusted for nothing else."""

    source: str
    signer: Trusted
    # The key's fingerprint, or the identity and its issuer.
    signer_id: str
    # The policy file that names it.
    file: str


class Layer(NamedTuple):
    # The file's content, and the line of each rule in it.
    document: Document
    signers: tuple[Trusted, ...] = ()
    is_system: bool = False
    catalog: Followed | None = None

    def table(self, name: str) -> JsonObject:
        found: JsonObject = self.document.data.get(name, {})
        return found

    @property
    def threshold(self) -> int:
        return int(self.document.data.get("threshold", 1))

    @property
    def is_exclusive(self) -> bool:
        return self.document.data.get("exclusive") is True

    @property
    def requires_approval(self) -> bool:
        return self.table("require").get("approval") is True


def parse_layer(path: str, content: bytes) -> Layer:
    document = read_document(path, content, "toml")
    version = document.data.get("version")
    if isinstance(version, int) and version > POLICY_VERSION:
        message = f"this policy has version {version}; this agentpack reads {POLICY_VERSION}"
        raise CheckFailed(document.error("format-unsupported", message, "version", hint="upgrade agentpack"))
    raise_on_errors(check_schema(document, _SCHEMA, "policy-invalid"))
    _check_server_patterns(document)
    _check_revoked_identities(document)
    return Layer(document, (*_keys(document), *_identities(document)), catalog=_followed(document))


def check_revoked(document: Document, code: str) -> None:
    """For the `revoked` table of a catalog, which is a policy's."""
    raise_on_errors(check_schema(document, members(revoked=_REVOKED), code))
    _check_revoked_identities(document)


def _followed(document: Document) -> Followed | None:
    table = document.data.get("catalog")
    if table is None:
        return None
    if table.keys() == {"source", "public_key"}:
        key = _key_in(table, document, "catalog")
        return Followed(table["source"], Trusted("catalog", KeyVerifier(key)), key.fingerprint, document.path)
    if table.keys() - {"trusted_root"} == {"source", *_IDENTITY}:
        signer = Trusted("catalog", _identity_in(table, document, "catalog"))
        return Followed(table["source"], signer, f"{table['identity']} from {table['issuer']}", document.path)
    message = "catalog: give either public_key, or both identity and issuer"
    raise CheckFailed(document.error("policy-invalid", message, "catalog"))


def _key_in(table: JsonObject, document: Document, *pointer: str) -> PublicKey:
    try:
        return parse_public_key(document.path, table["public_key"].strip())
    except UsageError as failure:
        message = f"{'.'.join(pointer)}.public_key: {failure.findings[0].message}"
        raise CheckFailed(document.error("policy-invalid", message, *pointer, "public_key")) from None


def _identity_in(table: JsonObject, document: Document, *pointer: str) -> IdentityVerifier:
    _require(check_pattern, table["identity"], document, *pointer, "identity")
    _require(check_issuer, table["issuer"], document, *pointer, "issuer")
    root = cache(partial(_read_root, Path(document.path), table.get("trusted_root")))
    return IdentityVerifier(table["identity"], table["issuer"], root)


def _keys(document: Document) -> Iterator[Trusted]:
    names: dict[str, str] = {}
    for name, table in document.data.get("keys", {}).items():
        key = _key_in(table, document, "keys", name)
        if key.fingerprint in names:
            message = f'"{name}" and "{names[key.fingerprint]}" are one key, which must not count twice'
            raise CheckFailed(document.error("policy-invalid", message, "keys", name, hint="keep one of them"))
        names[key.fingerprint] = name
        yield _trusted(name, KeyVerifier(key), table, document)


def _identities(document: Document) -> Iterator[Trusted]:
    for name, table in document.data.get("identities", {}).items():
        if name in document.data.get("keys", ()):
            message = f'"{name}" is the name of both a key and an identity'
            raise CheckFailed(document.error("policy-invalid", message, "identities", name, hint="rename one of them"))
        yield _trusted(name, _identity_in(table, document, "identities", name), table, document)


def _trusted(name: str, verifier: Verifier, table: JsonObject, document: Document) -> Trusted:
    upgrades, role = table.get("upgrades", "widened"), table.get("role", "publish")
    return Trusted(name, verifier, tuple(table["applications"]), upgrades, role, document)


def _read_root(policy_file: Path, name: str | None) -> str:
    folder = policy_file.resolve().parent
    if name is None:
        return read_public_root(folder)
    return load_root(folder / name)


def _check_revoked_identities(document: Document) -> None:
    """A revocation with an issuer that no certificate can have would revoke nobody."""
    for index, table in enumerate(document.data.get("revoked", {}).get("identities", ())):
        _require(check_issuer, table["issuer"], document, "revoked", "identities", index, "issuer")


def _require(check: Callable[[str], None], value: str, document: Document, *pointer: str | int) -> None:
    try:
        check(value)
    except ValueError as cause:
        message = f"{'.'.join(map(str, pointer))}: {cause}"
        raise CheckFailed(document.error("policy-invalid", message, *pointer)) from None


def _check_server_patterns(document: Document) -> None:
    for number, pattern in enumerate(document.data.get("ceilings", {}).get("mcp_servers", ()), 1):
        try:
            ServerPatterns([pattern])
        except ValueError as cause:
            message = f"ceilings.mcp_servers, pattern {number}: {cause}"
            hint = 'write it like "https://*.example.com/*" or "npx -y @example/*"'
            raise CheckFailed(document.error("policy-invalid", message, "ceilings", "mcp_servers", hint=hint)) from None
