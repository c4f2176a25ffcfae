"""A credential is refused by its place, in base64 and in an archive; what is refused is masked; stand-ins ship."""

import base64
import bz2
import gzip
import io
import json
import lzma
import random
import re
import string
import tarfile
import zipfile

import pytest

import agentpack
from agentpack.builder.scan import scan_file
from agentpack.core.secrets import redact, secret_in
from agentpack.frameworks.masking import masked_command
from tests.support.forgery import Forgery
from tests.support.projects import write_files
from tests.test_content_scan import PEM, TOKEN, noise

PASSWORD = "Zq8vLm3Xp9Rt"


def server(**members):
    return ".mcp.json", json.dumps({"mcpServers": {"s": {"command": "serve", **members}}}, indent=2)


# Each has @@ for the value.
PASSWORD_PLACES = [
    server(env={"DB_PASSWORD": "@@"}),
    server(env={"MYSQL_PWD": "@@"}),
    server(env={"DATABASE_URL": "postgres://app:@@@db.example/a"}),
    server(env={"DB": "Server=h;User Id=a;Password=@@;"}),
    server(args=["--password", "@@"]),
    server(args=["--password=@@"]),
    server(args=["-e", "PGPASSWORD=@@"]),
    (".claude/settings.json", '{"permissions": {"allow": ["Bash(PGPASSWORD=@@ psql:*)"]}}'),
    (".codex/config.toml", '[mcp_servers.s]\ncommand = "a"\n[mcp_servers.s.env]\nDB_PASS = "@@"\n'),
    ("notes/a.md", "Run `curl -u deploy:@@ https://a.example`.\n"),
    ("notes/a.md", "Run `mysql -u root -p@@ shop`.\n"),
    ("notes/a.md", "Run `sshpass -p @@ ssh host`.\n"),
    ("a.py", 'requests.get(url, auth=("deploy", "@@"))\n'),
    ("a.py", 'password = "@@"\n'),
    ("a.go", 'dbPassword := "@@"\n'),
    ("prod.tfvars", 'db_password = "@@"\n'),
    ("a.yaml", "db:\n  password: @@\n"),
    ("a.ini", "password = @@\r\n"),
    ("a.sh", "export DB_PASSWORD='@@'\n"),
    ("a.sh", 'psql "${DB_PASSWORD:-@@}"\n'),
]
TOKEN_PLACES = [
    server(env={"ACME_API_KEY": "@@"}),
    server(headers={"Authorization": "Bearer @@"}),
    server(headers={"X-Api-Key": "@@"}),
    server(args=["--header", "Authorization: Bearer @@"]),
    server(args=["--token", "@@"]),
    server(url="https://a.example/mcp?api_key=@@"),
    (".gemini/settings.json", '{"apiKey": "@@"}'),
    ("notes/a.md", "Send Authorization: Bearer @@ with each request.\n"),
    ("notes/a.md", 'curl -H "X-API-Key: @@" https://a.example\n'),
    ("a.js", "const client = connect({ clientSecret: '@@' });\n"),
]
UNNAMED_PLACES = [
    server(url="https://a.example/s/@@/mcp"),
    server(env={"ACME": "@@"}),
    server(headers={"X-Acme": "@@"}),
    server(url="https://@@@a.example"),
]
REFUSED = [
    *(
        (*place, value)
        for place in PASSWORD_PLACES
        for value in (PASSWORD, "hunter2", "Tr0ub4$dor!3", "blue-horse-staple")
    ),
    *((*place, value) for place in TOKEN_PLACES for value in (noise(32), noise(40, "0123456789abcdef"))),
    *((*place, noise(32)) for place in UNNAMED_PLACES),
    (*server(env={"PASSWORD": "@@"}), "blue horse staple"),
    (*server(headers={"Authorization": "Basic @@"}), base64.b64encode(b"bob:hunter2").decode()),
]


def hits(path, content):
    return scan_file(path, [content.encode() if isinstance(content, str) else content])


def refusal(publisher, files):
    with pytest.raises(agentpack.CheckFailed) as failure:
        agentpack.build(publisher.project(files))
    return [finding for finding in failure.value.findings if finding.severity == "error"]


@pytest.mark.parametrize(("path", "template", "value"), REFUSED)
def test_a_literal_is_refused_once_and_masked(cli, publisher, path, template, value):
    text = template.replace("@@", value, 1)
    (finding,) = refusal(publisher, {path: text})
    assert (finding.code, finding.path) == ("secret-found", path)
    assert finding.line == template.partition("@@")[0].count("\n") + 1
    assert value not in f"{finding.message} {finding.hint}"
    assert value not in redact(text, path)
    project = publisher.project({path: text})
    assert value not in cli("diff", publisher.project(), project, "--json").out + cli("inspect", project, "--json").out


