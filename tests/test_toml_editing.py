"""An edit changes one table, and leaves the rest of a person's file as they wrote it."""

import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentpack import CheckFailed
from agentpack.core import toml_edit
from agentpack.core.toml_edit import set_table

LAYOUTS = [
    "# mine\n[a.b]\nx = 1\n[[a.b.c]]\ny = 2\n[a.k]\n\n# about d\n[d]\nz = nan  # why\n",
    "# mine\n[a.b]\nx = 1\n\n# about d\n[d]\nz = nan  # why\n[a.k]\n[a.b.c]\ny = 2\n\n\n",
    "# mine\na = {b = {x = 1}, k = {}}\n# about d\nd.z = nan  # why\n",
    "# mine\na = { k = {}, b.x = 1 }\n# about d\nd.z = nan  # why\n",
    "# mine\na.b.x = 1\na.k = {}\na.b.y = 2\n# about d\nd.z = nan  # why",
    "# mine\n[a]\nb.x = 1\nk = {}\nb.y = 2\n# about d\n[d]\nz = nan  # why\n",
    "# mine\n[a]\nb = { x = 1 }\nk = {}\n# about d\n[d]\nz = nan  # why\n",
]
TABLE = {"x": 2, "text": 'one\n[a.b]\n"""\\\n', "c": [{"y": 2}, {"y": 3}]}


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("table", [TABLE, {}, None])
@pytest.mark.parametrize("text", LAYOUTS)
def test_replacing_and_removing_keep_the_rest(text, table, line_end):
    edited = set_table(text.replace("\n", line_end), ("a", "b"), table)
    assert tomllib.loads(edited)["a"] == ({"k": {}} if table is None else {"k": {}, "b": table})
    assert edited.count("\n") == edited.count(line_end)
    plain = edited.replace(line_end, "\n")
    assert plain.startswith("# mine\n")
    assert text[text.index("# about d") : text.index("# why") + 5] in plain


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("name", [("a", "new.one"), ("new", "one"), ("new",)])
@pytest.mark.parametrize("text", [*LAYOUTS, "", "\n", "v = 1", "# end\n", "a = {}\n", "[a]\n"])
def test_adding_then_removing_gives_the_same_bytes(text, name, line_end):
    text = text.replace("\n", line_end)
    added = set_table(text, name, TABLE)
    assert added != text
    # tomlkit may leave a space before the brace that closes an inline table.
    assert set_table(added, name, None) in (text, text.replace("{}}", "{} }"))


def test_only_the_members_that_differ_are_touched():
    text = "[r]  # head\nkeys = [\n  'a',  # lost\n]\nn = 0x10\n\n# next\n[s]\n"
    edited = set_table(text, ("r",), {"keys": ["a", "b"], "n": 16, "more": True})
    assert edited == "[r]  # head\nkeys = [\n  'a',  # lost\n  \"b\",\n]\nn = 0x10\nmore = true\n\n# next\n[s]\n"


@given(st.text(), st.text() | st.text("\n\r\"'\\\x1b\x7f a"))
def test_any_text_is_written_as_it_is(key, value):
    data = {"t": {key: value, f"{key}s": [{key: value}]}}
    assert tomllib.loads(set_table("", ("t",), data["t"])) == data


def test_a_wrong_result_is_never_returned(monkeypatch):
    monkeypatch.setattr(toml_edit, "_removed", lambda text, name: "")
    with pytest.raises(CheckFailed, match="cannot be changed"):
        set_table("[a]\n[b]\n", ("a",), None)


def test_a_policy_keeps_its_bytes(cli, publisher, tmp_path):
    policy, content = tmp_path / "policy.toml", b"# ours\r\nversion = 1\r\n"
    policy.write_bytes(content)
    cli("trust", "add", "acme", publisher.pub, "--policy", policy)
    assert b"acme" in policy.read_bytes()
    cli("trust", "remove", "acme", "--policy", policy)
    assert policy.read_bytes() == content
