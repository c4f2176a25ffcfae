"""One HTTP exchange at a time: timeouts, no redirects, no netrc, and failures sorted by whether they can heal."""

import email.utils
import os
import re
import socket
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.cookiejar import DefaultCookiePolicy
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests
import urllib3

from agentpack.core import limits
from agentpack.core.about import VERSION
from agentpack.core.context import PathLike
from agentpack.core.errors import StorageError
from agentpack.core.hosts import host_of
from agentpack.core.proxies import PROXY_HINT, proxy_for, proxy_secrets
from agentpack.registry.adapter import SLOWEST_RATE, Adapter, TooSlow, timeout_seconds
from agentpack.registry.tls import TlsSettings

_Result = TypeVar("_Result")

# Unless AGENTPACK_TIMEOUT is set, the very first request gets this long, so that a wrong address fails within 10 s.
_FIRST_CONTACT = 8
_PAUSES = (0.25, 0.5, 1.0, 2.0)
_LONGEST_RETRY_AFTER = 30
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
_READ_STEP = 256 * limits.KIB
_CA_HINT = "pass its CA with --ca-file, name it in SSL_CERT_FILE, or add it to the system's store"


class TransientError(Exception):
    """A failure that another attempt may not meet."""

    def __init__(self, host: str, reason: str, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.host, self.reason, self.retry_after = host, reason, retry_after


def with_retries(attempt: Callable[[], _Result]) -> _Result:
    pauses = fresh_pauses()
    while True:
        try:
            return attempt()
        except TransientError as failure:
            pause_after(failure, pauses)


def fresh_pauses() -> Iterator[float]:
    return iter(_PAUSES)


def pause_after(failure: TransientError, pauses: Iterator[float]) -> None:
    pause = next(pauses, None)
    if pause is None or (failure.retry_after or 0) > _LONGEST_RETRY_AFTER:
        hint = "run the command again later; what was transferred is kept"
        raise StorageError.of("registry-failed", failure.reason, path=failure.host, hint=hint) from None
    time.sleep(max(pause, failure.retry_after or 0))


class Connection:
    """A pool of connections, which several threads may use at once."""

    def __init__(self, registry: str, ca_file: PathLike | None, keep_secret: Callable[[str], None]) -> None:
        self._keep_secret = keep_secret
        self._answered: set[str] = set()
        self._proxies: dict[str, dict[str, str]] = {}
        self._session = _new_session(TlsSettings(registry, ca_file))

    def send(self, method: str, url: str, headers: dict[str, str], data: Any = None) -> requests.Response:
        host = host_of(url) or "the registry"
        is_first = host not in self._answered and data is None
        timeout = timeout_seconds()
        if not self._answered and not os.environ.get(limits.TIMEOUT.setting):
            timeout = _FIRST_CONTACT
        try:
            request = self._session.prepare_request(requests.Request(method, url, headers, data=data))
            proxies = self._proxies_for(origin_of(str(request.url)))
            response = self._session.send(request, allow_redirects=False, timeout=timeout, stream=True, proxies=proxies)
        except TooSlow:
            raise _too_slow(host) from None
        except (requests.RequestException, urllib3.exceptions.HTTPError, ValueError) as cause:
            raise _explain(host, cause, is_first) from None
        self._answered.add(host)
        if response.status_code == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
            response.close()
            raise _proxy_refused(host, response.status_code)
        if response.status_code in _TRANSIENT_STATUSES:
            response.close()
            reason = f"it answered {response.status_code} {HTTPStatus(response.status_code).phrase}"
            raise TransientError(host, reason, _retry_after(response.headers.get("Retry-After", "")))
        return response

    def has_plain_proxy(self) -> bool:
        """Without a tunnel, a proxy's own refusal looks like the registry's."""
        return any(proxies and origin.startswith("http:") for origin, proxies in self._proxies.copy().items())

    def _proxies_for(self, origin: str) -> dict[str, str]:
        """Reading them from the environment costs as much as a request, so it is done once."""
        if origin not in self._proxies:
            proxies = {}
            if proxy := proxy_for(origin):
                proxies["all"] = proxy
                for secret in proxy_secrets(proxy):
                    self._keep_secret(secret)
            self._proxies[origin] = proxies
        return self._proxies[origin]


def _new_session(tls: TlsSettings) -> requests.Session:
    session = requests.Session()
    # This keeps requests from reading ~/.netrc; and a redirect's body is never read.
    session.trust_env = False
    session.get_redirect_target = lambda resp: None  # type: ignore[method-assign]
    # Harbor takes a client that returns its cookie for a browser, and then wants a CSRF token.
    session.cookies.set_policy(DefaultCookiePolicy(allowed_domains=[]))
    session.headers.update({"User-Agent": f"agentpack/{VERSION}", "Accept-Encoding": "identity"})
    for scheme in ("http://", "https://"):
        session.mount(scheme, Adapter(tls))
    return session


def body_chunks(response: requests.Response, *, decode: bool = False) -> Iterator[bytes]:
    with _reading(response):
        # Not `stream`, which drops what has arrived of a chunk when the connection breaks.
        while chunk := response.raw.read1(_READ_STEP, decode_content=decode):
            yield chunk
        if response.raw.length_remaining:
            raise urllib3.exceptions.ProtocolError
        response.raw.release_conn()


def read_body(response: requests.Response, limit: limits.Limit = limits.DOCUMENT_BYTES) -> bytes:
    body = bytearray()
    for chunk in body_chunks(response, decode=True):
        body += chunk
        limit.check(len(body), host_of(response.url))
    return bytes(body)


def speaks_tls(host: str) -> bool:
    """For a loopback host, which may use either scheme. Only shakes hands, and sends nothing."""
    address = urlsplit(f"//{host}")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    try:
        with socket.create_connection((address.hostname, address.port or 443), 1) as plain, context.wrap_socket(plain):
            return True
    except OSError as cause:
        # A server that wants a client certificate ends the handshake with an alert.
        return "_ALERT_" in str(cause)


def origin_of(url: str) -> str:
    scheme = url.partition(":")[0].lower()
    default_port = ":443" if scheme == "https" else ":80"
    host = urlsplit(url).netloc.lower().removesuffix(default_port)
    return f"{scheme}://{host}"


def with_query(url: str, query: str) -> str:
    separator = "&" if "?" in url else "?"
    return url + separator + query


@contextmanager
def _reading(response: requests.Response) -> Iterator[None]:
    try:
        yield
    except TooSlow:
        raise _too_slow(host_of(response.url)) from None
    except (urllib3.exceptions.HTTPError, OSError):
        raise TransientError(host_of(response.url) or "", "the connection broke during a download") from None
    finally:
        response.close()


def _explain(host: str, cause: Exception, is_first: bool) -> Exception:
    """The cause's own text holds the URL, whose query may be a secret, so it is only searched."""
    text = str(cause)
    tunnel = re.search(r"Tunnel connection failed: ([0-9]{3})", text)
    if tunnel and (is_first or int(tunnel[1]) not in _TRANSIENT_STATUSES):
        return _proxy_refused(host, int(tunnel[1]))
    if re.search(r"ALERT_(?:CERTIFICATE_\w+|BAD_CERTIFICATE|UNKNOWN_CA|HANDSHAKE_FAILURE)", text):
        message = "it refused the TLS handshake, and may want a client certificate or another one"
        hint = f"put client.cert and client.key in ~/.docker/certs.d/{host}/"
        return StorageError.of("tls-untrusted", message, path=host, hint=hint)
    if "CERTIFICATE_VERIFY_FAILED" in text or "SSLCertVerificationError" in text:
        detail = re.search(r"certificate verify failed: ([\w ,.'-]+)", text)
        message = "its TLS certificate is not trusted"
        if detail:
            message += f" ({detail[1].strip()})"
        return StorageError.of("tls-untrusted", message, path=host, hint=_CA_HINT)
    if "dependencies for SOCKS" in text:
        hint = "name an HTTP proxy in HTTPS_PROXY or HTTP_PROXY"
        return StorageError.of("registry-unreachable", "a SOCKS proxy is set, and cannot be used", path=host, hint=hint)
    if isinstance(cause, ValueError):
        return StorageError.of("registry-failed", "it gave an address or a token that cannot be used", path=host)
    timed_out = isinstance(cause, requests.Timeout) or "timed out" in text
    if is_first and re.search(r"WRONG_VERSION_NUMBER|record layer failure|UNKNOWN_PROTOCOL", text):
        return StorageError.of("registry-unreachable", "it does not speak HTTPS", path=host, hint="pass --plain-http")
    if is_first and isinstance(cause, requests.exceptions.ProxyError):
        return StorageError.of("registry-unreachable", "the proxy could not be reached", path=host, hint=PROXY_HINT)
    if is_first and timed_out:
        hint = "check the host, the port and the network, or set AGENTPACK_TIMEOUT to wait longer"
        return StorageError.of("registry-unreachable", "it did not answer in time", path=host, hint=hint)
    if is_first and re.search(r"NewConnectionError|NameResolutionError|Failed to", text):
        hint = "check the host, the port and the network"
        return StorageError.of("registry-unreachable", "no connection could be made", path=host, hint=hint)
    if timed_out:
        return TransientError(host, "it did not answer in time (AGENTPACK_TIMEOUT)")
    return TransientError(host, "the connection broke")


def _proxy_refused(host: str, status: int) -> StorageError:
    message = f"the proxy did not connect to it, and answered {status}"
    if status in (401, 407):
        message = f"the proxy needs a login, or refused the one that was given ({status})"
    return StorageError.of("registry-unreachable", message, path=host, hint=PROXY_HINT)


def _too_slow(host: str | None) -> StorageError:
    message = f"it sent less than {SLOWEST_RATE:,} bytes a second for {timeout_seconds()} s (AGENTPACK_TIMEOUT)"
    hint = "run the command again later; what was transferred is kept"
    return StorageError.of("registry-failed", message, path=host, hint=hint)


def _retry_after(value: str) -> float | None:
    if re.fullmatch(r"[0-9]{1,9}", value):
        return float(value)
    try:
        return email.utils.parsedate_to_datetime(value).timestamp() - time.time()
    except ValueError:
        return None
