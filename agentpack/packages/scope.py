"""Whose packages these are: a project's, or the user's own."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from agentpack.core.about import PACKAGE_LOCK_PATH, RECEIPT_PATH, SETTINGS_PATH, STORE_PATH
from agentpack.core.context import PathLike
from agentpack.core.errors import CheckFailed, UsageError
from agentpack.core.findings import Finding
from agentpack.frameworks.placement import Site
from agentpack.frameworks.placing import relocating_variables, relocations
from agentpack.trust.policy import user_policy_path


class Scope(NamedTuple):
    # The project or the home folder, with no link in its path.
    root: Path
    # Holds `agentpack.toml` and `agentpack.lock`.
    settings_folder: Path
    is_user: bool
    # Only in the user's scope: the variables that move a tool's folder, and where each usual path has moved to.
    moved: Mapping[str, str] = {}
    relocations: Mapping[str, str] = {}

    @property
    def settings_file(self) -> Path:
        return self._followed(self.settings_folder / SETTINGS_PATH)

    @property
    def lock_file(self) -> Path:
        return self._followed(self.settings_folder / PACKAGE_LOCK_PATH)

    @property
    def store(self) -> Path:
        return self.locate(STORE_PATH)

    @property
    def folders_file(self) -> Path:
        """Holds the `relocations` that the receipt was written with."""
        return self.store / ".folders.json"

    def path_of(self, path: str) -> Path:
        """Where the tools look for `path`, with no link followed."""
        for usual, real in self.relocations.items():
            if f"{path}/".startswith(f"{usual}/"):
                return Path(real + path.removeprefix(usual))
        return self.root / path

    def with_real_path(self, finding: Finding) -> Finding:
        if finding.path is None or self.path_of(finding.path) == self.root / finding.path:
            return finding
        return replace(finding, path=str(self.path_of(finding.path)))

    def locate(self, path: str) -> Path:
        """Where `path` really is, or will be. Every read and write in a scope finds its place through here."""
        return self._followed(self.path_of(path))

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
    """The nearest project at or above `folder`, or else a new one there."""
    if not folder.is_dir():
        raise UsageError.of("usage", "there is no such folder", path=str(folder))
    start = folder.resolve()
    if _is_home(start):
        message = "your home folder is not a project, because every agent tool loads what is installed there"
        raise UsageError.of("usage", message, hint="pass --global, or go to a project")
    root = next(filter(is_project, _folders_upwards(start)), start)
    return Scope(root, root, is_user=False)


def _folders_upwards(start: Path) -> Iterator[Path]:
    """Up to the top of the git checkout. Someone else's folder, such as /tmp, may hold anyone's agentpack.toml."""
    owner = start.stat().st_uid
    for folder in (start, *start.parents):
        if _is_home(folder) or folder.stat().st_uid != owner:
            return
        yield folder
        if os.path.lexists(folder / ".git"):
            return


def is_project(folder: Path) -> bool:
    """A branch with no packages still has the receipt of those that are to be taken out."""
    return any(os.path.lexists(folder / name) for name in (SETTINGS_PATH, PACKAGE_LOCK_PATH, RECEIPT_PATH))


def _is_home(folder: Path) -> bool:
    # Not by its path, which may be spelled in another case.
    return Path.home().exists() and folder.samefile(Path.home())


def user_scope() -> Scope:
    home = Path.home().resolve()
    moved = {name: value for name in relocating_variables() if (value := os.environ.get(name))}
    site = Site(str(home), lambda path: os.path.lexists(home / path), moved)
    return Scope(home, user_policy_path().parent, is_user=True, moved=moved, relocations=relocations(site))
