"""Patterns for a server's URL. Scheme, host, port, path and query are compared one by one.

Only a URL that every client reads the same way is parsed. Any other matches nothing.
"""

import re
from fnmatch import fnmatchcase
from typing import NamedTuple

_DEFAULT_PORTS = {"http": "80", "https": "443", "ws": "80", "wss": "443"}
_LABEL = r"[a-z0-9_*-]+"
_URL = re.compile(
    r"(?P<scheme>https?|wss?)://"
    rf"(?P<host>{_LABEL}(?:\.{_LABEL})*|\[[0-9a-f:]+\])"
    r"(?::(?P<port>[1-9][0-9]{0,4}|\*))?"
    r"(?P<path>/(?:[a-z0-9._~/@:=,+*-]|%[2-7][0-9a-f])*)?"
    # A variable may stand here: whatever it holds, it comes too late to change the host or the path.
    r"(?P<query>\?[a-z0-9._~/@:=,+*%&${}-]*)?",
    re.ASCII | re.IGNORECASE,
)
# A dot segment, or an escaped `%`, `.`, `/` or `\`, which a server may decode into one.
_MAY_CLIMB = re.compile(r"/\.\.?(?:/|$)|%(?:25|2e|2f|5c)|\.\.%", re.IGNORECASE)


class Url(NamedTuple):
    scheme: str
    host: str
    port: str
    path: str
    query: str


def parse_url(text: str) -> Url | None:
    """A URL or a pattern for one, if it is plain."""
    found = _URL.fullmatch(text)
    if found is None:
        return None
    parts = found.groupdict("")
    if _MAY_CLIMB.search(parts["path"]):
        return None
    scheme = parts["scheme"].lower()
    port = parts["port"] or _DEFAULT_PORTS[scheme]
    return Url(scheme, parts["host"].lower(), port, parts["path"] or "/", parts["query"])


def url_matches(pattern: Url, text: str) -> bool:
    url = parse_url(text)
    if url is None or "*" in url.host + url.port:
        return False
    return (
        pattern.scheme == url.scheme
        and _host_matches(pattern.host, url.host)
        and pattern.port in ("*", url.port)
        and fnmatchcase(url.path, pattern.path)
        and _query_matches(pattern, url)
    )


def _host_matches(pattern: str, host: str) -> bool:
    """A first label of `*` stands for one label or more. Any other `*` stays within its label."""
    if pattern == host:
        return True
    wanted, labels = pattern.split("."), host.split(".")
    if wanted[0] == "*":
        labels = labels[-len(wanted) :]
    # To `fnmatchcase`, an IPv6 address in brackets would be a set of characters.
    return "[" not in pattern and len(labels) == len(wanted) and all(map(fnmatchcase, labels, wanted))


def _query_matches(pattern: Url, url: Url) -> bool:
    if not pattern.query and pattern.path.endswith("*"):
        return True
    # Each query starts with `?`, which as a pattern matches itself.
    return fnmatchcase(url.query, pattern.query)
