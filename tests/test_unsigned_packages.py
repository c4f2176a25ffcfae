"""Packages from git repositories and folders, with real git."""

import json
import os
import shutil
import tomllib

import pytest

import agentpack
from agentpack.builder.derivation import Naming
from agentpack.core.context import Context
from agentpack.installer.gate import Consent
from agentpack.packages import workflow
from agentpack.packages.addition import Addition
from agentpack.packages.scope import project_scope
from agentpack.packages.session import Options
from agentpack.registry.cache import cache_folder
from agentpack.trust.policy import Policy, user_policy_path
from tests.support.git_server import git_server
from tests.support.hub import Hub, git, on_terminal, plugin_files, skill
from tests.support.projects import snapshot, write_files

YES = "--accept-authority"
URL = "https://github.com/acme/notes"
SKILL = "skills/notes-plan/SKILL.md"
PLACED = ".agents/skills/notes-plan/SKILL.md"
HOOKS = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "echo hello"}]}]}}
needs_terminal = pytest.mark.skipif(os.name == "nt", reason="it answers on a terminal")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    folder = write_files(tmp_path / "home", {".codex/config.toml": ""})
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(folder))
    return folder


@pytest.fixture(autouse=True)
def hub(tmp_path, own_settings):
    return Hub(tmp_path / "hub")


@pytest.fixture
def notes(hub):
    repository = hub.repository("acme/notes")
    repository.first = repository.commit(plugin_files("notes"), tag="v1.0.0")
    return repository


@pytest.fixture
def project(tmp_path):
    return write_files(tmp_path / "project", {})


@pytest.fixture
def run(cli, project):
    return lambda *arguments, expect=0: cli(*arguments, "-C", project, "--json", expect=expect)


@pytest.fixture
def added(run, notes):
    return run("add", "acme/notes", YES)


def lock(project):
    return tomllib.loads((project / "agentpack.lock").read_text())


def table(project, name="notes"):
    return tomllib.loads((project / "agentpack.toml").read_text())["packages"][name]


def clone(project, name="clone"):
    return write_files(
        project.with_name(name), {file: (project / file).read_bytes() for file in ("agentpack.toml", "agentpack.lock")}
    )


def set_policy(text):
    write_files(user_policy_path().parent, {"trust.toml": text})


def marketplace(*entries):
    return {".claude-plugin/marketplace.json": {"name": "shop", "owner": {"name": "acme"}, "plugins": list(entries)}}


def test_plain_prose_needs_consent_at_first_and_is_then_pinned(run, notes, project):
    assert run("add", "acme/notes", expect=1).errors == ["authority-widened"]
    assert list(project.iterdir()) == []
    (package,) = run("add", "acme/notes", YES).json["packages"]
    assert (package["type"], package["signed"], package["source"]) == ("git", False, URL)
    assert package["commit"] == notes.first
    assert table(project) == {"source": URL, "version": "^1.0.0", "tools": ["codex"]}
    assert lock(project)["version"] == 2
    assert lock(project)["packages"]["notes"].keys() == {
        "type",
        "source",
        "range",
        "version",
        "origin",
        "tools",
        "settings",
    }
    assert (project / PLACED).read_text() == skill("notes-plan")
    assert run("add", "acme/notes").json["changed"] == run("install", "--check").json["changed"] == []
    run("remove", "notes")
    assert list(project.iterdir()) == []


@pytest.mark.parametrize("form", [(), ("--json",)])
def test_it_is_never_called_verified(cli, notes, project, form):
    def said(*arguments):
        result = cli(*arguments, "-C", project, *form)
        assert "verified" not in (result.out + result.err).lower()
        return result.out

    for command in (("add", "acme/notes", YES), ("install",), ("install", "--check"), ("list",)):
        assert ('"signed": false' if form else "unsigned, pinned") in said(*command)
    commit = notes.commit({SKILL: skill("notes-plan", "Wave.")}, tag="v1.1.0")
    assert f"unsigned, pinned to commit {commit[:12]}" in said("update", "--dry-run", "--format", "markdown")


