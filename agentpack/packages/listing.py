"""What `list` shows: the packages that the lock pins. It changes nothing, and so waits for no other run."""

from contextlib import ExitStack, suppress
from dataclasses import replace

from agentpack.core.context import Context
from agentpack.core.errors import CheckFailed
from agentpack.core.versions import is_older
from agentpack.installer.store import Store
from agentpack.packages.fetcher import Fetcher
from agentpack.packages.lock import LockedPackage, read_lock
from agentpack.packages.package_policy import policy_for
from agentpack.packages.placements import locked_package
from agentpack.packages.releases import Releases
from agentpack.packages.results import Package, as_warning
from agentpack.packages.revocations import revocations_of
from agentpack.packages.scope import Scope, require_top_folder
from agentpack.packages.session import Options
from agentpack.packages.wanted import WantedPackage, read_wanted
from agentpack.sources.opening import approver_names, open_verified
from agentpack.sources.source import FolderSource
from agentpack.trust.policy import Policy


def list_packages(options: Options, *, outdated: bool) -> tuple[Package, ...]:
    scope = options.scope
    require_top_folder(scope)
    wanted = read_wanted(scope)
    fetcher = Fetcher(scope.settings_folder, options.context, offline=not outdated)
    packages = []
    with ExitStack() as stack:
        releases = Releases(Store(scope.store, is_writable=False), fetcher, options.policy, stack)
        for name, locked in sorted(read_lock(scope).items()):
            entry = wanted.packages.get(name)
            findings = tuple(map(as_warning, revocations_of(name, entry, locked, releases)))
            package = replace(locked_package(locked), revoked=bool(findings), findings=findings)
            if entry is not None and options.policy.has_reviewers:
                package = replace(package, approved_by=_approvers(scope, locked, policy_for(entry, options.policy)))
            if outdated and entry is not None:
                package = _with_newest(package, entry, fetcher, policy_for(entry, options.policy))
            packages.append(package)
    return tuple(packages)


def _with_newest(package: Package, entry: WantedPackage, fetcher: Fetcher, policy: Policy) -> Package:
    in_range = fetcher.newest(entry.source, entry.version, policy)
    if package.revoked and in_range is not None and is_older(package.version, than=in_range) is not True:
        in_range = None  # `update` never goes back.
    return replace(package, wanted=in_range, latest=fetcher.newest(entry.source, None))


def _approvers(scope: Scope, locked: LockedPackage, policy: Policy) -> tuple[str, ...]:
    """By the signatures that were installed with it. A package that does not verify has none."""
    folder = Store(scope.store, is_writable=False).folder_of(locked.name)
    if folder is None:
        return ()
    with suppress(CheckFailed), open_verified(FolderSource(folder, Context()), policy) as release:
        if release.contents.record.facts.lock.digest == locked.content_digest:
            return approver_names(release)
    return ()
