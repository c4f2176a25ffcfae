"""The files in which Docker, podman and skopeo keep logins, and which of their entries is for a repository."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from agentpack.core.documents import read_document
from agentpack.core.errors import CheckFailed, StorageError, disk_errors
from agentpack.core.jsondata import JsonObject, as_object
from agentpack.core.reading import read_limited

_DOCKER_HUB = ("docker.io", "index.docker.io", "registry-1.docker.io")


def docker_folder() -> Path:
    return Path(os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker"))


def config_home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))


def docker_file() -> Path:
    return docker_folder() / "config.json"


def login_files() -> list[Path]:
    """In the order in which they are asked."""
    if named := os.environ.get("REGISTRY_AUTH_FILE"):
        files = [Path(named), docker_file()]
    elif runtime := os.environ.get("XDG_RUNTIME_DIR"):
        files = [docker_file(), Path(runtime, "containers/auth.json")]
    elif sys.platform == "linux":
        files = [docker_file(), Path(f"/run/containers/{os.getuid()}/auth.json")]
    else:
        files = [docker_file()]
    return list(dict.fromkeys([*files, config_home() / "containers/auth.json"]))


@disk_errors()
def read_login_file(path: Path) -> JsonObject:
    try:
        content = read_limited(path) if os.path.isfile(path) else b""
        return as_object(read_document(str(path), content).data) if content.strip() else {}
    except CheckFailed as failure:
        raise StorageError(*failure.findings) from None


def bare_host(text: str) -> str:
    host = re.sub(r"^(?:https?|oci)://", "", text.strip()).partition("/")[0].lower()
    return "docker.io" if host in _DOCKER_HUB else host


def server_name(host: str) -> str:
    """The key under which Docker stores a login."""
    return "https://index.docker.io/v1/" if host in _DOCKER_HUB else host


def namespace_of(key: str) -> str:
    """`team` in podman's `host/team`. The path of a URL, or an API's version, is no namespace."""
    path = key.partition("/")[2].strip("/")
    return "" if "://" in key or path in ("v1", "v2") else path


def is_within(repository: str, namespace: str) -> bool:
    return not namespace or f"{repository}/".startswith(f"{namespace}/")


def keys_of_host(config: JsonObject, host: str, table: str = "auths") -> list[str]:
    """The longest namespace first, then the exact key, then the other spellings."""
    keys = [key for key in as_object(config.get(table)) if bare_host(key) == bare_host(host)]
    return sorted(keys, key=lambda key: (-len(namespace_of(key)), key != server_name(host), key != host))


def stored_namespaces(host: str) -> set[str]:
    """Those of this host that have a login of their own."""
    found: set[str] = set()
    for path in login_files():
        # The look-up reports a damaged file, if a login is needed at all.
        with suppress(StorageError):
            found.update(map(namespace_of, keys_of_host(read_login_file(path), host)))
    return found
