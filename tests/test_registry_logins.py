"""Basic and Bearer against real Distribution, and where credentials come from and go."""

import base64
import io
import json
import os
import sys
import time
from pathlib import Path
from urllib.parse import parse_qs

import bcrypt
import pytest

import agentpack
from agentpack.registry import transport
from tests.support.distribution import distribution
from tests.support.identities import Authority
from tests.support.projects import write_files
from tests.support.publisher import large_files
from tests.support.server import Answer, serving
from tests.support.tools import run_tool

PASSWORD = "hunter2:pässword"
BASIC = base64.b64encode(f"ci:{PASSWORD}".encode()).decode()
# Distribution takes a token for 60 s past its expiry.
GRACE = 60


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture
def guarded(tmp_path, authority):
    """TLS with htpasswd."""
    (tmp_path / "htpasswd").write_bytes(b"ci:" + bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)))
    tls = {"certificate": str(authority.certificate_file), "key": str(authority.key_file)}
    with distribution(
        tmp_path / "tls", tls=tls, auth={"htpasswd": {"realm": "tests", "path": str(tmp_path / "htpasswd")}}
    ) as server:
        yield server


class TokenService:
    """Anyone may pull; `ci` and the identity token may push."""

    def __init__(self, authority):
        self.authority, self.lifetime, self.asked = authority, 300, []

    def __call__(self, request):
        form = parse_qs(request.body.decode())
        scopes = " ".join((form or request.query).get("scope", [])).split()
        offered = form.get("refresh_token", [request.headers.get("Authorization")])[0]
        self.asked.append(scopes)
        if offered not in (None, f"Basic {BASIC}", "an-identity-token"):
            return Answer(401)
        granted = scopes if offered else [scope.rpartition(":")[0] + ":pull" for scope in scopes]
        return Answer(
            200, {"access_token" if form else "token": self.authority.token(granted, self.lifetime), "expires_in": 300}
        )


@pytest.fixture
def tokens(tmp_path, authority):
    service = TokenService(authority)
    with serving(service) as realm:
        auth = {
            "realm": f"http://{realm}/token",
            "service": "registry",
            "issuer": "tests",
            "rootcertbundle": str(authority.certificate_file),
        }
        with distribution(tmp_path / "bearer", auth={"token": auth}) as server:
            service.host = server.host
            yield service


def docker_config(**members):
    return write_files(Path(os.environ["DOCKER_CONFIG"]), {"config.json": members}) / "config.json"


@pytest.fixture
def login(cli, monkeypatch):
    def run(host, password, *flags, expect=0):
        monkeypatch.setattr(sys, "stdin", io.StringIO(f"{password}\r\n"))
        return cli("login", host, "-u", "ci", "--password-stdin", "--json", *flags, expect=expect)

    return run


def test_tls_with_htpasswd(cli, login, publisher, guarded, authority, tmp_path):
    ca, bundle = ("--ca-file", authority.certificate_file), publisher.release(large_files())
    config = docker_config(auths={"other.example.com": {"auth": "b3RoZXI6eA=="}}, detachKeys="ctrl-e")
    before, push = config.read_text(), ("push", bundle, f"{guarded.host}/team/app", "--json")
    assert cli(*push, expect=3).errors == ["tls-untrusted"]
    assert "agentpack login" in cli(*push, *ca, expect=3).finding("registry-denied")["hint"]
    assert login(guarded.host, "wrong", *ca, expect=3).errors == ["registry-denied"]
    assert config.read_text() == before
    login(guarded.host, PASSWORD, *ca)
    assert config.stat().st_mode & 0o777 == 0o600
    cli(*push, *ca)
    cli("pull", f"{guarded.host}/team/app:1.0.0", "-o", tmp_path / "out", "--key", publisher.pub, *ca)
    assert cli.ok("logout", guarded.host).json["removed"]
    assert json.loads(config.read_text()) == json.loads(before)


def test_the_environments_credentials_are_for_one_host(cli, publisher, guarded, authority, monkeypatch):
    push = ("push", publisher.release(), f"{guarded.host}/team/app", "--ca-file", authority.certificate_file)
    monkeypatch.setenv("AGENTPACK_REGISTRY_USERNAME", "ci")
    monkeypatch.setenv("AGENTPACK_REGISTRY_PASSWORD", PASSWORD)
    assert "AGENTPACK_REGISTRY," in cli(*push, expect=2).err
    monkeypatch.setenv("AGENTPACK_REGISTRY", "other.example.com")
    cli(*push, expect=3)
    monkeypatch.setenv("AGENTPACK_REGISTRY", guarded.host)
    cli(*push)


@pytest.mark.parametrize(
    "entry", [{"auth": BASIC}, {"username": "ci", "password": PASSWORD}, {"identitytoken": "an-identity-token"}]
)
def test_bearer_tokens_from_each_kind_of_docker_entry(publisher, tokens, entry):
    docker_config(auths={f"https://{tokens.host}/v1/": entry})
    pushed = agentpack.push(publisher.release(), f"{tokens.host}/team/app")
    assert tokens.asked == [["repository:team/app:pull,push"]]
    assert agentpack.verify(pushed.reference, keys=[publisher.pub]).verified


