"""The bundle's bytes, the lock, and what a build leaves behind when it fails."""

import json
import os
import shutil
import subprocess
import tarfile
import tempfile
import zlib
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import agentpack
from agentpack.builder import layering
from agentpack.builder.source_file import SourceFile
from agentpack.bundle import tar
from agentpack.bundle.record import SCHEMA_FILE
from agentpack.core.digests import digest_of
from tests.support.forgery import entry, members_of
from tests.support.processes import command, dying_at, run_apart
from tests.support.projects import APP_ID, snapshot, write_files, write_project
from tests.support.publisher import large_files, signatures_of
from tests.support.tools import commit_all, git


def test_the_archive_is_as_the_format_gives_it(publisher):
    project = publisher.project({"CLAUDE.md": Path("AGENTS.md"), "tools/run.sh": "true\n"})
    (project / "tools/run.sh").chmod(0o700)
    release = agentpack.build(project)
    members = members_of(release.bundle)
    names = [
        ".agentpack/release.json",
        "app.lock.json",
        "AGENTS.md",
        "CLAUDE.md",
        "agent-descriptor.json",
        "agentapp.json",
        "tools/run.sh",
    ]
    assert [member.name for member in members] == [f"{APP_ID}/{name}" for name in names]
    assert {(member.uid, member.gid, member.uname, member.mtime) for member in members} == {(0, 0, "", 946_684_800)}
    inflater = zlib.decompressobj(31)
    assert str(project).encode() not in inflater.decompress(release.bundle.read_bytes())
    assert (inflater.eof, inflater.unused_data) == (True, b"")

    lock_bytes = (project / "app.lock.json").read_bytes()
    lock = json.loads(lock_bytes)
    assert lock_bytes.decode() == json.dumps(lock, indent=2) + "\n"
    assert lock["files"]["CLAUDE.md"] == {"link": "AGENTS.md"}
    assert lock["files"]["tools/run.sh"] == {"digest": digest_of(b"true\n"), "size": 5, "executable": True}
    assert release.content_digest == digest_of(lock_bytes)
    assert release.record["descriptor"]["digest"] == digest_of((project / "agent-descriptor.json").read_bytes())
    assert "authority" not in release.record
    jsonschema.validate(release.record, json.loads(SCHEMA_FILE.read_text()))


@given(
    name=st.text(st.characters(exclude_categories=["C"]), min_size=1, max_size=400).filter(
        lambda text: text[-1] != "/"
    ),
    size=st.sampled_from([0, 1, 8**11 - 1, 8**11, 9 << 30]),
    link=st.none() | st.text("aé/", min_size=1, max_size=200),
)
def test_headers_are_those_of_pythons_tarfile(name, size, link):
    fields = {"size": size} if link is None else {"type": tarfile.SYMTYPE, "linkname": link, "mode": 0o755}
    assert tar.header(name, size if link is None else 0, link=link) == entry(name, **fields)


@pytest.mark.parametrize("extra", [dict, large_files], ids=["one layer", "many layers"])
def test_the_same_content_gives_the_same_bytes(publisher, tmp_path, extra):
    first = publisher.project({"café/note.md": "x" * 70_000, "a/b": "", "a-b": "", "a.b": ""} | extra())
    second = shutil.copytree(first, tmp_path / "elsewhere")
    for path in second.rglob("*"):
        path.chmod(0o700 if path.is_dir() else 0o600)
        os.utime(path, (5, 5))
    strange = {
        "LC_ALL": "C",
        "PYTHONCOERCECLOCALE": "0",
        "PYTHONUTF8": "0",
        "TZ": "Asia/Tokyo",
        "AGENTPACK_THREADS": "1",
    }
    results = [
        run_apart("build", first, "--json", env={"AGENTPACK_THREADS": "7"}),
        run_apart("build", second, "--json", env=strange, umask=0o077),
    ]
    assert len({json.loads(result.stdout)["digest"] for result in results}) == 1


NAMES = st.text("abé _-", min_size=1, max_size=60)


