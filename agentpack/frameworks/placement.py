"""What an agent tool needs, so that it loads a package from the store. Every path starts at the scope's root."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from agentpack.frameworks.grants import Granted
from agentpack.frameworks.native import NativeFiles
from agentpack.manifests.model import Manifest

PartKind = Literal["skill", "server", "subagent", "command", "hook", "rule", "other"]


class Offer(NamedTuple):
    """A verified package."""

    name: str
    # Where it lies in the store.
    folder: str
    files: NativeFiles
    manifest: Manifest
    # Only these skills, and nothing else of the package.
    skills: tuple[str, ...] | None = None
    # For a release's own plugin: only the components with these names.
    activate: tuple[str, ...] | None = None
    # What `files` grant, if the gate has worked that out already.
    granted: Granted | None = None
    # A version 1 lock pins it, so it gets only the placements of that version: nothing is converted but servers.
    has_v1_lock: bool = False


class Site(NamedTuple):
    """Where packages are placed."""

    # The home folder's absolute path at user scope. `None` in a project, whose files hold no absolute path.
    home: str | None
    exists: Callable[[str], bool]
    # At user scope, the values of the variables that move a tool's folder, such as CODEX_HOME.
    moved: Mapping[str, str] = {}


class Link(NamedTuple):
    path: str
    # A file or a folder in the store.
    target: str
    # A real copy, for a tool that refuses links.
    is_copy: bool = False


class Generated(NamedTuple):
    """A small file that agentpack writes into the store, beside the packages."""

    path: str
    content: bytes
    is_executable: bool = False


class Setting(NamedTuple):
    """One entry in a file that other people also edit.

    In a Markdown file, `key` is the package's name alone, and `value` is the text of its marked block.
    """

    file: str
    key: tuple[str, ...]
    # As JSON holds it.
    value: object
    # `key` names a list that other people also use, and `value` is one item of it.
    is_item: bool = False


class PartOutcome(NamedTuple):
    """What became of one part of a package in one tool."""

    kind: PartKind
    name: str
    is_placed: bool
    # Why it is left out.
    reason: str = ""


class Placement(NamedTuple):
    """One package in one tool. Placements may ask for the very same link, file or setting, and then share it."""

    package: str
    tool: str
    links: tuple[Link, ...] = ()
    generated: tuple[Generated, ...] = ()
    settings: tuple[Setting, ...] = ()
    # The files and folders of the release that all this gives the tool. An empty path is the whole release.
    sources: tuple[str, ...] = ()
    # The rest is for people, such as "14 skills", and "2 hooks: Codex has no place for them".
    placed: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    # The environment variables that the user has to set.
    secrets: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    parts: tuple[PartOutcome, ...] = ()
    # What parts that were placed have lost. `left_out` has these too.
    omissions: tuple[str, ...] = ()
