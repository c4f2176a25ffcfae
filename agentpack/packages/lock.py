"""`agentpack.lock`: the exact release of each package. A stored format."""

from collections.abc import Mapping
from typing import NamedTuple

import tomli_w

from agentpack.core.about import PACKAGE_LOCK_PATH
from agentpack.core.errors import CheckFailed, disk_errors, raise_on_errors
from agentpack.core.git import GitFailed, run_git
from agentpack.core.jsondata import JsonObject
from agentpack.core.schema import TEXT, check_schema, closed, list_of, map_of, one_of, shaped
from agentpack.frameworks.placing import TOOLS
from agentpack.manifests.settings import PACKAGE_NAME, PACKAGE_SOURCE
from agentpack.packages.scope import Scope
from agentpack.packages.team_files import check_source, parse_toml, read_if_there, save, shown_path

_VERSION = 1
_HEADER = "# Written by agentpack. Commit this file, and change it with `agentpack add`, `update` and `remove`."
_INVALID = "lock-invalid"
_CONFLICT_HINT = "keep one side of each conflict, then run `agentpack install`"

_DIGEST = shaped(r"sha256:[0-9a-f]{64}", "sha256: and 64 hex digits")
_PACKAGE = closed(
    {"source": PACKAGE_SOURCE, "id": TEXT, "version": TEXT, "manifest_digest": _DIGEST, "content_digest": _DIGEST},
    tools=list_of(one_of(*TOOLS)),
    skills=list_of(TEXT),
)
_SCHEMA = closed(
    {"version": {"type": "integer", "minimum": _VERSION}}, packages=map_of(_PACKAGE, propertyNames=PACKAGE_NAME)
)


class LockedPackage(NamedTuple):
    name: str
    source: str
    id: str
    version: str
    manifest_digest: str
    content_digest: str
    # How it was placed. A fresh clone has no receipt, and tells from these which committed entries are the package's.
    tools: tuple[str, ...] = ()
    skills: tuple[str, ...] | None = None


@disk_errors()
def read_lock(scope: Scope) -> dict[str, LockedPackage]:
    content = read_if_there(scope.lock_file)
    if content is None:
        return {}
    return _parse(shown_path(scope, PACKAGE_LOCK_PATH), content)


def read_committed_lock(scope: Scope) -> dict[str, LockedPackage]:
    """As git's last commit has it. Empty if there is none that can be read."""

    if scope.is_user:
        return {}
    try:
        text = run_git(scope.settings_folder, "cat-file", "blob", f"HEAD:./{PACKAGE_LOCK_PATH}")
        return _parse(PACKAGE_LOCK_PATH, text.encode(errors="replace"))
    except (GitFailed, CheckFailed):
        return {}


@disk_errors()
def write_lock(scope: Scope, packages: Mapping[str, LockedPackage]) -> None:
    """A lock keeps the line ends that git gave it, and one that says the same is left as it is."""
    earlier = read_lock(scope)
    if not packages:
        save(scope.lock_file, None)
    elif earlier != packages:
        content = _as_toml(packages).encode()
        if b"\r\n" in (read_if_there(scope.lock_file) or b""):
            content = content.replace(b"\n", b"\r\n")
        _parse(shown_path(scope, PACKAGE_LOCK_PATH), content)  # Never write what the next run would refuse.
        save(scope.lock_file, content)


def _parse(path: str, content: bytes) -> dict[str, LockedPackage]:
    document = parse_toml(path, content, conflict_hint=_CONFLICT_HINT)
    version = document.data.get("version")
    if isinstance(version, int | float) and version > _VERSION:
        message = f"a newer agentpack wrote this lock; this one reads version {_VERSION}"
        raise CheckFailed(document.error("format-unsupported", message, "version", hint="upgrade agentpack"))
    raise_on_errors(check_schema(document, _SCHEMA, _INVALID))
    tables = document.data.get("packages", {})
    raise_on_errors(finding for name in tables for finding in check_source(document, name, _INVALID))
    return {name: _from_table(name, table) for name, table in tables.items()}


def _from_table(name: str, table: JsonObject) -> LockedPackage:
    members: JsonObject = {key: tuple(value) if isinstance(value, list) else value for key, value in table.items()}
    return LockedPackage(name, **members)


def _as_toml(packages: Mapping[str, LockedPackage]) -> str:
    tables = {name: _as_table(package) for name, package in sorted(packages.items())}
    return f"{_HEADER}\n" + tomli_w.dumps({"version": _VERSION, "packages": tables})


def _as_table(package: LockedPackage) -> JsonObject:
    return {member: value for member in _PACKAGE["properties"] if (value := getattr(package, member))}
