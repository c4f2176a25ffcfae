"""An open folder, one operation at a time."""

import errno
import os
import stat
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from agentpack.installer import directory
from agentpack.installer.directory import Directory
from agentpack.installer.listing import MOUNTED
from agentpack.installer.survey import Obstacle, Survey
from tests.support.installs import as_nobody, entries, needs_root, texts
from tests.support.projects import write_files

pytestmark = pytest.mark.usefixtures("any_system")

FILES = {"file": "f", "empty": "", "a/b/file": "deep", "link": Path("file")}


@pytest.fixture
def root(public_path):
    return write_files(public_path / "root", FILES)


@pytest.fixture
def top(root):
    open_before = os.listdir("/dev/fd")
    with Directory.open(root) as top:
        yield top
    # The garbage collector may close what earlier tests left open.
    assert set(os.listdir("/dev/fd")) <= set(open_before)


def failure(action, *arguments):
    with pytest.raises(OSError, match="Errno") as raised:
        action(*arguments)
    assert raised.value.strerror
    return raised.value.errno, raised.value.filename


@pytest.mark.parametrize("name", ["", ".", "..", "a/b", "a\0"])
def test_a_name_that_is_not_plain_is_refused(root, top, name):
    assert failure(top.status, name) == (errno.EINVAL, str(root))


def test_names_that_only_windows_forbids_are_plain():
    assert all(map(directory.is_plain_name, ["a\\b", "c:a", "a.", "a "]))


@pytest.mark.parametrize(("tag", "expected"), [(0, True), (0xA0000003, False)])
def test_a_junction_is_no_folder(tag, expected):
    assert directory.is_folder(SimpleNamespace(st_mode=stat.S_IFDIR, st_reparse_tag=tag)) is expected


@pytest.mark.parametrize(("name", "code"), [("file", errno.ENOTDIR), ("link", errno.ENOTDIR), ("no", errno.ENOENT)])
def test_an_error_names_the_whole_path(root, top, name, code):
    assert failure(top.child, name) == failure(Directory.open, root / name) == (code, str(root / name))


def test_a_failure_on_the_way_down_closes_what_was_opened(root, top):
    assert failure(top.deepest, "a/b/..") == (errno.EINVAL, str(root / "a/b"))


def test_finding_a_folder(root, top):
    assert top.find("a/b/file") is top.find("a/no") is None
    with top.find("a/b") as found:
        assert (found.path, found.names()) == (str(root / "a/b"), ["file"])
        assert os.path.samestat(found.own_status, (root / "a/b").stat())


def test_new_folders_get_what_the_umask_allows(root, top):
    umask = os.umask(0)
    try:
        top.make_folders("a/new/deeper").close()
    finally:
        os.umask(umask)
    assert stat.S_IMODE((root / "a/new/deeper").stat().st_mode) == 0o777


def test_no_folder_is_made_on_another_mount(root, top, mounts, monkeypatch):
    monkeypatch.undo()
    mounts.bind(root / "a", root / "a")
    with Directory.open(root) as folder:
        assert failure(folder.make_folders, "a/new") == (errno.EXDEV, str(root / "a"))


def test_only_the_named_folder_is_removed(root, top):
    (root / "a/b/file").unlink()
    top.remove_if_empty("a/no/b")
    assert (root / "a/b").is_dir()
    top.remove_if_empty("a/b")
    assert os.listdir(root / "a") == []


def test_entries_are_as_in_a_lock(root, top):
    expected = entries(FILES)
    for name in ("file", "empty", "link"):
        assert top.read_entry(name, top.status(name)) == expected[name]
    (root / "file").chmod(0o700)
    assert top.read_entry("file", top.status("file")) == expected["file"]._replace(executable=True)


def test_a_file_that_has_grown_since_the_look_is_read_to_its_end(root, top):
    status = top.status("empty")
    write_files(root, {"empty": "f"})
    assert top.read_entry("empty", status).digest == entries(FILES)["file"].digest


def test_a_file_that_has_become_a_link_is_not_read(root, top):
    assert failure(top.read_entry, "link", top.status("file")) == (errno.ELOOP, str(root / "link"))


def test_a_file_of_another_size_is_not_read(root, top):
    status = top.status("file")
    (root / "file").unlink()
    assert top.identify("file", status, None, entries(FILES)["empty"]) is None


def test_on_windows_the_content_still_counts(top, monkeypatch):
    monkeypatch.setattr(directory, "IS_POSIX", False)
    assert top.identify("file", top.status("file"), entries({"file": "g"})["file"]) is None


def test_a_link_is_moved_by_a_second_name_and_not_followed(root, top, monkeypatch):
    monkeypatch.delattr(Directory, "move")
    with top.child("a") as target:
        top.move_without_replacing("link", target)
    assert (texts(root)["a/link"], top.status("link")) == (Path("file"), None)


def test_a_move_replaces_nothing(root, top):
    with top.find("a/b") as target:
        assert failure(top.move_without_replacing, "file", target) == (errno.EEXIST, str(root / "a/b/file"))
    assert texts(root) == FILES


def test_a_name_is_written_as_utf8_whatever_the_locale(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsdecode", lambda name: name.decode("latin-1"))
        path = Directory("top", None).path_of("é\udcff")
    assert path == "top/\xc3\xa9\xff"


@needs_root
@pytest.mark.parametrize(("mode", "expected"), [(0o777, True), (0o755, False)])
def test_whether_a_folder_is_writable(root, top, mode, expected):
    root.chmod(mode)
    with as_nobody():
        assert top.is_writable is expected


def test_an_obstacle_is_the_mount_itself(root, mounts, monkeypatch):
    monkeypatch.undo()
    mounts.bind(root / "a/b", root / "a/b")
    with Directory.open(root) as top, closing(Survey(top)) as survey:
        for path in ("a/b", "a/b/file"):
            assert survey.obstacle(survey.locate(path)) == Obstacle("a/b", MOUNTED)
        assert survey.obstacle(survey.locate("file")) is None


@needs_root
@pytest.mark.parametrize(("path", "above"), [("file", "."), ("a/b/file", "a/b")])
def test_an_obstacle_is_the_folder_that_may_not_be_written_to(top, path, above):
    with as_nobody(), closing(Survey(top)) as survey:
        assert survey.obstacle(survey.locate(path)) == Obstacle(above, "you may not write to this folder")


def test_what_is_missing_is_no_folder(top):
    assert not directory.is_folder(top.status("missing"))


def test_an_open_folder_is_not_swapped_for_another(root, monkeypatch):
    monkeypatch.undo()
    with Directory.open(root / "a") as folder:
        moved = (root / "a").rename(root / "moved")
        write_files(root, {"a/other": ""})
        assert folder.names() == ["b"]
        assert os.path.samestat(folder.own_status, moved.stat())
        assert os.path.samestat(folder.status("b"), (moved / "b").stat())


@pytest.mark.usefixtures("decomposing")
def test_a_name_that_the_file_system_decomposed_is_listed_as_a_lock_spells_it(tmp_path):
    with Directory.open(write_files(tmp_path, {"cafe\u0301": ""})) as top:
        assert top.names() == ["caf\u00e9"]
