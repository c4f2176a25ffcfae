"""A private Sigstore instance on loopback. Its certificate authority believes any token."""

import base64
import hashlib
import itertools
import json
import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.server import Answer, serving
from tests.support.tools import REPOSITORY, require_tool

GITHUB = "https://token.actions.githubusercontent.com"
WORKFLOW = "https://github.com/acme/agents/.github/workflows/release.yml"
AT_MAIN = f"{WORKFLOW}@refs/heads/main"

_MODULES = REPOSITORY / ".tools/node_modules"
_SINCE = {"start": "2020-01-01T00:00:00Z"}
# What makes the library look for a CI system's identity.
_CI_VARIABLES = ("GITHUB_ACTIONS", "GITLAB_CI", "BUILDKITE", "CIRCLECI", "GOOGLE_SERVICE_ACCOUNT_NAME")


class Sigstore:
    """`config` and `root` are files, for --sigstore-config and --trusted-root."""

    def __init__(self, folder, started):
        self.folder, self.url = folder, started["url"]
        self._numbers = itertools.count()
        authority = {
            "subject": {"organization": "sigstore.mock", "commonName": "sigstore"},
            "uri": self.url,
            "certChain": {"certificates": [{"rawBytes": started["authority"]}]},
            "validFor": _SINCE,
        }
        self.root = self._write(
            {
                "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
                "certificateAuthorities": [authority],
                "tlogs": [self._log(started["log"])],
                "ctlogs": [self._log(started["certificateLog"])],
                "timestampAuthorities": [],
            }
        )
        self.config = self.config_with()

    def config_with(self, *, authority=None, log=None, login=None, root=None, clock=None):
        """A config in which a service's URL, or the trusted root, is another."""
        signing = {
            "mediaType": "application/vnd.dev.sigstore.signingconfig.v0.2+json",
            "caUrls": [_service(authority or self.url)],
            "rekorTlogUrls": [_service(log or self.url)],
            "oidcUrls": [_service(login)] if login else [],
            "tsaUrls": [_service(clock)] if clock else [],
            "rekorTlogConfig": {"selector": "ANY"},
            "tsaConfig": {"selector": "ANY"},
        }
        return self._write(
            {
                "mediaType": "application/vnd.dev.sigstore.clienttrustconfig.v0.1+json",
                "trustedRoot": json.loads((root or self.root).read_text()),
                "signingConfig": signing,
            }
        )

    def token(self, identity=AT_MAIN, issuer=GITHUB, **claims):
        """`repository="owner/name"` becomes the certificate's source repository."""
        now = int(time.time())
        usual = {"iss": issuer, "sub": identity, "email": identity, "aud": "sigstore", "iat": now, "exp": now + 600}
        parts = ({"alg": "RS256"}, usual | {"certified_as": identity} | claims, f"not signed {next(self._numbers)}")
        return ".".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts)

    def flags(self, identity=AT_MAIN, issuer=GITHUB, *, config=None, **claims):
        """What `sign`, `release` or `approve` needs to sign as that identity."""
        token = self.folder / f"token-{next(self._numbers)}"
        token.write_text(self.token(identity, issuer, **claims))
        return "--keyless", "--identity-token", token, "--sigstore-config", config or self.config

    def trust_flags(self, pattern=AT_MAIN, issuer=GITHUB):
        return "--identity", pattern, "--issuer", issuer, "--trusted-root", self.root

    @contextmanager
    def github_job(self, monkeypatch, identity=AT_MAIN):
        """The environment of a job that may ask for tokens. Yields those that it has been given."""
        given = []

        def respond(request):
            if request.headers["Authorization"] != "bearer job-secret" or request.query["audience"] != ["sigstore"]:
                return Answer(403)
            given.append(self.token(identity, repository="/".join(identity.split("/")[3:5])))
            return Answer(200, {"value": given[-1]})

        with serving(respond) as host, monkeypatch.context() as job:
            job.setenv("GITHUB_ACTIONS", "true")
            job.setenv("ACTIONS_ID_TOKEN_REQUEST_URL", f"http://{host}/token")
            job.setenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "job-secret")
            yield given

    def _log(self, key):
        return {
            "baseUrl": self.url,
            "hashAlgorithm": "SHA2_256",
            "publicKey": {"rawBytes": key, "keyDetails": "PKIX_ECDSA_P256_SHA_256", "validFor": _SINCE},
            "logId": {"keyId": base64.b64encode(hashlib.sha256(base64.b64decode(key)).digest()).decode()},
        }

    def _write(self, document):
        path = self.folder / f"document-{next(self._numbers)}.json"
        path.write_text(json.dumps(document, indent=2))
        return path


def _service(url):
    return {"url": url, "majorApiVersion": 1, "validFor": _SINCE, "operator": "example.com"}


@contextmanager
def running_sigstore(folder):
    node = require_tool("node")
    if not (_MODULES / "@sigstore/mock").is_dir():
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("@sigstore/mock is not installed; .ci/run shows how to install it")
    command = [node, Path(__file__).with_name("sigstore_server.mjs"), _MODULES]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Sigstore(folder, json.loads(process.stdout.readline()))
        finally:
            process.kill()


@pytest.fixture(scope="session")
def sigstore_server(tmp_path_factory):
    with running_sigstore(tmp_path_factory.mktemp("sigstore")) as instance:
        yield instance


@pytest.fixture(scope="session")
def other_sigstore(tmp_path_factory):
    with running_sigstore(tmp_path_factory.mktemp("other-sigstore")) as instance:
        yield instance


@pytest.fixture
def sigstore(sigstore_server, monkeypatch):
    """With no identity from the machine that runs the tests, and no way to a public service or a metadata address."""
    for name in _CI_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("id._internal.oidc.ambient.detect_gcp", lambda _audience: None)
    monkeypatch.setattr("sigstore._internal.tuf.Updater", lambda **_: pytest.fail("a public service was to be asked"))
    monkeypatch.setattr("webbrowser.open", lambda _url: pytest.fail("a browser was to be opened"))
    return sigstore_server
