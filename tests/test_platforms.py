"""What differs on Windows and macOS. `make windows` runs this under Wine; elsewhere the differences are simulated."""

import json
import os
import shutil
import subprocess
import sys
import threading
import unicodedata
from contextlib import nullcontext
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import agentpack
from agentpack.builder import source_file
from agentpack.core import limits, system
from agentpack.core.atomic import folder_lock, write_atomically
from agentpack.core.digests import digest_of
from agentpack.core.errors import StorageError, disk_errors
from agentpack.core.paths import path_problem
from tests.support import reference_builds as references
from tests.support.processes import command, run_apart
from tests.support.projects import write_files
from tests.support.tools import commit_all, git

only_on_windows = pytest.mark.skipif(sys.platform != "win32", reason="`make windows` runs this")
needs_links = pytest.mark.skipif(sys.platform == "win32", reason="most Windows accounts cannot make links")
LINKED = {"CLAUDE.md": "AGENTS.md", "docs/greet": "../skills/greet", "skills/greet/again.md": "../../AGENTS.md"}


def release_with_links(publisher, links=LINKED, version="1.0.0", files=None):
    """Only git's index says that these are links, as in a checkout on Windows."""
    files = {"skills/greet/SKILL.md": references.SKILL, "run.sh": "#!/bin/sh\n"} | (files or {})
    project = publisher.project(links | files, version)
    commit_all(project)
    git(project, "config", "core.symlinks", "false")
    git(project, "update-index", "--chmod=+x", "run.sh")
    for line in git(project, "ls-files", "--stage", "--", *links).splitlines():
        _, blob, _, path = line.split()
        git(project, "update-index", "--cacheinfo", f"120000,{blob},{path}")
    return publisher.sign(agentpack.build(project).bundle)


@pytest.mark.skipif("BUILT_ON_LINUX" not in os.environ, reason="`make windows` runs this")
@pytest.mark.parametrize("name", [*references.COMMITTED, "outside-git"])
def test_a_build_on_windows_gives_the_digest_of_linux(tmp_path, name):
    top = Path(os.environ["BUILT_ON_LINUX"])
    if name in references.COMMITTED:
        project = references.clone(top / name, tmp_path / name, *references.AS_ON_WINDOWS)
        assert b"\r\n" in next(project.rglob("AGENTS.md")).read_bytes()
    else:
        project = shutil.copytree(top / name, tmp_path / name)
    expected = json.loads((top / "digests.json").read_text())[name]
    assert expected
    assert references.digests_of(project) == expected


@needs_links
def test_a_checkout_as_windows_makes_it_gives_the_same_digest(tmp_path, request):
    references.write_references(tmp_path)
    expected = agentpack.build(references.clone(tmp_path / "manifest", tmp_path / "plain")).digest
    project = references.clone(tmp_path / "manifest", tmp_path / "converted", *references.AS_ON_WINDOWS)
    request.getfixturevalue("windows")
    assert b"\r\n" in (project / "tools/run.sh").read_bytes()
    assert agentpack.build(project).digest == expected


@given(st.lists(st.sampled_from([b"\r", b"\n", b"a"])).map(b"".join), st.integers(1, 5))
def test_converted_text_is_cut_as_a_plain_file_is(data, size):
    def cut(content):
        return [content[start : start + size] for start in range(0, len(content), size)] or [b""]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source_file, "CHUNK", size)
        assert list(source_file._with_lf(iter(cut(data)))) == cut(data.replace(b"\r\n", b"\n"))


def test_copies_stand_in_for_links(cli, publisher, no_links, tmp_path):
    folder, key = tmp_path / "installed", ("--key", publisher.pub)
    first = release_with_links(publisher)
    cli("unpack", first, folder, *key)
    for path in ("CLAUDE.md", "docs/greet/again.md"):
        assert (folder / path).read_bytes() == (folder / "AGENTS.md").read_bytes()
    assert cli.ok("verify", folder, *key).json["digest"] == digest_of(first.read_bytes())
    cli("unpack", folder, tmp_path / "second", *key)
    cli("verify", tmp_path / "second", *key)

    second = release_with_links(publisher, {"CLAUDE.md": "AGENTS.md"}, "1.1.0", {"AGENTS.md": "New.\n"})
    assert set(cli.ok("unpack", second, folder, *key, "--accept-authority").warnings) == {"authority-widened"}
    assert (folder / "CLAUDE.md").read_text() == "New.\n"
    assert not (folder / "docs").exists()
    cli("verify", folder, *key)


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"CLAUDE.md": "Keep the user's NOTES.\n"}, "file-changed"),
        ({"CLAUDE.md": "AGENTS.md"}, "file-changed"),
        ({"CLAUDE.md": None}, "file-missing"),
        ({"docs/greet/SKILL.md": None}, "file-missing"),
        ({"docs/greet/more.md": "Unsigned.\n"}, "file-added"),
    ],
)
def test_a_copy_is_held_to_the_lock(cli, publisher, no_links, tmp_path, change, code):
    cli("unpack", release_with_links(publisher), tmp_path / "installed", "--key", publisher.pub)
    write_files(tmp_path / "installed", change)
    assert cli.refused("verify", tmp_path / "installed", "--key", publisher.pub).errors == [code]


