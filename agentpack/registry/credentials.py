"""Registry credentials: from the environment, or from Docker's config and its credential helpers."""

import base64
import json
import os
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from agentpack.core.atomic import folder_lock, write_atomically
from agentpack.core.documents import read_document
from agentpack.core.errors import CheckFailed, StorageError, UsageError
from agentpack.core.jsondata import JsonObject, as_object, dig, parse_object, pretty
from agentpack.core.reading import read_limited

HOST_VARIABLE = "AGENTPACK_REGISTRY"
USERNAME_VARIABLE = "AGENTPACK_REGISTRY_USERNAME"
PASSWORD_VARIABLE = "AGENTPACK_REGISTRY_PASSWORD"

_DOCKER_HUB = ("docker.io", "index.docker.io", "registry-1.docker.io")
_TOKEN_USERNAME = "<token>"
_HELPER_SECONDS = 30


@dataclass(frozen=True)
class Credentials:
    username: str
    secret: str = field(repr=False)

    @property
    def is_identity_token(self) -> bool:
        return self.username == _TOKEN_USERNAME

    @property
    def basic(self) -> str:
        return base64.b64encode(f"{self.username}:{self.secret}".encode(errors="surrogateescape")).decode()


def find_credentials(host: str) -> Credentials | None:
    if from_environment := _from_environment(host):
        return from_environment
    config = _read_config()
    if helper := _helper_for(config, host):
        answer = _ask(helper, "get", _server_name(host))
        username, secret = answer.get("Username"), answer.get("Secret")
        if not secret:
            return None
        return Credentials(str(username or _TOKEN_USERNAME), str(secret))
    for key in _keys_for(config, host):
        if stored := _from_entry(as_object(config["auths"][key])):
            return stored
    return None


def store_credentials(host: str, credentials: Credentials) -> str:
    """Returns where they went."""
    if helper := _helper_for(_read_config(), host):
        request = {"ServerURL": _server_name(host), "Username": credentials.username, "Secret": credentials.secret}
        _ask(helper, "store", json.dumps(request))
        return f"docker-credential-{helper}"
    _set_entry(host, {"auth": credentials.basic})
    return str(_config_path())


def erase_credentials(host: str) -> bool:
    """Returns whether there were any."""
    config = _read_config()
    helper = _helper_for(config, host)
    were_stored = False
    if helper and _ask(helper, "get", _server_name(host)):
        _ask(helper, "erase", _server_name(host))
        were_stored = True
    if _keys_for(config, host):
        _set_entry(host, None)
        were_stored = True
    return were_stored


def bare_host(text: str) -> str:
    host = re.sub(r"^(?:https?|oci)://", "", text.strip()).partition("/")[0].lower()
    return "docker.io" if host in _DOCKER_HUB else host


def _from_environment(host: str) -> Credentials | None:
    """Bound to one host, so that a plugin's registry or the source of a copy never sees them."""
    wanted, username, password = (
        os.environ.get(name) for name in (HOST_VARIABLE, USERNAME_VARIABLE, PASSWORD_VARIABLE)
    )
    if not username and not password:
        return None
    if not (wanted and username and password):
        message = f"set all of {HOST_VARIABLE}, {USERNAME_VARIABLE} and {PASSWORD_VARIABLE}, or none"
        raise UsageError.of("setting-invalid", message, hint=f"{HOST_VARIABLE} is the host that they are for")
    if bare_host(wanted) != bare_host(host):
        return None
    return Credentials(username.strip(), password.rstrip("\r\n"))


def _from_entry(entry: JsonObject) -> Credentials | None:
    if entry.get("identitytoken"):
        return Credentials(_TOKEN_USERNAME, str(entry["identitytoken"]))
    if entry.get("auth"):
        try:
            username, _, password = base64.b64decode(str(entry["auth"])).decode().partition(":")
        except ValueError:
            raise _unusable('an "auth" entry is not base64', str(_config_path())) from None
        return Credentials(username, password)
    if not entry.get("username"):
        return None
    return Credentials(str(entry["username"]), str(entry.get("password", "")))


def _config_path() -> Path:
    return Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker") / "config.json"


def _read_config() -> JsonObject:
    path = _config_path()
    content = read_limited(path) if path.exists() else b""
    try:
        return as_object(read_document(str(path), content).data) if content.strip() else {}
    except CheckFailed as failure:
        raise StorageError(*failure.findings) from None


def _set_entry(host: str, entry: JsonObject | None) -> None:
    path = _config_path().resolve()
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with folder_lock(path.parent):
        config = _read_config()
        stale = _keys_for(config, host)
        auths = {key: value for key, value in as_object(config.get("auths")).items() if key not in stale}
        if entry:
            auths[_server_name(host)] = entry
        write_atomically(path, pretty(config | {"auths": auths}), mode=0o600)


def _keys_for(config: JsonObject, host: str, table: str = "auths") -> list[str]:
    return [key for key in as_object(config.get(table)) if bare_host(key) == bare_host(host)]


def _helper_for(config: JsonObject, host: str) -> str | None:
    own = [dig(config, "credHelpers", key) for key in _keys_for(config, host, "credHelpers")]
    helper = own[0] if own else config.get("credsStore")
    return str(helper) if helper else None


def _server_name(host: str) -> str:
    return "https://index.docker.io/v1/" if host in _DOCKER_HUB else host


def _ask(helper: str, action: str, request: str) -> JsonObject:
    """A helper's output may hold a secret, so none of it goes into a message."""
    program = f"docker-credential-{helper}"
    try:
        result = subprocess.run([program, action], input=request.encode(), capture_output=True, timeout=_HELPER_SECONDS)
        if result.returncode == 0:
            return parse_object(result.stdout) if action == "get" else {}
    except FileNotFoundError:
        raise _unusable(f"the credential helper {program} is not installed") from None
    except (OSError, ValueError, subprocess.TimeoutExpired):
        raise _unusable(f"the credential helper {program} gave no usable answer") from None
    if action == "get" and b"not found" in (result.stdout + result.stderr).lower():
        return {}
    raise _unusable(f"`{program} {action}` failed with exit code {result.returncode}")


def _unusable(message: str, path: str | None = None) -> StorageError:
    return StorageError.of("credentials-unusable", message, path=path, hint=f"mend that, or edit {_config_path()}")
