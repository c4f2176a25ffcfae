"""The store: many releases in one folder, under one plan."""

import os
import shutil
from contextlib import ExitStack

import pytest

from agentpack.bundle.sinks import Extractor
from agentpack.core.about import LOCK_PATH, RECORD_PATH, STORE_PATH
from agentpack.core.context import Context
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import has_errors
from agentpack.installer.apply import Application
from agentpack.installer.plan import EDITED, WORK_PATH
from agentpack.installer.store import opened_store
from agentpack.sources.opening import open_verified
from agentpack.sources.source import TarballSource
from agentpack.trust.policy import choose_policy
from tests.support.installs import inodes, texts
from tests.support.projects import write_files
from tests.support.publisher import Publisher

KIT = f"{STORE_PATH}/kit"
HIDDEN = {".gitignore": "*\n"}


@pytest.fixture(scope="module")
def releases(tmp_path_factory):
    publisher = Publisher(tmp_path_factory.mktemp("store"))
    one = publisher.release({"docs/a.md": "1", "old/b.md": "b"})
    return publisher.pub, {1: one, 2: publisher.release({"docs/a.md": "2", "new/c.md": "c"}, "2.0.0")}


class Site:
    def __init__(self, root, releases):
        self.root, self.store, self.kit = root, root / STORE_PATH, root / KIT
        self.backup = self.store / ".agentpack/backup-1"
        self.pub, self.bundles = releases

    def opened(self, is_writable=True):
        return opened_store(self.store, self.root, is_writable=is_writable)

    def stage(self, store, stack, name, version):
        source, sink = TarballSource(self.bundles[version], Context()), Extractor(store.staging_for(name))
        return stack.enter_context(open_verified(source, choose_policy([self.pub], None), sink))

    def sync(self, leaving=(), ours=("kit",), back_up=False, unloading=(), **versions):
        """Each finding's code and path. With an error among them, nothing is applied."""
        with self.opened() as store, ExitStack() as stack:
            staged = {name: self.stage(store, stack, name, version) for name, version in versions.items()}
            # A run plans several times.
            store.plan(staged, leaving, ours, back_up=back_up)
            planned = store.plan(staged, leaving, ours, back_up=back_up, unloading=unloading)
            self.findings = [*store.findings, *planned.findings]
            if not has_errors(self.findings):
                self.findings += store.apply(planned)
        return [(found.severity, found.code, found.path) for found in self.findings]


@pytest.fixture
def site(tmp_path, releases):
    site = Site(write_files(tmp_path / "project", {}), releases)
    assert site.sync(kit=1) == []
    return site


def test_a_package_is_upgraded_beside_another_and_removed_without_a_trace(site):
    write_files(site.kit, {"docs/__pycache__/a.pyc": ""})
    assert site.sync(kit=2, other=2) == []
    assert (texts(site.kit), inodes(site.kit).keys()) == (
        texts(site.store / "other"),
        inodes(site.store / "other").keys(),
    )
    assert site.sync(leaving=["kit", "other", "gone"], ours=["kit", "other", "gone"]) == []
    assert os.listdir(site.store) == []


def test_a_run_with_nothing_to_do_leaves_no_folder(tmp_path, releases):
    site = Site(write_files(tmp_path / "project", {}), releases)
    with site.opened(is_writable=False):
        assert os.listdir(site.root) == []
    assert (site.sync(), os.listdir(site.root)) == ([], [])


def test_what_a_folder_says_of_itself(site):
    write_files(site.store, {"kit+tool/a": "", "kitchen/a": "", "link": site.kit})
    with site.opened() as store, ExitStack() as stack:
        release = site.stage(store, stack, "kit", 1)
        assert store.content_digest_of("kit") == release.contents.record.facts.lock.digest
        assert (store.folder_of("kit"), store.folder_of("link"), store.folder_of("kitchen")) == (site.kit, None, None)
        assert (store.plugins_of("kit"), store.content_digest_of("kitchen")) == (["kit+tool"], None)
        (site.kit / RECORD_PATH).write_text("damaged")
        assert store.content_digest_of("kit") is None


