"""Plans and their application, with no release in sight."""

import errno
import json
import os
import stat
from pathlib import Path

import pytest

from agentpack.core.errors import CheckFailed
from agentpack.installer import directory
from agentpack.installer.apply import _has_acl
from agentpack.installer.backups import Backups
from agentpack.installer.directory import Directory
from agentpack.installer.journal import decode_journal, encode_journal
from agentpack.installer.listing import MOUNTED, delete_tree, list_beneath
from agentpack.installer.plan import EDITED, IN_THE_WAY, WORK_PATH, Plan, make_plan
from agentpack.installer.work_folder import WorkFolder
from tests.support.installs import (
    as_nobody,
    carry_out,
    change,
    entries,
    give_away,
    inodes,
    killed_at,
    needs_root,
    plan_for,
    texts,
)
from tests.support.projects import write_files

pytestmark = pytest.mark.usefixtures("any_system")

BACKUP = ".agentpack/backup-1"
OLD = {"same": "s", "changes": "1", "goes/a": "a", "file": "f", "folder/x": "x", "link": Path("same")}
NEW = {"same": "s", "changes": "2", "comes/é/b": "b", "file/y": "y", "folder": "f", "link": Path("changes")}


@pytest.fixture
def root(tmp_path):
    return write_files(tmp_path / "root", OLD)


@pytest.fixture
def outside(tmp_path):
    folder = write_files(tmp_path / "outside", {"a": "a", "b": "outside"})
    before = inodes(folder)
    yield folder
    assert inodes(folder) == before


def recover(root, may_write=lambda _: True):
    return WorkFolder(root).recover(Backups.inside(root), may_write)


def test_a_plan_lists_everything_and_changes_nothing(root):
    write_files(root, {"mine": "mine"})
    before = inodes(root)
    assert plan_for(root, OLD, NEW, owned_folders=["goes", "comes"]) == Plan(
        write=("changes", "comes/é/b", "file/y", "folder", "link"),
        remove=entries({path: OLD[path] for path in OLD if path != "same"}),
        remove_folders=("goes", "folder"),
        keep=("same",),
    )
    assert inodes(root) == before


def test_applying_touches_only_what_differs_and_leaks_no_descriptor(root):
    before = inodes(write_files(root, {"mine/a": "mine"}))
    open_before = os.listdir("/dev/fd")
    assert change(root, OLD, NEW, owned_folders=["goes"]).saved == []
    assert os.listdir("/dev/fd") == open_before
    assert texts(root) == NEW | {"mine/a": "mine"}
    assert all(inodes(root)[path] == before[path] for path in ("same", "mine", "mine/a"))
    assert not {"goes", ".agentpack"} & set(os.listdir(root))


def test_single_files_and_links_in_a_shared_folder(tmp_path, monkeypatch):
    theirs = {".claude/skills/theirs/SKILL.md": "theirs", "src/main.py": "code", ".agentpack/other": "x"}
    first = {".claude/skills/a": Path("../../.agents/packages/p/a"), ".claude/agents/b.md": "1"}
    second = {".claude/agents/b.md": "2"}
    project = write_files(tmp_path / "project", theirs)
    before, listed, names = inodes(project), [], Directory.names
    monkeypatch.setattr(Directory, "names", lambda folder: listed.append(folder.path) or names(folder))

    change(project, {}, first)
    assert texts(project) == theirs | first
    change(project, first, second)
    assert texts(project) == theirs | second
    assert plan_for(project, second, {"src/main.py": "ours"}).back_up == {"src/main.py": IN_THE_WAY}
    change(project, second, {}, owned_folders=[".claude/agents", ".claude/skills"])
    assert inodes(project) == before
    assert {WORK_PATH in path for path in listed} == {True}


