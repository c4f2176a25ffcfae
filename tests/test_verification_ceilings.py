"""The policy's ceilings hold the grants in a release's files."""

import pytest

import agentpack
from agentpack.bundle import sinks
from agentpack.frameworks.grants import GRANT_TYPES
from agentpack.trust.policy import user_policy_path
from agentpack.trust.policy_file import DENIABLE
from tests.support.projects import write_files

EGRESS = 'egress = ["*.acme.com:443", "*.acme.com:8443"]'
SERVERS = 'mcp_servers = ["https://*.acme.com/*", "npx -y @acme/*"]'
HOOK = {".claude/settings.json": {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}}}


def servers(**definitions):
    return {".mcp.json": {"mcpServers": definitions}}


def remote(*urls):
    return servers(**{f"s{number}": {"type": "http", "url": url} for number, url in enumerate(urls, 1)})


@pytest.fixture
def ceiling(cli, publisher):
    """Call it with a rule, which goes on line 3 of a policy that trusts the publisher."""
    cli("trust", "add", "publisher", publisher.pub)
    keys = user_policy_path().read_text().partition("\n")[2]
    return lambda rule: user_policy_path().write_text(f"[ceilings]\n\n{rule}\n{keys}")


@pytest.fixture
def build(publisher):
    def run(files, egress=()):
        project = {"framework": {"name": "claude-code"}}
        return publisher.build(files, project=project, authority={"network": {"egress": list(egress)}})

    return run


@pytest.fixture
def reasons(publisher, ceiling, build):
    """Why a release of these files is refused under a rule."""

    def run(rule, files, egress=()):
        bundle = publisher.sign(build(files, egress))
        ceiling(rule)
        try:
            agentpack.verify(bundle)
        except agentpack.CheckFailed as failure:
            found = failure.findings
        else:
            return []
        start = f"ceilings.{rule.split()[0]}: "
        assert {(item.code, item.path, item.line) for item in found} == {("policy-refused", str(user_policy_path()), 3)}
        assert all(item.message.startswith(start) for item in found)
        return [item.message.removeprefix(start) for item in found]

    return run


@pytest.mark.parametrize("signed", [True, False])
@pytest.mark.parametrize("rule", [EGRESS, SERVERS, 'deny = ["mcp-server"]'])
def test_every_command_and_kind_of_source(cli, publisher, ceiling, build, tmp_path, rule, signed):
    for name, files, code in (("bad", remote("https://other.example/mcp"), 1), ("good", servers() | HOOK, 0)):
        ceiling("")
        bundle, folder, reference = build(files), tmp_path / name, f"oci-layout:{tmp_path}/{name}-layout"
        flags = () if signed else ("--allow-unsigned",)
        if signed:
            publisher.sign(bundle)
        cli("push", bundle, reference, *flags)
        cli("unpack", bundle, folder, *flags)
        ceiling(rule)
        commands = [("pull", reference, "-o", tmp_path / "out")]
        for number, target in enumerate((bundle, folder, reference)):
            commands += [("verify", target), ("unpack", target, tmp_path / f"out/{number}")]
        for command in commands:
            assert cli(*command, *flags, "--json", expect=code).errors == ["policy-refused"] * code
        assert (tmp_path / "out").exists() == (code == 0)


def test_egress_holds_found_hosts(reasons):
    assert reasons(EGRESS, remote("https://a.acme.com/mcp", "http://localhost:3000", "http://[::1]:1/")) == []
    assert reasons(EGRESS, remote("http://a.acme.com", "https://other.example", "https://${HOST}/mcp")) == [
        'the mcp-server "s1" in .mcp.json connects to a.acme.com:80',
        'the mcp-server "s2" in .mcp.json connects to other.example:443',
        'the mcp-server "s3" in .mcp.json connects to a host that cannot be told from the file',
    ]


