"""Each target takes any bytes. It may refuse them with agentpack's own errors; anything else is a bug."""

import gzip
import io
import tarfile
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import agentpack
from agentpack.bundle.lock import parse_lock
from agentpack.core.documents import decode, read_document
from agentpack.core.documents.frontmatter import read_frontmatter
from agentpack.core.tree import Tree
from agentpack.manifests.formats import validate_manifest
from agentpack.manifests.model import Request
from agentpack.registry.reference import parse_reference
from agentpack.trust.envelope import parse_envelope

ROOT = Path(__file__).resolve().parents[1]
GOLDEN = ROOT / "tests/golden/v1"


def archive(data: bytes) -> None:
    """The input is the tar inside the gzip, where a mutation is not lost on a checksum."""
    with tempfile.NamedTemporaryFile() as file, suppress(agentpack.CheckFailed):
        file.write(gzip.compress(data, 0))
        file.flush()
        release = agentpack.verify(file.name, allow_unsigned=True)
        with tarfile.open(fileobj=io.BytesIO(data), ignore_zeros=True) as tar:
            assert len(tar.getmembers()) == release.record["lock"]["files"] + 2, "tar reads other entries"


def lock(data: bytes) -> None:
    with suppress(agentpack.CheckFailed):
        parse_lock(data)


def reference(data: bytes) -> None:
    try:
        parsed = parse_reference(data.decode(errors="replace"))
    except agentpack.UsageError:
        return
    assert parse_reference(f"oci://{parsed}" if parsed.host else str(parsed)) == parsed


def envelope(data: bytes) -> None:
    with suppress(ValueError):
        parse_envelope(data).statement()


def frontmatter(data: bytes) -> None:
    with suppress(agentpack.CheckFailed):
        read_frontmatter("SKILL.md", decode("SKILL.md", data), recover=True)


def toml(data: bytes) -> None:
    with suppress(agentpack.CheckFailed):
        read_document("a.toml", data)


def manifest(data: bytes) -> None:
    name = "APP.md" if data.startswith(b"---") else "agentapp.json" if data.startswith(b"{") else "gamestage.yaml"
    validate_manifest(Tree([name], {}, lambda _: data), name, Request())


def _files(folder: Path, *globs: str) -> list[bytes]:
    return [path.read_bytes() for glob in globs for path in sorted(folder.rglob(glob))]


# Name -> the target, and valid inputs to start from.
TARGETS: dict[str, tuple[Callable[[bytes], None], list[bytes]]] = {
    "archive": (archive, [gzip.decompress(data) for data in _files(GOLDEN, "com.example.inbox*.tar.gz")]),
    "lock": (lock, _files(GOLDEN, "app.lock.json")),
    "reference": (reference, [b"oci://localhost:5000/a/b:1.0.0+b5", b"oci-layout:a/b:1@sha256:" + b"a" * 64]),
    "envelope": (envelope, _files(GOLDEN, "derby*.jsonl")),
    "frontmatter": (frontmatter, [*_files(ROOT / "examples", "SKILL.md"), b"---\na: &a {b: [1]}\nc: {<<: *a}\n---\n"]),
    "toml": (toml, _files(GOLDEN, "*.toml")),
    "manifest": (manifest, _files(ROOT / "examples", "agentapp.json", "APP.md", "gamestage.yaml")),
}
