"""`unpack` into folders with mounts, other owners, deep trees and leftovers. All of it is real."""

import fcntl
import os
import shutil
import stat
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import pytest
import tomlkit

import agentpack
from agentpack.core.atomic import folder_lock
from agentpack.installer.apply import Application
from agentpack.installer.backups import Backups
from agentpack.installer.directory import Directory
from agentpack.installer.journal import encode_journal
from agentpack.installer.listing import MOUNTED
from agentpack.installer.plan import WORK_PATH, Plan
from agentpack.installer.release_folder import _scratch_beside, installing
from agentpack.installer.stock import read_installed
from agentpack.installer.survey import Obstacle, Survey
from agentpack.installer.work_folder import WorkFolder
from agentpack.manifests.model import Manifest
from tests.support.installs import (
    NOBODY,
    as_nobody,
    carry_out,
    give_away,
    inodes,
    killed_at,
    needs_root,
    plan_for,
    texts,
)
from tests.support.projects import write_files
from tests.support.publisher import Publisher

WIDE = {"network": {"egress": ["a.example.com"]}}


class Releases:
    def __init__(self, folder):
        publisher = Publisher(folder)
        self.pub = publisher.pub
        self.policy = folder / "policy.toml"
        signer = {"applications": ["*"], "public_key": self.pub.read_text(), "upgrades": "grants"}
        self.policy.write_text(tomlkit.dumps({"version": 1, "keys": {"publisher": signer}}))
        self.v1 = publisher.release({"docs/a.md": "1", "docs/same.md": "s", "old/b.md": "b"})
        self.v2 = publisher.release({"docs/a.md": "2", "docs/same.md": "s", "new/c.md": "c"}, "2.0.0")
        self.wide = publisher.release(version="3.0.0", authority=WIDE)
        self.wider = publisher.release(version="nightly", authority=WIDE | {"identity": "principal"})
        self.other = publisher.release(application={"id": "com.example.other", "name": "Other", "version": "2.0.0"})
        self.unsigned = publisher.build(version="4.0.0")

    def unpack(self, bundle, folder, **options):
        """Under a policy that lets prose change, since these tests are about the folder."""
        release = agentpack.unpack(bundle, folder, policy=self.policy, **options)
        return [(found.code, found.path) for found in release.findings if found.code != "upgrade-level"]

    def refusal(self, bundle, folder, **options):
        """The errors, after making sure that nothing changed."""
        before = inodes(folder.parent)
        with pytest.raises(agentpack.AgentpackError) as refusal:
            self.unpack(bundle, folder, **options)
        assert inodes(folder.parent) == before
        return [(found.code, found.path) for found in refusal.value.findings if found.severity == "error"]

    def verified_version(self, folder):
        try:
            return agentpack.verify(folder, keys=[self.pub]).record["application"]["version"]
        except agentpack.AgentpackError:
            return None


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    return Releases(tmp_path_factory.mktemp("releases"))


@pytest.fixture
def releases(originals, public_path, monkeypatch):
    """Copies that another user can read."""
    copies = object.__new__(Releases)
    for name, path in vars(originals).items():
        for file in path.parent.glob(f"{path.name}*"):
            shutil.copyfile(file, public_path / file.name)
        setattr(copies, name, public_path / path.name)
    monkeypatch.setenv("AGENTPACK_HOME", str(public_path / "home"))
    return copies


@pytest.fixture
def folder(releases, public_path):
    releases.unpack(releases.v1, public_path / "site/agent")
    return public_path / "site/agent"


@pytest.fixture
def volume(public_path):
    volume = write_files(public_path / "volume", {"db": "data", "b.md": "b", "__pycache__/x.pyc": "x"})
    before = inodes(volume)
    yield volume
    assert inodes(volume) == before


