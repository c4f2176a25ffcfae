"""Whose packages these are: a project's, or the user's own."""

import os
from pathlib import Path
from typing import NamedTuple

from agentpack.core.about import PACKAGE_LOCK_PATH, SETTINGS_PATH, STORE_PATH
from agentpack.core.context import PathLike
from agentpack.core.errors import CheckFailed, UsageError
from agentpack.trust.policy import user_policy_path


class Scope(NamedTuple):
    # The project or the home folder, with no link in its path.
    root: Path
    # Holds `agentpack.toml` and `agentpack.lock`.
    settings_folder: Path
    is_user: bool

    @property
    def settings_file(self) -> Path:
        return self._followed(self.settings_folder / SETTINGS_PATH)

    @property
    def lock_file(self) -> Path:
        return self._followed(self.settings_folder / PACKAGE_LOCK_PATH)

    @property
    def store(self) -> Path:
        return self.locate(STORE_PATH)

    def locate(self, path: str) -> Path:
        """Where `path` really is, or will be. Every read and write in a scope finds its place through here."""
        return self._followed(self.root / path)

    def _followed(self, path: Path) -> Path:
        """The user's own links lead anywhere. A cloned project's must stay in it, and out of git's own files."""
        try:
            real = path.resolve()
        except RuntimeError:
            raise CheckFailed.of("path-unsafe", "this link leads in a circle", path=str(path)) from None
        if self.is_user:
            return real
        if not real.is_relative_to(self.root) or ".git" in map(str.casefold, real.parts[len(self.root.parts) :]):
            message = "a link on this path leads out of the project, or into .git"
            raise CheckFailed.of("path-unsafe", message, path=str(path), hint="replace the link with what it names")
        return real


def choose_scope(project: PathLike, *, is_user: bool) -> Scope:
    if is_user and Path(project) != Path():
        raise UsageError.of("usage", "give a project's folder or --global, not both")
    return user_scope() if is_user else project_scope(Path(project))


def project_scope(folder: Path) -> Scope:
    if not folder.is_dir():
        raise UsageError.of("usage", "there is no such folder", path=str(folder))
    root = folder.resolve()
    # Not by its path, which may be spelled in another case.
    if Path.home().exists() and root.samefile(Path.home()):
        message = "your home folder is not a project, because every agent tool loads what is installed there"
        raise UsageError.of("usage", message, hint="pass --global, or go to a project")
    return Scope(root, root, is_user=False)


def user_scope() -> Scope:
    return Scope(Path.home().resolve(), user_policy_path().parent, is_user=True)


def require_top_folder(scope: Scope) -> None:
    """In a project's subfolder, "no packages" would pass for success."""
    if scope.is_user or scope.settings_file.exists() or scope.lock_file.exists() or scope.store.exists():
        return
    for folder in scope.root.parents:
        if os.path.isfile(folder / PACKAGE_LOCK_PATH):
            message = f"there are no packages in this folder, but there are in {folder}"
            raise UsageError.of("usage", message, hint="go there, or name it with -C")
