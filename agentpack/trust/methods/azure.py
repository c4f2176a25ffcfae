"""A key in Azure Key Vault: `azurekms://HOST/NAME[/VERSION]`."""

import hashlib
import logging

from azure.core import exceptions
from azure.identity import DefaultAzureCredential
from azure.keyvault.keys import KeyClient, KeyVaultKey
from azure.keyvault.keys.crypto import SignatureAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec

from agentpack.core.errors import AgentpackError
from agentpack.trust.keys import PublicKey
from agentpack.trust.methods import service_uris
from agentpack.trust.methods.remote import KeyHome, der_signature, timeout_seconds

_LOGIN_HINT = "run `az login` or set the AZURE_* variables; the identity needs the key permissions get and sign"

# With no handler, Python prints the SDK's warnings, which quote what the login service answered.
logging.getLogger("azure").addHandler(logging.NullHandler())


class AzureKey:
    def __init__(self, uri: str) -> None:
        found = service_uris.parse_azure(uri)
        self._home = KeyHome("Azure Key Vault", uri, _LOGIN_HINT, "a key of type EC or EC-HSM on the curve P-256")
        timeout = timeout_seconds()
        with self._home.explaining(_explain):
            vault = KeyClient(
                f"https://{found['host']}",
                DefaultAzureCredential(connection_timeout=timeout, read_timeout=timeout, retry_total=0),
                connection_timeout=timeout,
                read_timeout=timeout,
                retry_total=0,
                permit_redirects=False,
            )
            described = vault.get_key(found["name"], found["version"])
            self.public = self._public_key(described)
            # With its version, so that a rotation cannot part the signatures from the public key.
            self._client = vault.get_cryptography_client(found["name"], key_version=described.properties.version)

    def sign(self, message: bytes) -> bytes:
        digest = hashlib.sha256(message).digest()
        with self._home.explaining(_explain):
            return der_signature(self._client.sign(SignatureAlgorithm.es256, digest).signature)

    def _public_key(self, described: KeyVaultKey) -> PublicKey:
        # The SDK sets a key's members at run time.
        members = vars(described.key)
        if members["crv"] != "P-256":
            kind = members["crv"] or members["kty"]
            raise self._home.wrong_type(getattr(kind, "value", kind))
        x = int.from_bytes(members["x"])
        y = int.from_bytes(members["y"])
        return PublicKey(ec.EllipticCurvePublicNumbers(x, y, ec.SECP256R1()).public_key())


def _explain(home: KeyHome, cause: Exception) -> AgentpackError:
    reason = type(cause).__name__
    if isinstance(cause, exceptions.ServiceRequestError | exceptions.ServiceResponseError):
        return home.unreachable(reason)
    if isinstance(cause, exceptions.ClientAuthenticationError):
        if cause.status_code is None:
            return home.no_login()
        return home.refused(f"HTTP {cause.status_code}")
    if isinstance(cause, exceptions.HttpResponseError) and cause.status_code is not None:
        return home.for_status(cause.status_code, f"HTTP {cause.status_code}")
    return home.failed(reason, "check that the URI's host is a key vault, and that the key is enabled")
