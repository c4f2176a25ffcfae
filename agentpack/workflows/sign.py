"""`sign`: check a bundle, then add one signature beside it."""

from pathlib import Path

from agentpack.core.context import Context, PathLike
from agentpack.core.errors import disk_errors
from agentpack.core.progress import Progress
from agentpack.core.results import Release
from agentpack.sources.local_bundle import LocalBundle, open_bundle
from agentpack.sources.signing import add_signature
from agentpack.trust.methods.interfaces import Signer
from agentpack.trust.methods.key import KeySigner
from agentpack.trust.methods.opening import open_key


@disk_errors()
def sign(
    bundle: PathLike,
    key: PathLike,
    *,
    password: str | None = None,
    allow_unevaluated: bool = False,
    progress: Progress | None = None,
) -> Release:
    """Add a signature to `<bundle>.sigstore.jsonl`. Signing twice with one key adds nothing.

    Args:
        bundle: A tarball from `build` or `pull`.
        key: The private key: a file, `env:NAME`, or the URI of a key in Vault, a KMS or a PKCS#11 device.
        password: The key's password. Default: `AGENTPACK_KEY_PASSWORD`.
        allow_unevaluated: Sign although a required evaluation did not run.
        progress: Called with a stage's name, the bytes done and the bytes in all, possibly from another thread.

    Raises:
        CheckFailed: The bundle is not intact, a required evaluation did not pass, or the password is wrong.
        UsageError: There is no such tarball, or the key cannot be used.
        StorageError: The disk failed.
    """
    signer = KeySigner(open_key(key, password))
    return sign_bundle(open_bundle(Path(bundle), Context(progress=progress)), signer, allow_unevaluated)


def sign_bundle(bundle: LocalBundle, signer: Signer, allow_unevaluated: bool) -> Release:
    findings = add_signature(bundle, signer, allow_unevaluated=allow_unevaluated)
    return Release(record=bundle.record.to_json(), digest=bundle.digest, bundle=bundle.path, findings=tuple(findings))
