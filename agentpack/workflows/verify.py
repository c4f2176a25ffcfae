"""`verify`: is this exactly what a trusted key signed?"""

from collections.abc import Sequence

from agentpack.core.context import Context, PathLike
from agentpack.core.errors import disk_errors
from agentpack.core.progress import Progress
from agentpack.core.results import Release
from agentpack.sources.opening import open_accepted
from agentpack.sources.results import as_result
from agentpack.sources.source import find_source
from agentpack.trust.policy import choose_policy


@disk_errors()
def verify(
    target: PathLike,
    *,
    keys: Sequence[PathLike] = (),
    policy: PathLike | None = None,
    app: str | None = None,
    allow_unsigned: bool = False,
    plain_http: bool = False,
    ca_file: PathLike | None = None,
    progress: Progress | None = None,
) -> Release:
    """Check that a release is exactly what a trusted key signed, and that the trust policy accepts it.

    Args:
        target: A tarball, an unpacked folder or, as a `str`, a reference.
        keys: Trust just these public keys, each a file or `env:NAME`. The user's revocations still apply.
        policy: Use this trust policy instead of the user's. It cannot be given with `keys`.
        app: Refuse a release of any other application id.
        allow_unsigned: Accept a release that has no signature at all. A bad or untrusted one is still refused.
        plain_http: Use HTTP for a registry that is not on loopback.
        ca_file: The CA bundle to hold the registry's certificate to.
        progress: Called with a stage's name, the bytes done and the bytes in all, possibly from another thread.

    Raises:
        CheckFailed: A signature, the content or a rule of the policy does not hold.
        UsageError: There is no such target, or a key cannot be used.
        StorageError: The registry or the disk failed, or the registry has no such release.
    """
    context = Context(plain_http=plain_http, ca_file=ca_file, progress=progress)
    trust = choose_policy(keys, policy, app)
    with find_source(target, context) as source, open_accepted(source, trust, allow_unsigned=allow_unsigned) as release:
        return as_result(source, release)
