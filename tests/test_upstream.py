"""Finding, fetching and building packages from git repositories and folders."""

import json
import os
import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import pytest

import agentpack
from agentpack.core.context import Context
from agentpack.core.errors import AgentpackError
from agentpack.registry.cache import cache_folder
from agentpack.upstream.address import Address, parse_address
from agentpack.upstream.origin import Origin
from agentpack.upstream.packages import Request, find, open_built, versions
from tests.support.git_server import git_server
from tests.support.projects import link_or_skip, write_files
from tests.support.tools import commit_all, git

GITHUB = "https://github.com/acme/kit"
PLUGIN = ".claude-plugin/plugin.json"
MARKETPLACE = ".claude-plugin/marketplace.json"
HOOKS = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "echo hi"}]}]}}
TOKEN = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 12345\n"


def skill(name, folder=None, text="Do it.\n"):
    path = f"{f'skills/{name}' if folder is None else folder}/SKILL.md".lstrip("/")
    return {path: f"---\nname: {name}\ndescription: Does {name}.\n---\n{text}"}


def market(*entries):
    return {MARKETPLACE: {"name": "market", "plugins": list(entries)}}


@pytest.fixture(autouse=True)
def kit(tmp_path, own_settings):
    """The folder of acme/kit. Every public address leads below `tmp_path`."""
    git(tmp_path, "config", "--global", f"url.{tmp_path.as_uri()}/.insteadOf", "https://github.com/")
    for scheme in ("https://", "ssh://", "git@"):
        git(tmp_path, "config", "--global", "--add", f"url.{tmp_path.as_uri()}/missing/.insteadOf", scheme)
    git(tmp_path, "config", "--global", "uploadpack.allowFilter", "true")
    return tmp_path / "acme/kit"


def save(folder, files, *tags):
    commit_all(write_files(folder, files))
    for tag in tags:
        git(folder, "tag", "-f", "-a", "-m", tag, tag)
    return git(folder, "rev-parse", "HEAD").strip()


def found_at(text="acme/kit", *, choose=None, offline=False, **request):
    return find(Request(parse_address(text), **request), Context(), choose=choose, offline=offline)


def bytes_of(origin, **options):
    with open_built(Origin.from_table(origin.as_table()), Context(), **options) as built:
        return built.bundle.read_bytes()


def files_of(origin):
    """The upstream files in the release."""
    with open_built(origin, Context()) as built, tarfile.open(built.bundle) as tar:
        files = {item.name.partition("/")[2]: tar.extractfile(item).read() for item in tar if item.isfile()}
    return {path: data for path, data in files.items() if not path.startswith((".agentpack/", "agent", "app.lock"))}


def warnings_of(origin):
    with open_built(origin, Context()) as built:
        return [finding.code for finding in built.findings]


@contextmanager
def refused(code):
    with pytest.raises(AgentpackError) as caught:
        yield caught
    assert code in [finding.code for finding in caught.value.findings if finding.severity == "error"]


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("acme/kit", Address("git", GITHUB)),
        ("github.com/acme/kit.git#v1", Address("git", GITHUB, "v1")),
        ("acme/kit/skills/pdf", Address("git", GITHUB, None, "skills/pdf")),
        (f"{GITHUB}/tree/main/a%20b/?tab=readme", Address("git", GITHUB, "main", "a b")),
        (f"{GITHUB}/blob/main/pdf/SKILL.md", Address("git", GITHUB, "main", "pdf")),
        ("https://gitlab.com/a/b/c/-/tree/v1/x", Address("git", "https://gitlab.com/a/b/c", "v1", "x")),
        ("https://me:pw@git.example/a.git", Address("git", "https://git.example/a.git")),
        ("ssh://git@git.example:22/a", Address("git", "ssh://git@git.example:22/a")),
        ("git@git.example:a/b.git#main", Address("git", "git@git.example:a/b.git", "main")),
        ("git+file:///srv/a", Address("git", "file:///srv/a")),
        ("../a", Address("folder", "../a")),
        *((text, None) for text in ("kit", "r.example/a", "localhost/a", "h:5/a", "oci-layout:a/b", "./a.tar.gz")),
        (f"r.example/a@sha256:{'a' * 64}", None),
    ],
)
def test_addresses(text, address):
    assert parse_address(text) == address


