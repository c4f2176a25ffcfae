"""A repository's version tags: its own, and those that it makes for each plugin."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from agentpack.builder.pins import without_name
from agentpack.core.errors import UsageError
from agentpack.core.paths import is_safe_version
from agentpack.core.ranges import InvalidRange, resolve_tag
from agentpack.core.versions import Version, in_order, is_long_number, is_version


class VersionTag(NamedTuple):
    name: str
    version: str

    @property
    def default_range(self) -> str:
        version = Version.parse(self.version)
        assert version is not None
        return "^" + ".".join(map(str, version.numbers[:3]))


def version_tags(tags: Sequence[str], names: Iterable[str]) -> list[VersionTag]:
    """Oldest first. If a package has tags under one of its `names`, the repository's own are about something else."""
    for name in filter(None, names):
        if own := _ordered({without_name(tag, name): tag for tag in tags if without_name(tag, name) != tag}):
            return own
    return _ordered({tag: tag for tag in tags if not is_long_number(tag)})


def newest_in(tags: Sequence[VersionTag], wanted: str | None) -> VersionTag | None:
    by_version = {tag.version: tag for tag in tags}
    try:
        found = resolve_tag(by_version, wanted)
    except InvalidRange:
        hint = 'write a range such as "^1.2", or name a branch, tag or commit with --ref'
        raise UsageError.of("usage", f'"{wanted}" is not a version range', hint=hint) from None
    return None if found is None else by_version[found]


def _ordered(by_version: dict[str, str]) -> list[VersionTag]:
    versions = [text for text in by_version if is_version(text) and is_safe_version(text)]
    return [VersionTag(by_version[text], text.removeprefix("v")) for text in in_order(versions)]