@pytest.mark.usefixtures("any_system")
def test_an_upgrade_leaves_the_release_and_nothing_else(releases, folder):
    caches = ["old/__pycache__/b.pyc", "mine/.DS_Store", ".mypy_cache/3.11/a.data.json"]
    write_files(folder, dict.fromkeys(caches, "cache") | {"docs/same.md": None})
    assert releases.unpack(releases.v2, folder) == []
    assert releases.verified_version(folder) == "2.0.0"
    assert [path.name for path in sorted(folder.iterdir()) if path.is_dir()] == [".agentpack", "docs", "mine", "new"]
    assert sorted(os.listdir(folder / ".agentpack")) == ["release.json", "signatures.jsonl"]
    assert os.listdir(folder.parent) == ["agent"]


def test_the_same_release_again_touches_nothing_even_from_the_folder_itself(releases, folder):
    before = inodes(folder)
    assert releases.unpack(releases.v1, folder) == releases.unpack(folder, folder) == []
    assert inodes(folder) == before


def test_an_unsigned_release_keeps_no_old_signature(releases, folder):
    releases.unpack(releases.unsigned, folder, allow_unsigned=True, accept_authority=True)
    assert os.listdir(folder / ".agentpack") == ["release.json"]


def test_findings_count_what_is_kept_and_name_the_backup(releases, folder):
    write_files(folder, {"mine": "m", "docs/mine": "m", "new/c.md": "c", "docs/a.md": "edited", ".DS_Store": ""})
    release = agentpack.unpack(releases.v2, folder, policy=releases.policy, backup_conflicts=True)
    assert [found.message for found in release.findings if found.code != "upgrade-level"] == [
        f"this file of the release was edited here; yours is in {folder}.backup-1",
        "kept 2 files that the release does not hold",
    ]


def test_a_file_that_is_backed_up_does_not_count_as_kept(releases, folder):
    write_files(folder, {"new": "in the way"})
    assert releases.unpack(releases.v2, folder, backup_conflicts=True) == [("conflict", "new")]


def test_a_new_folder_is_staged_in_private_where_the_next_run_finds_it(tmp_path):
    with installing(tmp_path / "agent") as new:
        assert new.staging == _scratch_beside(tmp_path / "agent") / "staging"
        assert stat.S_IMODE(new.scratch.stat().st_mode) == 0o700


def test_nothing_above_the_parent_is_locked(tmp_path):
    above = os.open(tmp_path, os.O_RDONLY)
    with installing(tmp_path / "site/agent") as new:
        fcntl.flock(above, fcntl.LOCK_EX | fcntl.LOCK_NB)
        assert new.staging.is_dir()
    os.close(above)


def test_another_application_is_refused(releases, folder):
    assert releases.refusal(releases.other, folder, accept_authority=True) == [("other-application", None)]


def test_each_consent_covers_one_thing(releases, folder):
    with pytest.raises(agentpack.CheckFailed) as refusal:
        releases.unpack(releases.wider, folder)
    downgrade, *widened = (found for found in refusal.value.findings if found.severity == "error")
    assert downgrade.message == "nightly cannot be shown to be newer than the installed 1.0.0"
    assert [(found.code, bool(found.hint)) for found in widened] == [
        ("authority-widened", True),
        ("authority-widened", True),
    ]
    assert releases.refusal(releases.wider, folder, accept_authority=True) == [("downgrade", None)]
    assert releases.refusal(releases.wider, folder, allow_downgrade=True) == [("authority-widened", None)] * 2
    findings = releases.unpack(releases.wider, folder, allow_downgrade=True, accept_authority=True)
    assert [code for code, _ in findings] == ["downgrade", "authority-widened", "authority-widened"]
    assert releases.unpack(releases.wider, folder) == []


def test_an_older_version_is_called_older(releases, folder):
    releases.unpack(releases.v2, folder)
    with pytest.raises(agentpack.CheckFailed, match=r"1\.0\.0 is older than the installed 2\.0\.0"):
        releases.unpack(releases.v1, folder)


