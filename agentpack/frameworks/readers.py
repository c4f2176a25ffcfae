"""Reads one file by a table of its members. Whatever no handler takes is unknown, so nothing is ever skipped."""

import posixpath
import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from agentpack.core.jsondata import JsonObject, Pointer, as_object, dig, dotted, leaves, texts_in
from agentpack.core.paths import normalise
from agentpack.frameworks.effects import Effect, Judge
from agentpack.frameworks.endpoints import endpoint_of, endpoints_in, secrets_in
from agentpack.frameworks.grants import ANY_GRANT, Grant, GrantType, Load, Unknown
from agentpack.frameworks.mentions import Mentions, folders_above, names_own_root, words_in
from agentpack.frameworks.native import NativeFiles, Unreadable, as_tools_read
from agentpack.frameworks.parts import GENERIC, Part

_OWN_ROOT = re.compile(r"^\$\{(?:\w*PLUGIN_ROOT|extensionPath)\}")
# A relative path that every tool reads the same way.
_PLAIN_PATH = re.compile(r"(?![/~])[^$%{}*?:\\\0]{0,1024}")
# Without shell syntax, which splitting would hide.
_PLAIN_COMMAND = re.compile(r"[^;|&<>()`#\n\\]{1,4096}")
_LOOKALIKE_KEYS: dict[GrantType, re.Pattern[str]] = {
    "mcp-server": re.compile(r"(?i)(?:mcp|(?:mcp|context)[_-]?servers?)$"),
    "hook": re.compile(r"(?i)(?<!web)hooks?$"),
}
_STARTS_OR_CONNECTS = re.compile(r"(?i)(?:command|cmd|bash|powershell|script|exec|ur[li]|endpoint)s?$")
_LONGEST_ENDING = 24


class Visit(NamedTuple):
    """A file to read, as a place or a pointer names it."""

    path: str
    root: str
    reader: "Reader"
    # The kind of part that the whole file is, if its grants do not tell.
    kind: type[Part] | None = None


@dataclass(eq=False)
class Reading:
    """What was found in the file at `path`. Its pointers and commands are relative to `root`."""

    files: NativeFiles
    mentions: Mentions
    path: str
    root: str
    # The framework whose place the file lies in, or whose file points to it.
    tool: str = GENERIC
    # The parsed file, or a prompt's frontmatter.
    members: JsonObject = field(default_factory=dict)
    grants: list[Grant] = field(default_factory=list)
    unknowns: list[Unknown] = field(default_factory=list)
    loads: list[Load] = field(default_factory=list)
    followed: list[Visit] = field(default_factory=list)
    # Folders that it declares to be plugins.
    plugins: list[str] = field(default_factory=list)
    is_prompt: bool = False
    # Set by a reader that finds that this is not its kind of file after all.
    is_declined: bool = False
    lines: Callable[..., int | None] = lambda *_: None

    def top(self, value: Any = None) -> "Member":
        return Member(self, self.root, (), (), value)

    def text(self, could_grant: frozenset[GrantType] = ANY_GRANT) -> str | None:
        """`None`, and the file is unknown, if it cannot be read."""
        try:
            content = self.files.read(self.path)
        except Unreadable as failure:
            self.top().unreadable(f"it cannot be read: {failure}", could_grant)
            return None
        return as_tools_read(self.path, content)

    def document(self, could_grant: frozenset[GrantType] = ANY_GRANT) -> "Member | None":
        """The parsed JSON, YAML or TOML. `None`, and the file is unknown, if there is any doubt about it."""
        document = self.files.document(self.path)
        if document.findings:
            self.top().unreadable(f"it cannot be read: {document.findings[0].message}", could_grant)
            return None
        self.lines = document.line
        self.members = as_object(document.data)
        return self.top({} if document.data is None else document.data)


