"""What `release` makes of a new key, a claimed id, a shared `dist/` and an unusable version."""

import json

import pytest

from tests.support.hub import Repository, git, plugin_files
from tests.support.projects import write_files, write_project


@pytest.fixture
def repository(tmp_path):
    repository = Repository(tmp_path / "kit")
    repository.commit(plugin_files("notes", folder="notes/"))
    return repository


@pytest.mark.parametrize("flags", [(), ("--workspace",), ("--workspace", "--mirror")])
def test_a_new_key_signs_the_published_release(cli, publisher, stranger, registry, repository, flags, tmp_path):
    notes = f"{registry.host}/team/notes"
    folder, to = (repository.folder, f"{registry.host}/team") if flags else (repository.folder / "notes", notes)

    def release(signer):
        result = cli.ok("release", folder, *flags, "-o", tmp_path / "out", "--key", signer.key, "--to", to).json
        return result["releases"][0] if flags else result

    first = release(publisher)
    repository.commit({"README.md": "Another revision."})
    second = release(stranger)
    assert (second["status"], second["reference"]) == ("published", first["reference"])
    assert "cosigned" in [finding["code"] for finding in second["findings"]]
    for signer in (publisher, stranger):
        assert cli.ok("verify", notes, "--key", signer.pub).json["digest"] == first["digest"]
    assert release(stranger)["status"] == "unchanged"


def test_a_new_key_signs_no_other_content(cli, publisher, stranger, repository, tmp_path):
    notes, to = repository.folder / "notes", f"oci-layout:{tmp_path}/layout"
    cli.ok("release", notes, "--key", publisher.key, "--to", to)
    repository.commit({"notes/more.md": "More."})
    assert cli.refused("release", notes, "--key", stranger.key, "--to", to).errors == ["version-exists"]
    cli.refused("verify", to, "--key", stranger.pub)


def test_a_new_key_vouches_for_no_evaluation_that_it_did_not_run(cli, publisher, stranger, tmp_path):
    suite = {"path": "evals", "kind": "behavior", "requiredForRelease": False, "runner": "true"}
    project, to = publisher.project({"evals/case.md": "A case."}, evaluations=[suite]), f"oci-layout:{tmp_path}/layout"
    first = cli.ok("release", project, "--run-evals", "--key", publisher.key, "--to", to)
    assert first.json["record"]["evaluations"][0]["result"] == "passed"
    assert cli.refused("release", project, "--key", stranger.key, "--to", to).errors == ["version-exists"]


@pytest.mark.parametrize(
    ("claimed", "status"), [("com.bank.other", "failed"), ("com.acme.notes", "failed"), ("com.acme.other", "built")]
)
def test_a_member_cannot_claim_another_id(cli, repository, claimed, status):
    manifest = write_project(repository.folder / "other") / "agentapp.json"
    data = json.loads(manifest.read_text())
    data["application"]["id"] = claimed
    repository.commit({"other/agentapp.json": data})
    result = cli("build", "--workspace", repository.folder, "--namespace", "com.acme", "--json", expect=None)
    assert [member["status"] for member in result.json["releases"]] == ["built", status]
    if status == "failed":
        assert result.finding("namespace-differs")["message"].startswith(f"other: this claims the id {claimed}")


def test_a_lone_project_must_lie_in_the_namespace(cli, publisher):
    assert cli.refused("build", publisher.project(), "--namespace", "com.acme").errors == ["namespace-differs"]
    cli.ok("build", publisher.project(), "--namespace", "com.example")


def test_dist_hides_only_what_agentpack_wrote(cli, publisher, repository, tmp_path):
    notes = repository.folder / "notes"
    for version in ("1.0.0", "1.1.0+b1"):
        cli.ok("release", notes, "--version", version, "--key", publisher.key, "--to", f"oci-layout:{tmp_path}/layout")
    before = cli.ok("build", notes).json["record"]["lock"]["files"]
    write_files(notes, {"dist/server.js": "run()\n", "dist/data.tar.gz": "mine"})
    untracked = git(repository.folder, "ls-files", "--others", "--exclude-standard").split()
    assert untracked == ["notes/dist/data.tar.gz", "notes/dist/server.js"]
    assert cli.ok("build", notes).json["record"]["lock"]["files"] == before + 2


@pytest.mark.parametrize("version", ["1.0 beta", "^1.0", "", "1" * 65, ["1.0.0"], True])
def test_an_unusable_version_is_a_warning(cli, repository, version):
    repository.commit(plugin_files("notes", version, folder="notes/"))
    result = cli.ok("build", repository.folder / "notes")
    assert result.finding("version-unusable")["path"] == ".claude-plugin/plugin.json"
    assert result.json["record"]["application"]["version"] == "0.0.2"
