"""The hosts and the secrets that a definition names."""

import re
from collections.abc import Iterable, Iterator

from agentpack.core.jsondata import JsonObject, leaves, select_texts, texts_in
from agentpack.core.secrets.names import is_secret_variable_name
from agentpack.frameworks.grants import UNKNOWN_HOST

_PORTS = {"https": "443", "wss": "443", "http": "80", "ws": "80"}
_URL_IN_TEXT = re.compile(r"""(?i)\b([a-z][a-z0-9]{0,31})://([^\s"'`<>|;,)]*)(?=([^\s/]*))""")
# What follows the place where a URL seems to end, and may still be part of its host.
_HOST_GOES_ON = re.compile(r""".*@|["'`]+[\w.$-]""")
# These name a file or an entry in a password manager.
_LOCAL_SCHEMES = ("file", "unix", "npipe", "sqlite", "sqlite3", "op")
_LOOPBACK_WITH_VARIABLE_PORT = re.compile(
    r"(?ai)\w+://(localhost|127\.0\.0\.1|\[::1\]):(?:\$\{(?:env:)?\w+\}|\{env:\w+\}|\$\w+)(?:[/?#].*)?"
)
# Only what every URL parser reads the same way.
_PLAIN_URL = re.compile(
    r"(?ai)([a-z][a-z0-9]*)://(?:[\w.~%:${}-]*@)?([a-z0-9_.-]+|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?(?:[/?#].*)?"
)
_DEFAULT = re.compile(r"\$\{\w+:-([^}]*)\}")
# `${V}`, `${env:V}`, `${V:-default}`, `{env:V}` and `$V`.
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(:-[^}]*)?\}|\{env:(\w+)\}|\$([A-Z_][A-Z0-9_]*)", re.ASCII)
_VARIABLE_LISTS = ("env_keys.*", "env_vars.*", "bearer_token_env_var", "env_http_headers.*")


def endpoint_of(url: str) -> str:
    """`host:port`, or `host` if the port cannot be told. A variable counts by its default."""
    url = _DEFAULT.sub(r"\1", url)
    loopback = _LOOPBACK_WITH_VARIABLE_PORT.fullmatch(url)
    if loopback is not None:
        return loopback[1].lower()
    found = _PLAIN_URL.fullmatch(url)
    if found is None:
        return UNKNOWN_HOST
    scheme, host, port = found.groups()
    port = port or _PORTS.get(scheme.lower())
    return f"{host.lower()}:{port}" if port else host.lower()


def endpoints_in(texts: Iterable[str]) -> Iterator[str]:
    for text in texts:
        if "://" not in text:
            continue
        for scheme, rest, after in _URL_IN_TEXT.findall(_DEFAULT.sub(r"\1", text)):
            if scheme.lower() in _LOCAL_SCHEMES:
                continue
            # A database's URL may list several hosts.
            lists_hosts = scheme.lower() not in _PORTS and after.startswith(",")
            if "/" not in rest and (lists_hosts or _HOST_GOES_ON.match(after)):
                yield UNKNOWN_HOST
            else:
                yield endpoint_of(f"{scheme}://{rest}")


def secrets_in(definition: JsonObject) -> list[str]:
    names = [name for pattern in _VARIABLE_LISTS for _, name in select_texts(definition, pattern)]
    found = [name for name in names if is_secret_variable_name(name)]
    found += texts_in(definition.get("bearer_token_env_var"))
    for pointer, value in leaves(definition):
        # Whatever fills an Authorization header or a FOO_TOKEN slot is a secret, whatever it is called.
        slot = str(pointer[-1]).upper().replace("-", "_")
        for match in _VARIABLE.finditer(value if isinstance(value, str) else ""):
            name = match[1] or match[3] or match[4]
            if is_secret_variable_name(name) or (
                name.isupper() and (slot == "AUTHORIZATION" or is_secret_variable_name(slot))
            ):
                found.append(name)
    return sorted(set(found))
