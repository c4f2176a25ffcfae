"""Which proxy a request goes through. A proxy's address may hold a password, so no message repeats it."""

import base64
import os
import re
import urllib.request
from urllib.parse import unquote, unquote_to_bytes, urlsplit

import requests.utils

from agentpack.core.errors import UsageError
from agentpack.core.hosts import host_of, is_loopback

PROXY_HINT = "check the address and the login in HTTPS_PROXY or HTTP_PROXY, or name this host in NO_PROXY"


def proxy_for(origin: str) -> str | None:
    host = host_of(origin) or ""
    if is_loopback(host) or _is_exempt(host):
        return None
    proxy = requests.utils.select_proxy(origin, requests.utils.get_environ_proxies(origin))
    if not proxy:
        return None
    if "://" not in proxy:
        proxy = f"http://{proxy}"
    # A bare "/" or "#" in a password would end the host early, and the request would go to the user's name.
    if not re.fullmatch(r"(?i)(?:https?|socks[45][ah]?)://(?:[^/?#\\\[\]]*@)?[\w.\[\]:-]+/?", proxy.strip()):
        hint = "write http://host:port; in a login before the host, percent-encode any of / ? # \\ [ ] %"
        raise UsageError.of("setting-invalid", "the proxy in HTTPS_PROXY or HTTP_PROXY is not an address", hint=hint)
    return proxy.strip()


def proxy_login(proxy: str) -> str | None:
    """For `Proxy-Authorization: Basic`. requests would refuse a password that is not Latin-1."""
    address = urlsplit(proxy)
    if not address.username:
        return None
    return base64.b64encode(unquote_to_bytes(os.fsencode(f"{address.username}:{address.password or ''}"))).decode()


def proxy_secrets(proxy: str) -> set[str]:
    password = urlsplit(proxy).password or ""
    return {password, unquote(password), proxy_login(proxy) or ""}


def _is_exempt(host: str) -> bool:
    """Two spellings that Docker takes in NO_PROXY and requests does not: `*.example.com` and `address:port`."""
    listed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    names = {"no": listed.replace("*.", ".")}
    return bool(urllib.request.proxy_bypass_environment(host, names))  # type: ignore[attr-defined]
