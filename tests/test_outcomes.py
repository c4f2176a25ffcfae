"""One package never holds back another, a revoked one is unloaded, and nothing of the user's is lost."""

import json
import os
import shutil
import struct
import subprocess
import sys
from contextlib import suppress

import pytest

import agentpack
from agentpack.installer.replacement import write_file
from agentpack.packages import link_plan
from agentpack.packages.editing import read_entry, remove_entry, set_entry
from agentpack.registry.cache import cache_folder
from agentpack.trust.keys import load_public_key
from tests.support.installs import NOBODY, as_nobody, needs_root, public_path  # noqa: F401
from tests.support.projects import snapshot, write_files
from tests.support.publisher import Publisher
from tests.support.tools import commit_all, git
from tests.test_packages import HOOKS, YES, clone, skill, tree, versions

CODEX = ".codex/config.toml"
STORE = ".agents/packages"


class Site:
    """A project, and a registry whose packages each have a skill and a server named after them."""

    def __init__(self, cli, publisher, folder):
        self.cli, self.publisher, self.folder = cli, publisher, folder
        self.root = write_files(folder / "app", {CODEX: '# Mine.\nmodel = "m"\n'})
        commit_all(self.root)

    def source(self, name):
        return f"oci-layout:{self.folder}/registry/{name}"

    def publish(self, name, version="1.0.0", files=None, by=None, **members):
        own = {
            ".claude-plugin/plugin.json": {"name": name},
            "skills/greet/SKILL.md": None,
            f"skills/{name}-skill/SKILL.md": skill(name=f"{name}-skill"),
            ".mcp.json": {"mcpServers": {name: {"command": f"{name}-server"}}},
        }
        application = {"id": f"com.example.{name}", "name": name, "version": version}
        bundle = (by or self.publisher).release(own | (files or {}), version, application=application, **members)
        return agentpack.push(bundle, self.source(name))

    def run(self, *arguments, expect=0):
        return self.cli(*arguments, "-C", self.root, "--json", expect=expect)

    def add(self, name, *flags, expect=0):
        tools = ("--tool", "claude-code", "--tool", "codex", "--tool", "copilot")
        return self.run("add", self.source(name), "--key", self.publisher.pub, *tools, *flags, expect=expect)

    def revoke(self, name="one", version="1.0.0"):
        self.cli.ok("trust", "revoke", "--release", f"com.example.{name}@{version}")

    def edit(self, path, old, new):
        text = (self.root / path).read_text()
        assert old in text
        (self.root / path).write_text(text.replace(old, new))

    def team_files(self):
        return [(self.root / name).read_bytes() for name in ("agentpack.toml", "agentpack.lock")]

    def traces(self, name):
        """Every place outside the backups where a tool could find something of this package."""
        skipped = (".git/", f"{STORE}/.agentpack/", f"{STORE}/.receipt", "agentpack.")
        files = {path: str(content) for path, content in snapshot(self.root).items() if not path.startswith(skipped)}
        marks = (f"{name}-server", f"{name}-skill", f"{name}@", f"packages/{name}", f"skills/{name}")
        return {path: text for path, text in files.items() if any(mark in f"{path} {text}" for mark in marks)}

    def backups(self):
        return str(snapshot(self.root / STORE / ".agentpack"))

    def go_offline(self):
        shutil.rmtree(self.folder / "registry")
        shutil.rmtree(cache_folder())


@pytest.fixture
def empty(cli, publisher, tmp_path):
    return Site(cli, publisher, tmp_path)


@pytest.fixture
def site(empty):
    empty.releases = {name: empty.publish(name) for name in ("one", "two")}
    for name in empty.releases:
        empty.add(name, YES)
    return empty


def stop_at_the_gate(site):
    site.publish("one", "1.1.0", {"hooks/hooks.json": HOOKS})


def lose_the_registry(site):
    shutil.rmtree(site.folder / "registry/one")


def edit_a_file(site):
    site.publish("one", "1.1.0")
    (site.root / STORE / "one/skills/one-skill/SKILL.md").write_text("Mine.")


def lose_every_copy(site):
    edit_a_file(site)
    lose_the_registry(site)
    shutil.rmtree(cache_folder())


def edit_an_entry(site):
    site.publish("one", "1.1.0")
    site.edit(CODEX, "one-server", "one-server-mine")


