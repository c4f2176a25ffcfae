"""Keyless signing, against a simulated certificate authority and log."""

import io
import json
import socket
import ssl
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import requests

from agentpack.core.errors import CheckFailed
from agentpack.trust.envelope import parse_envelope
from agentpack.trust.methods import keyless
from agentpack.trust.methods.interfaces import Party, Rejected
from agentpack.trust.methods.keyless import KeylessSigner
from agentpack.trust.sigstore_instance import Instance, choose_instance
from tests.support.identities import NOT_LOOPBACK, Authority
from tests.support.processes import run_apart
from tests.support.publisher import signatures_of
from tests.support.server import Answer, serving
from tests.support.sigstore import AT_MAIN, GITHUB, WORKFLOW
from tests.support.tools import run_tool
from tests.test_registry_networks import plain_network, proxy  # noqa: F401


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def payload(publisher):
    return parse_envelope(signatures_of(publisher.release()).read_bytes()).payload


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def public_instance(sigstore, monkeypatch):
    """The simulated instance stands in for the public one. The list has an item for each time that it was asked."""
    asked = []

    def fetch_config(_instance):
        asked.append(True)
        return choose_instance(sigstore.config).config

    monkeypatch.setattr(Instance, "fetch_config", fetch_config)
    return asked


def failure(cli, publisher, *flags, expect):
    bundle = publisher.build()
    result = cli("sign", bundle, *flags, "--json", expect=expect)
    assert not signatures_of(bundle).exists()
    assert "eyJ" not in result.out + result.err
    (code,) = result.errors
    return f"{code}: {result.finding(code)['message']}"


def test_it_signs_once_and_names_the_identity(cli, publisher, sigstore):
    bundle = publisher.release()
    result = cli("sign", bundle, *sigstore.flags())
    assert f"identity: {AT_MAIN}, from {GITHUB}" in result.out
    assert "public logs" not in result.err
    assert cli.ok("sign", bundle, *sigstore.flags()).finding("already-signed")
    lines = signatures_of(bundle).read_bytes().splitlines()
    assert sorted(parse_envelope(line).certificate is None for line in lines) == [False, True]


def test_stock_cosign_verifies_it(cli, publisher, sigstore, tmp_path):
    bundle = publisher.build()
    cli("sign", bundle, *sigstore.flags())

    def cosign(identity):
        flags = ("--trusted-root", sigstore.root, "--certificate-oidc-issuer", GITHUB, "--new-bundle-format")
        flags += ("--certificate-identity", identity, "--type", "urn:agentpack:release:v1")
        arguments = ("verify-blob-attestation", "--bundle", signatures_of(bundle), *flags, bundle)
        return run_tool("cosign", *arguments, check=False, env={"HOME": str(tmp_path)})

    accepted = cosign(AT_MAIN)
    assert accepted.returncode == 0, accepted.stderr
    assert cosign(f"{WORKFLOW}@refs/heads/other").returncode != 0


@pytest.mark.parametrize(
    "flags", [(), ("--keyless", "--key", "k"), ("--key", "k", "--identity-token", "env:T"), ("--identity-token", "t")]
)
def test_it_takes_a_key_or_keyless(cli, publisher, flags):
    assert "--keyless" in failure(cli, publisher, *flags, expect=2)


@pytest.mark.parametrize(
    ("claims", "expected"),
    [
        ({"exp": 1_000, "iat": 900}, "token-expired: "),
        ({"nbf": int(time.time()) + 86_400}, "token-expired: "),
        ({"aud": "another"}, "token-invalid: the identity token was made for another audience"),
        ({"iat": None}, "token-invalid: the identity token is not"),
    ],
)
def test_a_wrong_token(cli, publisher, sigstore, claims, expected):
    assert failure(cli, publisher, *sigstore.flags(**claims), expect=2).startswith(expected)


def test_no_identity(cli, publisher, sigstore, monkeypatch):
    def without(*flags):
        return failure(cli, publisher, "--keyless", "--sigstore-config", sigstore.config, *flags, expect=2)

    assert "identity-missing: there is no identity" in without()
    assert "the variable NO_SUCH_TOKEN is not set" in without("--identity-token", "env:NO_SUCH_TOKEN")
    assert "no such identity token file" in without("--identity-token", sigstore.token())
    with sigstore.github_job(monkeypatch), monkeypatch.context() as job:
        job.delenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN")
        assert "the CI system gave no identity token" in without()
    monkeypatch.setattr(sys, "stdin", Terminal())
    assert "names no service to log in to" in without()


@pytest.mark.parametrize(("service", "name"), [("authority", "certificate authority"), ("log", "transparency log")])
def test_a_dead_service(cli, publisher, sigstore, closed_port, monkeypatch, service, name):
    monkeypatch.setattr("urllib3.Retry.sleep", lambda *_: None)
    flags = sigstore.flags(config=sigstore.config_with(**{service: closed_port}))
    assert failure(cli, publisher, *flags, expect=3) == f"sigstore-unreachable: Sigstore's {name} does not answer"


