"""Keys in Vault, a PKCS#11 device and the clouds' KMS."""

import base64
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import requests

import agentpack
from agentpack.trust.methods.opening import open_key
from agentpack.trust.private_keys import PrivateKey
from tests.support import key_services
from tests.support.distribution import free_port
from tests.support.first_release import install_first_release
from tests.support.identities import Authority
from tests.support.key_services import SECRET, WRONG_SECRET
from tests.support.projects import write_files, write_project
from tests.support.publisher import signatures_of
from tests.support.server import Answer, serving
from tests.support.tools import run_tool

# The clouds' SDKs take seconds to import.
CLOUDS = [pytest.param(name, marks=pytest.mark.slow) for name in ("aws", "gcp", "azure")]
over_the_network = pytest.mark.parametrize("service", ["vault", *CLOUDS], indirect=True)
everywhere = pytest.mark.parametrize("service", ["vault", "softhsm", *CLOUDS], indirect=True)
DRAFT = {"format": "agent-descriptor-v1", "agent_version": "1.0.0", "does": "Checks things."}


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    key_services.isolate(monkeypatch, tmp_path)


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    with key_services.vault(tmp_path_factory.mktemp("vault")) as server:
        yield server


@pytest.fixture(scope="module")
def softhsm(tmp_path_factory):
    with key_services.softhsm(tmp_path_factory.mktemp("softhsm")) as device:
        yield device


@pytest.fixture(scope="module")
def aws():
    with key_services.served(key_services.Aws()) as server:
        yield server


@pytest.fixture(scope="module")
def gcp():
    with key_services.served(key_services.Gcp()) as server:
        yield server


@pytest.fixture(scope="module")
def azure(tmp_path_factory):
    with key_services.served(key_services.Azure(tmp_path_factory.mktemp("azure"))) as server:
        yield server


@pytest.fixture
def service(request, monkeypatch, isolated):
    found = request.getfixturevalue(request.param)
    found.connect(monkeypatch)
    return found


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return install_first_release(tmp_path_factory.mktemp("first-release"))


@pytest.fixture
def public_file(cli, tmp_path):
    def save(uri):
        (tmp_path / "remote.pub").write_text(cli("public-key", uri).out)
        return tmp_path / "remote.pub"

    return save


@pytest.fixture
def failure(cli):
    """The exit code and the finding's code, once it is clear that no secret was shown."""

    def run(uri):
        result = cli("public-key", uri, "--json", "--debug", expect=None)
        assert "Traceback" in result.err
        assert SECRET not in result.out + result.err
        assert WRONG_SECRET not in result.out + result.err
        return result.code, *result.errors

    return run


@everywhere
def test_a_release_verifies_with_the_public_half(service, cli, publisher, public_file, tmp_path):
    released = cli.ok("release", publisher.project(), "--key", service.uri, "--to", f"oci-layout:{tmp_path}/r").json
    cli("verify", released["reference"], "--key", public_file(service.uri))
    assert cli.refused("verify", released["reference"], "--key", publisher.pub).errors == ["untrusted-key"]
    assert cli.ok("sign", released["bundle"], "--key", service.uri).json["findings"][0]["code"] == "already-signed"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("service", "ed25519"),
    [*((name, False) for name in ("vault", "softhsm", "aws", "gcp", "azure")), ("vault", True), ("softhsm", True)],
    indirect=["service"],
)
def test_cosign_and_the_first_release_verify_it(service, ed25519, old, publisher, public_file, tmp_path):
    uri = ed25519_uri(service) if ed25519 else service.uri
    bundle = agentpack.sign(publisher.build(), uri).bundle
    root = tmp_path / "root.json"
    root.write_text('{"mediaType":"application/vnd.dev.sigstore.trustedroot+json;version=0.1"}')
    flags = ("--type", "urn:agentpack:release:v1", "--insecure-ignore-tlog", "--trusted-root", root)
    check = ("cosign", "verify-blob-attestation", *flags, "--bundle", signatures_of(bundle), bundle, "--key")
    run_tool(*check, public_file(uri))
    assert run_tool(*check, publisher.pub, check=False).returncode != 0
    assert json.loads(old("verify", bundle, "--key", public_file(uri), "--json"))["ok"]


def ed25519_uri(service):
    return service.uri.replace("ecdsa-p256", "p256").replace("p256", "ed25519")


