"""Requests to Sigstore's services. The library's own clients ignore the proxy, and report every failure alike."""

import ssl
from http import HTTPStatus
from typing import Any

import truststore
import urllib3
from sigstore._internal import DEFAULT_RETRIES
from sigstore._internal.rekor.client import RekorClient
from sigstore._internal.timestamp import TimestampError
from sigstore.models import ClientTrustConfig
from sigstore.oidc import Issuer
from sigstore.sign import SigningContext

from agentpack.core.errors import StorageError
from agentpack.core.proxies import PROXY_HINT, proxy_for, proxy_login

# "Other" failures, such as an untrusted certificate, do not heal, and the library would try them for minutes.
_RETRIES = DEFAULT_RETRIES.new(other=0)
_CA_HINT = "check the address; add its authority, or your proxy's, to the system's store or to SSL_CERT_FILE"


class Connection:
    """Stands in for one client's pool, with that pool's headers and timeout. `service` starts each message."""

    def __init__(self, service: str, pool: urllib3.PoolManager) -> None:
        self._service = service
        self._options = pool.connection_pool_kw | {"headers": pool.headers, "retries": _RETRIES}

    def request(self, method: str, url: str, **options: Any) -> urllib3.BaseHTTPResponse:
        try:
            with self._pool_for(url) as pool:
                response = pool.request(method, url, **options)
        except urllib3.exceptions.HTTPError as cause:
            raise self._failure(cause) from None
        if response.status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
            raise self._proxy_failure()
        if response.status in _RETRIES.status_forcelist:
            message = f"{self._service} is not available (HTTP {response.status})"
            raise StorageError.of("sigstore-unreachable", message, hint="try again later")
        return response

    def _pool_for(self, url: str) -> urllib3.PoolManager:
        """A new one each time, as threads cannot share a `truststore` context."""
        options: dict[str, Any] = self._options | {"ssl_context": truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}
        proxy = proxy_for(url)
        if proxy is None:
            return urllib3.PoolManager(**options)
        login = proxy_login(proxy)
        headers = {"Proxy-Authorization": f"Basic {login}"} if login else {}
        address = urllib3.util.parse_url(proxy)._replace(auth=None).url
        return urllib3.ProxyManager(address, proxy_headers=headers, **options)

    def _failure(self, cause: urllib3.exceptions.HTTPError) -> StorageError:
        reason = cause.reason if isinstance(cause, urllib3.exceptions.MaxRetryError) else cause
        if isinstance(reason, urllib3.exceptions.SSLError):
            message = f"{self._service} has a TLS certificate that is not trusted, or the handshake failed"
            return StorageError.of("tls-untrusted", message, hint=_CA_HINT)
        if isinstance(reason, urllib3.exceptions.ProxyError | urllib3.exceptions.ProxySchemeUnknown):
            return self._proxy_failure()
        hint = "check the network and the Sigstore config, then try again"
        return StorageError.of("sigstore-unreachable", f"{self._service} does not answer", hint=hint)

    def _proxy_failure(self) -> StorageError:
        message = f"the proxy could not be reached, or did not connect to {self._service}"
        return StorageError.of("sigstore-unreachable", message, hint=PROXY_HINT)


class _SpareTimestamps(Connection):
    """To an authority that a signature can do without. The library warns of this error, and goes on."""

    def request(self, method: str, url: str, **options: Any) -> urllib3.BaseHTTPResponse:
        try:
            return super().request(method, url, **options)
        except StorageError as failure:
            raise TimestampError(failure.findings[0].message) from None


class LoginService(Issuer):
    """`Issuer` makes its first request while it is created, so its pool is replaced as it is set."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_http":
            value = Connection("the login service", value)
        super().__setattr__(name, value)


def signing_context(config: ClientTrustConfig) -> SigningContext:
    context = SigningContext.from_trust_config(config)
    _connect(context._fulcio, Connection, "certificate authority")
    _connect(context._rekor, Connection, "transparency log")
    # The log's first version states the time itself.
    has_other_clock = isinstance(context._rekor, RekorClient) or len(context._tsa_clients) > 1
    for client in context._tsa_clients:
        _connect(client, _SpareTimestamps if has_other_clock else Connection, "timestamp authority")
    return context


def _connect(client: Any, kind: type[Connection], service: str) -> None:
    client._http = kind(f"Sigstore's {service}", client._http)