def test_a_deleted_manifest_comes_back(releases, folder):
    releases.unpack(releases.v2, write_files(folder, {"agentapp.json": None}))
    assert releases.verified_version(folder) == "2.0.0"


def test_what_is_installed_is_read_with_or_without_its_manifest(folder):
    installed = read_installed(folder)
    assert installed.lock_bytes == (folder / "app.lock.json").read_bytes()
    assert installed.descriptor is not None
    write_files(folder, {"agentapp.json": None})
    assert read_installed(folder).manifest == Manifest(installed.manifest.format, "agentapp.json", {}, {})


def test_an_edited_lock_is_refused(releases, folder):
    write_files(folder, {"app.lock.json": "{}"})
    assert releases.refusal(releases.v2, folder) == [("lock-mismatch", str(folder / "app.lock.json"))]


@pytest.mark.parametrize("content", ["mine", ".agentpack/mine"])
def test_only_an_empty_folder_is_filled(releases, public_path, content):
    folder = write_files(public_path / "site/agent", {content: "mine", "lost+found/1": "x"})
    for place in (folder, folder / content):
        assert releases.refusal(releases.v1, place) == [("destination-in-use", str(place))]
    (folder / content).unlink()
    assert releases.unpack(releases.v1, folder) == [("files-kept", None)]


@needs_root
def test_a_folder_with_no_parent_is_locked_once(tmp_path):
    def open_a_root_of_its_own():
        os.chroot(write_files(tmp_path, {"mine": "mine"}))
        with pytest.raises(agentpack.CheckFailed, match="destination-in-use"), installing(Path("/")):
            pass

    assert not killed_at(0, open_a_root_of_its_own)


@pytest.mark.parametrize("held", [".", ".."])
def test_two_runs_take_turns(releases, folder, held):
    waiting = threading.Thread(target=releases.unpack, args=(releases.v2, folder))
    with folder_lock(folder / held):
        waiting.start()
        waiting.join(0.3)
        assert releases.verified_version(folder) == "1.0.0"
    waiting.join()
    assert releases.verified_version(folder) == "2.0.0"


def test_modes_and_extended_attributes_are_kept(releases, folder):
    write_files(folder, {"memory/a": "mine"})
    for name in ("docs/a.md", "docs/same.md"):
        (folder / name).chmod(0o600)
    try:
        for name in (".", "docs", "memory"):
            os.setxattr(folder / name, "user.label", b"mine")
    except (OSError, AttributeError):
        pytest.skip("there are no extended attributes here")
    releases.unpack(releases.v2, folder)
    assert {stat.S_IMODE((folder / name).stat().st_mode) for name in ("docs/a.md", "docs/same.md")} == {0o600}
    assert {os.getxattr(folder / name, "user.label") for name in (".", "docs", "memory")} == {b"mine"}


@pytest.fixture
def bury():
    """Puts a file 1,100 folders down, and returns a function that says whether it is still there."""
    tops = []

    def make(top, name):
        write_files(top, {"mine": "mine"})
        tops.append(top)
        path = "/".join([name] * 1100)
        with Directory.open(top) as root, root.make_folders(path) as bottom:
            root.move("mine", bottom, "mine")

        def is_there():
            with Directory.open(top) as root, root.find(path) as bottom:
                return bottom.names() == ["mine"]

        return is_there

    yield make
    subprocess.run(["rm", "-rf", *tops], check=True)


@pytest.mark.parametrize(
    ("name", "code"), [("d", "file-added"), ("longer", "disk-error")], ids=["within PATH_MAX", "beyond PATH_MAX"]
)
@pytest.mark.slow
def test_a_very_deep_folder_is_kept(releases, folder, bury, cli, name, code):
    is_there = bury(folder / "deep", name)
    releases.unpack(releases.v2, folder)
    assert is_there()
    assert cli("verify", folder, "--key", releases.pub, "--json", expect=None).errors == [code]


