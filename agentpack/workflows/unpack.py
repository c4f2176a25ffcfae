"""`unpack`: verify a release, then install it or upgrade to it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from agentpack.authority.diff import compare
from agentpack.authority.snapshot import Snapshot, Verdict
from agentpack.bundle.contents import Contents, open_tree
from agentpack.bundle.folder import Folder, is_unpacked
from agentpack.bundle.record import parse_record
from agentpack.bundle.sinks import Extractor
from agentpack.core.about import LOCK_PATH, RECORD_PATH, SIGNATURES_PATH
from agentpack.core.context import Context, PathLike
from agentpack.core.errors import CheckFailed, disk_errors, raise_on_errors
from agentpack.core.findings import Finding, error, info, warning
from agentpack.core.progress import Progress
from agentpack.core.results import Release
from agentpack.core.text import counted
from agentpack.core.versions import is_older
from agentpack.installer.installation import Installation, installing
from agentpack.manifests.descriptor import load_descriptor
from agentpack.manifests.formats import load_manifest
from agentpack.manifests.model import Manifest
from agentpack.sources.opening import as_result, open_accepted, signatures_of
from agentpack.sources.source import find_source
from agentpack.trust.policy import choose_policy
from agentpack.trust.signature_file import write_signatures
from agentpack.trust.verification import read_lock


@disk_errors()
def unpack(
    target: PathLike,
    destination: PathLike,
    *,
    keys: Sequence[PathLike] = (),
    policy: PathLike | None = None,
    app: str | None = None,
    allow_unsigned: bool = False,
    allow_downgrade: bool = False,
    accept_authority: bool = False,
    backup_conflicts: bool = False,
    plain_http: bool = False,
    ca_file: PathLike | None = None,
    progress: Progress | None = None,
) -> Release:
    """Verify a release, then install it or upgrade to it. After a refusal, nothing has changed.

    Args:
        target: A tarball, an unpacked folder or, as a `str`, a reference.
        destination: A new or empty folder, or one that holds an earlier release of the same application.
        keys: Trust just these public keys, each a file or `env:NAME`. The user's revocations still apply.
        policy: Use this trust policy instead of the user's. It cannot be given with `keys`.
        app: Refuse a release of any other application id.
        allow_unsigned: Accept a release that has no signature at all. A bad or untrusted one is still refused.
        allow_downgrade: Go back to an older version.
        accept_authority: Upgrade although the new release may do more.
        backup_conflicts: Move the user's files that are in the way to a backup folder, instead of refusing.
        plain_http: Use HTTP for a registry that is not on loopback.
        ca_file: The CA bundle to hold the registry's certificate to.
        progress: Called with a stage's name, the bytes done and the bytes in all, possibly from another thread.

    Raises:
        CheckFailed: Verification said no, or the upgrade needs one of the arguments above.
        UsageError: There is no such target, or a key cannot be used.
        StorageError: The registry or the disk failed. Calling it again finishes the job.
    """
    context = Context(plain_http=plain_http, ca_file=ca_file, progress=progress)
    trust = choose_policy(keys, policy, app)
    with (
        installing(Path(destination)) as installation,
        find_source(target, context, installation.workshop) as source,
        open_accepted(source, trust, Extractor(installation.staged), allow_unsigned=allow_unsigned) as opened,
    ):
        new = opened.contents
        _keep_proof(installation.staged, new, list(signatures_of(opened)))

        findings: list[Finding] = []
        if is_unpacked(installation.destination):
            old = _installed(installation.destination)
            findings = list(_upgrade_findings(old, new, allow_downgrade, accept_authority))
            findings = _upgrade(installation, old, new, findings, backup_conflicts)
        else:
            installation.swap_in([], None)
    release = as_result(source, opened)
    return replace(release, findings=(*release.findings, *findings))


def _keep_proof(folder: Path, contents: Contents, signatures: list[bytes]) -> None:
    (folder / RECORD_PATH).parent.mkdir()
    (folder / RECORD_PATH).write_bytes(contents.record.content)
    (folder / LOCK_PATH).write_bytes(contents.lock_bytes)
    write_signatures(folder / SIGNATURES_PATH, signatures)


def _installed(path: Path) -> Contents:
    """The release as it was unpacked. A file that was edited since cannot be read, so it vouches for nothing."""
    folder = Folder(path, Context())
    record_bytes = folder.read_record()
    record = parse_record(record_bytes)
    try:
        lock_bytes, lock = read_lock(folder, record)
    except CheckFailed:
        message = "this is not the lock that was unpacked, so your files cannot be told from the release's"
        raise CheckFailed.of(
            "lock-mismatch", message, path=str(path / LOCK_PATH), hint="unpack into a new folder"
        ) from None
    tree = open_tree(lock, folder.read_file)
    manifest, descriptor = (
        Manifest(record.facts.manifest.format, record.facts.manifest.path, {}, {}),
        None,
    )
    with suppress(CheckFailed):
        manifest, descriptor = load_manifest(tree), load_descriptor(tree)
    return Contents(record, lock, lock_bytes, tree, manifest, descriptor)


def _upgrade_findings(old: Contents, new: Contents, allow_downgrade: bool, accept_authority: bool) -> Iterator[Finding]:
    before, after = old.record.facts.application, new.record.facts.application
    if before.id != after.id:
        message = f"this folder holds {before}, not {after.id}"
        raise CheckFailed.of("other-application", message, hint="unpack into another folder")
    older = is_older(after.version, than=before.version)
    if before.version != after.version and older is not False:
        relation = "is older than" if older else "cannot be shown to be newer than"
        message = f"{after.version} {relation} the installed {before.version}"
        yield (
            warning("downgrade", message)
            if allow_downgrade
            else error("downgrade", message, hint="pass --allow-downgrade")
        )

    diff = compare(*(Snapshot(Verdict(False), side.record, contents=side) for side in (old, new)))
    yield from diff.findings
    widened = [
        f"{change.area}: {change.subject}: {change.detail}" for change in diff.changes if change.effect == "widened"
    ]
    for number, message in enumerate(widened, 1):
        hint = "review this with `agentpack diff`, then pass --accept-authority" if number == len(widened) else None
        yield (
            warning("authority-widened", message)
            if accept_authority
            else error("authority-widened", message, hint=hint)
        )


def _upgrade(
    installation: Installation, old: Contents, new: Contents, findings: list[Finding], backup: bool
) -> list[Finding]:
    local = installation.local_files(old.lock, new.lock)
    if not backup:
        hint = "undo that or move the file away, or pass --backup-conflicts to keep it beside the folder"
        findings += [error("conflict", reason, path=path, hint=hint) for path, reason in local.conflicts.items()]
    raise_on_errors(findings)
    if local.conflicts:
        folder = installation.back_up(list(local.conflicts))
        findings += [
            warning("conflict", f"{reason}; yours is in {folder}", path=path)
            for path, reason in local.conflicts.items()
        ]
    if late := installation.swap_in(local.kept, old.lock):
        findings.append(warning("conflict", f"files were edited during the upgrade; yours are in {late}"))
    if local.kept:
        findings.append(info("files-kept", f"kept {counted(len(local.kept), 'file')} that the release does not hold"))
    return findings
