"""gzip members from libdeflate, whose output depends on neither the processor nor the number of threads."""

import deflate

# `make bench` justifies these levels. Small files pay for the lock and their tar headers, so they need the best
# level to stay within 1.10 times gzip -6. A bundle of one layer is compressed on one core, with the user waiting.
SMALL_FILES, WHOLE_BUNDLE, LARGE_FILE = 5, 4, 1

_SAMPLES, _SAMPLE_BYTES = 8, 2048
_WORTH_IT = 0.97


def gzip_member(data: bytes, level: int) -> bytearray:
    member: bytearray = deflate.gzip_compress(data, level if level == WHOLE_BUNDLE or _will_shrink(data) else 0)
    return member


def _will_shrink(data: bytes) -> bool:
    step = len(data) // _SAMPLES
    if step < 4 * _SAMPLE_BYTES:
        return True
    starts = range(step // 2, _SAMPLES * step, step)
    sample = b"".join(data[start : start + _SAMPLE_BYTES] for start in starts)
    return len(deflate.deflate_compress(sample, 1)) < _WORTH_IT * len(sample)
