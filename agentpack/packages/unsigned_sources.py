"""From a git repository or a folder to a bundle, which then goes the way of any release."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from agentpack.core.context import Context
from agentpack.core.errors import UsageError
from agentpack.packages.lock import LockedPackage
from agentpack.packages.pins import UnsignedPin
from agentpack.packages.scope import Scope
from agentpack.packages.wanted import WantedPackage
from agentpack.upstream.origin import Origin
from agentpack.upstream.packages import Built, Chooser, Found, Request, find, open_built, versions


@dataclass(frozen=True)
class UnsignedSources:
    scope: Scope
    context: Context
    offline: bool = False

    def find(self, package: WantedPackage, choose: Chooser | None = None, login: str | None = None) -> Found:
        """Asks the source what this table means now."""
        found = find(_request(package, login), self.context, offline=self.offline, choose=choose, base=self._base)
        self._require_apart(found.origin)
        return found

    def versions(self, package: WantedPackage) -> Sequence[str]:
        """Whatever the table's range or ref. The newest is last."""
        return versions(_request(package), self.context)

    def open_built(self, origin: Origin) -> AbstractContextManager[Built]:
        return open_built(origin, self.context, offline=self.offline, base=self._base)

    @property
    def _base(self) -> Path:
        return self.scope.settings_folder

    def _require_apart(self, origin: Origin) -> None:
        """Installing changes the project's files, so a pin of them would never hold."""
        folder = (self._base / origin.location / origin.path).resolve()
        if origin.kind == "folder" and not origin.picks and self.scope.root.is_relative_to(folder):
            message = "a package cannot be installed into its own folder"
            hint = "name the subfolder that holds the skill or the plugin, or another project with -C"
            raise UsageError.of("usage", message, path=origin.location, hint=hint)


def as_locked(package: WantedPackage, found: Found) -> LockedPackage:
    pin = UnsignedPin(found.origin, package.ref, package.version, package.path, package.plugin)
    return LockedPackage(package.name, package.source, found.version, pin)


def _request(package: WantedPackage, login: str | None = None) -> Request:
    address = package.address
    assert address is not None
    address = replace(address, ref=package.ref, path=package.path or "", login=login)
    return Request(address, package.version, package.plugin, package.skills or ())