@pytest.mark.parametrize(("service", "code"), [("authority", "token-refused"), ("log", "log-refused")])
@pytest.mark.parametrize("status", [200, 401])
def test_a_refusal_or_an_odd_answer_never_shows_the_token(cli, publisher, sigstore, service, code, status):
    with serving(lambda request: Answer(status, {"message": f"no: {request.headers.get('Authorization')}"})) as host:
        flags = sigstore.flags(config=sigstore.config_with(**{service: f"http://{host}"}))
        assert failure(cli, publisher, *flags, expect=3).startswith(code)


@pytest.mark.parametrize("service", ["authority", "log"])
def test_a_signature_that_would_not_verify_is_not_written(cli, publisher, sigstore, other_sigstore, service):
    flags = sigstore.flags(config=sigstore.config_with(**{service: other_sigstore.url}))
    assert failure(cli, publisher, *flags, expect=1).startswith("root-unknown")


def test_another_owners_reusable_workflow_cannot_sign(cli, publisher, sigstore):
    assert "another owner ran it" in failure(cli, publisher, *sigstore.flags(repository="other/agents"), expect=1)


def test_a_wrong_config(cli, publisher, sigstore, tmp_path):
    config = json.loads(sigstore.config.read_text())
    no_authority = config | {"signingConfig": config["signingConfig"] | {"caUrls": []}}
    for text in ("[", sigstore.root.read_text(), json.dumps(config | {"signingConfig": 1}), json.dumps(no_authority)):
        (tmp_path / "config.json").write_text(text)
        flags = sigstore.flags(config=tmp_path / "config.json")
        assert failure(cli, publisher, *flags, expect=2).startswith("sigstore-config-invalid")


def test_without_the_extra_the_error_says_how_to_install_it(publisher):
    result = run_apart("sign", publisher.build(), "--keyless", prelude="sys.modules['sigstore'] = None")
    assert result.returncode == 2
    assert b"-m pip install" in result.stderr


def test_the_public_instance_needs_a_yes_before_any_request(cli, publisher, sigstore, public_instance, monkeypatch):
    flags = sigstore.flags()[:3]
    assert failure(cli, publisher, *flags, expect=2).startswith("consent-needed")
    with monkeypatch.context() as session:
        session.setattr(sys, "stdin", Terminal("n\n"))
        assert "nothing was signed or sent" in cli("sign", publisher.build(), *flags, expect=1).err
    assert public_instance == []

    assert "even for a private repository" in cli("sign", publisher.build(), *flags, "--yes").err
    assert failure(cli, publisher, *flags, expect=2).startswith("consent-needed")

    monkeypatch.setattr(sys, "stdin", Terminal("y\n"))
    assert "public logs" in cli("sign", publisher.build(), *flags).err
    assert "public logs" not in cli("sign", publisher.build(), *flags).err


@pytest.mark.parametrize("url", ["https://rekor.sigstore.dev", "https://Rekor.SigStage.dev.:443/"])
def test_a_config_with_one_public_service_is_public(sigstore, url):
    assert choose_instance(sigstore.config_with(log=url)).is_public
    assert not choose_instance(sigstore.config).is_public


def test_a_person_logs_in_with_a_browser(cli, publisher, sigstore, monkeypatch):
    def provider(request):
        if request.path == "/authorize":
            (back,), (state,) = request.query["redirect_uri"], request.query["state"]
            return Answer(302, headers={"Location": f"{back}?code=granted&state={state}"})
        if request.path == "/token":
            return Answer(200, {"access_token": sigstore.token("https://login.example.com/users/reviewer")})
        return Answer(200, {"authorization_endpoint": f"{url}/authorize", "token_endpoint": f"{url}/token"})

    def browser(address):
        threading.Thread(target=requests.get, args=(address,), kwargs={"timeout": 30}).start()
        return True

    monkeypatch.setattr("webbrowser.open", browser)
    monkeypatch.setattr(sys, "stdin", Terminal())
    with serving(provider) as host:
        url = f"http://{host}"
        result = cli("sign", publisher.build(), "--keyless", "--sigstore-config", sigstore.config_with(login=url))
    assert "identity: https://login.example.com/users/reviewer" in result.out


def test_threads_share_a_certificate_until_it_nears_its_end(sigstore, payload, monkeypatch):
    with sigstore.github_job(monkeypatch) as tokens, ThreadPoolExecutor(4) as pool:
        signer = KeylessSigner(choose_instance(sigstore.config))
        first = {parse_envelope(line).certificate for line in pool.map(signer.sign, [payload] * 8)}
        assert (len(first), len(tokens)) == (1, 1)
        monkeypatch.setattr(keyless, "RENEWAL_MARGIN", timedelta(hours=1))
        renewed = parse_envelope(signer.sign(payload))
    assert renewed.certificate not in first
    assert len(tokens) == 2
    assert signer.verifier.verify(renewed) == signer.party == Party.of_identity(AT_MAIN, GITHUB)


