"""`catalog publish`: list what can be verified, add the revocations, and release that."""

import json
import tempfile
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from agentpack.builder.pipeline import BuildOptions, build_project
from agentpack.catalog.contents import CATALOG_ID, CATALOG_PATH, Catalog, Entry, number_in, version_for
from agentpack.catalog.listing import CatalogFile, Listed, list_repositories
from agentpack.catalog.opening import open_catalog
from agentpack.core.context import Context
from agentpack.core.errors import CheckFailed, UsageError
from agentpack.core.findings import Finding, error, warning
from agentpack.core.jsondata import JsonObject
from agentpack.core.results import Release
from agentpack.manifests.agentapp_schema import SCHEMA_URL
from agentpack.registry.reference import Reference
from agentpack.sources.local_bundle import open_bundle
from agentpack.sources.unchanged import published_at
from agentpack.trust.catalog_copies import joined, revoking
from agentpack.trust.methods.interfaces import Signer
from agentpack.trust.policy import Policy
from agentpack.trust.policy_file import Trusted
from agentpack.workflows.push import push_bundle
from agentpack.workflows.sign import sign_bundle


@dataclass(frozen=True)
class Publication:
    number: int
    catalog: Catalog
    release: Release
    # An error here is about a repository that was left out. The catalog is published all the same.
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class _Predecessor:
    number: int = 0
    # Only if this signer signed it.
    catalog: Catalog | None = None
    findings: tuple[Finding, ...] = ()


def publish_catalog(
    file: CatalogFile, destination: Reference, signer: Signer, lifetime: timedelta, policy: Policy, context: Context
) -> Publication:
    if destination.digest is not None or str(destination._replace(tag=None)) in file.packages:
        raise UsageError.of("usage", "a catalog needs a repository of its own, with no digest", path=str(destination))
    own = Trusted("the catalog's signer", signer.verifier)
    if not any(entry.role == "publish" for entry in policy.signers):
        policy = policy._replace(only=(own,))
    predecessor = _predecessor(destination, own, context)
    earlier = predecessor.catalog or Catalog(datetime.now(UTC), {}, ())

    def list_under(revoked: JsonObject, sources: Iterable[str]) -> dict[str, Listed]:
        tightened = policy.with_layer(revoking(file.path, revoked))
        return list_repositories(list(sources), file.path.parent, tightened, context)

    # A publish from an old checkout of the file must not hide a revocation from the next new machine.
    revoked = joined(earlier.revoked, file.revoked)
    listed = list_under(revoked, file.packages)
    by_id, names = _by_id(revoked, [*earlier.entries, *(item.entry for item in listed.values() if item.entry)])
    revoked = joined(revoked, by_id)
    listed |= list_under(
        revoked, (source for source, item in listed.items() if item.entry and item.entry.name in names)
    )
    entries, findings = _each_name_once(listed)

    catalog = Catalog(datetime.now(UTC).replace(microsecond=0) + lifetime, revoked, entries)
    number = max(time.time_ns() // 1_000_000, predecessor.number + 1)
    release = _release(catalog, number, destination, signer, context)
    return Publication(number, catalog, release, (*predecessor.findings, *findings))


def _predecessor(destination: Reference, signer: Trusted, context: Context) -> _Predecessor:
    number = 0
    try:
        published = published_at(destination, context)
        if published is None:
            return _Predecessor()
        number = number_in(published.reference.tag or "")
        return _Predecessor(*open_catalog(published, signer, (), context))
    except CheckFailed as refusal:
        message = f"no revocation is taken over from the newest release here: {refusal.findings[0].message}"
        return _Predecessor(number, findings=(warning("catalog-replaced", message, path=str(destination)),))


def _by_id(revoked: JsonObject, entries: Iterable[Entry]) -> tuple[JsonObject, set[str]]:
    """Each `NAME@VERSION` as the `ID@VERSION` that a policy understands, and those names."""
    ids = {entry.name: entry.id for entry in entries}
    by_id: JsonObject = {}
    names = set()
    for key in ("releases", "approvals"):
        for release in revoked.get(key, ()):
            name, _, version = release.partition("@")
            if name in ids and f"{ids[name]}@{version}" not in revoked[key]:
                by_id.setdefault(key, []).append(f"{ids[name]}@{version}")
                names.add(name)
    return by_id, names


def _each_name_once(listed: Mapping[str, Listed]) -> tuple[tuple[Entry, ...], list[Finding]]:
    entries: dict[str, Entry] = {}
    findings: list[Finding] = []
    for item in listed.values():
        findings += item.findings
        if item.entry is None:
            continue
        first = entries.setdefault(item.entry.name, item.entry)
        if first.source != item.entry.source:
            message = f'left out: {first.source} already has the name "{first.name}"'
            findings.append(error("catalog-invalid", message, path=item.entry.source, hint="copy it to another name"))
    return tuple(entries[name] for name in sorted(entries)), findings


def _release(catalog: Catalog, number: int, destination: Reference, signer: Signer, context: Context) -> Release:
    manifest = {
        "$schema": SCHEMA_URL,
        "application": {"id": CATALOG_ID, "name": "Catalog", "version": version_for(number)},
        "project": {"framework": {"name": "generic"}},
        "instances": {"privacyDomain": "person", "key": {"name": "user_id"}},
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "agentapp.json").write_text(json.dumps(manifest))
        Path(folder, CATALOG_PATH).write_bytes(catalog.to_bytes())
        built = build_project(Path(folder), BuildOptions(), context).release
        assert built.bundle is not None
        bundle = open_bundle(built.bundle, context)
        sign_bundle(bundle, signer, False)
        return push_bundle(bundle, destination, context, force=False)
