"""Writes a bundle. The record and the lock come first in it but are known last, so the files wait in a backlog."""

import hashlib
import io
from collections.abc import Iterable, Sequence
from itertools import chain, groupby
from operator import itemgetter
from typing import IO

import deflate

from agentpack.builder import layering
from agentpack.builder.backlog import Backlog
from agentpack.builder.packing import Block, Packer
from agentpack.builder.source_file import SourceFile
from agentpack.bundle import tar
from agentpack.bundle.claims import ListedLayer
from agentpack.core.about import LOCK_PATH, RECORD_PATH
from agentpack.core.context import Context
from agentpack.core.digests import spell

# `make bench` justifies these levels. Small files pay for the lock and their tar headers, so they need the best
# level to stay within 1.10 times gzip -6. A bundle of one layer is compressed on one core, with the user waiting.
SMALL_FILES, WHOLE_BUNDLE, LARGE_FILE = 5, 4, 1

_SAMPLES, _SAMPLE_BYTES = 8, 2048
_WORTH_IT = 0.97


class BundleWriter:
    """Creating one packs the files; `finish` then writes the tarball."""

    def __init__(self, app_id: str, files: Sequence[SourceFile], backlog: Backlog, context: Context) -> None:
        self._prefix, self._backlog, self._context = f"{app_id}/", backlog, context
        self._plain: list[bytes] = []
        # The layers after the first, as the record lists them.
        self.layers: list[ListedLayer] = []
        if layering.fits_one_layer(files):
            packer = Packer(self._prefix, [files], context)
            self._plain = [data for _, data in packer.run(lambda _block, data: data)]
        else:
            packer = Packer(self._prefix, layering.group(files), context)
            for _, members in groupby(packer.run(_compress), itemgetter(0)):
                self._add_layer(member for _, member in members)
            # On its own, so that adding a file at the end leaves the last layer alone.
            self._add_layer([gzip_member(tar.END, SMALL_FILES)])
        self.entries = packer.entries
        self.hits = packer.hits()

    def first_layer(self, record: bytes, lock: Iterable[bytes], lock_size: int) -> bytearray:
        """For a small bundle this is all of it, and most of the work."""
        before = [tar.header(self._prefix + RECORD_PATH, len(record)), record, tar.padding(len(record))]
        before.append(tar.header(self._prefix + LOCK_PATH, lock_size))
        after = [tar.padding(lock_size)]
        level = SMALL_FILES
        if not self.layers:
            after += [*self._plain, tar.END]
            level = WHOLE_BUNDLE
        size = lock_size + sum(map(len, before + after))
        return gzip_member(_joined(chain(before, lock, after), size), level)

    def finish(self, first_layer: bytearray, output: IO[bytes]) -> str:
        """Returns the tarball's digest."""
        hasher = hashlib.sha256(first_layer)
        output.write(first_layer)
        meter = self._context.meter("Writing", self._backlog.size)
        for chunk in self._backlog.drain():
            hasher.update(chunk)
            output.write(chunk)
            meter.add(len(chunk))
        return spell(hasher)

    def _add_layer(self, members: Iterable[bytearray]) -> None:
        hasher, size = hashlib.sha256(), 0
        for member in members:
            hasher.update(member)
            self._backlog.write(member)
            size += len(member)
        self.layers.append(ListedLayer(spell(hasher), size))


def _joined(parts: Iterable[bytes], size: int) -> bytes:
    """Unlike `bytes.join`, this never holds all the parts beside the whole."""
    whole = io.BytesIO(bytes(size))
    whole.writelines(parts)
    return whole.getvalue()


def _compress(block: Block, data: bytes) -> bytearray:
    return gzip_member(data, SMALL_FILES if block.overlap is None else LARGE_FILE)


def gzip_member(data: bytes, level: int) -> bytearray:
    """From libdeflate, whose output depends on neither the processor nor the number of threads."""
    member: bytearray = deflate.gzip_compress(data, level if level == WHOLE_BUNDLE or _will_shrink(data) else 0)
    return member


def _will_shrink(data: bytes) -> bool:
    step = len(data) // _SAMPLES
    if step < 4 * _SAMPLE_BYTES:
        return True
    starts = range(step // 2, _SAMPLES * step, step)
    sample = b"".join(data[start : start + _SAMPLE_BYTES] for start in starts)
    return len(deflate.deflate_compress(sample, 1)) < _WORTH_IT * len(sample)
