"""A folder with no manifest, and a workspace of many."""

import json
import tarfile

import pytest

from tests.support.projects import snapshot, write_files, write_project
from tests.support.tools import commit_all, git, run_tool

PLUGIN, MARKET = ".claude-plugin/plugin.json", ".claude-plugin/marketplace.json"
LSP = {"go": {"command": "gopls"}}


def skill(name):
    return f"---\nname: {name}\ndescription: Does {name}.\n---\n"


def shipped(bundle):
    with tarfile.open(bundle) as tar:
        return {member.name.partition("/")[2]: tar.extractfile(member).read() for member in tar}


def application(result):
    return result["record"]["application"]["id"], result["record"]["application"]["version"]


@pytest.fixture
def release(cli, publisher, tmp_path):
    def run(folder, *flags, expect=0, key=publisher.key):
        to = f"oci-layout:{tmp_path}/registry"
        return cli("release", folder, "--key", key, "--to", to, "--json", *flags, expect=expect)

    return run


@pytest.fixture
def plugin(tmp_path):
    folder = write_files(tmp_path / "Notes", {PLUGIN: {"name": "notes"}, "skills/a/SKILL.md": skill("a")})
    commit_all(folder)
    return folder


@pytest.fixture
def market(tmp_path):
    entries = [
        {"name": "stated", "source": "./plugins/stated"},
        {"name": "counted", "source": "./plugins/counted", "description": "Counts."},
        {"name": "go", "source": "./plugins/go", "version": "2.0.0", "strict": False, "lspServers": LSP},
        {"name": "pair", "source": "./", "strict": False, "skills": ["./skills/a", "./skills/b"]},
        {"name": "far", "source": {"source": "github", "repo": "example/far"}},
    ]
    files = {
        MARKET: {"name": "m", "plugins": entries},
        "agentpack.toml": '[workspace]\nnamespace = "com.example"\n',
        ".agentpackignore": "*.csv\n!.env\n",
        "LICENSE": "Terms.",
        f"plugins/stated/{PLUGIN}": {"name": "stated", "version": "1.2.0"},
        "plugins/stated/commands/a.md": "Do it.",
        f"plugins/counted/{PLUGIN}": {"name": "counted"},
        "plugins/counted/commands/a.md": "Do it.",
        "plugins/counted/customers.csv": "private",
        "plugins/counted/.env": "private",
        "plugins/go/README.md": "Go.",
    }
    folder = write_files(tmp_path / "market", files | {f"skills/{name}/SKILL.md": skill(name) for name in "abc"})
    commit_all(folder)
    return folder


def statuses(result):
    return {item["name"]: item["status"] for item in result.json["releases"]}


def test_an_untouched_checkout_is_released_and_stays_clean(cli, publisher, plugin, release):
    result = release(plugin, "--strict").json
    assert (application(result), result["status"], git(plugin, "status", "--short")) == (
        ("local.notes", "0.0.1"),
        "published",
        "",
    )
    assert {"agentapp.json", "app.lock.json"} <= shipped(result["bundle"]).keys()
    assert cli.ok("verify", result["reference"], "--key", publisher.pub).json["verified"]
    assert "agentapp.json" in cli.ok("files", plugin).json["files"]
    for command in (("validate", plugin), ("inspect", plugin)):
        cli(*command)
    assert cli.ok("diff", result["reference"], plugin).json["changes"] == []


def test_nothing_is_invented_and_init_writes_the_same(cli, plugin):
    assert cli.ok("build", plugin).json["record"]["descriptor"] is None
    write_files(plugin, {PLUGIN: {"name": "notes", "description": "Keeps notes. Well."}})
    derived = shipped(cli.ok("build", plugin).json["bundle"])
    assert json.loads(derived["agent-descriptor.json"])["does"] == "Keeps notes."
    cli("init", plugin)
    assert all((plugin / name).read_bytes() == derived[name] for name in ("agentapp.json", "agent-descriptor.json"))


def test_init_with_nothing_to_describe_still_builds_strictly(cli, plugin):
    assert "agent-descriptor.json" not in cli.ok("init", plugin).json["written"]
    cli("build", plugin, "--strict")


def test_where_the_id_and_the_version_come_from(cli, plugin, tmp_path):
    assert application(cli.ok("build", plugin, "--namespace", "com.acme").json) == ("com.acme.notes", "0.0.1")
    assert application(cli.ok("build", plugin, "--id", "a.b", "--version", "3.0.0").json) == ("a.b", "3.0.0")
    outside = write_files(tmp_path / "plain", {"SKILL.md": skill("plain")})
    assert application(cli.ok("build", outside).json) == ("local.plain", "0.1.0")
    for wrong in (("--id", "A B"), ("--namespace", "A"), ("--version", "1/2")):
        cli("build", plugin, *wrong, expect=2)
    cli("build", write_project(tmp_path / "stated"), "--version", "9.0.0", expect=2)