@settings(max_examples=30)
@given(
    st.dictionaries(
        st.tuples(NAMES, NAMES), st.tuples(st.binary(max_size=1100), st.booleans(), st.booleans()), max_size=6
    )
)
def test_unpacking_a_build_gives_back_the_tree(files):
    with tempfile.TemporaryDirectory() as scratch:
        project = write_project(Path(scratch, "project"))
        for (folder, name), (content, executable, linked) in files.items():
            write_files(
                project, {f"{folder}/{name}": content} | ({f"{folder}.link": Path(folder, name)} if linked else {})
            )
            (project / folder / name).chmod(0o755 if executable else 0o644)
        agentpack.unpack(agentpack.build(project, output_dir=scratch).bundle, Path(scratch, "out"), allow_unsigned=True)
        shutil.rmtree(Path(scratch, "out/.agentpack"))
        assert snapshot(Path(scratch, "out")) == snapshot(project)


@pytest.mark.parametrize("size", [10, 3 << 20])
def test_a_file_that_changes_while_it_is_read_fails_the_build(cli, publisher, monkeypatch, size):
    project = publisher.project({"log.txt": b"a" * size})
    os.utime(project / "log.txt", (5, 5))
    read = os.read

    def read_then_write(descriptor, count):
        data = read(descriptor, count)
        if data.startswith(b"aaaa"):
            (project / "log.txt").write_bytes(b"b" * size)
        return data

    monkeypatch.setattr(os, "read", read_then_write)
    assert cli.refused("build", project).finding("file-changed")["path"] == "log.txt"
    assert not (project / "dist").exists()
    assert not (project / "app.lock.json").exists()


def test_locked_names_every_drifted_path_and_leaves_the_lock(cli, publisher):
    project = publisher.project({"gone.md": "x", "lines.md": "a\nb\n", "run.sh": "x"})
    assert cli.refused("build", project, "--locked").errors == ["lock-missing"]
    cli("build", project)
    cli("build", project, "--locked")
    lock = (project / "app.lock.json").read_bytes()
    write_files(project, {"gone.md": None, "new.md": "x", "AGENTS.md": "y", "lines.md": "a\r\nb\r\n"})
    (project / "run.sh").chmod(0o755)
    findings = {finding["path"]: finding for finding in cli.refused("build", project, "--locked").json["findings"]}
    assert set(findings) == {"gone.md", "new.md", "AGENTS.md", "lines.md", "run.sh"}
    assert "line endings" in findings["lines.md"]["message"]
    assert ".gitattributes" in findings["lines.md"]["hint"]
    assert (project / "app.lock.json").read_bytes() == lock


def test_another_tools_lock_is_not_overwritten(cli, publisher):
    project = publisher.project({"app.lock.json": {"hashes": []}})
    assert cli.refused("build", project).errors == ["lock-invalid"]
    cli("build", project, "--update")
    write_files(project, {"app.lock.json": '{\n  "lockVersion": 1,\n<<<<<<< HEAD\n'})
    cli("build", project)


def test_locks_from_two_branches_merge(publisher):
    project = publisher.project({".gitignore": "dist/\n", "skills/a/x.md": "a", "skills/b/x.md": "b"})
    agentpack.build(project)
    commit_all(project)
    base = git(project, "rev-parse", "HEAD").strip()
    for branch in "ab":
        git(project, "checkout", "-q", "-b", branch, base)
        agentpack.build(write_files(project, {f"skills/{branch}/x.md": "edited"}))
        commit_all(project)
    git(project, "merge", "-q", "a")
    assert agentpack.build(project, locked=True).record["source"]["dirty"] is False


def test_the_source_is_recorded_without_credentials_or_own_dirt(publisher, tmp_path):
    project = write_project(tmp_path / "repository/agents/notes")
    assert agentpack.build(project, output_dir=tmp_path / "out").record["source"] is None
    (project / "app.lock.json").unlink()
    commit_all(repository := tmp_path / "repository")
    git(repository, "remote", "add", "origin", "https://ci:hunter2@git.example.com/team/app.git")
    write_files(repository, {"elsewhere.txt": "x", "agents/notes/.env": "A=1"})
    publisher.sign(agentpack.build(project).bundle)
    clean = {
        "revision": git(repository, "rev-parse", "HEAD").strip(),
        "repository": "https://git.example.com/team/app.git",
        "dirty": False,
    }
    assert agentpack.build(project).record["source"] == clean
    for change in ({"new.md": "x"}, {"new.md": None, "AGENTS.md": None}):
        assert agentpack.build(write_files(project, change)).record["source"]["dirty"] is True


