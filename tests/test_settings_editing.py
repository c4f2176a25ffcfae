"""One entry is set and removed in other people's settings files, and all else stays."""

import codecs
import json
import random
import re
import tomllib

import pytest
import yaml

from agentpack.core.errors import CheckFailed
from agentpack.packages.editing import is_blank, read_entry, remove_entry, set_entry

SAMPLES = {
    "a.json": [
        "{}\n",
        "{ }\n",
        "{\n}\n",
        "// only a comment\n",
        "{ // why\n}\n",
        '{"a":1,"servers":{"mine":{"url":"http://x/*y*/,}"}}}\n',
        '{ "a": [1, 2,], "servers": { }, }\n',
        '{\n\t"servers": {},\n\t"é": null // last\n}\n',
        '{\n  "servers": {\n    // none yet\n  },\n}\n',
        '{\n    "servers": {\n        "mine": true, /* one\n two */\n        // below\n    }\n}\n',
        '{ "a": 1\n, "servers": {\n}\n}\n',
        '{\n  "a": 1,\n  "a": NaN /* c */ ,\n  "z": 2}\n',
    ],
    "a.toml": [
        "# only a comment\n",
        'model = "é" # why\n\n\n',
        '[servers.mine]\ncommand = "x"\n\n# about b\n[b]\nc = 1\n# last\n',
        "[servers]\n",
        "servers = {}\n",
        "servers = { mine = { a = 1 } }\n",
        "servers = {mine = 1}\n",
        "servers.mine.a = 1\n",
        "[[p]]\na = 1\n[servers.mine]\n\ta = nan\n[[p]]\na = 2\n[servers.more]\n",
        "[t.a]\n[u]\n[t.b]\nx = '''\n[servers.one]\n'''\n",
    ],
    "a.yaml": [
        "# only a comment\n",
        "---\n",
        "{}\n",
        "servers:\n",
        "servers: {} # none\nb: 1\n",
        "servers: null\n",
        "servers: # none\n  # yet\nb: 1\n",
        "é: 😀\nservers:\n    mine:\n        args:\n        - a # why\n        none:\n# about b\nb: [1,\n  2]\n",
        "a: &x 1\nservers:\n  mine: |\n    text\n\nb: *x\n",
        "t: 2024-01-05T10:00:00.120Z\nx: 1_000.5\ny: +1\nservers:\n  mine: 09\n",
        "%YAML 1.1\n---\na: yes\nb: 0755\n",
        'n: null\nb: True\nu: "caf\\u00e9 \\/"\nservers:\n  mine:\n       a: [x,   y]\n  # closing\n\n# last\nz: ~\n',
        "# top\n---\nservers:\n    mine: 1\nlong: a\n  b\n...\n# end\n",
        "---\n...\n",
        "a: &x 1\nservers:\n  mine: *x\n# about b\nb: |+\n  kept\n\nc: 1\n",
        "servers: { mine: +1 } # why\n",
        "{servers: {mine: 1},\n  b: True}\n",
        "servers: {\n  }\n",
    ],
}
SAVED_AS = {
    "plain": lambda data: data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "mixed": lambda data: data.replace(b"\n", b"\r\n", 1),
    "bom": lambda data: codecs.BOM_UTF8 + data,
    "no-last-line-end": lambda data: data.rstrip(b"\n"),
    "crlf-no-last-line-end": lambda data: data.rstrip(b"\n").replace(b"\n", b"\r\n"),
}
TEXTS = ["npx", "", "no", "1e3", "a: b # c", 'q"\\', "two\nlines\n", "é😀\u2028\x85", "${TOKEN}", "// x", "a\r\nb"]
KEYS = [("servers", "one"), ("servers", "a.b@c"), ("servers", "3"), ("other", "deep", "x"), ("other", "y")]
CASES = [(file, text) for file, texts in SAMPLES.items() for text in ["", "\n", *texts]]
# tomlkit lays these out anew. All other samples keep every byte.
RESPACED = {
    "a.toml": [text for text in SAMPLES["a.toml"] if text.startswith(("servers = {", "[[p]]"))],
}


def values_and_comments(content):
    text = content.decode("utf-8-sig")
    values = tomllib.loads(text, parse_float=str)
    return values, sorted(re.findall(r"#[^\r\n]*", text))


