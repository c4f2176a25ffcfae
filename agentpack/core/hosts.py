"""Hosts, and egress patterns: `host` or `*.host`, either with `:port`. No port means any port."""

import ipaddress
import re
from collections.abc import Iterable

_LONGEST_NAME = 255


class HostPatterns:
    """A look-up takes one step for each label of the host, however many patterns there are."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._ports: dict[str, set[str | None]] = {}
        for host, port in map(split_host, patterns):
            self._ports.setdefault(host, set()).add(port)

    def covers(self, wanted: str) -> bool:
        """Whether one of the patterns can reach everything that `wanted` can."""
        port = split_host(wanted)[1]
        return any(None in ports or port in ports for ports in self._matching(wanted))

    def ports_of(self, wanted: str) -> set[str | None]:
        """The ports that the patterns allow on the host of `wanted`. `None` is any port."""
        return set().union(*self._matching(wanted))

    def _matching(self, wanted: str) -> list[set[str | None]]:
        host = split_host(wanted)[0]
        # No longer name resolves, and the bound keeps a look-up cheap.
        dots = [at for at in range(max(len(host) - _LONGEST_NAME, 0), len(host)) if host[at] == "."]
        names = [host, *(f"*{host[at:]}" for at in dots)]
        return [self._ports[name] for name in names if name in self._ports]


def split_host(pattern: str) -> tuple[str, str | None]:
    """The name and the port, each in one spelling."""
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
