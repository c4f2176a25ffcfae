"""Turns each `NAME@VERSION` in a catalog's `[revoked]` table into the `ID@VERSION` that a policy understands."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from agentpack.catalog.listing import list_repositories
from agentpack.core.context import Context
from agentpack.core.jsondata import JsonObject
from agentpack.trust.catalog_copies import joined
from agentpack.trust.policy import Policy

_RELEASE_LISTS = ("releases", "approvals")
_LAST_PART = re.compile(r"[^/:]+$")


def name_in(release: str) -> str | None:
    """`None` for a digest, a commit or an id, which has a dot."""
    name, at, _ = release.partition("@")
    return name if at and "." not in name else None


def named_releases(revoked: JsonObject) -> list[str]:
    return list(dict.fromkeys(item for key in _RELEASE_LISTS for item in revoked.get(key, ()) if name_in(item)))


def id_beside(name: str, sources: Sequence[str], base: Path, policy: Policy, context: Context) -> str | None:
    """The id in the repository of that name beside one of `sources`. Only a verified release is believed."""
    repositories = list(dict.fromkeys(_LAST_PART.sub(name, source) for source in sources))
    found = list_repositories(repositories, base, policy, context)
    return next((item.entry.id for item in found.values() if item.entry), None)


def by_id(revoked: JsonObject, ids: Mapping[str, str]) -> JsonObject:
    """Without the names that `ids` lacks."""
    table = dict(revoked)
    for key in filter(revoked.__contains__, _RELEASE_LISTS):
        table[key] = []
        for release in revoked[key]:
            name, at, version = release.partition("@")
            if name_in(release) is None:
                table[key].append(release)
            if at and name in ids:
                table[key].append(f"{ids[name]}@{version}")
    return joined(table)
