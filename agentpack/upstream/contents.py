"""Which of a source's files make up a package. It is decided from their names, before they are fetched."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from agentpack.core import git, limits
from agentpack.core.about import LOCK_PATH, STATE_FOLDER
from agentpack.core.errors import CheckFailed, raise_on_errors
from agentpack.core.findings import Finding, error, info, warning
from agentpack.core.paths import check_paths, parents
from agentpack.core.tree import Tree
from agentpack.frameworks.parts import SKILL_FILE
from agentpack.upstream.files import Files

_LFS_POINTER = b"version https://git-lfs."
_LONGEST_POINTER = 1024
# No tool loads these, so a package works without them.
_FOR_READERS = re.compile(
    r"(?i)(?:\.github|docs?|tests?|evals?|examples?|benchmarks?|website)(?:/.*)?|.*\.(?:png|jpe?g|gif|webp|mp4|mov)"
)
_FOR_CONTRIBUTORS = ("AGENTS.md", "CLAUDE.md", "GEMINI.md", ".mcp.json", ".claude/settings.json")


@dataclass
class Contents:
    # Each file's path in the package -> its path in the source.
    files: dict[str, str] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    # They count in the digest, and are never fetched.
    submodules: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)


def whole_commit(files: Files) -> Contents:
    """Just as it is, which is what a release's pin of a plugin covers."""
    return Contents({path: path for path in files.tree.files}, dict(files.links), dict(files.submodules))


def package_contents(files: Files, folder: str, picks: Sequence[str]) -> Contents:
    """A link that leaves the package but not the source becomes a copy, as it does when a tool installs a plugin."""
    gathering = _Gathering(files, folder, picks)
    contents = gathering.gather()
    names = [
        *contents.files,
        *contents.links,
        *(path for path, real in contents.files.items() if real in files.repeated),
    ]
    raise_on_errors([*contents.findings, *check_paths(name for name in names if name != LOCK_PATH)])

    files.prefetch(contents.files.values())
    absent = [("submodule", path, "a submodule, which is not fetched") for path in contents.submodules]
    for path, real in contents.files.items():
        if files.size(real) < _LONGEST_POINTER and files.read(real).startswith(_LFS_POINTER):
            absent.append(("lfs-pointer", path, "a Git LFS pointer, and the file itself is not fetched"))
    for code, path, what in absent:
        is_in_skill = any(f"{above}/{SKILL_FILE}" in contents.files for above in parents(path))
        if _FOR_READERS.fullmatch(path) and not is_in_skill:
            contents.findings.append(warning(code, f"this is {what}", path=path))
        else:
            hint = (
                "clone the repository with its submodules and LFS files, and name that folder; or narrow it by --path"
            )
            contents.findings.append(error(code, f"this is {what}, so the package is incomplete", path=path, hint=hint))
    raise_on_errors(contents.findings)
    return contents


class _Gathering:
    def __init__(self, files: Files, folder: str, picks: Sequence[str]) -> None:
        self._files, self._tree = files, files.tree
        self._prefix = f"{folder}/" if folder else ""
        self._picks = frozenset(picks)
        self._contents = Contents()

    def gather(self) -> Contents:
        for real, mode in self._files.modes.items():
            if (path := self._inside(real)) is None:
                continue
            if mode == git.SUBMODULE:
                self._contents.submodules[path] = self._files.submodules[real]
            elif mode == git.LINK:
                self._link(path, real, ())
            else:
                self._contents.files[path] = real
        for pick in sorted(self._picks):
            # A link above a pick is no part of the package.
            is_below_link = any(self._prefix + above in self._tree.links for above in parents(pick))
            if is_below_link and (target := self._tree.resolve(self._prefix + pick)) is not None:
                self._copy(pick, target, ())
        self._drop_broken_links()
        self._mention_contributors_files()
        return self._contents

    def _inside(self, real: str) -> str | None:
        """Its path in the package, if it has one."""
        if not f"{real}/".startswith(self._prefix):
            return None
        path = real[len(self._prefix) :]
        if path.partition("/")[0] == STATE_FOLDER or (self._picks and self._picks.isdisjoint((path, *parents(path)))):
            return None
        return path

    def _link(self, path: str, real: str, entered: tuple[str, ...]) -> None:
        target = self._tree.resolve(real)
        if target is None and self._tree.escapes(real):
            message = f'this link points to "{self._tree.links[real]}", which is outside the source'
            hint = "tell its owner, or leave it out with --path or --skill"
            self._contents.findings.append(error("link-escapes", message, path=path, hint=hint))
        elif target is None or real in entered or target in ("", *parents(real)):
            self._leave_out(path)
        elif (inside := self._inside(target)) is not None:
            self._contents.links[path] = posixpath.relpath(f"/{inside}", f"/{posixpath.dirname(path)}")
        else:
            self._copy(path, target, (*entered, real))

    def _copy(self, path: str, target: str, entered: tuple[str, ...]) -> None:
        limits.DEPTH.check(len(entered), path)
        for real, mode in self._files.modes.items():
            if real != target and not real.startswith(f"{target}/"):
                continue
            copy = path + real.removeprefix(target)
            if mode == git.SUBMODULE:
                self._contents.submodules[copy] = self._files.submodules[real]
            elif mode == git.LINK:
                self._link(copy, real, entered)
            else:
                self._contents.files[copy] = real
        limits.FILES.check(len(self._contents.files) + len(self._contents.links) + len(self._contents.findings))

    def _drop_broken_links(self) -> None:
        """Those that lead round in a circle through others."""
        while broken := Tree(self._contents.files, self._contents.links, _unread).check_links():
            for finding in broken:
                assert finding.path is not None
                del self._contents.links[finding.path]
                self._leave_out(finding.path)

    def _leave_out(self, link: str) -> None:
        message = "this link leads to nothing, or round in a circle, so it is left out"
        self._contents.findings.append(warning("link-dangling", message, path=link))

    def _mention_contributors_files(self) -> None:
        names = [name for name in _FOR_CONTRIBUTORS if self._tree.is_file(self._prefix + name)]
        if left_out := [name for name in names if self._inside(self._prefix + name) is None]:
            message = f"left out, as they serve the repository's contributors: {', '.join(left_out)}"
            self._contents.findings.append(info("left-out", message))


def _unread(path: str) -> bytes:
    raise CheckFailed.of("path-missing", "there is no such file", path=path)
