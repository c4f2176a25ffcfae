"""`add`, `install`, `update`, `remove` and `list_packages`. None of them asks a question."""

from collections.abc import Sequence
from dataclasses import replace

from agentpack.core.context import Context, PathLike
from agentpack.core.errors import disk_errors
from agentpack.core.progress import Progress
from agentpack.installer.gate import Consent
from agentpack.packages import listing, workflow
from agentpack.packages.addition import Addition
from agentpack.packages.results import Installation, Package
from agentpack.packages.scope import choose_scope
from agentpack.packages.session import Options
from agentpack.packages.takeover.workflow import add_or_take_over
from agentpack.trust.policy import choose_policy


@disk_errors()
def add(
    reference: str = "",
    *,
    from_file: PathLike | None = None,
    version: str | None = None,
    ref: str | None = None,
    path: str | None = None,
    plugin: str | None = None,
    name: str | None = None,
    tools: Sequence[str] = (),
    skills: Sequence[str] = (),
    key: PathLike | None = None,
    identity: str | None = None,
    issuer: str | None = None,
    trusted_root: PathLike | None = None,
    app: str | None = None,
    project: PathLike = ".",
    user: bool = False,
    policy: PathLike | None = None,
    accept_authority: bool = False,
    backup_conflicts: bool = False,
    plain_http: bool = False,
    ca_file: PathLike | None = None,
    progress: Progress | None = None,
) -> Installation:
    """Fetch a package, check it, record it in `agentpack.toml` and the lock, and install it.

    Args:
        reference: `owner/repo`, a git URL or `./folder`, which are unsigned; or a signed release,
            `host/repository[:tag|@digest]` or `oci-layout:DIR[:tag|@digest]`; or a name in the followed catalog.
        from_file: In place of `reference`, a `skills-lock.json` or an `apm.yml` whose packages are taken over.
        version: An npm range. By default, the releases that are compatible with the newest one.
        ref: In place of `version`, a branch, a tag or a commit.
        path: A subfolder of the repository or the folder.
        plugin: An entry of its marketplace.
        name: What the package is called here. By default, the plugin's name or the repository's last part.
        tools: The agent tools to place it in. By default `[install] tools`, else those that the project shows,
            else those in the user's home.
        skills: Place only these skills, and those chosen earlier, and nothing else of the package.
        key: A public key, a file or `env:NAME`. It is recorded, and trusted for this package alone.
        identity: In place of `key`, a pattern of keyless identities. It is recorded in the same way.
        issuer: The URL of that identity's issuer.
        trusted_root: A private Sigstore instance's trusted root. It is recorded too.
        app: Refuse a release of any other application id.
        project: The folder with `agentpack.toml`, or one below it.
        user: Work on the user's own packages, and not on a project's.
        policy: Use this trust policy instead of the user's.
        accept_authority: Accept what the release may do, and an unsigned source.
        backup_conflicts: Move local edits of what agentpack installed to a backup folder, instead of refusing.
        plain_http: Use HTTP for a registry that is not on loopback.
        ca_file: The CA bundle to hold the registry's certificate to.
        progress: Called with a stage's name, the bytes done and the bytes in all, possibly from another thread.

    Raises:
        CheckFailed: Verification or the gate said no, or something is in the way. That package has not changed,
            unless it is revoked, and so unloaded. The others have gone on, and the error's `result` says how.
        UsageError: An argument cannot be used.
        StorageError: The registry or the disk failed. Calling it again finishes the job.
    """
    consent = Consent(accept_authority=accept_authority, backup_conflicts=backup_conflicts)
    options = replace(_options(project, user, policy, plain_http, ca_file, progress), consent=consent)
    addition = Addition(
        reference, version, name, tools, skills, key, app, identity, issuer, trusted_root, ref, path, plugin
    )
    return add_or_take_over(addition, from_file, options).raise_on_errors()


@disk_errors()
def install(
    *,
    locked: bool = False,
    offline: bool = False,
    check: bool = False,
    project: PathLike = ".",
    user: bool = False,
    policy: PathLike | None = None,
    accept_authority: bool = False,
    backup_conflicts: bool = False,
    plain_http: bool = False,
    ca_file: PathLike | None = None,
    progress: Progress | None = None,
) -> Installation:
    """Make the project match `agentpack.lock`. The other arguments and the errors are those of `add`.

    Args:
        locked: Refuse to change the lock.
        offline: Use only the cache, and what is installed.
        check: Change nothing, and raise `CheckFailed` on any drift.
    """
    consent = Consent(accept_authority=accept_authority, backup_conflicts=backup_conflicts)
    options = replace(_options(project, user, policy, plain_http, ca_file, progress), consent=consent, offline=offline)
    return workflow.install(options, locked=locked, check=check).raise_on_errors()


@disk_errors()
def update(
    *names: str,
    dry_run: bool = False,
    project: PathLike = ".",
    user: bool = False,
    policy: PathLike | None = None,
    accept_authority: bool = False,
    backup_conflicts: bool = False,
    plain_http: bool = False,
    ca_file: PathLike | None = None,
    progress: Progress | None = None,
) -> Installation:
    """Move packages to the newest version in range. The other arguments and the errors are those of `add`.

    Args:
        names: Only these packages. By default, all.
        dry_run: Change nothing. The result's `diffs` are the review.
    """
    consent = Consent(accept_authority=accept_authority, backup_conflicts=backup_conflicts)
    options = replace(_options(project, user, policy, plain_http, ca_file, progress), consent=consent)
    if dry_run:
        return workflow.preview_update(names, options)[0].raise_on_errors()
    return workflow.update(names, options).raise_on_errors()


@disk_errors()
def remove(
    *names: str,
    project: PathLike = ".",
    user: bool = False,
    policy: PathLike | None = None,
    backup_conflicts: bool = False,
    plain_http: bool = False,
    ca_file: PathLike | None = None,
    progress: Progress | None = None,
) -> Installation:
    """Take out exactly what was put in for these packages. The arguments and the errors are those of `add`."""
    consent = Consent(backup_conflicts=backup_conflicts)
    options = replace(_options(project, user, policy, plain_http, ca_file, progress), consent=consent)
    return workflow.remove(names, options).raise_on_errors()


@disk_errors()
def list_packages(
    *,
    outdated: bool = False,
    verbose: bool = False,
    project: PathLike = ".",
    user: bool = False,
    policy: PathLike | None = None,
    plain_http: bool = False,
    ca_file: PathLike | None = None,
) -> tuple[Package, ...]:
    """What the lock pins. Only approvals and revocations are checked. The other arguments are those of `add`.

    Args:
        outdated: Also ask each source for the newest version in range, and the newest of all.
        verbose: Also give each package's `placements`, from what is installed or in the cache.
    """
    options = _options(project, user, policy, plain_http, ca_file, None)
    return listing.list_packages(options, outdated=outdated, verbose=verbose)


def _options(
    project: PathLike,
    user: bool,
    policy: PathLike | None,
    plain_http: bool,
    ca_file: PathLike | None,
    progress: Progress | None,
) -> Options:
    context = Context(plain_http=plain_http, ca_file=ca_file, progress=progress)
    return Options(choose_scope(project, is_user=user), choose_policy((), policy), context)
