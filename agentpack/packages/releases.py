"""Resolves each package to one release and opens it: where it is installed, or else on its way into staging."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import replace
from typing import NamedTuple

from agentpack.bundle.facts import Pin
from agentpack.bundle.sinks import Extractor, Sink
from agentpack.core.about import PACKAGE_LOCK_PATH
from agentpack.core.context import Context
from agentpack.core.errors import AgentpackError, CheckFailed
from agentpack.core.findings import Finding
from agentpack.core.ranges import parse_wanted, satisfies
from agentpack.core.tree import Tree
from agentpack.installer.store import Store
from agentpack.packages.fetcher import Fetcher, Resolved
from agentpack.packages.lock import LockedPackage
from agentpack.packages.package_policy import policy_for
from agentpack.packages.plugins import Plugin, walk_plugins
from agentpack.packages.wanted import WantedPackage
from agentpack.sources.opening import open_intact, open_verified
from agentpack.sources.source import FolderSource
from agentpack.trust.policy import Policy
from agentpack.trust.verification import Intact, Verified


class Choice(NamedTuple):
    """What is asked of one package."""

    # Its table, which may leave the tools and the range open.
    stated: WantedPackage
    tools: tuple[str, ...]
    locked: LockedPackage | None
    # Ask the source, and not the lock. This is the source, with any tag or digest that the user named.
    renew_from: str | None = None
    # From `--app`.
    app_id: str | None = None

    @property
    def package(self) -> WantedPackage:
        return self.stated._replace(tools=self.tools)

    @property
    def lock_holds(self) -> bool:
        """Whether the lock pins a release that `agentpack.toml` still asks for."""
        if self.locked is None or self.locked.source != self.package.source:
            return False
        wanted = self.package.version
        return wanted is None or parse_wanted(wanted) is None or satisfies(self.locked.version, wanted)

    @property
    def is_placed_as_locked(self) -> bool:
        locked, package = self.locked, self.package
        return locked is not None and (locked.tools, locked.skills) == (package.tools, package.skills)


class Candidate(NamedTuple):
    """A verified release that has not met the gate yet."""

    choice: Choice
    # What `agentpack.toml` and the lock will say of it.
    stated: WantedPackage
    pinned: LockedPackage
    release: Verified
    # Otherwise it is staged, if the store is writable.
    is_in_place: bool
    plugins: tuple[Plugin, ...]
    # The newer releases that were passed over.
    notes: tuple[Finding, ...] = ()

    @property
    def is_locked_release(self) -> bool:
        locked = self.choice.locked
        return locked is not None and locked.manifest_digest == self.pinned.manifest_digest

    @property
    def is_as_locked(self) -> bool:
        return self.is_locked_release and self.choice.is_placed_as_locked


class Releases(NamedTuple):
    store: Store
    fetcher: Fetcher
    policy: Policy
    # Keeps every release readable until the run ends.
    stack: ExitStack

    def resolve(self, choice: Choice) -> Resolved:
        """What the lock pins, unless that is no longer wanted or the source is to be asked."""
        package, locked = choice.package, choice.locked
        if locked is not None and choice.lock_holds and choice.renew_from is None:
            return _resolved(locked)
        floor = locked if choice.lock_holds else None
        source = choice.renew_from or package.source
        return self.fetcher.resolve_allowed(source, package.version, self._policy_for(choice), floor)

    def fetch_verified(self, choice: Choice, resolved: Resolved) -> Candidate:
        """With its plugins. Each file is verified as it is fetched, so that none is read twice."""
        package, policy = choice.package, self._policy_for(choice)
        in_place = self._verified_in_place(package.name, resolved.digest, policy)
        release = in_place or self.stack.enter_context(
            self.fetcher.open_verified(resolved, policy, self._sink(package.name))
        )
        facts = release.contents.record.facts
        application = facts.application
        pinned = LockedPackage(
            package.name, package.source, application.id, application.version, resolved.digest, facts.lock.digest
        )._replace(tools=choice.tools, skills=package.skills)
        _require_as_asked(choice, pinned)
        plugins = tuple(walk_plugins(package.name, release, self._stored_plugin))
        notes = tuple(about_package(package.name, resolved.passed_over))
        return Candidate(choice, choice.stated, pinned, release, in_place is not None, plugins, notes)

    def earlier(self, locked: LockedPackage) -> Intact | None:
        """What the lock pins, if it can still be had. It need not be trusted any more, as it is only compared."""
        in_place = self._intact_in_place(locked.name, locked.content_digest)
        if in_place is not None:
            return in_place
        with suppress(AgentpackError):
            release = self.stack.enter_context(self.fetcher.open_intact(_resolved(locked)))
            if release.contents.record.facts.lock.digest == locked.content_digest:
                return release
        return None

    def earlier_plugins(self, name: str, parent: Intact) -> list[Plugin]:
        """As many as can still be had."""
        found: list[Plugin] = []
        with suppress(AgentpackError):
            found.extend(walk_plugins(name, parent, self._earlier_plugin))
        return found

    def _policy_for(self, choice: Choice) -> Policy:
        return policy_for(choice.package, self.policy)._replace(application=choice.app_id)

    def _sink(self, name: str) -> Sink | None:
        if not self.store.is_writable:
            return None
        return Extractor(self.store.staging_for(name))

    def _verified_in_place(self, name: str, manifest_digest: str, policy: Policy) -> Verified | None:
        """After any doubt the release is fetched, which gives the real verdict."""
        folder = self.store.folder_of(name)
        if folder is None:
            return None
        with suppress(CheckFailed):
            release = self.stack.enter_context(open_verified(FolderSource(folder, Context()), policy))
            if all(manifest_digest in item.statement.subjects for item in release.attestations):
                return release
        return None

    def _intact_in_place(self, name: str, content_digest: str) -> Intact | None:
        folder = self.store.folder_of(name)
        if folder is None:
            return None
        with suppress(CheckFailed):
            release = self.stack.enter_context(open_intact(FolderSource(folder, Context())))
            if release.contents.record.facts.lock.digest == content_digest:
                return release
        return None

    def _earlier_plugin(self, name: str, pin: Pin, parent: Tree) -> Plugin | None:
        return self._fetched(name, pin, self.fetcher.open_plugin(pin, Policy(), None, parent))

    def _stored_plugin(self, name: str, pin: Pin, parent: Tree) -> Plugin | None:
        """A plugin has no signature of its own, so only the cache can tie its folder to the pin."""
        plugin = self._fetched(name, pin, self.fetcher.open_plugin(pin, self.policy, None, parent))
        if plugin is None:
            return None
        if self._intact_in_place(name, plugin.release.contents.record.facts.lock.digest) is not None:
            return plugin._replace(is_in_place=True)
        return self._fetched(name, pin, self.fetcher.open_plugin(pin, self.policy, self._sink(name), parent))

    def _fetched(self, name: str, pin: Pin, opening: AbstractContextManager[Intact] | None) -> Plugin | None:
        """`None` for a plugin that lies inside its parent."""
        if opening is None:
            return None
        try:
            return Plugin(name, pin, self.stack.enter_context(opening), is_in_place=False)
        except CheckFailed as failure:
            raise CheckFailed(*about_plugin(pin.name, failure.findings)) from None


def about_package(name: str, findings: Iterable[Finding]) -> list[Finding]:
    return [replace(finding, message=f"{name}: {finding.message}") for finding in findings]


def about_plugin(name: str, findings: Iterable[Finding]) -> list[Finding]:
    return about_package(f'plugin "{name}"', findings)


def _resolved(locked: LockedPackage) -> Resolved:
    return Resolved(locked.source, locked.manifest_digest, is_locked=True)


def _identity(package: LockedPackage) -> tuple[str, str, str]:
    return package.id, package.version, package.content_digest


def _require_as_asked(choice: Choice, pinned: LockedPackage) -> None:
    locked = choice.locked
    if locked and locked.manifest_digest == pinned.manifest_digest and _identity(locked) != _identity(pinned):
        message = "the id, version or content digest here is not that of the release which it pins"
        raise CheckFailed.of("lock-mismatch", message, path=PACKAGE_LOCK_PATH, hint="restore this file from git")
    if not choice._replace(locked=pinned).lock_holds:
        message = f'the release has version {pinned.version}, which is not in the range "{choice.package.version}"'
        raise CheckFailed.of("record-mismatch", message, path=pinned.source)