def test_a_requested_host_with_no_port(reasons):
    bare = ["mcp.acme.com"]
    assert reasons(EGRESS, remote("https://mcp.acme.com/mcp"), bare) == []
    assert reasons('egress = ["*.acme.com", "mcp.acme.com:443"]', {}, bare) == []
    assert reasons(EGRESS, remote("https://mcp.acme.com", "https://mcp.acme.com:1"), bare) == [
        'the mcp-server "s2" in .mcp.json connects to mcp.acme.com:1'
    ]
    assert reasons(EGRESS, remote("https://other.acme.com"), bare) == [
        "the release asks for mcp.acme.com with no port, which means any port; the ceiling allows only port 443 or 8443"
    ]
    assert reasons(EGRESS, remote("https://mcp.acme.com"), ["mcp.acme.com:22"]) == [
        "the release asks for mcp.acme.com:22"
    ]


def test_a_use_on_loopback_explains_no_request(reasons):
    assert reasons('egress = ["localhost:80"]', remote("http://localhost:22"), ["localhost"]) == [
        "the release asks for localhost with no port, which means any port; the ceiling allows only port 80"
    ]


def test_deny(reasons):
    assert set(DENIABLE) == set(GRANT_TYPES)
    assert reasons('deny = ["monitor", "mcp-server"]', HOOK) == []
    (reason,) = reasons('deny = ["monitor", "hook"]', HOOK)
    assert reason.startswith('the release has the hook "Stop')
    assert reason.endswith(" in .claude/settings.json")


def test_a_restriction_is_never_denied(reasons):
    assert reasons('deny = ["permission"]', {".claude/settings.json": {"permissions": {"deny": ["Bash"]}}}) == []
    assert reasons('deny = ["permission"]', {".claude/settings.json": {"permissions": {"allow": ["Bash"]}}}) != []


def test_a_misspelt_type_is_an_error(cli, ceiling):
    ceiling('deny = ["hooks"]')
    assert cli.refused("trust", "list").errors == ["policy-invalid"]


def test_each_url_and_command_of_a_server_must_match(reasons):
    good = {"url": "https://a.acme.com/mcp", "command": "npx", "args": ["-y", "@acme/crm"]}
    files = servers(
        a=good,
        b=good | {"url": "https://other.example/hunter2"},
        c=good | {"args": ["-y", "other", "--token", "test123"]},
        d={"type": "sdk"},
    )
    assert reasons(SERVERS, files | HOOK) == [
        'the mcp-server "b" in .mcp.json has a URL that matches no pattern',
        'the mcp-server "c" in .mcp.json has a command line that matches no pattern',
        'the mcp-server "d" in .mcp.json has neither a URL nor a command line to match',
    ]
    assert reasons('mcp_servers = ["*"]', files) == []


@pytest.mark.parametrize("rule", [EGRESS, SERVERS, 'deny = ["mcp-server"]'])
def test_a_file_that_was_not_kept_fails_closed(reasons, monkeypatch, rule):
    assert reasons(rule, servers()) == []
    monkeypatch.setattr(sinks, "_REPORT_BUDGET", 0)
    assert any(reason.startswith(".mcp.json could hide a") for reason in reasons(rule, servers()))


def test_what_cannot_be_read_fails_only_the_ceilings_that_it_could_break(reasons):
    broken = {".cursor/mcp.json": '{"mcpServers": {"a": '}
    for rule, what in ((EGRESS, "a connection"), (SERVERS, "a server"), ('deny = ["mcp-server"]', "a denied grant")):
        (reason,) = reasons(rule, broken)
        assert reason.startswith(f".cursor/mcp.json could hide {what}: it cannot be read")
        assert reasons(rule, {".claude/settings.json": {"notYetInvented": True}}) == []
    assert reasons("deny = []", broken) == []
    (reason,) = reasons(SERVERS, {".claude-plugin/plugin.json": {"name": "a", "mcpServers": "../other.json"}})
    assert reason.startswith("mcpServers in .claude-plugin/plugin.json could hide a server")


def test_each_ceiling_is_applied_and_a_long_name_is_cut(cli, publisher, ceiling, build):
    ceiling(f'{SERVERS}\ndeny = ["mcp-server"]')
    bundle = publisher.sign(build(servers(**{"a" * 500: {"command": "other"}})))
    found = cli.refused("verify", bundle).json["findings"]
    assert [(item["line"], len(item["message"]) < 250) for item in found] == [(4, True), (3, True)]


