"""The Agent Application Manifest 0.1: `agentapp.json`, or the same in YAML."""

import re
from collections.abc import Iterator
from importlib.resources import files

from agentpack.core.documents import Document, read_document
from agentpack.core.findings import Finding, has_errors
from agentpack.core.jsondata import JsonObject, dig, dotted, pick, select, select_texts
from agentpack.core.paths import normalise
from agentpack.core.schema import check_schema
from agentpack.core.secrets import secret_in
from agentpack.core.tree import Tree
from agentpack.manifests.agentapp_schema import PATH_PATTERN, SCHEMA
from agentpack.manifests.cron import cron_problems
from agentpack.manifests.identity import check_identity, is_spdx
from agentpack.manifests.model import (
    REQUEST_MEMBERS,
    DeclaredComponent,
    Manifest,
    NamedPath,
    PluginRequest,
    Request,
    Suite,
    Validation,
)

FORMAT = "agentapp"
FILENAMES = ("agentapp.json", "agentapp.yaml", "agentapp.yml")

_PATH_ROLES = {
    "project.root": "project root",
    "project.entrypoints.*": "entrypoint",
    "components.*.path": "component",
    "dependencies.packageManifests.*": "package manifest",
    "environment.setup": "setup script",
    "triggers.*.prompt": "trigger prompt",
    "evaluations.*.path": "evaluation suite",
}
_UNIQUE_NAMES = (
    "dependencies.plugins.*.name",
    "triggers.*.name",
    "authority.connections.*.name",
    "authority.secrets.*.name",
    "authority.approvals.*.action",
)


def validate(tree: Tree, path: str, request: Request) -> Validation:
    document = read_document(path, tree.read(path))
    findings = [
        *document.findings,
        *check_schema(document, SCHEMA, "manifest-invalid"),
        *check_identity(document, "application.id", "application.version"),
        *_repeated_names(document),
    ]
    manifest = None if has_errors(findings) else _load(document)
    if not request.structure_only:
        findings += [*_schedules(document), *_values(document)]
    return Validation(tuple(findings), manifest, tuple(_named_paths(document)))


def _load(document: Document) -> Manifest:
    data: JsonObject = document.data
    dependencies = data.get("dependencies", {})
    sections = {name: content for name, content in data.items() if name != "$schema"}
    return Manifest(
        format=FORMAT,
        path=document.path,
        application=data["application"],
        requests=pick(data, *REQUEST_MEMBERS),
        framework=data["project"]["framework"],
        root=normalise(data["project"].get("root", "")),
        entrypoints=tuple(map(normalise, data["project"].get("entrypoints", ()))),
        components=tuple(
            DeclaredComponent(item["type"], normalise(item["path"])) for item in data.get("components", ())
        ),
        plugins=tuple(
            PluginRequest(
                **pick(item, "name", "source", "version", "digest"),
                activate=tuple(item["activate"]) if "activate" in item else None,
                line=document.line(*pointer),
            )
            for pointer, item in select(data, "dependencies.plugins.*")
        ),
        package_manifests=tuple(map(normalise, dependencies.get("packageManifests", ()))),
        evaluations=tuple(
            Suite(
                normalise(item["path"]),
                item["kind"],
                item.get("requiredForRelease", True),
                item.get("runner"),
            )
            for item in data.get("evaluations", ())
        ),
        sections=sections,
    )


def _named_paths(document: Document) -> Iterator[NamedPath]:
    for pattern, role in _PATH_ROLES.items():
        for pointer, path in select_texts(document.data, pattern):
            if re.fullmatch(PATH_PATTERN, path):
                yield NamedPath(normalise(path), role, document.path, document.line(*pointer))


def _repeated_names(document: Document) -> Iterator[Finding]:
    for pattern in _UNIQUE_NAMES:
        lines: dict[str, int] = {}
        for pointer, name in select_texts(document.data, pattern):
            if name in lines:
                message = f'"{name}" is in {dotted(pointer[:-2])} twice; the first is on line {lines[name]}'
                yield document.error("duplicate-name", message, *pointer, hint="merge or rename them")
            lines.setdefault(name, document.line(*pointer))


def _schedules(document: Document) -> Iterator[Finding]:
    for pointer, expression in select_texts(document.data, "triggers.*.cron"):
        for problem in cron_problems(expression):
            yield document.error("cron-invalid", f"in {dotted(pointer)}, {problem}", *pointer)
    for pointer, zone in select_texts(document.data, "triggers.*.timezone"):
        if not _is_time_zone(zone):
            hint = "use an IANA name, such as Europe/Oslo"
            yield document.error("timezone-unknown", f'there is no time zone "{zone}"', *pointer, hint=hint)


def _is_time_zone(name: str) -> bool:

    # The package's list is the same on every machine; the system's folder is not.
    return name in files("tzdata").joinpath("zones").read_text("ascii").split()


def _values(document: Document) -> Iterator[Finding]:
    licence = dig(document.data, "application", "license")
    if isinstance(licence, str) and not is_spdx(licence):
        hint = 'use identifiers such as "MIT OR Apache-2.0", or LicenseRef-Proprietary'
        message = "application.license is not an SPDX expression"
        yield document.error("license-invalid", message, "application", "license", hint=hint)
    for pointer, name in select_texts(document.data, "authority.secrets.*.name"):
        if kind := secret_in(name):
            message = f"{dotted(pointer)} is {kind}, not the name of a secret"
            yield document.error("secret-value", message, *pointer, hint="revoke it, and write its name here")
    for pattern in ("dependencies.plugins.*.source", "application.repository", "application.homepage"):
        for pointer, address in select_texts(document.data, pattern):
            if re.search(r"://[^/@]*:[^/]*@", address):
                message = f"{dotted(pointer)} holds a password"
                yield document.error("secret-value", message, *pointer, hint="use a credential helper")
    for pointer, source in select_texts(document.data, "dependencies.plugins.*.source"):
        if source.startswith("/"):
            message = f"{dotted(pointer)} is a path on this machine, and the release will show it"
            yield document.warning("path-not-portable", message, *pointer, hint="use a relative path")
    for pointer, host in select_texts(document.data, "authority.network.egress.*"):
        port = re.search(r":([0-9]{1,9})$", host)
        if port and not 0 < int(port[1]) < 65536:
            message = f"the port in {dotted(pointer)} must be from 1 to 65535"
            yield document.error("manifest-invalid", message, *pointer)
