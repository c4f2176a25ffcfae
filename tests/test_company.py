"""The commands of docs/company.md, from a public marketplace to a revocation."""

import re
import shlex
import shutil

from tests.support.hub import Hub, plugin_files, skill
from tests.support.projects import snapshot, write_files
from tests.support.sigstore import AT_MAIN
from tests.support.tools import run_tool
from tests.test_docs import blocks

PAGE = "docs/company.md"
SKILL = "skills/code-review-plan/SKILL.md"


def test_actionlint_accepts_the_workflow(tmp_path):
    (workflow,) = blocks(PAGE, "yaml")
    (tmp_path / "release.yml").write_text(workflow)
    assert run_tool("actionlint", tmp_path / "release.yml").stdout == ""


def test_from_a_public_marketplace_to_a_revocation(cli, sigstore, registry, stranger, tmp_path, monkeypatch):
    def local(text):
        return text.replace("registry.example.com", registry.host)

    def run(line, *more, expect=0):
        return cli(*shlex.split(local(line))[1:], *more, "--json", expect=expect)

    def in_ci(line):
        with monkeypatch.context() as job, sigstore.github_job(job):
            job.chdir(agents)
            job.setenv("AGENTPACK_HOME", str(tmp_path / "ci"))
            job.delenv("AGENTPACK_SYSTEM_POLICY", raising=False)
            return run(line, "--sigstore-config", sigstore.config).json

    def mirrored():
        return sorted(member["name"] for member in in_ci(mirror)["releases"] if member["status"] == "published")

    def listed():
        return [(package["name"], package["version"]) for package in in_ci(publish)["packages"]]

    commands = "".join(blocks(PAGE, "sh")).replace("\\\n", "").splitlines()
    look, approve, follow, search, add, update, audit, install_all = commands
    mirror, publish = re.findall(r"run: (agentpack .*)", blocks(PAGE, "yaml")[0])
    policy, packages, revocation = blocks(PAGE, "toml")

    monkeypatch.setenv("HOME", str(write_files(tmp_path / "user", {})))
    hub = Hub(tmp_path / "hub")
    upstream = hub.repository("someone/code-review")
    upstream.commit(plugin_files("code-review"))
    entries = [
        {"name": "code-review", "source": {"source": "github", "repo": "someone/code-review"}},
        {"name": "commit-commands", "source": "./commit-commands"},
    ]
    marketplace = {".claude-plugin/marketplace.json": {"name": "official", "plugins": entries}}
    files = marketplace | plugin_files("commit-commands", folder="commit-commands/")
    hub.repository("anthropics/claude-plugins-official").commit(files)

    policy = policy.replace("THE TEXT OF security.pub\n", stranger.pub.read_text())
    policy = policy.replace("[identities.ci]\n", '[identities.ci]\ntrusted_root = "root.json"\n')
    agents = write_files(tmp_path / "agents", {"trust.toml": policy, "catalog.toml": local(packages)})
    shutil.copy(sigstore.root, agents / "root.json")
    shutil.copy(stranger.key, agents / "security.key")
    monkeypatch.chdir(agents)

    assert sorted(member["name"] for member in run(look).json["releases"]) == ["code-review", "commit-commands"]
    assert mirrored() == ["code-review", "commit-commands"]
    assert listed() == []
    run(approve, "--yes")
    assert listed() == [("code-review", "1.0.0")]
    assert run(follow, "--trusted-root", sigstore.root).warnings == []

    laptop = write_files(tmp_path / "laptop", {})
    monkeypatch.chdir(laptop)
    monkeypatch.setenv("AGENTPACK_HOME", str(tmp_path / "staff"))
    monkeypatch.setenv("AGENTPACK_SYSTEM_POLICY", str(agents / "trust.toml"))
    assert [package["approvedBy"] for package in run(search).json["packages"]] == [["security"]]
    run(add)
    unapproved = local("registry.example.com/agents/commit-commands")
    assert cli.refused("add", unapproved, "--tool", "codex", "--accept-authority").errors == ["approval-missing"]
    assert {item["package"] for item in run(audit).json["items"]} == {"code-review"}

    upstream.commit(plugin_files("code-review", "1.0.1") | {SKILL: skill("code-review-plan", "Read the tests first.")})
    assert mirrored() == ["code-review"]
    before = snapshot(laptop)
    assert run(update).finding("approval-missing")["path"] == str(agents / "trust.toml")
    assert snapshot(laptop) == before

    (agents / "catalog.toml").write_text(local(packages) + revocation)
    assert listed() == []
    monkeypatch.chdir(tmp_path / "user")
    assert [project["outcomes"] for project in run(install_all, expect=1).json["projects"]] == [
        {"code-review": "revoked"}
    ]
    monkeypatch.chdir(laptop)
    assert [path for path in snapshot(laptop) if "code-review" in path] == []

    package = local("registry.example.com/agents/code-review")
    cli("approve", f"{package}:1.0.1", "--key", stranger.key, "--yes")
    run(update)
    assert "Read the tests first." in (laptop / ".agents/packages/code-review" / SKILL).read_text()
    assert [signer["identity"] for signer in cli.ok("verify", package).json["signers"]] == [AT_MAIN]
    cli("trust", "revoke", "--approval", "com.acme.code-review@1.0.1", "--policy", agents / "trust.toml")
    assert "approval-missing" in cli.refused("install").errors
    cli("trust", "revoke", "ci", "--policy", agents / "trust.toml")
    assert cli.refused("verify", package).errors == ["identity-revoked"]