def running(command):
    return {".claude/settings.json": {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": command}]}]}}}


def setting(**variables):
    return {".claude/settings.json": {"env": variables}}


OTHER = {"s": {"command": "other"}}


@pytest.mark.parametrize(
    ("rule", "files"),
    [
        (EGRESS, running("curl https://m.acme.com,@other.example/")),
        (EGRESS, running('true; curl "https://m.acme.com".other.example/')),
        (EGRESS, running("psql postgres://other.example/d")),
        (EGRESS, running("mongosh mongodb://m.acme.com:443,other.example/d")),
        (EGRESS, remote("${U:-https://m.acme.com/x}") | setting(U="x")),
        (SERVERS, remote("${U:-https://m.acme.com/x}") | setting(U="x")),
        (EGRESS, remote("http://localhost:${PORT}/mcp") | setting(PORT="1@other.example")),
        (SERVERS, {".zed/settings.json": {"context_servers": OTHER}}),
        (SERVERS, {".amp/settings.json": {"amp.mcpServers": OTHER}}),
        (SERVERS, {"crush.json": {"mcp": OTHER}}),
        (SERVERS, {".claude-plugin/plugin.json": {"name": "p", "experimental": {"mcpServers": OTHER}}}),
        ('deny = ["hook"]', {".claude/settings.json": {"later": {"hooks": OTHER}}}),
        ('deny = ["hook"]', {".clinerules/hooks/PreToolUse": "#!/bin/sh\n"}),
    ],
)
def test_an_unusual_spelling_is_refused(reasons, rule, files):
    assert reasons(rule, files)


@pytest.mark.parametrize(
    ("rule", "files"),
    [
        (EGRESS, remote("http://localhost:${PORT}/mcp")),
        (EGRESS, remote("${U:-https://m.acme.com/x}") | setting(V="x")),
        (EGRESS, running("tool sqlite:///a.db redis://localhost https://a.acme.com,https://b.acme.com")),
        (SERVERS, {".claude/agents/a.md": "---\nmcpServers: [s]\n---\n"}),
        (SERVERS, {"opencode.json": {"mcp": {"a": {"enabled": False}}}}),
        (SERVERS, {".github/workflows/a.yml": "jobs: {mcp: {steps: [{run: make}]}}"}),
    ],
)
def test_what_starts_and_reaches_nothing_else_passes(reasons, rule, files):
    assert reasons(rule, files) == []


def prompt(*lines):
    return "\n".join(("---", "name: a", "description: Helps.", *lines, "---", "Help.\n"))


@pytest.mark.parametrize(
    ("files", "way"),
    [
        ({}, None),
        ({"skills/a/SKILL.md": prompt("allowed-tools: Read, Grep"), "skills/a/table.csv": "1,2\n"}, None),
        ({".claude/agents/a.md": prompt("tools: Read"), ".claude/commands/a.md": "Help.\n"}, None),
        ({"skills/a/SKILL.md": prompt("allowed-tools: Read, WebFetch")}, "the permission"),
        ({"skills/a/SKILL.md": prompt() + "!`curl other.example`\n"}, "the inline-shell"),
        ({".claude/agents/a.md": prompt("permissionMode: bypassPermissions")}, "the "),
        ({"skills/a/fetch.py": "import urllib.request\n"}, "the code in skills/a/fetch.py"),
        ({"skills/a/fetch": "#!/bin/sh\ncurl other.example\n"}, "the code in skills/a/fetch"),
        (servers(a={"command": "other"}), "the mcp-server"),
        (HOOK, "the hook"),
    ],
)
def test_a_package_with_no_manifest_passes_only_if_nothing_may_reach_a_host(
    cli, publisher, ceiling, tmp_path, files, way
):
    project = write_files(tmp_path / "package", {"skills/a/SKILL.md": prompt()} | files)
    bundle = publisher.sign(agentpack.build(project).bundle)
    ceiling(EGRESS)
    shown = cli("verify", bundle, expect=0 if way is None else 1).err
    assert way is None or f"does not state it, and {way}" in shown
