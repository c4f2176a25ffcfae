"""Opens a release or a project for a report, trusted or not, and notes plainly which it is."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from agentpack.authority.snapshot import Snapshot, Verdict, nothing_like
from agentpack.builder.packing import survey
from agentpack.builder.project import Project, draft, examine
from agentpack.builder.walk import UNREADABLE
from agentpack.bundle.contents import Contents
from agentpack.bundle.facts import suite_entry
from agentpack.bundle.folder import Folder, is_unpacked
from agentpack.bundle.link_copies import as_installed
from agentpack.bundle.lock import Lock
from agentpack.bundle.record import parse_record
from agentpack.bundle.sinks import Spool
from agentpack.core import limits
from agentpack.core.about import INSTALLING_PATH
from agentpack.core.context import Context, PathLike
from agentpack.core.errors import CheckFailed, StorageError, UsageError
from agentpack.core.findings import Finding
from agentpack.core.text import counted
from agentpack.registry.connect import open_store
from agentpack.registry.published import Published, look_up
from agentpack.registry.reference import Reference, looks_like_reference, parse_reference
from agentpack.registry.signatures import fetch as fetch_signatures
from agentpack.sources.opening import open_intact, open_verified
from agentpack.sources.source import FolderSource, RegistrySource, Source, find_source, listing_of
from agentpack.trust.attestations import signers_of
from agentpack.trust.policy import Policy
from agentpack.trust.verification import check_signatures, check_signed_record, read_lock
from agentpack.upstream.origin import Origin
from agentpack.upstream.packages import Request, find, open_built
from agentpack.upstream.targets import Choice, request_for

WHOLE = Choice()


@dataclass(eq=False, kw_only=True)
class SourceSnapshot(Snapshot):
    """Of a git repository or a folder, built as `add` would build it."""

    origin: Origin
    findings: tuple[Finding, ...]


@contextmanager
def view(
    target: PathLike, policy: Policy, context: Context, *, largest_download: int | None = None
) -> Iterator[Snapshot]:
    """Of a published release that is larger than `largest_download`, only the record is fetched."""
    if _is_project(target):
        yield project_snapshot(examine(Path(target)), context)
        return
    with ExitStack() as stack:
        source = stack.enter_context(find_source(target, context))
        if isinstance(source, RegistrySource) and _is_larger(source, largest_download):
            yield record_snapshot(source.published, policy)
            return
        try:
            snapshot = _release(source, policy, stack)
        except (CheckFailed, PermissionError):
            if not isinstance(source, FolderSource):
                raise
            # An installed folder has usually gained files. What it may do is what is there now.
            snapshot = _changed_folder(source.path, context)
        yield snapshot


@contextmanager
def view_for_inspection(
    target: PathLike, policy: Policy, context: Context, choice: Choice = WHOLE
) -> Iterator[Snapshot]:
    (request,) = _requests([target], choice)
    if request is not None:
        with _view_source(request, context) as snapshot:
            yield snapshot
        return
    with view(target, policy, context, largest_download=limits.INSPECTED_BYTES.value) as snapshot:
        shown = snapshot
        if snapshot.local_paths:
            # The record is shown whole, and one that is drafted from the folder would quote the operator's files.
            record = parse_record(Folder(Path(target), context).read_record())
            shown = Snapshot(snapshot.verdict, record, contents=snapshot.contents, local_paths=snapshot.local_paths)
        yield shown


@contextmanager
def view_both(
    old: PathLike, new: PathLike, policy: Policy, context: Context, *, allow_new: bool = False, choice: Choice = WHOLE
) -> Iterator[tuple[Snapshot, Snapshot]]:
    """With `allow_new`, an `old` reference that does not exist stands for nothing."""
    old_request, new_request = _requests([old, new], choice)
    with ExitStack() as stack:

        def opened(target: PathLike, request: Request | None) -> Snapshot:
            return stack.enter_context(_view_source(request, context) if request else view(target, policy, context))

        is_first = allow_new and old_request is None and _is_unpublished(old, context)
        before = None if is_first else opened(old, old_request)
        after = opened(new, new_request)
        yield before or nothing_like(after), after


def _requests(targets: Sequence[PathLike], choice: Choice) -> list[Request | None]:
    requests = [request_for(target, choice) for target in targets]
    if choice.is_made and not any(requests):
        raise UsageError.of("usage", "--path, --plugin and --skill are for a git source or a folder")
    return requests


@contextmanager
def _view_source(request: Request, context: Context) -> Iterator[Snapshot]:
    origin = find(request, context).origin
    reason = "unsigned: this is a snapshot of a folder"
    if origin.commit is not None:
        tag = f" ({origin.tag})" if origin.tag else ""
        reason = f"unsigned, and pinned to the commit {origin.commit}{tag} of {origin.location}"
    with (
        open_built(origin, context) as built,
        find_source(built.bundle, context) as source,
        tempfile.TemporaryFile() as spool,
        open_intact(source, Spool(spool, for_report=True)) as intact,
    ):
        verdict, contents = Verdict(False, reason), intact.contents
        yield SourceSnapshot(verdict, contents.record, intact.digest, contents, origin=origin, findings=built.findings)


def warnings_of(snapshot: Snapshot) -> tuple[Finding, ...]:
    return snapshot.findings if isinstance(snapshot, SourceSnapshot) else ()


@contextmanager
def view_published(published: Published, policy: Policy, context: Context) -> Iterator[Snapshot]:
    with tempfile.TemporaryDirectory() as staging, ExitStack() as stack:
        yield _release(RegistrySource(published, context, Path(staging)), policy, stack)


def find_if_published(reference: Reference, context: Context) -> Published | None:
    """`None` if there is no such layout, repository or tag. A refusal or a failure is raised."""
    try:
        return look_up(open_store(reference, context))
    except StorageError as failure:
        if any(finding.code != "not-found" for finding in failure.findings):
            raise
        return None


def _is_unpublished(target: PathLike, context: Context) -> bool:
    if not isinstance(target, str) or os.path.exists(target) or not looks_like_reference(target):
        return False
    return find_if_published(parse_reference(target), context) is None


def _is_larger(source: RegistrySource, size: int | None) -> bool:
    return size is not None and sum(layer.size for layer in source.published.layers) > size


def _is_project(target: PathLike) -> bool:
    """An install that was killed may lack its record, and is still no project."""
    folder = Path(target)
    return folder.is_dir() and not is_unpacked(folder) and not (folder / INSTALLING_PATH).exists()


def _release(source: Source, policy: Policy, stack: ExitStack) -> Snapshot:
    """Missing trust goes into the verdict. Content that is not intact is refused."""

    def spool() -> Spool:
        return Spool(stack.enter_context(tempfile.TemporaryFile()), for_report=True)

    try:
        verified = stack.enter_context(open_verified(source, policy, spool()))
    except CheckFailed as refusal:
        intact = stack.enter_context(open_intact(source, spool()))
        return Snapshot(_refused(refusal), intact.contents.record, intact.digest, intact.contents, source.reference)
    verdict = Verdict(True, signers=verified.signers, approvers=verified.approvers)
    return Snapshot(verdict, verified.contents.record, verified.digest, verified.contents, source.reference)


def record_snapshot(published: Published, policy: Policy) -> Snapshot:
    """Downloads no layer."""
    record = parse_record(published.read_record())
    name, listing = str(published.reference), listing_of(published)
    try:
        signatures = check_signatures(fetch_signatures(published.store, published.digest), policy, name, listing)
        signed = check_signed_record(name, record, signatures, policy, listing)
    except CheckFailed as refusal:
        return Snapshot(_refused(refusal), record, published.tarball_digest, reference=published.pinned)
    reason = "the record is signed, but the files were not downloaded; `agentpack pull` fetches and checks those"
    verdict = Verdict(False, reason, signers_of(signed.attestations), signers_of(signed.approvals))
    return Snapshot(verdict, record, signed.attestations[0].statement.subjects[0], reference=published.pinned)


def project_snapshot(project: Project, context: Context) -> Snapshot:
    contents = _drafted(project, context)
    return Snapshot(Verdict(False, "this is a project folder, not a release"), contents.record, contents=contents)


def _changed_folder(root: Path, context: Context) -> Snapshot:
    project = examine(root, honour_ignores=False)
    unpacked = as_installed(root, _unpacked_lock(root, context))
    project.selection.restore_executable_bits(unpacked)
    contents = _drafted(project, context)
    local_paths = frozenset(path for path, entry in contents.lock.files.items() if unpacked.files.get(path) != entry)
    reason = "this folder has changed since it was unpacked"
    if unreadable := [path for path, rule in project.selection.left_out.items() if rule.reason == UNREADABLE]:
        reason = (
            f"{counted(len(unreadable), 'folder')} could not be read, and may hold more: {', '.join(unreadable[:5])}"
        )
    return Snapshot(Verdict(False, reason), contents.record, contents=contents, local_paths=local_paths)


def _unpacked_lock(root: Path, context: Context) -> Lock:
    """Empty if it cannot be read: then no file is known to be the release's."""
    folder = Folder(root, context)
    try:
        return read_lock(folder, parse_record(folder.read_record()))[1]
    except CheckFailed:
        return Lock({})


def _drafted(project: Project, context: Context) -> Contents:
    evaluations = [suite_entry(suite) for suite in project.sound_manifest().evaluations]
    pins, _ = project.offline_pins()
    entries, _ = survey(project.selection.files, context)
    contents, _ = draft(project, entries, pins, evaluations)
    return contents


def _refused(refusal: CheckFailed) -> Verdict:
    errors = []
    for finding in refusal.findings:
        if finding.severity == "error":
            errors.append(f"{finding.message} ({finding.path}:{finding.line})" if finding.line else finding.message)
    return Verdict(False, "; ".join(errors[:3]))
