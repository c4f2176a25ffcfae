"""Taking an item away and putting one in place: whatever happens, only what is proven to be ours is deleted."""

import errno
import os
import stat
from pathlib import Path

import pytest

from agentpack.installer.backups import Backups
from agentpack.installer.directory import Directory
from agentpack.installer.replacement import (
    OUTGOING,
    Aside,
    is_link,
    is_real_folder,
    remove_if_empty,
    swapping_in,
    sweep,
    write_file,
)
from tests.support.installs import killed_at, mounts, texts  # noqa: F401
from tests.support.projects import write_files

OURS = {"SKILL.md": "ours", "a/b": "ours"}


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def take_away(root):
    """As a run does: first what a killed one left, then the item itself."""
    folder = root / "skills"
    sweep(folder)
    with Directory.open(folder) as opened:
        aside = Aside(opened, Backups.inside(root), lambda name, _: texts(folder / name) == OURS, OUTGOING)
        aside.settle_leftovers(["skills/plan"])
        if (folder / "plan").exists():
            aside.take(opened, "plan", "skills/plan")


@pytest.mark.parametrize("files", [OURS, OURS | {"a/b": "edited"}], ids=["unedited", "edited"])
def test_after_a_kill_at_any_point_a_folder_is_deleted_only_if_it_is_ours(tmp_path, files):
    for point in range(1, 50):
        root = write_files(tmp_path / str(point), {"skills/mine": "mine"})
        write_files(root / "skills/plan", files)
        was_killed = killed_at(point, lambda: take_away(root))  # noqa: B023
        take_away(root)
        assert os.listdir(root / "skills") == ["mine"]
        saved = [texts(folder) for folder in root.glob(".agentpack/backup-*/skills/plan")]
        assert saved == ([] if files == OURS else [files])
        if not was_killed:
            break
    assert 3 < point < 49


def test_a_leftover_of_an_unknown_path_is_backed_up_under_its_own_name(tmp_path):
    write_files(tmp_path, {f"skills/{OUTGOING}/SKILL.md": "edited"})
    take_away(tmp_path)
    assert texts(tmp_path) == {f".agentpack/backup-1/{OUTGOING}/SKILL.md": "edited"}


def test_a_file_is_judged_by_the_path_that_it_had_and_kept_if_it_cannot_be_read(tmp_path):
    def is_ours(_, path):
        if path == "unreadable":
            raise PermissionError
        return path == "not-utf-8-\udcff"

    write_files(tmp_path, {"a": "ours", "b": "mine"})
    with Directory.open(tmp_path) as folder:
        aside = Aside(folder, Backups.inside(tmp_path), is_ours, OUTGOING)
        aside.take(folder, "a", "not-utf-8-\udcff")
        aside.take(folder, "b", "unreadable")
    assert texts(tmp_path) == {".agentpack/backup-1/unreadable": "mine"}


def test_a_backup_reaches_across_mounts(tmp_path, mounts):  # noqa: F811
    files = {"plan/SKILL.md": "edited", "plan/link": Path("SKILL.md"), "file": "edited", "link": Path("nowhere")}
    mounts.bind(write_files(tmp_path / "volume", files), write_files(tmp_path / "skills", {}))
    backups = Backups.inside(tmp_path)
    with Directory.open(tmp_path / "skills") as folder:
        for name in folder.names():
            backups.save(folder, name, f"skills/{name}")
    assert (texts(tmp_path / ".agentpack/backup-1/skills"), os.listdir(tmp_path / "volume")) == (files, [])


def test_a_backup_that_fails_is_not_reported(tmp_path):
    backups = Backups.inside(tmp_path)
    with Directory.open(tmp_path) as folder, pytest.raises(FileNotFoundError):
        backups.save(folder, "missing", "missing")
    assert backups.saved == []


