"""What git tracks or would add, then .agentpackignore and the defaults."""

import os
import socket
import tempfile
from pathlib import Path

import pathspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import agentpack
from agentpack.builder.ignore import IgnoreFile, IgnoreRule
from agentpack.builder.selection import Selection
from agentpack.builder.walk import walk
from tests.support.projects import write_files, write_project
from tests.support.tools import commit_all, git

BASE = {"AGENTS.md", "agent-descriptor.json", "agentapp.json"}


def shipped(folder):
    return {file.path for file in Selection(folder).files if not file.path.endswith("ignore")} - BASE


FOLDERS = st.lists(st.sampled_from(["a", "b", "build", "a b"]), max_size=3)
FILES = st.builds(
    lambda folders, name: "/".join([*folders, name]),
    FOLDERS,
    st.sampled_from(["x.log", "keep.log", "c", "#x", "!x", "d1", "e "]),
)
PARTS = [
    "a",
    "b",
    "build",
    "a b",
    "c",
    "*",
    "**",
    "*.log",
    "keep.log",
    "?",
    "[a-c]",
    "[!a]",
    "d[[:digit:]]",
    "\\#x",
    "\\!x",
    "b*d",
    "a**",
    "e\\ ",
    "[",
    "[]a]",
    "[[:alpha:]]*",
    "*[![:lower:]]*",
    "***",
    "c\\",
]
RULES = st.builds(
    lambda start, parts, end: start + "/".join(parts) + end,
    st.sampled_from(["", "", "!", "/", "!/", "#"]),
    st.lists(st.sampled_from(PARTS), max_size=3),
    st.sampled_from(["", "", "/", " "]),
)


@pytest.mark.slow
@settings(max_examples=250)
@given(
    files=st.sets(FILES, min_size=4, max_size=14),
    ignores=st.dictionaries(
        st.sampled_from(["", "a/", "a/b/", "build/"]), st.lists(RULES, min_size=1, max_size=5), min_size=1
    ),
    root=st.sampled_from(["", "", "a"]),
    forced=st.integers(0, 3),
)
def test_the_walk_agrees_with_git(files, ignores, root, forced):
    with tempfile.TemporaryDirectory() as scratch:
        top = write_files(Path(scratch), dict.fromkeys([*files, "a/tracked"], "x"))
        write_files(top, {f"{folder}.gitignore": "\n".join(rules) + "\n" for folder, rules in ignores.items()})
        outside_git = {file.path for file in Selection(top).files}
        git(top, "init", "-q")
        assert outside_git == set(git(top, "ls-files", "-oz", "--exclude-standard").split("\0")[:-1])
        git(top, "--literal-pathspecs", "add", "-f", "a/tracked", *sorted(files)[:forced])
        expected = set(git(top / root, "ls-files", "-coz", "--exclude-standard").split("\0")[:-1])
        assert {file.path for file in Selection(top / root).files} == expected


POSIX_CLASSES = [
    "alnum",
    "alpha",
    "blank",
    "cntrl",
    "digit",
    "graph",
    "lower",
    "print",
    "punct",
    "space",
    "upper",
    "xdigit",
]
GLOBS_WITHOUT_SPACES = r"""
x[]] x[!]] x[]-a] x[] x[!] x[^a] x[a^] x[a-] x[-a] x[z-a] x[a-c-z] x[--a] x[[] x[[:a] x[:digit:] x[[:digit:]
x[[:digit:]-z] x[a[:upper:]1] x[\]] x[\\] x[\a-\c] x[a\-z] x[a\] x[a&&~~||] x[*?] x[a/] a[/]b a[!x]b a[+-9]b
x\* x\? x\[ x\\ x\a \x? a\/b a?b a*b x\ **/b a/** a/**/ a/**/b a/***/b **/a/**/b/** **/**/b /**/b **b
"""
GLOBS = [
    *GLOBS_WITHOUT_SPACES.split(),
    *(f"x[{negation}[:{name}:]]" for name in [*POSIX_CLASSES, "nothing", ""] for negation in ("", "!")),
    *["a/**b", "**/a/*/b", "**/a/b/**/b", "a//b", "*/", "/*/*/", "*a*b*", "*a*ab", "x\\  ", "x\\\\ ", "x[ ] "],
]


def test_brackets_escapes_and_stars_mean_what_they_mean_to_git(tmp_path):
    names = [f"x{character}" for character in "abczFG1 \t\x01-]![^:*?\\&~"]
    names += ["a/b", "a/a/b/b", "a/a/a/b", "c/a/c/b/c", "c/b", "a-b", "aabab", "x"]
    git(write_files(tmp_path, dict.fromkeys(names, "")), "init", "-q")
    for glob in GLOBS:
        write_files(tmp_path, {".gitignore": f"{glob}\n"})
        expected = set(git(tmp_path, "ls-files", "-oz", "--exclude-standard").split("\0")[:-1])
        assert {file.path for file in walk(tmp_path).files} == expected, glob


