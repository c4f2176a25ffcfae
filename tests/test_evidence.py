"""Reviews, evaluations and stages: a release claims only what its evidence shows."""

import json
import re
import shutil

import pytest

import agentpack
from tests.support.mutations import changed
from tests.support.projects import write_files
from tests.support.tools import REPOSITORY, commit_all

OWNER = ("--owner", "Release team")


def test_an_example_climbs_from_concept_to_operating_live(cli, publisher, tmp_path):
    example = REPOSITORY / "examples/inbox-assistant/v1"
    full = json.loads((example / "agentapp.json").read_text())
    draft = changed(changed(full, "project", {"framework": {"name": "claude-code"}}), "environment.image", "base:1")
    project = write_files(tmp_path / "agent", {"agentapp.json": draft, ".gitignore": "dist/"})
    for folder in ("tools", "evals"):
        shutil.copytree(example / folder, project / folder)

    def refused_until(level, *needs, flags=("--run-evals",)):
        hint = cli.refused("validate", project, "--level", level, *flags).finding("stage-unsupported")["hint"]
        assert all(need in hint for need in needs), hint

    def review(status, *sections):
        for section in sections:
            cli("review", section, "--status", status, *OWNER, "-C", project)

    assert "Concept (L0)" in cli("validate", project, "--level", "L0").out
    refused_until("L1", "Experience built", "instructions or a skill")
    shutil.copy(example / "AGENTS.md", project)
    refused_until("L2", "Wired to the platform", "Descriptor", "instances confirmed", "authority confirmed")
    shutil.copy(example / "agent-descriptor.json", project)
    review("confirmed", "instances", "authority")
    refused_until("L3", "Ready to deploy", "a review of triggers", "image pinned", "check_phishing.py passed", flags=())
    write_files(project, {"agentapp.json": changed(draft, "environment.image", f"base@sha256:{'a' * 64}")})
    review("confirmed", "application", "project", "environment", "triggers", "evaluations")
    refused_until("L4", "Production ready", "authority approved", "git revision")
    review("approved", "instances", "authority")
    write_files(project, {"agentpack.toml": 'conformance = "L4"\n' + (project / "agentpack.toml").read_text()})
    assert cli.refused("build", project, "--run-evals").errors == ["stage-unsupported"]
    commit_all(project)
    bundle = publisher.sign(agentpack.build(project, run_evals=True).bundle)
    assert "Production ready (L4)" in cli("inspect", bundle).out
    refused_until("L5", "Operating live", "platform_evidence")
    cli("review", "application", "--status", "verified", *OWNER, "--platform", "runtime:deploy-7", "-C", project)
    commit_all(project)
    cli("validate", project, "--level", "L5", "--run-evals")


def test_a_decision_holds_only_for_what_was_reviewed(cli, publisher):
    project = publisher.project({"agentpack.toml": "# Ours.\n"})
    manifest = json.loads((project / "agentapp.json").read_text())
    cli("review", "instances", "--status", "approved", *OWNER, "-C", project)
    assert (project / "agentpack.toml").read_text().startswith("# Ours.\n")
    write_files(project, {"agentapp.json": json.dumps(manifest, sort_keys=True)})
    section = agentpack.build(project).record["evidence"]["sections"]["instances"]
    assert (section["status"], section["provenance"][0]["owner"]) == ("approved", "Release team")
    result = cli.ok(
        "build", write_files(project, {"agentapp.json": changed(manifest, "instances.privacyDomain", "team")})
    )
    assert result.warnings == ["review-outdated"]
    assert result.json["record"]["evidence"]["sections"]["instances"] == {"status": "proposed", "provenance": []}


def test_a_status_needs_its_provenance(cli, publisher):
    project = publisher.project({"report.md": ""})
    verify = ("review", "instances", "--status", "verified", *OWNER, "-C", project)
    assert cli.refused(*verify).errors == ["status-unsupported"]
    cli(*verify, "--file", "gone.md", expect=2)
    cli("review", "authority", *verify[2:], expect=2)
    cli(*verify, "--file", "report.md")
    assert cli.ok("build", write_files(project, {"report.md": None})).warnings == ["review-outdated"]
    by_a_tool = '[sections.instances]\nstatus = "approved"\nprovenance = [{kind = "generated_proposal", tool = "t"}]'
    assert cli.refused("build", write_files(project, {"agentpack.toml": by_a_tool})).errors == ["status-unsupported"]


def suite(runner, required=True):
    return [
        {"path": "AGENTS.md", "kind": "behavior", "requiredForRelease": required}
        | ({"runner": runner} if runner else {})
    ]


def test_no_code_runs_unasked_and_sign_wants_the_result(cli, publisher, tmp_path):
    project = publisher.project(evaluations=suite(f"touch {tmp_path}/ran"))
    bundle = agentpack.build(project).bundle
    assert not (tmp_path / "ran").exists()
    assert cli.refused("sign", bundle, "--key", publisher.key).errors == ["evaluation-not-run"]
    assert (
        cli.ok("sign", bundle, "--key", publisher.key, "--allow-unevaluated").json["record"]["evaluations"][0]["result"]
        == "not_run"
    )
    cli("sign", agentpack.build(project, run_evals=True).bundle, "--key", publisher.key)
    assert (tmp_path / "ran").exists()


def test_a_suite_sees_what_ships_and_no_signing_secret(publisher, monkeypatch):
    monkeypatch.setenv("AGENTPACK_KEY_PASSWORD", "hunter2")
    monkeypatch.setenv("RELEASE", publisher.key.read_text())
    runner = 'test -f "$AGENTPACK_EVAL_PATH" -a ! -e .env -a -z "$AGENTPACK_KEY_PASSWORD$RELEASE" && echo x > AGENTS.md'
    project = publisher.project({".env": ""}, evaluations=suite(runner))
    assert agentpack.build(project, run_evals=True).record["evaluations"][0]["result"] == "passed"
    assert (project / "AGENTS.md").read_text().startswith("Keep")


@pytest.mark.parametrize(
    ("runner", "words"),
    [("echo 2 of 9 wrong $MY_TOKEN; exit 4", "2 of 9 wrong [redacted]"), ("sleep 600", "did not finish")],
)
def test_a_failed_suite(cli, publisher, monkeypatch, runner, words):
    monkeypatch.setenv("MY_TOKEN", "hunter2")
    files = {"agentpack.toml": "build.eval_timeout = 1"}
    project = publisher.project(files, evaluations=suite(runner))
    assert words in cli.refused("build", project, "--run-evals").finding("evaluation-failed")["message"]
    assert not (project / "dist").exists()
    optional = agentpack.build(publisher.project(files, evaluations=suite(runner, False) + suite(None)), run_evals=True)
    assert [entry["result"] for entry in optional.record["evaluations"]] == ["failed", "not_run"]


def test_stages_and_the_descriptor_stay_out_of_the_way_until_they_are_used(cli, tmp_path):
    project = write_files(tmp_path / "plain", {"CLAUDE.md": "Be brief.\n"})
    for command in ("validate", "build", "inspect"):
        result = cli(command, project)
        assert not re.search("(?i)stage|descriptor", (result.out + result.err).replace(str(tmp_path), ""))
    assert "stage: " in cli("validate", project, "--level", "L1").out
    write_files(project, {"agentpack.toml": 'conformance = "L1"\n'})
    assert "stage: " in cli("validate", project).out