def test_an_edited_copy_is_not_lost_and_copies_count_against_the_limit(cli, publisher, no_links, tmp_path, monkeypatch):
    folder, key = tmp_path / "installed", ("--key", publisher.pub)
    cli("unpack", release_with_links(publisher), folder, *key)
    write_files(folder, {"CLAUDE.md": "Mine.\n"})
    newer = release_with_links(publisher, version="1.1.0", files={"AGENTS.md": "x" * 40_000})
    assert cli.refused("unpack", newer, folder, *key, "--accept-authority").errors == ["conflict"]
    assert (folder / "CLAUDE.md").read_text() == "Mine.\n"
    monkeypatch.setenv(limits.UNPACKED_BYTES.setting, "100000")
    cli("verify", newer, *key)
    assert cli.refused("unpack", newer, tmp_path / "other", *key).errors == ["limit-exceeded"]


@needs_links
def test_links_are_made_where_windows_allows_it(cli, publisher, windows, tmp_path):
    cli("unpack", release_with_links(publisher), tmp_path / "installed", "--key", publisher.pub)
    assert {path: os.readlink(tmp_path / "installed" / path) for path in LINKED} == LINKED
    cli("verify", tmp_path / "installed", "--key", publisher.pub)


def test_a_package_with_links_is_added_and_updated_as_copies(cli, publisher, no_links, tmp_path, monkeypatch):
    layout = f"oci-layout:{tmp_path / 'greet'}"
    monkeypatch.chdir(write_files(tmp_path / "team", {}))
    cli("push", release_with_links(publisher), layout)
    cli("add", layout, "--key", publisher.pub, "--tool", "claude-code", "--accept-authority")
    copy = Path(".claude/skills/greet/again.md")
    assert copy.read_text() == "Keep the user's notes.\n"
    cli("push", release_with_links(publisher, version="1.1.0", files={"AGENTS.md": "New.\n"}), layout)
    cli("update", "--accept-authority")
    assert copy.read_text() == "New.\n"
    cli("install", "--check")
    cli("remove", "greet")
    assert not Path(".claude").exists()


def test_a_changed_folder_keeps_its_executable_bits_in_a_diff(cli, publisher, windows, tmp_path):
    bundle = release_with_links(publisher, {"CLAUDE.md": "AGENTS.md"})
    cli("unpack", bundle, tmp_path / "installed", "--key", publisher.pub)
    write_files(tmp_path / "installed", {"mine.txt": "Added.\n"})
    shown = cli.ok("diff", tmp_path / "installed", bundle).out
    assert "mine.txt" in shown
    assert "run.sh" not in shown


@pytest.mark.parametrize(
    "path",
    ["a/nul", "CON.txt", "aux .md", "com¹", "conout$", "a./b", "a /b", "a:b", "a?", "GIT~1/hooks", "APPLOC~1.JSO"],
)
def test_names_that_windows_misreads(path):
    assert system.is_bad_on_windows(path)


@pytest.mark.parametrize("path", ["console.md", "null", "com10", "a.b/c d", "notes.md~", "chapter-one~1.md", "~1"])
def test_names_that_windows_holds(path):
    assert not system.is_bad_on_windows(path)


def test_a_program_in_the_current_folder_is_not_run(tmp_path, monkeypatch):
    write_files(tmp_path, {"git.exe": "", "bin/helper.cmd": ""})
    monkeypatch.setattr(system, "IS_WINDOWS", True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.pathsep.join([".", "", str(tmp_path / "bin")]))
    assert system.program_path("helper") == str(tmp_path / "bin/helper.cmd")
    with pytest.raises(FileNotFoundError):
        system.program_path("git")


