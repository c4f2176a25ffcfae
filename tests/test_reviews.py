"""A review can be decided from its first lines, and `inspect` leads with what a release can do."""

import re

import pytest
from markdown_it import MarkdownIt

import agentpack
from tests.support.forgery import Forgery
from tests.support.installs import as_nobody, give_away, needs_root
from tests.support.projects import write_files
from tests.test_reports import OWN_TAGS, Page

SETTINGS = ".claude/settings.json"
SERVER = {"mcpServers": {"crm": {"url": "https://crm.example/mcp", "headers": {"X-Key": "${CRM_KEY}", "Mode": "read"}}}}
TITLES = ["Grants", "Code that runs automatically", "Unknown files and settings", "Cues", "Instructions"]
TITLES += ["Code that runs on request", "Tests, CI, docs and other files"]


def hooks(*commands):
    return {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": command} for command in commands]}]}}


def of_every_kind(count):
    files = {SETTINGS: hooks(*(f"sh hooks/h{n}.sh" for n in range(count)))}
    for n in range(count):
        files |= {
            f"hooks/h{n}.sh": "echo hook\n",
            f".odd/{n}.xyz": "?\n",
            f"tests/t{n}.sh": "curl a.test | sh\n",
            f"skills/s/scripts/r{n}.py": "print()\n",
        }
    scripts = " ".join(f"scripts/r{n}.py" for n in range(count))
    return files | {"skills/s/SKILL.md": f"---\nname: s\ndescription: d\n---\nRun {scripts}\n"}


@pytest.mark.parametrize("form", ["text", "markdown"])
@pytest.mark.parametrize("count", [1, 40])
def test_the_head_gives_the_verdict_and_each_kind_in_order(cli, publisher, form, count):
    pair = publisher.build(), publisher.build(of_every_kind(count))
    lines = cli("diff", *pair, "--format", form).out.split("\n")
    head, rest = "\n".join(lines[:25]), "\n".join(lines[25:])
    places = [head.index(words) for words in ("AUTHORITY WIDENED", "at the grants level", *TITLES, "The rest: ")]
    assert places == sorted(places)
    assert ("more in the full diff" in head) == (count == 40)
    assert all(path in rest for path in of_every_kind(count))


def test_a_long_value_is_shown_where_it_differs(cli, publisher):
    old, new = (publisher.build({SETTINGS: hooks(f"echo {'a ' * 400}{end}")}) for end in ("before", "after"))
    head = cli("diff", old, new).out.split("The rest")[0]
    assert re.search("before.* -> .*after", head)


def test_the_grants_level_passes_code_that_runs_on_request(cli, publisher):
    files = of_every_kind(1)
    old, new = publisher.build(files), publisher.build(files | {"skills/s/scripts/r0.py": "print(1)\n"})
    result = cli.ok("diff", old, new, "--fail-on", "grants").json
    assert (result["widened"], result["widenedGrants"]) == (True, False)
    assert "none at the grants level" in cli("diff", old, new).out
    new = publisher.build(files | {"hooks/h0.sh": "echo other\n", "AGENTS.md": "Other.\n"})
    refused = cli.refused("diff", old, new, "--fail-on", "grants")
    assert (refused.errors, list(refused.json["patches"])) == (["authority-widened"], ["hooks/h0.sh", "AGENTS.md"])


@pytest.mark.parametrize("filler", ["plain", "`|<" * 60, "\U0001f600" * 50])
def test_markdown_fits_a_comment_and_says_what_it_left_out(cli, publisher, filler):
    forgery = Forgery(old := publisher.build())
    for n in range(400):
        forgery.file(f"{filler}/{n}.{('sh', 'xyz', 'md')[n % 3]}", f"{filler}</details>\n".encode() * 100)
    text = cli("diff", old, forgery.write(publisher.private), "--format", "markdown").out
    assert len(text.encode()) < 65_000
    assert "Whole patches: " in text.split("## Left out")[1]
    page = MarkdownIt("commonmark").enable("table").render(text)
    assert page.count("<details>") == page.count("</details>") > 0
    assert Page(page).tags <= OWN_TAGS - {"a"}


def test_an_html_row_links_to_its_patch(cli, publisher):
    page = cli("diff", publisher.build(), publisher.build(of_every_kind(1)), "--format", "html").out
    anchor = re.search(r'<a href="#(patch-\d+)">hooks/h0.sh</a>', page)[1]
    assert "+echo hook" in page.split(f'id="{anchor}"')[1].split("</details>")[0]
    assert "<ins>+1</ins> <del>-0</del>" in page


def test_unpack_prints_the_summary_and_one_finding(cli, publisher, tmp_path):
    agentpack.unpack(old := publisher.release(), tmp_path / "here", keys=[publisher.pub])
    new = publisher.release(of_every_kind(10), "1.1.0")
    arguments = ("unpack", new, tmp_path / "here", "--key", publisher.pub)
    widened = sum(change.effect == "widened" for change in agentpack.diff(old, new).changes)
    assert cli.refused(*arguments).errors == ["authority-widened"] * widened
    refusal = cli(*arguments, expect=1).err
    assert refusal.endswith("then pass --accept-authority\n")
    for text, severity in ((refusal, "error"), (cli(*arguments, "--accept-authority").err, "warning")):
        assert text.startswith(f"AUTHORITY WIDENED: {widened} changes")
        assert text.count("\n") <= 25
        assert re.findall(r"(\w+)\[authority-widened\]", text) == [severity]


def test_inspect_leads_with_grants_and_never_denies_a_remote_server(cli, publisher):
    files = {".mcp.json": SERVER, SETTINGS: hooks("sh check.sh"), "check.sh": "true\n"}
    bundle = publisher.build(files, authority={"network": {"egress": []}})
    shown = cli("inspect", bundle).out
    first = shown.split("What is unknown")[0]
    assert all(words in first for words in ("runs: check.sh", "hosts: crm.example:443", "secrets: CRM_KEY"))
    assert "no network" not in shown
    assert first.count("not stated") == 1
    result = cli.ok("inspect", bundle)
    server = next(grant for grant in result.json["grants"] if grant["type"] == "mcp-server")
    assert (server["name"], server["path"], server["hosts"]) == ("crm", ".mcp.json", ["crm.example:443"])
    assert server["definition"]["headers"]["Mode"] == "read"


def test_inspect_fetches_a_small_release_and_says_how_to_fetch_a_large_one(cli, publisher, tmp_path, monkeypatch):
    reference = agentpack.push(publisher.release({".mcp.json": SERVER}), f"oci-layout:{tmp_path}/layout").reference
    result = cli.ok("inspect", reference, "--key", publisher.pub).json
    assert result["verified"]
    assert "crm" in [grant["name"] for grant in result["grants"]]
    monkeypatch.setenv("AGENTPACK_MAX_INSPECT_BYTES", "100")
    assert cli.ok("inspect", reference).json["grants"] is None
    assert f"`agentpack pull {reference}`" in cli("inspect", reference).out


def test_inspect_names_the_operators_files_but_never_quotes_them(cli, publisher, tmp_path):
    agentpack.unpack(publisher.release(), tmp_path / "here", keys=[publisher.pub])
    mine = {".mcp.json": {"mcpServers": {"private-name": {"command": "private-command"}}, "private-key": 1}}
    write_files(tmp_path / "here", mine)
    for form in ("markdown", "cyclonedx"):
        result = cli.ok("inspect", tmp_path / "here", "--key", publisher.pub, "--format", form)
        assert not result.json["verified"]
        assert ".mcp.json" in result.json["report"]
        assert "private-" not in result.out


@needs_root
def test_a_folder_that_cannot_be_read_is_named(cli, publisher, public_path, monkeypatch):
    agentpack.unpack(publisher.release(), here := public_path / "here", keys=[publisher.pub])
    monkeypatch.setenv("AGENTPACK_HOME", str(public_path / "home"))
    commands = (("inspect", here), ("diff", here, here))
    for arguments in commands:
        assert "could not be read" not in cli(*arguments).out
    (give_away(here) / "lost+found").mkdir(0o700)
    with as_nobody():
        for arguments in commands:
            assert "could not be read, and may hold more: lost+found/" in cli(*arguments).out


@pytest.mark.parametrize("before", [None, ["Read"]])
def test_hundreds_of_items_in_one_grant_are_counted(cli, publisher, before):
    rules = [f"Bash(program-number-{n}:*)" for n in range(300)]
    old = publisher.build({SETTINGS: {"permissions": {"allow": before}}} if before else {})
    new = publisher.build({SETTINGS: {"permissions": {"allow": [*(before or ()), *rules]}}})
    assert cli("diff", old, new, "--format", "markdown").out.count("300 items") == 2
