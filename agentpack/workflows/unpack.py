"""`unpack`: verify a release, then install it or upgrade to it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from agentpack.bundle.sinks import Extractor
from agentpack.core.context import Context, PathLike
from agentpack.core.errors import disk_errors
from agentpack.core.progress import Progress
from agentpack.core.results import Release
from agentpack.installer.gate import Consent
from agentpack.installer.release_folder import installing
from agentpack.sources.opening import open_accepted
from agentpack.sources.results import as_result
from agentpack.sources.source import find_source
from agentpack.trust.policy import choose_policy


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
    """Verify a release, then install it or upgrade to it.

    An upgrade that was killed half-way is finished first. Apart from that, nothing has changed after a refusal.

    Args:
        target: A tarball, an unpacked folder or, as a `str`, a reference.
        destination: A new or empty folder, or one that holds an earlier release of the same application.
        keys: Trust just these public keys, each a file or `env:NAME`. The user's revocations still apply.
        policy: Use this trust policy instead of the user's. It cannot be given with `keys`.
        app: Refuse a release of any other application id.
        allow_unsigned: Accept a release that has no signature at all. A bad or untrusted one is still refused.
        allow_downgrade: Go back to an older version.
        accept_authority: Upgrade although the new release may do more. An approved release does not need this.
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
    consent = Consent(
        allow_downgrade=allow_downgrade, accept_authority=accept_authority, backup_conflicts=backup_conflicts
    )
    with (
        installing(Path(destination)) as folder,
        find_source(target, context, folder.scratch) as source,
        open_accepted(source, trust, Extractor(folder.staging), allow_unsigned=allow_unsigned) as opened,
    ):
        findings = folder.install(opened, consent)
    release = as_result(source, opened)
    return replace(release, findings=(*release.findings, *findings))