@everywhere
def test_many_threads_share_a_key(service):
    key, messages = open_key(service.uri), [bytes([number]) * 2_000_000 for number in range(12)]
    with ThreadPoolExecutor(12) as threads:
        signatures = list(threads.map(key.sign, messages))
    assert all(map(key.public.verify, signatures, messages))


@pytest.mark.slow
@everywhere
def test_a_workspace_is_released(service, cli, public_file, tmp_path):
    workspace = write_files(tmp_path / "w", {"agentpack.toml": '[workspace]\nmembers = ["a", "b", "c"]\n'})
    for name in "abc":
        cli("init", workspace / name, "--template", "goose")
    released = cli.ok("release", workspace, "--workspace", "--key", service.uri, "--to", f"oci-layout:{tmp_path}/r")
    assert len(released.json["releases"]) == 3
    for release in released.json["releases"]:
        cli("verify", release["reference"], "--key", public_file(service.uri))


@over_the_network
def test_an_open_key_keeps_its_version_through_a_rotation(service):
    key = open_key(service.uri)
    service.rotate()
    assert key.public.verify(key.sign(b"message"), b"message")
    assert open_key(service.uri).public.fingerprint != key.public.fingerprint


@everywhere
def test_each_failure_has_its_own_code(service, failure, monkeypatch):
    for uri in service.wrong_types:
        assert failure(uri) == (2, "key-unsupported")
    assert failure(service.missing) == (2, "key-not-found")
    assert failure(service.connect(monkeypatch, WRONG_SECRET)) == (1, "key-login-refused")
    assert failure(service.connect(monkeypatch, None)) == (2, "key-login-missing")


@over_the_network
def test_a_dead_or_silent_service(service, failure, monkeypatch):
    assert failure(service.connect(monkeypatch, host=f"127.0.0.1:{free_port()}")) == (3, "key-service-unreachable")
    monkeypatch.setenv("AGENTPACK_KEY_TIMEOUT", "1")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        host = f"127.0.0.1:{silent.getsockname()[1]}"
        assert failure(service.connect(monkeypatch, host=host)) == (3, "key-service-unreachable")


@over_the_network
@pytest.mark.parametrize(("status", "code"), [(503, "key-service-unreachable"), (200, "key-service-failed")])
def test_a_broken_service_is_asked_once(service, status, code, failure, monkeypatch):
    asked = []

    def respond(request):
        asked.append(request)
        return Answer(status, f"<html>{request.headers}</html>".encode())

    with serving(respond, getattr(service, "tls", None)) as host:
        assert failure(service.connect(monkeypatch, host=host)) == (3, code)
    assert len(asked) == 1


@pytest.mark.slow
def test_a_uri_can_name_a_version_or_a_region(gcp, azure, aws, monkeypatch, failure):
    for server, suffix in ((gcp, "/cryptoKeyVersions/2"), (gcp, "/versions/2"), (azure, "/2")):
        key = open_key(server.connect(monkeypatch) + suffix)
        assert server.versions["2"].public.verify(key.sign(b"message"), b"message")
    aws.connect(monkeypatch)
    monkeypatch.delenv("AWS_REGION")
    assert failure(aws.uri) == (2, "setting-invalid")
    key = open_key(f"awskms:///{aws.key_arn}")
    assert key.public.verify(key.sign(b"message"), b"message")


@pytest.mark.slow
def test_a_malformed_cloud_uri_reaches_nothing(aws, gcp, azure, failure, monkeypatch):
    for server in (aws, gcp, azure):
        server.connect(monkeypatch)
    for uri in ("awskms://alias/name", "gcpkms://projects/p", f"azurekms://user:{SECRET}@{azure.host}/release"):
        assert failure(uri) == (2, "key-invalid")


@pytest.mark.parametrize("service", ["vault", "softhsm"], indirect=True)
def test_an_ed25519_key_binds_a_descriptor(service, cli, tmp_path):
    project = write_project(tmp_path / "p", {"agent-descriptor.json": json.dumps(DRAFT)})
    bound = cli.ok("descriptor", "bind", project, "--key", ed25519_uri(service)).json
    assert base64.b32decode(bound["subject"]["id"])[1:-2] == open_key(ed25519_uri(service)).public.ed25519_bytes()