def random_table(rng, depth=0):
    table = {"command": rng.choice(TEXTS), "args": rng.sample(TEXTS, rng.randrange(3)), "on": True, "timeout": 300}
    if depth < 2:
        table["env"] = rng.choice([{}, random_table(rng, depth + 1)])
    return dict(rng.sample(list(table.items()), rng.randrange(1, len(table))))


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize(("file", "text"), CASES)
def test_entries_removed_in_any_order_leave_the_file_as_it_was(file, text, saved_as):
    original = SAVED_AS[saved_as](text.encode())
    rng = random.Random(file + text + saved_as)
    for _ in range(4):
        keys = rng.sample(KEYS, rng.randrange(1, 5))
        parents = {key[:depth] for key in keys for depth in range(1, len(key))}
        made = [parent for parent in sorted(parents, reverse=True) if read_entry(file, original, parent) is None]
        content = original
        values = {}
        for key in [*keys, keys[0]]:
            values[key] = random_table(rng)
            if file != "a.toml" and rng.random() < 0.3:
                values[key] = rng.choice([False, 0, *TEXTS])
            content = set_entry(file, content, key, values[key])
        if saved_as == "crlf" and original:
            assert content.count(b"\n") == content.count(b"\r\n")
        rng.shuffle(keys)
        for key in keys:
            assert read_entry(file, content, key) == values[key]
            content = remove_entry(file, content, key)
            assert read_entry(file, content, key) is None
        for parent in made:
            content = remove_entry(file, content, parent)
        if text in RESPACED.get(file, ()):
            assert values_and_comments(content) == values_and_comments(original)
        else:
            assert content == original


@pytest.mark.parametrize(
    ("file", "load"), [("a.json", json.loads), ("a.toml", tomllib.loads), ("a.yml", yaml.safe_load)]
)
def test_a_new_file_is_standard_and_ends_blank(file, load):
    value = {"args": TEXTS, "env": {"A": "b"}, "list": [{"a": 1}]}
    content = set_entry(file, None, ("servers", "one"), value)
    content = set_entry(file, content, ("plugins", "on"), True)
    assert load(content.decode()) == {"servers": {"one": value}, "plugins": {"on": True}}
    assert not is_blank(file, content)
    for key in [("servers", "one"), ("plugins", "on"), ("servers",), ("plugins",)]:
        content = remove_entry(file, content, key)
    assert is_blank(file, content)


@pytest.mark.parametrize(
    ("file", "before", "after"),
    [
        ("a.json", '{\n\t"a": 1 // c\n}', '{\n\t"a": 1, // c\n\t"s": {\n\t\t"k": true\n\t}\n}'),
        ("a.json", '{"a":1}', '{"a":1,"s":{"k":true}}'),
        ("a.yaml", "a:\n    b: 1\n", "a:\n    b: 1\ns:\n    k: true\n"),
    ],
)
def test_an_entry_is_written_in_the_style_of_its_file(file, before, after):
    assert set_entry(file, before.encode(), ("s", "k"), True) == after.encode()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("s:\n  a: 0\n\n# about m\nm: x\n", "s:\n  a: 0\n  k: 1\n\n# about m\nm: x\n"),
        ("s:\n  a: |\n    text\n# about m\nm: x\n", "s:\n  a: |\n    text\n  k: 1\n# about m\nm: x\n"),
        ("s:\n  k:\n    - 0\n  # about m\n  m: x\n", "s:\n  k: 1\n  # about m\n  m: x\n"),
        ("s:\n# about m\nm: x\n", "s:\n  k: 1\n# about m\nm: x\n"),
        ("a: 0\n...\n# end\n", "a: 0\ns:\n  k: 1\n...\n# end\n"),
        ("s: {a: True}\n", "s: {k: 1, a: True}\n"),
        ("s: {a: True, k: [0] }\n", "s: {a: True, k: 1 }\n"),
        ("{s: null, a: True}\n", "{s: {k: 1}, a: True}\n"),
    ],
)
def test_a_yaml_entry_is_spliced_in_above_the_comments_that_follow(before, after):
    assert set_entry("a.yaml", before.encode(), ("s", "k"), 1) == after.encode()


def test_a_comment_beside_a_removed_json_entry_stays():
    content = b'{\n  "a": 1,\n  "k": 2 // mine\n}\n'
    assert remove_entry("a.json", content, ("k",)) == b'{\n  "a": 1\n   // mine\n}\n'
    assert not is_blank("a.json", b"{} // mine\n")


