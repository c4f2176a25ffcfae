"""A release's grants and unknowns, with what the operator's own files say left out."""

from dataclasses import dataclass
from typing import Any

from agentpack.authority.snapshot import NOT_SHOWN, Snapshot
from agentpack.core.jsondata import JsonObject
from agentpack.core.secrets import redact
from agentpack.frameworks.grants import GRANT_TYPES, Grant
from agentpack.frameworks.masking import masked


@dataclass(frozen=True)
class ShownGrant:
    type: str
    name: str
    path: str
    summary: str
    runs: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()
    definition: Any = None

    def to_json(self) -> JsonObject:
        lists = {"runs": self.runs, "hosts": self.hosts, "secrets": self.secrets}
        members = {"type": self.type, "name": self.name, "path": self.path, **lists, "definition": self.definition}
        return {name: _redacted(value) for name, value in members.items()}


def is_local(snapshot: Snapshot, path: str) -> bool:
    if not snapshot.local_paths or snapshot.contents is None:
        return False
    return path in snapshot.local_paths or snapshot.contents.tree.resolve(path) in snapshot.local_paths


def shown_grants(snapshot: Snapshot) -> list[ShownGrant]:
    """By type. Empty where the files were not downloaded."""
    grants = snapshot.granted.grants if snapshot.granted else ()
    order = {name: index for index, name in enumerate(GRANT_TYPES)}
    return [_shown(grant, snapshot) for grant in sorted(grants, key=lambda grant: order[grant.type])]


def _shown(grant: Grant, snapshot: Snapshot) -> ShownGrant:
    if is_local(snapshot, grant.source):
        return ShownGrant(grant.type, "(local)", grant.source, NOT_SHOWN)
    lists = tuple(grant.runs), tuple(grant.hosts), tuple(grant.secrets)
    return ShownGrant(grant.type, grant.name, grant.source, grant.summary, *lists, masked(grant.definition))


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {redact(key): _redacted(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_redacted(item) for item in value]
    return redact(value) if isinstance(value, str) else value
