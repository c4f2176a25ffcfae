"""Slow servers, company certificate authorities, client certificates and a real proxy, all on loopback."""

import shutil
import socket
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import pytest

import agentpack
from agentpack.registry import http, tls
from tests.support.distribution import distribution, free_port
from tests.support.identities import NOT_LOOPBACK, Authority
from tests.support.server import Answer, serving
from tests.support.tools import require_tool, run_tool
from tests.test_registry_logins import BASIC, authority, docker_config, guarded  # noqa: F401
from tests.test_registry_quirks import pauses  # noqa: F401

PROXY_PASSWORD = "pr0xy-s3cret"


@pytest.fixture(autouse=True)
def plain_network(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)


def test_a_first_reply_may_take_as_long_as_the_timeout_says(cli, simulated, monkeypatch):
    monkeypatch.setattr(http, "_FIRST_CONTACT", 0.1)
    simulated.quirk = lambda *_: time.sleep(0.4)
    assert "AGENTPACK_TIMEOUT" in cli("tags", f"{simulated.host}/app", expect=3).err
    monkeypatch.setenv("AGENTPACK_TIMEOUT", "30")
    cli("tags", f"{simulated.host}/app")


def test_blob_storage_gets_the_whole_timeout(publisher, simulated, monkeypatch):
    pushed = agentpack.push(publisher.release(), f"{simulated.host}/app")
    monkeypatch.setattr(http, "_FIRST_CONTACT", 1)
    waits = iter([1.2])
    with serving(lambda request: time.sleep(next(waits, 0)) or simulated.usual(request)) as storage:
        simulated.quirk = lambda request, _: (
            Answer(307, headers={"Location": f"http://{storage}{request.path}"}) if "/blobs/" in request.path else None
        )
        assert agentpack.verify(pushed.reference, keys=[publisher.pub]).verified


@contextmanager
def dripping(start):
    """Answers with `start`, and then with a few bytes a second for as long as anyone listens."""

    def serve():
        with suppress(OSError), server.accept()[0] as client:
            client.recv(65536)
            client.sendall(start)
            while True:
                client.sendall(b"0")
                time.sleep(0.1)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield f"127.0.0.1:{server.getsockname()[1]}"


@pytest.mark.parametrize(
    "rest", [b"X-Header: ", b"Content-Length: 99999\r\n\r\n", b"Transfer-Encoding: chunked\r\n\r\n"]
)
def test_a_dripping_reply_ends(cli, publisher, simulated, monkeypatch, rest):
    pushed = agentpack.push(publisher.release(), f"{simulated.host}/app")
    monkeypatch.setenv("AGENTPACK_TIMEOUT", "1")
    with dripping(b"HTTP/1.1 200 OK\r\n" + rest) as storage:
        moved = Answer(307, headers={"Location": f"http://{storage}/"})
        simulated.quirk = lambda request, _: moved if pushed.digest in request.path else None
        assert "bytes a second" in cli("verify", pushed.reference, "--key", publisher.pub, expect=3).err


def test_a_byte_for_each_connection_is_no_progress(cli, publisher, simulated):
    pushed = agentpack.push(publisher.release(), f"{simulated.host}/app")
    simulated.quirk = lambda request, usual: (
        replace(usual(request), cut_at=1) if pushed.digest in request.path else None
    )
    cli("verify", pushed.reference, "--key", publisher.pub, expect=3)
    assert len(simulated.sent("GET", pushed.digest)) == 5


@pytest.fixture
def secure(simulated, authority):  # noqa: F811
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(authority.certificate_file, authority.key_file)
    with serving(simulated, context) as host:
        yield host


def certs_d(host):
    folder = docker_config().parent / "certs.d" / host
    folder.mkdir(parents=True)
    return folder


@pytest.mark.parametrize("native", [False, True], ids=["files", "truststore"])
@pytest.mark.parametrize("place", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "SSL_CERT_DIR", "certs.d"])
def test_a_company_root(cli, secure, authority, tmp_path, monkeypatch, place, native):  # noqa: F811
    monkeypatch.setattr(tls, "_HAS_NATIVE_STORE", native)
    assert cli("tags", f"{secure}/app", "--json", expect=3).errors == ["tls-untrusted"]
    if place == "certs.d":
        shutil.copy(authority.certificate_file, certs_d(secure) / "ca.crt")
    elif place == "SSL_CERT_DIR":
        shutil.copy(authority.certificate_file, tmp_path)
        run_tool("openssl", "rehash", tmp_path)
        monkeypatch.setenv(place, str(tmp_path))
    else:
        monkeypatch.setenv(place, str(authority.certificate_file))
    cli("tags", f"{secure}/app")


