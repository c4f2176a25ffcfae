"""The files of a commit or a folder, read without a checkout."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from agentpack.builder.selection import Selection
from agentpack.core import git, limits
from agentpack.core.tree import Tree


class Files(ABC):
    # Git's mode for each path.
    modes: Mapping[str, str]
    commit: str | None = None
    # The commit that each submodule stands for.
    submodules: Mapping[str, str] = {}
    # The paths that are there more than once.
    repeated: frozenset[str] = frozenset()

    @abstractmethod
    def prefetch(self, paths: Iterable[str]) -> None:
        """Gets these files in one request, if they are not here yet."""

    @abstractmethod
    def size(self, path: str) -> int: ...

    @abstractmethod
    def chunks(self, path: str) -> Iterator[bytes]:
        """Read one file to its end before asking for the next."""

    def read(self, path: str) -> bytes:
        limits.DOCUMENT_BYTES.check(self.size(path), path)
        return b"".join(self.chunks(path))

    @cached_property
    def link_paths(self) -> set[str]:
        return {path for path, mode in self.modes.items() if mode == git.LINK}

    @cached_property
    def links(self) -> dict[str, str]:
        paths = sorted(self.link_paths)
        self.prefetch(paths)
        for path in paths:
            limits.PATH_BYTES.check(self.size(path), path)
        return {path: self.read(path).decode(errors="replace") for path in paths}

    @cached_property
    def tree(self) -> Tree:
        regular = (path for path, mode in self.modes.items() if mode not in (git.LINK, git.SUBMODULE))
        return Tree(regular, self.links, self.read)


class FolderFiles(Files):
    """What a build of the folder would ship, so its private and ignored files stay out."""

    def __init__(self, folder: Path) -> None:
        self.selection = Selection(folder)
        self._files = {file.path: file for file in self.selection.files}
        self.modes = {path: git.EXECUTABLE if file.executable else git.REGULAR for path, file in self._files.items()}
        self.links = {path: file.link for path, file in self._files.items() if file.link is not None}
        self.modes |= dict.fromkeys(self.links, git.LINK)

    def prefetch(self, paths: Iterable[str]) -> None:
        """They are all here."""

    def size(self, path: str) -> int:
        return self._files[path].size

    def chunks(self, path: str) -> Iterator[bytes]:
        return self._files[path].chunks()
