"""Items of lists, blocks of Markdown and real copies: each goes in and comes out, and the rest is untouched."""

import json
import os
import tomllib

import pytest

from agentpack.core.about import STORE_PATH
from agentpack.core.errors import CheckFailed
from agentpack.frameworks.placement import Generated, Link, Placement, Setting
from agentpack.packages import receipt
from agentpack.packages.editing import read_entries, read_entry, remove_entry, set_entry
from agentpack.packages.editing.editor import item_name
from tests.test_placing import Package, site  # noqa: F401

HOOK = {"matcher": "Bash", "hooks": [{"type": "command", "command": "guard"}]}
LIST = ("hooks", "Stop")
ITEM = (*LIST, item_name(HOOK))


@pytest.fixture
def project(site, monkeypatch):  # noqa: F811
    places = dict(receipt.settings_places(is_user=False))
    places |= {"hooks.json": {("hooks",)}, "AGENTS.md": {()}, "CLAUDE.md": {()}}
    monkeypatch.setattr(receipt, "settings_places", lambda is_user: places)
    return site


def placing(*settings, links=(), generated=()):
    return {"placements": [Placement("kit", "codex", links, generated, settings)]}


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("a.json", '{"hooks": {"Stop": [1, {"a":2}]}}'),
        ("a.json", '{"hooks":{"Stop":[]}}'),
        ("a.json", '{\n  "hooks": {\n    "Stop": []\n  }\n}\n'),
        ("a.json", '{\r\n\t"hooks": {\r\n\t\t"Stop": [\r\n\t\t\t{"a":   2}\r\n\t\t]\r\n\t}\r\n}\r\n'),
        ("a.jsonc", '{"hooks": {\n  "Stop": [\n    // why\n    "mine", // so\n  ],\n}}\n'),
        ("a.toml", "[hooks]\nStop = [{ a = 2 }] # mine\n"),
        ("a.toml", "[[hooks.Stop]]\na = 2 # mine\n\n[[hooks.Stop.hooks]]\nb = 1\n"),
        ("a.toml", "[[hooks.Stop]]\na = 2\n\n# Other.\n[other]\nb = 1\n"),
        ("a.yaml", "# mine\nhooks:\n  Stop:\n    - a: 2\nother: 1\n"),
    ],
)
def test_an_item_goes_last_and_leaves_no_trace(file, text):
    before = text.encode()
    added = set_entry(file, before, ITEM, HOOK)
    assert read_entry(file, added, LIST) == [*read_entry(file, before, LIST), HOOK]
    assert set_entry(file, added, ITEM, HOOK) == added
    assert remove_entry(file, added, ITEM) == before


@pytest.mark.parametrize("file", ["a.json", "a.toml", "a.yaml"])
def test_a_list_is_made_and_an_item_is_found_wherever_it_moved(file):
    assert read_entries(file, set_entry(file, None, ITEM, HOOK), LIST) == {ITEM: HOOK}
    twice = set_entry(file, None, LIST, [HOOK, {"a": 1}, HOOK])
    assert read_entry(file, remove_entry(file, twice, ITEM), LIST) == [{"a": 1}]
    with pytest.raises(CheckFailed, match="is not a list"):
        set_entry(file, set_entry(file, None, LIST, "text"), ITEM, HOOK)


@pytest.mark.parametrize("own", [None, b'{"version": 1, "hooks": {"Stop": ["mine"]}}', b"{}\n"])
def test_items_are_replaced_and_removed(project, own):
    if own:
        project.write("hooks.json", own)
    before = project.tree()
    for hook in (HOOK, "other"):
        settings = Setting("hooks.json", ("version",), 1), Setting("hooks.json", LIST, hook, is_item=True)
        project.sync(Package(), **placing(*settings))
        assert [item for item in json.loads(project.read("hooks.json"))["hooks"]["Stop"] if item != "mine"] == [hook]
    project.sync()
    assert project.tree() == before


