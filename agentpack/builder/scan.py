"""Finds credentials and hidden text in what is about to ship.

`is_suspect` is the quick test that runs beside compression. `scan_file` then gives lines and fingerprints.
"""

import codecs
import hashlib
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import NamedTuple

from agentpack.builder.archives import LARGEST_ARCHIVE, Unpacker, is_archive
from agentpack.builder.wide_text import narrowings
from agentpack.core.about import RECORD_PATH, SETTINGS_PATH
from agentpack.core.documents.encoding import wide_encoding
from agentpack.core.findings import Finding, error, info, warning
from agentpack.core.searching import Literals
from agentpack.core.secrets import redact
from agentpack.core.secrets.encoded import encoded_secrets
from agentpack.core.secrets.evidence import Secret
from agentpack.core.secrets.known import known_secrets, markers, secrets_at
from agentpack.core.secrets.places import place_markers, placed_secrets
from agentpack.core.secrets.values import Secrecy
from agentpack.manifests.settings import Allowance

# Windows over a large file overlap by this much, so that every finding lies whole in one of them.
OVERLAP = 65536

_FLAG = re.compile(
    rb"(?:\xf3\xa0\x81[\xa1-\xba]){2}(?:\xf3\xa0(?:\x81[\xa1-\xba]|\x80[\xb0-\xb9])){1,3}\xf3\xa0\x81\xbf"
)
_BLACK_FLAG = "\U0001f3f4".encode()
_INVISIBLE = frozenset(char.encode() for char in "\u200b\u202a\u202b\u202d\u202e\u2066\u2067\u2068")
_TAG_STARTS = (b"\xf3\xa0\x80", b"\xf3\xa0\x81")
_TAGS = re.compile(rb"(?:\xf3\xa0[\x80\x81][\x80-\xbf])++")
_MARKERS = Literals(sorted({*markers(), *place_markers(), *_INVISIBLE, *_TAG_STARTS}))
_WARNINGS = ("invisible-text", "scan-incomplete")
_NAMES_AT_ONCE = 4096
_CONTEXT = 96
_MOST_PER_FILE = 1000
# Each marker in some data, after its offset.
Places = list[tuple[int, bytes]]


class Hit(NamedTuple):
    code: str
    what: str
    fingerprint: str
    path: str = ""
    line: int | None = None


def markers_by_file(block: bytes, starts: Sequence[int], sizes: Sequence[int]) -> dict[int, Places]:
    """One search for a block that holds many files. For each file's index, what a search of it alone would find."""
    found: dict[int, Places] = {}
    for offset, marker in _MARKERS.find(block):
        index = bisect_right(starts, offset) - 1
        if index >= 0 and offset + len(marker) <= starts[index] + sizes[index]:
            found.setdefault(index, []).append((offset - starts[index], marker))
    return found


def is_suspect(path: str, window: bytes, places: Places | None = None) -> bool:
    return is_archive(window) or any(_hits(window, places=places, path=path))


def scan_file(path: str, chunks: Iterable[bytes]) -> list[Hit]:
    """Reads `chunks` to the end, so that a caller who hashes them hashes everything."""
    stream = iter(chunks)
    first = next(stream, b"")
    encoding = wide_encoding(first)
    # A binary file can look like UTF-16 by chance, so such a file is searched both ways.
    is_big_endian = encoding is not None and first.startswith((b"\0", codecs.BOM_UTF16_BE))
    raw, wide = _Search(path, is_big_endian), _Search(path)
    decoder = codecs.getincrementaldecoder(encoding)("replace") if encoding else None
    archive = bytearray()
    is_packed = is_archive(first)
    for chunk in chain([first], stream):
        if is_packed and len(archive) <= LARGEST_ARCHIVE:
            archive += chunk
        raw.feed(chunk)
        if decoder:
            wide.feed(decoder.decode(chunk).encode(errors="replace"))
    decoded = wide.finish()
    known = {hit.fingerprint for hit in decoded}
    hits = [hit for hit in raw.finish() if hit.fingerprint not in known] + decoded
    known = {hit.fingerprint for hit in hits}
    packed = _archive_hits(path, bytes(archive)) if is_packed else ()
    return hits + [hit for hit in dict.fromkeys(packed) if hit.fingerprint not in known]


