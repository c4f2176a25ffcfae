"""Homes for keys, all on loopback: real Vault and SoftHSM, moto for AWS, and small fakes for Google and Azure.

Each has `uri`, which names a P-256 key, and `connect(monkeypatch)`, which points agentpack at it.
"""

import base64
import functools
import json
import os
import re
import socket
import ssl
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import requests
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, utils

from agentpack.trust.private_keys import PrivateKey
from tests.support.distribution import free_port
from tests.support.identities import Authority
from tests.support.server import Answer, serving
from tests.support.tools import require_tool, run_tool

SECRET = "s3cr3t-4711"
WRONG_SECRET = "wr0ng-0815"
_OVER_A_DIGEST = ec.ECDSA(utils.Prehashed(hashes.SHA256()))
_SETTINGS = ("VAULT_", "BAO_", "TRANSIT_", "COSIGN_", "AWS_", "BOTO_", "GOOGLE_", "AZURE_")


def isolate(monkeypatch, home):
    """No login of the developer's is found, and no name but 127.0.0.1 resolves."""
    for name in list(os.environ):
        if name.startswith(_SETTINGS):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("no_proxy", "*")
    resolve = socket.getaddrinfo

    def only_loopback(host, *rest, **options):
        if host != "127.0.0.1":
            pytest.fail(f"a test tried to reach {host}")
        return resolve(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)


class Vault:
    uri = "hashivault://ecdsa-p256"
    missing = "hashivault://absent"
    wrong_types = ("hashivault://ecdsa-p384", "hashivault://aes256-gcm96", "hashivault://derived")

    def __init__(self, host):
        self.host = host
        self.post("sys/mounts/transit", type="transit")
        for kind in ("ecdsa-p256", "ed25519", "ecdsa-p384", "aes256-gcm96"):
            self.post(f"transit/keys/{kind}", type=kind)
        self.post("transit/keys/derived", type="ed25519", derived=True)

    def post(self, path, **body):
        with requests.Session() as session:
            session.trust_env = False
            url = f"http://{self.host}/v1/{path}"
            session.post(url, json=body, headers={"X-Vault-Token": SECRET}).raise_for_status()

    def connect(self, monkeypatch, secret=SECRET, host=None):
        monkeypatch.setenv("VAULT_ADDR", f"http://{host or self.host}")
        monkeypatch.setenv("VAULT_TOKEN", secret or "")
        return self.uri

    def rotate(self):
        self.post("transit/keys/ecdsa-p256/rotate")


@contextmanager
def vault(folder):
    host, log = f"127.0.0.1:{free_port()}", folder / "log"
    flags = ["-dev", "-dev-no-store-token", f"-dev-root-token-id={SECRET}", f"-dev-listen-address={host}"]
    with log.open("wb") as output:
        command = [require_tool("vault"), "server", *flags]
        process = subprocess.Popen(command, stdout=output, stderr=output, env={"HOME": str(folder)})
    try:
        for _ in range(1200):
            assert process.poll() is None, log.read_text()
            if "Root Token" in log.read_text():
                break
            time.sleep(0.05)
        yield Vault(host)
    finally:
        process.kill()
        process.wait()


class SoftHsm:
    def __init__(self):
        self.module = Path(require_tool("softhsm2-util")).parents[1] / "lib/softhsm/libsofthsm2.so"
        self.uri, self.missing = self.named("p256"), self.named("absent")
        self.wrong_types = (self.named("p384"), self.named("rsa"))
        run_tool("softhsm2-util", "--init-token", "--free", "--label", "my keys", "--pin", SECRET, "--so-pin", "5678")
        keys = [
            ("p256", "EC:prime256v1"),
            ("ed25519", "EC:edwards25519"),
            ("p384", "EC:secp384r1"),
            ("rsa", "rsa:1024"),
            ("twin", "EC:prime256v1"),
            ("twin", "EC:prime256v1"),
            ("guarded", "EC:prime256v1", "--always-auth"),
        ]
        for number, (label, kind, *more) in enumerate(keys, 1):
            login = ("--module", self.module, "--login", "--pin", SECRET)
            key = ("--key-type", kind, "--label", label, "--id", f"{number:02}")
            run_tool("pkcs11-tool", *login, "--keypairgen", *key, *more)

    def named(self, label):
        return f"pkcs11:token=my%20keys;object={label}?module-path={self.module}"

    def connect(self, monkeypatch, secret=SECRET):
        monkeypatch.setenv("COSIGN_PKCS11_PIN", secret or "")
        return self.uri