@pytest.mark.filterwarnings("ignore:Possible nested set")
@pytest.mark.parametrize(
    ("rules", "path"),
    [
        (["dump[[:digit:]].sql"], "dump1.sql"),
        (["keys/***/prod"], "keys/prod"),
        (["notes\\[[a-z\\]]"], "notes[]"),
    ],
)
def test_pathspec_would_ship_what_git_ignores(tmp_path, rules, path):
    """Why `builder/globs.py` exists. Once this fails, try the library against the tests above."""
    git(write_files(tmp_path, {path: "", ".gitignore": "\n".join(rules)}), "init", "-q")
    assert git(tmp_path, "ls-files", "-o", "--exclude-standard").split() == [".gitignore"]
    assert [file.path for file in walk(tmp_path).files] == [".gitignore"]
    assert not pathspec.GitIgnoreSpec.from_lines(rules, backend="simple").match_file(path)


@pytest.mark.parametrize(("glob", "path"), [("*a" * 40 + "b", "a" * 250), ("**/a/" * 40 + "b", "a/" * 250 + "a")])
def test_many_stars_never_hang_a_walk(glob, path):
    rules = IgnoreFile([IgnoreRule(glob)])
    for candidate, matches in ((path, False), (path[:-1] + "b", True)):
        assert (rules.match(candidate, candidate.rpartition("/")[2], False) is not None) == matches


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"notes/.gitignore": "*", "notes/key.txt": "", "key.txt": ""}, {"key.txt"}),
        ({".gitignore": "build\n!keep.log", "build/keep.log": ""}, set()),
        ({".gitignore": "!\nfoo\\\n*.log", "foo": "", "a.log": ""}, {"foo"}),
        ({".gitignore": "secret.txt\r\n".encode("utf-16"), "secret.txt": ""}, set()),
        (
            {".gitignore": "dist/", ".agentpackignore": "!dist/\nREADME.md", "dist/a.js": "", "README.md": ""},
            {"dist/a.js"},
        ),
        ({".agentpackignore": "!.env\n!*.key\n!.git", ".env": "", "a.key": "", ".git": ""}, {".env", "a.key"}),
        ({".agentpackignore": "!*\n!*.json\n!*.md", ".env": "", ".codex/auth.json": "", "CLAUDE.local.md": ""}, set()),
        ({"k.pem": "-----BEGIN PRIVATE KEY-----", "ca.pem": "-----BEGIN CERTIFICATE-----"}, {"ca.pem"}),
        ({".npmrc": "//r/:_authToken=abc", "a/.npmrc": "//r/:_authToken=${T}"}, {"a/.npmrc"}),
        ({"env/pyvenv.cfg": "", "env/lib/a.py": "", "old/.agentpack/release.json": "", "old/a": ""}, set()),
    ],
)
def test_rules(publisher, files, expected):
    assert shipped(publisher.project(files)) == expected


def test_private_files_stay_out_and_it_says_so(cli, publisher):
    private = [
        ".env",
        "a/.env.local",
        "prod.env",
        ".claude/settings.local.json",
        "node_modules/a/b.js",
        "id_rsa",
        ".codex/auth.json",
        ".goose/memory/a",
    ]
    project = publisher.project(dict.fromkeys([*private, ".env.example"], "A=1"))
    assert shipped(project) == {".env.example"}
    assert ".claude/settings.local.json" in cli.ok("build", project).finding("left-out")["message"]
    commit_all(project)
    assert shipped(project) == {".env.example"}


def test_gits_own_exclude_files_count(publisher):
    project = publisher.project({"local.txt": "", "personal.txt": "", "shared.txt": ""})
    git(project, "init", "-q")
    write_files(project, {".git/info/exclude": "local.txt\n"})
    write_files(Path(os.environ["XDG_CONFIG_HOME"]), {"git/ignore": "personal.txt\n"})
    assert shipped(project) == {"shared.txt"}


def test_no_git_is_needed(publisher, monkeypatch):
    project = publisher.project({".gitignore": "*.log", "a.log": "", "b.txt": ""})
    git(project, "init", "-q")
    monkeypatch.setenv("PATH", "")
    assert shipped(project) == {"b.txt"}
    assert [finding.code for finding in agentpack.build(project).findings] == ["git-unavailable"]


def test_a_folder_that_its_repository_ignores_is_a_project_outside_git(tmp_path):
    commit_all(write_files(tmp_path, {".gitignore": "scratch/\n*.secret\n"}))
    project = write_project(tmp_path / "scratch/agent", {"a.secret": "", "b.txt": ""})
    assert shipped(project) == {"b.txt"}
    assert agentpack.build(project).record["source"] is None


