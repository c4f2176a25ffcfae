"""Application versions: their order, their ranges, and their spelling as a registry tag."""

import re
from collections.abc import Iterable

_VERSION = re.compile(r"v?([0-9]{1,30}(?:\.[0-9]{1,30})+)[-.]?([0-9A-Za-z.-]*)(?:[+_].*)?|v?([0-9]{1,30})")

Rank = tuple[tuple[int, ...], bool, tuple[tuple[bool, int, str], ...]]


def rank(version: str) -> Rank | None:
    """A sort key by the rules of Semantic Versioning, for any count of numbers. `None` if it is no version."""
    found = _VERSION.fullmatch(version)
    if found is None:
        return None
    numbers = [int(number) for number in (found[1] or found[3]).split(".")]
    while numbers and numbers[-1] == 0:
        numbers.pop()
    prerelease = found[2].split(".") if found[2] else []
    parts = tuple((False, int(part), "") if part.isdigit() else (True, 0, part) for part in prerelease)
    return tuple(numbers), not prerelease, parts


def tag_for(version: str) -> str:
    return version.replace("+", "_")


def version_in(tag: str) -> str:
    return tag.removeprefix("v").replace("_", "+")


def tag_names(tag: str, version: str) -> bool:
    return tag.removeprefix("v") == tag_for(version).removeprefix("v")


def tag_misnames(tag: str, version: str) -> bool:
    """Whether `tag` is a version, but not this one."""
    return rank(tag) is not None and not tag_names(tag, version)


def in_order(tags: Iterable[str]) -> list[str]:
    """Versions from old to new, then the other tags by name."""
    return sorted(tags, key=lambda tag: (rank(tag) is None, rank(tag) or (), tag))


def satisfies(version: str, wanted: str | None) -> bool:
    """Whether `version` is `wanted` itself or in that npm-style range. No range means any release."""
    import semantic_version

    if wanted is not None and tag_for(version) == tag_for(wanted):
        return True
    if rank(version) is None:
        return False
    spelling = re.sub(r"([<>=^~]+)\s+", r"\1", " ".join((wanted or "*").replace(",", " ").split()))
    try:
        parsed = semantic_version.Version.coerce(version_in(version))
        return parsed in semantic_version.NpmSpec(spelling)
    except ValueError:
        return False


def newest(tags: Iterable[str], wanted: str | None = None) -> str | None:
    matching = in_order(tag for tag in tags if satisfies(tag, wanted))
    return matching[-1] if matching else None
