"""Registry credentials: from the environment, or from the files and credential helpers of Docker and podman."""

import base64
import json
import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from agentpack.core import system
from agentpack.core.atomic import folder_lock, write_atomically
from agentpack.core.errors import StorageError, UsageError
from agentpack.core.jsondata import JsonObject, as_object, dig, parse_object, pretty
from agentpack.registry.login_files import (
    bare_host,
    docker_file,
    is_within,
    keys_of_host,
    login_files,
    namespace_of,
    read_login_file,
    server_name,
)

HOST_VARIABLE = "AGENTPACK_REGISTRY"
USERNAME_VARIABLE = "AGENTPACK_REGISTRY_USERNAME"
PASSWORD_VARIABLE = "AGENTPACK_REGISTRY_PASSWORD"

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


def find_credentials(host: str, namespace: str = "") -> Credentials | None:
    if from_environment := _from_environment(host):
        return from_environment
    failures = []
    for path in login_files():
        try:
            if stored := _from_file(path, host, namespace):
                return stored
        except StorageError as failure:
            failures.append(failure)  # One tool's broken helper must not hide another tool's login.
    if failures:
        raise failures[0]
    return None


def store_credentials(host: str, credentials: Credentials) -> str:
    """Returns where they went."""
    path = _file_to_write(host)
    if helper := _helper_for(read_login_file(path), host):
        request = {"ServerURL": server_name(host), "Username": credentials.username, "Secret": credentials.secret}
        _ask(helper, "store", json.dumps(request))
        return f"docker-credential-{helper}"
    _set_entry(path, host, {"auth": credentials.basic})
    return str(path)


def erase_credentials(host: str) -> bool:
    """From every file, so that no older login takes their place. Returns whether there were any."""
    were_stored = False
    for path in login_files():
        config = read_login_file(path)
        helper = _helper_for(config, host)
        if helper and _ask(helper, "get", server_name(host)):
            _ask(helper, "erase", server_name(host))
            were_stored = True
        if keys_of_host(config, host):
            _set_entry(path, host, None)
            were_stored = True
    return were_stored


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


def _from_file(path: Path, host: str, namespace: str) -> Credentials | None:
    config = read_login_file(path)
    if helper := _helper_for(config, host):
        answer = _ask(helper, "get", server_name(host))
        username, secret = answer.get("Username"), answer.get("Secret")
        if not secret:
            return None
        return Credentials(str(username or _TOKEN_USERNAME), str(secret))
    of_host = keys_of_host(config, host)
    keys = [key for key in of_host if is_within(namespace, namespace_of(key))]
    if path == docker_file():
        # Docker knows no namespaces, so in its file any key of the host will do in the end.
        keys += of_host
    for key in keys:
        if stored := _from_entry(as_object(config["auths"][key]), path):
            return stored
    return None


def _from_entry(entry: JsonObject, path: Path) -> Credentials | None:
    if entry.get("identitytoken"):
        return Credentials(_TOKEN_USERNAME, str(entry["identitytoken"]))
    if entry.get("auth"):
        try:
            username, _, password = base64.b64decode(str(entry["auth"])).decode().partition(":")
        except ValueError:
            raise _unusable('an "auth" entry is not base64', str(path)) from None
        return Credentials(username, password)
    if not entry.get("username"):
        return None
    return Credentials(str(entry["username"]), str(entry.get("password", "")))


def _file_to_write(host: str) -> Path:
    """Docker's, unless a file that is asked before it would hide the new login."""
    first = login_files()[0]
    config = read_login_file(first)
    if keys_of_host(config, host) or _helper_for(config, host):
        return first
    return docker_file()


def _set_entry(file: Path, host: str, entry: JsonObject | None) -> None:
    path = file.resolve()
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with folder_lock(path.parent):
        config = read_login_file(path)
        stale = [key for key in keys_of_host(config, host) if entry is None or not namespace_of(key)]
        auths = {key: value for key, value in as_object(config.get("auths")).items() if key not in stale}
        if entry:
            auths[server_name(host)] = entry
        write_atomically(path, pretty(config | {"auths": auths}), mode=0o600)


def _helper_for(config: JsonObject, host: str) -> str | None:
    own = [dig(config, "credHelpers", key) for key in keys_of_host(config, host, "credHelpers")]
    helper = own[0] if own else config.get("credsStore")
    return str(helper) if helper else None


def _ask(helper: str, action: str, request: str) -> JsonObject:
    """A helper's output may hold a secret, so none of it goes into a message."""
    program = f"docker-credential-{helper}"
    try:
        result = subprocess.run(
            [system.program_path(program), action], input=request.encode(), capture_output=True, timeout=_HELPER_SECONDS
        )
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
    return StorageError.of(
        "credentials-unusable", message, path=path, hint=f"mend that, or edit {path or docker_file()}"
    )
