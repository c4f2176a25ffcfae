"""From the file that a catalog's publisher keeps to the entries that can be verified."""

import json
import os
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import filterfalse
from pathlib import Path

from agentpack.builder.scan import scan_file
from agentpack.bundle.sinks import Spool
from agentpack.catalog.contents import CATALOG_PATH, Entry, ListedGrant
from agentpack.core.context import Context
from agentpack.core.documents import read_document
from agentpack.core.errors import AgentpackError, CheckFailed, UsageError, disk_errors, raise_on_errors
from agentpack.core.findings import Finding, has_errors
from agentpack.core.jsondata import JsonObject, dig
from agentpack.core.reading import read_given
from agentpack.core.schema import TEXT, check_schema, closed, list_of, members
from agentpack.core.secrets import redact
from agentpack.core.text import shortened
from agentpack.frameworks.grant_search import find_grants
from agentpack.frameworks.grants import GRANT_TYPES, Grant
from agentpack.frameworks.native import NativeFiles
from agentpack.frameworks.parts import Skill
from agentpack.registry.connect import open_store
from agentpack.registry.published import look_up, release_tags, tag_in_range
from agentpack.registry.reference import Reference, parse_reference
from agentpack.sources.opening import approver_names, open_verified
from agentpack.sources.source import RegistrySource
from agentpack.trust.policy import Policy
from agentpack.trust.policy_file import check_revoked
from agentpack.trust.verification import Verified

_SCHEMA = closed({"packages": list_of(TEXT)}, revoked=members())
_REPOSITORIES_AT_ONCE = 8
_LONGEST_DESCRIPTION = 1024
# What tells against one release, and may not against the one before it. Neither is a fault of the repository.
_PASSED_OVER = ("release-revoked", "key-revoked", "identity-revoked", "approval-missing")


@dataclass(frozen=True)
class CatalogFile:
    path: Path
    packages: tuple[str, ...]
    revoked: JsonObject


@dataclass(frozen=True)
class Listed:
    """What became of one of the file's `packages`."""

    entry: Entry | None
    findings: tuple[Finding, ...] = ()


def read_catalog_file(path: Path) -> CatalogFile:
    document = read_document(str(path), read_given(path), "toml")
    raise_on_errors([*document.findings, *check_schema(document, _SCHEMA, "catalog-invalid")])
    check_revoked(document, "catalog-invalid")
    return CatalogFile(path, tuple(dict.fromkeys(document.data["packages"])), document.data.get("revoked", {}))


def list_repositories(sources: Sequence[str], base: Path, policy: Policy, context: Context) -> dict[str, Listed]:
    """One that fails stops no other. A relative layout starts at `base`."""

    def list_one(source: str) -> Listed:
        try:
            with disk_errors():
                return _newest_allowed(_repository(source, base), policy, context.without_progress())
        except AgentpackError as failure:
            return Listed(None, tuple(_left_out(source, finding) for finding in failure.findings))

    threads = ThreadPoolExecutor(_REPOSITORIES_AT_ONCE)
    try:
        return dict(zip(sources, threads.map(list_one, sources), strict=True))
    finally:
        threads.shutdown(cancel_futures=True)


def _repository(source: str, base: Path) -> Reference:
    reference = parse_reference(source)
    if reference.tag or reference.digest:
        raise UsageError.of("reference-invalid", "a catalog lists repositories", hint="leave out the tag or digest")
    if reference.host is None:
        return reference._replace(repository=os.path.abspath(base / reference.repository).replace(os.sep, "/"))
    return reference


def _newest_allowed(repository: Reference, policy: Policy, context: Context) -> Listed:
    """The release that `add` would take."""
    store = open_store(repository, context)
    tags = release_tags(store)
    objections = []
    while (tag := tag_in_range(store, tags, None)) in tags:
        try:
            return Listed(_verified_entry(repository._replace(tag=tag), policy, context))
        except CheckFailed as refusal:
            objections += [finding for finding in refusal.findings if finding.code in _PASSED_OVER][:1]
            if not any(finding.code in _PASSED_OVER for finding in refusal.findings):
                raise
        tags.remove(tag)
    if not objections:
        raise CheckFailed.of("not-found", "there is no release", hint="`agentpack tags` lists what is there")
    return Listed(None, (replace(_left_out(str(repository), objections[0]), severity="warning", hint=None),))


def _verified_entry(reference: Reference, policy: Policy, context: Context) -> Entry:
    published = look_up(open_store(reference, context))
    with tempfile.TemporaryDirectory() as staging, tempfile.TemporaryFile() as spool:
        source = RegistrySource(published, context, Path(staging))
        with open_verified(source, policy, Spool(spool, for_report=True)) as release:
            entry = _entry_of(reference._replace(tag=None), release)
    # What the catalog's own build would refuse must cost only this entry.
    for hit in scan_file(CATALOG_PATH, [json.dumps(entry.to_json(), indent=1).encode()]):
        raise CheckFailed.of(hit.code, f"its entry would hold {hit.what}", hint="tell its publisher")
    return entry


def _entry_of(repository: Reference, release: Verified) -> Entry:
    application = release.contents.record.facts.application
    granted = find_grants(NativeFiles(release.contents.tree))
    skills = (str(skill.definition.get("name") or skill.name) for skill in granted.parts_of(Skill))
    by_type = sorted(filterfalse(_asks_for_nothing, granted.grants), key=lambda grant: GRANT_TYPES.index(grant.type))
    grants = (ListedGrant(grant.type, redact(grant.name), redact(grant.summary)) for grant in by_type)
    return Entry(
        name=repository.repository.rpartition("/")[2].lower(),
        source=str(repository),
        id=application.id,
        version=application.version,
        description=shortened(redact(application.description or ""), _LONGEST_DESCRIPTION),
        skills=tuple(dict.fromkeys(map(redact, skills))),
        grants=tuple(dict.fromkeys(grants)),
        approved_by=approver_names(release),
    )


def _asks_for_nothing(grant: Grant) -> bool:
    """A manifest has to state its instances, and one for each person shares nothing."""
    if grant.type != "request" or grant.definition.keys() != {"instances"}:
        return False
    instances = grant.definition["instances"]
    return bool(dig(instances, "privacyDomain") == "person" and instances.keys() <= {"privacyDomain", "key"})


def _left_out(source: str, finding: Finding) -> Finding:
    message = f"left out: {finding.message}" if has_errors([finding]) else finding.message
    # What stands before an "@" may be a password.
    return replace(finding, message=message, path=source.rpartition("@")[2], line=None)