def test_a_settings_file_is_copied_to_a_backup_that_git_does_not_see(tmp_path):
    file = write_files(tmp_path, {"settings.json": "edited"}) / "settings.json"
    backups, backup = Backups.inside(tmp_path, hides_from_git=True), tmp_path / ".agentpack/backup-1"
    paths = ["a/b/settings.json", "other.json"]
    for path in paths:
        backups.save_copy(file, path)
    assert (file.read_text(), backups.saved) == ("edited", [(path, backup) for path in paths])
    assert texts(backup) == {".gitignore": "*\n", **dict.fromkeys(paths, "edited")}


def test_links_and_real_folders_are_told_apart(tmp_path):
    write_files(tmp_path, {"folder/file": "", "link": Path("folder")})
    paths = [tmp_path / name for name in ("folder", "link", "folder/file", "missing", "folder/file/below")]
    assert [path.name for path in paths if is_link(path)] == ["link"]
    assert [path.name for path in paths if is_real_folder(path)] == ["folder"]


def test_only_an_empty_real_folder_is_removed(tmp_path):
    write_files(tmp_path / "empty", {})
    write_files(tmp_path, {"full/file": "", "link": Path("empty")})
    for name in ("link", "full", "missing", "empty"):
        remove_if_empty(tmp_path / name)
    assert sorted(os.listdir(tmp_path)) == ["full", "link"]


def test_what_a_killed_run_had_half_made_is_deleted(tmp_path):
    write_files(tmp_path, {".agentpack-tmp-incoming/half": ""})
    write_file(tmp_path / "file", b"new")
    assert texts(tmp_path) == {"file": "new"}
    write_files(tmp_path, {".agentpack-tmp-incoming": "half"})
    sweep(tmp_path)
    assert texts(tmp_path) == {"file": "new"}


def test_a_full_disk_leaves_the_old_file_and_names_it(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    file = write_files(tmp_path, {"file": "old"}) / "file"
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space") as failure:
        write_file(file, b"new")
    assert (failure.value.filename, texts(tmp_path)) == (str(file), {"file": "old"})


def test_a_failure_to_clear_up_does_not_hide_the_first_one(tmp_path, monkeypatch):
    def fail(*_, **__):
        raise PermissionError

    def interrupted():
        with swapping_in(tmp_path / "file") as incoming:
            incoming.touch()
            patch.setattr(Path, "unlink", fail)
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupted()


def test_a_folder_that_appears_meanwhile_is_not_replaced(tmp_path):
    with pytest.raises(OSError, match="plan"), swapping_in(tmp_path / "plan") as incoming:
        write_files(tmp_path, {f"{incoming.name}/SKILL.md": "ours", "plan/SKILL.md": "mine"})
    assert texts(tmp_path) == {"plan/SKILL.md": "mine"}


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
class TestModes:
    @pytest.fixture(autouse=True)
    def no_umask(self):
        earlier = os.umask(0)
        yield
        os.umask(earlier)

    @pytest.mark.parametrize(("options", "mode"), [({}, 0o666), ({"is_private": True}, 0o600)])
    def test_a_new_file_may_be_private(self, tmp_path, options, mode):
        write_file(tmp_path / "a/b/file", b"new", **options)
        assert (texts(tmp_path), mode_of(tmp_path / "a/b/file")) == ({"a/b/file": "new"}, mode)

    def test_a_replacement_is_private_until_it_has_the_old_mode(self, tmp_path, monkeypatch):
        file, seen = write_files(tmp_path, {"file": "old"}) / "file", []
        file.chmod(0o640)
        monkeypatch.setattr(os, "fsync", lambda descriptor: seen.append(os.fstat(descriptor)))
        write_file(file, b"newer")
        assert [(stat.S_IMODE(status.st_mode), status.st_size) for status in seen] == [(0o600, 5)]
        assert (file.read_text(), mode_of(file)) == ("newer", 0o640)


def test_a_file_with_a_second_name_keeps_it(tmp_path):
    os.link(write_files(tmp_path, {"file": "old"}) / "file", tmp_path / "other")
    write_file(tmp_path / "file", b"new")
    assert texts(tmp_path) == {"file": "new", "other": "new"}