def test_a_renewal_cannot_change_the_identity(sigstore, payload, monkeypatch):
    monkeypatch.setenv("TOKEN", sigstore.token())
    signer = KeylessSigner(choose_instance(sigstore.config), "env:TOKEN")
    monkeypatch.setenv("TOKEN", sigstore.token(f"{WORKFLOW}@refs/heads/other"))
    monkeypatch.setattr(keyless, "RENEWAL_MARGIN", timedelta(hours=1))
    with pytest.raises(CheckFailed, match="signing began as"):
        signer.sign(payload)


def test_a_workflow_knows_its_signatures_from_other_tags_but_not_from_branches(sigstore, payload, monkeypatch):
    def signer_at(ref):
        monkeypatch.setenv("TOKEN", sigstore.token(f"{WORKFLOW}@refs/{ref}"))
        return KeylessSigner(choose_instance(sigstore.config), "env:TOKEN")

    verifier = signer_at("tags/v2").verifier
    assert verifier.verify(parse_envelope(signer_at("tags/v1").sign(payload))).identity.endswith("v1")
    with pytest.raises(Rejected, match="not trusted"):
        verifier.verify(parse_envelope(signer_at("heads/x@refs/tags/v1").sign(payload)))


@pytest.fixture
def behind_tls(sigstore, tmp_path):
    """The instance and a job's token service at an HTTPS address that is not taken for loopback, and its authority."""
    authority, tls = Authority(tmp_path), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(authority.certificate_file, authority.key_file)

    def relay(request):
        if request.path == "/token":
            return Answer(200, {"value": sigstore.token()})
        answer = requests.post(sigstore.url + request.target, request.body, headers=request.headers, timeout=30)
        return Answer(answer.status_code, answer.content)

    with serving(relay, tls) as host:
        yield f"https://{host.replace('127.0.0.1', NOT_LOOPBACK)}", authority.certificate_file


def test_each_service_is_reached_through_the_proxy(cli, publisher, sigstore, behind_tls, proxy, monkeypatch):  # noqa: F811
    url, authority = behind_tls
    flags = ("--keyless", "--sigstore-config", sigstore.config_with(authority=url, log=url))
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    monkeypatch.setenv("HTTPS_PROXY", proxy.url())
    with sigstore.github_job(monkeypatch), monkeypatch.context() as job:
        job.setenv("ACTIONS_ID_TOKEN_REQUEST_URL", f"{url}/token?api-version=2")
        cli("sign", publisher.build(), *flags)
        assert len(proxy.requests()) == 3
        job.setenv("HTTPS_PROXY", proxy.url("s3cret-but-wrong"))
        refused = cli("sign", publisher.build(), *flags, "--debug", expect=3).err
        assert "HTTPS_PROXY" in refused
        assert "s3cret" not in refused
        job.setenv("NO_PROXY", NOT_LOOPBACK)
        cli("sign", publisher.build(), *flags)


@pytest.mark.parametrize("service", ["authority", "log"])
def test_an_untrusted_certificate_and_an_outage_are_named(cli, publisher, sigstore, behind_tls, monkeypatch, service):
    monkeypatch.setattr("urllib3.Retry.sleep", lambda *_: None)

    def failure_at(url):
        return failure(cli, publisher, *sigstore.flags(config=sigstore.config_with(**{service: url})), expect=3)

    assert failure_at(behind_tls[0]).startswith("tls-untrusted")
    with serving(lambda _: Answer(503, {"message": "down"})) as host:
        found = failure_at(f"http://{host}")
    assert found.startswith("sigstore-unreachable")
    assert "503" in found


def test_a_timestamp_authority_that_is_unknown_or_down(cli, publisher, sigstore, tmp_path, monkeypatch):
    key, certificate, config, query = (tmp_path / name for name in ("tsa.key", "tsa.pem", "tsa.cnf", "query"))
    new = ("req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=clock", "-keyout", key, "-out", certificate)
    run_tool("openssl", *new, "-addext", "extendedKeyUsage=critical,timeStamping")
    config.write_text(
        f"[tsa]\ndefault_tsa=clock\n[clock]\nserial={tmp_path.as_posix()}/serial\n"
        "signer_digest=sha256\ndefault_policy=1.2.3\ndigests=sha256,sha512\n"
    )

    def stamp(request):
        query.write_bytes(request.body)
        flags = ("-config", config, "-queryfile", query, "-inkey", key, "-signer", certificate)
        run_tool("openssl", "ts", "-reply", *flags, "-out", tmp_path / "reply")
        return Answer(200, (tmp_path / "reply").read_bytes())

    with serving(stamp) as host:
        flags = sigstore.flags(config=sigstore.config_with(clock=f"http://{host}"))
        found = failure(cli, publisher, *flags, expect=1)
    assert found.startswith("root-unknown")
    assert "timestamp authority" in found
    monkeypatch.setattr("urllib3.Retry.sleep", lambda *_: None)
    with serving(lambda _: Answer(503)) as host:
        cli("sign", publisher.build(), *sigstore.flags(config=sigstore.config_with(clock=f"http://{host}")))
