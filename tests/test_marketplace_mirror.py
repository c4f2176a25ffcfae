"""`release --workspace --mirror` and its `diff`, with real git and a real registry."""

import shutil

import pytest

from agentpack.core.ranges import satisfies
from agentpack.core.versions import Version, is_older
from agentpack.registry.cache import cache_folder
from agentpack.upstream.numbering import version_after
from tests.support.hub import Hub, git, plugin_files, skill
from tests.support.projects import write_files, write_project

MARKETPLACE = ".claude-plugin/marketplace.json"
SKILL = "skills/far-plan/SKILL.md"
HOOKS = {"SessionStart": [{"hooks": [{"type": "command", "command": "echo hello"}]}]}


def remote(name, **members):
    return {"name": name, "source": {"source": "github", "repo": f"acme/{name}", **members}}


class Site:
    def __init__(self, cli, publisher, hub, prefix):
        self.cli, self.publisher, self.hub, self.prefix = cli, publisher, hub, prefix
        self.far, self.market = hub.repository("acme/far"), hub.repository("acme/market")
        self.pinned = self.far.commit(plugin_files("far"))
        self.far.commit({SKILL: skill("far-plan", "Not pinned yet.")})
        self.market.commit(plugin_files("near", folder="near/"))
        self.list(remote("far", sha=self.pinned))

    def list(self, *entries):
        plugins = [{"name": "near", "source": "./near"}, *entries]
        self.listed = self.market.commit({MARKETPLACE: {"name": "market", "plugins": plugins}})

    def release(self, source="acme/market", namespace="com.acme", signer=None, expect=0):
        """Each run is on a new machine."""
        for folder in (cache_folder(), "dist"):
            shutil.rmtree(folder, ignore_errors=True)
        flags = ("--namespace", namespace, "--key", (signer or self.publisher).key, "--to", self.prefix)
        return self._members("release", "--workspace", "--mirror", source, *flags, expect=expect)

    def diff(self, *flags, expect=0):
        arguments = ("--workspace", self.prefix, "acme/market", "--mirror", "--namespace", "com.acme", *flags)
        return self._members("diff", *arguments, expect=expect)

    def _members(self, *arguments, expect):
        return {member["name"]: member for member in self.cli(*arguments, "--json", expect=expect).json["releases"]}


@pytest.fixture
def site(cli, publisher, registry, tmp_path, monkeypatch, own_settings):
    monkeypatch.chdir(write_files(tmp_path / "ci", {}))
    return Site(cli, publisher, Hub(tmp_path / "hub"), f"{registry.host}/mirror")


def statuses(members):
    return {name: member["status"] for name, member in members.items()}


def outcome(member):
    return member["status"], member["record"]["application"]["version"]


def codes(member):
    return [finding["code"] for finding in member["findings"]]


def origin(member):
    source = member["record"]["source"]
    return source["repository"], source["revision"], source.get("path")


def test_every_entry_is_released_or_named(site):
    twins = [remote("Twin"), remote("twin")]
    site.list(remote("far", sha=site.pinned), remote("dead"), {"name": "bare"}, *twins)
    members = site.release(expect=1)
    assert {name for name, status in statuses(members).items() if status == "published"} == {"far", "near"}
    assert codes(members["dead"]) == ["git-failed"]
    assert codes(members["bare"]) == codes(members["twin"]) == ["workspace-invalid"]
    assert origin(members["far"]) == ("https://github.com/acme/far", site.pinned, None)
    assert origin(members["near"]) == ("https://github.com/acme/market", site.listed, "near")
    site.cli.ok("verify", f"{site.prefix}/far", "--key", site.publisher.pub)


def test_a_second_run_neither_fetches_nor_sends(site):
    site.release()
    site.far.folder.rename(site.far.folder.with_name("gone"))
    site.market.commit({"README.md": "More words."})
    members = site.release()
    assert {(member["status"], member["transferred"]) for member in members.values()} == {("unchanged", 0)}
    assert set(statuses(site.diff("--key", site.publisher.pub)).values()) == {"unchanged"}
    # A claim that no trusted signer made spares no fetch.
    assert statuses(site.diff(expect=3))["far"] == "failed"


