"""For any release and any changed byte, the default level stops, unless this file's own small oracle excuses it."""

import json
import os
from pathlib import Path

from hypothesis import assume, given, settings
from hypothesis import strategies as st

import agentpack
from agentpack.core.errors import AgentpackError
from tests.support.projects import write_files

PLUGIN, SETTINGS = ".claude-plugin/plugin.json", ".claude/settings.json"
HOOK = {"hooks": {"Stop": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "sh g.sh", "comment": "c"}]}]}}
FILES = {
    PLUGIN: {"name": "p", "version": "1.0.0", "description": "Notes.", "author": {"name": "Team"}, "odd": 1},
    SETTINGS: {"model": "m", "permissions": {"allow": ["Read", "Bash(git:*)"], "deny": ["WebFetch"]}},
    "hooks/hooks.json": HOOK | {"description": "Checks."},
    ".mcp.json": {"mcpServers": {"s": {"command": "s", "description": "d", "env": {"MODE": "read"}}}},
    "package.json": {"name": "p", "version": "1.0.0", "scripts": {"test": "t"}},
    "knowledge/a.json": {"a": [1, "b"]},
    ".codex/config.toml": 'model = "m"\ninstructions = "Be kind."\n',
    ".gemini/commands/a.toml": 'description = "d"\nprompt = "Do it."\n',
    "skills/a/SKILL.md": "---\nname: a\ndescription: Notes.\n---\nAsk the user before deleting.\n",
    "agents/a.md": "---\nname: a\ndescription: d\nmodel: m\n---\nReview.\n",
    **dict.fromkeys(("README.md", "AGENTS.md", "LICENSE", "commands/c.md", "docs/a.txt", "knowledge/a.md"), "Words.\n"),
    **dict.fromkeys(("g.sh", "tests/t.py", ".github/workflows/ci.yml", ".gitattributes", "x.unheard"), "# true\n"),
    "logo.png": b"\x89PNG\0\1\2",
}
DESCRIPTIVE = {PLUGIN: ("version", "description", "author"), "package.json": ("version",)}
releases = st.sets(st.sampled_from(sorted(FILES))).map(lambda names: sorted({PLUGIN, *names}))


def meaning(path, content):
    """What must stay the same. A JSON file may be reformatted, and a manifest may describe itself anew."""
    if not path.endswith(".json"):
        # Spaces and quotes between settings are formatting. Letters, digits and most signs never are.
        return content.translate(None, b" \t\r\n\"'") if path.endswith((".toml", ".md")) else content
    try:
        data = json.loads(content)
    except ValueError:
        return content
    return {key: value for key, value in data.items() if key not in DESCRIPTIVE.get(path, ())}


def stops(old, new):
    try:
        return agentpack.diff(old, new).widened
    except AgentpackError:
        return True


def pair(folder, names):
    return [write_files(folder / side / "p", {name: FILES[name] for name in names}) for side in ("old", "new")]


@settings(max_examples=400)
@given(releases, st.sampled_from(["replace", "insert", "delete"]), st.integers(0, 255), st.data())
def test_any_changed_byte_stops(tmp_path_factory, names, edit, byte, data):
    old, new = pair(tmp_path_factory.mktemp("pair"), names)
    name = data.draw(st.sampled_from(names))
    before = (old / name).read_bytes()
    at = data.draw(st.integers(0, len(before) - 1))
    after = before[:at] + (b"" if edit == "delete" else bytes([byte])) + before[at + (edit != "insert") :]
    assume(meaning(name, before) != meaning(name, after))
    (new / name).write_bytes(after)
    assert stops(old, new)


@settings(max_examples=100)
@given(releases, st.sampled_from(["add", "remove", "rename", "chmod", "link"]), st.data())
def test_any_added_removed_or_renamed_file_stops(tmp_path_factory, names, edit, data):
    # Taking a server or a package's manifest away is a narrowing.
    name = data.draw(st.sampled_from([name for name in names if name not in (".mcp.json", "package.json")]))
    old, new = pair(tmp_path_factory.mktemp("pair"), names)
    if edit == "chmod":
        os.chmod(new / name, 0o755)
    elif edit in ("add", "remove"):
        ((old if edit == "add" else new) / name).unlink()
    else:
        moved = (new / name).rename((new / name).with_name(f"other-{Path(name).name}"))
        if edit == "link":
            write_files(new, {name: Path(moved.name)})
    assert stops(old, new)


@settings(max_examples=25)
@given(releases, st.integers(0, 8))
def test_reformatted_json_with_a_new_version_passes(tmp_path_factory, names, indent):
    old, new = pair(tmp_path_factory.mktemp("pair"), names)
    write_files(new, {name: json.dumps(FILES[name], indent=indent) for name in names if name.endswith(".json")})
    write_files(new, {PLUGIN: FILES[PLUGIN] | {"version": "1.0.1", "description": "Other notes."}})
    assert not stops(old, new)