def test_the_systems_root_counts_until_a_ca_file_replaces_it(cli, secure, authority, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setattr(tls, "_HAS_NATIVE_STORE", False)
    monkeypatch.setattr(tls, "_SYSTEM_BUNDLES", [authority.certificate_file])
    cli("tags", f"{secure}/app")
    other = Authority(tmp_path).certificate_file
    assert cli("tags", f"{secure}/app", "--ca-file", other, "--json", expect=3).errors == ["tls-untrusted"]
    # The certificate does not name this host.
    assert "mismatch" in cli("tags", f"{secure.replace('127.0.0.1', 'localhost')}/app", expect=3).err
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent"))
    assert "SSL_CERT_FILE" in cli("tags", f"{secure}/app", expect=3).err


def test_a_client_certificate(cli, publisher, authority, tmp_path):  # noqa: F811
    client = Authority(tmp_path)
    settings = {"certificate": str(authority.certificate_file), "key": str(authority.key_file)}
    with distribution(tmp_path / "mutual", tls=settings | {"clientcas": [str(client.certificate_file)]}) as server:
        push, folder = ("push", publisher.release(), f"{server.host}/app"), certs_d(server.host)
        shutil.copy(authority.certificate_file, folder / "ca.crt")
        assert "client certificate" in cli(*push, expect=3).err
        shutil.copy(client.certificate_file, folder / "client.cert")
        assert "client.key" in cli(*push, expect=3).err
        shutil.copy(client.key_file, folder / "client.key")
        cli(*push)
        cli("verify", f"{server.host}/app", "--key", publisher.pub, "--ca-file", authority.certificate_file)


class Proxy:
    def __init__(self, folder):
        self.port, self.log = free_port(), Path(folder, "proxy.log")

    def url(self, password=PROXY_PASSWORD):
        return f"http://worker:{password}@127.0.0.1:{self.port}"

    def requests(self):
        return [line for line in self.log.read_text().splitlines() if "Request (file descriptor" in line]


@pytest.fixture
def proxy(tmp_path):
    server, config = Proxy(tmp_path), tmp_path / "proxy.conf"
    config.write_text(
        f'Listen 127.0.0.1\nPort {server.port}\nLogFile "{server.log}"\nLogLevel Connect\nMaxClients 50\nTimeout 60\n'
        f"BasicAuth worker {PROXY_PASSWORD}\n"
    )
    with subprocess.Popen([require_tool("tinyproxy"), "-d", "-c", config]) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", server.port)) == 0:
                        break
                time.sleep(0.02)
            yield server
        finally:
            process.kill()


def far(server):
    return server.host.replace("127.0.0.1", NOT_LOOPBACK)


def test_https_through_a_proxy_with_a_login(cli, publisher, guarded, authority, proxy, monkeypatch):  # noqa: F811
    docker_config(auths={far(guarded): {"auth": BASIC}})
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.certificate_file))
    monkeypatch.setenv("HTTPS_PROXY", proxy.url(PROXY_PASSWORD.replace("-", "%2D")))
    cli("push", publisher.release(), f"{far(guarded)}/app")
    cli("verify", f"{far(guarded)}/app", "--key", publisher.pub)
    assert proxy.requests()
    assert all(f"CONNECT {far(guarded)}" in line for line in proxy.requests())


def test_http_through_a_proxy_unless_the_host_is_exempt(cli, publisher, registry, proxy, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy.url().removeprefix("http://"))
    cli("push", publisher.release(), f"{far(registry)}/app", "--plain-http")
    assert any(f"PUT http://{far(registry)}/v2/app/manifests/1.0.0" in line for line in proxy.requests())
    before = proxy.requests()
    cli("tags", f"{registry.host}/app")
    for exempt in (NOT_LOOPBACK, f"a.example, {far(registry)}", "*", "*.1"):
        monkeypatch.setenv("NO_PROXY", exempt)
        cli("tags", f"{far(registry)}/app", "--plain-http")
    assert proxy.requests() == before


@pytest.mark.parametrize("flags", [(), ("--plain-http",)], ids=["https", "http"])
def test_a_failing_proxy_is_named_but_its_password_is_not(cli, simulated, proxy, monkeypatch, flags):
    addresses = {
        f"http://127.0.0.1:{proxy.port}": 3,
        proxy.url("s3cret-but-wrong"): 3,
        proxy.url("s3cret-€"): 3,
        f"http://worker:s3cret@127.0.0.1:{free_port()}": 3,
        f"socks5://worker:s3cret@127.0.0.1:{free_port()}": 3,
        proxy.url("s3cret/#"): 2,
        "ftp://worker:s3cret@127.0.0.1:1": 2,
    }
    for address, code in addresses.items():
        monkeypatch.setenv("HTTPS_PROXY", address)
        monkeypatch.setenv("HTTP_PROXY", address)
        result = cli("tags", f"{far(simulated)}/app", "--debug", *flags, expect=code)
        assert "HTTPS_PROXY" in result.err, address
        assert "s3cret" not in result.out + result.err
        assert "[redacted]@]" not in result.err
    assert simulated.requests == []


def test_a_proxy_that_repeats_its_login_is_not_quoted(cli, simulated, monkeypatch):
    with serving(lambda _: Answer(400, {"message": f"no {PROXY_PASSWORD}"})) as host:
        monkeypatch.setenv("HTTP_PROXY", f"http://worker:{PROXY_PASSWORD}@{host}")
        assert "(no [redacted])" in cli("tags", f"{far(simulated)}/app", "--plain-http", expect=3).err
