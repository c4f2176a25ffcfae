"""The one file in a catalog's release. A stored format."""

import json
from dataclasses import dataclass
from datetime import datetime

from agentpack.core.documents import Document
from agentpack.core.errors import CheckFailed, raise_on_errors
from agentpack.core.jsondata import JsonObject, parse_object
from agentpack.core.schema import STRING, TEXT, check_schema, list_of, members
from agentpack.core.versions import Version
from agentpack.trust.policy_file import check_revoked

CATALOG_ID = "agentpack.catalog"
CATALOG_PATH = "catalog.json"
_FORMAT_VERSION = 1
_ENTRY = members(
    {
        **dict.fromkeys(("name", "source", "id", "version"), TEXT),
        "description": STRING,
        "skills": list_of(STRING),
        "grants": list_of(members(dict.fromkeys(("type", "name", "summary"), STRING))),
        "approvedBy": list_of(STRING),
    }
)
_SCHEMA = members({"expires": TEXT, "revoked": members(), "packages": list_of(_ENTRY)})


@dataclass(frozen=True)
class ListedGrant:
    type: str
    name: str
    summary: str


@dataclass(frozen=True)
class Entry:
    """A repository, and the newest release in it that the catalog's publisher could verify."""

    name: str
    source: str
    id: str
    version: str
    description: str
    skills: tuple[str, ...]
    grants: tuple[ListedGrant, ...]
    approved_by: tuple[str, ...]

    @classmethod
    def from_json(cls, data: JsonObject) -> "Entry":
        texts = data["name"], data["source"], data["id"], data["version"], data["description"]
        grants = tuple(ListedGrant(grant["type"], grant["name"], grant["summary"]) for grant in data["grants"])
        return cls(*texts, tuple(data["skills"]), grants, tuple(data["approvedBy"]))

    def to_json(self) -> JsonObject:
        return {
            "name": self.name,
            "source": self.source,
            "id": self.id,
            "version": self.version,
            "description": self.description,
            "skills": list(self.skills),
            "grants": [vars(grant) for grant in self.grants],
            "approvedBy": list(self.approved_by),
        }


@dataclass(frozen=True)
class Catalog:
    expires: datetime
    revoked: JsonObject
    entries: tuple[Entry, ...]

    def to_bytes(self) -> bytes:
        packages = [entry.to_json() for entry in self.entries]
        data = {"version": _FORMAT_VERSION, "expires": self.expires.isoformat(), "revoked": self.revoked}
        return json.dumps(data | {"packages": packages}, indent=1).encode()


def parse_catalog(name: str, content: bytes) -> Catalog:
    try:
        data = parse_object(content)
        if data.get("version") != _FORMAT_VERSION:
            message = f"this agentpack reads only catalogs of version {_FORMAT_VERSION}"
            raise CheckFailed.of("format-unsupported", message, path=name, hint="upgrade agentpack")
        document = Document(name, data)
        raise_on_errors(check_schema(document, _SCHEMA, "catalog-invalid"))
        check_revoked(document, "catalog-invalid")
        expires = datetime.fromisoformat(data["expires"])
        if expires.tzinfo is None:
            raise ValueError("its expiry has no time zone")
    except ValueError as cause:
        raise CheckFailed.of("catalog-invalid", f"this is not a catalog: {cause}", path=name) from None
    return Catalog(expires, data["revoked"], tuple(map(Entry.from_json, data["packages"])))


def version_for(number: int) -> str:
    """The number comes first, so the next catalog orders after any version that someone else has pushed."""
    return f"{number}.0.0"


def number_in(version: str) -> int:
    parsed = Version.parse(version)
    return 0 if parsed is None else parsed.numbers[0]
