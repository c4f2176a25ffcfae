"""Which project a command works on, what `add` says, and how long the cache keeps things."""

import os
import shlex
import time
import tomllib

import pytest

from agentpack.core.digests import digest_of
from agentpack.packages.scope import project_scope
from agentpack.registry.cache import Cache, cache_folder
from tests.support.git_server import git_server
from tests.support.hub import Hub, git, plugin_files, skill
from tests.support.installs import NOBODY, needs_root
from tests.support.projects import write_files

YES = "--accept-authority"
DAY = 24 * 3600
GUARD_OFF = "claude --dangerously-skip-permissions\n"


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
    repository.commit(plugin_files("notes"), tag="v1.0.0")
    return repository


@pytest.fixture
def project(tmp_path):
    return write_files(tmp_path / "project", {})


@pytest.fixture
def run(cli, project):
    return lambda *arguments, expect=0: cli(*arguments, "-C", project, "--json", expect=expect)


def skills(*names):
    return {f"skills/{name}/SKILL.md": skill(name) for name in names}


def age(folder, days):
    then = time.time() - days * DAY
    for path in folder.rglob("*"):
        os.utime(path, (then, then))


def test_a_subfolder_uses_the_project_above(cli, run, notes, project, monkeypatch):
    run("add", "acme/notes", YES)
    below = write_files(project / "src/deep", {"own/SKILL.md": skill("own")})
    monkeypatch.chdir(below)
    assert str(project) in cli("add", "./own", YES, "--json").finding("project-above")["message"]
    assert [path.name for path in below.iterdir()] == ["own"]
    assert tomllib.loads((project / "agentpack.toml").read_text())["packages"]["own"]["source"] == "./src/deep/own"
    assert len(cli("list", "-C", "..", "--json").json["packages"]) == 2
    cli("install", "--check")
    assert cli("remove", "notes", "--json").json["removed"] == ["notes"]


@pytest.mark.parametrize(
    ("files", "found"),
    [
        ({}, "."),
        ({"a/agentpack.toml": ""}, "a"),
        ({"a/.git": "gitdir: elsewhere"}, "a/b"),
        ({".git/HEAD": ""}, "."),
    ],
)
def test_the_search_takes_the_nearest_project_of_the_checkout(project, files, found):
    write_files(project, {"agentpack.toml": "", "a/b/file": ""} | files)
    assert project_scope(project / "a/b").root == project / found


def test_the_search_stays_out_of_the_home_folder(home, tmp_path):
    write_files(tmp_path, {"agentpack.toml": "", "home/agentpack.toml": "", "home/work/file": ""})
    assert project_scope(home / "work").root == home / "work"


@needs_root
def test_the_search_stays_out_of_another_users_folder(project):
    write_files(project, {"agentpack.toml": "", "mine/file": ""})
    os.chown(project, NOBODY, NOBODY)
    assert project_scope(project / "mine").root == project / "mine"


@pytest.mark.parametrize("source", ["acme/prose", "./my prose"])
def test_the_first_question_names_the_skills_and_a_command_that_shows_them(cli, hub, project, monkeypatch, source):
    files = skills("alpha", "beta", "gamma")
    hub.repository("acme/prose").commit(files)
    write_files(project.parent / "my prose", files)
    monkeypatch.chdir(project.parent)
    said = cli("add", source, "--skill", "alpha", "--skill", "beta", "-C", project, expect=1).err
    assert "Skills: 2\n  alpha, beta\n" in said
    command = shlex.split(said.split("review it with `agentpack ")[1].partition("`")[0])
    assert "alpha" in cli(*command).out


def test_cues_in_tests_and_docs_share_a_line(cli, hub, project):
    aside = {"tests/a.sh": GUARD_OFF * 2, "docs/plan.md": GUARD_OFF, "tools/setup.sh": GUARD_OFF}
    used = {"skills/one/SKILL.md": skill("one") + GUARD_OFF + "Read docs/used.md.\n", "docs/used.md": GUARD_OFF}
    hub.repository("acme/notes").commit(plugin_files("notes") | aside | used)
    said = cli("add", "acme/notes", "--tool", "claude-code", "-C", project, expect=1).err
    in_full = {line.split(":")[1].strip() for line in said.splitlines() if line.startswith("  guard-off:")}
    assert in_full == {"skills/one/SKILL.md", "docs/used.md", "tools/setup.sh"}
    assert "  3 guard-off: in 2 files under docs/, tests/" in said


@pytest.mark.parametrize("manifest", [{}, plugin_files("kit")])
@pytest.mark.parametrize("tags", [(None, None), ("v1.0.0", "v1.1.0")])
def test_another_skill_comes_from_the_locked_commit(run, hub, project, manifest, tags):
    repository = hub.repository("acme/kit")
    first = repository.commit(manifest | skills("a", "b"), tag=tags[0])
    (before,) = run("add", "acme/kit", "--skill", "a", YES).json["packages"]
    repository.commit(manifest | skills("a", "c") | {"skills/b/SKILL.md": skill("b") + "Newer.\n"}, tag=tags[1])
    (after,) = run("add", "acme/kit", "--skill", "b", YES).json["packages"]
    assert (after["commit"], after["version"]) == (first, before["version"])
    assert (project / ".agents/skills/b/SKILL.md").read_text() == skill("b")
    assert (project / ".agents/skills/a").exists()
    run("install", "--check")
    assert "update kit" in run("add", "acme/kit", "--skill", "c", YES, expect=1).finding("skill-unknown")["hint"]
    run("update", YES)
    run("add", "acme/kit", "--skill", "c", YES)


def test_a_typed_login_is_said_not_to_be_saved(run, hub, notes):
    with git_server(hub.folder, "me:hunter2") as host:
        git(hub.folder, "config", "--global", f"url.http://{host}/.insteadOf", f"http://{host}/")
        result = run("add", f"http://me:hunter2@{host}/acme/notes", YES)
    assert "credential helper" in result.finding("login-not-saved")["hint"]


def test_the_cache_drops_what_is_long_unused_and_keeps_what_is_installed(run, hub, notes):
    hub.repository("acme/other").commit(plugin_files("other"))
    run("add", "acme/notes", YES)
    (needed,) = (cache_folder() / "commits").iterdir()
    run("add", "acme/other", YES)
    run("remove", "other")
    write_files(cache_folder(), {"commits/my-own-file": ""})
    age(cache_folder(), 89)
    run("install")
    assert len(list((cache_folder() / "commits").iterdir())) == 3
    age(cache_folder(), 91)
    run("install", "--offline", "--check")
    assert len(list((cache_folder() / "commits").iterdir())) == 3
    age(cache_folder(), 91)
    run("install")
    assert {path.name for path in (cache_folder() / "commits").iterdir()} == {needed.name, "my-own-file"}
    assert list((cache_folder() / "answers").iterdir()) == []


def test_an_entry_that_another_run_has_asked_for_stays(tmp_path):
    cache = Cache(tmp_path / "cache")
    for content in (b"asked for", b"installed", b"unused"):
        cache.keep_manifest(content)
    age(tmp_path / "cache", 91)
    entry = cache.path("manifests", digest_of(b"asked for"))
    cache.keep_release(digest_of(b"installed"))
    Cache(tmp_path / "cache").drop_unused()
    assert {path.read_bytes() for path in entry.parent.iterdir()} == {b"asked for", b"installed"}
