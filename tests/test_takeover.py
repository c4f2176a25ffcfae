"""`add --from` with the files of `skills` 1.7.4 and APM 0.35.0, in the shapes that those tools write."""

import hashlib
import json
import os

import pytest

import agentpack
from agentpack.packages.takeover.listings import read_listing
from tests.support.projects import link_or_skip, snapshot, write_files
from tests.support.tools import commit_all, git

YES = "--accept-authority"
URL = "https://git.example.com/acme/kit.git"
# Their order differs between bytes and the collation that `skills` hashes in.
NOTES = ("refs/x.md", "a-b/Y.md", "a_b.md", "a.md", "A1.md", "refs.md", "b10.md", "b2.md")
# What `skills` itself recorded for these files.
HASHES = {
    "alpha": "1893b16b421c97be3564cab96d8ba08dc1bf2f5a2bf0c6c4d9d81546fd360a74",
    "beta": "0938a78e6026bed5f4676df1e23cd9cf86b162ab5167307738aba60c9c46bcd8",
}


def skill(name, folder):
    files = {"SKILL.md": f"---\nname: {name}\ndescription: Does {name}.\n---\nHi\n"} | {
        note: f"{note}\n" for note in NOTES
    }
    return {f"{folder}/{path}": text for path, text in files.items()}


