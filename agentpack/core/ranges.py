"""Version ranges with npm's meaning, and the one place that picks a tag for a range.

Both ports of npm's `semver` fail tests/test_ranges_against_npm.py: `semantic_version` refuses `^v2.0` and `= 1`,
and `node-semver` admits pre-releases that npm does not, such as 2.0.0-rc for `^2.0.0-2 ^1.x`.
"""

import operator
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from agentpack.core.versions import Version, in_order, is_long_number, is_version, tag_for, tag_names

LATEST = "latest"
# Each one costs a request, and a repository can have a tag for every CI run.
_MOST_CONFIRMED_TAGS = 8

_NUMBER = r"(?:[0-9]{1,30}|[xX*])"
_IDENTIFIERS = r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
_TERM = re.compile(
    rf"""(?P<operator>[<>]=?|~>?|\^|) =?v?
    (?P<numbers>{_NUMBER}(?:\.{_NUMBER}){{0,2}})
    (?:-(?P<prerelease>{_IDENTIFIERS}))? (?:\+{_IDENTIFIERS})?""",
    re.VERBOSE,
)
_TAG_NAME = re.compile(r"[\w@][\w.+/@-]*")
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class InvalidRange(ValueError):
    """The text is neither a range nor the name of a tag."""


class _Bound(NamedTuple):
    operator: str
    version: Version

    def admits(self, version: Version) -> bool:
        return bool(_COMPARISONS[self.operator](version, self.version))


_NO_BOUND = _Bound(">=", Version.of([0]))
_NOTHING = _Bound("<", Version.of([0], "0"))


@dataclass(frozen=True)
class Range:
    # A version is in the range if it is within every bound of any one alternative.
    alternatives: tuple[tuple[_Bound, ...], ...]

    @staticmethod
    def parse(text: str) -> "Range":
        """npm's syntax, in which a comma may stand for a space. Raises `InvalidRange`."""
        alternatives = tuple(_bounds_of_alternative(part) for part in text.split("||"))
        if () in alternatives:
            return Range(((),))  # As in npm, `*` absorbs the other alternatives, with their pre-releases.
        return Range(alternatives)

    def __contains__(self, version: Version) -> bool:
        # A range has three numbers, so `2026.12.25.1` is in every range that `2026.12.25` is in.
        shortened = Version(version.numbers[:3], version.prerelease)
        return any(_is_within(shortened, bounds) for bounds in self.alternatives)


def parse_wanted(wanted: str | None) -> Range | None:
    """`None` if `wanted` names one tag: `nightly`, `2026.12.25.1`, or the build `1.0.0+b5`. Raises `InvalidRange`."""
    if wanted is None:
        return Range.parse("*")
    if is_long_number(wanted):
        return None
    exact = wanted.removeprefix("=")
    if "+" in exact and is_version(exact) and _TAG_NAME.fullmatch(exact):
        return None
    try:
        return Range.parse(wanted)
    except InvalidRange:
        if _TAG_NAME.fullmatch(wanted):
            return None
        raise


def satisfies(version: str, wanted: str | None) -> bool:
    """Whether a version or tag is `wanted` itself, or in that range. `None` wants any release."""
    return _is_named(version, wanted) or _is_in(version, parse_wanted(wanted))


def resolve_tag(
    tags: Iterable[str], wanted: str | None = None, confirm: Callable[[str], bool] = lambda _tag: False
) -> str | None:
    """The newest tag in the range, or else the tag of that name. `None` wants any release, or else `latest`.

    A number that may be a commit or a CI run counts as a version only if `confirm` says that it is one.
    """
    allowed = parse_wanted(wanted)
    ordered = in_order(tags)
    in_range = [(version, tag) for tag in ordered if (version := Version.parse(tag)) and allowed and version in allowed]
    has_dotted_versions = any("." in tag and is_version(tag) for tag in ordered)
    # Of two tags of one version, the one that is asked for by name wins. Otherwise the shorter is more likely an alias.
    named = (wanted or "").removeprefix("=")
    ranked = sorted(((version, tag == named, tag.count("."), tag) for version, tag in in_range), reverse=True)
    for passed_over, (*_, tag) in enumerate(ranked):
        is_doubtful = is_long_number(tag) or (has_dotted_versions and tag.isdigit())
        if not is_doubtful or (passed_over < _MOST_CONFIRMED_TAGS and confirm(tag)):
            return tag
    return next((tag for tag in reversed(ordered) if _is_named(tag, wanted or LATEST)), None)


def _is_named(tag: str, wanted: str | None) -> bool:
    if wanted is None:
        return False
    if is_version(tag):
        return tag_names(tag_for(tag), wanted.removeprefix("="))
    return tag_for(tag) == tag_for(wanted)


def _is_in(tag: str, allowed: Range | None) -> bool:
    version = Version.parse(tag)
    return version is not None and allowed is not None and version in allowed


def _is_within(version: Version, bounds: tuple[_Bound, ...]) -> bool:
    if not all(bound.admits(version) for bound in bounds):
        return False
    if not version.prerelease:
        return True
    # A pre-release counts only for someone who asked for a pre-release of those very numbers.
    return any(bound.version.prerelease and bound.version.numbers == version.numbers for bound in bounds)


def _bounds_of_alternative(text: str) -> tuple[_Bound, ...]:
    spaced = " ".join(text.replace(",", " ").split())
    terms = re.sub(r"([<>=^~]) ", r"\1", spaced).split()
    if len(terms) == 3 and terms[1] == "-":
        terms = [f">={terms[0]}", f"<={terms[2]}"]
    return tuple(bound for term in terms for bound in _bounds_of_term(term) if bound != _NO_BOUND)


def _bounds_of_term(term: str) -> list[_Bound]:
    found = _TERM.fullmatch(term)
    if found is None or (found["prerelease"] and found["numbers"].count(".") < 2):
        raise InvalidRange(term)
    sign = found["operator"]
    # The numbers before the first wildcard.
    given = [int(number) for number in re.split(r"[xX*]", found["numbers"])[0].split(".") if number]
    if not given:
        return [_NOTHING] if sign in ("<", ">") else []
    is_complete = len(given) == 3
    lowest = Version.of(given, found["prerelease"] if is_complete else None)
    if sign == "^":
        first_nonzero = next((place for place, number in enumerate(given) if number), len(given))
        return [_Bound(">=", lowest), _below(_next_after(given[: first_nonzero + 1]))]
    if sign in ("~", "~>"):
        return [_Bound(">=", lowest), _below(_next_after(given[:2]))]
    if is_complete and sign:
        return [_Bound(sign, lowest)]
    if is_complete:
        return [_Bound(">=", lowest), _Bound("<=", lowest)]
    bounds_of_partial = {
        "": [_Bound(">=", lowest), _below(_next_after(given))],
        ">=": [_Bound(">=", lowest)],
        ">": [_Bound(">=", Version.of(_next_after(given)))],
        "<": [_below(given)],
        "<=": [_below(_next_after(given))],
    }
    return bounds_of_partial[sign]


def _next_after(numbers: list[int]) -> list[int]:
    return [*numbers[:-1], numbers[-1] + 1]


def _below(numbers: list[int]) -> _Bound:
    """Below these numbers and all their pre-releases, of which `-0` is the first."""
    return _Bound("<", Version.of(numbers, "0"))