def test_no_bundle_holds_a_bundle_a_signature_or_a_registry(cli, publisher):
    project = publisher.project({"dist/ui/app.js": "", "data.tar.gz": b"\x1f\x8b", ".agentpack-tmp-0123": "x"})
    for version, output in (("1.0.0", "dist"), ("1.0.0", "."), ("1.1.0", "other"), ("1.2.0", "dist")):
        write_project(project, version=version)
        bundle = cli.ok(
            "release", project, "-o", project / output, "--key", publisher.key, "--to", f"oci-layout:{project}/registry"
        ).json["bundle"]
    names = {member.name.partition("/")[2] for member in members_of(Path(bundle))[2:]}
    assert names == {"AGENTS.md", "agent-descriptor.json", "agentapp.json", "data.tar.gz", "dist/ui/app.js"}


def test_a_rebuild_keeps_only_signatures_that_still_hold(publisher):
    project = publisher.project()
    bundle = publisher.sign(agentpack.build(project).bundle)
    assert agentpack.verify(agentpack.build(project).bundle, keys=[publisher.pub]).verified
    rebuilt = agentpack.build(write_files(project, {"AGENTS.md": "Other.\n"}))
    assert [finding.code for finding in rebuilt.findings] == ["signatures-removed"]
    assert not signatures_of(bundle).exists()


def test_without_a_descriptor_or_a_manifest(cli, publisher):
    project = publisher.project({"agent-descriptor.json": None})
    result = cli.ok("build", project)
    assert (result.warnings, result.json["record"]["descriptor"]) == (["descriptor-missing"], None)
    assert (
        "agentpack init"
        in cli.refused("build", write_files(project, {"agentapp.json": None, "AGENTS.md": None})).finding(
            "manifest-missing"
        )["hint"]
    )


def plan(sizes):
    files = [SourceFile(path, "", size, False, None, 0) for path, size in sorted(sizes.items())]
    return {tuple((file.path, file.size) for file in group) for group in layering.group(files)}


@given(st.integers(0, 1999), st.sampled_from(["edit", "add", "remove"]))
@settings(max_examples=40)
def test_a_change_disturbs_only_the_layers_at_that_place(number, change):
    sizes = {f"knowledge/{index:04}.md": 20_000 + index for index in range(2000)}
    before, path = plan(sizes), f"knowledge/{number:04}.md"
    sizes |= {"edit": {path: 99}, "add": {path + "x": 99}, "remove": {}}[change]
    if change == "remove":
        del sizes[path]
    assert len(before) > 20
    assert 1 <= len(plan(sizes) - before) + len(before - plan(sizes)) <= 3


def test_there_are_never_too_many_layers():
    assert 200 < len(plan({f"f{index}/data": (index % 7) << 22 for index in range(5000)})) < 500


FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))"


@pytest.mark.parametrize(
    ("prelude", "code"),
    [
        (FULL_DISK, 3),
        (dying_at(1, ["os.rename"], "SIGINT"), 130),
        (dying_at(1, ["os.rename"], "SIGTERM"), 130),
        (dying_at(1, ["os.rename"]), -9),
    ],
    ids=["full disk", "Ctrl-C", "terminate", "kill"],
)
def test_a_build_that_is_stopped_leaves_the_earlier_output_whole(publisher, prelude, code):
    project = publisher.project()
    publisher.sign(agentpack.build(project).bundle)
    before = snapshot(write_files(project, large_files(1, 20_000)))
    result = run_apart("build", project, prelude=prelude, env={"PYTHONDONTWRITEBYTECODE": "1"})
    assert (result.returncode, b"Traceback" in result.stderr) == (code, False)
    after = {path: content for path, content in snapshot(project).items() if code > 0 or ".agentpack-tmp-" not in path}
    assert after == before
    assert agentpack.build(project).record["lock"]["files"] == 4


def test_builds_at_once_leave_a_whole_bundle(publisher):
    project = publisher.project(large_files())
    builds = [subprocess.Popen(command("build", project), stdout=subprocess.DEVNULL) for _ in range(3)]
    assert [build.wait() for build in builds] == [0, 0, 0]
    (bundle,) = (project / "dist").iterdir()
    assert agentpack.verify(bundle, allow_unsigned=True).content_digest == digest_of(
        (project / "app.lock.json").read_bytes()
    )