@pytest.mark.parametrize("text", ["ssh://-oX=y/a", "git@-h:a", "acme/kit#--force", "acme/kit#a:b", "acme/kit/../../x"])
def test_an_address_is_never_an_option_or_a_way_out(text):
    with refused("source-invalid"):
        parse_address(text)


@pytest.mark.parametrize(
    ("files", "name", "path", "shipped"),
    [
        ({PLUGIN: {"name": "crm"}, "x.py": ""}, "crm", "", {PLUGIN, "x.py"}),
        ({"gemini-extension.json": {"name": "gem"}}, "gem", "", {"gemini-extension.json"}),
        ({f"p/crm/{PLUGIN}": {"name": "crm"}, "x.py": ""}, "crm", "p/crm", {PLUGIN}),
        (skill("lone", "") | {"x.py": ""}, "lone", "", {"SKILL.md", "x.py"}),
        (skill("a") | skill("t", "tests/t") | {"CLAUDE.md": "x"}, "kit", "", {"skills/a/SKILL.md"}),
        (skill("a", ".claude/skills/a") | {"x.py": ""}, "kit", "", {".claude/skills/a/SKILL.md"}),
        (skill("a", "deep/in/a") | {"LICENSE": "x"}, "kit", "", {"deep/in/a/SKILL.md", "LICENSE"}),
        (skill("a") | {MARKETPLACE: "{"}, "kit", "", {"skills/a/SKILL.md"}),
    ],
)
def test_one_package_needs_no_choice(kit, files, name, path, shipped):
    commit = save(kit, files)
    found = found_at()
    assert (found.name, found.origin.path, found.origin.commit) == (name, path, commit)
    assert set(files_of(found.origin)) == shipped


def test_a_marketplace_offers_its_entries(kit):
    entries = [{"name": name, "description": "D", "source": "./", "skills": [f"./skills/{name}"]} for name in "ab"]
    save(kit, market(*entries) | skill("a") | skill("Bee", "skills/b"))
    with refused("choice-needed") as caught:
        found_at()
    assert (caught.value.exit_code, "a, b" in str(caught.value)) == (2, True)
    with refused("plugin-unknown"):
        found_at(plugin="c")
    found = found_at(choose=lambda options: options[1])
    assert found == found_at(plugin="b")
    assert set(files_of(found.origin)) == {PLUGIN, "skills/b/SKILL.md"}
    for asked in ("b", "Bee", "skills/b"):
        assert found_at(skills=(asked,)).skills == ("b",)
    with refused("skill-unknown"):
        found_at(plugin="a", skills=("b",))


def test_a_remote_entry_is_its_own_repository_at_its_commit(kit):
    other = kit.with_name("other")
    commit = save(other, skill("a", "in/skills/a"))
    save(other, skill("b", "in/skills/b"))
    source = {"source": "git-subdir", "url": "acme/other", "path": "in", "sha": commit}
    save(kit, market({"name": "far", "source": source, "hooks": HOOKS["hooks"]}))
    origin = found_at().origin
    assert (origin.location, origin.commit) == ("https://github.com/acme/other", commit)
    shutil.rmtree(cache_folder())
    files = files_of(origin)
    assert set(files) == {PLUGIN, "skills/a/SKILL.md"}
    assert json.loads(files[PLUGIN])["hooks"] == HOOKS["hooks"]


@pytest.mark.parametrize("url", ["file://{}", "{}", "ext::true", "http://127.0.0.1:1/a", "https://a:b@h.example/a"])
def test_a_remote_entry_reaches_no_file_and_no_other_protocol(kit, url):
    save(kit.with_name("private"), skill("a"))
    save(kit, market({"name": "far", "source": {"source": "url", "url": url.format(kit.with_name("private"))}}))
    with refused("source-invalid"):
        found_at(kit.as_uri())


