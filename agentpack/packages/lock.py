"""`agentpack.lock`: the exact release of each package. A stored format."""

from collections.abc import Mapping
from typing import NamedTuple

import tomli_w

from agentpack.core.about import PACKAGE_LOCK_PATH
from agentpack.core.documents import Document
from agentpack.core.errors import CheckFailed, disk_errors, raise_on_errors
from agentpack.core.jsondata import JsonObject, as_object, dig
from agentpack.core.schema import TEXT, check_schema, closed, list_of, map_of, one_of, shaped
from agentpack.frameworks.placing import TOOLS
from agentpack.manifests.settings import PACKAGE_NAME, PACKAGE_SOURCE
from agentpack.packages.entries import Claim, Key
from agentpack.packages.pins import RegistryPin, UnsignedPin
from agentpack.packages.scope import Scope
from agentpack.packages.team_files import check_source, parse_toml, read_if_there, save, shown_path
from agentpack.upstream.address import parse_address
from agentpack.upstream.origin import Origin

# A lock stays at version 1 until one of its tables is rewritten, so that a teammate's older agentpack can read it.
_FIRST_VERSION, _VERSION = 1, 2
_HEADER = "# Written by agentpack. Commit this file, and change it with `agentpack add`, `update` and `remove`."
_INVALID = "lock-invalid"
_RESTORE_HINT = "restore this file from git, or delete this table and run `agentpack install`"
_CONFLICT_HINT = "run `agentpack install` while the merge is under way; after it, keep the tables that you want"

_DIGEST = shaped(r"sha256:[0-9a-f]{64}", "sha256: and 64 hex digits")
_CLAIM = closed({"file": TEXT, "key": list_of(TEXT), "digest": _DIGEST})
_PLACING = {"tools": list_of(one_of(*TOOLS)), "skills": list_of(TEXT), "settings": {"type": "array", "items": _CLAIM}}
_ASKED = ("ref", "range", "path", "plugin")
_FROM_A_REGISTRY = closed(
    {"source": PACKAGE_SOURCE, "id": TEXT, "version": TEXT, "manifest_digest": _DIGEST, "content_digest": _DIGEST},
    **_PLACING,
)
_UNSIGNED = closed(
    {"type": one_of("git", "folder"), "source": PACKAGE_SOURCE, "version": TEXT, "origin": {"type": "object"}},
    **dict.fromkeys(_ASKED, TEXT),
    **_PLACING,
)


class LockedPackage(NamedTuple):
    name: str
    source: str
    version: str
    pin: RegistryPin | UnsignedPin
    tools: tuple[str, ...] = ()
    skills: tuple[str, ...] | None = None
    # A fresh clone has no receipt, and tells from these which committed entries are the package's.
    # `None` in a table of version 1.
    settings: tuple[Claim, ...] | None = None


@disk_errors()
def read_lock(scope: Scope) -> dict[str, LockedPackage]:
    content = read_if_there(scope.lock_file)
    if content is None:
        return {}
    return parse_lock(shown_path(scope, PACKAGE_LOCK_PATH), content)


@disk_errors()
def write_lock(scope: Scope, packages: Mapping[str, LockedPackage]) -> None:
    """A lock keeps the line ends that git gave it, and one that says the same is left as it is."""
    earlier = read_lock(scope)
    if not packages:
        save(scope.lock_file, None)
    elif earlier != packages:
        content = lock_bytes(packages)
        if b"\r\n" in (read_if_there(scope.lock_file) or b""):
            content = content.replace(b"\n", b"\r\n")
        parse_lock(shown_path(scope, PACKAGE_LOCK_PATH), content)  # Never write what the next run would refuse.
        save(scope.lock_file, content)


