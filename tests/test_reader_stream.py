"""A tarball's bytes: pinned by their hash, inflated in bounded pieces, and read."""

import gzip
import io
import itertools
import random
import threading
from contextlib import closing

import pytest

from agentpack.bundle import stream
from agentpack.bundle.reader import Tarball
from agentpack.bundle.sinks import Spool
from agentpack.bundle.stream import ByteStream, PinnedFile, inflate, read_ahead
from agentpack.core.context import Context
from agentpack.core.digests import digest_of
from agentpack.core.reading import CHUNK
from tests.support.refusals import refused


def test_a_pinned_file_is_hashed_and_then_read_again(tmp_path):
    content, steps = bytes(CHUNK) + b"end", []
    (tmp_path / "a").write_bytes(content)
    file = PinnedFile(tmp_path / "a", Context(progress=lambda *step: steps.append(step)))
    assert (file.digest, file.size) == (digest_of(content), CHUNK + 3)
    (tmp_path / "a").write_bytes(content + b"added later")
    assert b"".join(file.chunks()) == content
    assert steps == [(stage, done, CHUNK + 3) for stage in ("Hashing", "Checking") for done in (CHUNK, CHUNK + 3)]


@pytest.mark.parametrize("later", [b"", b"ab", b"abd"])
def test_no_byte_that_changed_since_hashing_is_handed_on(tmp_path, later):
    (tmp_path / "a").write_bytes(b"XXXX")
    file = PinnedFile(tmp_path / "a", Context())
    (tmp_path / "a").write_bytes(later)
    assert refused(next, file.chunks()) == [("content-changed", str(tmp_path / "a"))]


def test_a_huge_file_is_refused_before_it_is_hashed(tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTPACK_MAX_UNPACKED_BYTES", "1")
    with (tmp_path / "a").open("wb") as sparse:
        sparse.truncate(3 << 29)
    assert refused(PinnedFile, tmp_path / "a", Context()) == [("limit-exceeded", str(tmp_path / "a"))]


@pytest.mark.parametrize("chunk_size", [1, 7, 1000])
@pytest.mark.parametrize("step", [1, 5, 1000])
@pytest.mark.parametrize("most", [1, 16, 300])
def test_members_inflate_in_bounded_pieces_however_they_are_cut(monkeypatch, chunk_size, step, most):
    monkeypatch.setattr(stream, "CHUNK", most)
    monkeypatch.setattr(stream, "_INFLATE_STEP", step)
    members = [bytes(300), b"", random.Random(0).randbytes(48), b"a" * 32]
    packed = b"".join(map(gzip.compress, members))
    chunks = [packed[start : start + chunk_size] for start in range(0, len(packed), chunk_size)]
    pieces = list(inflate(chunks, "name"))
    assert b"".join(pieces) == b"".join(members)
    assert all(0 < len(piece) <= most for piece in pieces)


def test_all_that_a_chunk_holds_comes_out_before_the_next_is_asked_for(monkeypatch):
    monkeypatch.setattr(stream, "CHUNK", 4)
    packed = gzip.compress(bytes(600))
    for length in range(len(packed)):
        expected = stream.zlib.decompressobj(31).decompress(packed[:length])
        pieces = []
        assert refused(pieces.extend, inflate([packed[:length]], "name")) == [("bundle-truncated", "name")]
        assert b"".join(pieces) == expected


@pytest.mark.parametrize(
    ("chunks", "code"),
    [
        ([], "bundle-truncated"),
        ([b"plain text"], "bundle-corrupt"),
        ([stream.zlib.compress(b"a")], "bundle-corrupt"),
        ([gzip.compress(b"a")[:-8], bytes(8)], "bundle-corrupt"),
        ([gzip.compress(b"a") + b"garbage"], "trailing-data"),
        ([gzip.compress(b"a") + stream.zlib.compress(b"a")], "trailing-data"),
        ([gzip.compress(b"a"), b"garbage"], "trailing-data"),
        ([gzip.compress(b"a"), gzip.compress(b"b")[:-1]], "bundle-truncated"),
    ],
    ids=range(8),
)
def test_anything_but_whole_gzip_members_is_refused(chunks, code):
    assert refused(list, inflate(chunks, "name")) == [(code, "name")]


def test_reading_ahead_keeps_the_order_and_stays_two_chunks_ahead(monkeypatch):
    monkeypatch.setattr(stream, "CHUNK", 4)
    pieces = [b"%02d" % number for number in range(9)]
    assert list(read_ahead(iter(pieces))) == pieces
    asked, threads = itertools.count(), set()

    def endless():
        for _ in asked:
            threads.add(threading.current_thread())
            yield b"a"

    ahead = read_ahead(endless())
    assert next(ahead) == b"a"
    ahead.close()
    assert next(asked) == 8
    assert threading.current_thread() not in threads


@pytest.mark.parametrize(("excess", "threads"), [(0, 0), (1, 1)])
def test_only_a_tarball_of_several_chunks_is_worth_a_thread(publisher, monkeypatch, excess, threads):
    file, before = PinnedFile(publisher.build(), Context()), set(threading.enumerate())
    monkeypatch.setattr("agentpack.bundle.reader.CHUNK", file.size - excess)
    with closing(Tarball(file, Spool(io.BytesIO()), "name")) as tarball:
        tarball.read_record()
        assert len(set(threading.enumerate()) - before) == threads


def test_a_stream_peeks_and_reads_across_pieces():
    pieces = iter([b"ab", b"c", b"defg", b"h"])
    source = ByteStream(pieces, "name")
    assert [source.peek(3), source.read(1), source.peek(4), source.read(0)] == [b"abc", b"a", b"bcde", b""]
    assert list(source.chunks(6)) == [b"bcdefg"]
    assert next(pieces) == b"h", "nothing is fetched before it is needed"
    assert source.peek(1) == b""
    assert refused(source.read, 1) == [("bundle-truncated", "name")]


def test_a_stream_fetches_no_more_than_a_read_needs():
    pieces = iter([b"a", b"b", b"c"])
    assert ByteStream(pieces, "name").read(1) == b"a"
    assert ByteStream(pieces, "name").read(2) == b"bc"