def test_an_entry_takes_no_secret_into_the_origin(kit):
    servers = {"s": {"command": "s", "env": {"GITHUB_TOKEN": TOKEN}}}
    save(kit, market({"name": "a", "source": "./", "mcpServers": servers}))
    with refused("secret-found"):
        found_at()


def test_version_tags(kit):
    old = save(kit, skill("a"), "v1.0.0")
    save(kit, {}, "v1.10.0")
    save(kit, skill("late"), "v2.0.0-rc.1")
    git(kit, "branch", "feature/x")
    assert (found_at().version, found_at().range) == ("1.10.0", "^1.10.0")
    assert found_at(version="~1.0").origin.commit == found_at(f"acme/kit#{old[:9]}").origin.commit == old
    assert (found_at("acme/kit#v1.0.0").version, found_at("acme/kit#v1.0.0").range) == ("1.0.0", None)
    assert found_at(skills=("late",)).origin.tag is None
    assert found_at(f"{GITHUB}/tree/feature/x/skills/late").name == "late"
    assert versions(Request(parse_address("acme/kit")), Context()) == ["1.0.0", "1.10.0", "2.0.0-rc.1"]
    with refused("version-not-found"):
        found_at(version="^3")
    with refused("ref-unknown"):
        found_at("acme/kit#nope")


def test_a_plugins_own_tags_come_first(kit):
    commit = save(kit, market({"name": "crm", "source": "./p"}) | skill("a", "p/skills/a"), "crm--v1.2.0")
    save(kit, {}, "v9.0.0", "other--v3.0.0")
    for found in (found_at(), found_at(plugin="crm"), found_at(version="^1")):
        assert (found.origin.commit, found.origin.tag, found.version) == (commit, "crm--v1.2.0", "1.2.0")


@pytest.mark.parametrize("setting", ["core.autocrlf=true", "protocol.version=0", "uploadpack.allowFilter=false"])
def test_the_same_bytes_after_a_tag_moved_and_with_any_setting(kit, setting):
    attributes = {"skills/.gitattributes": "*.md eol=crlf filter=up export-ignore\n"}
    save(kit, skill("a") | attributes, "v1.0.0")
    origin = found_at().origin
    first = bytes_of(origin)
    save(kit, skill("a", text="Changed.\n"), "v1.0.0")
    git(kit, "config", "--global", *setting.split("="))
    git(kit, "config", "--global", "filter.up.smudge", "tr a-z A-Z")
    shutil.rmtree(cache_folder())
    assert bytes_of(origin) == first
    assert files_of(origin)["skills/a/SKILL.md"] == skill("a")["skills/a/SKILL.md"].encode()


def test_the_cache_serves_offline_and_is_not_believed(kit):
    first = save(kit, skill("a"))
    save(kit, skill("b"))
    with refused("not-cached"):
        found_at(offline=True)
    with ThreadPoolExecutor(3) as pool:
        (found,) = set(pool.map(lambda _: found_at(), range(3)))
    assert found_at(offline=True) == found
    sound = bytes_of(found.origin, offline=True)
    with refused("source-changed"):
        bytes_of(replace(found.origin, commit=first))
    (entry,) = (cache_folder() / "commits").iterdir()
    entry.write_bytes(entry.read_bytes().replace(b"Do it", b"Do so"))
    with refused("not-cached"):
        bytes_of(found.origin, offline=True)
    assert bytes_of(found.origin) == sound


def test_only_the_needed_files_are_fetched(kit):
    save(kit, skill("a") | {"large.bin": "x"})
    blob = git(kit, "rev-parse", "HEAD:large.bin").strip()
    (kit / ".git/objects" / blob[:2] / blob[2:]).unlink()
    assert set(files_of(found_at("acme/kit/skills/a").origin)) == {"SKILL.md"}


