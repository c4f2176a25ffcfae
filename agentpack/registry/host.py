"""What the repositories of one registry share during an operation: connections, the login and known features."""

import threading
from collections.abc import Callable
from typing import Any

import requests

from agentpack.core.context import Context
from agentpack.core.hosts import is_loopback
from agentpack.registry.auth import Authenticator, Login
from agentpack.registry.credentials import Credentials, find_credentials
from agentpack.registry.http import Connection, TransientError, origin_of, speaks_tls
from agentpack.registry.login_files import is_within, stored_namespaces

_OPENING = threading.Lock()


class Host:
    """Several threads may use it at once."""

    def __init__(self, name: str, context: Context, find_login: Callable[[], Credentials | None]) -> None:
        self.api_host = "registry-1.docker.io" if name == "docker.io" else name
        self.scheme = "http" if context.plain_http or is_loopback(name) else "https"
        self.login = Login(find_login)
        # `None` until one of its repositories was asked.
        self.has_referrers_api: bool | None = None
        self._name = name
        self._connection = Connection(name, context.ca_file, self.login.keep_secret)
        self._may_be_tls = is_loopback(name) and not context.plain_http
        self._authenticators: dict[object, Authenticator] = {}
        self._lock = threading.Lock()

    def authenticator(self, scopes: list[str], *, anonymous_will_do: bool) -> Authenticator:
        """The same one for the same scopes, so that their token is fetched once."""
        new = self.new_authenticator(scopes, anonymous_will_do=anonymous_will_do)
        with self._lock:
            return self._authenticators.setdefault((*scopes, anonymous_will_do), new)

    def new_authenticator(self, scopes: list[str], *, anonymous_will_do: bool) -> Authenticator:
        return Authenticator(
            self._name, list(scopes), self._connection, self.login, anonymous_will_do=anonymous_will_do
        )

    def note_referrers_api(self, is_there: bool) -> None:
        with self._lock:
            self.has_referrers_api = self.has_referrers_api or is_there

    def send(self, method: str, url: str, headers: dict[str, str], data: Any) -> requests.Response | None:
        """`None` if this shows that a loopback host wants HTTPS after all."""
        try:
            response = self._connection.send(method, url, headers, data)
        except TransientError:
            if self._wants_tls(url):
                return None
            raise
        if response.status_code != 400:
            self._may_be_tls = False
        elif self._wants_tls(url):
            response.close()
            return None
        return response

    def _wants_tls(self, failed_url: str) -> bool:
        """Probes once. Other threads' requests may have left over HTTP before that, and they get the same answer."""
        if origin_of(failed_url) != origin_of(f"http://{self.api_host}"):
            return False
        with self._lock:
            if self._may_be_tls and speaks_tls(self.api_host):
                self.scheme = "https"
            self._may_be_tls = False
            return self.scheme == "https"


def shared_host(name: str, repository: str, context: Context) -> Host:
    """A namespace with a login of its own counts as a host of its own."""
    with _OPENING:
        if name not in context.hosts:
            context.hosts[name] = stored_namespaces(name)
        around = [namespace for namespace in context.hosts[name] if is_within(repository, namespace)]
        namespace = max(around, key=len, default="")
        key = (name, namespace, context.plain_http, context.ca_file)
        if key not in context.hosts:
            context.hosts[key] = Host(name, context, lambda: find_credentials(name, namespace))
        host: Host = context.hosts[key]
    return host
