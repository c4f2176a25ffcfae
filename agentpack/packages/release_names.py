"""From the name that a package has here to the application id that a policy knows it by."""

from contextlib import suppress
from pathlib import Path

from agentpack.core.about import PACKAGE_LOCK_PATH
from agentpack.core.errors import UsageError
from agentpack.packages.lock import LockedPackage, read_lock
from agentpack.packages.scope import project_scope, user_scope


def release_by_id(release: str, folder: Path) -> str:
    """`NAME@VERSION` as `ID@VERSION`, by the lock of the project around `folder` and by the user's own."""
    name, at, version = release.partition("@")
    if not at:
        return release
    packages = _locked_packages(folder)
    ids = sorted({package.id for package in packages if name in (package.name, package.id)})
    if len(ids) == 1:
        return f"{ids[0]}@{version}"
    if ids:
        raise UsageError.of("usage", f'"{name}" may be {" or ".join(ids)}', hint="give the id, or the release's digest")
    if "." in name:
        return release
    message = f'no package here is named "{name}", and it does not look like an application id'
    raise UsageError.of("usage", message, hint="run this in the project, or give the release's id or digest")


def _locked_packages(folder: Path) -> list[LockedPackage]:
    packages = list(read_lock(user_scope()).values())
    folder = folder.resolve()
    project = next((above for above in (folder, *folder.parents) if (above / PACKAGE_LOCK_PATH).is_file()), None)
    if project is not None:
        # The home folder is no project.
        with suppress(UsageError):
            packages += read_lock(project_scope(project)).values()
    return packages