def parse_lock(path: str, content: bytes) -> dict[str, LockedPackage]:
    document = parse_toml(path, content, conflict_hint=_CONFLICT_HINT)
    version = document.data.get("version")
    if isinstance(version, int | float) and version > _VERSION:
        message = f"a newer agentpack wrote this lock; this one reads version {_VERSION}"
        raise CheckFailed(document.error("format-unsupported", message, "version", hint="upgrade agentpack"))
    raise_on_errors(check_schema(document, _schema_for(document), _INVALID))
    tables = document.data.get("packages", {})
    raise_on_errors(finding for name in tables for finding in check_source(document, name, _INVALID))
    return {name: _from_table(document, name) for name in tables}


def _schema_for(document: Document) -> JsonObject:
    """Each table is held to the schema of its own type, so that an error names the member that is wrong."""
    tables = as_object(document.data.get("packages"))
    unsigned = {name: _UNSIGNED for name, table in tables.items() if dig(table, "type") is not None}
    packages = map_of(_FROM_A_REGISTRY, propertyNames=PACKAGE_NAME, properties=unsigned)
    return closed({"version": {"type": "integer", "minimum": _FIRST_VERSION}}, packages=packages)


def _from_table(document: Document, name: str) -> LockedPackage:
    table = document.data["packages"][name]
    pin: RegistryPin | UnsignedPin
    if "type" in table:
        pin = UnsignedPin(_origin(document, name), **{member: table.get(member) for member in _ASKED})
    else:
        pin = RegistryPin(table["id"], table["manifest_digest"], table["content_digest"])
    if not _describes(table, pin):
        message = f"packages.{name}: the pin is not of this type, source and version"
        raise CheckFailed(document.error(_INVALID, message, "packages", name, hint=_RESTORE_HINT))
    skills = tuple(table["skills"]) if "skills" in table else None
    settings = tuple(sorted(map(_claim, table["settings"]))) if "settings" in table else None
    return LockedPackage(name, table["source"], table["version"], pin, tuple(table.get("tools", ())), skills, settings)


def _claim(table: JsonObject) -> Claim:
    return Claim(Key(table["file"], tuple(table["key"])), table["digest"])


def _describes(table: JsonObject, pin: RegistryPin | UnsignedPin) -> bool:
    """What a reviewer of this file reads first must be true of what is fetched."""
    address = parse_address(table["source"])
    if isinstance(pin, RegistryPin):
        return address is None
    if address is None or (table["type"], table["version"]) != (pin.type, pin.origin.version):
        return False
    # Only a marketplace's entry may lead to another place.
    return address.location == (pin.origin.listing or pin.origin).location


def _origin(document: Document, name: str) -> Origin:
    try:
        return Origin.from_table(document.data["packages"][name]["origin"])
    except CheckFailed as failure:
        message = f"packages.{name}.origin: {failure.findings[0].message}"
        raise CheckFailed(document.error(_INVALID, message, "packages", name, "origin", hint=_RESTORE_HINT)) from None


def lock_bytes(packages: Mapping[str, LockedPackage]) -> bytes:
    tables = {name: _as_table(package) for name, package in sorted(packages.items())}
    version = _VERSION if any("type" in table or "settings" in table for table in tables.values()) else _FIRST_VERSION
    return (f"{_HEADER}\n" + tomli_w.dumps({"version": version, "packages": tables})).encode()


def _as_table(package: LockedPackage) -> JsonObject:
    pin = package.pin
    members: JsonObject
    if isinstance(pin, RegistryPin):
        members = {"source": package.source, "id": pin.id, "version": package.version}
        members |= {"manifest_digest": pin.manifest_digest, "content_digest": pin.content_digest}
    else:
        members = {"type": pin.type, "source": package.source, **{member: getattr(pin, member) for member in _ASKED}}
        members |= {"version": package.version, "origin": pin.origin.as_table()}
    members |= {"tools": package.tools, "skills": package.skills}
    table = {member: value for member, value in members.items() if value}
    if package.settings is not None:
        table["settings"] = [{"file": key.file, "key": key.parts, "digest": digest} for key, digest in package.settings]
    return table
