"""Pairs of releases in which a tenth of something changes, and what it costs to compare them and to upgrade."""

import json
import random
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from string import ascii_lowercase

from benchmarks.measure import Cost, once, remove, typical_cost
from benchmarks.projects import start, write

OLD, NEW = "1.0.0", "1.1.0"
# Writes a project of some size at one of the two versions. The new version is written over the old.
Writer = Callable[[Path, int, str], None]
Costs = dict[str, Cost]

_CLAUDE_CODE = {"framework": {"name": "claude-code"}}
_PROMPT_BYTES = 12_000
# Prose, code and unknown files. Their number shares no factor with ten, so each kind is among the changed.
_FILES = (
    ("knowledge/topic-{folder}/page-{index}.md", "Page {index} of {version}.\n"),
    ("tools/group_{folder}/tool_{index}.py", "print({index}, '{version}')\n"),
    ("data/set-{folder}/item-{index}.json", '{{"item": {index}, "version": "{version}"}}\n'),
)


def measure(folder: Path, projects: Sequence[tuple[Writer, int]], rounds: int) -> list[Costs]:
    """The projects take turns, so that each meets the same machine."""
    remove(folder)
    places = [folder / str(number) for number in range(len(projects))]
    for place, (write_project, count) in zip(places, projects, strict=True):
        _publish(place, write_project, count)
    turns = [[_compare_and_upgrade(place) for place in places] for _ in range(rounds)]
    return [
        {command: typical_cost([turn[command] for turn in own]) for command in own[0]}
        for own in zip(*turns, strict=True)
    ]


def _bundle(version: str) -> str:
    return f"out/com.example.bench-{version}.tar.gz"


def _publish(folder: Path, write_project: Writer, count: int) -> None:
    folder.mkdir(parents=True)
    once("agentpack keygen --no-password -o bench", folder)
    for version in (OLD, NEW):
        write_project(folder / "project", count, version)
        once(f"agentpack build project -o out; agentpack sign {_bundle(version)} --key bench.key", folder)
    remove(folder / "project")


def _compare_and_upgrade(folder: Path) -> Costs:
    old, new = _bundle(OLD), _bundle(NEW)
    remove(folder / "installed")
    once(f"agentpack unpack {old} installed --key bench.pub; sync", folder)
    return {
        "diff": once(f"agentpack diff {old} {new} --key bench.pub", folder),
        "upgrade": once(f"agentpack unpack {new} installed --key bench.pub --accept-authority", folder),
    }


def files(folder: Path, count: int, version: str) -> None:
    for index in range(0, count, 1 if version == OLD else 10):
        path, text = (part.format(folder=index // 300, index=index, version=version) for part in _FILES[index % 3])
        write(folder / path, text.encode())
    hooks(folder, 1, version)


def hooks(folder: Path, count: int, version: str) -> None:
    """Each runs a script of its own."""
    groups = []
    for index, name in enumerate(_names(count, version)):
        write(folder / f"scripts/{index}.sh", f"echo {name}\n".encode())
        command = f'sh "$CLAUDE_PROJECT_DIR/scripts/{index}.sh" {name}'
        groups.append({"matcher": "Bash", "hooks": [{"type": "command", "command": command}]})
    write(folder / ".claude/settings.json", json.dumps({"hooks": {"PreToolUse": groups}}, indent=2).encode())
    start(folder, version, project=_CLAUDE_CODE)


def servers(folder: Path, count: int, version: str) -> None:
    """Each is remote, on a host that the manifest requests."""
    names = _names(count, version)
    listed = {f"s{index}": {"type": "http", "url": f"https://{name}.example.com"} for index, name in enumerate(names)}
    write(folder / ".mcp.json", json.dumps({"mcpServers": listed}, indent=2).encode())
    hosts(folder, count, version)


def hosts(folder: Path, count: int, version: str) -> None:
    egress = [f"{name}.example.com:443" for name in _names(count, version)]
    start(folder, version, project=_CLAUDE_CODE, authority={"network": {"egress": egress}})


def repetitive_prompts(folder: Path, count: int, version: str) -> None:
    """Short lines from a small set, which is the worst case for working out a patch."""
    _prompts(folder, count, version, [f"{number}\n" for number in range(100, 220)])


def varied_prompts(folder: Path, count: int, version: str) -> None:
    """As many lines and bytes as the repetitive prompts have, but few lines occur twice."""
    _prompts(folder, count, version, ["".join(letters) + "\n" for letters in product(ascii_lowercase, repeat=3)])


def _prompts(folder: Path, count: int, version: str, lines: list[str]) -> None:
    chance = random.Random(version)
    for index in range(count):
        text = "".join(chance.choices(lines, k=_PROMPT_BYTES // len(lines[0])))
        write(folder / f"skills/s{index}/SKILL.md", f"---\nname: s{index}\ndescription: Works.\n---\n{text}".encode())
    start(folder, version)


def _names(count: int, version: str) -> list[str]:
    names = [f"item-{index}" for index in range(count)]
    if version == NEW:
        names[::10] = [f"new-{name}" for name in names[::10]]
    return names
