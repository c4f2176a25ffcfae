"""`<tarball>.sigstore.jsonl`: one signature on each line."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from agentpack.core import limits
from agentpack.core.about import SIGNATURES_SUFFIX
from agentpack.core.atomic import write_atomically
from agentpack.core.documents import decode
from agentpack.core.documents.encoding import wide_encoding
from agentpack.core.reading import read_limited
from agentpack.trust.envelope import claimed_statement


def beside(bundle: Path) -> Path:
    return bundle.with_name(bundle.name + SIGNATURES_SUFFIX)


def read_signatures(path: Path) -> list[bytes]:
    if not path.exists():
        return []
    content = read_limited(path, limits.SIGNATURE_BYTES)
    if wide_encoding(content):
        content = decode(str(path), content, "replace").encode()
    lines = []
    for found in re.finditer(rb"\S[^\r\n]*", content.removeprefix(b"\xef\xbb\xbf")):
        lines.append(found[0].rstrip())
        limits.SIGNATURES.check(len(lines), str(path))
    return lines


def lines_about(lines: Iterable[bytes], digest: str) -> list[bytes]:
    """Those that claim to be about this tarball or manifest, whoever signed them."""
    return [line for line in lines if (statement := claimed_statement(line)) and digest in statement.subjects]


def write_signatures(path: Path, lines: Sequence[bytes]) -> None:
    if lines:
        write_atomically(path, as_file(path, lines))
    else:
        path.unlink(missing_ok=True)


def as_file(path: Path, lines: Sequence[bytes]) -> bytes:
    """Refuses what `read_signatures` would."""
    content = b"".join(line + b"\n" for line in lines)
    limits.SIGNATURES.check(len(lines), str(path))
    limits.SIGNATURE_BYTES.check(len(content), str(path))
    return content
