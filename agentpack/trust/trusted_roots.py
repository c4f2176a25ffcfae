"""Trusted roots: the certificate authorities and logs of a Sigstore instance, as JSON text."""

import json
import ssl
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote

from agentpack.core.atomic import making_folder, write_atomically
from agentpack.core.errors import StorageError, UsageError, disk_errors
from agentpack.core.extras import needing_extra
from agentpack.core.jsondata import JsonObject, dig, objects_in, parse_object
from agentpack.core.reading import read_given, read_limited

PUBLIC_REPOSITORY = "https://tuf-repo-cdn.sigstore.dev"

_ROOT_TYPE = "application/vnd.dev.sigstore.trustedroot"


def public_root_path(policy_folder: Path) -> Path:
    return policy_folder / "trusted-roots" / "sigstore-public.json"


def read_public_root(policy_folder: Path) -> str:
    """The refreshed copy, or else the one that came with `sigstore`. It is offline, and writes nothing."""
    path = public_root_path(policy_folder)
    # A broken link is an error, not a reason to fall back on an older root.
    if path.exists() or path.is_symlink():
        return load_root(path)
    return load_root(_packaged_root())


def refresh_public_root(policy_folder: Path) -> Path:
    """Fetch the public instance's current root. TUF checks it against the keys that came with `sigstore`."""
    with needing_extra("keyless", "refreshing Sigstore's trusted root"):
        from sigstore._internal.tuf import TrustUpdater
        from sigstore.errors import Error
        from tuf.api.exceptions import DownloadError, RepositoryError

    path = public_root_path(policy_folder)
    with disk_errors():
        try:
            fetched = TrustUpdater(PUBLIC_REPOSITORY).get_trusted_root_path()
        except (Error, DownloadError, RepositoryError) as cause:
            message = f"no verified trusted root could be fetched from {PUBLIC_REPOSITORY}"
            hint = "check the network and the clock, then try again; the root in use has not changed"
            raise repository_failure(cause, message, hint) from None
        text = load_root(Path(fetched))
        with making_folder(path.parent):
            write_atomically(path, f"{text}\n".encode())
    return path


def repository_failure(cause: BaseException | None, message: str, hint: str) -> StorageError:
    """TUF wraps the reason several times. It is not quoted, as it may hold the proxy's password."""
    while cause is not None:
        if isinstance(cause, ssl.SSLError) or "CERTIFICATE_VERIFY_FAILED" in str(cause):
            hint = "add its authority, or your proxy's, to the system's store or to SSL_CERT_FILE"
            return StorageError.of("tls-untrusted", f"{message}: its TLS certificate is not trusted", hint=hint)
        cause = cause.__cause__ or cause.__context__
    return StorageError.of("sigstore-unreachable", message, hint=hint)


def load_given_root(path: Path) -> str:
    """From `--trusted-root`, which may be a pipe."""
    return load_root(path, read_given)


def load_root(path: Path, read: Callable[[Path], bytes] = read_limited) -> str:
    """The trusted root in a file, on one line. The file may also be a client trust config, which holds one."""
    try:
        document = parse_object(read(path))
        return root_text(document.get("trustedRoot", document))
    except OSError as cause:
        reason = cause.strerror or str(cause)
    except ValueError as cause:
        reason = str(cause)
    hint = "give the trusted_root.json or the client trust config of your Sigstore instance"
    raise UsageError.of("root-invalid", f"this is not a trusted root: {reason}", path=str(path), hint=hint)


def root_text(root: object) -> str:
    """Raises `ValueError` if it lacks something that every verification needs."""
    if not str(dig(root, "mediaType")).startswith(_ROOT_TYPE):
        raise ValueError(f"its mediaType is not {_ROOT_TYPE}")
    if not authority_certificates(root):
        raise ValueError("it has no certificate authority")
    for member, name in (("tlogs", "transparency log"), ("ctlogs", "certificate transparency log")):
        if not any(dig(log, "publicKey", "rawBytes") for log in objects_in(dig(root, member))):
            raise ValueError(f"it has no {name}")
    return json.dumps(root, separators=(",", ":"))


def authority_certificates(root: object) -> list[str]:
    """Each in base64."""
    certificates: list[JsonObject] = []
    for authority in objects_in(dig(root, "certificateAuthorities")):
        certificates += objects_in(dig(authority, "certChain", "certificates"))
    return [entry["rawBytes"] for entry in certificates if isinstance(entry.get("rawBytes"), str)]


def _packaged_root() -> Path:
    with needing_extra("keyless", "verifying a keyless signature"):
        package = find_spec("sigstore")
        if package is None or package.origin is None:
            raise ImportError("sigstore")
    return Path(package.origin).parent / "_store" / quote(PUBLIC_REPOSITORY, safe="") / "trusted_root.json"
