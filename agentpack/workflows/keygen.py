"""`keygen`: a new key pair, never over an old one."""

import os
from collections.abc import Callable
from pathlib import Path

from agentpack.core.atomic import making_folder, write_atomically
from agentpack.core.errors import CheckFailed
from agentpack.trust.private_keys import PrivateKey


def keygen(prefix: str, algorithm: str, ask_password: Callable[[], str | None]) -> tuple[Path, Path, str]:
    """Returns the private key's file, the public key's, and the fingerprint."""
    private, public = Path(f"{prefix}.key"), Path(f"{prefix}.pub")
    for path in (private, public):
        if os.path.lexists(path):
            raise CheckFailed.of("file-exists", "a key is never overwritten", path=str(path), hint="choose another -o")
    key = PrivateKey.generate(algorithm)
    encoded = key.pem(ask_password())
    with making_folder(private.parent):
        write_atomically(private, encoded, mode=0o600, overwrite=False)
        try:
            write_atomically(public, key.public.pem(), overwrite=False)
        except BaseException:
            private.unlink()
            raise
    return private, public, key.public.fingerprint
