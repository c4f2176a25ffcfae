"""Tar headers, held to what Python's tarfile writes and reads."""

import io
import tarfile

import pytest

from agentpack.bundle import tar
from tests.support.forgery import entry
from tests.support.refusals import refusal

NAMES = ["a", "n" * 100, "n" * 101, "é", "é" * 45, "é" * 45 + "n", "n" * 989, "n" * 990, "n" * 991]


def read(content):
    return tar.read_member(io.BytesIO(content).read)


def invalid(content):
    finding = refusal(read, content)
    assert finding.code == "entry-invalid"
    return finding


def patched(block, offset, content):
    return block[:offset] + content + block[offset + len(content) :]


@pytest.mark.parametrize("name", NAMES, ids=range(len(NAMES)))
@pytest.mark.parametrize("size", [0, 8**11 - 1, 8**11])
def test_a_file_has_the_header_that_tarfile_writes(name, size):
    header = entry(name, size=size)
    assert tar.header(name, size) == header
    assert tar.header(name, size, executable=True) == entry(name, size=size, mode=0o755)
    assert read(header + b"content") == (name, size, 0o644, None, header)


@pytest.mark.parametrize("name", ["a", "é"])
@pytest.mark.parametrize("target", NAMES, ids=range(len(NAMES)))
def test_a_link_has_the_header_that_tarfile_writes(name, target):
    header = entry(name, type=tarfile.SYMTYPE, linkname=target, mode=0o755)
    assert tar.header(name, 0, link=target) == header
    assert read(header) == (name, 0, 0o755, target, header)


def test_a_zero_block_is_the_end():
    assert read(bytes(512) + entry("a")) is None


@pytest.mark.parametrize(
    ("fields", "what"),
    [
        ({"type": tarfile.LNKTYPE}, "a hard link"),
        ({"type": tarfile.DIRTYPE}, "a folder"),
        ({"type": b"?"}, "an entry of an unknown type"),
        ({"pax_headers": {"GNU.sparse.size": "9"}}, "a sparse file"),
    ],
)
def test_other_kinds_of_entry_are_named(fields, what):
    finding = invalid(entry("n" * 400, **fields))
    assert (finding.path, finding.message) == ("n" * 300, f"the archive holds {what}")


def test_a_pax_header_may_hold_64_kib():
    def with_pax(size):
        return entry("pax", bytes(size), type=tarfile.XHDTYPE) + entry("a")

    assert read(with_pax(65_536)).name == "a"
    assert "65,537 bytes" in invalid(with_pax(65_537)).message


@pytest.mark.parametrize("size", ["-1", "1e3", "", "9" * 21])
def test_a_pax_size_that_is_no_number_is_not_used(size):
    assert read(entry("a", b"abc", pax_headers={"size": size})).size == 3


@pytest.mark.parametrize("prefix", ["p", "p" * 155])
def test_a_ustar_prefix_is_part_of_the_name(prefix):
    block = patched(entry("a"), 345, prefix.encode().ljust(155, b"\0") + b"!")
    assert read(block).name == f"{prefix}/a"
    assert read(patched(block, 257, tarfile.GNU_MAGIC)).name == "a"


def test_a_name_ends_at_its_first_zero_and_need_not_be_text():
    assert read(patched(entry("a"), 0, b"a\xff\0b\0c")).name == "a\ufffd"


@pytest.mark.parametrize(
    ("field", "size"), [(b"100000000001", 8**11 + 1), (b"        17 \0", 15), (bytes(12), 0), (b" " * 12, 0)]
)
def test_numbers_as_other_programs_write_them(field, size):
    block = patched(patched(entry("a"), 124, field), 100, b"10000644")
    assert read(patched(block, 108, b"7"))[1:3] == (size, 0o10000644)


@pytest.mark.parametrize("kind", [tarfile.REGTYPE, tarfile.XHDTYPE])
@pytest.mark.parametrize("field", [b"8", b"X", b"-", b"\x80"])
def test_a_size_that_is_not_octal(kind, field):
    assert "not a POSIX tar header" in invalid(patched(entry("a", type=kind), 124, field)).message


def test_a_pax_header_whose_size_fills_the_field():
    pax = patched(entry("é"), 124, b"%012o" % len("11 path=é\n".encode()))
    assert read(patched(pax, 136, b"7")).name == "é"