@pytest.mark.slow
def test_a_folder_too_deep_to_list_is_refused_if_it_is_in_the_way(releases, folder, bury):
    (folder / "new").mkdir()
    is_there = bury(folder / "new/c.md", "long" * 60)
    with pytest.raises(agentpack.CheckFailed, match=r"destination-blocked.*cannot be read"):
        releases.unpack(releases.v2, folder, backup_conflicts=True)
    assert (is_there(), (folder / "docs/a.md").read_text()) == (True, "1")


class TestMounts:
    @pytest.mark.parametrize("place", ["state", "old"])
    def test_a_volume_is_upgraded_around(self, releases, folder, volume, mounts, place):
        (folder / place).mkdir(exist_ok=True)
        mounts.bind(volume, folder / place)
        releases.unpack(releases.v2, folder)
        assert (texts(folder / place), (folder / "docs/a.md").read_text()) == (texts(volume), "2")

    @pytest.mark.parametrize("place", ["docs", "new", "new/c.md", "new/c.md/inner"])
    def test_a_volume_where_the_release_has_files_is_refused(self, releases, folder, volume, mounts, place):
        (folder / place).mkdir(parents=True, exist_ok=True)
        mounts.bind(volume, folder / place)
        assert releases.refusal(releases.v2, folder, backup_conflicts=True) == [("destination-blocked", place)]

    def test_single_files(self, releases, folder, volume, mounts):
        mounts.bind(volume / "b.md", folder / "old/b.md")
        assert releases.unpack(releases.v2, folder) == []
        mounts.bind(volume / "db", folder / "docs/a.md")
        assert releases.refusal(releases.v2, folder, backup_conflicts=True) == [("destination-blocked", "docs/a.md")]

    def test_a_mount_point_with_a_read_only_parent(self, releases, public_path, mounts):
        folder, volume = write_files(public_path / "site/agent", {}), write_files(public_path / "volume", {})
        mounts.bind(folder.parent, folder.parent, read_only=True)
        mounts.bind(volume, folder)
        releases.unpack(releases.v1, folder)
        assert releases.verified_version(folder) == "1.0.0"
        write_files(folder, {"docs/a.md": "edited"})
        assert releases.unpack(releases.v2, folder, backup_conflicts=True) == [("conflict", "docs/a.md")]
        assert texts(volume / ".agentpack/backup-1") == {"docs/a.md": "edited"}
        shutil.rmtree(volume / ".agentpack/backup-1")
        assert releases.verified_version(folder) == "2.0.0"

    def test_a_backup_stays_on_the_volume(self, releases, folder, mounts):
        mounts.bind(write_files(folder, {"docs/a.md": "edited"}), folder)
        releases.unpack(releases.v2, folder, backup_conflicts=True)
        assert (os.listdir(folder.parent), texts(folder / ".agentpack/backup-1")) == (
            ["agent"],
            {"docs/a.md": "edited"},
        )

    def test_a_volume_that_comes_after_the_plan(self, tmp_path, volume, mounts):
        old, new = {"a/b.md": "b"}, {"a/db/c": "c"}
        root = write_files(tmp_path / "root", old)
        empty = write_files(tmp_path / "other/empty", {})
        plan = plan_for(root, old, new, owned_folders=["b/empty"])
        mounts.bind(volume, root / "a")
        mounts.bind(empty.parent, write_files(root / "b", {}))
        with pytest.raises(OSError, match="another mount"):
            carry_out(root, plan, new)
        mounts.close()
        assert WorkFolder(root).recover(Backups.inside(root), bool)
        assert (texts(root), empty.is_dir()) == (new, True)

    def test_a_volume_in_the_work_folder_is_not_emptied(self, releases, folder, volume, mounts):
        mounts.bind(volume, write_files(folder / WORK_PATH / "staging/state", {}))
        with pytest.raises(agentpack.StorageError, match="is a mount"):
            releases.unpack(releases.v2, folder)

    def test_device_numbers_tell_where_there_are_no_mount_ids(self, monkeypatch):
        monkeypatch.setattr("agentpack.installer.mounts._DESCRIPTOR_INFO", "/no/such/folder")
        with Directory.open("/") as top:
            assert top.mount == (None, os.stat("/").st_dev)
            assert top.is_mount_point("dev", top.status("dev"))
            assert not top.is_mount_point("etc", top.status("etc"))
            with closing(Survey(top)) as survey:
                assert survey.obstacle(survey.locate("dev")) == Obstacle("dev", MOUNTED)


