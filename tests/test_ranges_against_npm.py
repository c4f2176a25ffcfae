"""Seeded random ranges and versions mean here what they mean to npm's `semver`."""

import json
import os
import random

import pytest

from agentpack.core.ranges import InvalidRange, Range, resolve_tag
from agentpack.core.versions import Version
from tests.support.tools import REPOSITORY, run_tool

SEMVER = REPOSITORY / ".tools/node_modules/semver"
# For each range: null if it is invalid, or else the versions in it and the newest of them.
SCRIPT = """
const semver = require(process.argv[1]);
const { ranges, versions } = JSON.parse(require("fs").readFileSync(0, "utf8"));
const parsed = versions.map((version) => semver.parse(version));
const answer = (range) => [parsed.filter((v) => range.test(v)).map(String), semver.maxSatisfying(versions, range)];
console.log(JSON.stringify(ranges.map((text) => semver.validRange(text) ? answer(new semver.Range(text)) : null)));
"""
PRERELEASES = ["-0", "-2", "-10", "-rc", "-rc.2", "-rc.10", "-RC.a"]
OPERATORS = ["", "", "=", "<", "<=", ">", ">=", "^", "^", "~", "~>"]
MISTAKES = ["banana", ">=banana", "!=1", "=>1.2", "<>1", "^1.2-rc", "1.2.3.4", "1..2", "1.2.3-", "1.2.3-a..b", "1 |"]


def partial_version(rng):
    numbers = rng.choices("0012", k=rng.choice([1, 2, 3, 3]))
    if rng.random() < 0.25:
        first = rng.randrange(len(numbers))
        numbers[first:] = rng.choices("xX*", k=len(numbers) - first)
    text = rng.choice(["", "", "", "v"]) + ".".join(numbers)
    if len(numbers) == 3 and numbers[2].isdigit():
        text += rng.choice([*PRERELEASES, *[""] * 7]) + rng.choice(["+b5", *[""] * 7])
    return text


def alternative(rng):
    kind = rng.random()
    if kind < 0.03:
        return rng.choice(MISTAKES)
    if kind < 0.15:
        return f"{partial_version(rng)} - {partial_version(rng)}"
    count = rng.choice([1, 1, 2, 2, 3])
    return " ".join(rng.choice(OPERATORS) + rng.choice(["", "", " "]) + partial_version(rng) for _ in range(count))


def our_answer(text, versions):
    try:
        allowed = Range.parse(text)
    except InvalidRange:
        return None
    inside = [name for name, version in versions.items() if version in allowed]
    # The alternative that matches nothing keeps `1.0.0+b5` a range, where alone it would name one build.
    return [inside, resolve_tag(inside, f"{text} || <0.0.0-0")]


def test_ranges_mean_what_they_mean_to_npm():
    if not SEMVER.is_dir():
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("npm's semver is not installed; .ci/run shows how to install it")
    rng = random.Random(15)
    ranges = [
        rng.choice([" || ", "||"]).join(alternative(rng) for _ in range(rng.choice([1, 1, 2]))) for _ in range(800)
    ]
    releases = [f"{major}.{minor}.{patch}" for major in range(4) for minor in range(4) for patch in range(3)]
    names = [release + suffix for release in releases for suffix in ("", *rng.sample(PRERELEASES, 2))]
    question = json.dumps({"ranges": ranges, "versions": names})
    answers = json.loads(run_tool("node", "-e", SCRIPT, SEMVER, input=question).stdout)
    versions = {name: Version.parse(name) for name in names}
    assert [text for text, theirs in zip(ranges, answers, strict=True) if our_answer(text, versions) != theirs] == []
    assert None in answers
    assert sum(bool(answer and answer[0]) for answer in answers) > len(ranges) / 2
