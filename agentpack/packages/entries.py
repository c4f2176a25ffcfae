"""An entry of a settings file: where it lies, and how it is recognised."""

from collections.abc import Iterable
from typing import NamedTuple

from agentpack.core.errors import CheckFailed
from agentpack.frameworks.placement import Placement, Setting
from agentpack.packages.editing.editor import as_block, digest_of_value, is_item, item_name

# By the parent of our entries: the members that a tool saves inside one, such as the user's approvals in Codex.
_SAVED_BY_TOOLS: dict[tuple[str, ...], set[str]] = {("mcp_servers",): {"tools"}}
FORMAT_VERSION = ("version",)


class Key(NamedTuple):
    """Where an entry lies in a settings file."""

    file: str
    parts: tuple[str, ...]

    @property
    def parents(self) -> list["Key"]:
        return [Key(self.file, self.parts[:depth]) for depth in range(1, len(self.parts))]


class Claim(NamedTuple):
    """An entry that a package owns. The value is left out, as it may hold a secret."""

    key: Key
    digest: str


def key_of(setting: Setting) -> Key:
    if setting.is_item:
        return Key(setting.file, (*setting.key, item_name(setting.value)))
    if is_item(setting.key):
        message = "an entry cannot have a digest in brackets for its name"
        raise CheckFailed.of("path-unsafe", message, path=setting.file, hint="tell the package's publisher")
    return Key(setting.file, setting.key)


def value_of(setting: Setting) -> object:
    """As it reads back from its file."""
    return as_block(str(setting.value)) if setting.file.endswith(".md") else setting.value


def claims_of(placements: Iterable[Placement]) -> tuple[Claim, ...]:
    settings = (setting for placement in placements for setting in placement.settings)
    claims = {Claim(key_of(setting), digest_of_entry(setting.key, value_of(setting))) for setting in settings}
    return tuple(sorted(claim for claim in claims if not is_format_version(claim.key)))


def is_format_version(key: Key) -> bool:
    """It says which format its file has. Everybody's entries need it, so it is no package's own."""
    return key.parts == FORMAT_VERSION and key.file.endswith(".json")


def digest_of_entry(parts: tuple[str, ...], value: object) -> str:
    """What a tool saved inside the entry is the user's, and is no edit."""
    saved = _SAVED_BY_TOOLS.get(parts[:-1], ())
    if saved and isinstance(value, dict):
        value = {name: member for name, member in value.items() if name not in saved}
    return digest_of_value(value)