def test_a_wrong_signature_is_never_written(cli, publisher, monkeypatch):
    claimed, used = PrivateKey.generate("ed25519"), PrivateKey.generate("ed25519")

    def respond(request):
        if request.method == "GET":
            keys = {"1": {"public_key": base64.b64encode(claimed.public.ed25519_bytes()).decode()}}
            return Answer(200, {"data": {"type": "ed25519", "latest_version": 1, "keys": keys}})
        signature = used.sign(base64.b64decode(json.loads(request.body)["input"]))
        return Answer(200, {"data": {"signature": f"vault:v1:{base64.b64encode(signature).decode()}"}})

    bundle, project = publisher.build(), publisher.project({"agent-descriptor.json": json.dumps(DRAFT)})
    with serving(respond) as host:
        monkeypatch.setenv("VAULT_ADDR", f"http://{host}")
        monkeypatch.setenv("VAULT_TOKEN", SECRET)
        assert cli.refused("sign", bundle, "--key", "hashivault://k").errors == ["bad-signature"]
        assert cli.refused("descriptor", "bind", project, "--key", "hashivault://k").errors == ["descriptor-signature"]
    assert not signatures_of(bundle).exists()
    assert json.loads((project / "agent-descriptor.json").read_text()) == DRAFT


def test_vault_settings(vault, failure, monkeypatch, tmp_path):
    assert failure(vault.uri) == (2, "setting-invalid")
    assert failure("hashivault://../sys") == (2, "key-invalid")
    assert failure(vault.connect(monkeypatch, f"{SECRET}\nmore")) == (2, "key-login-missing")
    vault.connect(monkeypatch, None)
    (tmp_path / ".vault-token").write_text(f"{SECRET}\n")
    vault.post("sys/mounts/team/signing", type="transit")
    vault.post("team/signing/keys/only-here", type="ecdsa-p256")
    assert failure("hashivault://only-here") == (2, "key-not-found")
    monkeypatch.setenv("TRANSIT_SECRET_ENGINE_PATH", "team/signing")
    key = open_key("hashivault://only-here")
    assert key.public.verify(key.sign(b"message"), b"message")


def test_vault_gets_its_namespace_over_tls_and_its_words_lose_the_token(azure, failure, monkeypatch):
    asked = []

    def respond(request):
        asked.append(request.headers["X-Vault-Namespace"])
        return Answer(403, {"errors": [f"bad token {request.headers['X-Vault-Token']}"]})

    with serving(respond, azure.tls) as host:
        for name, value in {"ADDR": f"https://{host}", "TOKEN": SECRET, "NAMESPACE": "team"}.items():
            monkeypatch.setenv(f"VAULT_{name}", value)
        assert failure("hashivault://k") == (3, "key-service-unreachable")
        monkeypatch.setenv("VAULT_CACERT", "absent.pem")
        assert failure("hashivault://k") == (2, "setting-invalid")
        monkeypatch.setenv("VAULT_CACERT", str(azure.authority.certificate_file))
        assert failure("hashivault://k") == (1, "key-login-refused")
    assert asked == ["team"]


def test_vault_trusts_the_systems_authorities_until_its_own_file_replaces_them(azure, failure, tmp_path, monkeypatch):
    for variable in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(variable, raising=False)
    # This is how OpenSSL is told where the system's are.
    monkeypatch.setenv("SSL_CERT_FILE", str(azure.authority.certificate_file))
    monkeypatch.setenv("VAULT_TOKEN", SECRET)
    with serving(lambda request: Answer(403, {"errors": []}), azure.tls) as host:
        monkeypatch.setenv("VAULT_ADDR", f"https://{host}")
        assert failure("hashivault://k") == (1, "key-login-refused")
        monkeypatch.setenv("VAULT_CACERT", str(Authority(tmp_path).certificate_file))
        assert failure("hashivault://k") == (3, "key-service-unreachable")


def test_the_vault_token_follows_no_redirect(vault, failure, monkeypatch):
    location = {"Location": f"http://{vault.host}/v1/transit/keys/ecdsa-p256"}
    with serving(lambda request: Answer(307, headers=location)) as host:
        assert failure(vault.connect(monkeypatch, host=host)) == (3, "key-service-failed")


def test_vault_says_what_to_do_when_a_statement_is_too_large_for_ed25519(vault, monkeypatch):
    vault.connect(monkeypatch)
    with pytest.raises(agentpack.StorageError) as raised:
        open_key("hashivault://ed25519").sign(bytes(1_000_000))
    assert "ecdsa-p256" in raised.value.findings[0].hint


