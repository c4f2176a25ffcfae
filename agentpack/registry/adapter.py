"""Gives the connections of requests our TLS settings, our proxy login and our floor on the rate."""

import http.client
import io
import threading
import time
from functools import partial
from typing import Any

from requests.adapters import HTTPAdapter

from agentpack.core import limits
from agentpack.core.proxies import proxy_login
from agentpack.registry.tls import TlsSettings

# Enough for a workspace's releases at once. A connection is opened only when all others are busy.
_POOL_SIZE = 128
SLOWEST_RATE = limits.KIB
# A socket takes no timeout of any length.
_LONGEST_TIMEOUT = 1_000_000


class Adapter(HTTPAdapter):
    def __init__(self, tls: TlsSettings) -> None:
        super().__init__(pool_maxsize=_POOL_SIZE)
        self._tls = tls
        self._lock = threading.Lock()

    def get_connection_with_tls_context(self, *arguments: Any, **options: Any) -> Any:
        with self._lock:
            pool: Any = super().get_connection_with_tls_context(*arguments, **options)
            pool.ConnectionCls = partial(self._new_connection, type(pool).ConnectionCls, pool.scheme)
        return pool

    def cert_verify(self, conn: Any, url: str, verify: Any, cert: Any) -> None:
        """The base class would add its own bundle to what `TlsSettings` trusts. The check itself stays on."""

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        if proxy.lower().startswith("https:") and proxy not in self.proxy_manager:
            options["proxy_ssl_context"] = TlsSettings(None, None).context()
        return super().proxy_manager_for(proxy, **options)

    def proxy_headers(self, proxy: str) -> dict[str, str]:
        login = proxy_login(proxy)
        return {"Proxy-Authorization": f"Basic {login}"} if login else {}

    def _new_connection(self, connection_class: Any, scheme: str, **options: Any) -> Any:
        if scheme == "https":
            options["ssl_context"] = self._tls.context()
        connection = connection_class(**options)
        connection.response_class = PacedResponse
        return connection


class TooSlow(Exception):
    """Less than `SLOWEST_RATE` bytes a second arrived, for as long as the timeout."""


def timeout_seconds() -> int:
    return min(max(limits.TIMEOUT.value, 1), _LONGEST_TIMEOUT)


class PacedResponse(http.client.HTTPResponse):
    """Ends a reply that arrives too slowly. A socket's timeout cannot, because every byte starts it anew.

    Below the parser, so that the floor also holds for headers, chunk sizes and a proxy's answer to CONNECT.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.fp = io.BufferedReader(_PacedReader(self.fp.detach()))


class _PacedReader(io.RawIOBase):
    """Counts only the time spent waiting, so a slow disk at this end is not held against the server."""

    def __init__(self, source: io.RawIOBase) -> None:
        self._source = source
        self._window = timeout_seconds()
        self._has_begun = False
        self._waited = 0.0
        self._received = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        if self._waited > self._window:
            raise TooSlow
        started = time.monotonic()
        count = self._source.readinto(buffer)
        # The wait for the first byte is the server's time to think, which the socket's timeout bounds.
        if self._has_begun:
            self._waited += time.monotonic() - started
        self._has_begun = True
        self._received += count or 0
        if self._received >= SLOWEST_RATE * self._window:
            self._waited, self._received = 0.0, 0
        return count

    def close(self) -> None:
        self._source.close()
        super().close()