@contextmanager
def softhsm(folder):
    import pkcs11

    (folder / "tokens").mkdir()
    (folder / "softhsm2.conf").write_text(f"directories.tokendir = {folder}/tokens\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SOFTHSM2_CONF", str(folder / "softhsm2.conf"))
        device = SoftHsm()
        yield device
        pkcs11.unload(str(device.module))


class Aws:
    """moto, behind a check of the session token. Like AWS, a refusal quotes the request."""

    uri = "awskms:///alias/release"
    missing = "awskms:///alias/absent"

    def __init__(self):
        from moto.server import create_backend_app

        self._moto = create_backend_app("kms")
        self.key_arn = self._create("ECC_NIST_P256")
        self._call("CreateAlias", AliasName="alias/release", TargetKeyId=self.key_arn)
        others = (self._create("ECC_NIST_P384"), self._create("ECC_NIST_P256", "KEY_AGREEMENT"))
        self.wrong_types = tuple(f"awskms:///{arn}" for arn in others)

    def __call__(self, request):
        if request.headers["X-Amz-Security-Token"] != SECRET:
            return Answer(400, {"__type": "InvalidSignatureException", "message": str(request.headers)})
        operation, body = request.headers["X-Amz-Target"].partition(".")[2], json.loads(request.body)
        assert operation != "Sign" or body["MessageType"] == "DIGEST"
        answer = self._call(operation, **body)
        return Answer(answer.status_code, answer.data)

    def _call(self, operation, **body):
        headers = {"X-Amz-Target": f"TrentService.{operation}", "Content-Type": "application/x-amz-json-1.1"}
        return self._moto.test_client().post("/", data=json.dumps(body), headers=headers)

    def _create(self, spec, usage="SIGN_VERIFY"):
        return json.loads(self._call("CreateKey", KeySpec=spec, KeyUsage=usage).data)["KeyMetadata"]["Arn"]

    def connect(self, monkeypatch, secret=SECRET, host=None):
        from botocore.credentials import CredentialResolver, Credentials
        from moto.kms.utils import ECDSAPrivateKey

        credentials = secret and Credentials("dummy", "dummy", secret)
        monkeypatch.setattr(CredentialResolver, "load_credentials", lambda _: credentials)
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{host or self.host}")
        monkeypatch.setenv("AWS_REGION", "us-east-1")
        # moto hashes a digest once more, which AWS does not.
        monkeypatch.setattr(
            ECDSAPrivateKey, "sign", lambda key, digest, _: key.private_key.sign(digest, _OVER_A_DIGEST)
        )
        return self.uri

    def rotate(self):
        self._call("DeleteAlias", AliasName="alias/release")
        self._call("CreateAlias", AliasName="alias/release", TargetKeyId=self._create("ECC_NIST_P256"))


class _Versions:
    def __init__(self):
        # More than nine, so that the newest is not the last in the alphabet.
        self.versions = {str(number): PrivateKey.generate("p256") for number in range(1, 11)}

    def rotate(self):
        self.versions[str(len(self.versions) + 1)] = PrivateKey.generate("p256")


