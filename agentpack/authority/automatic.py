"""Follows grants into the code that they start, and into all that it reads. Best effort, which leans to too much."""

import re
from collections.abc import Iterable, Iterator, Sequence

from agentpack.authority.file_types import file_type, is_hook_place, is_loaded_place
from agentpack.authority.programs import interpreted_by_code, is_comment, looks_like_code
from agentpack.authority.release_files import ReleaseFiles
from agentpack.core.jsondata import leaves
from agentpack.frameworks.grants import Grant
from agentpack.frameworks.mentions import folders_above, prefixes_of, words_in

_PYTHON_IMPORT = re.compile(r"(?m)^[ \t]{0,80}(?:from|import) +\.*(\w+)")
# These build or start a whole project, from files that no command names.
_PROJECT_RUNNERS = frozenset(("uv", "poetry", "pdm", "hatch", "cargo", "go", "dotnet", "mvn", "gradle", "swift"))
_SELF_STARTING = ("hook", "mcp-server", "lsp-server", "monitor")


class Automatic:
    def __init__(self, side: ReleaseFiles, only: Sequence[Grant] | None = None) -> None:
        """With `only`, what just those grants start."""
        self._side = side
        self._packages = {grant.source for grant in side.granted.grants if grant.type == "package"}
        self._by_name: dict[tuple[str, str], dict[str, list[str]]] = {}
        self._names_taken_whole: set[tuple[str, str]] = set()
        self._paths: set[str] = set()
        # Folded starts of paths. Code below one runs automatically, and other files there may steer it.
        self._prefixes: set[str] = set()
        self._folders_read: set[str] = set()
        pending = list(self._started_by(side.granted.grants if only is None else only))
        if only is None:
            pending += [*self._started_by_place(), *self._named_by_unknowns()]
        while pending:
            path = pending.pop()
            if path not in self._paths and path in side.files:
                self._paths.add(path)
                pending += [side.files[path].real_path, *self._named_by_code(path)]

    def __contains__(self, path: str) -> bool:
        """A package manifest is followed, but it is compared as a grant."""
        return path in self._paths and path not in self._packages

    def may_steer(self, path: str) -> bool:
        """Whether it lies where code that runs automatically is started."""
        if not self._prefixes:
            return False
        # A skill's resources steer nothing that lies outside that skill.
        shortest = len(self._side.skill_of(path) or "")
        return any(len(prefix) >= shortest for prefix in self._prefixes.intersection(prefixes_of(path)))

    def _started_by(self, grants: Sequence[Grant]) -> Iterator[str]:
        side = self._side
        roots = {root.casefold() for root in side.granted.roots}
        for prefix in {prefix for grant in grants for prefix in grant.runs_below}:
            # A grant that names a folder names all its files. One that starts in its plugin's root names its code.
            self._prefixes.add(prefix)
            for path in side.mentions.starting_with(prefix):
                if looks_like_code(side, path) or not (prefix in roots or path in side.granted.read_paths):
                    yield path
        for grant in grants:
            yield from (path for path in grant.runs if path != grant.source or grant.type == "plugin-code")
            if grant.type in _SELF_STARTING:
                yield from self._code_below(self._folders_of_command(grant), grant.source)
            elif grant.type == "package" and grant.source.lower().endswith(".txt"):
                yield grant.source  # A list of requirements can include another.

    def _folders_of_command(self, grant: Grant) -> set[str]:
        """A bare word may be a package or a folder to work in, as in `python -m server` or `npm --prefix server`."""
        root = self._side.root_of(grant.source)
        words = {word for command in grant.commands for text in command for word in words_in(text)}
        names = {f"{word.partition('.')[0]}/" for word in words if "/" not in word}
        folders = self._side.mentions.prefixes(names, [root, f"{root}src/"])
        runs_a_script = "uv" in words and any(path.endswith(".py") for path in grant.runs)
        if words & _PROJECT_RUNNERS and not runs_a_script:
            folders.add(root.casefold())
        return folders

    def _started_by_place(self) -> Iterator[str]:
        side = self._side
        return (path for path in side.files if is_hook_place(side, path) and looks_like_code(side, path))

    def _named_by_unknowns(self) -> Iterator[str]:
        """A setting that agentpack does not know, of any tool, may be a command."""
        side = self._side
        for unknown in side.granted.unknowns:
            if unknown.is_loaded and unknown.source not in side.granted.prompts:
                text = "\n".join(str(value) for _, value in leaves(unknown.value))
                yield from self._obeyed(words_in(text), unknown.source)
        for path in side.files:
            is_near_a_top = "/." in path or path.startswith(".") or "/" not in path
            if not is_near_a_top or path in side.granted.read_paths:
                continue
            if file_type(side, path) in (None, "data") and is_loaded_place(side, path):
                yield from self._obeyed(words_in(side.text(path)), path)
                yield from interpreted_by_code(side, path)

    def _obeyed(self, words: Iterable[str], source: str) -> Iterator[str]:
        side = self._side
        for path in side.mentions.files((word for word in words if "." in word or "/" in word), folders_above(source)):
            if looks_like_code(side, path) or path.lower().endswith(".txt"):
                yield path

    def _named_by_code(self, path: str) -> Iterator[str]:
        side = self._side
        if not self._may_name_more(path):
            return
        text = side.text(path)
        words = words_in("\n".join(line for line in text.split("\n") if not is_comment(line)))
        folders = folders_above(path)
        yield from side.mentions.files(words, folders)
        yield from self._by_bare_name(words, side.root_of(path))
        yield from self._files_below(side.mentions.prefixes(words, folders), path)
        imported = {f"{name.casefold()}/" for name in _PYTHON_IMPORT.findall(text)} if path.endswith(".py") else ()
        yield from self._code_below(side.mentions.prefixes([*words, *imported], folders), path)

    def _may_name_more(self, path: str) -> bool:
        """A prompt or a manifest that code reads names files for a model or a tool, and not for that code."""
        side = self._side
        if path in self._packages or looks_like_code(side, path):
            return True
        is_text_or_media = file_type(side, path) in ("prose", "media") and not path.lower().endswith(".txt")
        return not is_text_or_media and path not in side.granted.read_paths

    def _by_bare_name(self, words: set[str], root: str) -> Iterator[str]:
        """A path that is put together from parts shows them apart, and often only its last one."""
        parts = {part for word in words for part in word.split("/")}
        for name in (part for part in parts if "." in part):
            by_folder = self._namesakes(root, name)
            folders = parts & by_folder.keys()
            if not folders and (root, name) not in self._names_taken_whole:
                self._names_taken_whole.add((root, name))
                folders = set(by_folder)
            # One at the top has no folder that could be spelt.
            yield from (path for folder in {*folders, "/"} for path in by_folder.get(folder, ()))

    def _namesakes(self, root: str, name: str) -> dict[str, list[str]]:
        """The files of this name below `root`, by the name of the folder that each lies in."""
        if (root, name) not in self._by_name:
            by_folder = self._by_name[root, name] = {}
            for path in self._side.mentions.named(name):
                if path.startswith(root):
                    by_folder.setdefault(f"/{path}".casefold().split("/")[-2] or "/", []).append(path)
        return self._by_name[root, name]

    def _files_below(self, prefixes: set[str], source: str) -> Iterator[str]:
        """Code that names a folder may read all of it. A package's manifest only lists the folders that it ships."""
        side = self._side
        if source in self._packages:
            return
        for prefix in prefixes - self._folders_read:
            self._folders_read.add(prefix)
            # Code that lists skills does not read their resources, and a `SKILL.md` is found by its name.
            own_skills = (None, side.skill_of(source))
            yield from (path for path in side.mentions.starting_with(prefix) if side.skill_of(path) in own_skills)

    def _code_below(self, prefixes: set[str], source: str) -> Iterator[str]:
        side = self._side
        for prefix in prefixes - self._prefixes:
            self._prefixes.add(prefix)
            for path in side.mentions.starting_with(prefix):
                # Code that lists skills does not run their scripts.
                is_other_skill = side.skill_of(path) not in (None, side.skill_of(source))
                if not is_other_skill and (path in self._packages or looks_like_code(side, path)):
                    yield path
