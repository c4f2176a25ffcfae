"""Reports hide secrets and show commands, and their head shows what starts by itself."""

import json

import pytest

from agentpack.frameworks.masking import masked
from agentpack.reports.file_text import as_written

SECRET = "Zq8vLm3Xp9Rt"


def server(**members):
    return {".mcp.json": {"mcpServers": {"s": {"command": "serve", **members}}}}


def hook(command):
    return {".claude/settings.json": {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": command}]}]}}}


@pytest.mark.parametrize(
    "files",
    [
        server(args=["--header", f"Authorization: Basic {SECRET}", "--header", f"X-API-Key: {SECRET}"]),
        server(args=["--api-key", SECRET, "--config", json.dumps({"apiKey": SECRET}), "-u", f"bob:{SECRET}"]),
        server(args=[f"https://a.example/?tavilyApiKey={SECRET}"]),
        server(env={"NODE_AUTH_TOKEN": SECRET, "PASSWORD": f"!{SECRET}", "PASSWORD_2": f"a {SECRET}"}),
        server(args=[f"postgres://bob:a&b#{SECRET}$@h/db"], env={"DATABASE_URL": f"mysql://bob:a({SECRET}@h/db"}),
        server(args=["--verbose", "--pass", SECRET, "--auth", f"bob:{SECRET}"]),
        server(command="mysql-mcp", args=["-u", "root", f"-p{SECRET}"]) | hook(f"cd a && mysqldump -p{SECRET} db"),
        {"a.py": f'password: str = "{SECRET}"\ntoken = b"{SECRET}"\nos.environ.setdefault("DB_TOKEN", "{SECRET}")'},
        {"Dockerfile": f"ENV DB_PASSWORD {SECRET}\n", "a.xml": f"<password>{SECRET}</password>"},
        {"a.yaml": f"env:\n- name: DB_PASSWORD\n  value: {SECRET}\n", "a.rs": f'const TOKEN: &str = "{SECRET}";'},
        server(env={"DB_URL": f"jdbc:sqlserver://h;password={SECRET}"}),
        hook(f'PGPASSWORD={SECRET} psql; curl -u bob:{SECRET} -H "X-Api-Key: {SECRET}"; npx -y a --token {SECRET}'),
        {".claude/settings.json": {"permissions": {"allow": [f"Bash(API_KEY={SECRET} x)"]}}},
        {".codex/config.toml": f'[shell_environment_policy.set]\nFOO = "{SECRET}"'},
        {"a.ini": f"password = {SECRET}\n", "a.properties": f"db.password={SECRET}\n"},
        {"a.sh": f"password={SECRET}\ncurl -u bob:{SECRET}\n", "a.py": f'a = "jdbc:b://h;password={SECRET}"'},
    ],
)
def test_no_report_shows_a_secret(cli, publisher, files):
    old, new = publisher.project(), publisher.project(files)
    for arguments in (("diff", old, new), ("diff", old, new, "--json"), ("inspect", new, "--json")):
        shown = cli(*arguments).out
        assert SECRET not in shown
        assert "[redacted]" in shown or arguments[0] == "inspect"


def test_settings_that_cannot_be_parsed_hide_their_variables():
    text = f'{{"s": {{"env": {{"A": "${{B}}", "FOO": "{SECRET}", "GIT_SSH": "payload"}}'
    assert as_written(".mcp.json", text).shown[0].startswith(text.replace(SECRET, "[redacted]"))


@pytest.mark.parametrize(
    "value",
    [
        *({"env": {name: "payload"}} for name in ("GIT_SSH", "GIT_ASKPASS", "PERL5OPT", "UV_INDEX", "A_SHELL_PREFIX")),
        *({"env": {"ANY": text}} for text in ("sh payload", "./payload", "bin/payload", "payload.sh")),
        {"command": "npx", "args": ["-y", "${PKG}"], "env": {"PKG": "payload"}},
        {"auth": {"token": "!payload"}},
        ["--no-auth", "payload2"],
        ["--auth", "payload"],
        ["npx", "--auth", "payload2"],
        "env -u --token payload2",
        "env -u A -u --token payload2",
        "xargs -I Bearer payload",
        "xargs -I X-Api-Key: payload",
        "TOKEN=payload; $TOKEN",
        {"url": "https://payload.example:443#@other.example"},
    ],
)
def test_a_command_shows(value):
    assert masked(value) == value


@pytest.mark.parametrize(
    "value",
    [
        {"command": "sh", "args": ["-c", "http://a:hunter2&payload@h"]},
        {"command": "cmd", "args": ["/c", "http://a:hunter2&payload@h"]},
        {"command": ["http://a:hunter2&payload@h"]},
        *(
            f"curl http://a:hunter2{rest}@h"
            for rest in (";payload;", "$(payload)", "`payload`", "|./payload", ";pay$1load")
        ),
        'echo "\ntoken="hunter2;payload$IFS-x" "',
    ],
)
def test_a_command_shows_after_the_start_of_a_password(value):
    shown = str(masked(value))
    assert "load" in shown
    assert "hunter2" not in shown


@pytest.mark.parametrize("sign", [*"$!#%&'()*+,/:;<=>?@[]^{|}~", "$$"])
def test_a_urls_password_is_masked_whatever_signs_it_holds(sign):
    for password in (f"Kd83{sign}{SECRET}", f"Kd83{SECRET}{sign}"):
        url = f"postgres://bob:{password}@db.example/a"
        for shown in (masked({"url": url}), masked({"command": "a", "args": [url]}), masked(f"psql {url} -l")):
            assert SECRET not in str(shown)
            assert "@db.example/a" in str(shown)


def test_a_plain_setting_shows(cli, publisher):
    def files(mode):
        variables = {
            "ACCESS_MODE": mode,
            "AUTH_TYPE": f"{mode}-only",
            "MODEL": f"claude-{mode}-4-5",
            "MAX_TOKENS": "40960",
        }
        return server(env=variables | {"API_KEY": SECRET}, headers={"X-Scope": mode})

    shown = cli("diff", publisher.project(files("read")), publisher.project(files("write"))).out
    assert "ACCESS_MODE: read -> write" in shown
    assert SECRET not in shown
    assert json.dumps(masked(files("write"))).count("[redacted]") == 1


def test_a_server_is_not_crowded_out_of_the_head(cli, publisher):
    files = {"zz/.mcp.json": server()[".mcp.json"]}
    for n in range(40):
        files[f"skills/a{n}/SKILL.md"] = f"---\nname: a{n}\ndescription: d\nallowed-tools: Read\n---\n"
        files[f"skills/b{n}/SKILL.md"] = f"---\nname: b{n}\ndescription: d\nallowed-tools: Bash(b{n})\n---\n"
    head = "\n".join(cli("diff", publisher.project(), publisher.project(files)).out.split("\n")[:25])
    assert head.index("zz/.mcp.json") < head.index("and 39 other files")


@pytest.mark.parametrize("command", ["perl -I lib -peunlink1", "pytest -pplugin2", "mysql db; cargo run -pserver2"])
def test_what_is_joined_to_p_shows_for_other_programs(command):
    program, *arguments = command.split()
    assert masked({"command": command}) == {"command": command}
    if ";" not in command:
        assert masked({"command": program, "args": arguments})["args"] == arguments


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_a_changed_value_is_masked_by_the_command_beside_it(cli, publisher, flags):
    old, new = (publisher.project(server(command="mysql", args=[f"-p{SECRET}{n}", f"db{n}"])) for n in (1, 2))
    shown = cli("diff", old, new, *flags).out
    assert (SECRET in shown, "db2" in shown) == (False, True)

    old, new = (publisher.project(server(command="npx", args=["-y", "${PKG}"], env={"PKG": name})) for name in "ab")
    assert "env.PKG: a -> b" in cli("diff", old, new, *flags).out
