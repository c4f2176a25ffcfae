"""The part of a release record that nothing can check. A signature shows who said it, and not that it is true."""

from typing import NamedTuple, Self

from agentpack.core.jsondata import JsonObject


class ComponentPart(NamedTuple):
    type: str
    name: str
    path: str
    digest: str
    origin: str


class FilePart(NamedTuple):
    path: str
    digest: str


class Parts(NamedTuple):
    """What a release is made of. Whoever has the files finds these anew, so that a signer can leave none out."""

    components: tuple[ComponentPart, ...]
    models: tuple[str, ...]
    package_manifests: tuple[FilePart, ...]


class GitSource(NamedTuple):
    revision: str
    repository: str | None
    dirty: bool


class EvaluationResult(NamedTuple):
    path: str
    kind: str
    required: bool
    # "passed", "failed" or "not_run".
    result: str


class SectionStatus(NamedTuple):
    name: str
    status: str
    provenance: tuple[JsonObject, ...]


class ListedLayer(NamedTuple):
    digest: str
    size: int


class Claims(NamedTuple):
    parts: Parts
    source: GitSource | None
    evaluations: tuple[EvaluationResult, ...]
    # "L0" to "L5".
    stage: str
    sections: tuple[SectionStatus, ...]
    assurance: JsonObject
    # The OCI layers after the first.
    layers: tuple[ListedLayer, ...]
    # The name and version of the program that built it.
    builder: str

    @classmethod
    def from_json(cls, record: JsonObject) -> Self:
        evidence = record["evidence"]
        return cls(
            parts=_parse_parts(record),
            source=_parse_source(record["source"]),
            evaluations=tuple(
                EvaluationResult(suite["path"], suite["kind"], suite["required"], suite["result"])
                for suite in record["evaluations"]
            ),
            stage=evidence["stage"]["level"],
            sections=tuple(
                SectionStatus(name, section["status"], tuple(section["provenance"]))
                for name, section in evidence["sections"].items()
            ),
            assurance=evidence["assurance"],
            layers=tuple(ListedLayer(layer["digest"], int(layer["size"])) for layer in record.get("layers", ())),
            builder=f"{record['builder']['name']} {record['builder']['version']}",
        )


def _parse_parts(record: JsonObject) -> Parts:
    components = (
        ComponentPart(item["type"], item["name"], item["path"], item["digest"], item["origin"])
        for item in record["components"]
    )
    packages = (FilePart(item["path"], item["digest"]) for item in record["dependencies"]["packageManifests"])
    return Parts(tuple(components), tuple(record.get("models", ())), tuple(packages))


def _parse_source(data: JsonObject | None) -> GitSource | None:
    if data is None:
        return None
    return GitSource(data["revision"], data.get("repository"), data["dirty"])
