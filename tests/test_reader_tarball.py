"""A tarball is held to its lock, and a refusal says what differs."""

import gzip
import io
import tarfile
import tracemalloc
from contextlib import closing

import pytest

from agentpack.bundle import reader
from agentpack.bundle.lock import Entry, Lock
from agentpack.bundle.reader import Tarball, peek_record
from agentpack.bundle.sinks import Spool
from agentpack.bundle.stream import PinnedFile
from agentpack.core import limits
from agentpack.core.about import LOCK_PATH, RECORD_PATH
from agentpack.core.context import Context
from agentpack.core.digests import digest_of
from agentpack.core.errors import CheckFailed
from agentpack.core.tree import Tree
from tests.support.forgery import entry
from tests.support.refusals import places, refusal, refused

RECORD, LOCKED = entry(f"app/{RECORD_PATH}", b"record"), entry(f"app/{LOCK_PATH}", b"lock")
HEAD, END = RECORD + LOCKED, bytes(1024)
A, B = entry("app/a", b"one"), entry("app/b", b"two", mode=0o755)
C = entry("app/c", type=tarfile.SYMTYPE, linkname="a", mode=0o755)
LOCK = Lock({"a": Entry(digest_of(b"one"), 3), "b": Entry(digest_of(b"two"), 3, True), "c": Entry(link="a")})
TREE = Tree(LOCK.regular_files, LOCK.links, None)


@pytest.fixture
def packed(tmp_path):
    def write(archive):
        (tmp_path / "a.tar.gz").write_bytes(gzip.compress(archive, 1))
        return tmp_path / "a.tar.gz"

    return write


@pytest.fixture
def check(packed):
    """The findings for an archive, whether they are returned or raised."""

    def run(archive, lock_limit=limits.LOCK_BYTES):
        with closing(Tarball(PinnedFile(packed(archive), Context()), Spool(io.BytesIO()), "name")) as tarball:
            try:
                tarball.read_record()
                tarball.read_lock("app", lock_limit)
                return tarball.compare(LOCK, TREE)
            except CheckFailed as failure:
                return failure.findings

    return run


def test_an_honest_tarball(packed):
    path = packed(HEAD + A + B + C + END)
    sink = Spool(io.BytesIO(), for_report=True)
    with closing(Tarball(PinnedFile(path, Context()), sink, "name")) as tarball:
        assert tarball.read_record() == peek_record(path) == b"record"
        assert tarball.read_lock("app", limits.LOCK_BYTES) == b"lock"
        assert tarball.compare(LOCK, TREE) == []
        assert tarball.read_file("b") == b"two"


NO_BUNDLE = [("bundle-invalid", "name")]
HEADS = {
    "empty": (END, NO_BUNDLE),
    "cut short": (RECORD[:515], [("bundle-truncated", "name")]),
    "no record": (LOCKED, NO_BUNDLE),
    "no lock": (RECORD + A, NO_BUNDLE),
    "nothing after the record": (RECORD + END, NO_BUNDLE),
    "the lock in another folder": (RECORD + entry(f"other/{LOCK_PATH}"), NO_BUNDLE),
    "another top folder": (entry(f"other/{RECORD_PATH}") + entry(f"other/{LOCK_PATH}"), [("entry-invalid", "other/")]),
    "padding after the record": (RECORD[:-1] + b"!" + LOCKED, [("entry-invalid", RECORD_PATH)]),
    "padding after the lock": (HEAD[:-1] + b"!", [("entry-invalid", LOCK_PATH)]),
}


@pytest.mark.parametrize("name", HEADS)
def test_the_record_and_the_lock_come_first_in_the_applications_folder(check, name):
    archive, expected = HEADS[name]
    findings = check(archive)
    assert places(findings) == expected
    assert "None" not in findings[0].message


@pytest.mark.parametrize(
    "fields",
    [{"mode": 0o4755}, {"uid": 7}, {"mtime": 1}, {"type": tarfile.SYMTYPE}, {"pax_headers": {"SCHILY.xattr.a": "b"}}],
    ids=str,
)
def test_the_record_and_the_lock_have_their_one_valid_header(check, fields):
    record, lock = entry(f"app/{RECORD_PATH}", **fields), entry(f"app/{LOCK_PATH}", **fields)
    assert places(check(record + LOCKED + A + B + C + END)) == [("entry-invalid", RECORD_PATH)]
    (finding,) = check(RECORD + lock + A + B + C + END)
    assert (finding.code, finding.path) == ("entry-invalid", LOCK_PATH)
    assert "owner, time or mode" in finding.message


def test_the_record_and_the_lock_have_limits(check, monkeypatch):
    assert places(check(HEAD, limits.LOCK_BYTES._replace(default=3))) == [("limit-exceeded", LOCK_PATH)]
    monkeypatch.setenv("AGENTPACK_MAX_RECORD_BYTES", "5")
    assert places(check(HEAD)) == [("limit-exceeded", RECORD_PATH)]


@pytest.mark.parametrize(
    ("archive", "code"), [(b"", "bundle-truncated"), (END, "bundle-invalid")], ids=["cut", "empty"]
)
def test_peeking_at_what_is_no_bundle(packed, archive, code):
    path = packed(archive)
    assert refused(peek_record, path) == [(code, str(path))]


def test_what_is_not_gzip_is_named(tmp_path):
    path = tmp_path / "a"
    path.write_text("plain text")
    assert refused(peek_record, path) == [("bundle-corrupt", str(path))]
    with closing(Tarball(PinnedFile(path, Context()), None, "name")) as tarball:
        assert refusal(tarball.read_record).path == "name"