def _archive_hits(path: str, archive: bytes) -> Iterator[Hit]:
    """Only secrets of known shapes count here: an archive mostly holds other people's files."""
    unpacker = Unpacker(len(archive))
    for name, content in unpacker.members(archive):
        where = f"in its member {redact(name)}" if name else "when it is decompressed"
        for found in (*known_secrets(content), *encoded_secrets(content)):
            yield _secret_hit(content, found)._replace(what=f"{found.kind} {where}", path=path)
    if not unpacker.is_complete:
        what = "an archive that is too large, too deep, encrypted or damaged to be scanned whole"
        yield Hit("scan-incomplete", what, _fingerprint(archive), path)


def scan_names(entries: Iterable[tuple[str, str | None]]) -> list[Hit]:
    """Takes each file's path, which holds the names of its folders, and its target if it is a link."""
    found, remaining = [], iter(entries)
    while batch := list(islice(remaining, _NAMES_AT_ONCE)):
        together = "\n".join(f"{path}\n{target}" for path, target in batch).encode(errors="replace")
        places = _MARKERS.find(together)
        if secrets_at(together, places) or any(not marker.isascii() for _, marker in places):
            for path, target in batch:
                found += _scan_text(path, path, "its name") + _scan_text(path, target or "", "its target")
    return found


def judge_record(content: bytes, in_files: Iterable[Hit], allowances: Sequence[Allowance]) -> list[Finding]:
    """For the secrets that only the record holds. One that it repeats from a file was judged there."""
    judged = {hit.fingerprint for hit in in_files}
    hits = (hit._replace(path=RECORD_PATH) for _, hit in _hits(content) if hit.code == "secret-found")
    unjudged = dict.fromkeys(hit for hit in hits if hit.fingerprint not in judged)
    remedy = "remove it from the manifest, the option or the git origin that it comes from, and revoke it"
    return [_verdict(hit, allowance, remedy) for hit, allowance in _with_allowances(unjudged, allowances)]


def judge(hits: Iterable[Hit], allowances: Sequence[Allowance]) -> list[Finding]:
    findings = []
    used, warned = set(), set()
    for hit, allowance in _with_allowances(hits, allowances):
        used.add(allowance)
        if allowance or hit.code not in _WARNINGS:
            remedy = (
                "revoke it, and put a variable such as ${NAME} in its place"
                if hit.code == "secret-found"
                else "remove it"
            )
            findings.append(_verdict(hit, allowance, remedy))
        elif hit.path not in warned:
            warned.add(hit.path)
            hint = f'remove it, or allow it in {SETTINGS_PATH} with fingerprint = "{hit.fingerprint}"'
            findings.append(warning(hit.code, f"this file holds {hit.what}", path=hit.path, line=hit.line, hint=hint))
    for unused in allowances:
        if unused not in used and unused.line is not None and unused.path != RECORD_PATH:
            message = f"nothing in {redact(unused.path)} needs this any more"
            findings.append(warning("allow-unused", message, path=SETTINGS_PATH, line=unused.line))
    return findings


def _with_allowances(hits: Iterable[Hit], allowances: Sequence[Allowance]) -> Iterator[tuple[Hit, Allowance | None]]:
    """Each hit with a path that is fit to show. An allowance may give that path, so as not to repeat a token."""
    allowed = {(allowance.path, allowance.fingerprint): allowance for allowance in allowances}
    for hit in hits:
        shown = hit._replace(path=redact(hit.path))
        yield shown, allowed.get((hit.path, hit.fingerprint)) or allowed.get((shown.path, hit.fingerprint))


def _verdict(hit: Hit, allowance: Allowance | None, remedy: str) -> Finding:
    if allowance:
        return info("allowed", f"{hit.what} ships: {allowance.reason}", path=hit.path, line=hit.line)
    hint = (
        f"{remedy}; if it is harmless, add to {SETTINGS_PATH} an [[allow]] with this path, "
        f'fingerprint = "{hit.fingerprint}" and a reason'
    )
    return error(hit.code, f"this file holds {hit.what}", path=hit.path, line=hit.line, hint=hint)


