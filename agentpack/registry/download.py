"""Fetches a release's layers into one tarball, reusing what is at hand and resuming what was broken off."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from agentpack.bundle.oci import Layer, later_layers
from agentpack.bundle.reader import peek_record
from agentpack.bundle.record import parse_record
from agentpack.bundle.sinks import require_space
from agentpack.core.about import TEMP_PREFIX
from agentpack.core.context import Context
from agentpack.core.digests import hex_of
from agentpack.core.errors import CheckFailed
from agentpack.core.reading import digest_chunks, read_range
from agentpack.registry.parallel import Transfers
from agentpack.registry.published import Published
from agentpack.registry.store import digest_mismatch


def download(published: Published, staging: Path, earlier: Iterable[Path], context: Context) -> tuple[Path, int]:
    """Returns the tarball, inside `staging`, and the bytes downloaded. Parts left in `staging` are resumed."""
    total = sum(layer.size for layer in published.layers)
    require_space(staging, total)
    at_hand = _reusable(published.layers, earlier)
    transfers = Transfers(context.meter("Pulling", total))

    def fetch(layer: Layer) -> int:
        if layer.digest in at_hand:
            transfers.skip(layer.size)
            return 0
        return _fetch_part(published, layer, staging / hex_of(layer.digest), transfers)

    last_use = {layer.digest: layer for layer in published.layers}
    downloaded = transfers.run(fetch, last_use.values())
    tarball = staging / "tarball"
    with tarball.open("wb") as output:
        for layer in published.layers:
            part = staging / hex_of(layer.digest)
            output.writelines(read_range(*at_hand.get(layer.digest, (part, 0)), layer.size))
            if last_use[layer.digest] is layer:
                part.unlink(missing_ok=True)
    return tarball, downloaded


@contextmanager
def resumable_staging(folder: Path, manifest_digest: str) -> Iterator[Path]:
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


def _fetch_part(published: Published, layer: Layer, part: Path, transfers: Transfers) -> int:
    had = part.stat().st_size if part.exists() else 0
    transfers.skip(had)
    with part.open("ab") as file:
        if had < layer.size:
            file.writelines(transfers.watched(published.store.read_blob(layer.digest, layer.size, had)))
    if part.stat().st_size == layer.size and digest_chunks(read_range(part)) == layer.digest:
        return layer.size - had
    part.unlink()
    if not had:
        raise digest_mismatch(layer.digest)
    return _fetch_part(published, layer, part, transfers)  # What was kept from before was damaged.


def _reusable(layers: Iterable[Layer], bundles: Iterable[Path]) -> dict[str, tuple[Path, int]]:
    """Where each wanted layer lies in an earlier bundle. A record only says where to look; the bytes decide."""
    wanted = {layer.digest: layer for layer in layers}
    first = next(iter(wanted.values()))
    found: dict[str, tuple[Path, int]] = {}
    for bundle in bundles:
        for layer in _claimed_layers(bundle, first):
            is_wanted = layer.digest in wanted and wanted[layer.digest].size == layer.size and layer.offset >= 0
            if is_wanted and digest_chunks(read_range(bundle, layer.offset, layer.size)) == layer.digest:
                found[layer.digest] = (bundle, layer.offset)
                del wanted[layer.digest]
    return found


def _claimed_layers(bundle: Path, first: Layer) -> Iterator[Layer]:
    with suppress(CheckFailed, OSError):
        size = bundle.stat().st_size
        later = later_layers(parse_record(peek_record(bundle)), size)
        if first.size == (later[0].offset if later else size):
            yield first
        yield from later