def test_install_takes_the_locked_commit_and_update_says_that_the_tag_moved(added, run, cli, notes, project):
    moved = notes.commit({SKILL: skill("notes-plan", "Wave.")}, tag="v1.0.0")
    shutil.rmtree(cache_folder())
    teammate = clone(project)
    cli.ok("install", "--locked", "-C", teammate)
    assert snapshot(teammate) == snapshot(project)
    (listed,) = run("list", "--outdated").json["packages"]
    assert (listed["outdated"], listed["wantedCommit"]) == (True, moved)
    stopped = run("update", expect=1)
    assert (stopped.warnings, stopped.errors) == (["tag-moved"], ["authority-widened"])
    assert run("update", YES).json["packages"][0]["commit"] == moved


def test_updates_keep_to_the_range_and_never_go_back(added, run, notes):
    notes.commit(plugin_files("notes", "1.1.0"), tag="v1.1.0")
    notes.commit(plugin_files("notes", "2.0.0"), tag="v2.0.0")
    (listed,) = run("list", "--outdated").json["packages"]
    assert (listed["wanted"], listed["latest"]) == ("1.1.0", "2.0.0")
    assert run("update").json["packages"][0]["version"] == "1.1.0"
    assert run("add", "acme/notes", "--tool", "codex").json["packages"][0]["version"] == "1.1.0"
    git(notes.folder, "tag", "--delete", "v1.1.0")
    assert run("update", YES, expect=1).errors == ["downgrade"]
    assert run("add", "acme/notes", "--version", "2").json["packages"][0]["version"] == "2.0.0"


def test_a_branch_moves_under_one_version(run, notes, project):
    run("add", "acme/notes", "--ref", "main", YES)
    commit = notes.commit({SKILL: skill("notes-plan", "Wave.")})
    assert run("install").json["changed"] == []
    assert run("update", expect=1).errors == ["authority-widened"]
    updated = run("update", YES)
    assert (updated.warnings, updated.json["packages"][0]["commit"]) == (["authority-widened"], commit)
    assert table(project) == {"source": URL, "ref": "main", "tools": ["codex"]}


def test_prose_stops_an_update_whose_locked_commit_is_gone(run, notes, project):
    run("add", "acme/notes", "--ref", "main", YES)
    shutil.rmtree(notes.folder / ".git")
    shutil.rmtree(cache_folder())
    git(notes.folder, "init", "--initial-branch=main")
    notes.commit({SKILL: skill("notes-plan", "Wave.")})
    assert "authority-widened" in run("update", expect=1).errors
    assert "Wave." not in (project / PLACED).read_text()


def test_offline_uses_the_cache_alone(added, cli, notes, project):
    shutil.rmtree(notes.folder)
    cli.ok("install", "--offline", "-C", clone(project))
    shutil.rmtree(cache_folder())
    assert cli("install", "--offline", "-C", clone(project, "other"), "--json", expect=3).errors == ["not-cached"]


def test_drift_and_an_outdated_lock_are_found(added, run, project):
    (project / PLACED).write_text("Edited.")
    assert "install-drift" in run("install", "--check", expect=1).errors
    run("install", "--backup-conflicts")
    settings = project / "agentpack.toml"
    settings.write_text(settings.read_text().replace("^1.0.0", "^1"))
    run("install", "--locked")
    settings.write_text(settings.read_text().replace('version = "^1"', 'ref = "main"'))
    assert run("install", "--locked", expect=1).errors == ["lock-outdated"]


def test_the_lock_outlives_another_builder(added, run, project, monkeypatch):
    before = (project / "agentpack.lock").read_bytes()
    monkeypatch.setattr(
        "agentpack.upstream.packages.Naming", lambda **given: Naming(**given | {"app_id": "later.notes"})
    )
    installed = run("install", "--locked").json
    assert (installed["changed"], installed["packages"][0]["id"]) == (["notes"], "later.notes")
    assert (project / "agentpack.lock").read_bytes() == before
    run("remove", "notes")
    run("add", "acme/notes", YES)
    assert (project / "agentpack.lock").read_bytes() == before


def test_a_folder_is_named_from_the_project(run, cli, project, tmp_path):
    folder = write_files(project / "vendor/notes", plugin_files("notes"))
    assert run("add", folder, YES).json["packages"][0]["type"] == "folder"
    assert table(project)["source"] == "./vendor/notes"
    assert str(tmp_path) not in (project / "agentpack.lock").read_text()
    write_files(folder, {SKILL: skill("notes-plan", "Wave.")})
    assert run("list", "--outdated").json["packages"][0]["outdated"]
    stopped = run("update", expect=1)
    assert stopped.errors == ["authority-widened"]
    assert SKILL in stopped.finding("authority-widened")["message"]
    run("update", YES)
    shutil.rmtree(cache_folder(), ignore_errors=True)
    teammate = clone(project)
    shutil.copytree(folder, teammate / "vendor/notes")
    cli.ok("install", "--locked", "-C", teammate)
    assert "Wave." in (teammate / PLACED).read_text()