def _scan_text(path: str, text: str, place: str) -> list[Hit]:
    return [hit._replace(what=f"{hit.what} in {place}", path=path) for _, hit in _hits(text.encode(errors="replace"))]


@dataclass
class _Search:
    """Searches a stream through overlapping windows, and reports each hit once."""

    path: str
    is_big_endian: bool = False
    _window: bytes = b""
    _searched: int = 0
    _line: int = 1
    # One hit for each fingerprint and line. Past the limit, repeats of a fingerprint are dropped.
    _found: list[Hit] = field(default_factory=list)
    _fingerprints: set[str] = field(default_factory=set)

    def feed(self, chunk: bytes) -> None:
        self._window += chunk
        if len(self._window) > 2 * OVERLAP:
            self._search(len(self._window) - OVERLAP // 2)
            self._window, self._searched = self._window[-OVERLAP:], OVERLAP // 2

    def finish(self) -> list[Hit]:
        self._search(len(self._window))
        return list(dict.fromkeys(self._found))

    def _search(self, end: int) -> None:
        for offset, hit in sorted(_hits(self._window, self.is_big_endian, path=self.path)):
            if self._searched <= offset < end:
                self._advance(offset)
                if len(self._found) < _MOST_PER_FILE or hit.fingerprint not in self._fingerprints:
                    self._fingerprints.add(hit.fingerprint)
                    self._found.append(hit._replace(path=self.path, line=self._line))
        self._advance(end)

    def _advance(self, offset: int) -> None:
        self._line += self._window.count(b"\n", self._searched, offset)
        self._searched = offset


def _hits(
    data: bytes, is_big_endian: bool = False, places: Places | None = None, path: str = ""
) -> Iterator[tuple[int, Hit]]:
    if places is None:
        places = _MARKERS.find(data)
    yield from ((found.start, hit) for found, hit in _secret_hits(data, places, path))
    for start, end in _invisible_runs(data, places):
        if hit := _hidden(data, start, end):
            yield start, hit
    yield from _wide_hits(data, is_big_endian)


def _secret_hits(data: bytes, places: Places, path: str) -> Iterator[tuple[Secret, Hit]]:
    """A token is reported by its shape alone, wherever it stands, so that one allowance covers it."""
    shaped = [*secrets_at(data, places), *encoded_secrets(data)]
    yield from ((found, _secret_hit(data, found)) for found in shaped)
    placed = list(placed_secrets(data, places, path, Secrecy.CERTAIN))
    taken = bytearray(len(data) if placed else 0)
    for found in shaped if placed else ():
        taken[found.start : found.end] = b"\1" * (found.end - found.start)
    for found in placed:
        if 1 not in taken[found.start : found.end]:
            taken[found.start : found.end] = b"\1" * (found.end - found.start)
            # Logs keep a fingerprint, and a whole hash would let their reader guess a password.
            evidence = hashlib.sha256(data[found.start : found.end]).digest()[:2]
            yield found, Hit("secret-found", found.kind, _fingerprint(evidence))


def _wide_hits(data: bytes, is_big_endian: bool) -> Iterator[tuple[int, Hit]]:
    """Both byte orders read a text alike but for its ends, so the first to find a secret in some bytes takes them."""
    taken = bytearray()
    for wide in narrowings(data, big_endian_first=is_big_endian):
        taken = taken or bytearray(len(data) + wide.width)
        for found in secrets_at(wide.text, _MARKERS.find(wide.text)):
            start, end = wide.source_offset(found.start), wide.source_offset(found.end)
            if 1 not in taken[start:end]:
                taken[start:end] = b"\1" * (end - start)
                yield start, _secret_hit(wide.text, found)


def _secret_hit(data: bytes, found: Secret) -> Hit:
    return Hit("secret-found", found.kind, _fingerprint(data[found.start : found.end]))


def _invisible_runs(data: bytes, places: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, int]]:
    end = 0
    for start, marker in places:
        if marker in _INVISIBLE:
            yield start, start + len(marker)
        elif marker in _TAG_STARTS and start >= end and (tags := _TAGS.match(data, start)):
            end = tags.end()
            yield start, end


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