def test_a_commit_that_is_gone_and_a_missing_git(kit, monkeypatch):
    save(kit, skill("a"))
    origin = found_at().origin
    with refused("commit-gone"):
        bytes_of(replace(origin, commit="a" * 40))
    monkeypatch.setenv("PATH", str(kit))
    with refused("git-missing"):
        found_at()


def test_a_private_repository(kit, tmp_path, cli):
    commit = save(kit, skill("a"))
    with git_server(tmp_path, "me:s3cr@t") as host:
        for login in ("", "me:wrong-s3cr@"):
            result = cli("inspect", f"http://{login}{host}/acme/kit", "--json", expect=3)
            assert (result.errors, "s3cr" in result.out + result.err) == (["git-login"], False)
        found = found_at(f"http://me:s3cr@t@{host}/acme/kit", skills=("a",))
        assert found.origin.commit == commit
        assert "s3cr" not in repr(found)
        assert not any(b"s3cr" in path.read_bytes() for path in cache_folder().rglob("*") if path.is_file())
        git(kit, "config", "--global", "credential.helper", "!printf 'username=me\\npassword=s3cr@t\\n' #")
        assert found_at(f"http://{host}/acme/kit").origin.commit == commit


@pytest.mark.skipif(os.name == "nt", reason="needs sh")
def test_ssh_has_no_way_to_ask_and_cannot_hang(tmp_path, monkeypatch):
    ssh = tmp_path / "ssh"
    ssh.write_text(f'#!/bin/sh\necho "$SSH_ASKPASS$SSH_ASKPASS_REQUIRE" > {tmp_path}/seen\nsleep 600\n')
    ssh.chmod(0o755)
    for name, value in {"GIT_SSH": ssh, "GIT_SSH_VARIANT": "ssh", "SSH_ASKPASS": "x", "AGENTPACK_TIMEOUT": 1}.items():
        monkeypatch.setenv(name, str(value))
    with refused("git-failed"):
        found_at("me@127.0.0.1:a")
    assert (tmp_path / "seen").read_text() == "never\n"


def test_lfs_pointers_and_submodules(kit):
    def add_submodule(path):
        git(kit, "update-index", "--add", "--cacheinfo", f"160000,{'c' * 40},{path}")
        git(kit, "commit", "-q", "-m", "Add a submodule")

    save(kit, {PLUGIN: {"name": "crm"}, "docs/demo.gif": POINTER} | skill("a"))
    add_submodule("evals")
    assert sorted(warnings_of(found_at().origin)) == ["lfs-pointer", "submodule"]
    add_submodule("skills/b")
    for text in ("acme/kit", "acme/kit/skills/b"):
        with refused("submodule"):
            found_at(text)
    save(kit, {"skills/a/logo.png": POINTER})
    with refused("lfs-pointer"):
        found_at()


def test_links(kit):
    write_files(kit, skill("a", "shared/a") | {f"p/{PLUGIN}": {"name": "p"}, "p/skills/note": "x"})
    for link, target in {"skills/a": "../../shared/a", "gone": "nothing", "up": "..", "alias": "skills/note"}.items():
        link_or_skip(kit / "p" / link, target)
    save(kit, {})
    origin = found_at().origin
    assert set(files_of(origin)) == {PLUGIN, "skills/note", "skills/a/SKILL.md"}
    assert warnings_of(origin) == ["link-dangling"] * 2
    link_or_skip(kit / "p/out", "../../outside")
    save(kit, {})
    with refused("link-escapes"):
        found_at()


def test_copies_stand_in_where_links_cannot_be_made(kit, request):
    link_or_skip(write_files(kit, {PLUGIN: {"name": "crm"}, "a.md": "x"}) / "b.md", "a.md")
    save(kit, {})
    origin = found_at().origin
    request.getfixturevalue("no_links")
    assert files_of(origin)["b.md"] == b"x"