def test_a_folder_is_not_installed_into_itself(run, project):
    write_files(project, plugin_files("notes"))
    assert "its own folder" in run("add", project, YES, expect=2).finding("usage")["message"]
    run("add", project, "--path", "skills/notes-plan", YES)
    run("install", "--check")


@pytest.mark.parametrize("source", ["git@github.com:acme/notes", "ssh://git@github.com/acme/notes", "file"])
def test_other_addresses_are_read_back(run, cli, notes, project, source):
    run("add", f"git+{notes.folder.as_uri()}" if source == "file" else source, YES)
    cli.ok("install", "--locked", "-C", clone(project))


def test_a_change_of_source_needs_consent_for_the_same_files(added, run, hub):
    hub.repository("other/notes").commit(plugin_files("notes"), tag="v1.0.0")
    assert "--name" in run("add", "other/notes", expect=2).finding("usage")["hint"]
    stopped = run("add", "other/notes", "--name", "notes", expect=1)
    assert f"in place of {URL}" in stopped.finding("authority-widened")["message"]


def test_a_signed_release_and_a_repository_take_each_others_place(run, cli, notes, project, publisher, tmp_path):
    layout = f"oci-layout:{tmp_path}/registry/notes"
    cli.ok("release", notes.folder, "--key", publisher.key, "--to", layout)
    run("add", layout, "--key", publisher.pub)
    assert "type" not in lock(project)["packages"]["notes"]
    assert "authority-widened" in run("add", "acme/notes", "--name", "notes", expect=1).errors
    run("add", "acme/notes", "--name", "notes", "--ref", "main", YES)
    assert table(project).keys() == {"source", "ref", "tools"}
    assert run("add", layout, "--name", "notes", "--key", publisher.pub, YES).json["packages"][0]["signed"]
    assert "type" not in lock(project)["packages"]["notes"]


def test_an_entry_that_moves_to_another_repository_needs_consent(run, hub, notes):
    hub.repository("other/notes").commit(plugin_files("notes"), tag="v1.0.0")
    shop = hub.repository("acme/shop")
    shop.commit(marketplace({"name": "notes", "source": {"source": "url", "url": URL}}))
    assert run("add", "acme/shop", "--plugin", "notes", YES).json["packages"][0]["source"] == URL
    assert run("update").json["changed"] == []
    shop.commit(marketplace({"name": "notes", "source": {"source": "url", "url": URL.replace("acme", "other")}}))
    assert "in place of" in run("update", expect=1).finding("authority-widened")["message"]


def test_skills_add_up_and_can_be_edited(run, hub, project):
    hub.repository("acme/notes").commit({f"skills/{name}/SKILL.md": skill(name) for name in ("a", "b", "c")})
    run("add", "acme/notes", "--skill", "a", YES)
    assert "authority-widened" in run("add", "acme/notes", "--skill", "b", expect=1).errors
    run("add", "acme/notes", "--skill", "b", YES)
    assert sorted(os.listdir(project / ".agents/skills")) == table(project)["skills"] == ["a", "b"]
    settings = project / "agentpack.toml"
    settings.write_text(settings.read_text().replace('"b"', '"c"'))
    run("install", YES)
    assert sorted(os.listdir(project / ".agents/skills")) == ["a", "c"]


@pytest.mark.parametrize("rule", ["exclusive = true", "threshold = 2", "[require]\napproval = true"])
def test_a_policy_that_needs_signatures_refuses_it_everywhere(added, run, cli, project, rule):
    run("install")
    set_policy(rule)
    teammate = clone(project)
    for refused in (
        run("add", "acme/missing", YES, expect=1),
        run("install", expect=1),
        run("update", YES, expect=1),
        cli.refused("install", YES, "-C", teammate),
    ):
        assert refused.errors == ["unsigned"]
        assert "mirror" in refused.finding("unsigned")["hint"]
    assert not (teammate / PLACED).exists()
    assert run("list").warnings == ["unsigned"]
    run("remove", "notes")
    assert not (project / PLACED).exists()