@pytest.mark.parametrize(
    ("spoil", "code"),
    [(stop_at_the_gate, 1), (lose_the_registry, 3), (edit_a_file, 1), (lose_every_copy, 3), (edit_an_entry, 1)],
)
def test_a_failing_package_stays_as_it_was_and_the_other_goes_on(site, spoil, code):
    spoil(site)
    site.publish("two", "1.1.0")
    before = site.traces("one")
    result = site.run("update", expect=code)
    assert result.json["outcomes"] == {"one": "held", "two": "ready"}
    assert (versions(result), result.json["changed"]) == ({"one": "1.0.0", "two": "1.1.0"}, ["two"])
    assert site.traces("one") == before
    # It is still owned, so it can still be taken out.
    site.run("remove", "one", "two", "--backup-conflicts")
    assert site.traces("one") == {}
    assert git(site.root, "status", "--short") == ""


def test_the_library_raises_after_the_others_went_on(site):
    lose_the_registry(site)
    site.publish("two", "1.1.0")
    with pytest.raises(agentpack.StorageError) as raised:
        agentpack.update(project=site.root)
    assert raised.value.result.outcomes == {"one": "held", "two": "ready"}
    assert [package.version for package in agentpack.list_packages(project=site.root)] == ["1.0.0", "1.1.0"]


def test_a_held_package_keeps_its_places_from_a_new_one(site):
    lose_every_copy(site)
    site.publish("three", files={".mcp.json": {"mcpServers": {"one": {"command": "other"}}}})
    before = tree(site.root)
    assert "install-clash" in site.add("three", YES, expect=1).errors
    assert tree(site.root) == before


def test_a_clone_installs_what_it_can_reach(site):
    site.root = clone(site.root)
    lose_the_registry(site)
    shutil.rmtree(cache_folder())
    assert site.run("install", expect=3).json["outcomes"] == {"one": "held", "two": "ready"}
    assert (site.root / ".agents/skills/two-skill/SKILL.md").is_file()
    assert git(site.root, "status", "--short") == ""


def test_the_newest_approved_release_is_taken(empty, stranger, cli):
    def publish(version, *, approved):
        empty.publish("one", version)
        if approved:
            cli.ok("approve", f"{empty.source('one')}:{version}", "--key", stranger.key, "--yes")

    cli.ok("trust", "add", "publisher", empty.publisher.pub)
    cli.ok("trust", "add", "reviewer", stranger.pub, "--role", "approve")
    with open(os.path.join(os.environ["AGENTPACK_HOME"], "trust.toml"), "a") as policy:
        policy.write("\n[require]\napproval = true\n")
    publish("1.1.0", approved=False)
    assert empty.add("one", expect=1).errors == ["approval-missing"]
    publish("1.0.0", approved=True)
    assert versions(empty.add("one")) == {"one": "1.0.0"}
    assert empty.run("update").warnings == ["approval-missing"]
    publish("1.0.1", approved=True)
    listed = empty.run("list", "--outdated").json["packages"][0]
    assert (listed["wanted"], listed["latest"]) == ("1.0.1", "1.1.0")
    assert versions(empty.run("update")) == {"one": "1.0.1"}
    assert empty.run("add", f"{empty.source('one')}:1.1.0", YES, expect=1).errors == ["approval-missing"]
    cli.ok("trust", "revoke", "--approval", "com.example.one@1.0.1")
    assert empty.run("update", expect=1).json["outcomes"] == {"one": "revoked"}
    assert empty.traces("one") == {}


@pytest.mark.parametrize("is_offline", [False, True])
@pytest.mark.parametrize("by", ["version", "tarball", "content", "manifest", "signer"])
def test_a_revoked_release_is_unloaded(empty, by, is_offline):
    release = empty.publish("one")
    empty.add("one", YES)
    arguments = {
        "version": ("--release", "com.example.one@1.0.0"),
        "tarball": ("--release", release.digest),
        "content": ("--release", release.content_digest),
        "manifest": ("--release", release.reference.rpartition("@")[2]),
        "signer": (empty.publisher.pub,),
    }
    empty.cli.ok("trust", "revoke", *arguments[by])
    if is_offline:
        empty.go_offline()
        (empty.root / STORE / "one/skills/one-skill/SKILL.md").write_text("Mine.")
    lines, before = empty.team_files(), tree(empty.root)
    listed = empty.run("list")
    assert listed.json["packages"][0]["revoked"]
    assert listed.warnings == ["key-revoked" if by == "signer" else "release-revoked"]
    assert listed.warnings[0] in empty.run("install", "--check", expect=1).errors
    assert tree(empty.root) == before
    assert empty.run("install", "--offline", expect=1).json["outcomes"] == {"one": "revoked"}
    assert (empty.traces("one"), empty.team_files()) == ({}, lines)
    # With its signatures gone too, the release may now be merely out of reach. It stays out either way.
    assert empty.run("install", "--offline", expect=None).code in ((1, 3) if is_offline else (1,))
    assert (empty.traces("one"), empty.team_files()) == ({}, lines)
    assert ("Mine." in empty.backups()) if is_offline else not (empty.root / STORE / ".agentpack").exists()
    empty.run("remove", "one")
    assert git(empty.root, "status", "--short") == ""