def test_conflicts_refuse_or_are_backed_up(root):
    mine = {"same": "S", "goes/a": "edited", "folder/deep/mine": "m", "comes": "a file", "link": Path("elsewhere")}
    before = inodes(write_files(root, mine))
    with pytest.raises(CheckFailed) as refusal:
        change(root, OLD, NEW)
    assert [(found.code, found.path, found.message) for found in refusal.value.findings] == [
        ("conflict", "comes", IN_THE_WAY),
        ("conflict", "folder/deep/mine", IN_THE_WAY),
        ("conflict", "goes/a", EDITED),
        ("conflict", "link", EDITED),
        ("conflict", "same", EDITED),
    ]
    assert inodes(root) == before
    change(root, OLD, NEW, back_up_conflicts=True)
    assert texts(root) == NEW | {f"{BACKUP}/{path}": text for path, text in mine.items()}
    assert stat.S_IMODE((root / BACKUP).stat().st_mode) == 0o700


@pytest.mark.parametrize("mode", [0o755, 0o4644, 0o2644])
def test_a_file_with_other_powers_is_the_users(root, mode):
    (root / "changes").chmod(mode)
    assert plan_for(root, OLD, NEW).back_up == {"changes": EDITED}


def test_a_pipe_is_never_opened_and_never_disposable(root):
    (root / "changes").unlink()
    for name in ("changes", "pipe"):
        os.mkfifo(root / name)
    plan = plan_for(root, OLD, NEW, disposable=["pipe"])
    assert (plan.back_up, plan.keep) == ({"changes": EDITED}, ("pipe", "same"))


def test_disposable_files_go_whatever_they_hold_unless_they_are_owned(root):
    write_files(root, {"cache": "c", "comes/é/b": "stale", "changes": "edited"})
    plan = plan_for(root, OLD, NEW, disposable=["cache", "comes/é/b", "changes", "absent"])
    assert (plan.back_up, {"cache", "comes/é/b"} <= plan.remove.keys()) == ({"changes": EDITED}, True)


def test_what_the_user_put_in_the_place_of_an_unwanted_file_stays(tmp_path, outside):
    root = write_files(tmp_path / "root", {"was-a-file/mine": "m", "was-a-folder": outside})
    assert plan_for(root, {"was-a-file": "f", "was-a-folder/a": "a", "gone/a": "a"}, {}) == Plan()


def test_nothing_is_written_beneath_a_link(root, outside):
    write_files(root, {"comes": outside})
    assert plan_for(root, OLD, NEW).back_up == {"comes": IN_THE_WAY}
    change(root, OLD, NEW, back_up_conflicts=True)
    assert texts(root) == NEW | {f"{BACKUP}/comes": outside}


def test_a_link_that_appears_between_the_look_and_the_step_is_not_followed(root, outside, monkeypatch):
    monkeypatch.setattr(directory, "HAS_DESCRIPTORS", True)
    write_files(root, {"swapped": outside})
    with Directory.open(root) as top, monkeypatch.context() as patch:
        patch.setattr(directory, "is_folder", lambda _: True)
        assert top.find("swapped") is None


def test_a_change_of_case_is_a_removal_and_a_write(tmp_path):
    """A second name for the file stands in for a file system that ignores case."""
    root = write_files(tmp_path / "root", {"Readme": "r"})
    if not (root / "README").exists():
        os.link(root / "Readme", root / "README")
    plan = plan_for(root, {"Readme": "r"}, {"README": "r"})
    assert plan == Plan(write=("README",), remove=entries({"Readme": "r"}))


@pytest.mark.parametrize("path", ["../a", "/a", "a//b", "a/./b", "", "a\0", ".agentpack", ".AgentPack/installing/x"])
def test_a_path_that_leads_elsewhere_is_refused(root, path):
    named = entries({path: "a"})
    for plan in (
        make_plan(root, named, {}),
        make_plan(root, {}, named),
        make_plan(root, {}, {}, disposable=[path]),
        make_plan(root, {}, {}, owned_folders=[path]),
    ):
        assert [(found.code, found.path) for found in plan.refusals] == [("path-unsafe", path)]


