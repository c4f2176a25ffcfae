"""`unpack` over an installed release."""

import shutil
from pathlib import Path

import pytest

import agentpack
from tests.support.projects import snapshot, without_links_on_windows, write_files
from tests.support.tools import REPOSITORY

MINE = without_links_on_windows(
    {"notes.md": "mine", "memory/deep/a.json": "{}", "knowledge/mine.md": "mine", "shortcut": Path("/nowhere")}
)


@pytest.fixture
def installed(publisher, tmp_path):
    folder = tmp_path / "site/agent"
    agentpack.unpack(publisher.release({"knowledge/old.md": "old"}), folder, keys=[publisher.pub])
    return write_files(folder, MINE)


@pytest.fixture
def upgrade(cli, publisher, installed):
    def run(bundle, *flags, expect=0):
        before = snapshot(installed.parent)
        result = cli("unpack", bundle, installed, "--key", publisher.pub, "--json", *flags, expect=expect)
        assert expect == 0 or snapshot(installed.parent) == before
        return result

    return run


def test_files_that_were_added_here_are_kept(publisher, installed, upgrade):
    (installed / "inbox").mkdir()
    (installed / "memory").chmod(0o700)
    mode = (installed / "memory").stat().st_mode
    before = snapshot(installed)
    upgrade(publisher.release({"knowledge/new.md": "new"}, "1.1.0"), "--accept-authority")
    after = snapshot(installed)
    assert all(after[path] == before[path] for path in MINE)
    assert (after.keys() - before.keys(), before.keys() - after.keys()) == ({"knowledge/new.md"}, {"knowledge/old.md"})
    assert ((installed / "inbox").is_dir(), (installed / "memory").stat().st_mode) == (True, mode)
    assert list(installed.parent.iterdir()) == [installed]


def test_conflicts_are_listed_first_and_can_be_backed_up(publisher, installed, upgrade):
    write_files(installed, {"AGENTS.md": "edited", "knowledge/old.md": "edited too", "same.md": "same"})
    new = publisher.release({"notes.md": "theirs", "memory": Path("docs"), "docs/a.md": "", "same.md": "same"}, "1.1.0")
    conflicts = ["AGENTS.md", "knowledge/old.md", "memory/deep/a.json", "notes.md"]
    findings = upgrade(new, "--accept-authority", expect=1).json["findings"]
    assert [finding["path"] for finding in findings if finding["severity"] == "error"] == conflicts
    before = snapshot(installed)
    upgrade(new, "--backup-conflicts", "--accept-authority")
    assert snapshot(installed.with_name("agent.backup-1")) == {path: before[path] for path in conflicts}
    assert ((installed / "notes.md").read_text(), list((installed / "docs").iterdir())) == (
        "theirs",
        [installed / "docs/a.md"],
    )


def test_another_application_a_downgrade_and_more_authority(publisher, upgrade):
    other = publisher.release(application={"id": "com.example.other", "name": "Other", "version": "2.0.0"})
    assert upgrade(other, "--accept-authority", "--allow-downgrade", expect=1).errors == ["other-application"]
    same = {"knowledge/old.md": "old"}
    for version in ("0.9.0", "1.0.0-rc.1", "nightly"):
        assert upgrade(publisher.release(same, version), expect=1).errors == ["downgrade"]
    upgrade(publisher.release(same, "0.9.0"), "--allow-downgrade")
    wider = publisher.release(same, "1.1.0", authority={"network": {"egress": ["a.example.com"]}})
    assert "a.example.com" in upgrade(wider, "--allow-downgrade", expect=1).finding("authority-widened")["message"]
    upgrade(wider, "--accept-authority")


def test_an_agent_cannot_accept_authority_by_editing_its_manifest(publisher, installed, upgrade):
    project = publisher.project({"knowledge/old.md": "old"}, "1.1.0", authority={"identity": "principal"})
    shutil.copy(project / "agentapp.json", installed)
    assert upgrade(publisher.sign(agentpack.build(project).bundle), expect=1).errors == ["authority-widened"]


def test_a_folder_that_agentpack_did_not_fill_is_left_alone(cli, publisher, installed, tmp_path):
    bundle, folder = publisher.release(), write_files(tmp_path / "mine", {"a.txt": "mine", "app.lock.json": {}})
    for destination in (folder, folder / "a.txt"):
        assert cli.refused("unpack", bundle, destination, "--key", publisher.pub).errors == ["destination-in-use"]
    assert set(snapshot(folder)) == {"a.txt", "app.lock.json"}
    (tmp_path / "empty").mkdir()
    cli("unpack", bundle, tmp_path / "empty", "--key", publisher.pub)
    cli("unpack", tmp_path / "empty", tmp_path / "copy", "--key", publisher.pub)
    assert snapshot(tmp_path / "copy") == snapshot(tmp_path / "empty")


def test_the_examples_second_release_stops_until_it_is_accepted(cli, publisher, tmp_path):
    projects = shutil.copytree(REPOSITORY / "examples/inbox-assistant", tmp_path / "example", symlinks=True)
    old, new = (publisher.sign(agentpack.build(projects / name, run_evals=True).bundle) for name in ("v1", "v2"))
    first = [(change.effect, change.area, change.subject) for change in agentpack.diff(old, new).changes[:4]]
    assert first[:3] == [
        ("widened", "egress", "crm.example.net"),
        ("widened", "approvals", "send-email"),
        ("widened", "mcp", "crm"),
    ]
    assert first[3] == ("widened", "instructions", "AGENTS.md")
    cli("unpack", old, tmp_path / "agent", "--key", publisher.pub)
    assert cli.refused("unpack", new, tmp_path / "agent", "--key", publisher.pub).errors == ["authority-widened"] * 5
    cli("unpack", new, tmp_path / "agent", "--key", publisher.pub, "--accept-authority")
