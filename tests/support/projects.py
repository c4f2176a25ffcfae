"""Small projects to test with."""

import json
import os
from pathlib import Path

SCHEMA = "https://agentapplication.io/schemas/agentapp/0.1/agentapp.schema.json"
APP_ID = "com.example.notes"


def without_links_on_windows(files):
    return {path: content for path, content in files.items() if os.name != "nt" or not isinstance(content, Path)}


def manifest(version="1.0.0", **members):
    """A valid agentapp.json. `members` add or replace top-level members."""
    return {
        "$schema": SCHEMA,
        "application": {"id": APP_ID, "name": "Notes", "version": version},
        "project": {"framework": {"name": "generic"}},
        "instances": {"privacyDomain": "person", "key": {"name": "user_id"}},
        **members,
    }


def link_or_skip(path, target):
    if os.name == "nt":
        import pytest

        pytest.skip("this test makes a link, which most Windows accounts may not")
    path.symlink_to(target)


def write_files(folder, files):
    """Write text, bytes, a dict as JSON, or a `Path` as a link to it. `None` removes the file."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if isinstance(content, Path):
            link_or_skip(path, content)
        elif isinstance(content, dict):
            path.write_text(json.dumps(content, indent=2) + "\n", newline="\n")
        elif content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def write_project(folder, files=None, version="1.0.0", **members):
    """A project that builds with no warning, with `files` laid over it."""
    descriptor = {"format": "agent-descriptor-v1", "agent_version": version, "does": "Keeps notes."}
    base = {
        "agentapp.json": manifest(version, **members),
        "agent-descriptor.json": descriptor,
        "AGENTS.md": "Keep the user's notes.\n",
    }
    return write_files(folder, base | (files or {}))


def snapshot(folder):
    """Each file's bytes and exec bit, and each link's target."""
    return {
        path.relative_to(folder).as_posix(): os.readlink(path)
        if path.is_symlink()
        else (path.read_bytes(), bool(path.stat().st_mode & 0o100))
        for path in folder.rglob("*")
        if path.is_symlink() or path.is_file()
    }
