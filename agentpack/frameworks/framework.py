"""What a module in `tools/` says about its agent tool."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal, NamedTuple

from agentpack.core.findings import Finding
from agentpack.frameworks.layout import Layout
from agentpack.frameworks.locations import Loading
from agentpack.frameworks.native import NativeFiles
from agentpack.frameworks.parts import Part
from agentpack.frameworks.placement import Placement
from agentpack.frameworks.placers.draft import Draft
from agentpack.frameworks.readers import Reader
from agentpack.frameworks.surroundings import Surroundings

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
    # The kind of part that each file is, for commands and rules. Grants tell the other kinds.
    kind: type[Part] | None = None


class Reach(NamedTuple):
    """A tool's paths at one scope. A receipt may own nothing else, so an entry stays once it has been released."""

    # Paths that show that the tool is in use.
    signs: tuple[str, ...]
    link_folders: tuple[str, ...]
    # File -> the top-level keys under which an entry may lie. A Markdown file has none.
    settings: Mapping[str, tuple[str, ...]]


class Relocation(NamedTuple):
    """A variable that makes a tool look for the user's settings somewhere else."""

    variable: str
    # Usual path from the home folder -> its path from the folder that the variable names.
    paths: Mapping[str, str]


class Placer(NamedTuple):
    project: Reach
    user: Reach
    # It gets all of the tool's packages at once, since one file may have to list them all.
    place: Callable[[Sequence[Draft]], None]
    # Where two move the same path, the later one wins.
    moved_by: tuple[Relocation, ...] = ()
    # The user's own files that list servers, each with its key.
    user_servers: tuple[tuple[str, str], ...] = ()
    # Whatever else will hide a placement, or keep it from loading.
    warnings: Callable[[Placement, Surroundings], Iterable[Finding]] = lambda placement, around: ()
    # It also reads other tools' folders, so it comes after them and takes only what it does not find there.
    reads_others: bool = False

    def at(self, *, is_user: bool) -> Reach:
        return self.user if is_user else self.project


@dataclass(frozen=True)
class Framework:
    name: str
    markers: tuple[Marker, ...]
    # Component type -> globs.
    components: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # The config files that the inventory takes models, servers and further components from.
    configs: tuple[str, ...] = ()
    # Where its grants are.
    places: tuple[Place, ...] = ()
    # Why they stay out of a release -> patterns, as in an ignore file.
    private: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    layout: Layout = field(default_factory=Layout)
    # How packages are installed into this tool. `None` for one that is only read.
    placer: Placer | None = None
    # Where that tool loads from.
    loading: Loading | None = None
    # Where markers are equally strong and cover as many files, the lower rank wins. Equal ones go by name.
    rank: int = 50
    # The same for the order in which tools are listed, and in which their files count when a package has several.
    precedence: int = 50
