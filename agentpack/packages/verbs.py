"""What `add`, `install`, `update`, `remove` and `list` do, for the command line and the library alike.

A package that fails raises nothing here: its errors are among the findings of the result.
"""

import os
from collections.abc import Collection, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from agentpack.core.about import PACKAGE_LOCK_PATH
from agentpack.core.context import Context
from agentpack.core.errors import CheckFailed, UsageError
from agentpack.core.findings import Finding, warning
from agentpack.core.versions import is_older
from agentpack.packages.adding import Addition, check_narrowing, default_range
from agentpack.packages.fetching import Fetcher
from agentpack.packages.lock import LockedPackage, read_lock
from agentpack.packages.offers import locked_package
from agentpack.packages.package_policy import policy_for
from agentpack.packages.preparing import Prepared, Preparer
from agentpack.packages.receipt import package_of
from agentpack.packages.results import Installation, Package
from agentpack.packages.revocations import revocations_of
from agentpack.packages.run import Options, Renewal, Run, taking_turn
from agentpack.packages.scope import Scope
from agentpack.packages.store import Store
from agentpack.packages.syncing import Target
from agentpack.packages.wanted import WantedPackage, read_wanted, with_package, without_package
from agentpack.reports.comparison import comparison
from agentpack.reports.patches import make_patches, with_patches
from agentpack.reports.report import Report
from agentpack.sources.opening import approver_names, open_verified
from agentpack.sources.source import FolderSource
from agentpack.trust.policy import Policy


def add(addition: Addition, options: Options) -> Installation:
    with taking_turn(options, is_writable=True) as run:
        package = addition.as_wanted(run.wanted, options.scope)
        name, reference = package.name, addition.in_scope(options.scope)
        if run.unlisted().keys() - {name}:
            # With this package alone in a new agentpack.toml, the next run would remove the others.
            return Target(run, run.wanted, run.prepare(run.wanted, {})).apply()
        prepared = run.prepare(with_package(run.wanted, package), {name: Renewal(str(reference), addition.app)})
        added = prepared[name]
        if isinstance(added, Prepared):
            prepared[name] = added._replace(notes=(*added.notes, *check_narrowing(added.choice.locked, added.pinned)))
            if package.version is None:
                version = default_range(added.pinned.version, is_exact=reference.digest is not None)
                package = package._replace(version=version)
        return Target(run, with_package(run.wanted, package), prepared).apply()


def install(options: Options, *, locked: bool, check: bool) -> Installation:
    _require_top_folder(options.scope)
    with taking_turn(options, is_writable=not check) as run:
        target = Target(run, run.wanted, run.prepare(run.wanted, {}, keeps_lock=locked or check))
        return target.check() if check else target.apply()


def update(names: Sequence[str], options: Options) -> Installation:
    _require_top_folder(options.scope)
    with taking_turn(options, is_writable=True) as run:
        return _renewed(run, names).apply()


def preview_update(names: Sequence[str], options: Options) -> tuple[Installation, dict[str, Report]]:
    """Changes nothing. The reports are by package."""
    _require_top_folder(options.scope)
    diffs, reports = {}, {}
    with taking_turn(options, is_writable=False) as run:
        target = _renewed(run, names)
        for name, old, new, diff, *_ in target.reviews:
            patches = make_patches(old, new, diff)
            diffs[name], reports[name] = with_patches(diff, patches), comparison(old, new, diff, patches)
        return replace(target.preview(), diffs=diffs), reports


def remove(names: Sequence[str], options: Options) -> Installation:
    """What is wrong with another package is only a warning here."""
    with taking_turn(options, is_writable=True) as run:
        # After a kill, a package may be left in the lock or the receipt alone.
        _require_known(names, {*run.wanted.packages, *run.lock, *run.receipt.packages})
        wanted = run.wanted
        for name in run.wanted.packages.keys() & set(names):
            wanted = without_package(wanted, name)
        others = {name: item for name, item in run.prepare(wanted, {}).items() if name not in names}
        result = Target(run, wanted, others).apply()
    if not set(map(package_of, names)) <= set(result.removed):
        return result
    return replace(result, findings=tuple(map(_as_warning, result.findings)))


def list_packages(options: Options, *, outdated: bool) -> tuple[Package, ...]:
    scope = options.scope
    _require_top_folder(scope)
    wanted = read_wanted(scope)
    fetcher = Fetcher(scope.settings_folder, options.context, offline=not outdated)
    packages = []
    with ExitStack() as stack:
        preparer = Preparer(Store(scope.store, is_writable=False), fetcher, options.policy, stack)
        for name, locked in sorted(read_lock(scope).items()):
            entry = wanted.packages.get(name)
            findings = tuple(map(_as_warning, revocations_of(name, entry, locked, preparer)))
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


def _as_warning(finding: Finding) -> Finding:
    if finding.severity != "error":
        return finding
    return warning(finding.code, finding.message, path=finding.path, line=finding.line, hint=finding.hint)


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
    _require_known(names, {*run.wanted.packages, *run.unlisted()})
    chosen = [package for name, package in run.wanted.packages.items() if not names or name in names]
    renewals = {package.name: Renewal(package.source) for package in chosen}
    return Target(run, run.wanted, run.prepare(run.wanted, renewals))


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