def test_a_folder_takes_only_plain_names(root):
    with Directory.open(root) as top, pytest.raises(OSError, match="not the name"):
        top.unlink("goes/a")


def test_windows_names_and_modes(root, monkeypatch):
    monkeypatch.setattr(directory, "IS_POSIX", False)
    names = ["a", "a.b", "..\\a", "c:a", ".. ", "a."]
    assert [name for name in names if directory.is_plain_name(name)] == ["a", "a.b"]
    program = {"same": entries(OLD)["same"]._replace(executable=True)}
    assert make_plan(root, program, program) == Plan(keep=("same",))


class TestChangesAfterThePlan:
    def apply_after(self, root, meddle):
        plan = plan_for(root, OLD, NEW, owned_folders=["goes"])
        meddle()
        carry_out(root, plan, NEW)
        return texts(root)

    def test_edits_and_new_files_in_the_way_are_backed_up(self, root):
        late = {"changes": "9", "goes/a": "A", "comes/é/b": "mine", "folder/late": "l"}
        after = self.apply_after(root, lambda: write_files(root, late))
        assert after == NEW | {f"{BACKUP}/{path}": text for path, text in late.items()}

    def test_a_folder_that_is_moved_in_stays(self, root, tmp_path):
        def move_in():
            (root / "goes/a").unlink()
            for place in ("moved", "goes/a"):
                write_files(tmp_path / "elsewhere", {"data": place}).rename(root / place)

        assert self.apply_after(root, move_in) == NEW | {"moved/data": "moved", "goes/a/data": "goes/a"}

    def test_a_folder_that_is_swapped_for_a_link_is_not_followed(self, root, outside):
        def swap():
            (root / "goes/a").unlink()
            (root / "goes").rmdir()
            write_files(root, {"goes": outside, "comes/é": outside})

        assert self.apply_after(root, swap) == NEW | {"goes": outside, f"{BACKUP}/comes/é": outside}

    def test_a_file_far_above_is_backed_up_under_its_own_path(self, root):
        new = {"goes/b/c/d/e": "new"}
        plan = plan_for(root, {}, new)
        write_files(root, {"goes/b": "mine"})
        assert carry_out(root, plan, new).saved == [("goes/b", root / BACKUP)]

    @pytest.mark.parametrize("has_hard_links", [True, False])
    def test_a_file_that_appears_at_the_last_moment_is_not_replaced(self, tmp_path, monkeypatch, has_hard_links):
        root, link = write_files(tmp_path / "root", {}), os.link

        def write_then_link(*names, **options):
            write_files(root, {"a": "mine"})
            return link(*names, **options) if has_hard_links else not_supported()

        with monkeypatch.context() as patch:
            patch.setattr(os, "link", write_then_link)
            with pytest.raises(FileExistsError):
                change(root, {}, {"a": "new"})
        assert recover(root)
        assert texts(root) == {"a": "new", f"{BACKUP}/a": "mine"}


def not_supported(*_, **__):
    raise OSError(errno.EPERM, "this file system cannot do that")


def test_a_file_system_without_hard_links(root, monkeypatch):
    monkeypatch.setattr(os, "link", not_supported)
    write_files(root, {"mine": "mine", "changes": "edited"})
    change(root, OLD, NEW, back_up_conflicts=True)
    assert texts(root) == NEW | {"mine": "mine", f"{BACKUP}/changes": "edited"}


@pytest.mark.parametrize(
    ("old", "staged", "expected"),
    [
        (0o600, 0o644, 0o600),
        (0o666, 0o644, 0o644),
        (0o440, 0o644, 0o440),
        (0o640, 0o755, 0o750),
        (0o744, 0o755, 0o744),
        (0o700, 0o644, 0o600),
    ],
)
def test_a_replaced_file_keeps_a_tightened_mode(root, old, staged, expected):
    (root / "changes").chmod(old)
    work = WorkFolder(root)
    with work.opened():
        (write_files(work.staging, {"changes": "2"}) / "changes").chmod(staged)
        work.apply(Plan(write=("changes",)), Backups.inside(root))
    assert stat.S_IMODE((root / "changes").stat().st_mode) == expected


