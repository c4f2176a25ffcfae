"""Application versions: their grammar, their order, and their spelling as a registry tag."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import total_ordering

# Wider than Semantic Versioning, and it must stay so: a tag that parses has to name its release's version.
_VERSION = re.compile(
    r"""v?(?:
        (?P<numbers>[0-9]{1,30}(?:\.[0-9]{1,30})+) [-.]?(?P<prerelease>[0-9A-Za-z.-]*) (?:[+_].*)?
        | (?P<number>[0-9]{1,30})
    )""",
    re.VERBOSE,
)
# As long as git's short commit hashes, of which about one in thirty has no letter.
_LONG_NUMBER = re.compile(r"[0-9]{7,}")


@total_ordering
@dataclass(frozen=True)
class Version:
    """Ordered by the rules of Semantic Versioning, for any count of numbers. Build metadata plays no part."""

    # At least three, and no zero at the end beyond those, so that `1.2` equals `1.2.0.0`.
    numbers: tuple[int, ...]
    # Numeric identifiers have no leading zeros.
    prerelease: tuple[str, ...] = ()

    @staticmethod
    def parse(text: str) -> "Version | None":
        """Reads a version or its tag. `None` for a name such as `nightly`."""
        found = _VERSION.fullmatch(text)
        if found is None:
            return None
        dotted = found["numbers"] or found["number"]
        return Version.of(map(int, dotted.split(".")), found["prerelease"])

    @staticmethod
    def of(numbers: Iterable[int], prerelease: str | None = None) -> "Version":
        padded = [*numbers, 0, 0, 0]
        while len(padded) > 3 and padded[-1] == 0:
            padded.pop()
        identifiers = prerelease.split(".") if prerelease else []
        return Version(tuple(padded), tuple(map(_without_leading_zeros, identifiers)))

    def __lt__(self, other: "Version") -> bool:
        if self.numbers != other.numbers:
            return self.numbers < other.numbers
        if not self.prerelease or not other.prerelease:
            return len(self.prerelease) > len(other.prerelease)
        return list(map(_identifier_order, self.prerelease)) < list(map(_identifier_order, other.prerelease))


def _without_leading_zeros(identifier: str) -> str:
    if not identifier.isdigit():
        return identifier
    return identifier.lstrip("0") or "0"


def _identifier_order(identifier: str) -> tuple[int, int, str]:
    """Numbers come before words. They are compared as text, because `int` refuses a very long one."""
    if identifier.isdigit():
        return 0, len(identifier), identifier
    return 1, 0, identifier


def is_older(version: str, than: str) -> bool | None:
    """`None` if either is no version, so that they have no order."""
    first, second = Version.parse(version), Version.parse(than)
    if first is None or second is None:
        return None
    return first < second


def is_revision(version: str, of: str) -> bool:
    """Whether it is `of` with one more number, as a mirror writes it: `1.2.0.1`, or `2.0.0-rc.1.1`."""
    revision, base = Version.parse(version), Version.parse(of)
    if revision is None or base is None:
        return False
    if base.prerelease:
        is_longer = (revision.numbers, revision.prerelease[:-1]) == (base.numbers, base.prerelease)
        return is_longer and revision.prerelease[-1].isdigit()
    return not revision.prerelease and revision.numbers[:-1] == base.numbers


def is_version(text: str) -> bool:
    return Version.parse(text) is not None


def is_long_number(tag: str) -> bool:
    """Such a tag may be a commit, a CI run or a version. Only the release under it can tell."""
    return _LONG_NUMBER.fullmatch(tag) is not None


def is_version_tag(tag: str) -> bool:
    """Whether the tag is a version, whichever release lies under it."""
    return is_version(tag) and not is_long_number(tag)


def in_order(tags: Iterable[str]) -> list[str]:
    """Versions from old to new, then the other tags by name."""
    versions, names = [], []
    for tag in tags:
        version = Version.parse(tag)
        if version is None or is_long_number(tag):
            names.append(tag)
        else:
            versions.append((version, tag))
    return [tag for _, tag in sorted(versions)] + sorted(names)


def tag_for(version: str) -> str:
    return version.replace("+", "_")


def version_in(tag: str) -> str:
    return tag.removeprefix("v").replace("_", "+")


def tag_names(tag: str, version: str) -> bool:
    return tag.removeprefix("v") == tag_for(version).removeprefix("v")


def tag_misnames(tag: str, version: str) -> bool:
    """Whether `tag` is a version, but not this one. A long number is a version for a release that is numbered so."""
    if is_long_number(tag) and not is_long_number(version.removeprefix("v")):
        return False
    return is_version(tag) and not tag_names(tag, version)
