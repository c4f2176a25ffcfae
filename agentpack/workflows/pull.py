"""`pull`: download and verify. The tarball and its signatures appear only once they have passed."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from agentpack.core.about import BUNDLE_SUFFIX
from agentpack.core.atomic import folder_lock, making_folder, move_into_place
from agentpack.core.context import Context, PathLike
from agentpack.core.errors import CheckFailed, disk_errors
from agentpack.core.progress import Progress
from agentpack.core.reading import digest_chunks, read_range
from agentpack.core.results import Release
from agentpack.registry.download import resumable_staging
from agentpack.sources.opening import merge_signatures, open_accepted, signatures_of
from agentpack.sources.results import as_result
from agentpack.sources.source import RegistrySource, find_published
from agentpack.trust.policy import choose_policy
from agentpack.trust.signature_file import beside, read_signatures, write_signatures


@disk_errors()
def pull(
    reference: str,
    *,
    output_dir: PathLike = ".",
    force: bool = False,
    keys: Sequence[PathLike] = (),
    policy: PathLike | None = None,
    app: str | None = None,
    allow_unsigned: bool = False,
    plain_http: bool = False,
    ca_file: PathLike | None = None,
    progress: Progress | None = None,
) -> Release:
    """Download a release and verify it. Layers of the bundles in `output_dir` are not downloaded again.

    Args:
        reference: `host/repository[:tag]` or `oci-layout:DIR[:tag]`. No tag means the newest version.
        output_dir: Where the tarball and its signatures go.
        force: Replace another tarball of the same name, and drop its signatures.
        keys: Trust just these public keys, each a file or `env:NAME`. The user's revocations still apply.
        policy: Use this trust policy instead of the user's. It cannot be given with `keys`.
        app: Refuse a release of any other application id.
        allow_unsigned: Accept a release that has no signature at all. A bad or untrusted one is still refused.
        plain_http: Use HTTP for a registry that is not on loopback.
        ca_file: The CA bundle to hold the registry's certificate to.
        progress: Called with a stage's name, the bytes done and the bytes in all, possibly from another thread.

    Raises:
        CheckFailed: Verification said no, or another tarball has that name. Nothing was written.
        UsageError: The reference or a key cannot be used.
        StorageError: The registry or the disk failed, or the registry has no such release.
    """
    context = Context(plain_http=plain_http, ca_file=ca_file, progress=progress)
    trust = choose_policy(keys, policy, app)
    folder = Path(output_dir)
    published = find_published(reference, context)
    with making_folder(folder), folder_lock(folder), resumable_staging(folder, published.digest) as staging:
        source = RegistrySource(published, context, staging, sorted(folder.glob(f"*{BUNDLE_SUFFIX}")))
        with open_accepted(source, trust, allow_unsigned=allow_unsigned) as release:
            bundle = folder / release.contents.record.facts.application.bundle_name
        _refuse_other_file(bundle, source.file.digest, force=force)
        # A signature that was added here and not pushed yet stays.
        lines = merge_signatures(signatures_of(release), read_signatures(beside(bundle)), release)
        write_signatures(beside(bundle), lines)
        move_into_place(source.file.path, bundle)
    return replace(as_result(source, release), bundle=bundle, transferred=source.transferred)


def _refuse_other_file(bundle: Path, digest: str, *, force: bool) -> None:
    if not os.path.lexists(bundle):
        return
    if not bundle.is_file():
        message = "something that is not a file has this release's name"
        raise CheckFailed.of("file-exists", message, path=str(bundle), hint="move it, or pull into another folder")
    if not force and digest_chunks(read_range(bundle)) != digest:
        hint = "pull into another folder, or pass --force to replace it and its signatures"
        raise CheckFailed.of("file-exists", "another file has this release's name", path=str(bundle), hint=hint)