def test_the_ways_to_give_a_pin_and_a_module(softhsm, monkeypatch):
    fingerprint = open_key(f"{softhsm.uri}&pin-value={SECRET}").public.fingerprint
    assert open_key(softhsm.uri, lambda: SECRET).public.fingerprint == fingerprint
    monkeypatch.setenv("AGENTPACK_KEY_PASSWORD", SECRET)
    monkeypatch.setenv("COSIGN_PKCS11_MODULE_PATH", str(softhsm.module))
    assert open_key("pkcs11:model=SoftHSM%20v2;token=my%20keys;id=%01;type=private").public.fingerprint == fingerprint
    guarded = open_key(softhsm.named("guarded"))
    assert guarded.public.verify(guarded.sign(b"message"), b"message")


@pytest.mark.parametrize(
    ("uri", "expected"),
    [
        ("token=my%20keys;object=p256?module-path={module}&pin-value={wrong}", (1, "key-login-refused")),
        ("token=other;object=p256?module-path={module}&pin-value={pin}", (2, "key-not-found")),
        ("token=my%20keys;object=twin;pin-value={pin}?module-path={module}", (2, "key-invalid")),
        ("token=my%20keys;object=p256?module-path=/absent.so&pin-value={pin}", (3, "key-service-unreachable")),
        ("token=my%20keys;object=p256?module-path=relative.so&pin-value={pin}", (2, "key-invalid")),
        ("token=my%20keys;object=p256,pin={pin}?module-path={module}", (2, "key-invalid")),
        ("token=my%20keys;object=p256?module-path={module}&pin-value=a&{pin}", (2, "key-invalid")),
        ("object=p256?module-path={module}&pin-value={pin}", (2, "key-invalid")),
    ],
)
def test_a_pkcs11_uri_that_fails_keeps_its_pin(softhsm, failure, uri, expected):
    uri = "pkcs11:" + uri.format(module=softhsm.module, pin=SECRET, wrong=WRONG_SECRET)
    assert failure(uri) == expected
    with pytest.raises(agentpack.AgentpackError) as raised:
        open_key(uri)
    assert SECRET not in repr(raised.value)
    assert WRONG_SECRET not in repr(raised.value)


@over_the_network
def test_throttling_is_retried_and_then_named(service, failure, cli, monkeypatch):
    is_aws = isinstance(service, key_services.Aws)
    throttled = Answer(400, {"__type": "ThrottlingException"}) if is_aws else Answer(429, {"errors": []})
    refusals, pauses = [], []
    monkeypatch.setattr("agentpack.trust.methods.remote.time", SimpleNamespace(sleep=pauses.append))

    def respond(request):
        if refusals:
            return refusals.pop()
        if callable(service):
            return service(request)
        url = f"http://{service.host}{request.target}"
        answer = requests.request(request.method, url, headers=request.headers, data=request.body, timeout=30)
        return Answer(answer.status_code, answer.content)

    with serving(respond, getattr(service, "tls", None)) as host:
        monkeypatch.setattr(service, "host", host if callable(service) else service.host)
        uri = service.connect(monkeypatch, host=host)
        refusals += [throttled] * 2
        key = open_key(uri)
        refusals += [throttled] * 2
        assert key.public.verify(key.sign(b"message"), b"message")
        assert pauses
        assert not refusals
        refusals += [throttled] * 10
        assert failure(uri) == (3, "key-service-unreachable")
        assert "quota" in cli("public-key", uri, expect=3).err


def test_openbao_takes_either_set_of_variables_but_no_other_servers_token(vault, failure, monkeypatch):
    fingerprint = open_key(vault.connect(monkeypatch)).public.fingerprint
    uri = "openbao://ecdsa-p256"
    assert open_key(uri).public.fingerprint == fingerprint
    monkeypatch.setenv("VAULT_ADDR", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("BAO_ADDR", f"http://{vault.host}")
    assert failure(uri) == (2, "key-login-missing")
    monkeypatch.setenv("BAO_TOKEN", SECRET)
    key = open_key(uri)
    assert key.public.verify(key.sign(b"message"), b"message")
    assert failure(vault.uri) == (3, "key-service-unreachable")
