"""Whether a package is revoked: the release that the lock pins, the one that is installed, or a plugin of either."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agentpack.bundle.facts import Application
from agentpack.bundle.folder import Folder
from agentpack.bundle.record import parse_record
from agentpack.core.about import SIGNATURES_PATH
from agentpack.core.context import Context
from agentpack.core.errors import AgentpackError
from agentpack.core.findings import Finding
from agentpack.packages.fetcher import Resolved
from agentpack.packages.lock import LockedPackage
from agentpack.packages.package_policy import policy_for, policy_for_plugins
from agentpack.packages.pins import UnsignedPin
from agentpack.packages.releases import Releases, about_package, about_plugin
from agentpack.packages.wanted import WantedPackage
from agentpack.trust.ceilings import names_in
from agentpack.trust.policy import Policy
from agentpack.trust.revocations import find_revocations, find_revoked_names
from agentpack.trust.signature_file import read_signatures


def revocations_of(
    name: str, wanted: WantedPackage | None, locked: LockedPackage | None, releases: Releases
) -> list[Finding]:
    """It uses whatever can still be had, so it needs no network, no receipt and no unedited file."""
    if not releases.policy.has_revocations:
        return []
    policy = releases.policy if wanted is None else policy_for(wanted, releases.policy)
    findings = list(_of_releases(name, locked, policy, releases))
    for plugin in releases.store.plugins_of(name):
        of_plugin = revocations_in_folder(releases.store.root / plugin, policy_for_plugins(releases.policy))
        findings += about_plugin(plugin.rpartition("+")[2], of_plugin)
    if locked is not None and not findings:
        findings += _of_locked_files(locked, releases)
    return about_package(name, dict.fromkeys(findings))


def _of_releases(name: str, locked: LockedPackage | None, policy: Policy, releases: Releases) -> Iterator[Finding]:
    folder = releases.store.root / name
    if locked is None:
        yield from revocations_in_folder(folder, policy)
        return
    pin = locked.pin
    if isinstance(pin, UnsignedPin):
        yield from find_revoked_names(pin.names, policy)
        yield from revocations_in_folder(folder, policy)
        return
    lines = releases.fetcher.known_signatures(Resolved(locked.source, pin.manifest_digest))
    if releases.store.content_digest_of(name) == pin.content_digest:
        lines += _signatures_in(folder)
    else:
        # Git has brought another lock, and the tools still load what was installed before.
        yield from revocations_in_folder(folder, policy)
    digests = (pin.manifest_digest, pin.content_digest)
    yield from find_revocations(Application(pin.id, locked.version), digests, lines, policy)


def _of_locked_files(locked: LockedPackage, releases: Releases) -> Iterator[Finding]:
    """What only the release says: its id or its commit, and its plugins, of which a clone has only the entries."""
    release = releases.earlier(locked)
    if release is None:
        return
    record = release.contents.record
    yield from find_revocations(record.facts.application, names_in(record), (), releases.policy)
    policy = policy_for_plugins(releases.policy)
    for plugin in releases.earlier_plugins(locked.name, release):
        facts = plugin.release.contents.record.facts
        digests = (str(plugin.pin.digest), str(plugin.pin.revision), facts.lock.digest, str(plugin.release.digest))
        lines = releases.fetcher.known_plugin_signatures(plugin.pin)
        yield from about_plugin(plugin.pin.name, find_revocations(facts.application, digests, lines, policy))


def revocations_in_folder(folder: Path, policy: Policy) -> list[Finding]:
    application, digests = Application("", ""), []
    with suppress(AgentpackError, OSError):
        record = parse_record(Folder(folder, Context()).read_record())
        application, digests = record.facts.application, names_in(record)
    return find_revocations(application, digests, _signatures_in(folder), policy)


def _signatures_in(folder: Path) -> list[bytes]:
    with suppress(AgentpackError, OSError):
        return read_signatures(folder / SIGNATURES_PATH)
    return []
