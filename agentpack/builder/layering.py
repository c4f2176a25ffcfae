"""Groups files into layers, so that a small change leaves nearly every layer as it was."""

import hashlib
from collections.abc import Sequence
from itertools import pairwise

from agentpack.builder.source_file import SourceFile
from agentpack.bundle.tar import BLOCK
from agentpack.core.limits import MIB

_ONE_LAYER_BYTES = 16 * MIB
# One gzip member is compressed in memory, so a great many tiny files are layered too.
_ONE_LAYER_FILES = 20_000
_SMALLEST_TARGET = MIB
# The record lists at most 500, and one of them is the archive's end mark.
_MOST_GROUPS = 499
_MOST_FOLDER_CUTS = 64


def fits_one_layer(files: Sequence[SourceFile]) -> bool:
    return len(files) <= _ONE_LAYER_FILES and sum(file.size for file in files) <= _ONE_LAYER_BYTES


def group(files: Sequence[SourceFile]) -> list[Sequence[SourceFile]]:
    """Whether a cut lies between two files depends on those two alone, and on the target size."""
    folders = [file.path.partition("/")[0] if "/" in file.path else "" for file in files]
    folder_cuts = {index for index, (one, other) in enumerate(pairwise(folders), 1) if one != other}
    fixed = {0, len(files)}
    if len(folder_cuts) <= _MOST_FOLDER_CUTS:
        fixed |= folder_cuts
    # A file ends its layer with a chance of its weight over the target; its path throws the dice.
    weights = [file.size + BLOCK for file in files]
    dice = [int.from_bytes(hashlib.sha256(file.path.encode()).digest()[:4]) + 1 for file in files]
    target = _SMALLEST_TARGET
    while True:
        cuts = fixed | {at + 1 for at, weight in enumerate(weights) if dice[at] * target <= weight << 32}
        # A large file gets a layer to itself, so that editing its neighbour does not send it again.
        cuts |= {at for at, weight in enumerate(weights) if weight >= target}
        if len(cuts) - 1 <= _MOST_GROUPS:
            return [files[start:end] for start, end in pairwise(sorted(cuts))]
        target *= 2