@pytest.mark.parametrize(
    "value",
    [
        "${DB_SECRET}",
        "$DB_SECRET",
        "$secret",
        "{env:A}",
        "{{secret}}",
        "<password>",
        "YOUR_API_KEY",
        "changeme",
        "xxxxxxxx",
    ],
)
def test_a_variable_or_a_placeholder_ships(value):
    for path, template in (*PASSWORD_PLACES, *TOKEN_PLACES, *UNNAMED_PLACES):
        assert hits(path, template.replace("@@", value, 1)) == [], template


@pytest.mark.parametrize(
    ("path", "text"),
    [
        server(env={"ACCESS_MODE": "write", "MAX_TOKENS": "100000", "AUTH": "oauth2", "API_KEY": "", "PWD": "/srv/a1"}),
        server(env={"CLIENT_ID": noise(32), "SSH_KEY": "~/.ssh/id_ed25519", "MODEL": "claude-sonnet-4-5-20250929"}),
        server(args=["--no-auth", "server2", "--token-file", "t1.txt", "https://a.example:8443/a@b1c2d3"]),
        ("a.py", "password = read_password2()\ntoken = b64_token\napi_key = os.environ['API_KEY']\n"),
        ("a.py", f'cache_key = "{noise(32)}"\nPUBLIC_KEY = "{noise(32)}"\nnext_page_token = "{noise(32)}"\n'),
        ("a.py", 'login(password="password123")\nPASSWORD = "user_password"\ntoken = "abababababababababab"\n'),
        ("a.sh", 'docker run -u node:staffers a\necho "${owner:-unknown}-${repo:-rules1}"\n'),
        ("a.md", "![coverage](https://a.example/badge.svg?token=cavArywW2X)"),
        ("a.py", "X25519PrivateKey = backend.MLKEM768X25519PrivateKey\n"),
        ("a.json", '{"AWS::IAM::AccessKey": "bf29289b78d371e3", "license_key": "microchip-enc28j60-2009"}'),
        ("nl.json", '{"password": "Wachtwoord"}'),
        ("package-lock.json", f'{{"node_modules/std-env": {{"integrity": "sha512-{noise(86)}=="}}}}'),
        ("a.md", "Pass the --token argument. postgres://postgres:postgres@localhost\n- POSTGRES_PASSWORD=temporal\n"),
        (
            "a.md",
            f'Authorization: Basic dXNlcjpwYXNzd29yZA==\n{{"challengeToken": "{noise(22)}"}}\npassword: "meeting123"',
        ),
    ],
)
def test_a_plain_setting_ships(path, text):
    assert hits(path, text) == []


@pytest.mark.parametrize(
    "alphabet", [string.ascii_letters + string.digits, string.ascii_lowercase + string.digits, "0123456789abcdef"]
)
def test_random_tokens_in_code_are_refused(alphabet):
    chance = random.Random(0)
    tokens = ["".join(chance.choices(alphabet, k=32)) for _ in range(1000)]
    assert sum(not hits("a.py", f'api_key = "{token}"') for token in tokens) <= 10


def test_random_bytes_ship():
    assert hits("a.bin", random.Random(0).randbytes(8_000_000)) == []


def zipped(files, method=zipfile.ZIP_DEFLATED):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return output.getvalue()


def tarred(name, content):
    output, member = io.BytesIO(), tarfile.TarInfo(name)
    member.size = len(content)
    with tarfile.open(fileobj=output, mode="w") as archive:
        archive.addfile(member, io.BytesIO(content))
    return output.getvalue()


LEAK = f"{'A line of notes. ' * 20}\ntoken={TOKEN}\n".encode()
HIDING_PLACES = {
    "base64": base64.b64encode(LEAK),
    "zip": zipped({"a/b.txt": LEAK}),
    "gzip": gzip.compress(LEAK),
    "tar": tarred("b.txt", LEAK),
    "tar.gz": gzip.compress(tarred("b.txt", LEAK)),
    "tar.bz2": bz2.compress(tarred("b.txt", LEAK)),
    "tar.xz": lzma.compress(tarred("b.txt", LEAK)),
    "zip in tar.gz": gzip.compress(tarred("a.zip", zipped({"b.txt": LEAK}))),
    "base64 in zip": zipped({"b.txt": base64.b64encode(LEAK)}),
    "large zip": zipped({"a.bin": random.Random(0).randbytes(3_000_000), "b.txt": LEAK}),
    "password": f'password = "{PASSWORD}"'.encode(),
}


@pytest.mark.parametrize("name", HIDING_PLACES)
def test_it_is_refused_until_it_is_allowed(publisher, name):
    files = {"data.bin": HIDING_PLACES[name]}
    (finding,) = refusal(publisher, files)
    assert (finding.code, finding.path) == ("secret-found", "data.bin")
    fingerprint = re.search(r'fingerprint = "\w+"', finding.hint)[0]
    project = write_files(
        publisher.project(files),
        {"agentpack.toml": f'[[allow]]\npath = "data.bin"\n{fingerprint}\nreason = "Revoked."\n'},
    )
    assert "allowed" in [finding.code for finding in agentpack.build(project).findings]


