"""Hosts, and egress patterns: `host` or `*.host`, either with `:port`. No port means any port."""

import ipaddress
import re
from collections.abc import Iterable


def covers(pattern: str, wanted: str) -> bool:
    """Whether everything that `wanted` can reach, `pattern` can reach too."""
    host, port = _split(pattern)
    wanted_host, wanted_port = _split(wanted)
    if port is not None and port != wanted_port:
        return False
    return host == wanted_host or (host.startswith("*.") and wanted_host.endswith(host[1:]))


def any_covers(patterns: Iterable[str], wanted: str) -> bool:
    return any(covers(pattern, wanted) for pattern in patterns)


def _split(pattern: str) -> tuple[str, str | None]:
    host, colon, port = pattern.partition(":")
    host = host.lower().removesuffix(".")
    if not colon:
        return host, None
    return host, port.lstrip("0")


def host_of(url: str) -> str | None:
    """The `host[:port]` of a URL, without user or password."""
    found = re.match(r"[A-Za-z][A-Za-z0-9+.-]*://(?:[^/?#]*@)?([^/?#]+)", url)
    return found[1].lower() if found else None


def is_loopback(host: str) -> bool:
    name = re.sub(r":[0-9]+$", "", host).strip("[]").lower()
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name.removesuffix(".") == "localhost"