def test_colliding_names_and_limits(kit, monkeypatch):
    save(kit, skill("a") | {"skills/a/note": "x"})
    with monkeypatch.context() as patch, refused("limit-exceeded"):
        patch.setenv("AGENTPACK_MAX_UNPACKED_BYTES", "10")
        found_at()
    blob = git(kit, "rev-parse", "HEAD:skills/a/note").strip()
    git(kit, "update-index", "--add", "--cacheinfo", f"100644,{blob},skills/a/NOTE")
    git(kit, "commit", "-q", "-m", "Add a twin")
    with refused("path-collision"):
        found_at()


def test_a_repository_cannot_allow_its_own_hidden_text(kit, cli):
    write_files(kit, {PLUGIN: {"name": "crm"}} | skill("a", text="Be kind.\U000e0072\U000e006d\n"))
    fingerprint = cli.refused("build", kit).finding("hidden-text")["hint"].split('"')[1]
    allowance = f'[[allow]]\npath = "skills/a/SKILL.md"\nfingerprint = "{fingerprint}"\nreason = "mine"\n'
    save(kit, {"agentpack.toml": allowance})
    cli.ok("build", kit)
    assert cli.refused("inspect", "acme/kit").errors == ["hidden-text"]


def test_a_folder_is_a_snapshot_without_its_private_files(kit):
    write_files(kit, skill("a") | {".env": "A=1", "AGENTS.md": "x"})
    origin = found_at(str(kit)).origin
    assert set(files_of(origin)) == {"skills/a/SKILL.md", "AGENTS.md"}
    write_files(kit, skill("b"))
    shutil.rmtree(cache_folder())
    with refused("source-changed"):
        bytes_of(origin)


@pytest.mark.parametrize("change", [{"commit": "-x"}, {"location": "ext::x"}, {"name": "../x"}, {"picks": ["../x"]}])
def test_a_damaged_pin_is_refused(change):
    table = Origin("git", GITHUB, "a" * 40, "", None, f"sha256:{'a' * 64}").as_table()
    with refused("source-invalid"):
        Origin.from_table(table | change)


def test_inspect_and_diff(kit, cli):
    old = save(kit, {f"p/{PLUGIN}": {"name": "crm"}, f"q/{PLUGIN}": {"name": "erp"}}, "v1.0.0")
    new = save(kit, {"p/hooks/hooks.json": HOOKS}, "v2.0.0")
    shown = cli("inspect", "acme/kit#v1.0.0", "--path", "p").out
    assert "NOT VERIFIED" in shown
    assert f"unsigned, and pinned to the commit {old}" in shown
    result = cli.ok("inspect", "acme/kit", "--plugin", "crm").json
    assert (result["verified"], result["origin"]["commit"], result["grants"][0]["type"]) == (False, new, "hook")
    sides = ("acme/kit#v1.0.0", "acme/kit#v2.0.0")
    assert cli.ok("diff", *sides, "--plugin", "crm").json["widenedGrants"]
    assert not agentpack.diff(*sides, plugin="erp").widened_grants


def test_release_records_the_upstream_and_refuses_a_secret(kit, cli, publisher, monkeypatch):
    monkeypatch.chdir(publisher.folder)
    commit = save(kit, {f"p/{PLUGIN}": {"name": "crm"}, "p/.env": "A=1"}, "v1.0.0")
    release = ("release", "acme/kit", "--namespace", "com.acme", "--key", publisher.key, "--to", "oci-layout:out")
    bundle = cli.ok(*release).json["bundle"]
    assert cli.ok(*release).json["status"] == "unchanged"
    record = cli.ok("verify", "oci-layout:out:1.0.0", "--key", publisher.pub).json["record"]
    assert record["source"] == {"revision": commit, "repository": GITHUB, "dirty": False, "path": "p"}
    with tarfile.open(bundle) as tar:
        assert {f"com.acme.crm/{PLUGIN}", "com.acme.crm/.env"} & set(tar.getnames()) == {f"com.acme.crm/{PLUGIN}"}
    save(kit, {"p/notes.txt": TOKEN}, "v1.1.0")
    assert cli.ok("inspect", "acme/kit").warnings == ["secret-found"]
    assert cli.refused(*release).errors == ["secret-found"]
