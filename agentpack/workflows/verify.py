"""`verify`: is this exactly what a trusted key signed?"""

import tempfile
from collections.abc import Sequence

from agentpack.bundle.sinks import Spool
from agentpack.core.errors import disk_errors
from agentpack.core.progress import Progress
from agentpack.registry.connect import Network
from agentpack.trust.policy import choose_policy
from agentpack.workflows.results import PathLike, Release
from agentpack.workflows.targets import find_target


@disk_errors()
def verify(
    target: PathLike,
    *,
    keys: Sequence[PathLike] = (),
    policy: PathLike | None = None,
    allow_unsigned: bool = False,
    plain_http: bool = False,
    ca_file: PathLike | None = None,
    progress: Progress | None = None,
) -> Release:
    """Check a tarball, an unpacked folder or a reference. Raises `CheckFailed` unless every check holds."""
    trust = choose_policy(keys, policy)
    found = find_target(target, Network(plain_http, ca_file))
    attestations = found.attest(trust, allow_unsigned=allow_unsigned)
    with found.on_disk(progress) as path, tempfile.TemporaryFile() as spool:
        return found.release(found.check(path, attestations, trust, Spool(spool), progress))