@pytest.mark.parametrize("command", ["install", "locked", "update", "add", "remove"])
def test_every_command_that_changes_packages_unloads(site, command):
    site.revoke()
    other = site.traces("two")
    if command == "add":
        site.publish("three")
        assert site.add("three", YES, expect=1).json["changed"] == ["three"]
    elif command == "remove":
        assert site.run("remove", "two").json["removed"] == ["two"]
    else:
        site.run(*(("install", "--locked") if command == "locked" else (command,)), expect=1)
    assert site.traces("one") == {}
    assert site.traces("two").keys() == (set() if command == "remove" else other.keys())


@pytest.mark.parametrize("links", ["", "copy"])
@pytest.mark.parametrize("has_receipt", [True, False])
def test_edits_of_a_revoked_release_go_to_a_backup(empty, monkeypatch, links, has_receipt):
    monkeypatch.setenv("AGENTPACK_LINKS", links)
    empty.publish("one")
    empty.add("one", YES)
    write_files(
        empty.root, {".agents/skills/one-skill/SKILL.md": "Edited.", f"{STORE}/one/skills/my/SKILL.md": "Added."}
    )
    empty.edit(CODEX, "one-server", "one-server-mine")
    if not has_receipt:
        (empty.root / STORE / ".receipt.json").unlink()
    empty.revoke()
    empty.run("install", expect=1)
    assert empty.traces("one") == {}
    assert all(text in empty.backups() for text in ("Edited.", "Added.", "one-server-mine"))


def test_a_clone_unloads_the_committed_entries_and_later_spares_the_users_own(site):
    site.root = clone(site.root)
    site.edit(CODEX, "one-server", "one-server-mine")
    site.revoke()
    assert site.run("install", expect=1).json["outcomes"] == {"one": "revoked", "two": "ready"}
    assert site.traces("one") == {}
    with (site.root / CODEX).open("a") as settings:
        settings.write('\n[mcp_servers.one]\ncommand = "my-own"\n')
    site.run("install", expect=1)
    assert "my-own" in (site.root / CODEX).read_text()


def test_a_broken_settings_file_does_not_keep_a_revoked_release_in_other_tools(site):
    site.edit(CODEX, "# Mine.", "[[[")
    site.revoke()
    assert "syntax" in site.run("install", expect=1).errors
    assert list(site.traces("one")) == [CODEX]
    site.edit(CODEX, "[[[", "# Mine.")
    site.run("install", expect=1)
    assert site.traces("one") == {}


def test_what_is_installed_is_unloaded_although_the_lock_has_moved_on(site):
    first, site.root = site.root, clone(site.root)
    site.run("install")
    second, site.root = site.root, first
    site.publish("one", "1.1.0")
    site.run("update")
    shutil.copy(first / "agentpack.lock", second)
    site.root = second
    site.go_offline()
    site.revoke()
    site.run("install", "--offline", expect=1)
    assert site.traces("one") == {}


def test_the_way_out_of_a_revoked_release_is_gated_against_it(site):
    site.revoke()
    listed = site.run("list", "--outdated").json["packages"][0]
    assert (listed["revoked"], listed["wanted"]) == (True, None)
    site.publish("one", "1.1.0", {"hooks/hooks.json": HOOKS})
    stopped = site.run("update", expect=1)
    assert set(stopped.errors) == {"release-revoked", "authority-widened"}
    assert site.traces("one") == {}
    site.publish("one", "1.2.0")
    site.publish("one", "1.3.0")
    site.revoke(version="1.3.0")
    assert versions(site.run("update"))["one"] == "1.2.0"
    site.run("install", "--check")