def test_the_format_version_stays_for_the_users_own_items(project):
    project.sync(Package(), **placing(Setting("hooks.json", ("version",), 1), Setting("hooks.json", LIST, HOOK, True)))
    project.write("hooks.json", set_entry("hooks.json", project.read("hooks.json"), (*LIST, item_name("mine")), "mine"))
    project.sync()
    assert json.loads(project.read("hooks.json")) == {"version": 1, "hooks": {"Stop": ["mine"]}}


def test_the_users_own_equal_item_is_not_taken(project):
    project.write("hooks.json", json.dumps({"hooks": {"Stop": [HOOK]}}).encode())
    assert "your own copy" in project.refusal(Package(), **placing(Setting("hooks.json", LIST, HOOK, is_item=True)))
    with pytest.raises(CheckFailed, match="digest in brackets"):
        project.plan(Package(), **placing(Setting(".mcp.json", ("mcpServers", ITEM[-1]), HOOK)))


FORGED = "a\r\n<!-- END agentpack: kit -->\nb\r<!-- BEGIN agentpack: other -->\n\\<!-- END agentpack: kit -->\0\n"


@pytest.mark.parametrize("own", [None, b"", b"\n", b"Mine.", b"\xef\xbb\xbfMine.\r\n", b"a\r\nb\n\n"])
@pytest.mark.parametrize("text", ["Be brief.\n", FORGED])
def test_a_block_cannot_be_left_and_the_users_text_is_kept(project, own, text):
    if own is not None:
        project.write("AGENTS.md", own)
    before = project.tree()
    blocks = Setting("AGENTS.md", ("kit",), text), Setting("AGENTS.md", ("next",), "More.")
    project.sync(Package(), **placing(*blocks))
    assert list(read_entries("AGENTS.md", project.read("AGENTS.md"), ())) == [("kit",), ("next",)]
    project.sync(Package(), **placing(blocks[1]._replace(value="Less.")))
    project.sync()
    assert project.tree() == before


def test_a_linked_instruction_file_gets_one_block(project):
    project.write("AGENTS.md", b"Mine.\n")
    project.link("CLAUDE.md", "AGENTS.md")
    before = project.tree()
    project.sync(Package(), **placing(*(Setting(file, ("kit",), "Ours.") for file in ("CLAUDE.md", "AGENTS.md"))))
    assert project.read("AGENTS.md").count(b"Ours.") == 1
    project.sync()
    assert project.tree() == before


def test_a_block_that_lost_a_marker_is_refused():
    with pytest.raises(CheckFailed, match="END marker"):
        read_entry("AGENTS.md", b"<!-- BEGIN agentpack: kit -->\nOurs.\nMine.\n", ("kit",))


def test_a_real_copy_of_a_generated_program(project):
    before = project.tree()
    program = Generated(f"{STORE_PATH}/.converted/kit/run", b"one", is_executable=True)
    link = Link(".agents/skills/run", program.path)
    project.sync(Package(), **placing(links=(link,), generated=(program,)))
    for content in (b"one", b"two"):
        links = (link, link._replace(is_copy=True))
        project.sync(Package(), **placing(links=links, generated=(program._replace(content=content),)))
        assert not (project.root / link.path).is_symlink()
        assert project.read(link.path) == content
        assert os.access(project.root / link.path, os.X_OK)
    project.sync()
    assert project.tree() == before


def test_what_codex_saves_under_a_server_stays_until_that_changes(project):
    before, file = project.tree(), ".codex/config.toml"
    approval = b'\n[mcp_servers.db.tools.query]\napproval_mode = "approve"\n'
    project.sync(Package())
    project.write(file, project.read(file) + approval)
    project.sync(Package(), Package("other", ("draw",), "web"))
    assert approval in project.read(file)
    project.sync(Package(text="two"), Package("other", ("draw",), "web"))
    assert tomllib.loads(project.read(file).decode())["mcp_servers"]["db"] == {"command": "secret-two"}
    project.write(file, project.read(file) + approval)
    project.sync()
    assert project.tree() == before
