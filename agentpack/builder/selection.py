"""The files that a project would ship, checked, with the reason for every choice."""

import os
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from operator import attrgetter
from pathlib import Path

from agentpack.builder.checkout import describe_source
from agentpack.builder.defaults import FINAL_REASONS, default_rule
from agentpack.builder.ignore import IgnoreRule
from agentpack.builder.source_file import ConvertedFile, SourceFile
from agentpack.builder.walk import OWN_IGNORE_FILE, Surroundings, walk
from agentpack.bundle.lock import Lock
from agentpack.core import limits, system
from agentpack.core.digests import digest_of
from agentpack.core.errors import UsageError
from agentpack.core.findings import Finding, error, info, warning
from agentpack.core.jsondata import JsonObject
from agentpack.core.paths import check_paths, from_disk, normalise, parents
from agentpack.core.reading import read_head
from agentpack.core.system import relative_if_possible
from agentpack.core.tree import Tree
from agentpack.manifests.model import NamedPath

_MOST_UNTRACKED = 20
_MOST_NAMED = 8
_AGENT_FILES = frozenset(
    (
        *("AGENTS.md", "CLAUDE.md", "GEMINI.md", ".goosehints", ".mcp.json", "opencode.json", "skills/", "agents/"),
        *(".agents/", ".claude/", ".codex/", ".deepagents/", ".gemini/", ".goose/", ".opencode/"),
    )
)
_LFS_POINTER = b"version https://git-lfs."
_PATH = attrgetter("path")


@dataclass(eq=False)
class _ByPath(Mapping[str, SourceFile]):
    """Sorted files. Few are ever looked up, so a dict would not be worth its memory."""

    files: Sequence[SourceFile]

    def __getitem__(self, path: str) -> SourceFile:
        index = bisect_left(self.files, path, key=_PATH)
        if index == len(self.files) or self.files[index].path != path:
            raise KeyError(path)
        return self.files[index]

    def __iter__(self) -> Iterator[str]:
        return map(_PATH, self.files)

    def __len__(self) -> int:
        return len(self.files)


def _is_bad_on_windows(path: str) -> bool:
    folder, _, name = path.rpartition("/")
    return _is_bad_folder(folder) or system.is_bad_on_windows(name)


# Sorted files share their folder with their neighbours.
_is_bad_folder = lru_cache(maxsize=16)(system.is_bad_on_windows)


