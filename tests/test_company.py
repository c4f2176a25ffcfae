"""The set-up in docs/company.md, from a keyless release to an unattended update."""

import shutil

from tests.support.projects import snapshot
from tests.support.sigstore import AT_MAIN
from tests.support.tools import REPOSITORY, commit_all, run_tool
from tests.test_docs import blocks

PAGE = "docs/company.md"


def test_actionlint_accepts_the_workflow(tmp_path):
    (workflow,) = blocks(PAGE, "yaml")
    (tmp_path / "release.yml").write_text(workflow)
    assert run_tool("actionlint", tmp_path / "release.yml").stdout == ""


def test_from_a_keyless_release_to_an_unattended_update(cli, sigstore, registry, stranger, tmp_path, monkeypatch):
    reviewer, prefix = stranger, f"{registry.host}/agents"
    package = f"{prefix}/branch-reminder"
    source = shutil.copytree(REPOSITORY / "examples/team-marketplace", tmp_path / "agents")
    laptop = tmp_path / "laptop"
    laptop.mkdir()
    hook = laptop / ".agents/packages/branch-reminder/hooks/branch.sh"

    def release():
        commit_all(source)
        with sigstore.github_job(monkeypatch):
            flags = ("--keyless", "--yes", "--sigstore-config", sigstore.config)
            result = cli.ok("release", "--workspace", source, *flags, "--to", prefix)
        return [member["name"] for member in result.json["releases"] if member["status"] == "published"]

    assert sorted(release()) == ["branch-reminder", "go-language", "writing"]
    assert release() == []

    (policy,) = blocks(PAGE, "toml")
    policy = policy.replace("THE TEXT OF security.pub\n", reviewer.pub.read_text())
    policy = policy.replace("[identities.ci]\n", '[identities.ci]\ntrusted_root = "root.json"\n')
    system = tmp_path / "trust.toml"
    system.write_text(policy)
    shutil.copy(sigstore.root, tmp_path / "root.json")
    monkeypatch.setenv("AGENTPACK_SYSTEM_POLICY", str(system))

    add = ("add", package, "--tool", "claude-code", "-C", laptop)
    assert cli.refused(*add, "--accept-authority").errors == ["approval-missing"]
    cli("approve", f"{package}:1.0.0", "--key", reviewer.key, "--yes")
    cli(*add)

    with (source / "plugins/branch-reminder/hooks/branch.sh").open("a") as script:
        script.write("git fetch --quiet\n")
    manifest = source / "plugins/branch-reminder/.claude-plugin/plugin.json"
    manifest.write_text(manifest.read_text().replace("1.0.0", "1.0.1"))
    assert release() == ["branch-reminder"]
    before = snapshot(laptop)
    waiting = cli.ok("update", "-C", laptop)
    assert waiting.finding("approval-missing")["path"] == str(system)
    assert snapshot(laptop) == before

    approved = cli("approve", f"{package}:1.0.1", "--since", f"{package}:1.0.0", "--key", reviewer.key, "--yes")
    assert "git fetch --quiet" in approved.out
    cli("update", "-C", laptop)
    assert hook.read_text().endswith("git fetch --quiet\n")
    assert [signer["identity"] for signer in cli.ok("verify", package).json["signers"]] == [AT_MAIN]
    assert release() == []

    cli("trust", "revoke", "--approval", "com.example.branch-reminder@1.0.1", "--policy", system)
    assert "approval-missing" in cli.refused("install", "-C", laptop).errors
    cli("trust", "revoke", "ci", "--policy", system)
    assert cli.refused("verify", f"{package}:1.0.0").errors == ["identity-revoked"]