@pytest.mark.parametrize("pin", [{}, {"ref": "main"}, {"ref": "stable"}])
def test_an_entry_without_a_commit_is_fetched_only_when_it_moves(site, pin, monkeypatch):
    git(site.far.folder, "tag", "--annotate", "--message", "Stable", "stable")
    site.list(remote("far", **pin))
    site.release()
    with monkeypatch.context() as patch:
        patch.setattr("agentpack.upstream.mirror.in_own_repository", None)
        assert outcome(site.release()["far"]) == ("unchanged", "1.0.0")
    site.far.commit({SKILL: skill("far-plan", "Moved.")}, tag="stable")
    assert outcome(site.release()["far"]) == ("published", "1.0.0.1")


def test_a_change_that_keeps_its_version_reaches_update(site, tmp_path):
    project = write_files(tmp_path / "project", {})
    flags = ("-C", project, "--accept-authority")
    assert set(statuses(site.diff()).values()) == {"new"}
    site.release()
    site.cli.ok("add", f"{site.prefix}/far", "--key", site.publisher.pub, "--tool", "codex", *flags)
    for stated, expected in [("1.0.0", "1.0.0.1"), ("1.0.0", "1.0.0.2"), ("1.0.1", "1.0.1"), ("0.9.0", "1.0.1.1")]:
        commit = site.far.commit(plugin_files("far", stated) | {SKILL: skill("far-plan", f"As {expected}.")})
        site.list(remote("far", sha=commit))
        review = site.diff("--fail-on", "widened", expect=1)
        assert statuses(review) == {"far": "changed", "near": "unchanged"}
        assert f"+As {expected}." in review["far"]["patches"][SKILL]
        assert outcome(site.release()["far"]) == ("published", expected)
        site.cli.ok("update", *flags)
        assert f"As {expected}." in (project / ".agents" / SKILL).read_text()
    site.list(remote("far", sha=commit) | {"category": "planning"})
    assert outcome(site.release()["far"]) == ("unchanged", "1.0.1.1")


def test_a_hook_that_only_the_entry_adds_is_a_change(site):
    site.release()
    site.list(remote("far", sha=site.pinned) | {"hooks": HOOKS})
    assert site.diff("--key", site.publisher.pub)["far"]["widenedGrants"]
    assert outcome(site.release()["far"]) == ("published", "1.0.0.1")


def test_the_namespace_decides_every_id_and_stays(site):
    write_project(site.market.folder / "near")
    site.market.commit({})
    assert site.release()["near"]["record"]["application"]["id"] == "com.acme.near"
    site.market.commit({"near/notes.md": "More words."})
    assert outcome(site.release()["near"]) == ("published", "1.0.0.1")
    assert codes(site.release(namespace="com.other", expect=1)["near"]) == ["namespace-differs"]


def test_a_clone_is_mirrored_as_its_repository_is(site):
    git(site.market.folder, "remote", "add", "origin", "https://example.com/acme/market")
    near = site.release(site.market.folder)["near"]
    assert origin(near)[1:] == (site.listed, "near")
    assert origin(near)[0] == "https://example.com/acme/market"
    assert set(statuses(site.release()).values()) == {"unchanged"}
    write_files(site.market.folder, {"near/customers.csv": "name\n"})
    flags = ("--key", site.publisher.key, "--to", site.prefix)
    assert "customers.csv" in site.cli("release", "--workspace", "--mirror", site.market.folder, *flags, expect=1).err


@pytest.mark.parametrize("flags", [[], ["--workspace", "--run-evals"], ["--workspace", "--version", "1.0.0"]])
def test_flags_that_do_not_fit_are_refused(cli, publisher, tmp_path, flags):
    cli("release", "--mirror", tmp_path, *flags, "--key", publisher.key, "--to", f"oci-layout:{tmp_path}/a", expect=2)


@pytest.mark.parametrize(
    ("stated", "next_upstream"),
    [("0.0.0", "0.0.1"), ("1.2", "1.2.1"), ("1.2.3+b1", "1.2.4"), ("1.2.3.4", "1.2.3.5"), ("2.0.0-rc.1", "2.0.0-rc.2")],
)
def test_our_versions_stay_in_range_and_before_upstreams_next(stated, next_upstream):
    last, wanted = stated, "^" + ".".join(stated.split(".")[:3])
    for _ in range(12):
        version = version_after(Version.parse(last), Version.parse(stated))
        assert is_older(last, than=version)
        assert is_older(version, than=next_upstream)
        assert satisfies(version, wanted)
        last = version
