"""`catalog publish`: list what can be verified, add the revocations, and release that."""

import json
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from agentpack.builder.pipeline import BuildOptions, build_project
from agentpack.catalog.contents import CATALOG_ID, CATALOG_PATH, Catalog, Entry, number_in, version_for
from agentpack.catalog.listing import CatalogFile, Listed, list_repositories
from agentpack.catalog.opening import open_catalog
from agentpack.catalog.revoked_names import by_id, id_beside, name_in, named_releases
from agentpack.core.context import Context
from agentpack.core.documents import Document
from agentpack.core.errors import CheckFailed, UsageError
from agentpack.core.findings import Finding, error, warning
from agentpack.core.jsondata import JsonObject, pick
from agentpack.core.results import Release
from agentpack.core.versions import in_order
from agentpack.manifests.agentapp_schema import SCHEMA_URL
from agentpack.registry.connect import open_store
from agentpack.registry.published import look_up, release_tags
from agentpack.registry.reference import Reference
from agentpack.sources.local_bundle import open_bundle
from agentpack.sources.unchanged import published_at
from agentpack.trust.catalog_copies import joined
from agentpack.trust.methods.interfaces import Signer
from agentpack.trust.policy import Policy
from agentpack.trust.policy_file import Layer, Trusted
from agentpack.workflows.push import push_bundle
from agentpack.workflows.sign import sign_bundle


@dataclass(frozen=True)
class Publication:
    number: int
    catalog: Catalog
    release: Release
    # An error here is about a repository or a revocation that was left out. The catalog is published all the same.
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class _Predecessor:
    number: int = 0
    # The newest that a trusted signer signed.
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
    predecessor = _predecessor(destination, own, policy.with_layer(_layer(file.path, file.revoked)), context)
    earlier = predecessor.catalog or Catalog(datetime.now(UTC), {}, ())

    def list_under(revoked: JsonObject, sources: Iterable[str]) -> dict[str, Listed]:
        tightened = policy.with_layer(_layer(file.path, revoked))
        return list_repositories(list(sources), file.path.parent, tightened, context)

    # A publish from an old checkout of the file must not hide a revocation from the next new machine.
    stated = joined(earlier.revoked, file.revoked)
    listed = list_under(stated, file.packages)
    known = [*earlier.entries, *(item.entry for item in listed.values() if item.entry)]
    ids = _ids(stated, known, file, destination, policy, context)
    revoked = joined(earlier.revoked, by_id(stated, ids))
    unresolved = [_unresolved(item, file) for item in named_releases(file.revoked) if name_in(item) not in ids]
    names = {item.partition("@")[0] for key in ("releases", "approvals") for item in stated.get(key, ())}
    listed |= list_under(
        revoked, (source for source, item in listed.items() if item.entry and item.entry.name in names)
    )
    entries, findings = _each_name_once(listed)

    catalog = Catalog(datetime.now(UTC).replace(microsecond=0) + lifetime, revoked, entries)
    number = max(time.time_ns() // 1_000_000, predecessor.number + 1)
    release = _release(catalog, number, destination, signer, context)
    return Publication(number, catalog, release, (*predecessor.findings, *unresolved, *findings))


def _layer(path: Path, revoked: JsonObject) -> Layer:
    return Layer(Document(str(path), {"revoked": revoked}))


def _publishers(policy: Policy) -> tuple[Trusted, ...]:
    exclusive = [layer for layer in policy.layers if layer.is_exclusive]
    publishers = (signer for signer in policy.signers if signer.role == "publish")
    return tuple(
        signer for signer in publishers if signer in policy.only or all(signer in layer.signers for layer in exclusive)
    )


def _predecessor(destination: Reference, own: Trusted, policy: Policy, context: Context) -> _Predecessor:
    """Whoever can only push neither plants a revocation nor hides one: their releases are passed over."""
    # A malformed release is passed over below.
    with suppress(CheckFailed):
        if published_at(destination, context) is None:
            return _Predecessor()
    repository = destination._replace(tag=None)
    others = [signer for signer in _publishers(policy) if signer.may_sign(CATALOG_ID)]
    others += [followed.signer for followed in policy.catalogs if followed.source == str(repository)]
    signers: list[tuple[Trusted, Sequence[Layer]]] = [(own, ()), *((other, policy.layers) for other in others)]
    tags = in_order(release_tags(open_store(repository, context)))
    newest = max(map(number_in, tags), default=0)
    passed_over: list[Finding] = []
    for tag in reversed(tags):
        refusals = []
        for signer, layers in signers:
            try:
                published = look_up(open_store(repository._replace(tag=tag), context))
                _, catalog = open_catalog(published, signer, layers, context)
            except CheckFailed as refusal:
                refusals.append(refusal.findings[0].message)
            else:
                return _Predecessor(newest, catalog, tuple(passed_over[:1]))
        message = f"no revocation is taken over from the newest release here: {refusals[0]}"
        passed_over.append(warning("catalog-replaced", message, path=str(destination)))
    message = "no release here is a catalog by a signer that you trust, so its revocations would be lost"
    hint = (
        f"trust its signer for {CATALOG_ID} with `agentpack trust add`; "
        "if that signer is revoked, copy the revocations into the file and publish to a new repository"
    )
    raise CheckFailed.of("catalog-replaced", message, path=str(destination), hint=hint)


def _ids(
    revoked: JsonObject,
    known: Sequence[Entry],
    file: CatalogFile,
    destination: Reference,
    policy: Policy,
    context: Context,
) -> dict[str, str]:
    """By name. A package that is no longer listed is looked for beside the others, and beside the catalog."""
    ids = {entry.id: entry.id for entry in known} | {entry.name: entry.id for entry in known}
    # A release that is revoked, unapproved or over a ceiling still says truly what its id is.
    revoked_signers = joined(*(pick(layer.table("revoked"), "keys", "identities") for layer in policy.layers))
    signed = Policy((_layer(file.path, revoked_signers),), only=_publishers(policy))
    sources = [*file.packages, str(destination._replace(tag=None))]
    for name in {name_in(release) for release in named_releases(revoked)} - ids.keys():
        if name and (found := id_beside(name, sources, file.path.parent, signed, context)):
            ids[name] = found
    return ids


def _unresolved(release: str, file: CatalogFile) -> Finding:
    message = f'{release} is not revoked: no package named "{name_in(release)}" could be found and verified'
    hint = "correct the name, or write the release's id or digest"
    return error("not-in-catalog", message, path=str(file.path), hint=hint)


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
