"""A key in Google Cloud KMS: `gcpkms://projects/P/locations/L/keyRings/R/cryptoKeys/K[/cryptoKeyVersions/N]`."""

import hashlib

import requests
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from google.api_core.exceptions import GoogleAPICallError
from google.auth import exceptions
from google.cloud.kms_v1 import CryptoKeyVersion, KeyManagementServiceClient

from agentpack.core.errors import AgentpackError
from agentpack.trust.methods import service_uris
from agentpack.trust.methods.remote import KeyHome, timeout_seconds

_LOGIN_HINT = (
    "run `gcloud auth application-default login` or set GOOGLE_APPLICATION_CREDENTIALS; "
    "the account needs roles/cloudkms.signerVerifier, and roles/cloudkms.viewer if the URI has no version"
)
_ALGORITHM = "EC_SIGN_P256_SHA256"


class GcpKey:
    def __init__(self, uri: str) -> None:
        found = service_uris.parse_gcp(uri)
        self._home = KeyHome("Google Cloud KMS", uri, _LOGIN_HINT, f"a key with the algorithm {_ALGORITHM}")
        self._timeout = timeout_seconds()
        with self._home.explaining(_explain):
            # Not gRPC, whose threads make it unsafe to fork the workers that build a workspace.
            self._client = KeyManagementServiceClient(transport="rest")
            if found["version"]:
                self._version = f"{found['key']}/cryptoKeyVersions/{found['version']}"
            else:
                self._version = self._newest_version(found["key"])
            described = self._client.get_public_key(name=self._version, retry=None, timeout=self._timeout)
            self._check_algorithm(described.algorithm)
            self.public = self._home.p256(load_pem_public_key(described.pem.encode()))

    def sign(self, message: bytes) -> bytes:
        request = {"name": self._version, "digest": {"sha256": hashlib.sha256(message).digest()}}
        with self._home.explaining(_explain):
            return self._client.asymmetric_sign(request, retry=None, timeout=self._timeout).signature

    def _newest_version(self, key: str) -> str:
        request = {"parent": key, "filter": "state=ENABLED"}
        versions = list(self._client.list_crypto_key_versions(request, retry=None, timeout=self._timeout))
        if not versions:
            raise self._home.not_found("enabled version of this key")
        newest = max(versions, key=lambda version: int(version.name.rpartition("/")[2]))
        self._check_algorithm(newest.algorithm)
        return newest.name

    def _check_algorithm(self, algorithm: CryptoKeyVersion.CryptoKeyVersionAlgorithm) -> None:
        # An algorithm that is newer than the SDK arrives as a bare number.
        name = getattr(algorithm, "name", str(algorithm))
        if name != _ALGORITHM:
            raise self._home.wrong_type(name)


def _explain(home: KeyHome, cause: Exception) -> AgentpackError:
    reason = type(cause).__name__
    if isinstance(cause, exceptions.DefaultCredentialsError):
        return home.no_login()
    if isinstance(cause, exceptions.RefreshError | exceptions.OAuthError):
        return home.refused(reason)
    if isinstance(cause, exceptions.TransportError | requests.ConnectionError | requests.Timeout):
        return home.unreachable(reason)
    if isinstance(cause, GoogleAPICallError) and cause.code is not None:
        return home.for_status(cause.code, reason)
    return home.failed(reason)
