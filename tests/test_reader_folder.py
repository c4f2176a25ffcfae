"""An unpacked folder is held to its lock."""

import os
from pathlib import Path

import pytest

from agentpack.bundle.folder import Folder, is_unpacked
from agentpack.bundle.lock import Entry, Lock
from agentpack.bundle.sinks import Extractor
from agentpack.core import limits
from agentpack.core.about import LOCK_PATH, RECORD_PATH, SIGNATURES_PATH
from agentpack.core.context import Context
from agentpack.core.digests import digest_of
from agentpack.core.tree import Tree
from tests.support.projects import snapshot, write_files
from tests.support.refusals import places, refusal, refused

FILES = {"a": "one", "é/deep/b": "three", "c": Path("a")}
LOCK = Lock(
    {"a": Entry(digest_of(b"one"), 3), "c": Entry(link="a"), "é/deep/b": Entry(digest_of(b"three"), 5, True)},
)


TREE = Tree(LOCK.regular_files, LOCK.links, None)


@pytest.fixture
def folder(tmp_path):
    folder = write_files(tmp_path / "app", FILES | {RECORD_PATH: "record", LOCK_PATH: "lock", SIGNATURES_PATH: ""})
    (folder / "é/deep/b").chmod(0o700)
    return folder


def differences(folder, lock=LOCK):
    return Folder(folder, Context()).compare(lock, None)


def test_an_honest_folder(folder):
    steps = []
    opened = Folder(folder, Context(progress=lambda *step: steps.append(step)))
    assert is_unpacked(folder)
    assert (opened.read_record(), opened.read_lock("app", limits.LOCK_BYTES)) == (b"record", b"lock")
    assert (opened.compare(LOCK, TREE), opened.read_file("a")) == ([], b"one")
    assert steps[-1] == ("Checking", 8, 8)


def test_a_folder_that_is_no_release(tmp_path):
    assert not is_unpacked(tmp_path)
    assert refused(Folder(tmp_path, Context()).read_record) == [("bundle-invalid", str(tmp_path))]


def test_the_record_and_the_lock_have_limits(folder, monkeypatch):
    monkeypatch.setenv("AGENTPACK_MAX_RECORD_BYTES", "5")
    assert refusal(Folder(folder, Context()).read_record).code == "limit-exceeded"
    assert (
        refusal(Folder(folder, Context()).read_lock, "app", limits.LOCK_BYTES._replace(default=3)).code
        == "limit-exceeded"
    )


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a": "eno"}, ("file-changed", "a")),
        ({"a": "longer"}, ("file-changed", "a")),
        ({"a": Path("c")}, ("file-changed", "a")),
        ({"c": Path("é")}, ("file-changed", "c")),
        ({"c": ""}, ("file-changed", "c")),
        ({"a": None}, ("file-missing", "a")),
        ({"é/new": ""}, ("file-added", "é/new")),
        ({".agentpack/new": ""}, ("file-added", ".agentpack/new")),
        ({"__pycache__/a.py": ""}, ("file-added", "__pycache__/a.py")),
        ({"__pycache__/a.pyc": Path("../a")}, ("file-added", "__pycache__/a.pyc")),
    ],
)
def test_each_difference_is_named(folder, files, expected):
    assert places(differences(write_files(folder, files))) == [expected]


@pytest.mark.parametrize(("mode", "codes"), [(0o600, 0), (0o655, 0), (0o744, 1), (0o4644, 1), (0o2644, 1)])
def test_only_the_owners_exec_bit_and_the_set_id_bits_count(folder, mode, codes):
    (folder / "a").chmod(mode)
    assert places(differences(folder)) == [("file-changed", "a")] * codes


def test_a_fifo_is_not_opened(tmp_path):
    os.mkfifo(tmp_path / "a")
    assert places(differences(tmp_path, Lock({"a": Entry(digest_of(b""))}))) == [("file-changed", "a")]


def test_cache_files_only_warn(folder):
    caches = [f"__pycache__/{number}.pyc" for number in range(6)]
    (finding,) = differences(write_files(folder, dict.fromkeys(caches, "")))
    assert (finding.severity, finding.code) == ("warning", "cache-files")
    assert finding.message == f"6 cache files not in the release: {', '.join(caches[:5])}"


def test_a_cache_file_that_the_lock_names_is_checked(tmp_path):
    lock = Lock({".DS_Store": Entry(digest_of(b"one"), 3)})
    findings = differences(write_files(tmp_path, {".DS_Store": "eno"}), lock)
    assert places(findings) == [("file-changed", ".DS_Store")]


def test_where_there_is_no_exec_bit_the_lock_gives_it(folder, monkeypatch):
    (folder / "é/deep/b").chmod(0o600)
    monkeypatch.setattr("agentpack.core.system.IS_WINDOWS", True)
    assert differences(folder) == []


@pytest.mark.usefixtures("decomposing")
def test_a_name_that_the_file_system_decomposed_is_no_difference(folder):
    (folder / "é").rename(folder / "e\u0301")
    assert differences(folder) == []


class Meddling(Extractor):
    """Changes the source between the check and the copy."""

    def __init__(self, target, source, files):
        super().__init__(write_files(target, {}))
        self.meddle = lambda: write_files(source, files)

    def prepare(self, lock, tree):
        super().prepare(lock, tree)
        self.meddle()


def test_a_copy_takes_only_the_locked_bytes(folder, tmp_path):
    expected = {path: content for path, content in snapshot(folder).items() if path in FILES}
    extractor = Meddling(tmp_path / "copy", folder, {"a": "one and more"})
    assert Folder(folder, Context(), extractor).compare(LOCK, TREE) == []
    assert snapshot(tmp_path / "copy") == expected


def test_a_copy_notices_a_change_since_the_check(folder, tmp_path):
    extractor = Meddling(tmp_path / "copy", folder, {"a": "eno"})
    finding = refusal(Folder(folder, Context(), extractor).compare, LOCK, TREE)
    assert (finding.code, finding.path) == ("file-changed", "a")
    assert "content differs" in finding.message


def test_nothing_is_copied_from_a_folder_that_differs(folder, tmp_path):
    extractor = Extractor(write_files(tmp_path / "copy", {}))
    assert Folder(write_files(folder, {"new": ""}), Context(), extractor).compare(LOCK, TREE)
    assert snapshot(tmp_path / "copy") == {}
