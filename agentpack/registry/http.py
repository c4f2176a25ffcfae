"""One HTTP exchange at a time: timeouts, no redirects, no netrc, and failures sorted by whether they can heal."""

import email.utils
import re
import socket
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from http.cookiejar import DefaultCookiePolicy
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter

from agentpack.core import limits
from agentpack.core.about import VERSION
from agentpack.core.context import PathLike
from agentpack.core.errors import StorageError
from agentpack.core.hosts import host_of, is_loopback

_Result = TypeVar("_Result")

# Until a host has answered once, it gets this long in all, so that a wrong address fails within 10 s.
_FIRST_CONTACT = (3.5, 4.5)
_PAUSES = (0.25, 0.5, 1.0, 2.0)
_LONGEST_RETRY_AFTER = 30
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
_READ_STEP = 256 * limits.KIB
# Enough for 16 releases at once, with four blobs each. A connection is opened only when all others are busy.
_POOL_SIZE = 64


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

    def __init__(self, ca_file: PathLike | None) -> None:
        self._verify = str(Path(ca_file)) if ca_file else True
        self._answered: set[str] = set()
        self._settings: dict[str, Mapping[str, Any]] = {}
        if ca_file:
            _check_ca_file(Path(ca_file))
        self._session = _new_session()

    def send(self, method: str, url: str, headers: dict[str, str], data: Any = None) -> requests.Response:
        host = host_of(url) or "the registry"
        is_first = host not in self._answered and data is None
        timeout = _FIRST_CONTACT if is_first else limits.TIMEOUT.value
        try:
            request = self._session.prepare_request(requests.Request(method, url, headers, data=data))
            settings = self._settings_for(origin_of(str(request.url)), host)
            response = self._session.send(request, allow_redirects=False, timeout=timeout, **settings)
        except (requests.RequestException, urllib3.exceptions.HTTPError, ValueError) as cause:
            raise _explain(host, cause, is_first) from None
        self._answered.add(host)
        if response.status_code in _TRANSIENT_STATUSES:
            response.close()
            reason = f"it answered {response.status_code} {HTTPStatus(response.status_code).phrase}"
            raise TransientError(host, reason, _retry_after(response.headers.get("Retry-After", "")))
        return response

    def _settings_for(self, origin: str, host: str) -> Mapping[str, Any]:
        """Proxies and CAs. Reading them from the environment costs as much as a request, so it is done once."""
        if origin not in self._settings:
            proxies = {}
            if is_loopback(host):
                proxies["no_proxy"] = host.rpartition(":")[0] or host
            self._settings[origin] = self._session.merge_environment_settings(origin, proxies, True, self._verify, None)
        return self._settings[origin]


def _new_session() -> requests.Session:
    session = requests.Session()
    # Any `auth` keeps requests from reading ~/.netrc; and a redirect's body is never read.
    session.auth = lambda request: request
    session.get_redirect_target = lambda resp: None  # type: ignore[method-assign]
    # Harbor takes a client that returns its cookie for a browser, and then wants a CSRF token.
    session.cookies.set_policy(DefaultCookiePolicy(allowed_domains=[]))
    session.headers.update({"User-Agent": f"agentpack/{VERSION}", "Accept-Encoding": "identity"})
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(pool_maxsize=_POOL_SIZE))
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
    except OSError:
        return False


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
    except (urllib3.exceptions.HTTPError, OSError):
        raise TransientError(host_of(response.url) or "", "the connection broke during a download") from None
    finally:
        response.close()


def _explain(host: str, cause: Exception, is_first: bool) -> Exception:
    """The cause's own text holds the URL, whose query may be a secret, so it is only searched."""
    text = str(cause)
    if "CERTIFICATE_VERIFY_FAILED" in text:
        detail = re.search(r"certificate verify failed: ([\w ,.'-]+)", text)
        message = "its TLS certificate is not trusted"
        if detail:
            message += f" ({detail[1].strip()})"
        return StorageError.of("tls-untrusted", message, path=host, hint="pass its CA with --ca-file")
    if isinstance(cause, ValueError):
        return StorageError.of("registry-failed", "it gave an address or a token that cannot be used", path=host)
    timed_out = isinstance(cause, requests.Timeout) or "timed out" in text
    if is_first and re.search(r"WRONG_VERSION_NUMBER|record layer failure|UNKNOWN_PROTOCOL", text):
        return StorageError.of("registry-unreachable", "it does not speak HTTPS", path=host, hint="pass --plain-http")
    if is_first and (timed_out or re.search(r"NewConnectionError|NameResolutionError|Failed to|ProxyError", text)):
        reason = "it did not answer in time" if timed_out else "no connection could be made"
        return StorageError.of(
            "registry-unreachable", reason, path=host, hint="check the host, the port and the network"
        )
    if timed_out:
        return TransientError(host, "it did not answer in time (AGENTPACK_TIMEOUT)")
    return TransientError(host, "the connection broke")


def _retry_after(value: str) -> float | None:
    if re.fullmatch(r"[0-9]{1,9}", value):
        return float(value)
    try:
        return email.utils.parsedate_to_datetime(value).timestamp() - time.time()
    except ValueError:
        return None


def _check_ca_file(path: Path) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
    except ssl.SSLError:
        raise StorageError.of("tls-untrusted", "this holds no PEM certificate", path=str(path)) from None
