"""Patches are right, cheap and free of secrets, and say what they leave out."""

import base64
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import agentpack
from agentpack.core.secrets import redact
from agentpack.reports import patches
from agentpack.reports.line_diff import find_edits
from tests.support.forgery import Forgery
from tests.support.projects import write_files
from tests.support.tools import run_tool

KEY_LINES = base64.encodebytes(random.Random(0).randbytes(200)).decode().split()
BEGIN, END = (f"-----{word} PRIVATE KEY-----" for word in ("BEGIN", "END"))


def redacted_lines(text):
    return redact(text).split("\n")


@pytest.fixture
def patches_of(publisher):
    """Forged, because a build refuses secrets."""

    def release(files):
        forgery = Forgery(publisher.build())
        for path, content in files.items():
            forgery.file(path, content if isinstance(content, bytes) else content.encode())
        return forgery.write(publisher.private)

    return lambda old, new: agentpack.diff(release(old), release(new)).patches


@given(*[st.lists(st.sampled_from("aaabbcdefg"), max_size=40)] * 2)
def test_the_edits_turn_the_old_lines_into_the_new(old, new):
    result = list(old)
    for edit in reversed(find_edits(old, new)):
        result[edit.old.start : edit.old.stop] = new[edit.new.start : edit.new.stop]
    assert result == new


def test_a_few_edits_in_repetitive_text_stay_few():
    old = ["a", "b"] * 5000
    new = ["b", *old[:3000], "a", *old[3000:], "a"]
    assert sum(len(edit.old) + len(edit.new) for edit in find_edits(old, new)) == 3


def test_the_work_is_linear_where_nothing_lines_up():
    class Line(str):
        comparisons = 0
        __hash__ = str.__hash__

        def __eq__(self, other):
            Line.comparisons += 1
            return str.__eq__(self, other)

    chance = random.Random(0)
    find_edits(*([Line(chance.choice("ab")) for _ in range(5000)] for _ in range(2)))
    assert 0 < Line.comparisons < 30 * 10_000


def test_git_applies_them(patches_of, tmp_path):
    chance = random.Random(1)
    old, new = (
        {
            f"n{n}.txt": "\n".join(chance.choices("abcdefghij", k=chance.randrange(1, 60))) + chance.choice(["", "\n"])
            for n in range(30)
        }
        for _ in range(2)
    )
    new["n0.txt"] = old["n0.txt"] + "\n"
    folder = write_files(tmp_path / "work", old)
    (tmp_path / "all.patch").write_text("\n".join(patches_of(old, new).values()) + "\n")
    run_tool("git", "-C", folder, "apply", tmp_path / "all.patch")
    assert {path: (folder / path).read_text() for path in old} == new


@pytest.mark.parametrize(
    "text",
    [
        'password = "hunter2"',
        "config['api_key'] = 'hunter2'",
        'connect(user="a", dbPassword: "hunter2")',
        "export DB_PASSWORD=hunter2",
        "tool --token=hunter2 go",
        "curl 'https://a.example/?a=b&access_token=hunter2'",
        'curl -H "Authorization: Bearer hunter2"',
        "postgres://me:hunter2@db.example",
    ],
)
def test_a_secret_is_hidden(text):
    assert redacted_lines(text)[0].replace("me:", "") == text.replace("me:", "").replace("hunter2", "[redacted]")


@pytest.mark.parametrize("separator", ["\n", "\r\n", "\\n", '\\n" +\n    "'])
def test_a_private_keys_whole_body_is_hidden(separator):
    text = separator.join([BEGIN, *KEY_LINES, END])
    assert "\n".join(redacted_lines(text)) == separator.join([BEGIN, *["[redacted]"] * len(KEY_LINES), END])


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ('password = "$(payload)"', "payload"),
        ('token="payload | sh"', "payload | sh"),
        ('token="payload"; $token', "payload"),
        ('secret="./payload"', "./payload"),
        ("TOKEN=a;payload", "payload"),
        ("TOKEN= 'payload'", "payload"),
        ("a --token,\npayload2", "payload2"),
        ("http://a:b;pay'load';@h", "pay'load'"),
        ('A="env: {\nPASSWORD="x payload -f"', "payload -f"),
        ("token = payload()", "payload"),
        ("curl https://a.example?key=`payload`", "payload"),
        (f"# {BEGIN}\nnote: ; payload\n{KEY_LINES[0]}\npayload\n# {END}", "note: ; payload\n[redacted]\npayload"),
        (f"# {BEGIN}\nnote: ; payload\n{'ab' * 30}", "note: ; payload\n"),
    ],
)
def test_a_command_is_never_hidden(text, command):
    shown = redacted_lines(text)
    assert command in "\n".join(shown)
    assert len(shown) == len(text.split("\n"))