def test_a_file_that_replaces_a_link_and_the_reverse(tmp_path):
    old, new = {"a": Path("b"), "b": "b"}, {"a": "a", "b": Path("a")}
    root = write_files(tmp_path / "root", old)
    change(root, old, new)
    assert texts(root) == new


def test_a_file_system_without_modes(root, monkeypatch):
    monkeypatch.setattr(os, "fchmod", not_supported)
    monkeypatch.setattr(os, "fchown", not_supported)
    change(root, OLD, NEW)
    assert texts(root) == NEW


def test_a_file_that_is_already_as_wanted_is_adopted(root):
    assert plan_for(root, {}, {"same": "s"}) == Plan(keep=("same",))


def test_every_folder_in_the_way_goes(root):
    assert plan_for(root, {}, {"folder": "", "goes": ""}).remove_folders == ("goes", "folder")


def test_a_disposable_name_that_is_not_utf8(root):
    try:
        write_files(root, {"caf\udce9": "cache"})
    except OSError:
        pytest.skip("this file system takes only UTF-8")
    change(root, OLD, OLD, disposable=["caf\udce9"])
    assert texts(root) == OLD


@needs_root
def test_every_reason_to_refuse_is_listed(public_path):
    files = ["open/edited", "open/hidden", "open/old", "open/cache", "open/stale", "roots/cache", "shut/a"]
    root = give_away(write_files(public_path / "root", dict.fromkeys(files, "x")))
    os.chown(root / "roots", 0, 0)
    for path in ("open/hidden", "open/old", "open/cache", "open/stale", "shut"):
        (root / path).chmod(0)
    old = {"open/edited": "y", "open/hidden": "x", "open/old": "x"}
    new = dict.fromkeys(["open/hidden", "open/stale", "roots/new", "shut"], "n")
    with as_nobody():
        plan = plan_for(root, old, new, disposable=["open/cache", "open/stale", "roots/cache"])
    assert [(found.path, found.message) for found in plan.refusals] == [
        ("open/edited", EDITED),
        ("open/hidden", "you may not read this"),
        ("open/old", "you may not read this"),
        ("open/stale", "you may not read this"),
        ("roots", "you may not write to this folder"),
        ("shut", "this folder cannot be read (Permission denied)"),
    ]
    assert plan.keep == ("open/cache", "roots/cache")
    assert "permissions" in plan.refusals[-1].hint


def test_nobody_else_can_reach_what_is_staged(root):
    with WorkFolder(root).opened():
        assert stat.S_IMODE((root / WORK_PATH).stat().st_mode) == 0o700


def test_no_journal_is_written_that_could_not_be_read_again(root, monkeypatch):
    monkeypatch.setenv("AGENTPACK_MAX_LOCK_BYTES", "100")
    with pytest.raises(CheckFailed, match=r"limit-exceeded.*journal\.json"):
        change(root, OLD, NEW)
    assert texts(root) == OLD
    write_files(root / WORK_PATH, {"journal.json": encode_journal(plan_for(root, OLD, NEW))})
    with pytest.raises(CheckFailed, match=r"limit-exceeded.*journal\.json"):
        recover(root)


def test_a_file_in_the_way_is_named_by_its_whole_path(root):
    assert plan_for(root, {}, {"goes/a/b/c": "c"}).back_up == {"goes/a": IN_THE_WAY}


def test_a_listing_goes_on_past_each_mount(tmp_path, outside, mounts, monkeypatch):
    monkeypatch.undo()
    root = write_files(tmp_path / "root", {"top/a/file": ""})
    mounts.bind(outside, write_files(root / "top/z", {}))
    with Directory.open(root) as top:
        listing = list_beneath(top)
        assert (listing.files, listing.closed) == (["top/a/file"], {"top/z": MOUNTED})
        with pytest.raises(OSError, match=rf"Errno {errno.EBUSY}.*top/z"):
            delete_tree(top, "top")


