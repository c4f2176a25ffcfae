"""What may be deleted of the folder that a killed upgrade by 0.1.0 left, with no release in sight."""

import os

import pytest

from agentpack.bundle.lock import Lock
from agentpack.core.errors import CheckFailed
from agentpack.installer.leftovers import settle_swap, temporary_beside
from tests.support.installs import entries, texts
from tests.support.projects import write_files


@pytest.fixture
def destination(tmp_path):
    return tmp_path / "site/agent"


@pytest.fixture
def leftover(destination):
    return write_files(temporary_beside(destination, "unpack"), {})


def only_copies(destination):
    with pytest.raises(CheckFailed, match="upgrade-interrupted") as refusal:
        settle_swap(destination)
    return refusal.value.findings[0].message.partition("only copy of ")[2]


@pytest.mark.parametrize("name", ["old", "trash"])
def test_the_old_folder_counts_even_with_nothing_listed(destination, leftover, name):
    write_files(destination, {"same": "s", "differs": "1"})
    write_files(leftover / name, {"same": "s", "differs": "2", "only": "o"})
    assert only_copies(destination) == f"{name}/differs, {name}/only"


def test_five_files_are_named_and_no_cache(destination, leftover):
    write_files(leftover / "trash", dict.fromkeys([".DS_Store", *"abcdef"], "mine"))
    assert only_copies(destination) == "trash/a, trash/b, trash/c, trash/d, trash/e"


def test_what_no_lock_can_hold_is_an_only_copy(destination, leftover):
    os.mkfifo(write_files(leftover / "trash", {}) / "pipe")
    assert only_copies(destination) == "trash/pipe"


def test_a_missing_folder_is_put_back(destination, leftover):
    write_files(leftover, {"old/mine": "mine"})
    settle_swap(destination)
    assert texts(destination.parent) == {"agent/mine": "mine"}


def test_a_file_is_not_put_in_the_place_of_the_folder(destination, leftover):
    write_files(leftover, {"old": "a file"})
    with pytest.raises(NotADirectoryError):
        settle_swap(destination)
    assert not destination.exists()


def test_a_lock_may_be_larger_than_a_document(destination, leftover, monkeypatch):
    monkeypatch.setenv("AGENTPACK_MAX_DOCUMENT_BYTES", "10")
    released = {"a": "released"}
    write_files(leftover / "trash", released | {"app.lock.json": Lock(entries(released)).to_bytes()})
    settle_swap(destination)
    assert not leftover.exists()
