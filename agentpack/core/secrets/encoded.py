"""Finds tokens of known shapes inside base64."""

import base64
import math
import re
import string
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from agentpack.core.secrets.evidence import Secret
from agentpack.core.secrets.known import known_secrets

_ALPHABET = (string.ascii_letters + string.digits + "+/_-").encode()
_ONES_FOR_BASE64 = bytes(byte in _ALPHABET for byte in range(256))
# The shortest token has 20 characters.
_SHORTEST_RUN = b"\1" * 26
_CAPITALS, _FEWEST_CAPITALS = string.ascii_uppercase.encode(), 6
_LONGEST_KEY = 8192
_LINE = re.compile(rb"(?:(?:\r?\n|\\n) *+)?([A-Za-z0-9+/_-]++)")
# Zero bytes, so that a token ends where its run does.
_SEPARATOR = b"AAAA"


def encoded_secrets(data: bytes) -> Iterator[Secret]:
    """Each spans only the characters that spell the token, so that the rest of a blob still shows."""
    lines = list(_lines(data))
    if not lines:
        return
    starts = list(accumulate((len(text) for _, text in lines), initial=0))
    joined = b"".join(text for _, text in lines)
    # A run may begin with something else, such as a URL's path, so it is read from each of its first characters.
    for shift in range(4):
        decoded = base64.urlsafe_b64decode(joined[shift:] + b"A" * ((shift - len(joined)) % 4))
        for found in known_secrets(decoded):
            # A private key is found by its first line, and all of it is secret.
            footer = decoded.find(b"-----END", found.end, found.end + _LONGEST_KEY) if found.parts else -1
            start, end = shift + found.start * 4 // 3, shift + math.ceil(max(found.end, footer) * 4 / 3)
            touched = range(bisect_right(starts, start) - 1, min(bisect_right(starts, end - 1), len(lines)))
            parts = tuple(
                (lines[at][0] + max(start - starts[at], 0), lines[at][0] + min(end, starts[at + 1]) - starts[at])
                for at in touched
                if lines[at][1] is not _SEPARATOR
            )
            yield Secret(parts[0][0], parts[-1][1], f"{found.kind} in base64", parts)


def _lines(data: bytes) -> Iterator[tuple[int, bytes]]:
    """The lines of each run of base64 after their offsets, and a separator after each run."""
    shape = data.translate(_ONES_FOR_BASE64)
    position = 0
    while (position := shape.find(_SHORTEST_RUN, position)) >= 0:
        run = []
        while line := _LINE.match(data, position):
            run.append((line.start(1), line[1]))
            position = line.end()
            if len(line[1]) < len(_SHORTEST_RUN):
                break
        # A token in base64 has both cases and many capitals, unlike hashes, paths and most names.
        text = b"".join(line for _, line in run)
        capitals = len(text) - len(text.translate(None, _CAPITALS))
        if capitals >= _FEWEST_CAPITALS and not text.isupper():
            yield from run
            yield position, _SEPARATOR