@needs_root
def test_a_listing_goes_on_past_a_closed_folder(public_path):
    (write_files(public_path, {"a/file": "", "z/file": ""}) / "z").chmod(0o700)
    with as_nobody(), Directory.open(public_path) as top:
        assert list_beneath(top).files == ["a/file"]


@needs_root
def test_a_sticky_folder_holds_back_others_but_not_root(public_path):
    root = write_files(public_path / "root", {"a": "a"})
    root.chmod(0o1777)
    with as_nobody():
        assert "only the owner" in plan_for(root, {"a": "a"}, {}).refusals[0].message
    assert plan_for(give_away(root), {"a": "a"}, {}).refusals == ()


def test_a_backup_never_replaces_another(root):
    write_files(root, {f"{BACKUP}/earlier": "e"} | dict.fromkeys("1234", "x"))
    backups = Backups.inside(root)
    with Directory.open(root) as top:
        for name, path in {"1": "a/b", "2": "a", "3": "a/b", "4": "a/c"}.items():
            backups.save(top, name, path)
    assert [folder.name for _, folder in backups.saved] == ["backup-2", "backup-3", "backup-4", "backup-4"]


class TestKills:
    def test_a_kill_at_any_point_is_finished_or_never_began(self, tmp_path):
        mine = {"same": "edited", "folder/mine": "m"}
        for point in range(1, 200):
            root = write_files(tmp_path / str(point), OLD | mine)
            plan = plan_for(root, OLD, NEW, back_up_conflicts=True)
            was_killed = killed_at(point, lambda: carry_out(root, plan, NEW))  # noqa: B023
            began = recover(root)
            after = texts(root)
            assert not (root / WORK_PATH).exists()
            if after == OLD | mine:
                assert not began
                continue
            saved = {path.split("/", 2)[2]: after.pop(path) for path in list(after) if path.startswith(".agentpack/")}
            assert (after, saved) == (NEW, mine)
            if not was_killed:
                break
        assert point in range(30, 199)

    def test_a_file_that_was_aside_when_the_journal_went_is_backed_up(self, root):
        write_files(root / WORK_PATH, {"aside/0123": "mine", "staging/a/b": "staged"})
        assert not recover(root)
        assert texts(root) == OLD | {f"{BACKUP}/0123": "mine"}

    def test_with_nothing_to_finish_nothing_is_written(self, root):
        os.utime(root, (0, 0))
        assert not recover(root)
        assert root.stat().st_mtime == 0

    def test_a_journal_holds_any_name(self):
        odd = "caf\udce9/é\n"
        plan = Plan((odd,), entries({odd: "a", "link": Path("é")}), {odd: EDITED}, (odd,))
        assert decode_journal(encode_journal(plan), lambda _: True) == plan