@pytest.mark.parametrize("state", ["installed", "offline", "clone"])
def test_the_signer_of_a_pinned_plugin_can_be_revoked(empty, tmp_path, state):
    author = Publisher(tmp_path / "author")
    empty.publish("inner", by=author)
    plugin = {"name": "inner", "source": empty.source("inner"), "version": "1.0.0", "activate": ["inner"]}
    empty.publish("one", dependencies={"plugins": [plugin]})
    empty.add("one", YES)
    if state == "clone":
        empty.root = clone(empty.root)
    elif state == "offline":
        empty.go_offline()
    assert empty.traces("inner")
    empty.cli.ok("trust", "revoke", load_public_key(author.pub).fingerprint)
    assert "key-revoked" in empty.run("install", expect=1).errors
    assert empty.traces("inner") == empty.traces("one") == {}
    if state == "installed":
        empty.run("remove", "one")
        assert empty.add("one", YES, expect=1).errors == ["key-revoked"]


def test_a_release_is_revoked_by_its_packages_name(site, cli, monkeypatch):
    cli("trust", "revoke", "--release", "one@1.0.0", expect=2)
    monkeypatch.chdir(site.root / ".codex")
    cli("trust", "revoke", "--release", "absent@1.0.0", expect=2)
    assert "com.example.one@1.0.0" in cli.ok("trust", "revoke", "--release", "one@1.0.0").out
    assert site.run("install", expect=1).errors == ["release-revoked"]


@pytest.mark.parametrize("content", [None, "", "\ufeff# Nothing.\r\n"])
def test_a_missing_or_empty_settings_file_removes_nothing(site, content):
    site.publish("three")
    write_files(site.root, {"agentpack.toml": content})
    before = tree(site.root)
    for result in (site.run("install", expect=1), site.run("update", expect=1), site.add("three", YES, expect=1)):
        assert result.errors == ["settings-missing"]
    assert tree(site.root) == before
    assert versions(site.run("remove", "one")) == {"two": "1.0.0"}
    assert site.traces("two")


def test_a_second_skill_joins_the_first_and_a_narrowing_is_said(empty):
    empty.publish("one", files={f"skills/{name}/SKILL.md": skill(name=name) for name in "ab"})
    empty.add("one", YES)
    assert "install-narrowed" in empty.add("one", YES, "--skill", "a").warnings
    assert "install-narrowed" not in empty.add("one", YES, "--skill", "b").warnings
    assert sorted(path.name for path in (empty.root / ".agents/skills").iterdir()) == ["a", "b"]
    assert "install-narrowed" in empty.run("add", empty.source("one"), "--tool", "codex").warnings


@pytest.mark.parametrize("line", ["secrets.env", "/.claude/skills/mine", "# Why.", "!/.agents/skills/one-skill"])
@pytest.mark.parametrize("command", [("update",), ("remove", "one"), ("remove", "one", "two")])
def test_the_users_line_in_our_gitignore_block_stays(site, line, command):
    site.edit(".gitignore", "# END", f"{line}\n# END")
    site.run(*command)
    lines = (site.root / ".gitignore").read_text().splitlines()
    assert line in lines
    assert ("/.agents/skills/one-skill" in lines) == (command == ("update",))


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("a.json", '{\n  "s": { // one\n    "k": { /* two */\n      "url": "http://x/#y" // three\n    }\n  }\n}\n'),
        ("a.toml", '[s.k] # one\n# two\nurl = "http://x/#y" # three\n'),
        ("a.yaml", 's: # one\n  k:\n    # two\n    url: "http://x/ #y" # three\n'),
    ],
)
def test_comments_in_and_beside_an_entry_stay(file, text):
    replaced = set_entry(file, text.encode(), ("s", "k"), {"url": "z"})
    removed = remove_entry(file, remove_entry(file, text.encode(), ("s", "k")), ("s",))
    assert (read_entry(file, replaced, ("s", "k")), read_entry(file, removed, ("s",))) == ({"url": "z"}, None)
    for content in (replaced, removed):
        assert [content.count(word) for word in (b"one", b"two", b"three", b"#y")] == [1, 1, 1, 0]


def test_a_comment_keeps_the_file_that_agentpack_made(empty):
    empty.publish("one")
    empty.add("one", YES, "--tool", "opencode")
    empty.edit("opencode.json", '"one": {', '// Mine.\n"one": {')
    empty.run("remove", "one")
    assert "// Mine." in (empty.root / "opencode.json").read_text()


def test_a_settings_file_keeps_its_second_name(site, tmp_path):
    os.link(site.root / CODEX, tmp_path / "dotfile")
    site.run("remove", "one", "two")
    assert (tmp_path / "dotfile").samefile(site.root / CODEX)
    assert (tmp_path / "dotfile").read_text() == '# Mine.\nmodel = "m"\n'


