"""The release record: what a signature says about a release. Only this package knows how it is spelt."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from agentpack.bundle.claims import Claims, ListedLayer, Parts
from agentpack.bundle.facts import Facts
from agentpack.core import limits
from agentpack.core.about import RECORD_PATH, VERSION
from agentpack.core.documents import Document
from agentpack.core.errors import CheckFailed
from agentpack.core.jsondata import JsonObject, canonical, parse_object
from agentpack.core.schema import check_schema

FORMAT = "agentpack-release-v1"
SCHEMA_FILE = Path(__file__).with_name("record.schema.json")


class Record(NamedTuple):
    """In an `Intact` or `Verified` release, `facts` have been held to the files. `claims` never are."""

    facts: Facts
    claims: Claims
    # The bytes that are signed.
    content: bytes

    def to_json(self) -> JsonObject:
        """A copy to hand to the user, with the members that this version does not know."""
        data: JsonObject = json.loads(self.content)
        return data


def make_record(
    facts: JsonObject,
    *,
    parts: Parts,
    source: JsonObject | None,
    evaluations: Sequence[JsonObject],
    evidence: JsonObject,
    layers: Sequence[ListedLayer],
) -> Record:
    """`facts` is what `facts_in_files` gives. The other arguments are the builder's claims."""
    packages = [package._asdict() for package in parts.package_manifests]
    data = facts | {
        "format": FORMAT,
        "models": list(parts.models),
        "components": [component._asdict() for component in parts.components],
        "dependencies": facts["dependencies"] | {"packageManifests": packages},
        "source": source,
        "evaluations": list(evaluations),
        "evidence": evidence,
        "builder": {"name": "agentpack", "version": VERSION},
    }
    if layers:
        data["layers"] = [layer._asdict() for layer in layers]
    try:
        content = canonical(data)
    except ValueError:
        raise _invalid("it would hold a number or a name that JSON cannot carry exactly") from None
    limits.RECORD_BYTES.check(len(content), RECORD_PATH)
    return Record(Facts.from_json(data), Claims.from_json(data), content)


def parse_record(content: bytes) -> Record:
    limits.RECORD_BYTES.check(len(content), RECORD_PATH)
    try:
        data = parse_object(content)
        is_canonical = canonical(data) == content
    except ValueError as cause:
        raise _invalid(f"it is not valid JSON ({cause})") from None
    found = str(data.get("format"))
    if found != FORMAT and found.startswith("agentpack-release-"):
        message = f'it has the format "{found[:60]}"; this agentpack reads "{FORMAT}"'
        raise CheckFailed.of("format-unsupported", message, path=RECORD_PATH, hint="upgrade agentpack")
    findings = check_schema(Document(RECORD_PATH, data), record_schema(), "record-invalid")
    if findings:
        raise CheckFailed(*(replace(finding, line=None, hint=None) for finding in findings))
    if not is_canonical:
        raise _invalid("it is not in the canonical form of RFC 8785")
    return Record(Facts.from_json(data), Claims.from_json(data), content)


@cache
def record_schema() -> JsonObject:
    schema: JsonObject = json.loads(SCHEMA_FILE.read_bytes())
    return schema


def _invalid(reason: str) -> CheckFailed:
    return CheckFailed.of("record-invalid", f"this is no usable release record: {reason}", path=RECORD_PATH)
