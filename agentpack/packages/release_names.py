"""From the name that a package has here to what a policy knows its release by."""

import re
from contextlib import suppress
from pathlib import Path

from agentpack.core.errors import UsageError
from agentpack.packages.lock import LockedPackage, read_lock
from agentpack.packages.pins import RegistryPin, UnsignedPin
from agentpack.packages.scope import project_scope, user_scope


def release_by_id(release: str, folder: Path) -> str:
    """By the lock of the project around `folder`, and by the user's own.

    `NAME@VERSION` becomes `ID@VERSION`. For an unsigned package it becomes the digest of its files, because its commit
    may hold other packages too. The start of a commit becomes all of it.
    """
    if re.fullmatch(r"[0-9a-f]{7,39}", release):
        return _whole_commit(release, _locked_packages(folder))
    name, at, version = release.partition("@")
    if not at:
        return release
    packages = _locked_packages(folder)
    meant = sorted({known for package in packages if (known := _known_as(package, name, version))})
    if len(meant) == 1:
        return meant[0]
    if meant:
        ids = " or ".join(known.partition("@")[0] for known in meant)
        raise UsageError.of("usage", f'"{name}" may be {ids}', hint="give the id, or the release's digest or commit")
    if other := next((package for package in packages if package.name == name), None):
        message = f"{name} is unsigned, and only its locked version, {other.version}, is known here"
        raise UsageError.of("usage", message, hint="give the commit of the version that you mean")
    if "." in name:
        return release
    message = f'no package here is named "{name}", and it does not look like an application id'
    raise UsageError.of("usage", message, hint="run this in the project, or give the release's id or digest")


def _known_as(package: LockedPackage, name: str, version: str) -> str | None:
    pin = package.pin
    if isinstance(pin, RegistryPin):
        return f"{pin.id}@{version}" if name in (package.name, pin.id) else None
    is_meant = name == package.name and version.removeprefix("v") == package.version.removeprefix("v")
    return pin.origin.files_digest if is_meant else None


def _whole_commit(start: str, packages: list[LockedPackage]) -> str:
    commits = {package.pin.origin.commit for package in packages if isinstance(package.pin, UnsignedPin)}
    matching = [commit for commit in commits if commit and commit.startswith(start)]
    if len(matching) != 1:
        message = f"{start} is not the start of exactly one commit that is locked here"
        raise UsageError.of("usage", message, hint="give all 40 digits")
    return matching[0]


def _locked_packages(folder: Path) -> list[LockedPackage]:
    packages = list(read_lock(user_scope()).values())
    # The home folder is no project.
    with suppress(UsageError):
        packages += read_lock(project_scope(folder)).values()
    return packages