def test_a_file_of_many_megabytes_is_edited():
    projects = {f"/home/{number}": {"history": ["x" * 1000]} for number in range(12_000)}
    original = b"// c\n" + json.dumps({"projects": projects}, indent=2).encode()
    content = set_entry(".claude.json", original, ("k",), 1)
    assert read_entry(".claude.json", content, ("k",)) == 1
    assert remove_entry(".claude.json", content, ("k",)) == original


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("text", [b"", b"\n", b"dist/\n", b"# caf\xe9\n*.o\n\n"])
def test_a_gitignore_block_comes_and_goes(text, saved_as):
    original = content = SAVED_AS[saved_as](text)
    for lines in (["/a", "/b"], [], ["/c"]):
        content = set_entry(".gitignore", content, ("agentpack",), lines)
        assert read_entry(".gitignore", content, ("agentpack",)) == lines
    assert remove_entry(".gitignore", content, ("agentpack",)) == original


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("a.json", '{"a": "hunter2"}'.encode("utf-16"), "UTF-16"),
        ("a.json", b'{"a": "hunter2\xe9"}', "UTF-8"),
        ("a.json", b'{"a": hunter2}', "not valid JSON"),
        ("a.json", b'{"a": "hunter2"} /* open', "not valid JSON"),
        ("a.json", b'["hunter2"]', "not an object"),
        ("a.json", b'{"s": "hunter2"}', "named entries"),
        ("a.json", b'{"s": {"k": null}}', "is null"),
        ("a.json", b'{"s": {}, "s": {"a": "hunter2"}}', "twice"),
        ("a.toml", b"a = hunter2", "not valid TOML"),
        ("a.toml", b'[[s]]\na = "hunter2"', "named entries"),
        ("a.yaml", b"a: [hunter2", "not valid YAML"),
        ("a.yaml", b"hunter2", "named entries"),
        ("a.yaml", b"a: 1\n---\nb: hunter2\n", "YAML"),
        ("a.yaml", b"---\n...\n---\nhunter2\n", "empty document"),
        ("a.yaml", b"---\n---\ns:\n  k: hunter2\n", "empty document"),
        ("a.yaml", b"s: &x\n  a: hunter2\nt: *x\n", "anchor"),
        ("a.yaml", b"t: &x\n  a: hunter2\ns: *x\n", "alias"),
        ("a.yaml", b"t: &x\n  a: hunter2\ns:\n  <<: *x\n", "merge"),
        ("a.yaml", b"s:\n  k: &x hunter2\nt: *x\n", "something else"),
        ("a.yaml", b"s:\n  k: hunter2\n  k: 2\n", "twice"),
        (".gitignore", b"# BEGIN s\nhunter2\n", "# END s"),
    ],
)
def test_a_refusal_names_the_file_and_the_cause_but_no_value(file, content, cause):
    with pytest.raises(CheckFailed) as failure:
        set_entry(file, content, ("s", "k"), {"a": 1})
    finding = failure.value.findings[0]
    assert finding.path == file
    assert cause in finding.message
    assert finding.hint
    assert "hunter2" not in repr(failure.value.findings)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("[s.k]\na = 0\n\n[s.k.env]\nb = 0\n\n# about t\n[t]\n", "[s.k]\na = 1\n\n# about t\n[t]\n"),
        ('x = """\n[s.k]\n""""\n\n[ s . "k" ]\n[t]\n', 'x = """\n[s.k]\n""""\n\n[ s . "k" ]\na = 1\n[t]\n'),
        ("[s]\nk = 0 # why\n", "[s]\nk = { a = 1 } # why\n"),
    ],
)
def test_a_toml_entry_is_replaced_where_it_stands(before, after):
    assert set_entry("a.toml", before.encode(), ("s", "k"), {"a": 1}) == after.encode()


@pytest.mark.parametrize(("file", "text"), [("a.json", b"{}\n"), ("a.toml", b"a = 1\n"), ("a.yaml", b"a: 1\n")])
@pytest.mark.parametrize(("start", "end"), [(b"", b"\0\0\0"), (b"", b"\x1a"), (codecs.BOM_UTF8 * 2, b"")])
def test_the_marks_that_readers_drop_are_kept(file, text, start, end):
    edited = set_entry(file, start + text + end, ("new",), "x")
    assert read_entry(file, edited, ("new",)) == "x"
    assert remove_entry(file, edited, ("new",)) == start + text + end


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("a.json", b"{,}"),
        ("a.json", b'{"a": [ /* b */ ,]}'),
        ("a.toml", b"# a\rb = [\n1]\n"),
        ("a.toml", codecs.BOM_UTF8 + "a = 1\n".encode("utf-16-be")),
        ("a.yaml", b"a: 1\rb: 2\n"),
        ("a.yaml", "a: 1\u2028b: 2\n".encode()),
    ],
)
def test_text_that_the_reader_and_the_editor_would_see_differently_is_refused(file, content):
    with pytest.raises(CheckFailed):
        set_entry(file, content, ("new",), "x")
