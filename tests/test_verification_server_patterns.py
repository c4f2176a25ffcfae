"""The patterns of the `mcp_servers` ceiling."""

import shlex

import pytest

from agentpack.core.errors import CheckFailed
from agentpack.trust.policy_file import parse_layer
from agentpack.trust.server_patterns import ServerPatterns
from agentpack.trust.url_patterns import parse_url

URLS = {
    "https://*.acme.com/*": (
        "https://mcp.acme.com HTTPS://A.b.ACME.com:443/a/b%20c https://a.acme.com/mcp?key=${KEY}&up=../x",
        r"""http://a.acme.com:443/ https://acme.com/ https://evilacme.com/ https://a.acme.com.evil.example/
        https://evil.example/.acme.com/ https://evil.example?.acme.com/ https://evil.example#.acme.com/
        https://a.acme.com@evil.example/ https://evil.example\.acme.com/ https://me@a.acme.com/ https://a.acme.com:8443/
        https://${HOST}.acme.com/ https://*.acme.com/ https://a.acme.com:*/ https://a.acme.com/${PATH} https://.acme.com/
        https://\u212a.acme.com/ ftp://a.acme.com/ a.acme.com""".replace(r"\u212a", "\u212a"),
    ),
    "https://acme.com/team/*": (
        "https://acme.com/team/a/b https://acme.com/team/.well-known/a..b",
        r"""https://acme.com/team https://acme.com/Team/a https://acme.com/team/../b https://acme.com/team/..
        https://acme.com/team/./a https://acme.com/team/%2E%2e/b https://acme.com/team/a%2Fb https://acme.com/team/..\b
        https://acme.com/team/..;/b https://acme.com/team/%252e https://acme.com/team/a%5cb https://acme.com/team/a%0a
        https://acme.com/team/..%3b/b https://a.acme.com/team/a https://acme.com/other?/team/""",
    ),
    "https://acme.com": ("https://acme.com/", "https://acme.com/a https://acme.com/?a"),
    "https://acme.com/*?read_only=true": (
        "https://acme.com/a?read_only=true",
        "https://acme.com/a https://acme.com/?x",
    ),
    "https://acme.com*": ("https://acme.com", "https://acme.com/a https://acme.com:1 https://acme.com.evil.example"),
    "https://mcp-*.acme.com": ("https://mcp-eu.acme.com", "https://mcp-a.b.acme.com https://a.mcp-eu.acme.com"),
    "wss://*/mcp": ("wss://a:443/mcp wss://a.b.example/mcp", "wss://a/b/mcp ws://a:443/mcp"),
    "http://localhost:*/*": ("http://localhost:3000/a http://localhost", "http://localhost:1@evil.example/"),
    "http://[::1]:80": ("http://[::1]", "http://1 http://[::2]"),
    "ws://acme.com:80": ("ws://acme.com", "ws://acme.com:81"),
    "npx *": ("", "https://acme.com"),
}
COMMANDS = {
    "npx -y @acme/*": (
        [
            *("npx -y @acme/crm", "npx -y @acme/crm@latest", "npx -y @acme/crm@^1.2.0-rc.1"),
            *("npx -y @acme/crm --port=3000 -v ./data /srv/a --tools a,b @acme/extra@1", f"npx -y @acme/{'a' * 250}"),
        ],
        [
            *("npx", "npx -y", "npx @acme/crm", "./npx -y @acme/crm", "npx -y @acmex/crm", "npx -y -p evil @acme/crm"),
            *(f"npx -y @acme/x@{spec}" for spec in ("npm:evil", "user/repo", "github:a/b", ".", "a.TGZ", "file:a", "")),
            *(
                "npx -y @acme/../evil",
                "npx -y @acme/x/y",
                "npx -y '@acme/x y'",
                "npx -y '@acme/x\n'",
                "npx -y @acme/x;id",
            ),
            *(f"npx -y @acme/x {word}" for word in ("&& id", "$(id)", "`id`", "${A}", "| sh", "> a", "./../a", "a/b")),
            *("npx -y @acme/x --registry=https://evil.example", f"npx -y @acme/{'a' * 251}", "'npx -y' @acme/x"),
        ],
    ),
    "uvx acme-*": (["uvx acme-crm==1.2"], ["uvx acme-crm@git+https://evil.example", "uvx acme-crm.whl"]),
    "npx @acme/crm@*": (["npx @acme/crm@1.2.0"], ["npx @acme/crm@.hidden", "npx @acme/crm@npm:evil"]),
    "node server.js": (["node server.js"], ["node server.js a", "node serverxjs"]),
    "node server.js *": (["node server.js", "node server.js --stdio a"], ["node", "node a.js", "node server.js ;"]),
    "npx * --stdio": (["npx a --stdio"], ["npx -c --stdio", "npx . --stdio", "npx a/b --stdio", "npx a --stdio b"]),
    "node a.* -*": (["node a.js -v"], ["node abjs -v"]),
    "node '${ROOT}/my server/../a.js'": (["node '${ROOT}/my server/../a.js'"], ["node a.js"]),
    "proxy https://acme.com/mcp": (["proxy https://acme.com/mcp"], ["proxy https://acme.com/other"]),
    "https://acme.com/*": ([], ["https://acme.com/a"]),
}


@pytest.mark.parametrize("pattern", URLS)
def test_urls(pattern):
    allowed, refused = map(str.split, URLS[pattern])
    patterns = ServerPatterns(["https://other.example", pattern])
    assert list(filter(patterns.allows_url, allowed + refused)) == allowed


@pytest.mark.parametrize("pattern", COMMANDS)
def test_command_lines(pattern):
    allowed, refused = COMMANDS[pattern]
    patterns = ServerPatterns(["other", pattern])
    assert [line for line in allowed + refused if patterns.allows_command(shlex.split(line))] == allowed


def test_a_url_has_one_spelling():
    assert parse_url("HTTPS://Acme.com") == ("https", "acme.com", "443", "/", "")


def test_only_a_lone_star_allows_anything():
    assert [ServerPatterns(items).allows_anything for items in (["a", "*"], ["* *"], [])] == [True, False, False]


@pytest.mark.parametrize(
    ("pattern", "reason"),
    [
        (" ", "empty"),
        ("npx 'hunter2", "quote"),
        ("https://me:hunter2@acme.com", "no user"),
        ("*://acme.com", "http, https"),
        ("https://acme.com/a/../*", "dot segment"),
    ],
)
def test_a_pattern_that_could_never_match_is_an_error(pattern, reason):
    with pytest.raises(CheckFailed) as failure:
        parse_layer("trust.toml", f'[ceilings]\n\nmcp_servers = ["a", "{pattern}"]'.encode())
    (found,) = failure.value.findings
    assert (found.code, found.line) == ("policy-invalid", 3)
    assert "pattern 2" in found.message
    assert reason in found.message
    assert "hunter2" not in found.message
    assert "npx -y" in found.hint
