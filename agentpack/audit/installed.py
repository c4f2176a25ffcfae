"""agentpack's own packages in one scope: what is theirs, and whether one is revoked, edited or over a ceiling.

It reads the store and the lock. It leaves the cache alone, where even a look counts as a use.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from agentpack.audit.disk import SKIPPED_FOLDERS, Disk, real_path
from agentpack.audit.items import UNLOADED, Entry, Item
from agentpack.authority.ceilings import check_grants
from agentpack.bundle.contents import Contents
from agentpack.bundle.facts import Application
from agentpack.bundle.folder import Folder
from agentpack.core.about import STORE_PATH
from agentpack.core.context import Context
from agentpack.core.digests import digest_of
from agentpack.core.errors import AgentpackError, disk_errors
from agentpack.core.findings import Finding, error, warning
from agentpack.core.reading import read_limited
from agentpack.frameworks.grants import Grant
from agentpack.frameworks.native import NativeFiles
from agentpack.frameworks.placement import Offer, Placement
from agentpack.frameworks.placing import place
from agentpack.installer.stock import read_installed
from agentpack.packages.editing import read_entry
from agentpack.packages.entries import Claim, claims_of, digest_of_entry, is_format_version
from agentpack.packages.links import digest_on_disk
from agentpack.packages.lock import LockedPackage, read_lock
from agentpack.packages.package_policy import policy_for, policy_for_plugins
from agentpack.packages.pins import RegistryPin
from agentpack.packages.placements import site_of
from agentpack.packages.receipt import IGNORE_BLOCK, Receipt, package_of, read_receipt
from agentpack.packages.releases import about_package
from agentpack.packages.revocations import revocations_in_folder
from agentpack.packages.scope import Scope
from agentpack.packages.settings_plan import read_settings
from agentpack.packages.wanted import WantedPackage, read_wanted
from agentpack.trust.ceilings import check_release
from agentpack.trust.policy import Policy
from agentpack.trust.revocations import find_revocations, find_revoked_names

_EDIT_HINT = "undo the edit, or run `agentpack install --backup-conflicts`"


@dataclass
class Installed:
    scope: Scope
    policy: Policy
    disk: Disk
    # By package. Under "" are those about the scope's own files.
    errors: dict[str, list[Finding]] = field(default_factory=dict)
    # About the revoked packages of which nothing is left for a tool to load.
    warnings: list[Finding] = field(default_factory=list)
    _revocations: dict[str, list[Finding]] = field(default_factory=dict)
    # The package of each real path, and of each entry in a real file.
    _paths: dict[Path, str] = field(default_factory=dict)
    _entries: dict[tuple[Path, tuple[str, ...]], str] = field(default_factory=dict)
    # The files and entries that come of the installed releases, which were held to the ceilings.
    _judged_digests: set[str] = field(default_factory=set)
    _judged_entries: set[Entry] = field(default_factory=set)

    def check(self) -> None:
        lock: dict[str, LockedPackage] = {}
        wanted: dict[str, WantedPackage] = {}
        receipt = Receipt()
        with self._reporting(""):
            lock = read_lock(self.scope)
        with self._reporting(""):
            receipt = read_receipt(self.scope)
        # It only narrows who may sign.
        with suppress(AgentpackError, OSError):
            wanted = dict(read_wanted(self.scope).packages) if lock else {}
        releases = {}
        for folder in sorted({*lock, *receipt.packages}):
            name = package_of(folder)
            with self._reporting(name):
                self._check_revocations(folder, lock.get(folder), wanted.get(name))
            with self._reporting(name):
                if contents := self._check_folder(folder, lock.get(folder)):
                    releases[folder] = contents
        for name, placements in self._placements(releases, lock).items():
            with self._reporting(name):
                self._take_placements(lock[name], placements, receipt)
        for path, digests in (*receipt.copies.items(), *receipt.generated.items()):
            self._check_written(path, digests)
        for name, revocations in self._revocations.items():
            self._report_revoked(name, revocations, is_loaded=self._may_be_loaded(name, receipt))

    def package_of(self, item: Item) -> str | None:
        if item.entry is not None and (item.real, item.entry.parts) in self._entries:
            return self._entries[item.real, item.entry.parts]
        package = self._package_at(item.real)
        if package is None and item.type == "plugin" and self._paths:
            # A plugin that only holds what was converted for one tool.
            owners = {self._package_at(real_path(item.real / name)) for name in self.disk.files_in(item.real)}
            return owners.pop() if len(owners) == 1 else None
        return package

    def is_own_switch(self, grant: Grant) -> bool:
        """Whether it is a setting that only makes a tool load a package, which is listed as a plugin."""
        parts = tuple(map(str, grant.pointer))
        return Entry(parts, digest_of_entry(parts, grant.definition.get(grant.name))) in self._judged_entries

    def is_judged(self, item: Item) -> bool:
        """Whether the ceilings have seen it in its release. Converted, a server or a hook has another command.

        A clone may bring a forged lock and receipt, so their word is not enough.
        """
        if item.entry in self._judged_entries:
            return True
        with suppress(AgentpackError, OSError):
            return digest_of(read_limited(item.real)) in self._judged_digests
        return False

    def _check_revocations(self, folder: str, locked: LockedPackage | None, wanted: WantedPackage | None) -> None:
        policy = self.policy if wanted is None else policy_for(wanted, self.policy)
        if folder != package_of(folder):
            policy = policy_for_plugins(self.policy)
        findings = revocations_in_folder(self.scope.path_of(f"{STORE_PATH}/{folder}"), policy)
        if locked is not None and isinstance(locked.pin, RegistryPin):
            digests = (locked.pin.manifest_digest, locked.pin.content_digest)
            findings += find_revocations(Application(locked.pin.id, locked.version), digests, (), policy)
        elif locked is not None and not isinstance(locked.pin, RegistryPin):
            findings += find_revoked_names(locked.pin.names, policy)
        if findings:
            self._revocations.setdefault(package_of(folder), []).extend(findings)

    def _may_be_loaded(self, name: str, receipt: Receipt) -> bool:
        is_unclear = self.errors.get(name) or self.errors.get("")
        if is_unclear or name in (*self._paths.values(), *self._entries.values()):
            return True
        # Without its folder in the store, whatever no other package accounts for may be this one's.
        written = (path for path in (*receipt.copies, *receipt.generated) if path != f"{STORE_PATH}/.gitignore")
        files = filter(os.path.lexists, map(self.scope.path_of, written))
        if any(self._package_at(real_path(file)) is None for file in files):
            return True
        return any(
            self._judged_entries.isdisjoint(Entry(key.parts, digest) for digest in digests)
            for key, digests in receipt.settings.items()
            if key != IGNORE_BLOCK and not is_format_version(key)
        )

    def _report_revoked(self, name: str, revocations: list[Finding], *, is_loaded: bool) -> None:
        for finding in revocations:
            if is_loaded:
                message = f"{finding.message}; it is still loaded: run `agentpack install` to unload it"
                self._report(name, [replace(finding, message=message, hint=None)])
            else:
                message = (
                    f"{finding.message}; it is unloaded: run `agentpack update {name}` or `agentpack remove {name}`"
                )
                unloaded = warning(UNLOADED, message, path=finding.path, line=finding.line)
                self.warnings += self._about(name, [unloaded])

    def _check_folder(self, folder: str, locked: LockedPackage | None) -> Contents | None:
        name, path = package_of(folder), self.scope.path_of(f"{STORE_PATH}/{folder}")
        if not os.path.lexists(path):
            return None
        self._paths[real_path(path)] = name
        contents = read_installed(path)
        pin = locked.pin if locked else None
        if isinstance(pin, RegistryPin) and pin.content_digest != contents.record.facts.lock.digest:
            message, hint = "this is not the release that the lock pins", "run `agentpack install`"
            self._report(name, [error("install-drift", message, path=self.disk.shown(path), hint=hint)])
        for finding in Folder(path, Context()).compare(contents.lock, contents.tree):
            file = finding.path or ""
            # A package's own server may install these when it first starts.
            is_dependency = file not in contents.lock.files and not SKIPPED_FOLDERS.isdisjoint(file.split("/"))
            if finding.severity == "error" and not is_dependency:
                self._edited(name, path / file, "this file of the package")
        for layer in self.policy.layers:
            broken = check_release(layer, contents.record, ())
            self._report(name, [finding for finding in broken if finding.message.startswith("ceilings.")])
        if self.policy.limits_grants:
            self._report(name, list(check_grants(self.policy, contents)))
        return contents

    def _placements(self, releases: dict[str, Contents], lock: dict[str, LockedPackage]) -> dict[str, list[Placement]]:
        placements: dict[str, list[Placement]] = {name: [] for name in lock}
        for folder, contents in releases.items():
            locked = lock.get(package_of(folder))
            if locked is None:
                continue
            offer = Offer(
                folder.rpartition("+")[2], f"{STORE_PATH}/{folder}", NativeFiles(contents.tree), contents.manifest
            )
            offer = offer._replace(skills=locked.skills, has_v1_lock=locked.settings is None)
            # An edited package may no longer be placed, and is reported already.
            with suppress(AgentpackError, OSError):
                placements[locked.name] += place([(offer, locked.tools)], site_of(self.scope))
        return placements

    def _take_placements(self, locked: LockedPackage, placements: list[Placement], receipt: Receipt) -> None:
        for placement in placements:
            own = [link.path for link in placement.links if link.path in receipt.copies or link.path in receipt.links]
            own += [file.path for file in placement.generated]
            # A link that was pointed elsewhere no longer gives a part of the package.
            own = [path for path in own if path not in receipt.links or self._leads_into_store(path)]
            self._paths |= {real_path(self.scope.path_of(path)): locked.name for path in own}
            self._judged_digests |= {digest_of(file.content) for file in placement.generated}
        derived = claims_of(placements)
        self._judged_entries |= {Entry(claim.key.parts, claim.digest) for claim in derived}
        for claim in derived if locked.settings is None else locked.settings:
            self._check_entry(locked.name, claim, receipt)

    def _check_written(self, path: str, digests: frozenset[str]) -> None:
        name = self._package_at(real_path(self.scope.path_of(path))) or ""
        folder, _, last = path.rpartition("/")
        with self._reporting(name):
            # A link in its place is an edit, and is not followed: it could lead to the whole home folder.
            written = self.scope.locate(folder) / last
            if os.path.lexists(written) and digest_on_disk(written) not in digests:
                self._edited(name, self.scope.path_of(path), "this")

    def _check_entry(self, name: str, claim: Claim, receipt: Receipt) -> None:
        file, parts = self.scope.path_of(claim.key.file), claim.key.parts
        value = read_entry(claim.key.file, read_settings(real_path(file)), parts)
        is_intact = digest_of_entry(parts, value) in (claim.digest, *receipt.settings.get(claim.key, ()))
        if is_intact or claim.key in receipt.settings:
            self._entries[real_path(file), parts] = name
        if not is_intact and claim.key in receipt.settings:
            self._edited(name, file, f"the entry {'.'.join(parts[:2])}")

    def _leads_into_store(self, path: str) -> bool:
        return real_path(self.scope.path_of(path)).is_relative_to(real_path(self.scope.path_of(STORE_PATH)))

    def _package_at(self, real: Path) -> str | None:
        return next((self._paths[path] for path in (real, *real.parents) if path in self._paths), None)

    def _edited(self, name: str, path: Path, what: str) -> None:
        message = f"{what} was changed after agentpack wrote it"
        self._report(name, [error("install-edited", message, path=self.disk.shown(path), hint=_EDIT_HINT)])

    def _report(self, name: str, findings: list[Finding]) -> None:
        self.errors.setdefault(name, []).extend(self._about(name, findings))

    def _about(self, name: str, findings: list[Finding]) -> list[Finding]:
        named = about_package(name, findings) if name else findings
        # Under `--all`, several projects may have a package of this name.
        where = self.disk.shown(self.scope.root / STORE_PATH).removesuffix(STORE_PATH)
        return [replace(finding, message=f"{finding.message} (in {where})") if where else finding for finding in named]

    @contextmanager
    def _reporting(self, name: str) -> Iterator[None]:
        """What cannot be checked is not taken for sound."""
        try:
            with disk_errors():
                yield
        except AgentpackError as failure:
            self._report(name, list(failure.findings))