def test_a_shallow_clone_cannot_count(cli, plugin, tmp_path):
    commit_all(write_files(plugin, {"README.md": "Hi."}))
    run_tool("git", "clone", "-q", "--depth=1", f"file://{plugin}", tmp_path / "shallow")
    assert "--unshallow" in cli.refused("build", tmp_path / "shallow").finding("version-unknown")["hint"]
    cli("build", tmp_path / "shallow", "--version", "1.0.0")


def test_a_folder_with_no_agent_of_its_own_is_refused_and_left_alone(cli, tmp_path):
    for files in ({"tools/a.py": "", "README.md": ""}, {f"a/{PLUGIN}": {"name": "a"}, "a/CLAUDE.md": "Hi."}):
        folder = write_files(tmp_path / str(len(str(files))), files)
        assert cli.refused("build", folder).errors == ["manifest-missing"]
        assert not (folder / "dist").exists()


def test_a_failed_build_leaves_nothing(cli, plugin):
    before = snapshot(write_files(plugin, {"a.md": "npm_" + "a1B2c3" * 6}))
    assert cli.refused("build", plugin).errors == ["secret-found"]
    assert (snapshot(plugin), (plugin / "dist").exists()) == (before, False)


def test_a_new_revision_alone_is_no_change(plugin, release, stranger):
    first = release(plugin).json
    commit_all(plugin)
    again = release(plugin).json
    assert (again["status"], again["digest"], again["reference"]) == ("unchanged", first["digest"], first["reference"])
    assert [finding["path"] for finding in again["findings"] if "unsigned" in finding["message"]] == [first["bundle"]]
    assert release(plugin, key=stranger.key).json["digest"] == first["digest"]
    write_files(plugin, {"README.md": "Not committed."})
    git(plugin, "add", "README.md")
    assert "commit" in release(plugin, expect=1).finding("version-exists")["hint"]


def test_every_kind_of_member(cli, market):
    result = cli.ok("build", "--workspace", market).json
    built = {item["name"]: item for item in result["releases"]}
    assert {name: application(item) for name, item in built.items()} == {
        "counted": ("com.example.counted", "0.0.1"),
        "go": ("com.example.go", "2.0.0"),
        "pair": ("com.example.pair", "0.0.1"),
        "stated": ("com.example.stated", "1.2.0"),
    }
    assert ([item["name"] for item in result["skipped"]], git(market, "status", "--short")) == (["far"], "")
    files = {name: shipped(item["bundle"]) for name, item in built.items()}
    assert json.loads(files["go"][PLUGIN]) == {"name": "go", "version": "2.0.0", "lspServers": LSP}
    own = {"agentapp.json", "app.lock.json", ".agentpack/release.json", PLUGIN}
    assert files["pair"].keys() - own == {"LICENSE", "skills/a/SKILL.md", "skills/b/SKILL.md"}
    assert files["counted"].keys() - own == {"commands/a.md", "agent-descriptor.json"}
    assert built["go"]["record"]["source"]["path"] == "plugins/go"
    for name in ("go", "counted", "stated"):
        assert cli.ok("build", market / "plugins" / name).json["digest"] == built[name]["digest"]


def test_only_what_changed_is_published_and_a_taken_version_fails_alone(market, release):
    assert set(statuses(release(market, "--workspace")).values()) == {"published"}
    commit_all(write_files(market, {"skills/b/more.md": "More.", "skills/c/more.md": "More."}))
    assert statuses(release(market, "--workspace")) == {
        "counted": "unchanged",
        "go": "unchanged",
        "pair": "published",
        "stated": "unchanged",
    }
    commit_all(write_files(market, {f"plugins/{name}/README.md": "New." for name in ("stated", "counted", "go")}))
    result = release(market, "--workspace", expect=1)
    assert statuses(result) == {"counted": "published", "go": "failed", "pair": "unchanged", "stated": "failed"}
    taken = [finding["path"] for finding in result.json["findings"] if finding["code"] == "version-exists"]
    assert taken == [MARKET, f"plugins/stated/{PLUGIN}"]


def test_the_roots_settings_apply_to_each_member(cli, market):
    write_files(market, {"plugins/stated/a.md": "npm_" + "a1B2c3" * 6})
    failed = cli.refused("validate", "--workspace", market)
    assert [name for name, status in statuses(failed).items() if status == "failed"] == ["stated"]
    found = failed.finding("secret-found")
    fingerprint = found["hint"].split('"')[1]
    allow = "[build]\nstrict = true\n"
    allow += f'[[allow]]\npath = "{found["path"]}"\nfingerprint = "{fingerprint}"\nreason = "A dummy."\n'
    cli("build", "--workspace", write_files(market, {"agentpack.toml": allow}))
    write_files(market, {"plugins/go/a.md": "\u200b"})
    assert statuses(cli.refused("build", "--workspace", market))["go"] == "failed"