def test_tokens_that_expire_in_the_middle_of_a_push(cli, publisher, tokens, monkeypatch):
    docker_config(auths={tokens.host: {"auth": BASIC}})
    tokens.lifetime, opened, waits = 3 - GRACE, transport.Transport.open, iter([3.5])

    def open_late(self, method, url, *arguments):
        if method == "PUT" and "digest=" in url:
            time.sleep(next(waits, 0))
        return opened(self, method, url, *arguments)

    monkeypatch.setattr(transport.Transport, "open", open_late)
    agentpack.push(publisher.release(large_files()), f"{tokens.host}/team/app")
    assert len(tokens.asked) > 1
    assert cli.ok("copy", f"{tokens.host}/team/app:1.0.0", f"{tokens.host}/prod/app").json["transferred"] == 0
    assert agentpack.verify(f"{tokens.host}/prod/app:1.0.0", keys=[publisher.pub]).verified


@pytest.mark.parametrize(
    "config", [{"auths": {"HOST": {"username": "ci", "password": "stale"}}}, {"credsStore": "not-installed"}]
)
def test_a_stale_login_blocks_a_push_but_not_a_public_pull(cli, publisher, tokens, config):
    docker_config(auths={tokens.host: {"auth": BASIC}})
    pushed = agentpack.push(publisher.release(), f"{tokens.host}/team/app")
    docker_config(**json.loads(json.dumps(config).replace("HOST", tokens.host)))
    assert agentpack.verify(pushed.reference, keys=[publisher.pub]).verified
    assert "stale" not in cli("push", publisher.release(version="2.0.0"), f"{tokens.host}/team/app", expect=3).err


HELPER = """#!/bin/sh
case $1 in
store) cat > "$0.saved" ;;
erase) rm "$0.saved" ;;
get) cat "$0.saved" 2>/dev/null || { echo "credentials not found in native keychain"; exit 1; } ;;
esac
"""


def test_a_credential_helper_wins_over_the_store_and_the_file(cli, login, publisher, tokens, tmp_path, monkeypatch):
    (write_files(tmp_path / "bin", {"docker-credential-test": HELPER}) / "docker-credential-test").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    config = docker_config(
        credHelpers={tokens.host: "test"}, credsStore="not-installed", auths={tokens.host: {"auth": "eDp5"}}
    )
    assert login(tokens.host, PASSWORD).json["storedIn"] == "docker-credential-test"
    assert BASIC not in config.read_text()
    cli("push", publisher.release(), f"{tokens.host}/team/app")
    cli("logout", tokens.host)
    assert not (tmp_path / "bin/docker-credential-test.saved").exists()


def needing_basic(request, _):
    if request.headers.get("Authorization") != f"Basic {BASIC}":
        return Answer(401, headers={"WWW-Authenticate": 'Basic realm="tests"'})
    return None


def test_credentials_reach_no_other_origin_and_netrc_is_not_read(cli, publisher, simulated, tmp_path, monkeypatch):
    docker_config(auths={simulated.host: {"auth": BASIC}})
    monkeypatch.setenv("NETRC", str(write_files(tmp_path, {"netrc": "machine 127.0.0.1 login a password b"}) / "netrc"))
    elsewhere = []

    def storage(request):
        elsewhere.append(request)
        return Answer(400) if "Authorization" in request.headers else simulated.usual(request)

    with serving(storage) as other:

        def quirk(request, usual):
            if refusal := needing_basic(request, usual):
                return refusal
            if request.method == "GET" and "/blobs/" in request.path:
                return Answer(307, headers={"Location": f"http://{other}{request.path}"})
            return (
                Answer(200, {"tags": []}, {"Link": f'<http://{other}{request.path}>; rel="next"'})
                if "/tags/" in request.path
                else None
            )

        simulated.quirk, simulated.upload_location = quirk, f"http://{other}/upload"
        agentpack.push(publisher.release(), f"{simulated.host}/app")
        assert agentpack.verify(f"{simulated.host}/app", keys=[publisher.pub]).verified
    assert {(request.method, "Authorization" in request.headers) for request in elsewhere} == {
        ("PUT", False),
        ("GET", False),
    }
    assert [request.body for request in simulated.requests if "Authorization" not in request.headers] == [b"", b""]


def test_a_foreign_challenge_is_not_answered(cli, publisher, simulated):
    docker_config(auths={simulated.host: {"auth": BASIC}})
    asked = []
    with serving(lambda request: asked.append(request) or needing_basic(request, None)) as other:
        simulated.quirk = lambda request, _: Answer(307, headers={"Location": f"http://{other}/"})
        cli("tags", f"{simulated.host}/app", expect=3)
    assert ["Authorization" in request.headers for request in asked] == [False]


