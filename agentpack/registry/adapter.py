"""Gives the connections of requests our TLS settings, our proxy login and our floor on the rate."""

import threading
from functools import partial
from typing import Any

from requests.adapters import HTTPAdapter

from agentpack.registry.pace import PacedResponse
from agentpack.registry.proxies import proxy_login
from agentpack.registry.tls import TlsSettings

# Enough for a workspace's releases at once. A connection is opened only when all others are busy.
_POOL_SIZE = 128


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