def test_an_edit_stops_an_upgrade_or_goes_to_a_backup(site):
    write_files(site.kit, {"docs/a.md": "edited"})
    assert site.sync(kit=2) == [("error", "conflict", f"{KIT}/docs/a.md")]
    assert site.findings[0].message == EDITED
    assert site.sync(kit=2, back_up=True) == [("warning", "conflict", f"{KIT}/docs/a.md")]
    assert texts(site.backup) == {"kit/docs/a.md": "edited", **HIDDEN}


def test_an_added_file_cannot_stay_in_a_package_but_its_dependencies_can(site):
    write_files(site.kit, {"hooks.json": "mine", "new/c.md": "c", "node_modules/a": "mine"})
    kept = ("warning", "files-kept", KIT)
    assert site.sync(kit=2) == [kept, ("error", "conflict", f"{KIT}/hooks.json")]
    assert "nobody signed it" in site.findings[1].message
    assert site.sync(kit=2, back_up=True) == [kept, ("warning", "conflict", f"{KIT}/hooks.json")]
    assert (site.kit / "node_modules/a").exists()
    assert not (site.kit / ".gitignore").exists()


@pytest.mark.parametrize("added", [{"notes.md": "mine"}, {".gitignore": "mine"}])
def test_a_removal_leaves_added_files_and_hides_them_from_git(site, added):
    write_files(site.kit, added)
    assert site.sync(leaving=["kit"]) == [("warning", "files-kept", KIT)]
    assert texts(site.kit) == HIDDEN | added


def test_unloading_needs_no_leave_and_takes_every_added_file_out(site):
    write_files(site.kit, {"docs/a.md": "edited", "skills/x/SKILL.md": "mine"})
    site.sync(leaving=["kit"], unloading=["kit"])
    assert texts(site.backup) == {"kit/docs/a.md": "edited", "kit/skills/x/SKILL.md": "mine", **HIDDEN}
    assert not site.kit.exists()


def test_without_its_lock_no_file_is_proven(site):
    (site.kit / LOCK_PATH).write_text("damaged")
    site.sync(leaving=["kit"])
    assert (site.kit / "docs/a.md").read_text() == "1"


def test_a_folder_that_is_not_ours_is_in_the_way(site):
    shutil.copytree(site.kit, site.store / "other")
    in_use = [("error", "destination-in-use", f"{STORE_PATH}/{name}") for name in ("kit", "other")]
    assert site.sync(kit=2, other=2, ours=(), back_up=True) == in_use
    shutil.rmtree(site.kit)
    write_files(site.kit, {"notes.md": "mine"})
    assert site.sync(kit=2, ours=()) == in_use[:1]
    assert site.sync(kit=2, ours=(), back_up=True) == [("warning", "conflict", f"{KIT}/notes.md")]


def test_a_path_that_cannot_be_changed_is_named_from_the_project(site, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_, **__: False)
    assert ("error", "destination-blocked", f"{KIT}/docs") in site.sync(kit=2)


class TestAfterAKill:
    @pytest.fixture(autouse=True)
    def interrupted(self, site, monkeypatch):
        def interrupt(*_):
            raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(Application, "_write", interrupt)
            with pytest.raises(KeyboardInterrupt):
                site.sync(kit=2)

    def test_only_a_run_that_may_write_finishes_it(self, site):
        write_files(site.kit, {"docs/a.md": "edited since"})
        with site.opened(is_writable=False) as store:
            assert store.work.has_journal
        assert site.sync() == [("info", "upgrade-interrupted", None), ("warning", "conflict", f"{KIT}/docs/a.md")]
        assert (site.kit / "docs/a.md").read_text() == "2"
        assert texts(site.backup) == {"kit/docs/a.md": "edited since", **HIDDEN}

    @pytest.mark.parametrize("path", [".wrappers/c.md", "kit/.git/config"])
    def test_a_journal_writes_only_what_a_package_may_hold(self, site, path):
        journal = site.store / WORK_PATH / "journal.json"
        journal.write_text(journal.read_text().replace("kit/new/c.md", path))
        with pytest.raises(CheckFailed, match="upgrade-interrupted"):
            site.sync()
