"""Documents read the same however they were saved, and scalars stay as typed."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentpack import CheckFailed
from agentpack.core.documents import read_document
from agentpack.core.documents.encoding import wide_encoding

SAMPLES = {
    "a.json": '// note\n{\n  "name": "café", /* why */\n  "list": [1, true,],\n}\n',
    "a.yaml": "# note\n\nname: café\nlist: [1, true]\n",
    "a.toml": '# note\n\nname = "café"\nlist = [1, true]\n',
    "a.md": "---\n# note\nname: café\nlist: [1, true]\n---\nBody: not: YAML\n",
}


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("name", SAMPLES)
def test_every_way_of_saving(name, encoding, line_end):
    document = read_document(name, SAMPLES[name].replace("\n", line_end).encode(encoding))
    assert document.data == {"name": "café", "list": [1, True]}
    assert (document.line("name"), document.line("list", 1)) == (3, 4)


@pytest.mark.parametrize(
    ("name", "content", "code", "line"),
    [
        ("a.json", '{\n"name": "café"}'.encode("cp1252"), "encoding", 2),
        ("a.json", b'{\n"a": 1\n"b": 2}', "syntax", 3),
        ("a.json", "{\n\u201ca\u201d: 1}".encode(), "syntax", 2),
        ("a.json", b'{"a": "\\ud800"}', "syntax", 1),
        ("a.json", b'{"a": 1e999}', "syntax", 1),
        ("a.yaml", b"a:\n\tb: 1", "syntax", 2),
        ("a.yaml", b"a: 1\n---\nb: 2", "syntax", 3),
        ("a.yaml", b"a: &a [*a]", "syntax", 1),
        ("a.toml", b"a = 1\na = 2", "syntax", 2),
        ("a.toml", b"a." * 100 + b"b = 1", "limit-exceeded", None),
        ("a.md", b"---\nname: a\n", "syntax", 1),
    ],
)
def test_what_cannot_be_read_is_named_with_its_line(name, content, code, line):
    with pytest.raises(CheckFailed) as refusal:
        read_document(name, content)
    assert (refusal.value.findings[0].code, refusal.value.findings[0].line) == (code, line)


@pytest.mark.parametrize("start", [b"\0asm\1\0\0\0", b"\0\0\0\x18ftyp", b"\0\1\0\0\0\x0e\0\x80", b"#\0 Run it"])
def test_one_zero_byte_does_not_make_a_file_wide_text(start):
    assert wide_encoding(start) is None


def test_yaml_scalars_stay_as_typed():
    text = b"version: 1.10\nran_at: 2026-09-28\njurisdictions: [NO]\nid: 007\nbase: &b {n: 2.5}\nmore: {<<: *b, m: ~}"
    assert read_document("a.yaml", text).data == {
        "version": "1.10",
        "ran_at": "2026-09-28",
        "jurisdictions": ["NO"],
        "id": "007",
        "base": {"n": 2.5},
        "more": {"n": 2.5, "m": None},
    }


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
)


@given(JSON_VALUES, st.sampled_from([None, 2]))
def test_plain_json_reads_as_the_standard_library_reads_it(value, indent):
    assert read_document("a.json", json.dumps(value, indent=indent).encode()).data == value


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.json", "", "empty"),
        ("a.json", "```json\n{}\n```", "fence"),
        ("a.toml", "a\xa0= 1", "no-break"),
        ("a.yaml", "a:\xa01\nb: 2", "no-break"),
    ],
)
def test_what_pasting_leaves_behind_is_named(name, text, cause):
    with pytest.raises(CheckFailed) as refusal:
        read_document(name, text.encode())
    assert cause in f"{refusal.value} {refusal.value.findings[0].hint}"