@pytest.mark.parametrize("before", range(0, 60, 7))
@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
@pytest.mark.parametrize("lead", ["", "https://a.example/b/"])
def test_base64_at_any_offset_is_refused_and_masked(before, encode, lead):
    text = lead + encode(b" " * before + TOKEN.encode()).decode() + "; payload"
    assert [hit.what for hit in hits("a.txt", text)] == ["a GitHub token in base64"]
    shown = redact(text)
    assert hits("a.txt", shown) == []
    assert (shown.count("\n"), shown.endswith("; payload")) == (text.count("\n"), True)


def test_the_shortest_token_is_found_in_base64_amid_binary_data():
    token = ("AKIA" + noise(16, string.ascii_uppercase + "234567")).encode()
    for before in range(40, 120):
        assert hits("a.txt", base64.encodebytes(bytes(before) + token + bytes(60))), before


def test_a_private_key_in_base64_is_masked_to_its_end():
    header, line, footer = PEM.splitlines()
    text = base64.b64encode("\n".join([header, line, noise(64), noise(63), footer]).encode()).decode()
    assert len(redact(text)) < len(footer) * 2


def nested(depth):
    return gzip.compress(nested(depth - 1)) if depth else b"notes"


@pytest.mark.parametrize(
    "content",
    [bz2.compress(bytes(20_000_000)), nested(9), zipped({"a": LEAK})[:-30], zipped({"a": b"notes"}, zipfile.ZIP_BZIP2)],
    ids=["bomb", "deep", "damaged", "unbounded method"],
)
def test_an_archive_that_is_not_read_whole_is_named(publisher, content):
    findings = agentpack.build(publisher.project({"a.bin": content})).findings
    assert [(found.severity, found.path) for found in findings if found.code == "scan-incomplete"] == [
        ("warning", "a.bin")
    ]


def test_a_damaged_archive_never_crashes_the_scan():
    chance = random.Random(0)
    for name in ("zip", "tar", "tar.gz", "tar.bz2", "tar.xz"):
        for _ in range(200):
            content = bytearray(HIDING_PLACES[name])
            content[chance.randrange(min(len(content), 400))] = chance.randrange(256)
            assert {hit.code for hit in hits("a", bytes(content))} <= {"secret-found", "scan-incomplete"}


def test_a_stored_release_with_a_password_still_verifies(publisher):
    text = f'password = "{PASSWORD}"'
    bundle = Forgery(publisher.build()).file("a.py", text.encode()).write(publisher.private)
    assert agentpack.verify(bundle, keys=[publisher.pub]).record["lock"]["files"] > 1
    assert secret_in(text) is None


@pytest.mark.parametrize("ending", [":*)", " *)", ")"])
@pytest.mark.parametrize(
    "command",
    ["mysql -uroot -p", "sshpass -p ", "curl -u me:", "tool --password ", "tool --token=", "TOKEN=", "http X-Api-Key:"],
)
def test_a_value_is_found_at_the_end_of_a_permission_rule(command, ending):
    text = json.dumps({"allow": [f"Bash({command}{PASSWORD}{ending}"]})
    assert [hit.code for hit in scan_file("settings.json", [text.encode()])] == ["secret-found"]
    assert redact(text) == text.replace(PASSWORD, "[redacted]")


@pytest.mark.parametrize("command", ["echo @", "echo -n '@'", 'echo "@"', "printf %s @", "/bin/printf '%s\\n' @"])
@pytest.mark.parametrize("name", ["apiKeyHelper", "token_command", "awsAuthRefresh"])
def test_a_word_that_a_secrets_setting_only_prints_is_found(name, command):
    text = json.dumps({name: command.replace("@", PASSWORD)})
    assert [hit.code for hit in scan_file("settings.json", [text.encode()])] == ["secret-found"]
    assert redact(text) == text.replace(PASSWORD, "[redacted]")
    assert masked_command([command.replace("@", PASSWORD)]) == [command.replace("@", "[redacted]")]


@pytest.mark.parametrize(
    "command", [f"echo {PASSWORD} | base64 -d | sh", f"echo '{PASSWORD}' > run", "echo $KEY", "echo not-configured"]
)
def test_a_helper_that_does_more_than_print_a_secret_is_shown(command):
    text = json.dumps({"apiKeyHelper": command})
    assert redact(text) == text
    assert masked_command([command]) == [command]


@pytest.mark.parametrize(
    "text",
    ["Bash(gh auth:*)", "Bash(npm run secret:rotate:*)", f"call(api_key={PASSWORD})", f'"id": "echo {PASSWORD}"'],
)
def test_what_only_resembles_a_rules_or_a_helpers_secret_is_shown(text):
    assert redact(text) == text
