"""Where a tarball's files go while they are checked."""

import io
import os
import shutil
from types import SimpleNamespace

import pytest

from agentpack.bundle import sinks
from agentpack.bundle.lock import Entry, Lock
from agentpack.bundle.sinks import Extractor, Spool
from agentpack.core.errors import CheckFailed, StorageError
from agentpack.core.tree import Tree
from tests.support.refusals import refusal, refused


def kept(sizes, links=None, **options):
    """The paths that a spool can read back."""
    lock, spool = Lock({path: Entry(size=size) for path, size in sizes.items()}), Spool(io.BytesIO(), **options)
    spool.prepare(lock, Tree(sizes, links or {}, None))
    contents = {path: (path * size).encode()[:size] for path, size in sizes.items()}
    for path, entry in lock.files.items():
        spool.take(path, entry, iter([contents[path][:1], contents[path][1:]]))
    found = set()
    for path in sizes:
        try:
            assert spool.read(path) == contents[path]
            found.add(path)
        except CheckFailed:
            assert refused(spool.read, path) == [("limit-exceeded", path)]
    return found


def test_a_spool_keeps_only_the_manifest_and_the_descriptor(monkeypatch):
    monkeypatch.setenv("AGENTPACK_MAX_DOCUMENT_BYTES", "4")
    sizes = {"real": 4, "agent-descriptor.json": 3, "agentapp.yaml": 5, "other.json": 1, "empty": 0}
    assert kept(sizes, {"agentapp.json": "real"}) == {"real", "agent-descriptor.json"}


@pytest.mark.parametrize(
    ("budget", "expected"),
    [
        (4, {"b.json"}),
        (5, {"b.json", "knowledge/e.json"}),
        (9, {"b.json", "a.json"}),
        (11, {"b.json", "a.json", "d.md"}),
        (14, {"b.json", "a.json", "d.md", "c.md"}),
        (15, {"b.json", "a.json", "d.md", "c.md", "knowledge/e.json"}),
    ],
)
def test_for_a_report_it_keeps_settings_first_and_knowledge_last(monkeypatch, budget, expected):
    monkeypatch.setattr(sinks, "_REPORT_BUDGET", budget)
    assert kept({"a.json": 5, "b.json": 4, "c.md": 3, "d.md": 2, "knowledge/e.json": 1}, for_report=True) == expected


def test_for_a_report_it_knows_how_every_file_starts(monkeypatch):
    monkeypatch.setenv("AGENTPACK_MAX_DOCUMENT_BYTES", "10")
    contents = {"short": b"abc", "kept": b"0123456789", "too-large": b"#!/bin/sh\nexit\n"}
    lock = Lock({path: Entry(size=len(content)) for path, content in contents.items()})
    spool = Spool(io.BytesIO(), for_report=True)
    spool.prepare(lock, Tree(contents, {}, None))
    take_all(spool, contents)
    assert [spool.read_head(path) for path in contents] == [b"abc", b"01234567", b"#!/bin/s"]


def test_a_large_file_is_not_gathered_in_memory_for_its_start():
    spool, chunks = Spool(io.BytesIO(), for_report=True), iter([b"a"] * 100)
    lock = Lock({"large": Entry(size=1 << 30)})
    spool.prepare(lock, Tree(lock.files, {}, None))
    spool.take("large", lock.files["large"], chunks)
    assert (spool.read_head("large"), len(list(chunks))) == (b"a" * 8, 92)


@pytest.fixture
def no_umask():
    before = os.umask(0)
    yield
    os.umask(before)


@pytest.mark.usefixtures("no_umask")
def test_an_extractor_writes_files_and_links(tmp_path):
    extractor = Extractor(tmp_path)
    extractor.take("plain:name", Entry(), iter([b"o", b"ne"]))
    extractor.take("a/b/run", Entry(executable=True), iter([]))
    extractor.take("a/b/other", Entry(), iter([]))
    extractor.take("a/c/link", Entry(link="../../plain:name"), iter([]))
    extractor.take("a/last", Entry(), iter([]))
    assert extractor.read("a/c/link") == b"one"
    assert [(tmp_path / path).stat().st_mode & 0o7777 for path in ("plain:name", "a/b/run")] == [0o644, 0o755]


def test_an_extractor_never_writes_over_a_file_or_through_a_link(tmp_path):
    (tmp_path / "link").symlink_to("target")
    with pytest.raises(FileExistsError):
        Extractor(tmp_path).take("link", Entry(), iter([b"a"]))
    assert not (tmp_path / "target").exists()


def take_all(extractor, contents):
    for path, content in contents.items():
        entry = Entry(size=len(content), executable=path.endswith(".sh"))
        extractor.take(path, entry, iter([content[:1], content[1:]]))


def test_on_windows_a_colon_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("agentpack.core.system.IS_WINDOWS", True)
    assert refused(Extractor(tmp_path).take, "a:b", Entry(), iter([])) == [("path-unsafe", "a:b")]
    Extractor(tmp_path).take("a", Entry(), iter([]))
    assert os.listdir(tmp_path) == ["a"]


def test_a_release_must_fit_on_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", {tmp_path: SimpleNamespace(free=10)}.get)
    Extractor(tmp_path).prepare(Lock({"a": Entry(size=10)}), None)
    finding = refusal(Extractor(tmp_path).prepare, Lock({"a": Entry(size=11)}), None, raises=StorageError)
    assert (finding.code, finding.path) == ("disk-error", str(tmp_path))
