"""How often a cue stops an honest package: `python -m benchmarks.cues CHECKOUT...`.

Each skill and each plugin in the checkouts counts as one first install. Each version tag counts as one upgrade from
the tag before it.
"""

import subprocess
import sys
import tempfile
from collections import Counter
from itertools import pairwise
from pathlib import Path

from agentpack.authority.changes import stops_at
from agentpack.authority.diff import compare
from agentpack.authority.snapshot import nothing_like
from agentpack.builder.derivation import Naming
from agentpack.builder.project import examine
from agentpack.core.context import Context
from agentpack.core.errors import AgentpackError
from agentpack.reports.viewing import project_snapshot


def snapshot(folder):
    return project_snapshot(examine(folder, naming=Naming(version="1.0.0")), Context())


def has_cues(label, diff):
    cues = [(change.path, cue) for change in diff.changes for cue in change.cues]
    for path, cue in cues[:3]:
        print(f"  {label}: {path}:{cue.line}: {cue.name}: {cue.text}")
    return bool(cues)


def first_installs(checkout, counts):
    skills = [path.parent for path in checkout.rglob("SKILL.md")]
    plugins = [path.parent.parent for path in checkout.rglob(".claude-plugin/plugin.json")]
    for noun, folders in (("skills", skills), ("plugins", plugins)):
        for folder in sorted(folders):
            try:
                new = snapshot(folder)
            except AgentpackError:
                counts[f"{noun} that cannot be built"] += 1
                continue
            counts[noun] += 1
            diff = compare(nothing_like(new), new)
            is_cued = has_cues(folder.name, diff)
            counts[f"{noun} with a cue"] += is_cued
            widened = [change for change in diff.changes if change.effect == "widened"]
            if all(change.kind in ("instructions", "content") for change in widened):
                counts[f"{noun} of prompts alone"] += 1
                counts[f"{noun} of prompts alone, with a cue"] += is_cued


def upgrades(checkout, counts):
    git = ["git", "-C", checkout]
    tags = subprocess.check_output([*git, "tag", "--list", "v*", "--sort=version:refname"], text=True).split()
    with tempfile.TemporaryDirectory() as scratch:
        for tag in tags:
            Path(scratch, tag).mkdir()
            archive = subprocess.check_output([*git, "archive", tag])
            subprocess.run(["tar", "-xC", Path(scratch, tag)], input=archive, check=True)
        for (_, old), (tag, new) in pairwise((tag, snapshot(Path(scratch, tag))) for tag in tags):
            diff = compare(old, new)
            counts["upgrades"] += 1
            counts["upgrades with a cue"] += has_cues(tag, diff)
            for level in ("widened", "grants"):
                counts[f"upgrades that stop at {level}"] += any(stops_at(change, level) for change in diff.changes)


def main():
    counts = Counter()
    for checkout in map(Path, sys.argv[1:]):
        first_installs(checkout, counts)
        upgrades(checkout, counts)
    for name, count in sorted(counts.items()):
        print(f"{name}: {count}")


if __name__ == "__main__":
    main()
