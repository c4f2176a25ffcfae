"""The releases that were accepted before this run, and how each was placed. None need be trusted any more."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from agentpack.bundle.contents import Contents
from agentpack.core.errors import CheckFailed
from agentpack.frameworks.native import NativeFiles
from agentpack.frameworks.placement import Offer, Placement
from agentpack.frameworks.placing import place
from agentpack.installer.upgrade_rules import read_installed
from agentpack.packages.lock import LockedPackage, read_committed_lock
from agentpack.packages.offers import offer_of, plugin_offers, site_of
from agentpack.packages.run import Run
from agentpack.packages.store import shown
from agentpack.trust.verification import Intact


@dataclass(frozen=True)
class Previous:
    # The release and its plugins, by name.
    releases: Mapping[str, Intact]
    # Each with its tools.
    offers: Sequence[tuple[Offer, Sequence[str]]]
    placements: Sequence[Placement]
    # Whether every plugin that is installed with it could be had.
    is_whole: bool

    @property
    def contents(self) -> Mapping[str, Contents]:
        return {name: release.contents for name, release in self.releases.items()}


class PreviousReleases:
    """Each is fetched once, and only if it is asked for."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._locked: dict[str, Previous | None] = {}

    def locked(self, name: str) -> Previous | None:
        """`None` if the lock pins none, or it cannot be had."""
        if name not in self._locked:
            locked = self._run.lock.get(name)
            self._locked[name] = None if locked is None else self._open(locked)
        return self._locked[name]

    def offers(self, name: str) -> Sequence[tuple[Offer, Sequence[str]]]:
        """Those of the locked release. If that cannot be had, what is left unedited in its folder stands in."""
        if previous := self.locked(name):
            return previous.offers
        locked, folder = self._run.lock.get(name), self._run.store.folder_of(name)
        if locked is None or folder is None:
            return []
        with suppress(CheckFailed, OSError):
            contents = read_installed(folder)
            offer = Offer(name, shown(name), NativeFiles(contents.tree), contents.manifest, skills=locked.skills)
            place([(offer, locked.tools)], site_of(self._run.options.scope))
            return [(offer, locked.tools)]
        return []

    def is_known(self, name: str) -> bool:
        """Whether `locked` accounts for all that this package may have placed."""
        locked = self._run.lock.get(name)
        if locked is None:
            return name not in self._run.receipt.packages
        previous = self.locked(name)
        is_installed_as_locked = self._run.store.content_digest_of(name) in (None, locked.content_digest)
        return previous is not None and previous.is_whole and is_installed_as_locked

    @cached_property
    def committed(self) -> dict[str, Previous]:
        """In a fresh clone whose lock was put back, the settings files still hold what the last commit's lock pins."""
        run = self._run
        if run.receipt.packages or not run.lock:
            return {}
        others = [item for name, item in read_committed_lock(run.options.scope).items() if item != run.lock.get(name)]
        return {locked.name: previous for locked in others if (previous := self._open(locked))}

    def _open(self, locked: LockedPackage) -> Previous | None:
        preparer = self._run.preparer
        release = preparer.earlier(locked)
        if release is None:
            return None
        plugins = preparer.earlier_plugins(locked.name, release) if locked.skills is None else []
        own = offer_of(locked.name, release)._replace(skills=locked.skills)
        offers = [(offer, locked.tools) for offer in (own, *plugin_offers(plugins))]
        releases = {locked.name: release} | {plugin.name: plugin.release for plugin in plugins}
        is_whole = locked.skills is not None or releases.keys() >= set(self._run.store.plugins_of(locked.name))
        # A lock that was edited by hand may name a skill that the release lacks.
        with suppress(CheckFailed):
            return Previous(releases, offers, place(offers, site_of(self._run.options.scope)), is_whole)
        return Previous(releases, [], [], is_whole=False)