class Member(NamedTuple):
    """One value in a file, and the ways to say what it is."""

    reading: Reading
    root: str
    pointer: Pointer
    # As `pointer`, but with a list's items by their names, so that it stays the same when others are added.
    label: Pointer
    value: Any

    @property
    def name(self) -> str:
        return dotted(self.label)

    @property
    def key(self) -> str:
        return str(self.label[-1]) if self.label else ""

    def child(self, key: str) -> "Member":
        return self._replace(pointer=(*self.pointer, key), label=(*self.label, key), value=self.value.get(key))

    def children(self) -> Iterator["Member"]:
        """The members of an object, or the items of a list."""
        if isinstance(self.value, dict):
            yield from map(self.child, self.value)
            return
        names = [dig(item, "name") for item in self.value]
        counts = Counter(name for name in names if isinstance(name, str))
        for index, (name, item) in enumerate(zip(names, self.value, strict=True)):
            key = name if isinstance(name, str) and counts[name] == 1 else index
            yield self._replace(pointer=(*self.pointer, index), label=(*self.label, key), value=item)

    def unknown(
        self,
        reason: str = "agentpack does not know what this does",
        *,
        is_loaded: bool = True,
        is_safe_to_remove: bool = False,
    ) -> None:
        could_grant: frozenset[GrantType] = frozenset()
        if is_loaded and not is_safe_to_remove:
            could_grant = _resembled_grants(self.key, self.value)
        unknown = Unknown(self.reading.path, self.label, self.value, reason, is_loaded, could_grant, is_safe_to_remove)
        self.reading.unknowns.append(unknown)

    def unreadable(
        self, reason: str, could_grant: Iterable[GrantType] = ANY_GRANT, *, is_safe_to_remove: bool = False
    ) -> None:
        """Unknown, and it may hide grants of these types from a ceiling."""
        unknown = Unknown(
            self.reading.path, self.label, self.value, reason, True, frozenset(could_grant), is_safe_to_remove
        )
        self.reading.unknowns.append(unknown)

    def grant(
        self,
        grant_type: GrantType,
        name: str,
        definition: JsonObject,
        *,
        judges: Mapping[str, Judge] | None = None,
        removal: Effect = "narrowed",
        commands: Sequence[Sequence[str]] = (),
        urls: Sequence[str] = (),
        hosts: Sequence[str] = (),
        starts: object = None,
        runs: Sequence[str] = (),
        is_restriction: bool = False,
    ) -> None:
        """Files and URLs that `commands` or any text in `starts` name are added to `runs` and `hosts`."""
        reading = self.reading
        texts = [word for words in commands for word in words]
        texts += [value for _, value in leaves(starts) if isinstance(value, str)]
        words = {word for text in texts for word in words_in(text)}
        folders = list(dict.fromkeys([self.root, *folders_above(reading.path)]))
        below = reading.mentions.prefixes(words, folders)
        if grant_type != "inline-shell" and names_own_root(words):
            below.add(self.root.casefold())
        # A command may first change into a folder that it names.
        folders += [prefix for prefix in below if prefix.endswith("/")][:16]
        grant = Grant(
            grant_type,
            name,
            reading.path,
            definition,
            line=reading.lines(*self.pointer),
            pointer=self.pointer,
            judges=judges or {},
            removal=removal,
            runs=tuple(sorted({*runs, *reading.mentions.files(words, folders)})),
            runs_below=tuple(sorted(below)),
            hosts=tuple(sorted({*hosts, *map(endpoint_of, urls), *endpoints_in(texts)})),
            secrets=tuple(secrets_in(definition)),
            urls=tuple(urls),
            commands=tuple(map(tuple, commands)),
            is_restriction=is_restriction,
            is_local=reading.is_prompt,
        )
        reading.grants.append(grant)

    def locate(self, could_grant: Iterable[GrantType] = ANY_GRANT) -> str | None:
        """The file, or the folder with a "/" at its end, that this value points to. Unknown if there is none."""
        text = _OWN_ROOT.sub(".", self.value) if isinstance(self.value, str) else "/"
        path = normalise(posixpath.normpath(f"{self.root}./{text}"))
        if not _PLAIN_PATH.fullmatch(text) or f"{path}/".startswith("../"):
            self.unreadable("it does not point to a plain path inside the release", could_grant)
            return None
        tree = self.reading.files.tree
        if tree.is_file(path):
            return path
        if tree.is_folder(path):
            return f"{path}/" if path else ""
        # Where case is ignored, it may lead somewhere after all.
        words = [text.casefold(), f"{text.casefold()}/"]
        mentions = self.reading.mentions
        is_there = mentions.files(words, [self.root]) or mentions.prefixes(words, [self.root])
        if is_there:
            self.unreadable("it points to a name that the release spells in another case", could_grant)
        else:
            self.unknown("it points to something that the release does not hold", is_safe_to_remove=True)
        return None

    def load(self, target: str, name: str = "") -> None:
        self.reading.loads.append(Load(self.reading.path, target, name))

    def plugin(self, root: str, name: str = "") -> None:
        """Declare that a tool loads the folder `root` as a plugin."""
        self.reading.plugins.append(root)
        self.load(root, name)


Handler = Callable[[Member], None]
Reader = Callable[[Reading], None]


@dataclass(frozen=True, eq=False)
class Shape:
    """An object's known members, and a handler for each. It is a handler itself, so shapes nest."""

    members: Mapping[str, Handler]
    otherwise: Handler = Member.unknown

    def __call__(self, member: Member) -> None:
        if not isinstance(member.value, dict):
            member.unknown("it is not an object")
            return
        for child in member.children():
            self.members.get(child.key, self.otherwise)(child)

    def plus(self, members: Mapping[str, Handler]) -> "Shape":
        return Shape({**self.members, **members}, self.otherwise)


def config(handler: Handler, could_grant: frozenset[GrantType] = ANY_GRANT) -> Reader:
    """A reader for a JSON, YAML or TOML file."""

    def read(reading: Reading) -> None:
        top = reading.document(could_grant)
        if top is not None:
            handler(top)

    return read


def command_line(command: object, arguments: object = None) -> list[str]:
    """The words of a command that is given as text or as a list."""
    words = texts_in(command)
    if isinstance(command, str) and arguments is None and _PLAIN_COMMAND.fullmatch(command):
        with suppress(ValueError):
            words = shlex.split(command)
    return [*words, *(str(value) for _, value in leaves(arguments) if value is not None)]


def _resembled_grants(key: str, value: object) -> frozenset[GrantType]:
    """What an unknown member looks as if it held.

    A key at any depth counts if a command, an address or a further config file stands below it.
    """
    found: set[GrantType] = set()
    for pointer, leaf in leaves({key: value}):
        keys = [step[-_LONGEST_ENDING:] for step in pointer if isinstance(step, str)]
        is_config_file = isinstance(leaf, str) and leaf.endswith(".json")
        if is_config_file or any(map(_STARTS_OR_CONNECTS.search, keys)):
            found.update(
                grant_type for grant_type, pattern in _LOOKALIKE_KEYS.items() if any(map(pattern.search, keys))
            )
    return frozenset(found)