class Gcp(_Versions):
    _RING = "projects/p/locations/global/keyRings/r/cryptoKeys"
    uri = f"gcpkms://{_RING}/release"
    missing = f"gcpkms://{_RING}/absent"
    wrong_types = (f"gcpkms://{_RING}/rsa", f"gcpkms://{_RING}/rsa/cryptoKeyVersions/1")

    def __call__(self, request):
        if request.headers["authorization"] != f"Bearer {SECRET}":
            return Answer(403, {"error": {"code": 403, "message": str(request.headers)}})
        found = re.fullmatch(rf"/v1/({self._RING}/(release|rsa)/cryptoKeyVersions)(?:/(\d+)(.*))?", request.path)
        if found is None:
            return Answer(404, {"error": {"code": 404, "message": "not found"}})
        parent, name, version, operation = found.groups()
        algorithm = {"release": "EC_SIGN_P256_SHA256", "rsa": "RSA_SIGN_PSS_2048_SHA256"}[name]
        if version is None:
            assert request.query["filter"] == ["state=ENABLED"]
            listed = [{"name": f"{parent}/{number}", "algorithm": algorithm} for number in sorted(self.versions)]
            return Answer(200, {"cryptoKeyVersions": listed})
        if operation == "/publicKey":
            return Answer(200, {"pem": self.versions[version].public.pem().decode(), "algorithm": algorithm})
        assert operation == ":asymmetricSign"
        digest = base64.b64decode(json.loads(request.body)["digest"]["sha256"])
        signature = self.versions[version].key.sign(digest, _OVER_A_DIGEST)
        return Answer(200, {"signature": base64.b64encode(signature).decode()})

    def connect(self, monkeypatch, secret=SECRET, host=None):
        from google.auth.exceptions import DefaultCredentialsError
        from google.cloud.kms_v1 import KeyManagementServiceClient
        from google.oauth2.credentials import Credentials

        def default(*_, **__):
            if secret is None:
                raise DefaultCredentialsError
            return Credentials(secret), "p"

        monkeypatch.setattr("google.auth.default", default)
        options = {"api_endpoint": f"http://{host or self.host}"}
        client = functools.partial(KeyManagementServiceClient, client_options=options)
        monkeypatch.setattr("agentpack.trust.methods.gcp.KeyManagementServiceClient", client)
        return self.uri


class Azure(_Versions):
    def __init__(self, folder):
        super().__init__()
        self.authority = Authority(folder)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(self.authority.certificate_file, self.authority.key_file)

    @property
    def uri(self):
        return f"azurekms://{self.host}/release"

    @property
    def missing(self):
        return f"azurekms://{self.host}/absent"

    @property
    def wrong_types(self):
        return (f"azurekms://{self.host}/rsa", f"azurekms://{self.host}/p384")

    def __call__(self, request):
        if "Authorization" not in request.headers:
            # The SDK wants the resource to be a parent domain of the vault's. It is a name only, and is never called.
            resource = f"https://{self.host.partition('.')[2]}"
            challenge = f'Bearer authorization="https://{self.host}/tenant", resource="{resource}"'
            return Answer(401, headers={"WWW-Authenticate": challenge})
        if request.headers["Authorization"] != f"Bearer {SECRET}":
            return self._json(403, {"error": {"code": "Forbidden", "message": str(request.headers)}})
        name, version, operation = [*request.path.split("/")[2:], "", ""][:3]
        if name == "absent":
            return self._json(404, {"error": {"code": "KeyNotFound", "message": "not found"}})
        version = version or str(len(self.versions))
        key, key_id = self.versions[version].key, f"https://{self.host}/keys/{name}/{version}"
        if operation == "sign":
            body = json.loads(request.body)
            assert body["alg"] == "ES256"
            r, s = utils.decode_dss_signature(key.sign(base64.urlsafe_b64decode(body["value"] + "=="), _OVER_A_DIGEST))
            return self._json(200, {"kid": key_id, "value": _urlsafe(r.to_bytes(32) + s.to_bytes(32))})
        point = key.public_key().public_numbers()
        members = {
            "release": {"crv": "P-256", "x": _urlsafe(point.x.to_bytes(32)), "y": _urlsafe(point.y.to_bytes(32))},
            "p384": {"crv": "P-384"},
            "rsa": {"kty": "RSA"},
        }[name]
        described = {"kid": key_id, "kty": "EC-HSM", "key_ops": ["sign", "verify"], **members}
        return self._json(200, {"key": described, "attributes": {"enabled": True}})

    def _json(self, status, body):
        return Answer(status, body, {"Content-Type": "application/json"})

    def connect(self, monkeypatch, secret=SECRET, host=None):
        from azure.core.credentials import AccessToken
        from azure.identity import CredentialUnavailableError

        class Credential:
            def get_token(self, *_, **__):
                if secret is None:
                    raise CredentialUnavailableError("no login")
                return AccessToken(secret, int(time.time()) + 3600)

        monkeypatch.setattr("agentpack.trust.methods.azure.DefaultAzureCredential", lambda **_: Credential())
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(self.authority.certificate_file))
        return f"azurekms://{host or self.host}/release"


def _urlsafe(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


@contextmanager
def served(service):
    with serving(service, getattr(service, "tls", None)) as service.host:
        yield service
