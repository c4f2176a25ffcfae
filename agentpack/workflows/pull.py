"""`pull`: download and verify. The tarball and its signatures appear only once they have passed."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from agentpack.bundle.record import bundle_name
from agentpack.bundle.sinks import Spool
from agentpack.core.about import BUNDLE_SUFFIX, TEMP_PREFIX
from agentpack.core.atomic import folder_lock, making_folder, move_into_place
from agentpack.core.digests import hex_of
from agentpack.core.errors import CheckFailed, disk_errors
from agentpack.core.progress import Progress
from agentpack.registry.connect import Network
from agentpack.registry.download import download
from agentpack.trust.policy import choose_policy
from agentpack.trust.signature_file import beside, read_signatures, write_signatures
from agentpack.workflows.results import PathLike, Release
from agentpack.workflows.targets import find_published


@disk_errors()
def pull(
    reference: str,
    *,
    output_dir: PathLike = ".",
    keys: Sequence[PathLike] = (),
    policy: PathLike | None = None,
    allow_unsigned: bool = False,
    plain_http: bool = False,
    ca_file: PathLike | None = None,
    progress: Progress | None = None,
) -> Release:
    """Fetch a release into `output_dir`, reusing the layers of bundles that are already there."""
    trust, folder = choose_policy(keys, policy), Path(output_dir)
    target = find_published(reference, Network(plain_http, ca_file))
    attestations = target.attest(trust, allow_unsigned=allow_unsigned)
    published = target.published
    assert published is not None

    with making_folder(folder), folder_lock(folder), _staging(folder, published.digest) as staging:
        tarball, downloaded = download(published, staging, sorted(folder.glob(f"*{BUNDLE_SUFFIX}")), progress)
        with tempfile.TemporaryFile() as spool:
            checked = target.check(tarball, attestations, trust, Spool(spool), progress)
        bundle = folder / bundle_name(checked.contents.record["application"])
        # A signature that was added here and not pushed yet stays.
        write_signatures(beside(bundle), target.signatures_to_keep(checked, read_signatures(beside(bundle))))
        move_into_place(tarball, bundle)
    return replace(target.release(checked), bundle=bundle, transferred=downloaded)


@contextmanager
def _staging(folder: Path, manifest_digest: str) -> Iterator[Path]:
    """Outlives a broken connection or a kill, so that the next pull resumes, but not a refusal."""
    staging = folder / f"{TEMP_PREFIX}pull-{hex_of(manifest_digest)[:16]}"
    staging.mkdir(exist_ok=True, mode=0o700)
    try:
        yield staging
    except CheckFailed:
        shutil.rmtree(staging)
        raise
    except BaseException:
        with suppress(OSError):
            if not any(part.stat().st_size for part in staging.iterdir()):
                shutil.rmtree(staging)
        raise
    shutil.rmtree(staging)
