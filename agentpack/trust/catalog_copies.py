"""What this user has accepted of a followed catalog. A stored format, and no cache: its revocations are for good."""

import hashlib
import json
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from agentpack.core import limits
from agentpack.core.atomic import write_atomically
from agentpack.core.documents import Document
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import Finding, error
from agentpack.core.jsondata import JsonObject
from agentpack.core.reading import read_limited
from agentpack.trust.policy_file import Followed, Layer, check_revoked

_COPY_VERSION = 1


@dataclass(frozen=True)
class Copy:
    number: int
    # Of its manifest.
    digest: str
    expires: datetime
    # Those of every catalog that was accepted before it, too.
    revoked: JsonObject
    packages: list[JsonObject]


def copy_path(home: Path, followed: Followed) -> Path:
    """Each signer has a copy of its own, so that a new key starts its numbers anew."""
    source, signer = (hashlib.sha256(text.encode()).hexdigest()[:32] for text in (followed.source, followed.signer_id))
    return home / "catalogs" / source / f"{signer}.json"


def read_copy(path: Path) -> Copy | None:
    try:
        content = read_limited(path, limits.CATALOG_BYTES)
    except FileNotFoundError:
        return None
    try:
        data = json.loads(content)
        if data["version"] != _COPY_VERSION:
            raise CheckFailed.of("format-unsupported", "a later agentpack wrote this", path=str(path), hint="upgrade")
        check_revoked(Document(str(path), data), "catalog-invalid")
        expires = datetime.fromisoformat(data["expires"])
        return Copy(int(data["number"]), data["digest"], expires, data["revoked"], list(data["packages"]))
    except (ValueError, LookupError, TypeError):
        message = "this copy of the catalog is damaged, so its revocations are unknown"
        hint = "delete it, and run `agentpack search` to fetch it again"
        raise CheckFailed.of("catalog-invalid", message, path=str(path), hint=hint) from None


def write_copy(path: Path, copy: Copy) -> None:
    data = {"version": _COPY_VERSION, **vars(copy), "expires": copy.expires.isoformat()}
    write_atomically(path, json.dumps(data).encode())


def revocation_layers(home: Path, followed: Followed) -> list[Layer]:
    """Of the copies under earlier signers too: a new key undoes nothing."""
    folder = copy_path(home, followed).parent
    # Not by `glob`, which finds nothing in a folder that it may not read.
    paths = sorted(path for path in folder.iterdir() if path.suffix == ".json") if folder.exists() else []
    return [revoking(path, copy.revoked) for path in paths if (copy := read_copy(path))]


class _CatalogRules(Document):
    """The copy's path and lines would tell a user nothing."""

    def error(self, code: str, message: str, *pointer: str | int, hint: str | None = None) -> Finding:
        return error(code, f"{message} by the catalog that you follow", hint=hint)


def revoking(path: Path, revoked: JsonObject) -> Layer:
    """All that a catalog adds to a policy."""
    return Layer(_CatalogRules(str(path), {"revoked": revoked}))


def joined(*tables: JsonObject) -> JsonObject:
    """Several `[revoked]` tables as one."""
    lists: dict[str, dict[str, object]] = {}
    for table in tables:
        for key, items in table.items():
            lists.setdefault(key, {}).update({json.dumps(item, sort_keys=True): item for item in items})
    return {key: list(items.values()) for key, items in lists.items()}