def test_submodules_ship_and_other_checkouts_do_not(publisher, tmp_path):
    commit_all(write_files(tmp_path / "skills", {"a.md": "x"}))
    commit_all(project := publisher.project())
    git(project, "-c", "protocol.file.allow=always", "submodule", "add", "-q", tmp_path / "skills", "vendored")
    git(project, "clone", "-q", tmp_path / "skills", "scratch")
    git(project, "worktree", "add", "-q", "feature")
    assert shipped(project) == {".gitmodules", "vendored/a.md"}


def test_the_index_knows_the_exec_bit_and_what_status_overlooks(publisher):
    commit_all(project := publisher.project({"run.sh": "x"}))
    git(project, "update-index", "--chmod=+x", "run.sh")
    assert Selection(project).by_path["run.sh"].executable
    git(project, "config", "core.filemode", "false")
    commit_all(project)
    assert Selection(project).source()["dirty"] is False
    git(project, "update-index", "--skip-worktree", "run.sh")
    assert Selection(project).source()["dirty"] is True


@pytest.mark.parametrize(
    ("files", "code"),
    [
        ({"bad": Path("gone")}, "link-dangling"),
        ({"bad": Path(".env"), ".env": ""}, "link-dangling"),
        ({"bad": Path("bad")}, "link-loop"),
        ({"bad": Path(".")}, "link-loop"),
        ({"bad": Path("../outside")}, "link-escapes"),
        ({"bad\\name": ""}, "path-unsafe"),
        ({os.fsdecode(b"bad\xff"): ""}, "path-unsafe"),
        ({"bad-\u00e9": "", "bad-e\u0301": ""}, "path-collision"),
    ],
)
def test_paths_that_cannot_ship_are_named(cli, publisher, files, code):
    assert cli.refused("build", publisher.project(files)).finding(code)["path"].startswith("bad")


def test_names_across_systems(cli, publisher):
    message = cli.refused("build", publisher.project({"README.md": "", "Readme.md": ""})).finding("path-collision")[
        "message"
    ]
    assert '"README.md"' in message
    assert '"Readme.md"' in message
    project = publisher.project({"e\u0301.md": "", "skills/a/con.md": "", "console.md": ""})
    assert [finding["path"] for finding in cli.ok("build", project).json["findings"]] == ["skills/a/con.md"]
    assert '"\u00e9.md"' in (project / "app.lock.json").read_text("utf-8")


@pytest.mark.parametrize("name", ["pipe", ".gitignore", "a.pem", "a.tar.gz", "agentpack.toml", "app.lock.json"])
def test_fifos_and_sockets_never_hang_a_build(cli, publisher, monkeypatch, name):
    monkeypatch.chdir(project := publisher.project())
    os.mkfifo(name)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
        result = cli("build", "--json", expect=None)
    assert result.errors == (["not-a-file"] if name in ("agentpack.toml", "app.lock.json") else [])
    assert shipped(project) == set()


def test_a_named_path_that_a_rule_hides(cli, publisher):
    project = publisher.project(
        {".gitignore": "# built\n\ndist/\n", "dist/ui/a.js": ""}, components=[{"type": "tool", "path": "dist/ui"}]
    )
    found = cli.refused("build", project).finding("path-ignored")
    assert '.gitignore:3 ignores "dist/"' in found["message"]
    assert found["hint"] == 'add "!dist/" to .agentpackignore'
    cli("build", write_files(project, {".agentpackignore": "!dist/"}))
    assert cli.refused("build", write_files(project, {".agentpackignore": "*.json"})).errors == ["path-ignored"]


def test_an_agent_that_git_ignores_and_lfs_pointers_are_pointed_out(cli, publisher):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 12345\n"
    project = publisher.project({".gitignore": "AGENTS.md", ".gitattributes": "*.pdf filter=lfs", "a.pdf": pointer})
    assert cli.ok("build", project).warnings == ["lfs-pointer", "agent-ignored", "release-empty"]


def test_files_explains_every_choice(cli, publisher):
    project = publisher.project(
        {"a/.gitignore": "\nlogs/\n*.md", "a/.agentpackignore": "!b.md", "a/logs/x": "", "a/b.md": "", ".env": ""}
    )
    assert "a/b.md" in cli("files", project).out.split("\n")
    assert [item["path"] for item in cli.ok("files", project).json["leftOut"]] == [".env", "a/logs/"]
    assert cli.ok("files", project, "--why", "a/logs/x").json["rule"] == {
        "pattern": "logs/",
        "file": "a/.gitignore",
        "line": 2,
    }
    for path, words in (
        (".env", "may hold secrets"),
        ("a/b.md", "a/.agentpackignore:1 brings back"),
        (project / "AGENTS.md", "ships"),
    ):
        assert words in cli("files", project, "--why", path).out
    cli("files", project, "--why", "nothing", expect=2)
