"""Which certificate authorities are trusted for a registry, and which client certificate it is shown."""

import os
import ssl
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import requests.certs
import truststore

from agentpack.core.context import PathLike
from agentpack.core.errors import StorageError
from agentpack.registry.login_files import config_home, docker_folder

# These systems keep their roots behind an interface, which `truststore` calls. The others keep them in files.
_HAS_NATIVE_STORE = sys.platform in ("darwin", "win32")
# A Python that brings its own OpenSSL, as conda's does, does not look here by itself.
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
_SYSTEM_CERTS_D = (Path("/etc/containers/certs.d"), Path("/etc/docker/certs.d"))
_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


class TlsSettings:
    """For a registry, its token service and its blob storage. With no `registry`, for a proxy."""

    def __init__(self, registry: str | None, ca_file: PathLike | None) -> None:
        self._registry, self._ca_file = registry, ca_file
        self._lock = threading.Lock()
        self._shared: ssl.SSLContext | None = None
        if ca_file:
            self.context()  # A wrong --ca-file is reported even if the registry turns out to speak HTTP.

    def context(self) -> ssl.SSLContext:
        """For one new connection."""
        if _HAS_NATIVE_STORE and not self._ca_file:
            # One of these shakes hands on one connection at a time, so it is not shared.
            return self._filled(truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
        with self._lock:
            if self._shared is None:
                self._shared = self._filled(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
            return self._shared

    def _filled(self, context: ssl.SSLContext) -> ssl.SSLContext:
        own_files = _certs_d_files(self._registry) if self._registry else []
        if self._ca_file:
            _load_authorities(context, Path(self._ca_file), "--ca-file")
        else:
            own_authorities = {path: "certs.d" for path in own_files if path.suffix == ".crt"}
            named = {path.resolve(): origin for path, origin in (*_system_authorities(), *_named_authorities())}
            for path, origin in (named | own_authorities).items():
                _load_authorities(context, path, origin)
        certificates = [path for path in own_files if path.suffix == ".cert"]
        if certificates:
            _load_client_certificate(context, certificates[0])
        return context


def _system_authorities() -> Iterator[tuple[Path, str]]:
    bundles = [Path(name) for name in _SYSTEM_BUNDLES if os.path.isfile(name) and os.path.getsize(name)]
    if not _HAS_NATIVE_STORE and bundles:
        yield bundles[0], "the system"
    elif not _HAS_NATIVE_STORE:
        # A bare container has no store at all.
        yield Path(requests.certs.where()), "certifi"  # type: ignore[attr-defined]
    own_folder = ssl.get_default_verify_paths().openssl_capath
    if not _HAS_NATIVE_STORE and os.path.isdir(own_folder):
        yield Path(own_folder), "the system"


def _named_authorities() -> Iterator[tuple[Path, str]]:
    for variable in _BUNDLE_VARIABLES:
        if os.environ.get(variable):
            yield Path(os.environ[variable]), variable
    for folder in os.environ.get("SSL_CERT_DIR", "").split(os.pathsep):
        if os.path.isdir(folder):
            yield Path(folder), "SSL_CERT_DIR"


def _certs_d_files(registry: str) -> list[Path]:
    """What is in the first folder that Docker or podman has for this host."""
    users = (docker_folder(), config_home() / "docker", config_home() / "containers")
    # Windows allows no colon in a name, so Docker leaves it out there.
    name = registry.replace(":", "") if sys.platform == "win32" else registry
    for root in (*(folder / "certs.d" for folder in users), *_SYSTEM_CERTS_D):
        with suppress(OSError):
            return sorted((root / name).iterdir())
    return []


def _load_authorities(context: ssl.SSLContext, path: Path, origin: str) -> None:
    try:
        if path.is_dir():
            context.load_verify_locations(capath=path)
        else:
            context.load_verify_locations(cafile=path)
    except ssl.SSLError:
        raise _unusable(path, "this holds no PEM certificate", f"it comes from {origin}; mend it there") from None
    except OSError as cause:
        raise _unusable(path, f"this cannot be read: {cause.strerror}", f"it comes from {origin}") from None


def _load_client_certificate(context: ssl.SSLContext, certificate: Path) -> None:
    key = certificate.with_suffix(".key")
    try:
        # Without a password, OpenSSL would ask for one on the terminal.
        context.load_cert_chain(certificate, key, password="")
    except OSError:
        hint = f"put its key beside it as {key.name}, in PEM form, readable and without a password"
        raise _unusable(certificate, "this client certificate cannot be used", hint) from None


def _unusable(path: Path, message: str, hint: str) -> StorageError:
    return StorageError.of("tls-untrusted", message, path=str(path), hint=hint)
