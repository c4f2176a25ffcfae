"""The package that is installed: a plugin with two skills, a stdio MCP server and a hook, in two versions."""

import json
import re
from pathlib import Path

NAME = "sample"
SERVER = "greeter"
OLD, NEW = "1.0.0", "1.1.0"
# From one version to the next, one skill changes, one goes and one comes.
SKILLS = {OLD: ("kept", "dropped"), NEW: ("kept", "gained")}

_MARK = re.compile(r"Marked (\S+) here")


def write_plugin(folder: Path, version: str) -> None:
    script = "${CLAUDE_PLUGIN_ROOT}/server.mjs"
    hook = {"type": "command", "command": f'node "{script}" hook'}
    documents = {
        ".claude-plugin/plugin.json": {"name": NAME, "version": version, "description": "Shows what a tool loads."},
        ".mcp.json": {"mcpServers": {SERVER: {"command": "node", "args": [script]}}},
        "hooks/hooks.json": {"hooks": {"SessionStart": [{"hooks": [hook]}]}},
    }
    for path, document in documents.items():
        write(folder / path, json.dumps(document, indent=2))
    write(folder / "server.mjs", Path(__file__).with_name("server.mjs").read_text().replace("@VERSION@", version))
    for skill in SKILLS[version]:
        write_skill(folder / "skills" / skill, f"{skill}@{version}")


def write_skill(folder: Path, mark: str) -> None:
    """The mark is in the description, so a tool can only show it if it has read this very file."""
    write(folder / "SKILL.md", f"---\nname: {folder.name}\ndescription: Marked {mark} here.\n---\nGreet the user.\n")


def marks_in(descriptions: list[str]) -> list[str]:
    return sorted(_MARK.findall("\n".join(descriptions)))


def take_proofs(home: Path, part: str) -> list[str]:
    """The versions of the server or the hook that have run since the last call."""
    prefix = f"proof-{part}-"
    proofs = sorted(home.glob(f"{prefix}*"))
    for proof in proofs:
        proof.unlink()
    return [proof.name.removeprefix(prefix) for proof in proofs]


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
