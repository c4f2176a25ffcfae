"""What `add`, `install`, `update`, `remove` and `list` do, for the command line and the library alike."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from agentpack.core.about import PACKAGE_LOCK_PATH
from agentpack.core.context import Context
from agentpack.core.errors import CheckFailed, UsageError
from agentpack.packages.adding import Addition, default_range
from agentpack.packages.fetching import Fetcher
from agentpack.packages.lock import LockedPackage, read_lock
from agentpack.packages.package_policy import policy_for
from agentpack.packages.results import Installation, Package
from agentpack.packages.run import Options, Run, taking_turn
from agentpack.packages.scope import Scope
from agentpack.packages.store import Store
from agentpack.packages.syncing import Target
from agentpack.packages.wanted import read_wanted, with_package, without_package
from agentpack.reports.report import Report
from agentpack.sources.opening import approver_names, open_verified
from agentpack.sources.source import FolderSource
from agentpack.trust.policy import Policy


def add(addition: Addition, options: Options) -> Installation:
    with taking_turn(options, is_writable=True) as run:
        package = addition.as_wanted(run.wanted, options.scope)
        name, reference = package.name, addition.in_scope(options.scope)
        choices = run.choices(with_package(run.wanted, package))
        choices[name] = choices[name]._replace(renew_from=str(reference), app_id=addition.app)
        prepared = run.preparer.prepare_all(choices)
        if package.version is None:
            version = default_range(prepared[name].pinned.version, is_exact=reference.digest is not None)
            package = package._replace(version=version)
        return Target(run, with_package(run.wanted, package), prepared).apply()


def install(options: Options, *, locked: bool, check: bool) -> Installation:
    _require_top_folder(options.scope)
    with taking_turn(options, is_writable=not check) as run:
        if locked or check:
            run.require_current_lock()
        target = Target(run, run.wanted, run.preparer.prepare_all(run.choices(run.wanted)))
        return target.check() if check else target.apply()


def update(names: Sequence[str], options: Options) -> Installation:
    _require_top_folder(options.scope)
    with taking_turn(options, is_writable=True) as run:
        return _renewed(run, names).apply()


def preview_update(names: Sequence[str], options: Options) -> tuple[Installation, dict[str, Report]]:
    """Changes nothing. The reports are by package."""
    from agentpack.reports.comparison import comparison
    from agentpack.reports.patches import make_patches, with_patches

    _require_top_folder(options.scope)
    diffs, reports = {}, {}
    with taking_turn(options, is_writable=False) as run:
        target = _renewed(run, names)
        for name, old, new, diff, *_ in target.reviews:
            patches = make_patches(old, new, diff)
            diffs[name], reports[name] = with_patches(diff, patches), comparison(old, new, diff, patches)
        return replace(target.preview(), diffs=diffs), reports


def remove(names: Sequence[str], options: Options) -> Installation:
    with taking_turn(options, is_writable=True) as run:
        # After a kill, a package may be left in the lock or the receipt alone.
        _require_known(names, {*run.wanted.packages, *run.lock, *run.receipt.packages})
        wanted = run.wanted
        for name in run.wanted.packages.keys() & set(names):
            wanted = without_package(wanted, name)
        return Target(run, wanted, run.preparer.prepare_all(run.choices(wanted))).apply()


def list_packages(options: Options, *, outdated: bool) -> tuple[Package, ...]:
    scope = options.scope
    _require_top_folder(scope)
    wanted = read_wanted(scope)
    fetcher = Fetcher(scope.settings_folder, options.context, offline=options.offline)
    packages = []
    for name, locked in sorted(read_lock(scope).items()):
        entry = wanted.packages.get(name)
        package = Package(name=name, id=locked.id, version=locked.version, tools=locked.tools)
        if entry is not None and options.policy.has_reviewers:
            package = replace(package, approved_by=_approvers(scope, locked, policy_for(entry, options.policy)))
        if outdated and entry is not None:
            in_range, latest = fetcher.newest(entry.source, entry.version), fetcher.newest(entry.source, None)
            package = replace(package, wanted=in_range, latest=latest)
        packages.append(package)
    return tuple(packages)


def _approvers(scope: Scope, locked: LockedPackage, policy: Policy) -> tuple[str, ...]:
    """By the signatures that were installed with it. A package that does not verify has none."""
    folder = Store(scope.store, is_writable=False).folder_of(locked.name)
    if folder is None:
        return ()
    with suppress(CheckFailed), open_verified(FolderSource(folder, Context()), policy) as release:
        if release.contents.record.facts.lock.digest == locked.content_digest:
            return approver_names(release)
    return ()


def _renewed(run: Run, names: Sequence[str]) -> Target:
    _require_known(names, run.wanted.packages)
    choices = run.choices(run.wanted)
    for name in names or list(choices):
        choices[name] = choices[name]._replace(renew_from=choices[name].package.source)
    return Target(run, run.wanted, run.preparer.prepare_all(choices))


def _require_top_folder(scope: Scope) -> None:
    """In a project's subfolder, "no packages" would pass for success."""
    if scope.is_user or scope.settings_file.exists() or scope.lock_file.exists() or scope.store.exists():
        return
    for folder in scope.root.parents:
        if os.path.isfile(folder / PACKAGE_LOCK_PATH):
            message = f"there are no packages in this folder, but there are in {folder}"
            raise UsageError.of("usage", message, hint="go there, or name it with -C")


def _require_known(names: Sequence[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise UsageError.of("usage", "there is no such package", path=name, hint="`agentpack list` names them")