CHANGED_A, OWNED_B, LONG = entry("app/a", b"eno"), entry("app/b", b"two", mode=0o755, uid=7), "n" * 400
BODIES = {
    "filled by another tar": (A + B + C + END + bytes(20 * 512), []),
    "too many zeros": (A + B + C + END + bytes(22 * 512 + 1), [("trailing-data", "name")]),
    "the most zeros": (A + B + C + bytes(22 * 512), []),
    "one zero too many": (A + B + C + bytes(22 * 512 + 1), [("trailing-data", "name")]),
    "data in the end mark": (A + B + C + bytes(512) + b"!" + bytes(511), [("trailing-data", "name")]),
    "data after the end mark": (A + B + C + END + b"!", [("trailing-data", "name")]),
    "half an end mark": (A + B + C + bytes(512), [("bundle-truncated", "name")]),
    "padding": (A[:-1] + b"!" + B + C + END, [("entry-invalid", "a")]),
    "content": (CHANGED_A + B + C + END, [("file-changed", "a")]),
    "size": (entry("app/a", b"three") + B + C + END, [("file-changed", "a")]),
    "made executable": (entry("app/a", b"one", mode=0o755) + B + C + END, [("file-changed", "a")]),
    "no longer executable": (A + entry("app/b", b"two") + C + END, [("file-changed", "b")]),
    "link's target": (
        A + B + entry("app/c", type=tarfile.SYMTYPE, linkname="b", mode=0o777) + END,
        [("file-changed", "c")],
    ),
    "setuid": (A + entry("app/b", b"two", mode=0o4755) + C + END, [("entry-invalid", "b")]),
    "only others may run it": (entry("app/a", b"one", mode=0o645) + B + C + END, [("entry-invalid", "a")]),
    "an owner": (A + OWNED_B + C + END, [("entry-invalid", "b")]),
    "order": (B + A + C + END, [("entry-invalid", "a")]),
    "missing": (A + C + END, [("file-missing", "b")]),
    "changed and missing": (CHANGED_A + C + END, [("file-changed", "a"), ("file-missing", "b")]),
    "changed and added": (CHANGED_A + B + C + entry("app/d") + END, [("file-changed", "a"), ("file-added", "d")]),
    "repeated": (A + A + B + C + END, [("entry-repeated", "a")]),
    "repeated later": (B + B + END, [("entry-repeated", "b")]),
    "a second record": (A + RECORD, [("entry-repeated", RECORD_PATH)]),
    "a second lock": (A + LOCKED, [("entry-repeated", LOCK_PATH)]),
    "outside": (A + entry("other/b"), [("path-unsafe", "other/b")]),
    "unsafe": (A + entry(f"app/../{LONG}"), [("path-unsafe", f"app/../{LONG}"[:300])]),
    "all that was seen before a refusal": (
        entry("app/b", b"owt", mode=0o777) + entry("other/b"),
        [("entry-invalid", "b"), ("path-unsafe", "other/b"), ("file-changed", "b")],
    ),
}


@pytest.mark.parametrize("name", BODIES)
def test_each_difference_from_the_lock_is_named(check, name):
    body, expected = BODIES[name]
    findings = check(HEAD + body)
    assert places(findings) == expected
    assert all(finding.severity == "error" for finding in findings)


def test_a_file_that_no_sink_wants_is_not_held_in_memory(packed, monkeypatch):
    monkeypatch.setattr("agentpack.bundle.stream.CHUNK", 16 * limits.KIB)
    content = bytes(2 * limits.MIB)
    file = PinnedFile(packed(HEAD + entry("app/a", content) + END), Context())
    lock = Lock({"a": Entry(digest_of(content), len(content))})
    with closing(Tarball(file, Spool(io.BytesIO()), "name")) as tarball:
        tarball.read_record()
        tarball.read_lock("app", limits.LOCK_BYTES)
        tracemalloc.start()
        try:
            assert tarball.compare(lock, Tree(["a"], {}, None)) == []
            assert tracemalloc.get_traced_memory()[1] < limits.MIB
        finally:
            tracemalloc.stop()


def test_changed_content_is_not_called_a_changed_mode(check):
    assert "content differs" in check(HEAD + CHANGED_A + B + C + END)[0].message


def test_the_search_for_differences_reads_only_so_many_bytes(check, monkeypatch):
    archive = HEAD + A + B + C + entry("app/d", b"four") + entry("app/e", b"five") + END
    monkeypatch.setattr(reader, "_DIAGNOSIS_BYTES", 2 * 516)
    assert places(check(archive)) == [("file-added", "d"), ("file-added", "e")]
    monkeypatch.setattr(reader, "_DIAGNOSIS_BYTES", 2 * 516 - 1)
    assert places(check(archive)) == [("entry-invalid", "e"), ("file-added", "d")]


def test_the_search_for_differences_names_only_so_many(check, monkeypatch):
    monkeypatch.setattr(reader, "_DIAGNOSIS_FINDINGS", 2)
    extra = entry("app/d", mode=0o600) + entry("app/e") + entry("app/f") + entry("app/g")
    findings = check(HEAD + A + B + C + extra + END)
    assert places(findings) == [
        ("entry-invalid", "d"),
        ("entry-invalid", "f"),
        ("file-added", "d"),
        ("file-added", "e"),
    ]
