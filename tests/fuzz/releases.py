"""Targets for releases, references and documents."""

import gzip
import io
import tarfile
import tempfile
from contextlib import suppress

import agentpack
from agentpack.bundle.lock import parse_lock
from agentpack.core.documents import decode, read_document
from agentpack.core.documents.frontmatter import read_frontmatter
from agentpack.core.ranges import InvalidRange, resolve_tag, satisfies
from agentpack.core.tree import Tree
from agentpack.manifests.formats import validate_manifest
from agentpack.manifests.model import Request
from agentpack.registry.reference import parse_reference
from agentpack.trust.envelope import parse_envelope
from tests.fuzz.seeds import GOLDEN, ROOT, Targets, files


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


def version_range(data: bytes) -> None:
    """A range, and then a tag on each line."""
    wanted, *tags = data.decode(errors="replace").split("\n")
    wanted = wanted or "*"
    with suppress(InvalidRange):
        picked = resolve_tag(tags, wanted, confirm=lambda _tag: True)
        fitting = [tag for tag in tags if satisfies(tag, wanted)]
        assert picked in (fitting or [None]), f"{picked!r} was picked for {wanted!r} from {tags}"


TARGETS: Targets = {
    "archive": (archive, [gzip.decompress(data) for data in files(GOLDEN, "com.example.inbox*.tar.gz")]),
    "lock": (lock, files(GOLDEN, "app.lock.json")),
    "reference": (reference, [b"oci://localhost:5000/a/b:1.0.0+b5", b"oci-layout:a/b:1@sha256:" + b"a" * 64]),
    "envelope": (envelope, files(GOLDEN, "derby*.jsonl")),
    "frontmatter": (frontmatter, [*files(ROOT / "examples", "SKILL.md"), b"---\na: &a {b: [1]}\nc: {<<: *a}\n---\n"]),
    "toml": (toml, files(GOLDEN, "*.toml")),
    "manifest": (manifest, files(ROOT / "examples", "agentapp.json", "APP.md", "gamestage.yaml")),
    "range": (version_range, [b"^v1.2.3-rc.1 || >=2, <3.x || 4 - 5.1\n1.2.3-rc.2\nv2.0.0_b5\n4829137\nlatest"]),
}
