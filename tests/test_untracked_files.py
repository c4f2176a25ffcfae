"""`release` refuses what git does not track, and `build` names it."""

import pytest

import agentpack
from tests.support.projects import write_files
from tests.support.tools import commit_all, git

SKILL = "---\nname: {}\ndescription: Takes notes.\n---\nTake notes.\n"


@pytest.fixture
def project(publisher):
    folder = publisher.project({".gitignore": "built/\n", ".agentpackignore": "!built/\n"})
    commit_all(folder)
    return folder


@pytest.fixture
def to(publisher, tmp_path):
    return "--key", publisher.key, "--to", f"oci-layout:{tmp_path}/layout"


def named(result):
    return [
        (found["severity"], found["message"].rpartition(": ")[2])
        for found in result.json["findings"]
        if found["code"] == "untracked"
    ]


def test_release_refuses_and_build_names(cli, project, to, tmp_path):
    write_files(project, {"data/customers.csv": "a,b\n"})
    assert named(cli.refused("release", project, *to)) == [("error", "data/customers.csv")]
    assert not (tmp_path / "layout").exists()
    built = cli.ok("build", project, "--strict")
    shown = cli("build", project)
    assert "data/customers.csv" in shown.out + shown.err
    assert named(built) == [("info", "data/customers.csv")]
    assert any("data/customers.csv" in found.message for found in agentpack.build(project).findings)
    released = cli.ok("release", project, *to, "--allow-dirty", "--strict")
    assert named(released) == [("info", "data/customers.csv")]
    assert released.json["contentDigest"] == built.json["contentDigest"]


def test_what_is_added_edited_brought_back_or_built_passes(cli, project, to):
    agentpack.build(project)
    write_files(project, {"new.txt": "", "AGENTS.md": "Edited.\n", "built/a.js": "", ".env": ""})
    git(project, "add", "new.txt")
    assert named(cli.ok("release", project, *to)) == []


def test_a_project_that_git_does_not_track_passes(cli, publisher, to):
    project = publisher.project()
    git(project, "init", "-q")
    assert named(cli.ok("release", project, *to)) == []


def test_many_files_are_counted(cli, project, to):
    write_files(project, {f"data/{number}.csv": "" for number in range(50)})
    assert named(cli.refused("release", project, *to))[0][1].endswith(".csv and 30 more")


def test_a_workspace_holds_back_only_the_members_with_such_files(cli, to, tmp_path):
    root = write_files(tmp_path / "all", {f"skills/{name}/SKILL.md": SKILL.format(name) for name in "ab"})
    commit_all(root)
    write_files(root, {"skills/b/customers.csv": "", "skills/c/SKILL.md": SKILL.format("c")})
    arguments = ("release", root, "--workspace", "--version", "1.0.0", *to)
    refused = cli.refused(*arguments)
    assert [member["status"] for member in refused.json["releases"]] == ["published", "failed", "failed"]
    assert named(refused) == [("error", "customers.csv"), ("error", "SKILL.md")]
    allowed = cli.ok(*arguments, "--allow-dirty")
    assert [member["status"] for member in allowed.json["releases"]] == ["unchanged", "published", "published"]
