"""The release record: what a signature says about a release."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from agentpack.bundle.lock import Lock
from agentpack.core import limits
from agentpack.core.about import BUNDLE_SUFFIX, RECORD_PATH, VERSION
from agentpack.core.documents import Document
from agentpack.core.errors import CheckFailed
from agentpack.core.jsondata import JsonObject, canonical, parse_object, pick, without_none
from agentpack.core.schema import check_schema
from agentpack.core.tree import Tree
from agentpack.manifests.descriptor import Descriptor
from agentpack.manifests.model import REQUEST_MEMBERS, Manifest, Suite

FORMAT = "agentpack-release-v1"
SCHEMA_FILE = Path(__file__).with_name("record.schema.json")


def facts_from_files(tree: Tree, lock: Lock, manifest: Manifest, descriptor: Descriptor | None) -> JsonObject:
    """The members that follow from the files. A build writes them; verification works them out again."""
    plugins = [
        {"name": plugin.name, "source": plugin.source}
        | pick(lock.plugins.get(plugin.name), "version", "revision", "digest")
        | without_none(
            {"digest": plugin.digest, "activate": None if plugin.activate is None else list(plugin.activate)}
        )
        for plugin in manifest.plugins
    ]
    reference = descriptor and {
        "path": descriptor.path,
        "digest": descriptor.digest,
        "agentVersion": descriptor.data["agent_version"],
        "state": descriptor.state,
        "signed": descriptor.is_signed,
    }
    return {
        "application": manifest.application,
        "manifest": {"path": manifest.path, "format": manifest.format, "digest": lock.digest_of(tree, manifest.path)},
        "descriptor": reference,
        "dependencies": {"plugins": plugins},
        **without_none({"framework": manifest.framework}),
        **pick(manifest.requests, *REQUEST_MEMBERS),
    }


def lock_facts(lock: Lock, digest: str) -> JsonObject:
    return {"digest": digest, "files": len(lock.files), "size": lock.total_size}


def suite_entry(suite: Suite, result: str = "not_run") -> JsonObject:
    return {"path": suite.path or ".", "kind": suite.kind, "required": suite.required, "result": result}


def make_record(
    facts: JsonObject,
    *,
    lock: JsonObject,
    source: JsonObject | None,
    evaluations: Sequence[JsonObject],
    evidence: JsonObject,
) -> JsonObject:
    return {
        "format": FORMAT,
        **facts,
        "lock": lock,
        "source": source,
        "evaluations": list(evaluations),
        "evidence": evidence,
        "builder": {"name": "agentpack", "version": VERSION},
    }


def record_bytes(record: JsonObject) -> bytes:
    try:
        content = canonical(record)
    except ValueError:
        raise _invalid("it would hold a number or a name that JSON cannot carry exactly") from None
    limits.RECORD_BYTES.check(len(content), RECORD_PATH)
    return content


def parse_record(content: bytes) -> JsonObject:
    limits.RECORD_BYTES.check(len(content), RECORD_PATH)
    try:
        record = parse_object(content)
        is_canonical = canonical(record) == content
    except ValueError as cause:
        raise _invalid(f"it is not valid JSON ({cause})") from None
    found = str(record.get("format"))
    if found != FORMAT and found.startswith("agentpack-release-"):
        message = f'it has the format "{found[:60]}"; this agentpack reads "{FORMAT}"'
        raise CheckFailed.of("format-unsupported", message, path=RECORD_PATH, hint="upgrade agentpack")
    if findings := check_schema(Document(RECORD_PATH, record), json.loads(SCHEMA_FILE.read_bytes()), "record-invalid"):
        raise CheckFailed(*(replace(finding, line=None, hint=None) for finding in findings))
    if not is_canonical:
        raise _invalid("it is not in the canonical form of RFC 8785")
    return record


def release_name(record: JsonObject) -> str:
    return f"{record['application']['id']} {record['application']['version']}"


def bundle_name(application: JsonObject) -> str:
    return f"{application['id']}-{application['version']}{BUNDLE_SUFFIX}"


def _invalid(reason: str) -> CheckFailed:
    return CheckFailed.of("record-invalid", f"this is no usable release record: {reason}", path=RECORD_PATH)