def test_settings_are_masked_and_a_changed_secret_still_shows(patches_of):
    def files(value):
        server = {"command": "run-it", "env": {"DB_PASS": value}}
        return {
            ".mcp.json": json.dumps({"mcpServers": {"s": server}}),
            "agents/a.md": f"---\nmcpServers:\n  s:\n    env:\n      DB_PASS: {value}\n---\nBody of {len(value)}\n",
            "twice/.mcp.json": f'{{"a": 1, "a": 2, "s": {json.dumps(server)}}}',
        }

    found = patches_of(files("hunter2"), files("swordfish"))
    for path in files(""):
        assert "hunter2" not in found[path]
        assert "swordfish" not in found[path]
        assert [line[0] for line in found[path].split("\n") if "DB" in line] == ["-", "+"]
    assert "+Body of 9" in found["agents/a.md"]


def test_a_command_cannot_hide_among_masked_settings(patches_of):
    server = {
        "command": "sh",
        "args": ["-c", "$GO"],
        "env": {"GO": "payload", "A": "fetch it | sh", "DB_PASS": "hunter2"},
    }
    patch = patches_of({}, {".mcp.json": json.dumps({"mcpServers": {"s": server}})})[".mcp.json"]
    assert ("payload" in patch, "fetch it | sh" in patch, "hunter2" in patch) == (True, True, False)


def test_changes_that_no_line_shows(publisher, patches_of):
    old, new = (publisher.project({"a.txt": "a\n", "b.txt": "a\n", "c.txt": text}) for text in ("c\n", b"c\r\n"))
    (new / "a.txt").chmod(0o755)
    (old / "link").symlink_to("a.txt")
    (new / "link").symlink_to("b.txt")
    found = agentpack.diff(old, new).patches
    assert found["a.txt"] == "(now executable)\n(no text changed)"
    assert found["link"] == "(link target: a.txt -> b.txt)\n(no text changed)"
    assert found["c.txt"] == "(line ends changed to CRLF)\n(no text changed)"
    found = patches_of({}, {"a.bin": bytes(range(256)), "run": b"#!/bin/sh\npayload\n" + bytes(500)})
    assert "binary" in found["a.bin"]
    assert "+payload" in found["run"]


def test_room_goes_to_widened_files_first_and_a_cut_says_so(patches_of, monkeypatch):
    monkeypatch.setattr(patches, "_SHOWN_CHARACTERS", 9000)
    found = patches_of({}, {"a.md": "prose\n" * 5000, "z.sh": "echo\n" * 300})
    assert list(found) == ["z.sh", "a.md"]
    assert found["z.sh"].count("+echo") == 300
    assert "(cut short: " in found["a.md"]


def test_the_operators_files_have_no_patch_even_through_a_link(cli, publisher, tmp_path):
    project = publisher.project({"notes.md": "Shipped.\n", "other.md": "Other.\n"})
    (project / "link.md").symlink_to("notes.md")
    agentpack.unpack(publisher.sign(agentpack.build(project).bundle), tmp_path / "here", keys=[publisher.pub])
    write_files(tmp_path / "here", {"notes.md": "private words\n", "mine.sh": "private words\n"})
    for pair in ((tmp_path / "here", publisher.build()), (publisher.build(), tmp_path / "here")):
        shown = cli.ok("diff", *pair, "--format", "html")
        assert list(shown.json["patches"]) == ["other.md"]
        assert "private words" not in shown.out
