"""A release's links on Windows: made where the account may make them, and copies elsewhere."""

import os
from pathlib import Path

import pytest

from agentpack.bundle.link_copies import as_installed
from agentpack.bundle.lock import Lock
from agentpack.bundle.sinks import Extractor
from agentpack.core.tree import Tree
from tests.support.installs import entries, texts
from tests.support.projects import write_files
from tests.support.refusals import refusal

FILES = {"a": "one", "folder/b": "three"}
LINKS = {"to-file": Path("a"), "to-folder": Path("folder")}
COPIES = {"to-file": "one", "to-folder/b": "three"}
LOCK = Lock(entries(FILES | LINKS), {"plugin": {"source": "s", "digest": "d"}})


def extract(folder):
    extractor = Extractor(folder)
    extractor.prepare(LOCK, Tree(LOCK.regular_files, LOCK.links, None))
    for path, entry in LOCK.files.items():
        extractor.take(path, entry, iter([FILES.get(path, "").encode()]))
    return texts(folder)


@pytest.mark.usefixtures("windows")
def test_each_link_is_made_as_the_kind_that_windows_can_follow(tmp_path, monkeypatch):
    symlink, is_to_folder = os.symlink, {}

    def note_and_link(target, path, target_is_directory):
        is_to_folder[Path(path).name] = target_is_directory
        symlink(target, path, target_is_directory)

    monkeypatch.setattr(os, "symlink", note_and_link)
    assert extract(tmp_path) == FILES | LINKS
    assert (is_to_folder["to-file"], is_to_folder["to-folder"]) == (False, True)


@pytest.mark.usefixtures("no_links")
def test_copies_stand_in_for_links_and_count_against_the_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTPACK_MAX_UNPACKED_BYTES", "15")
    assert refusal(extract, tmp_path).code == "limit-exceeded"
    monkeypatch.setenv("AGENTPACK_MAX_UNPACKED_BYTES", "16")
    assert extract(tmp_path) == FILES | COPIES


@pytest.mark.usefixtures("windows")
@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (LINKS, LINKS),
        ({}, LINKS),
        (COPIES, COPIES),
        ({"to-file": "edited", "to-folder/added": ""}, COPIES),
        ({"to-file": "one"}, LINKS | {"to-file": "one"}),
    ],
)
def test_what_takes_the_place_of_a_link_must_be_a_copy(tmp_path, found, expected):
    assert as_installed(write_files(tmp_path, FILES | found), LOCK) == Lock(entries(FILES | expected), LOCK.plugins)


def test_only_on_windows_does_a_copy_pass_for_a_link(tmp_path):
    assert as_installed(write_files(tmp_path, FILES | COPIES), LOCK) == LOCK