def test_ceilings_apply_also_in_place(run, notes):
    notes.commit({"hooks/hooks.json": HOOKS}, tag="v1.1.0")
    run("add", "acme/notes", YES)
    set_policy('[ceilings]\ndeny = ["hook"]')
    assert run("install", expect=1).errors == run("add", "acme/notes", YES, expect=1).errors == ["policy-refused"]


@pytest.mark.parametrize("named_by", ["commit", "short commit", "name", "id"])
def test_a_revoked_one_is_unloaded(added, run, cli, notes, project, monkeypatch, named_by):
    monkeypatch.chdir(project)
    names = {"commit": notes.first, "short commit": notes.first[:12], "name": "notes@1.0.0"}
    cli.ok("trust", "revoke", "--release", names.get(named_by, f"{added.json['packages'][0]['id']}@1.0.0"))
    assert run("list").json["packages"][0]["revoked"]
    assert run("install", "--offline", expect=1).json["outcomes"] == {"notes": "revoked"}
    assert not (project / PLACED).exists()
    assert run("install", expect=1).json["outcomes"] == {"notes": "revoked"}
    notes.commit(plugin_files("notes", "1.0.1"), tag="v1.0.1")
    run("update")
    assert (project / PLACED).exists()


def test_a_revoked_commit_is_unloaded_though_the_lock_has_moved_on(added, run, cli, notes, project):
    teammate = clone(project)
    cli.ok("install", "-C", teammate)
    notes.commit(plugin_files("notes", "1.0.1"), tag="v1.0.1")
    run("update")
    clone(project)
    shutil.rmtree(cache_folder())
    cli.ok("trust", "revoke", "--release", notes.first)
    assert cli.refused("install", "--offline", "-C", teammate).json["outcomes"] == {"notes": "revoked"}
    assert not (teammate / PLACED).exists()


def test_a_signed_release_of_a_revoked_commit_is_unloaded(run, cli, notes, project, publisher, tmp_path):
    layout = f"oci-layout:{tmp_path}/registry/notes"
    cli.ok("release", notes.folder, "--key", publisher.key, "--to", layout)
    run("add", layout, "--key", publisher.pub)
    cli.ok("trust", "revoke", "--release", notes.first)
    assert run("install", expect=1).json["outcomes"] == {"notes": "revoked"}
    assert not (project / PLACED).exists()


def test_a_typed_password_is_neither_kept_nor_shown(run, hub, notes, project):
    with git_server(hub.folder, "me:hunter2") as host:
        git(hub.folder, "config", "--global", f"url.http://{host}/.insteadOf", f"http://{host}/")
        result = run("add", f"http://me:hunter2@{host}/acme/notes", YES)
    assert table(project)["source"] == f"http://{host}/acme/notes"
    assert "hunter2" not in f"{result}{snapshot(project)}"


def test_the_question_starts_by_saying_that_it_is_unsigned(cli, notes, project):
    heading = cli("add", "acme/notes", "-C", project, expect=1).err.splitlines()[0]
    assert heading.endswith(f"(unsigned, pinned to commit {notes.first[:12]})")


def test_a_name_alone_is_told_the_forms(run):
    assert "owner/repo" in run("add", "notes", expect=2).finding("reference-invalid")["hint"]


@pytest.mark.parametrize("release", ["notes@9.0.0", "abcdef0"])
def test_a_revocation_that_would_match_nothing_is_refused(added, cli, project, monkeypatch, release):
    monkeypatch.chdir(project)
    cli("trust", "revoke", "--release", release, expect=2)
    assert not user_policy_path().exists()


@pytest.mark.parametrize(
    "arguments",
    [
        ("acme/notes", "--key", "release.pub"),
        ("acme/notes", "--identity", "a@example.com", "--issuer", "https://example.com"),
        ("acme/notes", "--ref", "main", "--version", "^1"),
        ("acme/notes#main", "--ref", "other"),
        ("oci-layout:notes", "--ref", "main"),
    ],
)
def test_options_that_do_not_fit_the_source(run, notes, project, arguments):
    assert run("add", *arguments, YES, expect=2).errors == ["usage"]
    assert list(project.iterdir()) == []


