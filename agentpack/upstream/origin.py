"""Exactly what was fetched: all that is needed to fetch and build it again."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

from agentpack.builder.marketplace import MARKETPLACES, Entry
from agentpack.core.digests import is_digest
from agentpack.core.errors import CheckFailed, UsageError
from agentpack.core.jsondata import JsonObject
from agentpack.core.paths import is_safe_version
from agentpack.upstream.address import check_url, checked_path

NO_VERSION = "0.0.0"
COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_NAME = re.compile(r"[a-z0-9][a-z0-9-]{0,59}")


@dataclass(frozen=True)
class Listing:
    """The marketplace that led to a package. A lock is held to it, as an entry can define hooks and name any place."""

    location: str
    plugin: str
    # `None` for a folder.
    commit: str | None = None
    path: str = ""

    def __post_init__(self) -> None:
        if not all(isinstance(text, str) for text in (self.location, self.plugin, self.commit or "", self.path)):
            raise ValueError("a value has the wrong type")
        if self.commit is not None and not COMMIT.fullmatch(self.commit):
            raise ValueError("its marketplace's commit is not a full name")


@dataclass(frozen=True)
class Origin:
    kind: Literal["git", "folder"]
    # For a marketplace's remote entry, that entry's own repository.
    location: str
    # `None` for a folder.
    commit: str | None
    path: str
    # The version tag that was taken.
    tag: str | None
    # Of the upstream files alone.
    files_digest: str
    # For the manifest that is derived.
    name: str = "package"
    version: str = NO_VERSION
    # The paths below `path` that make up the package. Empty for all of them.
    picks: tuple[str, ...] = ()
    # The marketplace file that lists it, and as JSON what the entry there defines.
    marketplace: str | None = None
    entry: str | None = None
    listing: Listing | None = None

    def as_table(self) -> dict[str, Any]:
        table = {
            "kind": self.kind,
            "location": self.location,
            "commit": self.commit,
            "path": self.path,
            "tag": self.tag,
            "files-digest": self.files_digest,
            "name": self.name,
            "version": self.version,
            "picks": list(self.picks),
            "marketplace": self.marketplace,
            "entry": self.entry,
            "listing": self.listing and {key: value for key, value in asdict(self.listing).items() if value},
        }
        return {key: value for key, value in table.items() if value}

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> "Origin":
        """Raises `CheckFailed`, as anyone may have written the lock."""
        try:
            picks = table.get("picks", [])
            texts = [value for key, value in table.items() if key not in ("picks", "listing")]
            if not isinstance(picks, list) or not all(isinstance(text, str) for text in (*texts, *picks)):
                raise ValueError("a value has the wrong type")
            origin = cls(
                kind=table["kind"],
                location=table["location"],
                commit=table.get("commit"),
                path=checked_path(table.get("path", "")),
                tag=table.get("tag"),
                files_digest=table["files-digest"],
                name=table["name"],
                version=table["version"],
                picks=tuple(map(checked_path, picks)),
                marketplace=table.get("marketplace"),
                entry=table.get("entry"),
                listing=Listing(**table["listing"]) if "listing" in table else None,
            )
            origin._check()
        except KeyError as missing:
            raise _invalid(f"it has no {missing}") from None
        except (ValueError, TypeError, RecursionError) as problem:
            raise _invalid(str(problem)) from None
        except UsageError as problem:
            raise _invalid(problem.findings[0].message) from None
        return origin

    def as_source(self) -> JsonObject | None:
        """The release record's `source`."""
        if self.commit is None:
            return None
        source: JsonObject = {"revision": self.commit, "repository": self.location, "dirty": False}
        return source | {"path": self.path} if self.path else source

    def marketplace_entry(self) -> Entry | None:
        if self.entry is None:
            return None
        data = json.loads(self.entry)
        if self.marketplace not in MARKETPLACES or not isinstance(data, dict):
            raise ValueError("its marketplace entry is malformed")
        return Entry(self.name, data, self.marketplace, 1, self.path, self.picks)

    def _check(self) -> None:
        if self.kind == "git":
            check_url(self.location)
            if not COMMIT.fullmatch(self.commit or ""):
                raise ValueError("its commit is not a full name")
        elif self.kind != "folder" or self.commit is not None:
            raise ValueError("it is neither a commit nor a folder")
        if not (is_digest(self.files_digest) and _NAME.fullmatch(self.name) and is_safe_version(self.version)):
            raise ValueError("its digest, name or version is malformed")
        if self.entry is not None and self.listing is None:
            raise ValueError("it has an entry, but no marketplace that lists it")
        self.marketplace_entry()


def _invalid(reason: str) -> CheckFailed:
    hint = "restore the lock from git, or remove the package and add it again"
    return CheckFailed.of("source-invalid", f"a pinned source cannot be used: {reason}", hint=hint)
