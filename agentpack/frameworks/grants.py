"""What a release may do, as its files say it. Reports, diffs and ceilings all read these types."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, TypeVar, get_args

from agentpack.core.jsondata import JsonObject, Pointer, dotted
from agentpack.core.secrets.redaction import redact, without_login
from agentpack.core.text import shortened
from agentpack.frameworks.effects import Effect, Judge
from agentpack.frameworks.masking import in_words, masked, masked_command
from agentpack.frameworks.parts import Part

GrantType = Literal[
    "hook",
    "mcp-server",
    "lsp-server",
    "monitor",
    "connector",
    "inline-shell",
    "permission",
    "subagent",
    "plugin-code",
    "package",
    "request",
]
GRANT_TYPES: tuple[GrantType, ...] = get_args(GrantType)
ANY_GRANT = frozenset(GRANT_TYPES)
# Stands for a host that a variable decides, or that an odd URL hides.
UNKNOWN_HOST = "?"

_LONGEST_SUMMARY = 400
_Kind = TypeVar("_Kind", bound=Part)


class Grant(NamedTuple):
    """One thing that a release may do. Two are versions of each other if type, name and source agree."""

    type: GrantType
    name: str
    source: str
    # Without descriptive members. It may hold secrets, so show it through `masked`.
    definition: JsonObject
    line: int | None = None
    # Where it stands in its file. Empty if it belongs to the file as a whole.
    pointer: Pointer = ()
    # How a change of each member is judged. Any other member's change is widened.
    judges: Mapping[str, Judge] = MappingProxyType({})
    # The effect of taking it away. A permission has none: its judge compares it with no value.
    removal: Effect = "narrowed"
    # The release's files that it starts, and the starts of further paths, such as a folder that it runs in.
    runs: tuple[str, ...] = ()
    runs_below: tuple[str, ...] = ()
    # `host:port`, or `host` for any port.
    hosts: tuple[str, ...] = ()
    # The names of variables.
    secrets: tuple[str, ...] = ()
    urls: tuple[str, ...] = ()
    commands: tuple[tuple[str, ...], ...] = ()
    # It only takes away, as a deny list does.
    is_restriction: bool = False
    # It governs its own file alone, as a skill's frontmatter does, so nothing is set free when that file goes.
    is_local: bool = False

    @property
    def summary(self) -> str:
        """What it runs, reaches or sets, on one line and without secrets."""
        targets = [" ".join(masked_command(words)) for words in self.commands]
        targets += [redact(without_login(url)) for url in self.urls]
        definition = masked(self.definition)
        if self.type == "permission":
            text = in_words(definition.get(self.name))
        elif targets and "matcher" in definition:
            text = f"{' and '.join(targets)} (for {in_words(definition['matcher'])})"
        else:
            text = " and ".join(targets) or in_words(definition)
        return shortened(text, _LONGEST_SUMMARY)


class Unknown(NamedTuple):
    """A member that no framework explains, or a file or pointer that cannot be read or followed."""

    source: str
    # Empty for the whole file.
    pointer: Pointer
    value: Any
    reason: str
    # Whether an agent tool loads this place.
    is_loaded: bool = True
    # What it may hide from a ceiling. Nothing, for a member that was read and looks like no server or hook.
    could_grant: frozenset[GrantType] = frozenset()
    # True for a doubt that ends when it goes, such as a pointer to nothing. Any other may have been a limit.
    is_safe_to_remove: bool = False

    @property
    def member(self) -> str:
        return dotted(self.pointer)


class Load(NamedTuple):
    """A manifest, a marketplace entry or a pointer makes a tool load `target`: a file, or a folder ending in "/"."""

    source: str
    target: str
    # A marketplace entry's name, by which a user has enabled the plugin.
    name: str = ""


class Granted(NamedTuple):
    grants: tuple[Grant, ...]
    unknowns: tuple[Unknown, ...]
    loads: tuple[Load, ...]
    # Every file that was read. Each of its members is a grant, unknown, or known to be descriptive.
    read_paths: frozenset[str]
    # Those of them that are prompts.
    prompts: frozenset[str]
    # The folders that a tool may take for a project or a plugin. Each is empty or ends in "/".
    roots: frozenset[str]
    # What the same pass over the files found of skills, servers, subagents, commands, hooks and rules.
    parts: tuple[Part, ...] = ()

    def parts_of(self, kind: type[_Kind]) -> list[_Kind]:
        return [part for part in self.parts if isinstance(part, kind)]