@needs_root
class TestOtherUsers:
    @pytest.fixture
    def folder(self, folder):
        give_away(folder.parent)
        return folder

    def refusal(self, releases, folder):
        before = inodes(folder.parent)
        with as_nobody(), pytest.raises(agentpack.CheckFailed) as refusal:
            releases.unpack(releases.v2, folder, backup_conflicts=True)
        assert inodes(folder.parent) == before
        return [(found.code, found.path) for found in refusal.value.findings if found.severity == "error"]

    @pytest.mark.parametrize("mode", [0o755, 0o700, 0o744])
    def test_roots_logs_and_caches_are_left_alone(self, releases, folder, mode):
        write_files(folder, {"logs/today": "log", "logs/__pycache__/a.pyc": "", ".DS_Store": "unreadable"})
        (folder / ".DS_Store").chmod(0o600)
        (folder / "logs").chmod(mode)
        before = inodes(folder / "logs")
        with as_nobody():
            releases.unpack(releases.v2, folder)
        assert (inodes(folder / "logs"), (folder / "docs/a.md").read_text()) == (before, "2")

    @pytest.mark.parametrize(
        ("path", "mode"), [("docs", 0o755), ("docs", 0o700), ("old", 0o755), ("docs/a.md", 0o600), (".", 0o755)]
    )
    def test_what_cannot_be_done_is_refused_first(self, releases, folder, path, mode):
        os.chown(folder / path, 0, 0)
        (folder / path).chmod(mode)
        assert self.refusal(releases, folder) == [("destination-blocked", path)]

    def test_a_sticky_folder(self, releases, folder):
        for path in ("docs", "docs/a.md", "old", "old/b.md"):
            os.chown(folder / path, 0, 0)
        (folder / "docs").chmod(0o1777)
        (folder / "old").chmod(0o777)
        assert self.refusal(releases, folder) == [("destination-blocked", "docs/a.md")]
        os.chown(folder / "docs/a.md", NOBODY, NOBODY)
        with as_nobody():
            releases.unpack(releases.v2, folder)
        assert releases.verified_version(folder) == "2.0.0"

    @pytest.mark.parametrize("mode", [0o755, 0o711])
    def test_a_parent_that_is_roots(self, releases, folder, mode):
        give_away(write_files(folder, {"docs/a.md": "edited"}))
        os.chown(folder.parent, 0, 0)
        folder.parent.chmod(mode)
        with as_nobody():
            releases.unpack(releases.v2, folder, backup_conflicts=True)
        assert texts(folder / ".agentpack/backup-1") == {"docs/a.md": "edited"}

    def test_a_replaced_file_keeps_its_owner(self, releases, folder):
        releases.unpack(releases.v2, folder)
        assert ((folder / "docs/a.md").stat().st_uid, (folder / "docs/a.md").stat().st_gid) == (NOBODY, NOBODY)

    def test_a_file_that_can_no_longer_be_read_is_not_proven(self, folder):
        plan = plan_for(folder, {"old/b.md": "b"}, {})
        (folder / "old/b.md").chmod(0)
        with as_nobody():
            assert carry_out(folder, plan, {}).saved == [("old/b.md", folder / ".agentpack/backup-1")]


