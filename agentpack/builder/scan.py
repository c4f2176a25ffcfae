"""Finds credentials and hidden text in what is about to ship.

`is_suspect` is the quick test that runs beside compression. `scan_file` then gives lines and fingerprints.
"""

import codecs
import hashlib
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from agentpack.core.about import SETTINGS_PATH
from agentpack.core.documents.encoding import wide_encoding
from agentpack.core.findings import Finding, error, info, warning
from agentpack.core.patterns import regex
from agentpack.core.secrets import ANY_SECRET, confirm, linear_pattern
from agentpack.manifests.settings import Allowance

# Windows over a large file overlap by this much, so that every finding lies whole in one of them.
OVERLAP = 8192

_TAG = rb"\xf3\xa0[\x80\x81][\x80-\xbf]"
_FLAG = regex(rb"(?:\xf3\xa0\x81[\xa1-\xba]){2}(?:\xf3\xa0(?:\x81[\xa1-\xba]|\x80[\xb0-\xb9])){1,3}\xf3\xa0\x81\xbf")
_BLACK_FLAG = "\U0001f3f4".encode()
# U+200B; U+202A, B, D and E; U+2066 to 8; tag characters.
_ANYTHING = ANY_SECRET + rb"|\xe2\x80[\x8b\xaa\xab\xad\xae]|\xe2\x81[\xa6-\xa8]|(?:" + _TAG + rb")+"
_CONTEXT = 96
_MOST_PER_FILE = 1000


class Hit(NamedTuple):
    code: str
    what: str
    fingerprint: str
    path: str = ""
    line: int | None = None


def candidates(data: bytes) -> Iterator[int]:
    """Offsets that deserve a closer look, for a block that holds many files."""
    return (match.start() for match in linear_pattern(_ANYTHING).finditer(data))


def is_suspect(window: bytes) -> bool:
    return any(_hits(window))


def scan_file(path: str, chunks: Iterable[bytes]) -> list[Hit]:
    """Reads `chunks` to the end, so that a caller who hashes them hashes everything."""
    stream = iter(chunks)
    first = next(stream, b"")
    encoding = wide_encoding(first)
    # A binary file can look like UTF-16 by chance, so such a file is searched both ways.
    raw, wide = _Search(path), _Search(path)
    decoder = codecs.getincrementaldecoder(encoding)("replace") if encoding else None
    for chunk in chain([first], stream):
        raw.feed(chunk)
        if decoder:
            wide.feed(decoder.decode(chunk).encode(errors="replace"))
    return raw.finish() + wide.finish()


def scan_name(path: str) -> list[Hit]:
    return [hit._replace(what=f"{hit.what} in its name", path=path) for _, hit in _hits(path.encode(errors="replace"))]


def judge(hits: Iterable[Hit], allowances: Sequence[Allowance]) -> list[Finding]:
    findings = []
    allowed = {(allowance.path, allowance.fingerprint): allowance for allowance in allowances}
    used, warned = set(), set()
    for hit in hits:
        if allowance := allowed.get((hit.path, hit.fingerprint)):
            used.add(allowance)
            findings.append(info("allowed", f"{hit.what} ships: {allowance.reason}", path=hit.path, line=hit.line))
        elif hit.code != "invisible-text":
            remedy = "remove it and revoke it" if hit.code == "secret-found" else "remove it"
            hint = (
                f"{remedy}; if it is harmless, add to {SETTINGS_PATH} an [[allow]] with this path, "
                f'fingerprint = "{hit.fingerprint}" and a reason'
            )
            findings.append(error(hit.code, f"this file holds {hit.what}", path=hit.path, line=hit.line, hint=hint))
        elif hit.path not in warned:
            warned.add(hit.path)
            hint = f'remove it, or allow it in {SETTINGS_PATH} with fingerprint = "{hit.fingerprint}"'
            findings.append(warning(hit.code, f"this file holds {hit.what}", path=hit.path, line=hit.line, hint=hint))
    return findings + [
        warning("allow-unused", f"nothing in {unused.path} needs this any more", path=SETTINGS_PATH, line=unused.line)
        for unused in allowances
        if unused not in used and unused.line is not None
    ]


class _Search:
    """Searches a stream through overlapping windows, and reports each hit once."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._window = b""
        self._searched = 0
        self._line = 1
        # One hit for each fingerprint and line. Past the limit, repeats of a fingerprint are dropped.
        self._found: list[Hit] = []
        self._fingerprints: set[str] = set()

    def feed(self, chunk: bytes) -> None:
        self._window += chunk
        if len(self._window) > 2 * OVERLAP:
            self._search(len(self._window) - OVERLAP // 2)
            self._window, self._searched = self._window[-OVERLAP:], OVERLAP // 2

    def finish(self) -> list[Hit]:
        self._search(len(self._window))
        return list(dict.fromkeys(self._found))

    def _search(self, end: int) -> None:
        for offset, hit in _hits(self._window):
            if self._searched <= offset < end:
                self._advance(offset)
                if len(self._found) < _MOST_PER_FILE or hit.fingerprint not in self._fingerprints:
                    self._fingerprints.add(hit.fingerprint)
                    self._found.append(hit._replace(path=self._path, line=self._line))
        self._advance(end)

    def _advance(self, offset: int) -> None:
        self._line += self._window.count(b"\n", self._searched, offset)
        self._searched = offset


def _hits(data: bytes) -> Iterator[tuple[int, Hit]]:
    for match in linear_pattern(_ANYTHING).finditer(data):
        start, end = match.span()
        if data[start] >= 0x80:
            if hit := _hidden(data, start, end):
                yield start, hit
        elif found := confirm(data, start, end):
            yield start, Hit("secret-found", found.kind, _fingerprint(data[start : found.end]))


def _hidden(data: bytes, start: int, end: int) -> Hit | None:
    before, after = data[max(start - _CONTEXT, 0) : start], data[end : end + _CONTEXT]
    around = (before + after).decode(errors="replace")
    # Three given bytes turn up in every 16 MiB of an image or an archive.
    if len(re.findall(r"[\x00-\x08\x0e-\x1f\ufffd]", around)) > 6 + len(around) // 5:
        return None
    line = before.rpartition(b"\n")[2] + data[start : min(end, start + 1024)] + after.partition(b"\n")[0].rstrip(b"\r")
    char = data[start:end].decode()[0]
    if char >= "\U000e0000":
        is_flag = before.endswith(_BLACK_FLAG) and _FLAG.fullmatch(data, start, end)
        return None if is_flag else Hit("hidden-text", "invisible tag characters", _fingerprint(line))
    if char in "\u202d\u202e":
        return Hit("hidden-text", f"a bidi override (U+{ord(char):04X})", _fingerprint(line))
    if char != "\u200b" and any(unicodedata.bidirectional(other) in ("R", "AL") for other in around):
        return None  # Embeddings and isolates belong in right-to-left prose.
    return Hit("invisible-text", f"an invisible character (U+{ord(char):04X})", _fingerprint(char.encode()))


def _fingerprint(evidence: bytes) -> str:
    return hashlib.sha256(evidence).hexdigest()[:16]