@needs_root
def test_a_settings_file_keeps_its_owner_and_access_list(site):
    file, name = site.root / CODEX, "system.posix_acl_access"
    entries = [(1, 6, -1), (2, 4, 1234), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    access = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    os.chown(file, NOBODY, NOBODY)
    try:
        os.setxattr(file, name, access)
    except (OSError, AttributeError):
        access = None
    site.run("remove", "one")
    assert (file.stat().st_uid, file.stat().st_gid) == (NOBODY, NOBODY)
    assert access is None or os.getxattr(file, name) == access


@needs_root
def test_somebody_elses_file_stays_theirs(public_path):  # noqa: F811
    file = write_files(public_path, {"settings.json": "{ }\n"}) / "settings.json"
    public_path.chmod(0o777)
    file.chmod(0o666)
    with as_nobody():
        write_file(file, b"{}")
    assert (file.stat().st_uid, file.read_bytes()) == (0, b"{}")


def test_a_copy_that_is_edited_after_its_hash_is_not_deleted(empty, monkeypatch):
    monkeypatch.setenv("AGENTPACK_LINKS", "copy")
    empty.publish("one")
    empty.add("one", YES)
    copy, look_at = empty.root / ".agents/skills/one-skill", link_plan._look_at

    def look_then_edit(real):
        found = look_at(real)
        if real == copy and not (empty.root / "agentpack.lock").exists():
            (copy / "SKILL.md").write_text("Mine.")
        return found

    monkeypatch.setattr(link_plan, "_look_at", look_then_edit)
    empty.run("remove", "one")
    saved = empty.root / STORE / ".agentpack/backup-1" / copy.relative_to(empty.root)
    assert (saved / "SKILL.md").read_text() == "Mine."


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such mode")
def test_a_new_settings_file_of_the_users_is_private(empty, monkeypatch, tmp_path):
    home = write_files(tmp_path / "home", {})
    monkeypatch.setenv("HOME", str(home))
    empty.publish("one")
    tools = ["claude-code", "codex", "gemini-cli", "cursor"]
    agentpack.add(empty.source("one"), user=True, key=empty.publisher.pub, tools=tools, accept_authority=True)
    made = json.loads((home / STORE / ".receipt.json").read_text())["madeFiles"]
    assert made
    assert {(home / file).stat().st_mode & 0o777 for file in made} == {0o600}


def test_a_terminal_is_asked_about_each_package_and_can_read_the_diff(site):
    for name in ("one", "two"):
        site.publish(name, "1.1.0", {"hooks/hooks.json": HOOKS, "run.sh": f"echo only-in-the-patch-of-{name}\n"})
    ours, theirs = os.openpty()
    os.write(ours, b"what\nd\nn\ny\n")
    paged = site.folder / "paged"
    command = [sys.executable, "-m", "agentpack", "update", "-C", site.root]
    environment = os.environ | {"PAGER": f"tee {paged}"}
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        with suppress(OSError):
            while os.read(ours, 1 << 16):
                pass
    os.close(ours)
    assert process.returncode == 1
    assert "+echo only-in-the-patch-of-one" in paged.read_text()
    assert "patch-of-two" not in paged.read_text()
    assert versions(site.run("list")) == {"one": "1.0.0", "two": "1.1.0"}


@pytest.mark.parametrize("tool", ["codex", "cursor"])
@pytest.mark.parametrize(
    ("step", "is_clone"), [("install", False), ("remove", False), ("remove", True), ("revoke", False)]
)
def test_an_edited_hook_is_still_the_packages(empty, tool, step, is_clone):
    file = f".{tool}/hooks.json"
    guard = {"matcher": "Bash", "hooks": [{"type": "command", "command": "true"}]}
    empty.publish("one", files={"hooks/hooks.json": {"hooks": {"PreToolUse": [guard]}}})
    empty.add("one", YES, "--tool", tool)
    if is_clone:
        empty.root = clone(empty.root)
    empty.edit(file, '"timeout": 605', '"timeout": 12345')
    if step == "revoke":
        empty.revoke()
        empty.run("install", expect=1)
    else:
        words = ["remove", "one"] if step == "remove" else ["install"]
        before = (empty.root / file).read_text()
        assert "install-edited" in [finding["code"] for finding in empty.run(*words, expect=1).json["findings"]]
        assert (empty.root / file).read_text() == before
        empty.run(*words, "--backup-conflicts")
    left = (empty.root / file).read_text() if (empty.root / file).exists() else ""
    assert (left.count('"timeout": 605'), "12345" in left) == (step == "install", False)
    assert "12345" in empty.backups()
