"""Every package of a marketplace, wherever it lies, to be released under the mirror's own ids."""

import json
import posixpath
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from agentpack.builder.derivation import Naming
from agentpack.builder.pipeline import BuildOptions
from agentpack.builder.project import Project
from agentpack.builder.workspace import Skipped
from agentpack.bundle.record import Record
from agentpack.core.context import Context
from agentpack.core.digests import digest_of
from agentpack.core.errors import CheckFailed, UsageError, raise_on_errors
from agentpack.core.findings import Finding, error
from agentpack.core.jsondata import JsonObject, as_object
from agentpack.core.results import Release
from agentpack.registry.cache import Cache, cache_folder
from agentpack.upstream.address import Address, checked_path
from agentpack.upstream.archive import Extracted
from agentpack.upstream.building import build_for_signing, content_digest, examine_for_signing, rename
from agentpack.upstream.discovery import Package, describe_local, every_package
from agentpack.upstream.files import Files, FolderFiles
from agentpack.upstream.origin import Origin
from agentpack.upstream.packages import (
    Located,
    in_own_repository,
    keep_files,
    listing_of,
    name_of,
    pinned_files,
    with_whole_ref,
)
from agentpack.upstream.remote_entries import address_of
from agentpack.upstream.repository import Repository

_DEFAULT_NAMESPACE = "git"


@dataclass(frozen=True)
class Listed:
    """A member of the mirror."""

    name: str
    app_id: str
    package: Package
    # Why it cannot be mirrored.
    problem: Finding | None = None

    @property
    def subfolder(self) -> str:
        return self.package.folder or ""

    @property
    def entry_digest(self) -> str:
        """An entry can define hooks and servers, so the commit alone does not decide what is released."""
        entry = self.package.entry
        return digest_of(json.dumps(entry and [entry.file, entry.data], sort_keys=True).encode())


@dataclass(frozen=True)
class Fetched:
    """A member whose files are in the cache. It can be sent to another process."""

    origin: Origin
    app_id: str
    # The release record's.
    source: JsonObject | None

    @contextmanager
    def project(self, version: str) -> Iterator[Project]:
        with self._extracted(version) as extracted:
            project, findings = examine_for_signing(extracted, self.origin, self._naming(version), self.source)
            raise_on_errors(findings)
            yield project

    def content_digest(self, version: str) -> str:
        with self.project(version) as project:
            return content_digest(project)

    def build(self, version: str, options: BuildOptions) -> Release:
        with self._extracted(version) as extracted:
            options = replace(options, naming=self._naming(version))
            return build_for_signing(extracted, self.origin, options, Context(), self.source)

    def _naming(self, version: str) -> Naming:
        return Naming(app_id=self.app_id, version=version)

    @contextmanager
    def _extracted(self, version: str) -> Iterator[Extracted]:
        with ExitStack() as cleanup:
            extracted = pinned_files(self.origin, Context(), cleanup, Path(), offline=False)
            rename(extracted.root, self.app_id, version)
            yield extracted


class Mirror:
    """Its methods may be called from many threads, until `cleanup` closes."""

    # Every entry is either mirrored or fails.
    skipped: tuple[Skipped, ...] = ()

    def __init__(self, address: Address, naming: Naming, context: Context, cleanup: ExitStack) -> None:
        naming.check()
        if naming.app_id is not None or naming.version is not None:
            raise UsageError.of("usage", "members cannot share one --id or --version", hint="pass only --namespace")
        self._files: Files
        if address.kind == "folder":
            self._files = FolderFiles(Path(address.location))
        else:
            repository = Repository(address.location, context, cleanup, address.login)
            address = with_whole_ref(address, repository)
            self._files = repository.commit(address.ref or "HEAD")
        self._address = address
        self._context = context.without_progress()
        # A commit's files come through one pipe.
        self._reading = threading.Lock()
        self.members = self._list(naming.namespace or _DEFAULT_NAMESPACE)

    def require_tracked(self) -> None:
        if isinstance(self._files, FolderFiles):
            raise_on_errors(self._files.selection.check_tracked(is_required=True))

    def is_source_of(self, member: Listed, record: Record) -> bool:
        """Whether the record claims this very entry and commit. Nothing is fetched."""
        claimed = as_object(record.to_json()["source"])
        if member.problem or (record.facts.application.id, claimed.get("entry")) != (
            member.app_id,
            member.entry_digest,
        ):
            return False
        if member.package.folder is not None:
            here = (self._address.location, self._files.commit, member.subfolder)
            return here == (claimed.get("repository"), claimed["revision"], claimed.get("path", ""))
        assert member.package.entry is not None
        address = address_of(member.package.entry, self._address)
        with ExitStack() as cleanup:
            commit = Repository(address.location, self._context, cleanup).commit_name(address.ref or "HEAD")
        return bool(commit == claimed["revision"])

    def fetch(self, member: Listed) -> Fetched:
        if member.problem is not None:
            raise CheckFailed(member.problem)
        located = Located(self._address, self._files, member.package)
        listing = listing_of(located)
        with ExitStack() as cleanup:
            if member.package.folder is None:
                located = in_own_repository(located, (), self._context, cleanup)
            else:
                cleanup.enter_context(self._reading)
                located = replace(located, package=describe_local(self._files, member.package))
            origin = keep_files(located, member.name, listing, Cache(cache_folder()), self._context, cleanup)
            source = origin.as_source() or self._checkout_source(origin.path)
        return Fetched(origin, member.app_id, source and source | {"entry": member.entry_digest})

    def _checkout_source(self, folder: str) -> JsonObject | None:
        """A folder that is a clone knows its URL and commit."""
        assert isinstance(self._files, FolderFiles)
        selection = self._files.selection
        source = selection.source()
        if source is None or selection.checkout is None:
            return None
        path = posixpath.join(selection.checkout.prefix, folder).removesuffix("/")
        return source | {"path": path} if path else source

    def _list(self, namespace: str) -> list[Listed]:
        packages = every_package(self._files, checked_path(self._address.path))
        names = [name_of(Located(self._address, self._files, package), Path()) for package in packages]
        uses = Counter(names)
        members = [
            Listed(name, f"{namespace}.{name}", package, _problem(package, name, is_twin=uses[name] > 1))
            for name, package in zip(names, packages, strict=True)
        ]
        return sorted(members, key=lambda member: member.name)


def _problem(package: Package, name: str, *, is_twin: bool) -> Finding | None:
    entry = package.entry
    if entry is not None and entry.is_malformed:
        message = f'"{entry.name}" needs a "name" and a "source"'
    elif is_twin:
        message = f"several entries have the name {name}, and would overwrite each other"
    else:
        return None
    file, line = (entry.file, entry.line) if entry else (package.folder, None)
    return error("workspace-invalid", message, path=file, line=line, hint="tell the marketplace's publisher")
