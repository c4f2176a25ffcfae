"""One grammar for versions, npm's ranges, and the tag that a range picks."""

import pytest

from agentpack.core.ranges import InvalidRange, resolve_tag, satisfies
from agentpack.core.versions import in_order, is_older, tag_misnames


def test_order():
    ordered = ["1", "1.2", "1.10.0-2", "1.10.0-alpha", "1.10.0-rc", "1.10.0-rc.2", "1.10.0-rc.10", "v1.10.0", "2"]
    ordered += ["2026.12.25", "2026.12.25.1", "edge", "latest"]
    assert in_order(ordered[::-1]) == ordered
    assert is_older("1.0.0-9", than="1.0.0-" + "1" * 5000) is True
    assert is_older("1.2", than="1.2.0.0+b") is is_older("1.2.0.0+b", than="1.2") is False
    assert is_older("nightly", than="1") is is_older("1", than="nightly") is None


@pytest.mark.parametrize("tag", ["2", "v2", "1.0", "1.0.0.0", "1.0.0rc1", "1.0.0_b5", "01.0.0", "1.0.x"])
def test_a_tag_that_looks_like_another_version_misnames(tag):
    assert tag_misnames(tag, "1.0.0")
    assert not any(tag_misnames(fitting, "1.0.0") for fitting in ("1.0.0", "v1.0.0", "latest"))


@pytest.mark.parametrize(
    ("wanted", "inside", "outside"),
    [
        ("<2", "1.9.9 1", "2.0.0-rc.1 2 1.5.0-rc.1"),
        ("<=1.2", "1.2.9", "1.3.0-rc.1 1.3.0"),
        (">1.2", "1.3.0", "1.2.9 1.3.0-rc.1"),
        ("^v1.2.3", "1.2.3 v1.9.0 1.2.3_b5", "1.2.2 2.0.0 2.0.0-0"),
        ("^0.2.3", "0.2.9", "0.3.0"),
        ("^0.0.3", "0.0.3", "0.0.4"),
        ("^0.0", "0.0.9", "0.1.0"),
        ("~1.4", "1.4 1.4.2", "1.5.0"),
        ("~> 1", "1.9.0", "2.0.0"),
        ("^1.2.3-rc.2", "1.2.3-rc.10 1.3.0", "1.2.3-rc.1 1.2.4-rc.3"),
        (">= 1.0, <2", "1.4.2", "0.9 2"),
        ("1.x || >=3.1.4", "1.4.2 3.1.4", "2.0.0 3.1.3"),
        ("1.2 - 2.3", "1.2.0 2.3.9", "1.1.9 2.4.0"),
        ("=1.2.3", "1.2.3 1.2.3+b5", "1.2.4 1.2.3-rc.1"),
        (None, "0 2026.12.25.1", "1.0.0-rc.1 nightly"),
        ("~2026.12.25", "2026.12.25.1", "2026.12.24.9"),
        ("2026.12.25.1", "2026.12.25.1 v2026.12.25.1", "2026.12.25 2026.12.25.2"),
        ("1.0.0+b5", "1.0.0_b5 v1.0.0+b5", "1.0.0_b6 1.0.0"),
        ("nightly", "nightly", "1.0.0 vnightly"),
    ],
)
def test_ranges(wanted, inside, outside):
    assert [tag for tag in f"{inside} {outside}".split() if satisfies(tag, wanted)] == inside.split()


@pytest.mark.parametrize(
    "wanted", [">=banana", "^", ">=1 <", "1 | 2", "!=1", "=>1.2", "1 - 2 - 3", "^1.2-rc", "^1 || no"]
)
def test_an_invalid_range_is_an_error_even_with_no_tags(wanted):
    with pytest.raises(InvalidRange):
        resolve_tag([], wanted)


def test_the_tag_that_is_picked():
    tags = ["1.x", "1.10.0", "1.9.0", "2.0.0-rc.1", "nightly", "latest"]
    picked = {
        None: "1.10.0",
        "1.x": "1.10.0",
        "<1.10": "1.9.0",
        "^2.0.0-0": "2.0.0-rc.1",
        "nightly": "nightly",
        "^3": None,
    }
    assert {wanted: resolve_tag(tags, wanted) for wanted in picked} == picked
    assert (resolve_tag(tags[3:]), resolve_tag(tags[3:5])) == ("latest", None)


def test_a_long_number_is_picked_only_by_name_or_once_confirmed():
    tags = ["1.0.0", "4829137", "latest"]
    assert [resolve_tag(tags, wanted) for wanted in (None, ">=2", "4829137")] == ["1.0.0", None, "4829137"]
    assert resolve_tag(tags[1:]) == "latest"
    assert resolve_tag(tags, confirm=lambda tag: True) == "4829137"
    asked = []
    assert resolve_tag([*tags, *map(str, range(9_000_000, 9_000_100))], confirm=asked.append) == "1.0.0"
    assert len(asked) == 8


@pytest.mark.parametrize("stray", ["v1.2", "482913", "517", "42"])
def test_a_stray_tag_does_not_hide_the_newest_version(stray):
    assert resolve_tag(["1.1.0", "1.2.0", stray]) == "1.2.0"


@pytest.mark.parametrize("wanted", ["1.2.3", "=1.2.3"])
def test_a_tag_that_is_asked_for_by_name_wins_over_another_build(wanted):
    assert resolve_tag(["1.2.3", "1.2.3_b5", "1.2.3+b6"], wanted) == "1.2.3"
