"""Resolves each package to one release and opens it: where it is installed, or else on its way into staging."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import replace
from typing import NamedTuple

from agentpack.bundle.facts import Pin
from agentpack.bundle.sinks import Extractor, Sink
from agentpack.core.about import PACKAGE_LOCK_PATH
from agentpack.core.context import Context
from agentpack.core.errors import AgentpackError, CheckFailed, raise_on_errors
from agentpack.core.findings import Finding
from agentpack.core.ranges import parse_wanted, satisfies
from agentpack.core.tree import Tree
from agentpack.installer.store import Store
from agentpack.packages.fetcher import Fetcher, Floor, Resolved, or_temporary
from agentpack.packages.lock import LockedPackage
from agentpack.packages.package_policy import policy_for
from agentpack.packages.pins import RegistryPin, UnsignedPin
from agentpack.packages.plugins import Plugin, walk_plugins
from agentpack.packages.unsigned_sources import UnsignedSources, as_locked
from agentpack.packages.wanted import WantedPackage
from agentpack.registry.cache import Cache, cache_folder
from agentpack.sources.opening import open_intact, open_unsigned, open_verified
from agentpack.sources.source import FolderSource, TarballSource
from agentpack.trust.policy import Policy
from agentpack.trust.revocations import find_revoked_names
from agentpack.trust.verification import Intact, Verified, check_takes_unsigned_sources
from agentpack.upstream.packages import Found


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
    # An unsigned source's answer, if `add` has asked it already.
    found: Found | None = None

    @property
    def package(self) -> WantedPackage:
        return self.stated._replace(tools=self.tools)

    @property
    def lock_holds(self) -> bool:
        """Whether the lock pins a release that `agentpack.toml` still asks for."""
        locked, package = self.locked, self.package
        if locked is None or locked.source != package.source:
            return False
        pin, wanted = locked.pin, package.version
        if isinstance(pin, RegistryPin):
            return wanted is None or parse_wanted(wanted) is None or satisfies(locked.version, wanted)
        if (pin.ref, pin.path, pin.plugin) != (package.ref, package.path, package.plugin):
            return False
        if pin.origin.picks and _has_more_skills(package, locked):
            return False  # Only the skills that were chosen then are pinned.
        if wanted in (None, pin.range):
            return True
        return pin.origin.tag is not None and parse_wanted(wanted) is not None and satisfies(locked.version, wanted)

    @property
    def has_v1_lock(self) -> bool:
        return self.locked is not None and self.locked.settings is None

    @property
    def is_placed_as_locked(self) -> bool:
        locked, package = self.locked, self.package
        return locked is not None and (locked.tools, locked.skills) == (package.tools, package.skills)


class Candidate(NamedTuple):
    """A release that the policy accepts, and that has not met the gate yet."""

    choice: Choice
    # What `agentpack.toml` and the lock will say of it.
    stated: WantedPackage
    pinned: LockedPackage
    # `Verified`, unless its pin is unsigned.
    release: Intact
    # Otherwise it is staged, if the store is writable.
    is_in_place: bool
    plugins: tuple[Plugin, ...]
    # Warnings, such as of newer releases that were passed over.
    notes: tuple[Finding, ...] = ()

    @property
    def app_id(self) -> str:
        return self.release.contents.record.facts.application.id

    @property
    def is_locked_release(self) -> bool:
        locked = self.choice.locked
        if locked is None:
            return False
        old, new = locked.pin, self.pinned.pin
        if isinstance(old, UnsignedPin) and isinstance(new, UnsignedPin):
            return (locked.source, old.origin) == (self.pinned.source, new.origin)
        return old == new

    @property
    def is_as_locked(self) -> bool:
        # `add` and `update` rewrite a table of version 1, and what is newly placed then has to pass the gate.
        is_rewritten = self.choice.has_v1_lock and self.choice.renew_from is not None
        return self.is_locked_release and self.choice.is_placed_as_locked and not is_rewritten

    @property
    def keeps_v1_lock(self) -> bool:
        return self.is_as_locked and self.choice.has_v1_lock


class Releases(NamedTuple):
    store: Store
    fetcher: Fetcher
    unsigned: UnsignedSources
    policy: Policy
    # Keeps every release readable until the run ends.
    stack: ExitStack

    def fetch(self, choice: Choice) -> Candidate:
        """What the lock pins, unless that is no longer wanted or the source is to be asked. With its plugins."""
        if choice.package.address is None:
            return self._fetch_verified(choice, self._resolve(choice))
        return self._fetch_unsigned(choice)

    def earlier(self, locked: LockedPackage) -> Intact | None:
        """What the lock pins, if it can still be had. It need not be trusted any more, as it is only compared."""
        pin = locked.pin
        if isinstance(pin, UnsignedPin):
            return self._earlier_unsigned(pin)
        in_place = self._intact_in_place(locked.name, pin.content_digest)
        if in_place is not None:
            return in_place
        with suppress(AgentpackError):
            release = self.stack.enter_context(self.fetcher.open_intact(_resolved(locked.source, pin)))
            if release.contents.record.facts.lock.digest == pin.content_digest:
                return release
        return None

    def earlier_plugins(self, name: str, parent: Intact) -> list[Plugin]:
        """As many as can still be had."""
        found: list[Plugin] = []
        with suppress(AgentpackError):
            found.extend(walk_plugins(name, parent, self._earlier_plugin))
        return found

    def trim_cache(self, lock: Iterable[LockedPackage]) -> None:
        """After a run, which has used all else that it needs. Offline, nothing that goes could be fetched again."""
        cache = Cache(cache_folder())
        for locked in lock:
            if isinstance(locked.pin, RegistryPin):
                cache.keep_release(locked.pin.manifest_digest)
        if self.store.is_writable and not self.unsigned.offline:
            cache.drop_unused()

    def _resolve(self, choice: Choice) -> Resolved:
        package, locked = choice.package, choice.locked
        floor = None
        if locked is not None and isinstance(locked.pin, RegistryPin) and choice.lock_holds:
            if choice.renew_from is None:
                return _resolved(locked.source, locked.pin)
            floor = Floor(locked.version, locked.pin.manifest_digest)
        source = choice.renew_from or package.source
        return self.fetcher.resolve_allowed(source, package.version, self._policy_for(choice), floor)

    def _fetch_verified(self, choice: Choice, resolved: Resolved) -> Candidate:
        """Each file is verified as it is fetched, so that none is read twice."""
        package, policy = choice.package, self._policy_for(choice)
        in_place = self._verified_in_place(package.name, resolved.digest, policy)
        release = in_place or self.stack.enter_context(
            self.fetcher.open_verified(resolved, policy, self._sink(package.name))
        )
        facts = release.contents.record.facts
        pin = RegistryPin(facts.application.id, resolved.digest, facts.lock.digest)
        pinned = LockedPackage(package.name, package.source, facts.application.version, pin)
        _require_as_asked(choice, pinned, pin)
        return self._candidate(choice, pinned, release, in_place is not None, resolved.passed_over)

    def _fetch_unsigned(self, choice: Choice) -> Candidate:
        """It is built again each time, because only the upstream files tie an installed folder to the pin."""
        package, policy = choice.package, self._policy_for(choice)
        check_takes_unsigned_sources(policy)
        if choice.locked is not None and choice.lock_holds and choice.renew_from is None:
            pinned = choice.locked
        else:
            pinned = as_locked(package, choice.found or self.unsigned.find(package))
        assert isinstance(pinned.pin, UnsignedPin)
        raise_on_errors(find_revoked_names(pinned.pin.names, policy))
        built = self.stack.enter_context(self.unsigned.open_built(pinned.pin.origin))
        source = TarballSource(built.bundle, self.unsigned.context)
        in_place = self._same_in_place(package.name, source, policy)
        release = in_place or self.stack.enter_context(
            open_unsigned(source, policy, or_temporary(self._sink(package.name), self.stack))
        )
        return self._candidate(choice, pinned, release, in_place is not None, () if in_place else built.findings)

    def _candidate(
        self, choice: Choice, pinned: LockedPackage, release: Intact, is_in_place: bool, notes: Iterable[Finding]
    ) -> Candidate:
        pinned = pinned._replace(tools=choice.tools, skills=choice.package.skills)
        plugins = tuple(walk_plugins(pinned.name, release, self._stored_plugin))
        about_it = tuple(about_package(pinned.name, notes))
        return Candidate(choice, choice.stated, pinned, release, is_in_place, plugins, about_it)

    def _earlier_unsigned(self, pin: UnsignedPin) -> Intact | None:
        """A source that the policy refuses is not contacted."""
        sources = self.unsigned
        try:
            check_takes_unsigned_sources(self.policy)
        except CheckFailed:
            sources = replace(sources, offline=True)
        with suppress(AgentpackError):
            built = self.stack.enter_context(sources.open_built(pin.origin))
            source = TarballSource(built.bundle, sources.context)
            return self.stack.enter_context(open_intact(source, or_temporary(None, self.stack)))
        return None

    def _same_in_place(self, name: str, built: TarballSource, policy: Policy) -> Intact | None:
        if self.store.folder_of(name) is None:
            return None
        with open_unsigned(built, policy) as release:
            record = release.contents.record
        in_place = self._intact_in_place(name, record.facts.lock.digest)
        # Its record must name the commit, by which it may be revoked after the lock has moved on.
        if in_place is not None and in_place.contents.record.claims.source == record.claims.source:
            return in_place
        return None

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


def _has_more_skills(package: WantedPackage, locked: LockedPackage) -> bool:
    return locked.skills is not None and (package.skills is None or not set(package.skills) <= set(locked.skills))


def _resolved(source: str, pin: RegistryPin) -> Resolved:
    return Resolved(source, pin.manifest_digest, is_locked=True)


def _require_as_asked(choice: Choice, pinned: LockedPackage, pin: RegistryPin) -> None:
    locked = choice.locked
    is_locked = locked and isinstance(locked.pin, RegistryPin) and locked.pin.manifest_digest == pin.manifest_digest
    if locked and is_locked and (locked.version, locked.pin) != (pinned.version, pin):
        message = "the id, version or content digest here is not that of the release which it pins"
        raise CheckFailed.of("lock-mismatch", message, path=PACKAGE_LOCK_PATH, hint="restore this file from git")
    if not choice._replace(locked=pinned).lock_holds:
        message = f'the release has version {pinned.version}, which is not in the range "{choice.package.version}"'
        raise CheckFailed.of("record-mismatch", message, path=pinned.source)