def test_git_is_asked_once(cli, market, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_TRACE", str(tmp_path / "trace"))
    cli("build", "--workspace", market)
    commands = [line.partition("built-in: ")[2] for line in (tmp_path / "trace").read_text().splitlines()]
    assert 0 < len(commands) == len(set(commands))


def test_members_by_glob_by_codexs_marketplace_and_by_search(cli, tmp_path):
    files = {
        "plugins/a/.codex-plugin/plugin.json": {"name": "a"},
        "plugins/a/skills/inner/SKILL.md": skill("inner"),
        "skills/b/SKILL.md": skill("b"),
    }
    root = write_files(tmp_path / "root", files)
    write_project(root / "apps/c")
    assert list(statuses(cli.ok("build", "--workspace", root))) == ["a", "b", "c"]
    entry = {"name": "a", "source": {"source": "local", "path": "./plugins/a"}}
    write_files(root, {".agents/plugins/marketplace.json": {"plugins": [entry]}})
    assert list(statuses(cli.ok("build", "--workspace", root))) == ["a"]
    write_files(root, {"agentpack.toml": '[workspace]\nmembers = ["skills/*", "apps/c"]\n'})
    assert list(statuses(cli.ok("build", "--workspace", root))) == ["b", "c"]
    write_files(root, {"agentpack.toml": '[workspace]\nmembers = ["skils/*"]\n'})
    assert cli.refused("build", "--workspace", root).errors == ["workspace-invalid"]


def test_a_bad_entry_fails_alone(cli, market, tmp_path):
    write_files(tmp_path / "outside", {"CLAUDE.md": "Private."})
    sources = {
        "out": "../outside",
        "gone": "./plugins/gone",
        "Twin": "./plugins/go",
        "twin": "./plugins/counted",
        "ok": "./plugins/stated",
    }
    write_files(market, {MARKET: {"plugins": [{"name": name, "source": source} for name, source in sources.items()]}})
    result = cli.refused("build", "--workspace", market)
    assert [item["name"] for item in result.json["releases"] if item["status"] == "built"] == ["ok"]
    assert result.errors == ["workspace-invalid"] * 4


def add_entry(market, entry):
    listing = json.loads((market / MARKET).read_text())
    write_files(market, {MARKET: listing | {"plugins": [*listing["plugins"], entry]}})


def test_a_submodule_built_alone_keeps_the_rules_of_the_repository_around_it(cli, market, plugin):
    write_files(plugin, {"customers.csv": "private"})
    commit_all(plugin)
    git(market, "-c", "protocol.file.allow=always", "submodule", "add", str(plugin), "plugins/notes")
    result = cli("build", market / "plugins/notes", "--json").json
    assert application(result)[0] == "com.example.notes"
    assert "customers.csv" not in shipped(result["bundle"])


@pytest.mark.parametrize("entry", [{"name": "odd", "source": "./linked/counted"}, {"name": "odd"}])
def test_an_entry_through_a_link_or_without_a_source_fails_alone(release, market, entry):
    (market / "linked").symlink_to("plugins")
    add_entry(market, entry)
    result = statuses(release(market, "--workspace", expect=1))
    assert result.pop("odd") == "failed"
    assert set(result.values()) == {"published"}


def test_a_member_that_git_ignores_is_skipped(release, market):
    write_files(market, {".gitignore": "plugins/draft/\n", "plugins/draft/SKILL.md": skill("draft")})
    add_entry(market, {"name": "draft", "source": "./plugins/draft"})
    assert "draft" in [member["name"] for member in release(market, "--workspace").json["skipped"]]


def test_a_change_to_the_shared_licence_gives_picked_members_a_new_version(release, market):
    release(market, "--workspace")
    write_files(market, {"LICENSE": "Other terms."})
    commit_all(market)
    assert statuses(release(market, "--workspace"))["pair"] == "published"


def test_a_counted_version_never_goes_back_unnoticed(release, market):
    for text in "ab":
        write_files(market, {"plugins/counted/commands/a.md": text})
        commit_all(market)
    release(market / "plugins/counted")
    git(market, "mv", "plugins/counted", "plugins/moved")
    commit_all(market)
    assert release(market / "plugins/moved", expect=1).json["findings"][0]["code"] == "downgrade"


def test_a_members_empty_workspace_table_keeps_the_namespace(cli, market):
    write_files(market, {"plugins/stated/agentpack.toml": "[workspace]\n"})
    assert application(cli("build", market / "plugins/stated", "--json").json)[0] == "com.example.stated"


def test_discovery_leaves_out_test_data_and_a_repositorys_own_skills(release, tmp_path):
    folders = ("skills/.curated/real", "tests/fixtures/bad", ".claude/skills/internal")
    root = write_files(tmp_path / "many", {f"{path}/SKILL.md": skill(path.rpartition("/")[2]) for path in folders})
    result = release(root, "--workspace")
    assert statuses(result) == {"real": "published"}
    assert len(result.json["skipped"]) == 2


def test_the_report_fails_a_member_that_could_not_be_released(cli, market, tmp_path):
    (market / "plugins/stated/terms.md").symlink_to("../../LICENSE")
    result = cli("diff", "--workspace", f"oci-layout:{tmp_path}/registry", market, "--json", expect=1)
    assert statuses(result)["stated"] == "failed"
