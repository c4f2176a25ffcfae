"""The example marketplace and its workflow."""

import shutil

from tests.support.tools import REPOSITORY, commit_all, git, run_tool

EXAMPLE = REPOSITORY / "examples/team-marketplace"
WORKFLOW = EXAMPLE / ".github/workflows/agents.yml"


def test_actionlint_accepts_the_workflow():
    assert run_tool("actionlint", WORKFLOW).stdout == ""


def test_the_example_is_released_and_then_only_what_changed(cli, publisher, tmp_path):
    root = shutil.copytree(EXAMPLE, tmp_path / "marketplace")
    commit_all(root)
    prefix = f"oci-layout:{tmp_path}/registry"

    def release():
        result = cli.ok("release", "--workspace", root, "--key", publisher.key, "--to", prefix)
        return {member["name"]: member["status"] for member in result.json["releases"]}

    cli("validate", "--workspace", root, "--strict")
    assert "branch.sh" in cli("diff", "--workspace", prefix, root, "--format", "markdown").out
    assert release() == dict.fromkeys(("branch-reminder", "go-language", "writing"), "published")
    assert git(root, "status", "--porcelain") == ""
    for name, grant_type in (("branch-reminder", "hook"), ("go-language", "lsp-server")):
        inspected = cli.ok("inspect", f"{prefix}/{name}", "--key", publisher.pub).json
        assert grant_type in {grant["type"] for grant in inspected["grants"]}

    with (root / "skills/release-notes/SKILL.md").open("a") as skill:
        skill.write("Thank first-time contributors.\n")
    commit_all(root)
    assert release() == {"branch-reminder": "unchanged", "go-language": "unchanged", "writing": "published"}
    cli("verify", f"{prefix}/writing:0.0.2", "--key", publisher.pub, "--app", "com.example.writing")
