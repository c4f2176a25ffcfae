"""A release as a CycloneDX 1.6 bill of materials."""

import uuid
from collections.abc import Iterator

from agentpack.authority.snapshot import Snapshot
from agentpack.core.about import VERSION
from agentpack.core.digests import hex_of, is_digest
from agentpack.core.jsondata import JsonObject, dig, without_none
from agentpack.core.secrets import redact
from agentpack.manifests.identity import is_spdx
from agentpack.reports.abilities import shown_grants


def cyclonedx(snapshot: Snapshot) -> JsonObject:
    components = list({part["bom-ref"]: part for part in _components(snapshot)}.values())
    services = [
        {"bom-ref": f"mcp:{index}:{redact(server.name)}", "name": redact(server.name)}
        | _properties(path=server.path, target=redact(server.summary), hosts=", ".join(server.hosts))
        for index, server in enumerate(grant for grant in shown_grants(snapshot) if grant.type == "mcp-server")
    ]
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        # From the content, so that one release always has one bill.
        "serialNumber": uuid.uuid5(uuid.NAMESPACE_URL, snapshot.digest or snapshot.record.facts.lock.digest).urn,
        "version": 1,
        "metadata": {
            "tools": {"components": [{"type": "application", "name": "agentpack", "version": VERSION}]},
            "component": _application(snapshot),
            **_properties(verified=str(snapshot.verdict.verified).lower()),
        },
        "components": components,
        "services": services,
        "dependencies": [{"ref": "application", "dependsOn": [part["bom-ref"] for part in components + services]}],
    }


def _application(snapshot: Snapshot) -> JsonObject:
    application = snapshot.record.facts.application
    licence = application.license
    licences: list[JsonObject] = []
    if licence and is_spdx(licence):
        licences.append({"expression": licence})
    elif licence:
        licences.append({"license": {"name": licence}})
    details = {"description": application.description, "publisher": dig(application.publisher, "name")}
    return (
        _part("application", "application", application.id, snapshot.digest)
        | without_none({"version": application.version, "licenses": licences or None, **details})
        | _properties(contentDigest=snapshot.record.facts.lock.digest)
    )


def _components(snapshot: Snapshot) -> Iterator[JsonObject]:
    # The files of an installed folder include the operator's own, which are no part of the release.
    parts = snapshot.record.claims.parts if snapshot.local_paths else snapshot.parts
    for item in parts.components:
        kind = "data" if item.type == "knowledge" else "file"
        part = _part(kind, f"{item.type}:{item.path}#{item.name}", item.name, item.digest)
        yield part | _properties(type=item.type, path=item.path, origin=item.origin)
    for pin in snapshot.record.facts.plugins:
        part = _part("library", f"plugin:{pin.name}", pin.name, pin.digest)
        if pin.version is not None:
            part["version"] = pin.version[:1024]
        yield part | _properties(source=pin.source, activate=", ".join(pin.activate or ()))
    for package in parts.package_manifests:
        yield _part("file", f"package-manifest:{package.path}", package.path, package.digest)
    for model in parts.models:
        yield _part("machine-learning-model", f"model:{model}", model, None)


def _part(kind: str, reference: str, name: str, digest: str | None) -> JsonObject:
    hashes = {"hashes": [{"alg": "SHA-256", "content": hex_of(digest)}]} if is_digest(digest) else {}
    return {"type": kind, "bom-ref": reference, "name": name, **hashes}


def _properties(**values: str) -> JsonObject:
    return {"properties": [{"name": f"agentpack:{name}", "value": value} for name, value in values.items()]}
