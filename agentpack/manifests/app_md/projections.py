"""A pack as a catalog or a host sees it, in the JSON structure of agentapp-ref 0.8.0."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from agentpack.core.digests import spell
from agentpack.core.jsondata import JsonObject, as_list, pick, texts_in
from agentpack.core.reading import read_range
from agentpack.manifests.app_md.pack import STANDARD_VERSION, Pack

_IDENTITY = ("name", "description", "version", "status", "appType", "manifestVersion")
_CATALOG = (
    *(*_IDENTITY, "runtimeTargets", "requires", "entries", "capabilities", "install"),
    *("ui", "storage", "services", "presentation", "compatibility", "metadata"),
)
_TRACED_LISTS = (
    *("entries", "services", "workflows", "permissions", "knowledgeTemplates"),
    *("artifactTypes", "evals", "events", "secrets", "overlayTemplates"),
)
_OBJECTS = ("ui", "storage", "lifecycle", "agentRuntime", "requirements", "boundary", "install")
_REQUIREMENTS = {
    "skillRefs": "skill",
    "knowledgeTemplates": "knowledge",
    "toolRefs": "tool",
    "artifactTypes": "artifact",
    "evals": "eval",
    "services": "service",
    "workflows": "workflow",
    "secrets": "secret",
    "overlayTemplates": "overlay",
    "integrations": "integration",
    "operations": "operation",
}
_INSTALL_NEEDS = {"standalone": "an app shell with its own runtime", "runtime_backed": "an installed runtime"}


def to_catalog(pack: Pack) -> JsonObject:
    """The members that the frontmatter lists, with the values that win. A layer file adds no member."""
    listed = pick(pack.front.data, *_CATALOG)
    return {member: pack.get(member) for member in listed}


def project(pack: Pack, folder: Path) -> JsonObject:
    provenance = {
        "appName": pack.get("name") or folder.resolve().name,
        "appVersion": pack.get("version") or "0.0.0",
        "packageHash": pack.get("runtimePackage", "hash") or _package_hash(folder),
        "manifestHash": pack.digest,
        "standard": "agentapp",
        "standardVersion": STANDARD_VERSION,
    }

    def traced(member: str) -> list[JsonObject]:
        return [item | {"provenance": provenance} for item in pack.items(member)]

    extras = {
        "runtimeTargets": as_list(pack.get("runtimeTargets")),
        "presentation": pack.get("presentation") or {},
    }
    return {
        "ok": True,
        "command": "project",
        "app": pick(pack.properties, *_IDENTITY) | extras,
        "capabilityRequirements": pack.get("requires") or {},
        **{member: traced(member) for member in _TRACED_LISTS},
        "toolRequirements": traced("toolRefs"),
        **{member: pack.get(member) or {} for member in _OBJECTS},
        "integrations": as_list(pack.get("integrations")),
        "operations": as_list(pack.get("operations")),
        "provenance": provenance,
    }


def readiness(pack: Pack, workspace: str | None) -> JsonObject:
    checks = [*_requirement_checks(pack), *_host_checks(pack), *_setup_checks(pack, workspace)]
    severities = {check["severity"] for check in checks}
    status = "failed" if "error" in severities else "needs-setup" if "warning" in severities else "ready"
    return {
        "ok": status != "failed",
        "status": status,
        "command": "readiness",
        "app": pack.get("name"),
        "workspace": workspace,
        "checks": checks,
    }


def _check(severity: str, kind: str, key: object, message: str, **details: object) -> JsonObject:
    return {"severity": severity, "kind": kind, "key": key, **details, "message": message}


def _requirement_checks(pack: Pack) -> Iterator[JsonObject]:
    for member, kind in _REQUIREMENTS.items():
        for item in pack.items(member):
            key = item.get("key") or item.get("id") or item.get("name") or kind
            if item.get("required") in (True, "true"):
                yield _check("warning", kind, key, f"The app cannot run without this {kind}.", required=True)
            else:
                yield _check("info", kind, key, f"The app runs without this {kind}.", required=False)


def _host_checks(pack: Pack) -> Iterator[JsonObject]:
    wanted = pack.get("requires", "capabilities")
    for name, version in (wanted if isinstance(wanted, dict) else dict.fromkeys(texts_in(wanted))).items():
        yield _check("info", "capability", name, f"The host has to offer {name}.", required=True, version=version)
    for mode, need in _INSTALL_NEEDS.items():
        if mode in as_list(pack.get("install", "modes")):
            yield _check("info", "install", mode, f"This mode needs {need}.", required=False)


def _setup_checks(pack: Pack, workspace: str | None) -> Iterator[JsonObject]:
    if workspace is not None and not Path(workspace).is_dir():
        yield _check("error", "workspace", workspace, "There is no such folder.")
    if not pack.items("entries"):
        yield _check("warning", "entry", "entries", "The app has no entry to open.")
    if "local" not in as_list(pack.get("runtimeTargets")):
        yield _check("warning", "runtime", "runtimeTargets", "The app does not say that it runs locally.")
    if pack.is_product and not pack.get("runtimePackage"):
        yield _check("warning", "runtimePackage", "runtimePackage", "The app names no code to run.", required=True)


def _package_hash(root: Path) -> str:
    hasher = hashlib.sha256()
    for path in _files(root, ()):
        hasher.update(path.relative_to(root).as_posix().encode(errors="surrogateescape") + b"\0")
        for chunk in read_range(path):
            hasher.update(chunk)
        hasher.update(b"\0")
    return spell(hasher)


def _files(folder: Path, entered: tuple[Path, ...]) -> Iterator[Path]:
    if folder.resolve() in entered:
        return
    # JavaScript sorts by UTF-16 code units.
    for path in sorted(folder.iterdir(), key=lambda path: path.name.encode("utf-16-be", "surrogatepass")):
        if path.name in (".git", "node_modules"):
            continue
        if path.is_dir():
            yield from _files(path, (*entered, folder.resolve()))
        elif path.is_file():
            yield path
