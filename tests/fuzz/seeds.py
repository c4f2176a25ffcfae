"""Where the valid inputs come from that fuzzing starts with."""

from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
GOLDEN = ROOT / "tests/golden/v1"

# Name -> the target, and valid inputs to start from.
Targets = dict[str, tuple[Callable[[bytes], None], list[bytes]]]


def files(folder: Path, *globs: str) -> list[bytes]:
    return [path.read_bytes() for glob in globs for path in sorted(folder.rglob(glob))]
