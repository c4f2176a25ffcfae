"""A release as a CycloneDX 1.6 bill of materials."""

import uuid
from collections.abc import Iterator

from agentpack.authority.snapshot import Snapshot
from agentpack.core.about import VERSION
from agentpack.core.digests import hex_of, is_digest
from agentpack.core.jsondata import JsonObject, dig, without_none
from agentpack.core.secrets import redact
from agentpack.manifests.identity import is_spdx


def cyclonedx(snapshot: Snapshot) -> JsonObject:
    record = snapshot.facts
    components = list({part["bom-ref"]: part for part in _components(record)}.values())
    services = [
        {"bom-ref": f"mcp:{index}:{server.name}", "name": server.name}
        | _properties(path=server.path, target=redact(server.target))
        for index, server in enumerate(snapshot.inventory.servers if snapshot.inventory else ())
    ]
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        # From the content, so that one release always has one bill.
        "serialNumber": uuid.uuid5(uuid.NAMESPACE_URL, snapshot.digest or record["lock"]["digest"]).urn,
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
    application = snapshot.record["application"]
    licence = application.get("license")
    licences = licence and [{"expression": licence} if is_spdx(licence) else {"license": {"name": licence}}]
    details = {"description": application.get("description"), "publisher": dig(application, "publisher", "name")}
    return (
        _part("application", "application", application["id"], snapshot.digest)
        | without_none({"version": application["version"], "licenses": licences or None, **details})
        | _properties(contentDigest=snapshot.record["lock"]["digest"])
    )


def _components(record: JsonObject) -> Iterator[JsonObject]:
    for item in record["components"]:
        kind = "data" if item["type"] == "knowledge" else "file"
        part = _part(kind, f"{item['type']}:{item['path']}#{item['name']}", item["name"], item["digest"])
        yield part | _properties(type=item["type"], path=item["path"], origin=item["origin"])
    for plugin in record["dependencies"]["plugins"]:
        part = _part("library", f"plugin:{plugin['name']}", plugin["name"], plugin.get("digest"))
        version = without_none({"version": plugin["version"][:1024] if "version" in plugin else None})
        yield part | version | _properties(source=plugin["source"], activate=", ".join(plugin.get("activate", ())))
    for package in record["dependencies"]["packageManifests"]:
        yield _part("file", f"package-manifest:{package['path']}", package["path"], package["digest"])
    for model in record.get("models", ()):
        yield _part("machine-learning-model", f"model:{model}", model, None)


def _part(kind: str, reference: str, name: str, digest: str | None) -> JsonObject:
    hashes = {"hashes": [{"alg": "SHA-256", "content": hex_of(digest)}]} if is_digest(digest) else {}
    return {"type": kind, "bom-ref": reference, "name": name, **hashes}


def _properties(**values: str) -> JsonObject:
    return {"properties": [{"name": f"agentpack:{name}", "value": value} for name, value in values.items()]}