def test_a_long_path_gets_a_hint(windows, tmp_path):
    with pytest.raises(StorageError) as failure, disk_errors():
        (tmp_path / ("a" * 130) / ("b" * 130)).read_bytes()
    assert "long paths" in failure.value.findings[0].hint


@only_on_windows
def test_a_file_that_is_open_for_a_moment_is_replaced(tmp_path, monkeypatch):
    path = write_files(tmp_path, {"file": "old"}) / "file"
    with path.open() as reader:
        monkeypatch.setattr(system.time, "sleep", lambda _: reader.close())
        write_atomically(path, b"new")
        assert reader.closed
    assert path.read_text() == "new"


def test_runs_take_turns_and_a_killed_one_frees_the_folder(tmp_path):
    program = (
        "import pathlib, sys; from agentpack.core.atomic import folder_lock\n"
        "with folder_lock(pathlib.Path(sys.argv[1])): print(flush=True); sys.stdin.read()"
    )
    entered = threading.Event()

    def enter():
        with folder_lock(tmp_path):
            entered.set()

    spelled = str(tmp_path).upper() if sys.platform == "win32" else tmp_path
    with subprocess.Popen(
        [sys.executable, "-c", program, spelled], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as run:
        assert run.stdout.readline()
        threading.Thread(target=enter, daemon=True).start()
        assert not entered.wait(0.3)
        run.kill()
    assert entered.wait(60)


def test_output_is_utf_8_with_lf_and_nobody_is_asked_without_a_terminal(publisher, tmp_path):
    listed = run_apart("files", publisher.project({"日本語.md": "x"}))
    assert "\n日本語.md\n".encode() in listed.stdout
    assert subprocess.run(command("keygen"), cwd=tmp_path, stdin=subprocess.DEVNULL, timeout=60).returncode == 2


@only_on_windows
def test_another_drive(cli, publisher, tmp_path, monkeypatch):
    """Under Wine, the repository is on Z: and temporary files are on C:."""
    if Path.cwd().drive == tmp_path.drive:
        pytest.skip("there is one drive")
    cli("files", publisher.project(), "--why", Path.cwd() / "README.md", expect=2)


@needs_links
def test_a_path_through_a_link_as_tmp_is_on_macos(cli, publisher, tmp_path, monkeypatch):
    project = publisher.project()
    (tmp_path / "tmp").symlink_to(project)
    monkeypatch.chdir(project)
    assert cli.ok("files", "--why", tmp_path / "tmp/AGENTS.md").json["ships"]


@needs_links
def test_a_decomposed_name_is_the_same_only_where_the_file_system_says_so(cli, publisher, tmp_path, monkeypatch):
    folder, key = tmp_path / "installed", ("--key", publisher.pub)
    cli("unpack", publisher.release({"café.md": "x"}), folder, *key)
    composed, decomposed = folder / "café.md", folder / unicodedata.normalize("NFD", "café.md")
    composed.rename(decomposed)
    if not composed.exists():
        assert sorted(cli.refused("verify", folder, *key).errors) == ["file-added", "file-missing"]
        os.link(decomposed, composed)
        assert cli.refused("verify", folder, *key).errors == ["file-added"]
        # As on macOS: both spellings open the file, and only the decomposed one is listed.
        list_names, scan = os.listdir, os.scandir
        monkeypatch.setattr(os, "listdir", lambda path: [name for name in list_names(path) if name != composed.name])
        monkeypatch.setattr(os, "scandir", lambda path: nullcontext(e for e in scan(path) if e.name != composed.name))
    cli("verify", folder, *key)
    newer = publisher.release({"café.md": "x"}, "1.1.0")
    assert "files-kept" not in cli.ok("unpack", newer, folder, *key, "--accept-authority").out


def test_a_project_in_a_folder_with_a_decomposed_name_is_seen_to_be_dirty(cli, tmp_path):
    project = write_files(tmp_path / unicodedata.normalize("NFD", "café"), {"AGENTS.md": "Be kind.\n"})
    commit_all(tmp_path)
    write_files(project, {"AGENTS.md": "Be brief.\n"})
    source = cli.ok("build", project).json["record"]["source"]
    assert (source["path"], source["dirty"]) == ("café", True)


@pytest.mark.parametrize("path", [".g\u200cit/config", "a/\ufeff.GIT/hooks/x", ".agent\u200dpack/record.json"])
def test_names_that_macos_takes_for_a_reserved_one(path):
    assert path_problem(path)
