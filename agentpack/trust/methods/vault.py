"""A key in the transit engine of HashiCorp Vault or OpenBao: `hashivault://NAME` or `openbao://NAME`."""

import base64
import hashlib
import os
import re
import ssl
from pathlib import Path
from typing import Any

import requests
import truststore
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from requests.adapters import HTTPAdapter

from agentpack.core.errors import AgentpackError, UsageError
from agentpack.core.jsondata import JsonObject
from agentpack.core.reading import read_limited
from agentpack.trust.keys import PublicKey
from agentpack.trust.methods import service_uris
from agentpack.trust.methods.remote import KeyHome, timeout_seconds

_LOGIN_HINT = "set VAULT_TOKEN or BAO_TOKEN, or log in; the token must be allowed to read the key and to sign with it"
_KEY_TYPES = "a key of type ecdsa-p256 or ed25519 that is not derived"
_LONGEST_REASON = 200


class _WithSystemAuthorities(HTTPAdapter):
    """A company's Vault has a certificate from its own authority. Left to itself, requests knows only public ones."""

    def build_connection_pool_key_attributes(self, *arguments: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*arguments, **options)
        pool["ssl_context"] = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return host, pool


class _Settings:
    """The variables VAULT_* and BAO_*. A set that names another server is left out, so its token never goes astray."""

    def __init__(self, prefixes: tuple[str, ...]) -> None:
        addresses = {prefix: os.environ.get(f"{prefix}_ADDR", "").strip().rstrip("/") for prefix in prefixes}
        self.address = next(filter(None, addresses.values()), "")
        own = [prefix for prefix in prefixes if addresses[prefix] == self.address]
        self._prefixes = own + [prefix for prefix in prefixes if not addresses[prefix]]

    def variable(self, name: str) -> str:
        """The one that is set, or else the one to set."""
        variables = [f"{prefix}_{name}" for prefix in self._prefixes]
        return next(filter(os.environ.get, variables), variables[0])

    def get(self, name: str) -> str:
        return os.environ.get(self.variable(name), "")


class VaultKey:
    def __init__(self, uri: str) -> None:
        self._name = service_uris.parse_vault(uri)["name"]
        is_openbao = uri.startswith("openbao:")
        self._home = KeyHome("OpenBao" if is_openbao else "Vault", uri, _LOGIN_HINT, _KEY_TYPES)
        self._settings = _Settings(("BAO", "VAULT") if is_openbao else ("VAULT", "BAO"))
        self._engine_url = _engine_url(self._settings)
        self._token = _token(self._home, self._settings)
        self._timeout = timeout_seconds()
        with self._home.explaining(_explain):
            described = self._request("GET", f"keys/{self._name}")
            # Kept, so that a rotation cannot part the signatures from the public key.
            self._version = described["latest_version"]
            self.public = self._public_key(described)

    def sign(self, message: bytes) -> bytes:
        is_p256 = self.public.ed25519_bytes() is None
        if is_p256:
            message = hashlib.sha256(message).digest()
        body = {"input": base64.b64encode(message).decode(), "prehashed": is_p256, "key_version": self._version}
        with self._home.explaining(_explain):
            signed = self._request("POST", f"sign/{self._name}/sha2-256", body)
            return base64.b64decode(signed["signature"].rpartition(":")[2])

    def _public_key(self, described: JsonObject) -> PublicKey:
        kind = described["type"]
        if kind not in ("ecdsa-p256", "ed25519"):
            raise self._home.wrong_type(kind)
        if described.get("derived"):
            raise self._home.wrong_type(f"derived {kind}")
        text = described["keys"][str(self._version)]["public_key"]
        if kind == "ed25519":
            return PublicKey(Ed25519PublicKey.from_public_bytes(base64.b64decode(text)))
        return self._home.p256(load_pem_public_key(text.encode()))

    def _request(self, method: str, path: str, body: JsonObject | None = None) -> JsonObject:
        headers = {"X-Vault-Token": self._token, "X-Vault-Request": "true"}
        if self._settings.get("NAMESPACE"):
            headers["X-Vault-Namespace"] = self._settings.get("NAMESPACE")
        authority = self._settings.get("CACERT")
        with requests.Session() as session:
            if not authority:
                session.mount("https://", _WithSystemAuthorities())
            response = session.request(
                method,
                f"{self._engine_url}/{path}",
                json=body,
                headers=headers,
                # Any `auth` keeps requests from reading ~/.netrc.
                auth=lambda request: request,
                verify=authority or True,
                timeout=self._timeout,
                # requests would carry the token's header to any host.
                allow_redirects=False,
            )
        if response.is_redirect:
            hint = f"set {self._settings.variable('ADDR')} to the address of the active node"
            raise self._home.failed("it redirects elsewhere", hint)
        if not response.ok:
            raise self._refusal(response)
        data: JsonObject = response.json()["data"]
        return data

    def _refusal(self, response: requests.Response) -> AgentpackError:
        try:
            said = " ".join(" ".join(response.json()["errors"]).split())
        except (ValueError, LookupError, TypeError):
            said = ""
        said = said.replace(self._token, "[redacted]")[:_LONGEST_REASON]
        reason = said or f"HTTP {response.status_code}"
        if response.status_code == 413 or "exceeds" in said:
            return self._home.failed(reason, "use an ecdsa-p256 key, for which only a digest is sent")
        return self._home.for_status(response.status_code, reason)


def _engine_url(settings: _Settings) -> str:
    address = settings.address
    if not re.fullmatch(r"https?://[^\s@?#]+", address):
        hint = "set it to the server's address, such as https://vault.example.com:8200"
        message = f"{settings.variable('ADDR')} is not set, or is not a plain http(s) URL"
        raise UsageError.of("setting-invalid", message, hint=hint)
    authority = settings.get("CACERT")
    if authority and not os.path.isfile(authority):
        message = f"{settings.variable('CACERT')} is not a file"
        raise UsageError.of("setting-invalid", message, hint="give a file of PEM certificates")
    engine = os.environ.get("TRANSIT_SECRET_ENGINE_PATH", "").strip("/") or "transit"
    return f"{address}/v1/{engine}"


def _token(home: KeyHome, settings: _Settings) -> str:
    token = settings.get("TOKEN").strip()
    saved = Path(os.path.expanduser("~/.vault-token"))
    if not token and saved.is_file():
        token = read_limited(saved).decode(errors="replace").strip()
    if not re.fullmatch(r"[!-~]+", token):
        raise home.no_login()
    return token


def _explain(home: KeyHome, cause: Exception) -> AgentpackError:
    if isinstance(cause, requests.ConnectionError | requests.Timeout):
        return home.unreachable(type(cause).__name__)
    return home.failed(type(cause).__name__, "check that the address and TRANSIT_SECRET_ENGINE_PATH lead to the engine")