class TestForgedJournals:
    def forge(self, root, plan, staged=None, **members):
        journal = json.loads(encode_journal(plan)) | members
        write_files(root / WORK_PATH, {"journal.json": journal})
        write_files(root / WORK_PATH / "staging", staged or {})

    @pytest.mark.parametrize(
        ("plan", "members"),
        [
            (Plan(write=("../outside/b",)), {}),
            (Plan(write=(".git/hooks/x",)), {}),
            (Plan(remove=entries({"../outside/a": "a"})), {}),
            (Plan(back_up={"../outside": ""}), {}),
            (Plan(remove_folders=("/a",)), {}),
            (Plan(), {"version": 2}),
            (Plan(), {"write": [1]}),
            (Plan(), {"remove": None}),
            (Plan(), {"backUp": [[]]}),
        ],
    )
    def test_one_that_no_plan_could_give_is_refused(self, root, outside, plan, members):
        self.forge(root, plan, **members)
        before = inodes(root)
        with pytest.raises(CheckFailed) as refusal:
            recover(root, lambda path: not path.startswith(".git/"))
        assert [(found.code, found.path) for found in refusal.value.findings] == [
            ("upgrade-interrupted", str(root / WORK_PATH))
        ]
        assert inodes(root) == before

    def test_links_lead_nowhere(self, root, outside, tmp_path):
        (tmp_path / "empty").mkdir()
        write_files(root, {"out": outside, "up": tmp_path})
        plan = Plan(write=("staged/a", "tree", "out/b"), remove=entries({"out/a": "a"}), back_up={"out/b": ""})
        staged = {"staged": outside, "tree/.git/hooks/x": "x", "out/b": "new"}
        self.forge(root, plan._replace(remove_folders=("up/empty",)), staged)
        recover(root)
        assert texts(root) == OLD | {"up": tmp_path, "out/b": "new", f"{BACKUP}/out": outside}
        assert (tmp_path / "empty").is_dir()

    def test_a_staged_hard_link_gets_no_new_mode(self, root, tmp_path):
        other = write_files(tmp_path, {"other": "x"}) / "other"
        mode = other.stat().st_mode
        (root / "changes").chmod(0o400)
        self.forge(root, Plan(write=("changes",)))
        os.link(other, root / WORK_PATH / "staging/changes")
        recover(root)
        assert other.stat().st_mode == mode

    @pytest.mark.parametrize("link", [".agentpack", WORK_PATH, f"{WORK_PATH}/aside", f"{WORK_PATH}/staging"])
    def test_a_work_folder_that_is_a_link_is_not_used(self, root, outside, link):
        write_files(root, {link: outside})
        with pytest.raises(OSError, match=r"where a folder is needed|exists"):
            recover(root) or change(root, OLD, NEW)
        assert texts(root) == OLD | {link: outside}


def set_access_list(path, owner):
    """User 1000 may read, and the group and others may not."""
    rules = f"01000{owner}00ffffffff 02000400e8030000 04000000ffffffff 10000400ffffffff 20000000ffffffff"
    try:
        os.setxattr(path, "system.posix_acl_access", bytes.fromhex(f"02000000 {rules}"))
    except (OSError, AttributeError):
        pytest.skip("this file system has no access control lists")


@pytest.mark.parametrize(("owner", "expected"), [(6, 0o600), (4, 0o400)])
def test_the_mask_of_an_access_list_does_not_become_the_groups_permission(root, owner, expected):
    set_access_list(root / "changes", owner)
    change(root, OLD, NEW)
    assert stat.S_IMODE((root / "changes").stat().st_mode) == expected


def test_no_link_is_followed_to_an_access_list(root):
    set_access_list(root / "same", 6)
    assert (_has_acl(root / "same"), _has_acl(root / "link")) == (True, False)


def test_a_file_system_without_extended_attributes(root, monkeypatch):
    monkeypatch.setattr(os, "listxattr", not_supported, raising=False)
    (root / "changes").chmod(0o640)
    change(root, OLD, NEW)
    assert stat.S_IMODE((root / "changes").stat().st_mode) == 0o640


def test_a_system_without_extended_attributes(root, monkeypatch):
    monkeypatch.delattr(os, "listxattr", raising=False)
    change(root, OLD, NEW)
    assert texts(root) == NEW


@pytest.mark.parametrize(
    ("members", "reason"),
    [
        ({"version": 2}, "another version"),
        ({"remove": None}, "wrong type"),
        ({"write": ["../a"]}, "would not change"),
        ({"witnesses": {"../a": []}}, "would not change"),
        ({"witnesses": {"absent": [], "same": ["another digest"]}}, "installed here since"),
    ],
)
def test_a_refused_journal_says_why(root, members, reason):
    write_files(root / WORK_PATH, {"journal.json": json.loads(encode_journal(Plan())) | members})
    with pytest.raises(CheckFailed, match=reason):
        recover(root)
