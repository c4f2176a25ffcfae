"""A seeded repository of Codex plugins, shaped like a large public marketplace."""

import json
import random
from pathlib import Path

from benchmarks.measure import once
from benchmarks.projects import Corpus, write

# Every tenth file is an image, which does not compress.
_IMAGE_EVERY = 10
_FILES_IN_A_SKILL = 8
_COMMIT = "git -c user.name=Bench -c user.email=bench@example.com -c commit.gpgsign=false commit --quiet -m Start"


def write_marketplace(root: Path, members: int, files: int, size: int) -> None:
    """Most members are small and a few are large, and so are the files. All is committed to git."""
    corpus, chance = Corpus(), random.Random(members)
    names = [f"plugin-{number:03}" for number in range(members)]
    shares = [chance.lognormvariate(0, 1.3) for _ in names]
    # Each member has its plugin.json and at least one skill.
    owners = names + chance.choices(names, shares, k=files - 2 * members - 1)
    weights = [chance.lognormvariate(0, 1.2) for _ in owners]
    scale = size / sum(weights)
    counts = dict.fromkeys(names, 0)
    for name, weight in zip(owners, weights, strict=True):
        _write_file(root / "plugins" / name, counts[name], int(weight * scale), corpus, chance)
        counts[name] += 1

    for name in names:
        plugin = {"name": name, "version": "1.0.0", "description": "Gets measured.", "skills": "./skills/"}
        write(root / "plugins" / name / ".codex-plugin/plugin.json", json.dumps(plugin, indent=2).encode())
    entries = [{"name": name, "source": {"source": "local", "path": f"./plugins/{name}"}} for name in names]
    write(root / ".agents/plugins/marketplace.json", json.dumps({"name": "bench", "plugins": entries}).encode())
    commit_all(root)


def commit_all(root: Path) -> None:
    # A clean-up in the background would compete with what is measured.
    settings = "git config gc.auto 0; git config maintenance.auto false"
    once(f"git init --quiet; {settings}; git add --all; {_COMMIT}", root)


def _write_file(member: Path, index: int, size: int, corpus: Corpus, chance: random.Random) -> None:
    skill = f"skill-{index // _FILES_IN_A_SKILL}"
    if index % _FILES_IN_A_SKILL == 0:
        header = f"---\nname: {skill}\ndescription: Does part {index} of the work.\n---\n"
        write(member / f"skills/{skill}/SKILL.md", (header + corpus.take(size).decode(errors="ignore")).encode())
    elif index % _IMAGE_EVERY == 1:
        write(member / f"assets/{index}.png", chance.randbytes(size))
    else:
        write(member / f"skills/{skill}/references/{index}.md", corpus.take(size))