@pytest.fixture
def source(tmp_path, monkeypatch):
    files = skill("alpha", "skills/alpha") | skill("beta", "skills/beta")
    folder = write_files(tmp_path / "server/acme/kit.git", files | {".claude-plugin/plugin.json": {"name": "kit"}})
    commit_all(folder)
    (tmp_path / "gitconfig").write_text(
        f'[url "{tmp_path.as_uri()}/server/"]\ninsteadOf = https://git.example.com/\n'
        f'[url "{tmp_path.as_uri()}/missing/"]\ninsteadOf = https://\n'
        '[protocol "file"]\nallow = always\n'
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    return folder


def entry(name, **more):
    return {"source": URL, "sourceUrl": URL, "sourceType": "git", "computedHash": HASHES.get(name, "0")} | more


@pytest.fixture
def project(tmp_path, source):
    """As `skills add` leaves it."""
    folder = write_files(
        tmp_path / "app", skill("alpha", ".agents/skills/alpha") | skill("beta", ".agents/skills/beta")
    )
    (folder / ".claude/skills").mkdir(parents=True)
    for name in HASHES:
        link_or_skip(folder / f".claude/skills/{name}", f"../../.agents/skills/{name}")
    write_lock(folder, alpha=entry("alpha"), beta=entry("beta"))
    return folder


def write_lock(folder, **skills):
    (folder / "skills-lock.json").write_text(json.dumps({"version": 1, "skills": skills}, indent=2))


@pytest.fixture
def take(cli):
    return lambda file, *flags, expect=0: cli("add", "--from", file, "-C", file.parent, "--json", *flags, expect=expect)


def is_ours(project, path):
    return (project / path).resolve().is_relative_to(project.resolve() / ".agents/packages")


def not_taken(result):
    return [f"{item['path']} {item['message']}" for item in result.json["findings"] if item["code"] == "not-taken"]


def move_on(source, name="alpha"):
    write_files(source, {f"skills/{name}/a.md": "Newer.\n"})
    commit_all(source)


def test_unedited_copies_and_their_links_are_replaced(project, source, take, cli):
    move_on(source)
    take(project / "skills-lock.json", YES)
    assert all(is_ours(project, f"{tool}/skills/{name}") for tool in (".agents", ".claude") for name in HASHES)
    assert (project / ".agents/skills/alpha/a.md").read_text() == "Newer.\n"
    assert not list(project.glob(".agents/packages/.agentpack/*"))
    cli("install", "--check", "-C", project)
    assert take(project / "skills-lock.json").json["changed"] == []


def test_equality_with_upstream_proves_a_copy_unedited(project, source):
    write_files(source, {"skills/alpha/metadata.json": {}})
    commit_all(source)
    write_lock(project, alpha=entry("alpha", computedHash="0"))
    agentpack.add(from_file=project / "skills-lock.json", project=project, accept_authority=True)
    assert is_ours(project, ".agents/skills/alpha")
    assert not is_ours(project, ".agents/skills/beta")


@pytest.mark.parametrize("edit", [{"a.md": "Mine.\n"}, {"node_modules/mine.js": "1"}, {"a.md": None}])
def test_an_edited_copy_is_left_by_name(project, take, edit):
    before = snapshot(write_files(project / ".agents/skills/beta", edit))
    result = take(project / "skills-lock.json", YES, expect=1)
    assert any(text.startswith(".agents/skills/beta ") for text in not_taken(result))
    assert snapshot(project / ".agents/skills/beta") == before
    assert os.readlink(project / ".claude/skills/beta") == "../../.agents/skills/beta"
    assert is_ours(project, ".agents/skills/alpha")


def test_nothing_is_removed_if_the_gate_stops_the_package(project, take):
    before = snapshot(project)
    assert take(project / "skills-lock.json", expect=1).json["outcomes"] == {"kit": "held"}
    assert snapshot(project) == before


def test_the_copies_go_back_if_something_else_is_in_the_way(project, take):
    write_files(project, {".agents/packages/kit/mine.md": "Mine."})
    before = snapshot(project)
    assert "destination-in-use" in take(project / "skills-lock.json", YES, expect=1).errors
    assert snapshot(project) == before


def test_a_copy_for_a_tool_that_was_not_chosen_stays(project, take):
    result = take(project / "skills-lock.json", YES, "--tool", "claude-code")
    assert is_ours(project, ".claude/skills/alpha")
    assert not is_ours(project, ".agents/skills/alpha")
    assert ".agents/skills/alpha" in [item["path"] for item in result.json["findings"]]


def test_a_skill_is_found_by_its_declared_name(project, source, take):
    git(source, "mv", "skills/alpha", "skills/first")
    commit_all(source)
    take(project / "skills-lock.json", YES)
    assert len(list(project.glob(".agents/skills/*/SKILL.md"))) == 2
    assert all(is_ours(project, path) for path in project.glob(".*/skills/*"))


def test_what_cannot_be_taken_is_listed_and_stops_nothing(project, take):
    away = entry("away", sourceUrl="https://me:hunter2-secret@git.example.com/acme/gone.git")
    npm = entry("npm", sourceType="node_modules")
    write_lock(project, alpha=entry("alpha"), dropped=entry("dropped"), away=away, npm=npm)
    result = take(project / "skills-lock.json", YES, expect=1)
    assert [sum(name in text for text in not_taken(result)) for name in ("dropped", "away ", '"npm"')] == [1, 1, 1]
    assert "hunter2" not in json.dumps(result.json)
    assert is_ours(project, ".agents/skills/alpha")


@pytest.fixture
def apm_project(tmp_path, source):
    source.with_suffix("").symlink_to(source.name)
    files = {}
    for place in (f"{tool}/skills/{name}" for tool in (".agents", ".claude") for name in HASHES):
        files |= skill(place.rpartition("/")[2], place)
    files["src/main.py"] = "print()\n"
    hashes = {path: f"sha256:{hashlib.sha256(text.encode()).hexdigest()}" for path, text in files.items()}
    commit = git(source, "rev-parse", "HEAD").strip()
    pin = {"repo_url": "acme/kit", "host": "git.example.com", "resolved_commit": commit, "deployed_file_hashes": hashes}
    files["apm.lock.yaml"] = json.dumps({"lockfile_version": "1", "dependencies": [pin]})
    files["apm.yml"] = "name: app\ndependencies:\n  apm:\n    - git.example.com/acme/kit\n  mcp: []\n"
    return write_files(tmp_path / "app", files)


def test_apms_package_is_taken_at_its_locked_commit(apm_project, source, take):
    move_on(source)
    take(apm_project / "apm.yml", YES)
    assert is_ours(apm_project, ".agents/skills/alpha")
    assert (apm_project / ".agents/skills/alpha/a.md").read_text() == "a.md\n"
    assert os.listdir(apm_project / ".claude/skills") == ["kit"]
    assert (apm_project / "src/main.py").exists()


def test_without_apms_lock_an_edited_skill_keeps_its_whole_package_out(apm_project, take):
    write_files(apm_project, {"apm.lock.yaml": None, ".claude/skills/beta/a.md": "Mine.\n"})
    before = snapshot(apm_project)
    (text,) = not_taken(take(apm_project / "apm.yml", YES, expect=1))
    assert text.startswith(".claude/skills/beta ")
    assert snapshot(apm_project) == before


def test_apms_ways_to_name_a_package(tmp_path):
    entries = [
        "acme/kit/skills/one#v1",
        "acme/ranged#^1.2",
        {"git": "git@gitlab.com:acme/sub/kit.git", "path": "two", "ref": "main", "skills": ["x"]},
        {"path": "./local"},
        {"name": "lsp", "marketplace": "official"},
    ]
    text = json.dumps({"dependencies": {"apm": entries, "mcp": ["io.example/server"]}})
    (tmp_path / "apm.yml").write_bytes(b"\xef\xbb\xbf" + text.encode() + b"\r\n")
    listing = read_listing(tmp_path / "apm.yml")
    assert [(item.source, item.ref, item.version, item.path, item.skills) for item in listing.packages] == [
        ("https://github.com/acme/kit", "v1", None, "skills/one", ()),
        ("https://github.com/acme/ranged", None, "^1.2", None, ()),
        ("git@gitlab.com:acme/sub/kit.git", "main", None, "two", ("x",)),
        (str(tmp_path / "local"), None, None, None, ()),
    ]
    assert len(listing.not_taken) == 2


@pytest.mark.parametrize(
    "arguments",
    [
        (),
        ("--from", "skills-lock.json", "acme/kit"),
        ("--from", "skills-lock.json", "--name", "x"),
        ("--from", "other.json"),
    ],
)
def test_wrong_usage_is_refused(project, cli, monkeypatch, arguments):
    write_files(project, {"other.json": {"name": "x"}})
    monkeypatch.chdir(project)
    assert "usage" in cli("add", *arguments, "--json", expect=2).errors
