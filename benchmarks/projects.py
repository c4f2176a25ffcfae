"""Seeded projects to measure with. Their text is real source and prose from this machine, each file used once."""

import hashlib
import json
import os
import random
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from agentpack.builder.scan import is_suspect
from agentpack.manifests.agentapp_schema import SCHEMA_URL

MB = 1_000_000
_SUFFIXES = (".py", ".pyi", ".h", ".hpp", ".c", ".md", ".rst", ".txt", ".js", ".ts", ".pm", ".pod", ".html")


class Corpus:
    """Hands out text. A file that the content scan would stop, such as a test key, is passed over."""

    def __init__(self) -> None:
        usual = [sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), "/usr/include", "/usr/share", "/usr/lib"]
        extra = [folder for folder in os.environ.get("BENCH_TEXT", "").split(os.pathsep) if folder]
        self._files = self._read([*usual, "/usr/local", *extra])
        self._rest = bytearray()

    def take(self, size: int) -> bytes:
        while len(self._rest) < size:
            if (text := next(self._files, None)) is None:
                raise SystemExit("not enough text here: name more folders of source code in BENCH_TEXT")
            self._rest += text
        taken = bytes(self._rest[:size])
        del self._rest[:size]
        return taken

    @staticmethod
    def _read(roots: list[str]) -> Iterator[bytes]:
        seen = set()
        for folder, subfolders, names in (step for root in roots for step in os.walk(root)):
            subfolders.sort()
            for path in (Path(folder, name) for name in sorted(names) if name.endswith(_SUFFIXES)):
                text = path.read_bytes() if path.is_file() and os.access(path, os.R_OK) else b""
                digest = hashlib.sha256(text).digest()
                # A sample key passes the scan only whole, and files are cut at any place.
                is_usable = b"\0" not in text and b"PRIVATE KEY" not in text and b"EXAMPLE" not in text
                if digest not in seen and is_usable and not is_suspect("", text):
                    seen.add(digest)
                    yield text


def text_project(folder: Path, files: int, size: int) -> None:
    """Skills with their references, and a knowledge base. File sizes are log-normal."""
    corpus, chance = Corpus(), random.Random(files)
    weights = [chance.lognormvariate(0, 1) for _ in range(files - 4)]
    scale = size / sum(weights)
    skills = min(files // 20, 100)
    for index, weight in enumerate(weights):
        text, skill = corpus.take(int(weight * scale)), f"skill-{index % skills}"
        if index < skills:
            header = f"---\nname: {skill}\ndescription: Does part {index} of the work.\n---\n"
            write(folder / f"skills/{skill}/SKILL.md", header.encode() + text.decode(errors="ignore").encode())
        elif index < 10 * skills:
            write(folder / f"skills/{skill}/references/{index}.md", text)
        else:
            write(folder / f"knowledge/topic-{index // 100:03}/page-{index:05}.md", text)
    start(folder)


def small_files_project(folder: Path, files: int) -> None:
    """A knowledge base of short pages, fifty to a folder. Each path has about a hundred characters."""
    for index in range(files):
        topic = f"knowledge/product-documentation/section-{index // 2000:03}/topic-{index // 50:05}"
        text = f"# Page {index}\n\n" + f"Feature {index * 7919} is set up on the settings page.\n" * 8
        write(folder / topic / f"how-to-configure-the-feature-{index:06}.md", text.encode())
    start(folder)


def heavy_project(folder: Path, size: int, *, reuse_text: bool = False) -> None:
    """Half text and half random bytes, in files of 1 to 9 MB."""
    corpus, chance = Corpus(), random.Random(size)
    left, index, pool = size // 2, 0, corpus.take(100 * MB) if reuse_text else b""
    while left:
        length = min(left, chance.randrange(MB, 9 * MB))
        offset = chance.randrange(90 * MB)
        write(folder / f"knowledge/text/{index:04}.txt", pool[offset : offset + length] or corpus.take(length))
        write(folder / f"knowledge/index/{index:04}.bin", chance.randbytes(length))
        left, index = left - length, index + 1
    start(folder)


def one_file_project(folder: Path, size: int) -> None:
    start(folder)
    chance = random.Random(size)
    with (folder / "weights.bin").open("wb") as file:
        file.writelines(chance.randbytes(1 << 20) for _ in range(size >> 20))


def start(folder: Path, version: str = "1.0.0", **members: object) -> None:
    manifest = {
        "$schema": SCHEMA_URL,
        "application": {"id": "com.example.bench", "name": "Bench", "version": version},
        "project": {"framework": {"name": "generic"}},
        "instances": {"privacyDomain": "person", "key": {"name": "user_id"}},
        **members,
    }
    descriptor = {"format": "agent-descriptor-v1", "agent_version": version, "does": "Gets measured."}
    for_mcpb = {
        "manifest_version": "0.2",
        "name": "bench",
        "version": version,
        "description": "Gets measured.",
        "author": {"name": "Example Org"},
        "server": {"type": "binary", "entry_point": "AGENTS.md", "mcp_config": {"command": "true"}},
    }
    write(folder / "AGENTS.md", b"Answer from the knowledge folder.\n")
    for name, data in (("agentapp", manifest), ("agent-descriptor", descriptor), ("manifest", for_mcpb)):
        write(folder / f"{name}.json", json.dumps(data, indent=2).encode())


def write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