@pytest.mark.parametrize(
    ("file", "old", "new", "code"),
    [
        (
            "agentpack.toml",
            "version =",
            'identity = "a@example.com"\nissuer = "https://a.example"\nversion =',
            "settings",
        ),
        ("agentpack.toml", "version =", 'ref = "main"\nversion =', "settings"),
        ("agentpack.toml", "https://", "https://me:hunter2@", "settings"),
        ("agentpack.lock", 'type = "git"', 'type = "folder"', "lock"),
        ("agentpack.lock", f'source = "{URL}"', 'source = "https://github.com/acme/other"', "lock"),
        ("agentpack.lock", "commit =", "comit =", "lock"),
    ],
)
def test_a_damaged_file_is_refused(added, run, project, file, old, new, code):
    (project / file).write_text((project / file).read_text().replace(old, new))
    refused = run("install", expect=1)
    assert set(refused.errors) == {f"{code}-invalid"}
    assert "hunter2" not in json.dumps(refused.json)


def test_the_library_and_the_users_own_set(notes, home):
    (package,) = agentpack.add("acme/notes", ref="main", user=True, accept_authority=True).packages
    assert (package.signed, package.commit) == (False, notes.first)
    assert (home / PLACED).exists()
    assert agentpack.list_packages(user=True)[0].id == package.id


def test_one_addition_that_fails_stops_no_other(notes, project):
    options = Options(project_scope(project), Policy(), Context(), Consent(accept_authority=True))
    result = workflow.add([Addition("acme/missing"), Addition("acme/notes")], options)
    assert result.changed == ("notes",)
    with pytest.raises(agentpack.AgentpackError, match="acme/missing"):
        result.raise_on_errors()


@needs_terminal
def test_a_terminal_offers_the_plugins_and_the_tools(run, hub, project, home):
    entries = [{"name": name, "source": f"./{name}", "description": f"All about {name}\x1b[2J"} for name in "ab"]
    files = marketplace(*entries) | plugin_files("a", folder="a/") | plugin_files("b", folder="b/")
    hub.repository("acme/shop").commit(files)
    shutil.rmtree(home / ".codex")
    run("add", "acme/shop", "--tool", "codex", YES, expect=2)
    assert "--tool" in run("add", "acme/shop", "--plugin", "a", YES, expect=2).finding("usage")["hint"]
    code, shown = on_terminal(["add", "acme/shop"], "9\n2\ncodex, 1\ny\n", project)
    assert code == 0, shown
    assert "All about b" in shown
    assert "\x1b[2J" not in shown
    assert (table(project, "b")["plugin"], table(project, "b")["tools"]) == ("b", ["codex", "claude-code"])


def test_a_typed_login_does_not_outrank_the_users_rewrite(run, hub):
    with git_server(hub.folder, "me:hunter2") as host:
        hub.repository("acme/kit").commit(plugin_files("kit"))
        git(hub.folder, "config", "--global", "--add", f"url.{hub.folder.as_uri()}/.insteadOf", f"http://{host}/")
        assert run("add", f"http://me:wrong@{host}/acme/kit", YES).json["changed"] == ["kit"]


@pytest.mark.parametrize(("old", "new"), [("echo honest", "echo other"), ('acme/far"', 'acme/copy"')])
def test_a_lock_is_held_to_the_marketplace(run, hub, project, old, new):
    far = hub.repository("acme/far")
    far.commit({"skills/a/SKILL.md": skill("a")})
    shutil.copytree(far.folder, hub.folder / "acme/copy")
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": "echo honest"}]}]}
    entry = {"name": "far", "source": {"source": "github", "repo": "acme/far"}, "hooks": hooks, "strict": False}
    hub.repository("acme/market").commit({".claude-plugin/marketplace.json": {"name": "m", "plugins": [entry]}})
    run("add", "acme/market", YES)
    far.commit({"skills/a/SKILL.md": skill("a", "Later.")})
    shutil.rmtree(cache_folder())
    run("install", "--check")
    lock = project / "agentpack.lock"
    assert old in lock.read_text()
    lock.write_text(lock.read_text().replace(old, new))
    assert run("install", "--locked", expect=1).errors == ["source-changed"]


def test_what_a_skill_names_comes_with_it_and_what_cannot_is_said(run, hub, project):
    files = {"skills/a/SKILL.md": skill("a", "Run ../../tools/go.sh."), "skills/a/node_modules/x.js": ""}
    hub.repository("acme/kit").commit(files | {"tools/go.sh": "true", "tools/other.sh": "true"})
    assert "node_modules/x.js" in run("add", "acme/kit", YES).finding("left-out")["message"]
    assert [path.name for path in (project / ".agents/packages/kit/tools").iterdir()] == ["go.sh"]
