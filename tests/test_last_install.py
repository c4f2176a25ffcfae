"""An `install` with nothing to do is answered from a record, and only while nothing at all has changed."""

import os
import shutil
import sys
import time
from pathlib import Path

import pytest

import agentpack
from agentpack.packages import last_install, workflow
from agentpack.registry.cache import cache_folder
from agentpack.trust.policy import user_policy_path
from tests.support.projects import APP_ID, write_files

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows keeps no change time")

STORED = ".agents/packages/notes/skills/greet/SKILL.md"
FILES = {
    ".claude-plugin/plugin.json": {"name": "notes"},
    "skills/greet/SKILL.md": "---\nname: greet\ndescription: Greets.\n---\nSay hello.\n",
    ".mcp.json": {"mcpServers": {"notes": {"command": "notes-server"}}},
}


@pytest.fixture
def full_runs(monkeypatch):
    runs, open_session = [], workflow.open_session

    def counting(options, **more):
        runs.append(options.scope.root)
        return open_session(options, **more)

    monkeypatch.setattr(workflow, "open_session", counting)
    return runs


@pytest.fixture
def added(publisher, tmp_path):
    reference, folder = f"oci-layout:{tmp_path}/notes", write_files(tmp_path / "app", {"README.md": "Ours.\n"})
    agentpack.push(publisher.release(FILES, "1.0.0"), reference)
    agentpack.add(reference, key=publisher.pub, tools=["claude-code", "codex"], project=folder, accept_authority=True)
    return folder


@pytest.fixture
def project(added, full_runs):
    """With its state on record."""
    settle()
    verified = agentpack.install(project=added)
    full_runs.clear()
    assert agentpack.install(project=added) == verified
    assert not full_runs
    return added


def test_an_install_counts_as_a_use_of_the_cache(project, full_runs):
    entries = [path for kind in ("tarballs", "manifests", "signatures") for path in (cache_folder() / kind).iterdir()]
    assert len(entries) == 3
    long_ago = time.time() - 100 * 24 * 3600
    for path in cache_folder().rglob("*"):
        os.utime(path, (long_ago, long_ago))
    agentpack.install(project=project)
    assert full_runs == [project]
    assert all(path.stat().st_mtime > long_ago + 1 for path in entries)


def settle():
    time.sleep(1.2 * last_install.SETTLING_NANOSECONDS / 1e9)


def edit_unseen(file, old, new):
    status = file.stat()
    file.write_text(file.read_text().replace(old, new))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert file.stat().st_size == status.st_size


def refusal(project):
    with pytest.raises(agentpack.CheckFailed) as failure:
        agentpack.install(project=project)
    return {finding.code for finding in failure.value.findings}


@pytest.mark.parametrize(
    ("path", "old", "new", "code"),
    [
        (STORED, "hello", "howdy", "conflict"),
        (".codex/config.toml", "notes-server", "other-server", "install-edited"),
        ("agentpack.lock", '"1.0.0"', '"1.0.1"', "lock-mismatch"),
    ],
)
def test_an_edit_that_keeps_size_and_time_is_found(project, path, old, new, code):
    edit_unseen(project / path, old, new)
    settle()
    assert code in refusal(project)
    assert code in refusal(project)


def test_an_added_file_is_found(project):
    write_files(project, {".agents/packages/notes/skills/greet/more.md": "Do more."})
    assert "conflict" in refusal(project)


def test_a_missing_link_is_made_again(project):
    (project / ".agents/skills/greet").unlink()
    agentpack.install(project=project)
    assert (project / ".agents/skills/greet/SKILL.md").is_file()


def test_a_new_revocation_unloads(project, cli):
    cli("trust", "revoke", "--release", f"{APP_ID}@1.0.0")
    assert "release-revoked" in refusal(project)
    assert not (project / STORED).exists()


@pytest.mark.parametrize("is_system", [False, True])
def test_a_new_ceiling_holds(project, tmp_path, monkeypatch, is_system):
    policy = tmp_path / "system.toml" if is_system else user_policy_path()
    write_files(policy.parent, {policy.name: "version = 1\n[ceilings]\nmcp_servers = []\n"})
    if is_system:
        monkeypatch.setenv("AGENTPACK_SYSTEM_POLICY", str(policy))
    assert "policy-refused" in refusal(project)


def test_a_copy_in_the_projects_place_is_verified_anew(project, tmp_path):
    shutil.copytree(project.rename(tmp_path / "original"), project, symlinks=True)
    edit_unseen(project / STORED, "hello", "howdy")
    assert "conflict" in refusal(project)


def test_a_check_verifies_everything(project, full_runs):
    agentpack.install(project=project, check=True)
    assert full_runs == [project]


def test_a_setting_in_the_environment_counts(project, monkeypatch):
    monkeypatch.setenv("AGENTPACK_LINKS", "copy")
    agentpack.install(project=project)
    assert not (project / ".agents/skills/greet").is_symlink()


def test_a_damaged_record_is_ignored(project, full_runs):
    (record,) = (cache_folder() / "installs").iterdir()
    record.write_text("[]")
    assert agentpack.install(project=project).outcomes == {"notes": "ready"}
    assert full_runs == [project]


def test_an_edit_during_the_run_is_not_recorded_as_verified(added, monkeypatch):
    apply = workflow._apply

    def editing(*arguments):
        edit_unseen(added / STORED, "hello", "howdy")
        return apply(*arguments)

    settle()
    with monkeypatch.context() as patch:
        patch.setattr(workflow, "_apply", editing)
        agentpack.install(project=added)
    assert "conflict" in refusal(added)


def test_files_that_are_too_recent_are_not_recorded(added, monkeypatch):
    monkeypatch.setattr(last_install, "SETTLING_NANOSECONDS", 3600 * 10**9)
    agentpack.install(project=added)
    assert not (cache_folder() / "installs").exists()


def test_a_cache_inside_the_project_gets_no_record(added, monkeypatch):
    monkeypatch.setenv("AGENTPACK_CACHE", str(added / "cache"))
    settle()
    agentpack.install(project=added)
    assert not Path(added, "cache/installs").exists()
