"""`inspect` and `diff` for people, and the SBOM. A release's text is inert everywhere."""

import json
import os
import re
from html.parser import HTMLParser

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from markdown_it import MarkdownIt

from tests.support.forgery import Forgery
from tests.support.mutations import FULL_MANIFEST
from tests.support.projects import APP_ID
from tests.support.tools import run_tool

MARKUP = '<script>document.title="ran"</script><img src=x> ``` | [a](https://a.example) **b** @team \\'
UNSEEN = "\x1b[2J\x9b\u202e\u200b\U000e0041\ufe01\nVERIFIED"
OWN_TAGS = {
    *("html", "head", "body", "meta", "title", "style", "main", "div", "b", "strong", "p", "h1", "h2", "ul", "li"),
    *("table", "thead", "tbody", "tr", "th", "td", "pre", "span", "code"),
    *("details", "summary", "nav", "a", "ins", "del"),
}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.links, self.anchors = set(), set()
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)
        self.links.update(value for name, value in attributes if name == "href")
        self.anchors.update(f"#{value}" for name, value in attributes if name == "id")

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def reports(cli, publisher):
    """`inspect` and `diff` of an untrusted release with hostile text in every place that a report shows."""
    text = MARKUP + UNSEEN
    bundle = publisher.build(
        {".mcp.json": {text: {"command": text}}, "skills/<b>`x/SKILL.md": "---\n---\n"},
        application={"id": APP_ID, "name": text, "version": "1.0.0", "description": text},
        authority={"approvals": [{"action": text, "rule": "silent"}]},
    )
    hostile = Forgery(bundle).file("AGENTS.md", f"````\n{text}\n".encode()).write(publisher.private)
    plain = publisher.release()
    return lambda form: [cli(*verb, "--format", form).out for verb in (("inspect", hostile), ("diff", plain, hostile))]


def test_terminal_text(reports):
    for text in reports("text"):
        assert text.replace("\n", "").isprintable()
        assert not re.search(r"(?m)^VERIFIED|[\ufe01]", text)
        assert r"\x1b[2J\x9b\u202e\u200b\U000e0041\ufe01" in text


def test_markdown(reports):
    for text in reports("markdown"):
        page = Page(MarkdownIt("commonmark").enable("table").render(text))
        assert {"table", "h2"} <= page.tags <= OWN_TAGS - {"a"}
        assert MARKUP in page.text


def test_html_in_a_browser(reports, tmp_path):
    for text in reports("html"):
        (tmp_path / "report.html").write_text(text, "utf-8")
        quiet = (
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
        )
        flags = (
            "--headless",
            *quiet,
            f"--user-data-dir={tmp_path}/profile",
            *(["--no-sandbox"] if os.geteuid() == 0 else []),
        )
        dom = run_tool("chromium", *flags, "--dump-dom", (tmp_path / "report.html").as_uri()).stdout
        page = Page(dom)
        assert "table" in page.tags
        assert page.tags <= OWN_TAGS
        assert "src" not in page.attributes
        assert page.links <= page.anchors
        assert MARKUP in page.text
        assert not re.search(r"url\(|@import|<title>ran", dom)
        assert dom.index("NOT VERIFIED") < dom.index("<nav>") < dom.index("<h2>")


def test_inspect_says_plainly_whether_it_was_verified(cli, publisher, stranger):
    bundle = publisher.release(authority={"network": {"egress": []}})
    shown = cli("inspect", bundle, "--key", publisher.pub).out
    assert shown.startswith(f"VERIFIED\n  signed by {publisher.pub}")
    assert all(
        re.search(row, shown)
        for row in ("egress +no network", "not stated +identity, connections, secrets", "not stated .*interaction")
    )
    for flags in ((), ("--key", stranger.pub)):
        assert cli("inspect", bundle, *flags).out.startswith("NOT VERIFIED\n")
        assert cli.ok("inspect", bundle, *flags).json["verified"] is False


def test_a_report_hides_secrets_but_never_a_command(cli, publisher):
    command = "curl https://ci:hunter2@a.example https://;id;@b.example"
    settings = {"env": {"DB_PASS": "hunter2"}, "hooks": {"Stop": [{"hooks": [{"command": command}]}]}}
    new = publisher.project(
        {".claude/settings.json": settings, ".mcp.json": {"s": {"url": "https://c.example?key=hunter2"}}}
    )
    for shown in (cli("inspect", new).out, cli("diff", publisher.build(), new).out):
        assert "hunter2" not in shown
        assert "https://[redacted]@a.example https://;id;@b.example" in shown


def test_the_sbom_is_valid_cyclonedx(cli, publisher):
    files = {
        "agentapp.json": FULL_MANIFEST,
        "agents/a.md": "---\nmodel: opus\n---\n",
        "knowledge/a": "",
        ".mcp.json": {"s": {"command": "s"}},
    }
    bundle = publisher.release(files)
    text = cli("inspect", bundle, "--format", "cyclonedx").out
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    parts = {part["name"]: part for part in json.loads(text)["components"]}
    assert (parts["opus"]["type"], parts["crm"]["hashes"][0]["content"]) == ("machine-learning-model", "a" * 64)
    digests = {f"sha256:{part['hashes'][0]['content']}" for part in parts.values() if "hashes" in part}
    assert {item["digest"] for item in cli.ok("inspect", bundle).json["record"]["components"]} <= digests