class TestKills:
    @pytest.mark.parametrize(
        "start", ["missing", *(pytest.param(start, marks=pytest.mark.slow) for start in ("empty", "installed"))]
    )
    def test_half_of_a_release_never_verifies_and_a_rerun_finishes(self, releases, folder, public_path, start):
        old = texts(folder)
        finished = public_path / "finished"
        releases.unpack(releases.v2, finished)
        seen = set()
        for point in range(1, 200):
            copy = write_files(public_path / str(point), {}) / "agent"
            if start != "missing":
                write_files(copy, old if start == "installed" else {})
            was_killed = killed_at(point, lambda: releases.unpack(releases.v2, copy))  # noqa: B023
            version = releases.verified_version(copy)
            seen.add(version)
            assert version is None or texts(copy) == {"1.0.0": old, "2.0.0": texts(finished)}[version]
            releases.unpack(releases.v2, copy)
            assert (inodes(copy).keys(), texts(copy)) == (inodes(finished).keys(), texts(finished))
            assert os.listdir(copy.parent) == ["agent"]
            if not was_killed:
                break
        assert {None, "2.0.0"} <= seen

    @pytest.fixture
    def interrupted(self, releases, folder, monkeypatch):
        """The upgrade to 2.0.0 has removed what it removes, and written nothing."""

        def interrupt(*_):
            raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(Application, "_write", interrupt)
            with pytest.raises(KeyboardInterrupt):
                releases.unpack(releases.v2, folder)
        return folder

    @pytest.mark.parametrize(("name", "code"), [("v1", "downgrade"), ("wide", "authority-widened")])
    def test_the_gate_holds_afterwards_and_a_refusal_still_names_the_backup(self, releases, interrupted, name, code):
        write_files(interrupted, {"docs/a.md": "edited since"})
        with pytest.raises(agentpack.CheckFailed) as refusal:
            releases.unpack(getattr(releases, name), interrupted)
        codes = [found.code for found in refusal.value.findings if found.code != "upgrade-level"]
        assert codes == [code, "upgrade-interrupted", "conflict"]
        assert refusal.value.findings[-1].message.startswith("this was in the way")
        assert releases.verified_version(interrupted) == "2.0.0"
        assert texts(interrupted.with_name("agent.backup-1")) == {"docs/a.md": "edited since"}

    def test_another_release_can_follow(self, releases, interrupted):
        findings = releases.unpack(releases.wide, interrupted, accept_authority=True)
        assert findings == [("upgrade-interrupted", None), ("authority-widened", None)]
        assert releases.verified_version(interrupted) == "3.0.0"

    def test_a_journal_is_not_replayed_over_another_release(self, releases, interrupted, tmp_path):
        releases.unpack(releases.wide, tmp_path / "newer")
        shutil.copytree(tmp_path / "newer", interrupted, dirs_exist_ok=True)
        assert releases.refusal(releases.v2, interrupted) == [("upgrade-interrupted", str(interrupted / WORK_PATH))]

    def test_a_folder_that_is_not_ours_is_not_cleared_up(self, releases, tmp_path):
        folder = write_files(tmp_path / "site/mine", {f"{WORK_PATH}/notes.txt": "mine", "a.txt": "mine"})
        assert releases.refusal(releases.v1, folder) == [("destination-in-use", str(folder))]

    def test_a_journal_does_not_make_a_folder_ours(self, tmp_path):
        write_files(tmp_path, {f"mine/{WORK_PATH}/journal.json": encode_journal(Plan()), "mine/a.txt": "mine"})
        with pytest.raises(agentpack.CheckFailed, match="destination-in-use"), installing(tmp_path / "mine"):
            pass

    def test_a_journal_cannot_write_what_no_release_may_hold(self, releases, interrupted):
        journal = interrupted / WORK_PATH / "journal.json"
        journal.write_text(journal.read_text().replace("new/c.md", ".git/config"))
        assert releases.refusal(releases.v2, interrupted) == [("upgrade-interrupted", str(journal.parent))]
