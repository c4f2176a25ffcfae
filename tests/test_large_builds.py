"""The parts that keep a build of many files small and quick give what the plain way would."""

import json
import re
import threading
import unicodedata
from contextlib import closing, suppress

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import agentpack
from agentpack.builder.backlog import Backlog
from agentpack.builder.checkout import find_checkout
from agentpack.builder.globs import InvalidGlob, glob_to_regex
from agentpack.builder.ignore import IgnoreFile, IgnoreRule
from agentpack.builder.packing import in_order
from tests.support.projects import write_files
from tests.support.tools import commit_all, git

GLOB_PARTS = ["a", "K", "s", "i", "é", ".", "*", "**", "/", "?", "[a-k]", "[", "]", "\\", "\u212a"]
NAME_PARTS = ["a", "k", "K", "s", "i", "é", "É", ".", "[", "]", "*", "\u0130", "\u0131", "\u017f", "\u212a"]


def joined(parts, separator="", most=4):
    return st.lists(parts, min_size=1, max_size=most).map(separator.join)


GLOBS = joined(st.sampled_from(GLOB_PARTS))


@given(st.lists(GLOBS, max_size=6), joined(joined(st.sampled_from(NAME_PARTS), most=2), "/", 2), st.booleans())
@example(["Ksii"], "\u212a\u017f\u0130\u0131", True)
@example(["\u212a"], "k", True)
@example(["*[a-k]", "a/*", "[", "b", "a"], "a/b", False)
@example(["b", "a/*"], "a/b", False)
@example(["a\\[K"], "a[K", False)
def test_an_ignore_file_gives_the_last_rule_that_matches_by_itself(globs, path, ignore_case):
    rules = [IgnoreRule(glob, ".gitignore", line) for line, glob in enumerate(globs)]
    name, expected = path.rpartition("/")[2], None
    for rule in rules:
        glob = rule.pattern.removesuffix("/")
        with suppress(InvalidGlob):
            pattern = glob_to_regex(glob.removeprefix("/"))
            if re.fullmatch(pattern, path if "/" in glob else name, re.IGNORECASE if ignore_case else 0):
                expected = rule
    assert IgnoreFile(rules, ignore_case=ignore_case).match(path, name, True) == expected


def test_threads_keep_the_order_and_take_few_items_ahead():
    items = iter(range(100))
    results = in_order(str, items, 2)
    assert next(results) == "0"
    assert next(items) == 7
    assert list(results) == [str(number) for number in range(1, 100) if number != 7]


def test_a_failure_in_a_thread_reaches_the_caller_and_ends_the_threads():
    before = set(threading.enumerate())
    with pytest.raises(ZeroDivisionError):
        list(in_order(lambda number: 1 / number, range(-20, 20), 3))
    assert set(threading.enumerate()) <= before


def test_a_backlog_can_be_read_twice_across_memory_and_disk(tmp_path):
    chunks = [bytes([number]) * 700_000 for number in range(4)]
    with closing(Backlog(tmp_path)) as backlog:
        for chunk in chunks:
            backlog.write(chunk)
        assert b"".join(backlog.read()) == b"".join(backlog.drain()) == b"".join(chunks)


def test_a_lock_of_many_chunks_is_plain_json(publisher):
    project = publisher.project({f"knowledge/é{number}.md": "" for number in range(1100)})
    release = agentpack.build(project)
    text = (project / "app.lock.json").read_text(encoding="utf-8")
    assert text == json.dumps(json.loads(text), indent=2, ensure_ascii=False) + "\n"
    assert agentpack.verify(publisher.sign(release.bundle), keys=[publisher.pub]).verified


def test_git_listings_are_whole_wherever_a_chunk_ends(tmp_path, monkeypatch):
    monkeypatch.setattr("agentpack.core.git._LISTING_CHUNK", 3)
    commit_all(write_files(tmp_path, {"a/1": "", "a/b/é": "", "a/c": "", "ab": ""}))
    commit_all(write_files(tmp_path, {"a/c": "new"}))
    commit_all(write_files(tmp_path, {"ab": "new", "b": ""}))
    checkout = find_checkout(tmp_path)
    assert sorted(checkout.modes) == ["a/1", "a/b/é", "a/c", "ab", "b"]
    for path in ("", "a", "a/1", "a/b", "a/b/é", "a/c", "ab", "b", "c"):
        expected = int(git(tmp_path, "rev-list", "--count", "HEAD", "--", path or "."))
        assert len(checkout.history.touching(path)) == expected, path


def test_two_spellings_of_a_name_collide_in_a_project_with_no_manifest(cli, tmp_path):
    names = [unicodedata.normalize(form, "é.md") for form in ("NFC", "NFD")]
    project = write_files(tmp_path / "notes", {"AGENTS.md": "Work.\n", names[0]: "one", names[1]: "other"})
    if len(list(project.iterdir())) < 3:
        pytest.skip("this file system takes them for one name")
    assert "path-collision" in cli("build", project, expect=1).err
