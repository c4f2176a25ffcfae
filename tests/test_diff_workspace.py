"""`diff --workspace`: one report for a pull request."""

import json
import shutil

import pytest
from markdown_it import MarkdownIt

from tests.support.distribution import free_port
from tests.support.projects import write_files
from tests.test_reports import MARKUP, OWN_TAGS, UNSEEN, Page

SERVER = {"mcpServers": {"mail": {"command": "mail-server"}}}


def write_member(root, name, version="1.0.0", files=None):
    own = {
        ".claude-plugin/plugin.json": {"name": name, "version": version, "description": "Keeps notes."},
        "skills/notes/SKILL.md": "---\nname: notes\ndescription: Keeps notes.\n---\nKeep notes.\n",
    }
    write_files(root / "plugins" / name, own | (files or {}))


def write_marketplace(root, remote=()):
    local = [{"name": path.name, "source": f"./plugins/{path.name}"} for path in sorted((root / "plugins").iterdir())]
    others = [{"name": name, "source": {"source": "github", "repo": "acme/far"}} for name in remote]
    write_files(root, {".claude-plugin/marketplace.json": {"name": "acme", "plugins": local + others}})


class Market:
    def __init__(self, cli, publisher, root, prefix):
        self.root, self.prefix, self._cli, self._publisher = root, prefix, cli, publisher

    def release(self, *flags):
        self._cli.ok("release", "--workspace", self.root, "--key", self._publisher.key, "--to", self.prefix, *flags)

    def diff(self, *flags, expect=0):
        return self._cli("diff", "--workspace", self.prefix, self.root, *flags, expect=expect).out

    def json(self, *flags, expect=0):
        return json.loads(self.diff("--json", *flags, expect=expect))


@pytest.fixture
def market(cli, publisher, simulated, tmp_path):
    market = Market(cli, publisher, tmp_path / "market", f"{simulated.host}/team")
    for name in ("alpha", "beta", "gamma"):
        write_member(market.root, name)
    write_marketplace(market.root, remote=["far"])
    return market


def statuses(result):
    return {release["name"]: release["status"] for release in result["releases"]}


def test_unchanged_members_download_no_layer(market, simulated):
    market.release()
    simulated.requests.clear()
    result = market.json("--fail-on", "widened")
    assert set(statuses(result).values()) == {"unchanged"}
    assert (result["widened"], result["widenedGrants"]) == (False, False)
    assert [entry["name"] for entry in result["skipped"]] == ["far"]
    for name in statuses(result):
        manifest = simulated.manifests[f"team/{name}"][simulated.tags[f"team/{name}"]["1.0.0"]]
        assert not [layer for layer in json.loads(manifest)["layers"] if simulated.sent("GET", layer["digest"])]
    assert "alpha" not in market.diff()


def test_widened_members_come_first(market):
    market.release()
    write_member(market.root, "alpha", "1.1.0", {"README.md": "More words.\n"})
    write_member(market.root, "zeta", files={".mcp.json": SERVER})
    write_marketplace(market.root)
    result = market.json()
    assert statuses(result) == {"alpha": "changed", "beta": "unchanged", "gamma": "unchanged", "zeta": "new"}
    assert [release["widenedGrants"] for release in result["releases"]] == [False, False, False, True]
    assert result["findings"] == []
    for form in ("text", "markdown", "html"):
        text = market.diff("--format", form)
        assert text.index("zeta") < text.index("alpha") < text.index("mail-server") < text.index("+More words.")
        assert "4 members: 1 changed, 1 new, 0 failed, 2 unchanged" in text


def test_both_levels(market):
    market.release()
    write_member(market.root, "beta", "1.1.0", {"skills/notes/tidy.py": "print()\n"})
    market.diff("--fail-on", "widened", expect=1)
    market.diff("--fail-on", "grants")
    write_member(market.root, "beta", "1.1.0", {".mcp.json": SERVER})
    assert market.json("--fail-on", "grants", expect=1)["findings"][0]["message"].startswith("beta: ")


@pytest.mark.parametrize("newest", ["1.0.0", "2.0.0"])
def test_a_taken_version_is_a_warning(market, newest):
    market.release()
    write_member(market.root, "beta", newest)
    market.release()
    write_member(market.root, "beta", files={"README.md": "More words.\n"})
    [finding] = market.json()["releases"][1]["findings"]
    assert (finding["severity"], finding["code"]) == ("warning", "version-exists")
    assert finding["path"] == "plugins/beta/.claude-plugin/plugin.json"
    assert "already published" in market.diff("--format", "markdown")


def test_the_namespace_agrees_with_release(market):
    market.release("--namespace", "com.acme")
    assert set(statuses(market.json("--namespace", "com.acme")).values()) == {"unchanged"}
    assert "other-application" in {finding["code"] for finding in market.json()["findings"]}


def test_one_failure_stops_no_other(market):
    market.release()
    write_member(market.root, "alpha", files={"agentapp.json": "{"})
    write_member(market.root, "gamma", "1.1.0")
    result = market.json(expect=1)
    assert statuses(result) == {"alpha": "failed", "beta": "unchanged", "gamma": "changed"}
    assert result["releases"][0].keys() == result["releases"][1].keys()
    assert result["widened"]
    assert market.diff(expect=1).startswith("AUTHORITY NOT KNOWN: 1 member")


def test_a_dead_registry_makes_no_member_new(market):
    market.prefix = f"127.0.0.1:{free_port()}/team"
    assert set(statuses(market.json(expect=3)).values()) == {"failed"}


def test_a_workspaces_text_is_inert(market):
    text = MARKUP + UNSEEN
    for name in ("alpha", "beta"):
        write_member(market.root, name, files={".mcp.json": {text: {"command": text}}, "README.md": text})
    write_marketplace(market.root, remote=[text])
    plain = market.diff()
    assert plain.replace("\n", "").isprintable()
    assert "\nVERIFIED" not in plain
    assert Page(MarkdownIt().enable("table").render(market.diff("--format", "markdown"))).tags <= OWN_TAGS | {"h3"}
    page = Page(market.diff("--format", "html"))
    assert page.tags <= OWN_TAGS
    assert {"#member-0", "#member-0-patch-0", "#member-1-patch-0"} <= page.links <= page.anchors


def test_markdown_for_180_members_fits_a_comment(market, tmp_path):
    market.prefix = f"oci-layout:{tmp_path}/none"
    for number in range(177):
        write_member(market.root, f"member-{number}", files={".mcp.json": SERVER, "README.md": "Words.\n" * 300})
    write_marketplace(market.root)
    text = market.diff("--format", "markdown")
    assert len(text) < 65_000
    assert text.count("| `new` |") == 180
    assert "```diff" in text
    assert "- Whole members: " in text


@pytest.mark.parametrize("store", ["registry", "layout"])
def test_a_deleted_member_gets_a_row(market, registry, tmp_path, store):
    market.prefix = f"{registry.host}/team" if store == "registry" else f"oci-layout:{tmp_path}/store"
    market.release()
    shutil.rmtree(market.root / "plugins/beta")
    write_marketplace(market.root)
    assert market.json()["removed"] == ["beta"]
    assert "| `beta` | `removed` |" in market.diff("--format", "markdown")


def test_a_registry_that_lists_no_repositories_is_said_not_to(market):
    assert market.json()["removed"] is None
    assert "removed members are not known" in market.diff()
