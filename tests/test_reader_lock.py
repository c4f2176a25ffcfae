"""Reading and writing `app.lock.json`."""

import json

import pytest

from agentpack.bundle.lock import Entry, Lock, largest_lock, parse_lock
from agentpack.core import limits
from agentpack.core.about import LOCK_PATH
from agentpack.core.digests import digest_of, digest_of_files
from agentpack.core.tree import Tree
from tests.support.refusals import refusal, refused

ONE, TWO = digest_of(b"one"), digest_of(b"")
PLUGINS = {"z": {"source": "é", "digest": "d"}, "a": {"version": "1", "source": "s", "digest": "d"}}
LOCK = Lock({"é/two": Entry(TWO, 0, True), "é/link": Entry(link="../one"), "one": Entry(ONE, 3)}, PLUGINS)


def encoded(**members):
    return json.dumps({"lockVersion": 1, "files": {}} | members).encode()


def test_a_lock_is_sorted_and_indented_json_that_reads_back():
    files = {
        "one": {"digest": ONE, "size": 3},
        "é/link": {"link": "../one"},
        "é/two": {"digest": TWO, "size": 0, "executable": True},
    }
    data = {"lockVersion": 1, "files": files, "plugins": json.loads(json.dumps(PLUGINS, sort_keys=True))}
    assert LOCK.to_bytes().decode() == json.dumps(data, indent=2, ensure_ascii=False) + "\n"
    assert parse_lock(LOCK.to_bytes()) == LOCK
    assert list(parse_lock(encoded(files=dict(reversed(files.items())))).files) == list(files)


def test_a_lock_that_is_written_in_several_chunks_reads_back():
    lock = Lock({f"{number:04}": Entry(ONE, 3) for number in range(1001)})
    assert parse_lock(lock.to_bytes()) == lock


def test_what_a_lock_says_of_its_files():
    assert (LOCK.total_size, LOCK.links, list(LOCK.regular_files)) == (3, {"é/link": "../one"}, ["é/two", "one"])
    tree = Tree(LOCK.regular_files, LOCK.links, None)
    assert LOCK.digest_of(tree, "é/link") == ONE
    assert LOCK.digest_of(tree, "é") == digest_of_files([("link", ONE, False), ("two", TWO, True)])
    whole = [("one", ONE, False), ("é/link", ONE, False), ("é/two", TWO, True)]
    assert LOCK.digest_of(tree, "") == digest_of_files(whole)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"{", "not valid JSON"),
        *((encoded(lockVersion=version), "needs") for version in (None, 0, True, 1.0, 2.5, "2")),
        (encoded(files=[]), "needs"),
        (encoded(plugins=[]), "pin"),
        *(
            (encoded(plugins={"a": pin}), "pin")
            for pin in ("text", {"source": "s"}, {"digest": "d"}, {"source": "s", "digest": "d", "version": 1})
        ),
    ],
)
def test_an_unusable_lock(content, reason):
    finding = refusal(parse_lock, content)
    assert (finding.code, finding.path) == ("lock-invalid", LOCK_PATH)
    assert reason in finding.message


@pytest.mark.parametrize(
    "item",
    [
        "text",
        {},
        {"link": 1},
        {"link": "a", "digest": ONE},
        {"link": "a", "size": 0},
        {"link": None, "digest": ONE, "size": 3},
        {"digest": "sha256:1", "size": 3},
        {"digest": ONE, "size": -1},
        {"digest": ONE, "size": True},
        {"digest": ONE, "size": 3, "executable": 1},
    ],
)
def test_an_entry_is_a_file_or_a_link(item):
    finding = refusal(parse_lock, encoded(files={"n" * 300: item}))
    assert finding.code == "lock-invalid"
    assert f'"{"n" * 200}"' in finding.message


def test_a_later_version_asks_for_an_upgrade():
    assert refused(parse_lock, encoded(lockVersion=2, files=None)) == [("format-unsupported", LOCK_PATH)]


@pytest.mark.parametrize(
    ("setting", "path"), [("LOCK_BYTES", LOCK_PATH), ("FILES", LOCK_PATH), ("PATH_BYTES", "é/link")]
)
def test_limits(monkeypatch, setting, path):
    monkeypatch.setenv(f"AGENTPACK_MAX_{setting}", "2")
    assert refused(parse_lock, LOCK.to_bytes()) == [("limit-exceeded", path)]


def test_a_target_that_is_not_text_is_left_for_the_path_checks():
    assert parse_lock(encoded(files={"a": {"link": "\ud800"}})).links == {"a": "\ud800"}


def test_a_small_release_cannot_bring_a_huge_lock():
    assert largest_lock(10).value == 4 * limits.MIB + 10 * (4096 + 256)
    assert largest_lock(500_000) == limits.LOCK_BYTES