class Selection:
    def __init__(
        self, root: Path, *, honour_ignores: bool = True, around: Surroundings | None = None, only: Sequence[str] = ()
    ) -> None:
        if not root.is_dir():
            raise UsageError.of("usage", "there is no such folder", path=str(root))
        self.root = root
        self._walk = walk(root, honour_ignores=honour_ignores, around=around, only=only)
        self._only = tuple(f"{path}/" for path in only)
        self._is_member = around is not None
        self.checkout = self._walk.checkout
        self.left_out = dict(sorted(self._walk.left_out.items()))
        # The digest of each file as `tree` read it, so that a build can prove that it packed the same.
        self.digests_read: dict[str, str] = {}
        # For files that were taken from a commit without a checkout.
        self.stated_source: JsonObject | None = None
        self._take(self._walk.files)

    def add(self, derived: Mapping[str, bytes]) -> None:
        """Ship files that are not on disk, or other content in place of one that is."""
        if derived:
            for path in derived:
                self.digests_read.pop(path, None)
            files = [file for file in self.files if file.path not in derived]
            files += [SourceFile.derived(path, content) for path, content in derived.items()]
            self._take(sorted(files, key=_PATH))

    def restore_executable_bits(self, lock: Lock) -> None:
        """For files that were written from `lock`. Windows has no such bit, so there only the lock knows."""
        if system.IS_WINDOWS:
            programs = {path for path, entry in lock.files.items() if entry.executable}
            self._take([file._replace(executable=file.link is None and file.path in programs) for file in self.files])

    def _take(self, files: list[SourceFile]) -> None:
        self.files = files
        self.by_path = _ByPath(files)
        links = {file.path: file.link for file in self.files if file.link is not None}
        # The tree does not refer back to this object, so both are freed as soon as they are dropped.
        read, head = partial(_read, self.by_path, self.digests_read), partial(_read_head, self.by_path)
        self.tree = Tree((file.path for file in self.files if file.link is None), links, read, head)
        limits.UNPACKED_BYTES.check(sum(file.size for file in self.files))

    def check(self) -> list[Finding]:
        findings = [*self._walk.findings, *check_paths(file.path for file in self.files), *self.tree.check_links()]
        findings += [
            warning("path-not-portable", "Windows cannot unpack a file of this name", path=path, hint="rename it")
            for path in self.by_path
            if _is_bad_on_windows(path)
        ]
        findings += self._lfs_pointers()
        private = [path for path, rule in self.left_out.items() if rule.reason not in (None, *FINAL_REASONS)]
        if private:
            more = f" and {len(private) - _MOST_NAMED} more" if len(private) > _MOST_NAMED else ""
            message = f"left out by default: {', '.join(private[:_MOST_NAMED])}{more}"
            findings.append(info("left-out", message, hint="`agentpack files --why PATH` gives the reason"))
        return findings

    def check_tracked(self, *, is_required: bool) -> list[Finding]:
        """Nobody has reviewed a file that git does not track, and it is often someone's data."""
        paths = sorted(self._walk.untracked)
        if not paths:
            return []
        more = f" and {len(paths) - _MOST_UNTRACKED:,} more" if len(paths) > _MOST_UNTRACKED else ""
        named = ", ".join(paths[:_MOST_UNTRACKED]) + more
        hint = f"`git add` them, or list them in .gitignore or {OWN_IGNORE_FILE}"
        if is_required:
            message = f"files that git does not track would ship: {named}"
            return [error("untracked", message, hint=f"{hint}; --allow-dirty ships them as they are")]
        return [info("untracked", f"files that git does not track ship: {named}", hint=hint)]

    def check_agent_ships(self, *, has_components: bool) -> Iterator[Finding]:
        """Many repositories keep their agent's own files out of git."""
        for path, rule in self.left_out.items():
            if path in _AGENT_FILES and rule.source not in (None, OWN_IGNORE_FILE):
                severity = info if has_components else warning
                hint = f'if it should, add "!{path}" to {OWN_IGNORE_FILE}'
                yield severity("agent-ignored", f"this would not ship: {rule}", path=path, hint=hint)

    def hiding(self, path: str) -> tuple[str, IgnoreRule] | None:
        """The path itself, or the folder or link above it, that is left out, and the rule for that."""
        for candidate in (path, *(f"{folder}/" for folder in (path, *parents(path))), *parents(path)):
            if candidate in self.left_out:
                return candidate, self.left_out[candidate]
        if self.tree.resolve(path) is None:
            # Nothing in this folder ships, so any rule inside it is a reason.
            for hidden, rule in self.left_out.items():
                if hidden.startswith(f"{path}/"):
                    return hidden, rule
        return None

    def bringing_back(self, path: str) -> str:
        """Why a path that ships does so."""
        if path in self.by_path and self.by_path[path].content is not None:
            return "agentpack derives it"
        for candidate in (path, *parents(path)):
            if candidate in self._walk.brought_back:
                return str(self._walk.brought_back[candidate] or "git tracks it, although a rule ignores it")
        return "no rule hides it"

    def check_named(self, named_paths: Iterable[NamedPath]) -> Iterator[Finding]:
        for named in named_paths:
            if self.tree.resolve(named.path) is not None:
                continue
            subject, place = f'{named.role} "{named.path}"', (named.source, named.line)
            if ignored := self.ignored(subject, named.path, *place):
                yield ignored
            else:
                state = "holds no file" if os.path.isdir(self.root / named.path) else "does not exist"
                hint = "create it, or correct the path: it is relative to the manifest, and case matters"
                severity = warning if named.may_be_missing else error
                yield severity("path-missing", f"{subject} {state}", path=place[0], line=place[1], hint=hint)

    def ignored(self, subject: str, path: str, source: str, line: int | None = None) -> Finding | None:
        """An error if `path` is on disk but a rule hides it."""
        hiding = self.hiding(path)
        if hiding is None or not os.path.lexists(self.root / path):
            return None
        hidden, rule = hiding
        hint = "move it" if rule.reason in FINAL_REASONS else f'add "!{hidden}" to {OWN_IGNORE_FILE}'
        return error("path-ignored", f"{subject} would not ship: {rule}", path=source, line=line, hint=hint)

    def source(self) -> JsonObject | None:
        """A lone project with a manifest keeps the record that it has always had."""
        if self.stated_source is not None:
            return self.stated_source
        is_derived = any(file.content is not None for file in self.files)
        return describe_source(self._walk.checkout, self._matters, with_path=self._is_member or is_derived)

    def _lfs_pointers(self) -> Iterator[Finding]:
        checkout = self._walk.checkout
        if ".gitattributes" in self.by_path or (checkout and (checkout.top / ".gitattributes").exists()):
            for file in self.files:
                if 120 < file.size < 160 and file.read().startswith(_LFS_POINTER):
                    message = "this is a Git LFS pointer, not the file itself"
                    yield warning("lfs-pointer", message, path=file.path, hint="run `git lfs pull`")

    def _matters(self, path: str) -> bool:
        if self.tree.resolve(path) is not None or path in self.by_path:
            return True
        if self._only and not f"{path}/".startswith(self._only):
            return False
        # A deleted file is dirt too, unless it would not have shipped.
        if os.path.lexists(self.root / path):
            return False
        return default_rule(path, path.rpartition("/")[2], str(self.root / path), False) is None


def _read_head(files: _ByPath, path: str) -> bytes:
    file = files[path]
    if isinstance(file, ConvertedFile):
        return next(file.chunks())
    return read_head(Path(file.disk_path)) if file.content is None else file.content


def _read(files: _ByPath, digests_read: dict[str, str], path: str) -> bytes:
    file = files[path]
    limits.DOCUMENT_BYTES.check(file.size, path)
    content = file.read()
    digests_read[path] = digest_of(content)
    return content


def path_in_project(selection: Selection, given: str) -> str:
    """A path as a user typed it: relative to the project, or else to where the user stands."""
    relative = given
    if os.path.isabs(given) or not os.path.lexists(selection.root / given):
        relative = relative_if_possible(given, selection.root)
    if os.path.isabs(relative) or relative.startswith(os.pardir + os.sep):
        # One of the two may be spelled through a link, as /tmp is on macOS.
        folder, name = os.path.split(os.path.abspath(given))
        relative = relative_if_possible(os.path.join(os.path.realpath(folder), name), selection.root.resolve())
    return normalise(from_disk(os.path.normpath(relative)).replace(os.sep, "/"))
