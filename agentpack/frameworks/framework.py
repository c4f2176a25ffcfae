"""What a module in `tools/` says about its agent tool."""

from collections.abc import Callable, Mapping
from enum import IntEnum
from types import MappingProxyType
from typing import Literal, NamedTuple

from agentpack.frameworks.native import NativeFiles
from agentpack.frameworks.readers import Reader

# Why a tool's file stays out of a release.
SECRETS = "may hold secrets"
PERSONAL = "one person's settings or memory"
LOCAL_STATE = "local state"


class Strength(IntEnum):
    """How much a marker says. One root often carries the markers of several frameworks."""

    INSTRUCTION_FILE = 1
    DOT_FOLDER = 2
    CONTENT = 3
    MANIFEST = 4


class Marker(NamedTuple):
    strength: Strength
    # A glob, or a function from the files and the root to the paths that are evidence.
    finder: str | Callable[[NativeFiles, str], list[str]]


class Place(NamedTuple):
    """Files that a tool loads, and their reader. What stands before `glob` in a path is the reading's root.

    Case is ignored. Where places overlap, an exact file name wins, then the outermost place, then the longest glob.
    """

    glob: str
    reader: Reader
    # "anywhere" is in any folder; "root" in a project's or a plugin's own; "top" in the release's, spelt exactly so.
    where: Literal["anywhere", "root", "top"] = "anywhere"
    # Tried only for a file that no other place or pointer took. Its reader may decline it.
    is_fallback: bool = False


class Framework(NamedTuple):
    name: str
    markers: tuple[Marker, ...]
    # Component type -> globs.
    components: Mapping[str, tuple[str, ...]] = MappingProxyType({})
    # The config files that the inventory takes models, servers and further components from.
    configs: tuple[str, ...] = ()
    # Where its grants are.
    places: tuple[Place, ...] = ()
    # Why they stay out of a release -> patterns, as in an ignore file.
    private: Mapping[str, tuple[str, ...]] = MappingProxyType({})
    # The module in `placers/` that installs packages into this tool. It is named here, so that it loads only on use.
    placer: str | None = None
