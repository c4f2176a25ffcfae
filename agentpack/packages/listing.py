"""What `list` shows: the packages that the lock pins. It changes nothing, and so waits for no other run."""

from contextlib import ExitStack, suppress
from dataclasses import replace

from agentpack.core.context import Context
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import warning
from agentpack.core.versions import is_older
from agentpack.frameworks.placing import place
from agentpack.installer.store import Store
from agentpack.packages.baselines import Baselines
from agentpack.packages.fetcher import Fetcher
from agentpack.packages.lock import LockedPackage, read_lock
from agentpack.packages.package_policy import policy_for
from agentpack.packages.pins import RegistryPin, UnsignedPin
from agentpack.packages.placements import check_loading, locked_package, placed_of, site_of
from agentpack.packages.receipt import read_receipt
from agentpack.packages.releases import Releases, about_package
from agentpack.packages.results import Package, as_warning
from agentpack.packages.revocations import revocations_of
from agentpack.packages.scope import Scope
from agentpack.packages.session import Options
from agentpack.packages.unsigned_sources import UnsignedSources
from agentpack.packages.wanted import WantedPackage, read_wanted
from agentpack.sources.opening import approver_names, open_verified
from agentpack.sources.source import FolderSource
from agentpack.trust.policy import Policy
from agentpack.trust.verification import check_takes_unsigned_sources


def list_packages(options: Options, *, outdated: bool, verbose: bool = False) -> tuple[Package, ...]:
    scope = options.scope
    wanted = read_wanted(scope)
    fetcher = Fetcher(scope.settings_folder, options.context, offline=not outdated)
    unsigned = UnsignedSources(scope, options.context, offline=not outdated)
    with ExitStack() as stack:
        releases = Releases(Store(scope.store, is_writable=False), fetcher, unsigned, options.policy, stack)
        lock = read_lock(scope)
        packages = tuple(
            _listed(locked, wanted.packages.get(name), releases, outdated=outdated)
            for name, locked in sorted(lock.items())
        )
        if not verbose:
            return packages
        offline = releases._replace(
            fetcher=Fetcher(scope.settings_folder, options.context, offline=True),
            unsigned=replace(unsigned, offline=True),
        )
        baselines = Baselines(scope, offline, lock, read_receipt(scope))
        return tuple(item if item.revoked else _with_placements(item, baselines, scope) for item in packages)


def _with_placements(package: Package, baselines: Baselines, scope: Scope) -> Package:
    placements = place(baselines.offers(package.name), site_of(scope))
    findings = check_loading(placements, scope)
    if not placements:
        message = "its parts cannot be shown, as it is neither installed nor in the cache"
        findings.append(warning("not-cached", message, path=package.name, hint="run `agentpack install`"))
    return replace(package, placements=placed_of(package.name, placements), findings=(*package.findings, *findings))


def _listed(locked: LockedPackage, entry: WantedPackage | None, releases: Releases, *, outdated: bool) -> Package:
    findings = tuple(map(as_warning, revocations_of(locked.name, entry, locked, releases)))
    package = replace(locked_package(locked, releases.store), revoked=bool(findings), findings=findings)
    if entry is None:
        return package
    policy = policy_for(entry, releases.policy)
    if isinstance(locked.pin, RegistryPin) and policy.has_reviewers:
        package = replace(package, approved_by=_approvers(releases.store, locked.name, locked.pin, policy))
    if entry.address is None:
        return _with_newest(package, entry, releases.fetcher, policy) if outdated else package
    try:
        check_takes_unsigned_sources(policy)
    except CheckFailed as refusal:
        return replace(package, findings=(*findings, *map(as_warning, about_package(locked.name, refusal.findings))))
    return _with_newest_unsigned(package, entry, locked, releases.unsigned) if outdated else package


def _with_newest_unsigned(
    package: Package, entry: WantedPackage, locked: LockedPackage, sources: UnsignedSources
) -> Package:
    found = sources.find(entry)
    return replace(
        package,
        wanted=found.version,
        wanted_commit=found.origin.commit,
        latest=next(reversed(sources.versions(entry)), found.version),
        outdated=not isinstance(locked.pin, UnsignedPin) or locked.pin.origin != found.origin,
    )


def _with_newest(package: Package, entry: WantedPackage, fetcher: Fetcher, policy: Policy) -> Package:
    in_range = fetcher.newest(entry.source, entry.version, policy)
    if package.revoked and in_range is not None and is_older(package.version, than=in_range) is not True:
        in_range = None  # `update` never goes back.
    is_newer = in_range is not None and is_older(package.version, than=in_range) is True
    return replace(package, wanted=in_range, latest=fetcher.newest(entry.source, None), outdated=is_newer)


def _approvers(store: Store, name: str, pin: RegistryPin, policy: Policy) -> tuple[str, ...]:
    """By the signatures that were installed with it. A package that does not verify has none."""
    folder = store.folder_of(name)
    if folder is None:
        return ()
    with suppress(CheckFailed), open_verified(FolderSource(folder, Context()), policy) as release:
        if release.contents.record.facts.lock.digest == pin.content_digest:
            return approver_names(release)
    return ()