@pytest.mark.parametrize("status", [400, 403])
def test_a_server_that_repeats_the_credentials_is_not_quoted(cli, simulated, status):
    docker_config(auths={simulated.host: {"auth": BASIC}})
    echo = Answer(status, {"errors": [{"message": f"bad {BASIC} or {PASSWORD}"}]})
    simulated.quirk = lambda request, usual: needing_basic(request, usual) or echo
    shown = cli("tags", f"{simulated.host}/app", "--debug", expect=3).err
    assert "bad [redacted] or [redacted]" in shown
    assert BASIC not in shown


STALE = {"username": "ci", "password": "stale"}


@pytest.mark.parametrize("stale", ["https://HOST", "http://HOST/v2/", "HOST/", "HOST/other", "HOST/te"])
def test_the_exact_key_wins(cli, simulated, stale):
    simulated.quirk = needing_basic
    docker_config(auths={stale.replace("HOST", simulated.host): STALE, simulated.host: {"auth": BASIC}})
    cli("tags", f"{simulated.host}/team/app")


def test_a_login_made_by_skopeo(cli, login, guarded, authority, publisher, tmp_path, monkeypatch):
    ca, file = ("--ca-file", authority.certificate_file), tmp_path / "auth.json"
    monkeypatch.setenv("REGISTRY_AUTH_FILE", str(file))
    docker_config(auths={guarded.host: STALE})
    run_tool("skopeo", "login", "--tls-verify=false", "-u", "ci", "--password-stdin", guarded.host, input=PASSWORD)
    cli("push", publisher.release(), f"{guarded.host}/app", *ca)
    assert login(guarded.host, PASSWORD, *ca).json["storedIn"] == str(file)
    cli("logout", guarded.host)
    assert "needs a login" in cli("tags", f"{guarded.host}/app", *ca, expect=3).err


@pytest.mark.parametrize("folder", ["XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"])
def test_podmans_own_files_and_their_namespaces(cli, simulated, folder):
    simulated.quirk = needing_basic
    docker_config(credsStore="not-installed")
    auths = {f"{simulated.host}/team": STALE, f"{simulated.host}/team/app": {"auth": BASIC}}
    write_files(Path(os.environ[folder]), {"containers/auth.json": {"auths": auths}})
    cli("tags", f"{simulated.host}/team/app")
    assert "were refused" in cli("tags", f"{simulated.host}/team/apple", expect=3).err
    simulated.requests.clear()
    cli("tags", f"{simulated.host}/other", expect=3)
    assert not any("Authorization" in request.headers for request in simulated.requests)


@pytest.mark.parametrize(
    "offer", ['Negotiate, Basic realm="a"', 'NTLM, Negotiate YWI=, basic realm="no bearer realm=x"', "Bearer, Basic"]
)
def test_basic_among_other_schemes(cli, simulated, offer):
    docker_config(auths={simulated.host: {"auth": BASIC}})
    refusal = Answer(401, headers={"WWW-Authenticate": offer})
    simulated.quirk = lambda request, _: needing_basic(request, None) and refusal
    cli("tags", f"{simulated.host}/app")
    refusal.headers["WWW-Authenticate"] = "Negotiate"
    assert "neither Basic nor Bearer" in cli("tags", f"{simulated.host}/app", expect=3).err


@pytest.mark.parametrize("status", [401, 403, 404])
@pytest.mark.parametrize(
    "shape", ['{"errors":[{"message":"%s"}]}', '{"details":"%s"}', '{"error_description":"%s"}', "%s"]
)
def test_a_token_service_that_explains_its_refusal(cli, simulated, status, shape):
    docker_config(auths={simulated.host: {"auth": BASIC}})
    refusal = Answer(status, (shape % f"{PASSWORD} has expired").encode())
    with serving(lambda request: refusal if "Authorization" in request.headers else Answer(401)) as realm:
        offer = f'Negotiate, Bearer realm="http://{realm}/", Basic realm="other"'
        simulated.quirk = lambda *_: Answer(401, headers={"WWW-Authenticate": offer})
        assert "([redacted] has expired)" in cli("tags", f"{simulated.host}/app", expect=3).err


@pytest.mark.parametrize("status", [401, 403])
@pytest.mark.parametrize("has_api", [False, True], ids=["no API", "API behind a gateway"])
def test_a_refusal_from_the_referrers_api_alone(cli, publisher, simulated, status, has_api):
    def quirk(request, _):
        if "/referrers/" in request.path:
            return Answer(status, headers={"WWW-Authenticate": 'Basic realm="harbor"'})
        # The password that the refusal asked for is no good for anything else.
        return Answer(400) if "Authorization" in request.headers else None

    docker_config(auths={simulated.host: STALE})
    simulated.quirk, simulated.has_referrers_api = quirk, has_api
    cli("push", publisher.release(), f"{simulated.host}/app")
    cli("verify", f"{simulated.host}/app", "--key", publisher.pub)


def test_a_referrers_api_that_alone_needs_the_login(cli, publisher, simulated):
    docker_config(auths={simulated.host: {"auth": BASIC}})
    agentpack.push(publisher.release(), f"{simulated.host}/app")
    simulated.quirk = lambda request, _: needing_basic(request, None) if "/referrers/" in request.path else None
    cli("verify", f"{simulated.host}/app", "--key", publisher.pub)
