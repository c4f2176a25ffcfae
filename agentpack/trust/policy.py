"""The trust policy: whose signatures count, for what, and what a release may ask for."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from agentpack.core.context import PathLike
from agentpack.core.documents import Document, read_document
from agentpack.core.errors import CheckFailed, UsageError, raise_on_errors
from agentpack.core.jsondata import JsonObject
from agentpack.core.paths import is_safe_id
from agentpack.core.reading import read_limited
from agentpack.core.schema import AMOUNT, TEXT, check_schema, closed, list_of, map_of, one_of, shaped
from agentpack.manifests.agentapp_schema import CURRENCY, EVALUATION_KINDS, HOST
from agentpack.manifests.claims import STAGES
from agentpack.trust.keys import KeySource, PublicKey, load_public_key, parse_public_key
from agentpack.trust.server_patterns import ServerPatterns

POLICY_VERSION = 1
FINGERPRINT_PATTERN = r"sha256:[0-9a-f]{64}"
RELEASE_PATTERN = rf"{FINGERPRINT_PATTERN}|[A-Za-z0-9._-]+@[A-Za-z0-9._+-]+"

# Every grant type. They are spelt out here because the verifier imports nothing of the frameworks.
DENIABLE = (
    *("hook", "mcp-server", "lsp-server", "monitor", "connector", "inline-shell"),
    *("permission", "subagent", "plugin-code", "package", "request"),
)
# Where an upgrade stops: at anything that is not proven harmless, or only at grants and what they run.
UpgradeLevel = Literal["widened", "grants"]

# Closed throughout: a misspelt rule must never be a rule that is not applied.
_SCHEMA = closed(
    version={"type": "integer", "minimum": 1},
    threshold={"type": "integer", "minimum": 1},
    keys=map_of(
        closed(
            {"public_key": TEXT, "applications": list_of(TEXT, minItems=1)}, upgrades=one_of(*get_args(UpgradeLevel))
        )
    ),
    revoked=closed(
        keys=list_of(shaped(FINGERPRINT_PATTERN, "a key's fingerprint, sha256:<hex>")),
        releases=list_of(shaped(RELEASE_PATTERN, "a digest, sha256:<hex>, or <id>@<version>")),
    ),
    ceilings=closed(
        egress=list_of(HOST),
        deny=list_of(one_of(*DENIABLE)),
        mcp_servers=list_of(TEXT),
        capabilities=list_of(TEXT),
        spending=closed({"currency": CURRENCY}, per_action=AMOUNT, per_month=AMOUNT),
    ),
    require=closed(
        descriptor=one_of("any", "bound"), evaluations=list_of(one_of(*EVALUATION_KINDS)), stage=one_of(*STAGES)
    ),
)


class TrustedKey(NamedTuple):
    name: str
    key: PublicKey
    applications: tuple[str, ...] = ("*",)
    upgrades: UpgradeLevel = "widened"

    def may_sign(self, app_id: str) -> bool:
        return any(fnmatchcase(app_id, pattern) for pattern in self.applications)


@dataclass(frozen=True)
class Policy:
    keys: tuple[TrustedKey, ...] = ()
    # The file's content, and the line of each rule in it.
    document: Document = field(default_factory=lambda: Document("the trust policy", {}))
    # The one application id that is wanted, from `--app`.
    application: str | None = None

    def table(self, name: str) -> JsonObject:
        found: JsonObject = self.document.data.get(name, {})
        return found

    @property
    def threshold(self) -> int:
        return int(self.document.data.get("threshold", 1))

    @property
    def limits_grants(self) -> bool:
        """Whether a ceiling is about what the release's files grant."""
        return any(key in self.table("ceilings") for key in ("egress", "deny", "mcp_servers"))

    def is_revoked(self, key: PublicKey) -> bool:
        return key.fingerprint in self.table("revoked").get("keys", ())


def user_policy_path() -> Path:
    from platformdirs import user_config_path

    return Path(os.environ.get("AGENTPACK_HOME") or user_config_path("agentpack", appauthor=False)) / "trust.toml"


def choose_policy(keys: Sequence[KeySource], path: PathLike | None, application: str | None = None) -> Policy:
    """The given keys, or the given file, or else the user's own policy."""
    if application is not None and not is_safe_id(application):
        raise UsageError.of("usage", "--app is one application id, such as com.example.notes")
    return replace(_keys_or_file(keys, path), application=application)


def _keys_or_file(keys: Sequence[KeySource], path: PathLike | None) -> Policy:
    sources = [keys] if isinstance(keys, str | os.PathLike) else keys
    if sources and path is not None:
        raise UsageError.of("usage", "give keys or a policy, not both", hint="add the key with `agentpack trust add`")
    file = user_policy_path() if path is None else Path(path)
    stored = Policy()
    if path is not None or os.path.lexists(file):
        stored = parse_policy(str(file), read_limited(file))
    if not sources:
        return stored
    loaded = (TrustedKey(os.fspath(source), load_public_key(source)) for source in sources)
    # Naming a key on the command line does not undo having revoked it.
    revocations = replace(stored.document, data={"revoked": stored.table("revoked")})
    return Policy(tuple({trusted.key.fingerprint: trusted for trusted in loaded}.values()), revocations)


def parse_policy(path: str, content: bytes) -> Policy:
    document = read_document(path, content, "toml")
    version = document.data.get("version")
    if isinstance(version, int) and version > POLICY_VERSION:
        message = f"this policy has version {version}; this agentpack reads {POLICY_VERSION}"
        raise CheckFailed(document.error("format-unsupported", message, "version", hint="upgrade agentpack"))
    raise_on_errors(check_schema(document, _SCHEMA, "policy-invalid"))
    _check_server_patterns(document)
    keys: dict[str, TrustedKey] = {}
    for name, table in document.data.get("keys", {}).items():
        try:
            key = parse_public_key(path, table["public_key"].strip())
        except UsageError as failure:
            message = f"keys.{name}.public_key: {failure.findings[0].message}"
            raise CheckFailed(document.error("policy-invalid", message, "keys", name, "public_key")) from None
        if twin := keys.get(key.fingerprint):
            message = f'"{name}" and "{twin.name}" are one key, which must not count twice'
            raise CheckFailed(document.error("policy-invalid", message, "keys", name, hint="keep one of them"))
        keys[key.fingerprint] = TrustedKey(name, key, tuple(table["applications"]), table.get("upgrades", "widened"))
    return Policy(tuple(keys.values()), document)


def _check_server_patterns(document: Document) -> None:
    for number, pattern in enumerate(document.data.get("ceilings", {}).get("mcp_servers", ()), 1):
        try:
            ServerPatterns([pattern])
        except ValueError as cause:
            message = f"ceilings.mcp_servers, pattern {number}: {cause}"
            hint = 'write it like "https://*.example.com/*" or "npx -y @example/*"'
            raise CheckFailed(document.error("policy-invalid", message, "ceilings", "mcp_servers", hint=hint)) from None
