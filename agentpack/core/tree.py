"""The files of a project or a release as a program would find them, links followed."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from agentpack.core import limits
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import Finding, error
from agentpack.core.paths import spelling_problem

# What macOS follows in one look-up; Linux follows 40.
_MAX_HOPS = 32
HEAD_BYTES = 8


class _BrokenLink(Exception):
    """Its arguments are a finding code and the end of a sentence."""


_ESCAPES = ("link-escapes", "is outside the project")
_DANGLES = ("link-dangling", "does not exist or does not ship")
_LOOPS = ("link-loop", "leads round in a circle")


class Tree:
    """Regular `files`, `links` (path to target), and a function that reads one regular file.

    `read` must refuse a file past `limits.DOCUMENT_BYTES` with `CheckFailed`.
    `read_head` gives at least the start of a file of any size.
    """

    def __init__(
        self,
        files: Iterable[str],
        links: Mapping[str, str],
        read: Callable[[str], bytes],
        read_head: Callable[[str], bytes] | None = None,
    ) -> None:
        self.files: Sequence[str] = sorted(files)
        self.links = links
        self._read = read
        self._read_head = read_head or read
        self._file_set = frozenset(self.files)
        self._link_paths = sorted(links)
        self._destinations: dict[str, str | tuple[str, ...]] = {}
        self._steps_left = 2 * limits.FILES.value

    @cached_property
    def paths(self) -> Sequence[str]:
        """Every path that opens a file, sorted: the regular files, and the same files through links."""
        found = list(self.files)
        budget = limits.FILES.value
        for link in self._link_paths:
            try:
                for alias, is_file in self._through(link, link, ()):
                    budget -= 1
                    if budget < 0:
                        raise limits.FILES.exceeded(link)
                    if is_file:
                        found.append(alias)
            except _BrokenLink:
                continue
        return sorted(found)

    def under(self, folder: str) -> Sequence[str]:
        """The `paths` below `folder`, at any depth. The root is ``."""
        return _below(self.paths, folder)

    def starting_with(self, prefix: str) -> Sequence[str]:
        return self.paths[bisect_left(self.paths, prefix) : bisect_left(self.paths, f"{prefix}\U0010ffff")]

    def resolve(self, path: str) -> str | None:
        """The regular file or real folder that `path` leads to, or `None`."""
        try:
            return self._follow(path)
        except _BrokenLink:
            return None

    def escapes(self, path: str) -> bool:
        try:
            self._follow(path)
        except _BrokenLink as broken:
            return bool(broken.args[0] == _ESCAPES[0])
        return False

    def is_file(self, path: str) -> bool:
        return self.resolve(path) in self._file_set

    def is_folder(self, path: str) -> bool:
        real = self.resolve(path)
        return real is not None and real not in self._file_set

    def read(self, path: str) -> bytes:
        real = self.resolve(path)
        if real is None or real not in self._file_set:
            raise CheckFailed.of("path-missing", "there is no such file", path=path)
        return self._read(real)

    def head(self, path: str) -> bytes:
        """The first bytes of a file of any size."""
        return self._read_head(self.resolve(path) or path)[:HEAD_BYTES]

    def check_links(self) -> list[Finding]:
        """An error for each link that dangles, loops or leaves the tree."""
        findings = []
        budget = limits.FILES.value
        for link in self._link_paths:
            try:
                for _ in self._through(link, link, ()):
                    budget -= 1
                    if budget < 0:
                        raise limits.FILES.exceeded(link)
            except _BrokenLink as broken:
                code, reason = broken.args
                message = f'this link points to "{self.links[link]}", which {reason}'
                hint = "point it at a file that ships, replace it with a copy, or add it to .agentpackignore"
                findings.append(error(code, message, path=link, hint=hint))
        return findings

    def _through(self, link: str, alias: str, entered: tuple[str, ...]) -> Iterator[tuple[str, bool]]:
        """Each path that `link`, seen as `alias`, makes reachable, and whether it opens a file."""
        if link in entered or len(entered) > _MAX_HOPS:
            raise _BrokenLink(*_LOOPS)
        real = self._follow(link)
        yield alias, real in self._file_set
        if real in self._file_set:
            return
        start = len(real) + 1 if real else 0
        for path in _below(self.files, real):
            yield f"{alias}/{path[start:]}", True
        for inner in _below(self._link_paths, real):
            yield from self._through(inner, f"{alias}/{inner[start:]}", (*entered, link))

    def _follow(self, path: str) -> str:
        return path if path in self._file_set else self._walk("", path, 0)

    def _walk(self, here: str, path: str, depth: int) -> str:
        """Resolve part by part, as the kernel does: `link/..` is the parent of the link's target."""
        for part in path.split("/"):
            if here in self._file_set:
                raise _BrokenLink(*_DANGLES)
            if part == "..":
                if not here:
                    raise _BrokenLink(*_ESCAPES)
                here = here.rpartition("/")[0]
            elif part not in ("", "."):
                step = f"{here}/{part}" if here else part
                if step in self.links:
                    here = self._destination(step, depth + 1)
                elif step in self._file_set or self._has_entries(step):
                    here = step
                else:
                    raise _BrokenLink(*_DANGLES)
        return here

    def _destination(self, link: str, depth: int) -> str:
        """Worked out once for each link, so that long chains cost no more than their text."""
        if link not in self._destinations:
            target = self.links[link]
            self._steps_left -= target.count("/")
            if self._steps_left < 0:
                raise limits.FILES.exceeded(link)
            try:
                if problem := spelling_problem(target):
                    raise _BrokenLink(_ESCAPES[0], problem)
                if not target or depth > _MAX_HOPS:
                    raise _BrokenLink(*(_LOOPS if target else _DANGLES))
                self._destinations[link] = self._walk(link.rpartition("/")[0], target, depth)
            except _BrokenLink as broken:
                self._destinations[link] = broken.args
        found = self._destinations[link]
        if isinstance(found, tuple):
            raise _BrokenLink(*found)
        return found

    def _has_entries(self, folder: str) -> bool:
        return bool(_span(self.files, folder) or _span(self._link_paths, folder))


def _span(paths: Sequence[str], folder: str) -> range:
    # "0" is the character after "/", so the two look-ups bracket the folder.
    return range(bisect_left(paths, f"{folder}/"), bisect_left(paths, f"{folder}0"))


def _below(paths: Sequence[str], folder: str) -> Sequence[str]:
    if not folder:
        return paths
    span = _span(paths, folder)
    return paths[span.start : span.stop]
