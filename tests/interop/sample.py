"""The package that is installed: a Claude Code plugin with parts of every kind, in two versions."""

import json
import re
from pathlib import Path

NAME = "sample"
SERVER = "greeter"
OLD, NEW = "1.0.0", "1.1.0"
# From one version to the next, one skill changes, one goes and one comes.
SKILLS = {OLD: ("kept", "dropped"), NEW: ("kept", "gained")}
# Each subagent, and what its front matter adds.
SUBAGENTS = {"helper": "", "reader": "tools: Read, Grep, Glob\n"}
COMMAND = "greet"
# The files that the model tries to make. The guard allows the first, and refuses each other one in another way.
FILES = ("made-freely", "made-despite-block", "made-despite-deny", "made-despite-exit", "made-despite-silent-exit")

_MARK = re.compile(r"Marked (\S+) here")


def write_plugin(folder: Path, version: str) -> None:
    script = "${CLAUDE_PLUGIN_ROOT}/server.mjs"
    hook = {"type": "command", "command": 'node "${CLAUDE_PLUGIN_ROOT}/hook.mjs"'}
    guards = [{"matcher": tool, "hooks": [hook]} for tool in ("Bash", "Write")]
    documents = {
        ".claude-plugin/plugin.json": {"name": NAME, "version": version, "description": "Shows what a tool loads."},
        ".mcp.json": {"mcpServers": {SERVER: {"command": "node", "args": [script]}}},
        "hooks/hooks.json": {"hooks": {"SessionStart": [{"hooks": [hook]}], "PreToolUse": guards}},
    }
    for path, document in documents.items():
        write(folder / path, json.dumps(document, indent=2))
    for name in ("server.mjs", "hook.mjs"):
        write(folder / name, Path(__file__).with_name(name).read_text().replace("@VERSION@", version))
    for name, limits in SUBAGENTS.items():
        header = f"name: {name}\ndescription: Marked subagent-{name}@{version} here.\nmodel: sonnet\ncolor: blue\n"
        write(folder / f"agents/{name}.md", f"---\n{header}{limits}---\nMarked prompt-{name}@{version} here.\n")
    command = f"---\ndescription: Greets someone.\n---\nMarked command@{version} here. Greet $ARGUMENTS.\n"
    write(folder / f"commands/{COMMAND}.md", command)
    write(folder / "rules/style.md", f"Marked rule@{version} here.\n")
    for skill in SKILLS[version]:
        write_skill(folder / "skills" / skill, f"{skill}@{version}")


def write_skill(folder: Path, mark: str) -> None:
    """The mark is in the description, so a tool can only show it if it has read this very file."""
    write(folder / "SKILL.md", f"---\nname: {folder.name}\ndescription: Marked {mark} here.\n---\nGreet the user.\n")


def marks_in(descriptions: list[str]) -> list[str]:
    return sorted(_MARK.findall("\n".join(descriptions)))


def of_kind(kind: str, marks: list[str]) -> list[str]:
    return [mark for mark in marks if mark.startswith(kind)]


def take_proofs(home: Path) -> list[str]:
    """The versions of the server that have run since the last call."""
    prefix = "proof-"
    proofs = sorted(home.glob(f"{prefix}*"))
    for proof in proofs:
        proof.unlink()
    return [proof.name.removeprefix(prefix) for proof in proofs]


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
