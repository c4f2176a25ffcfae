"""A manifest that uses every member, and ways to damage a document."""

import copy

from hypothesis import strategies as st

from agentpack.core.jsondata import leaves
from tests.support.projects import APP_ID, manifest

FULL_MANIFEST = manifest(
    application={
        "id": APP_ID,
        "name": "Notes",
        "version": "1.0.0",
        "description": "Keeps notes.",
        "license": "MIT OR Apache-2.0",
        "publisher": {"name": "Example Org", "url": "https://example.com"},
        "homepage": "https://example.com",
        "repository": "https://example.com/notes.git",
    },
    project={"framework": {"name": "goose", "version": "^1"}, "root": ".", "entrypoints": ["AGENTS.md"]},
    components=[{"type": "instructions", "path": "./AGENTS.md", "description": "The prompt."}],
    dependencies={
        "plugins": [
            {
                "name": "crm",
                "source": "crm",
                "version": "1.0.0",
                "digest": f"sha256:{'a' * 64}",
                "format": "x",
                "activate": ["a"],
            }
        ],
        "packageManifests": ["AGENTS.md"],
    },
    workspace={
        "persistence": {"system": "none", "process": "none"},
        "paths": ["notes"],
        "layoutVersion": 1,
        "maxSize": "2GiB",
    },
    environment={
        "image": "base:1",
        "packages": {"apt": ["git"]},
        "setup": "AGENTS.md",
        "capabilities": ["shell", "network"],
    },
    triggers=[
        {"type": "message"},
        {
            "type": "schedule",
            "name": "daily",
            "cron": "*/15 7-9 1,15 jan-jun mon-sun",
            "timezone": "Europe/Oslo",
            "prompt": "AGENTS.md",
        },
        {"type": "webhook", "name": "hook", "source": "crm"},
    ],
    interfaces=[{"type": "api"}, {"type": "channel", "channel": "slack"}],
    authority={
        "identity": "delegated",
        "connections": [{"name": "mail", "access": "read", "scopes": ["mail.read"], "required": False}],
        "secrets": [{"name": "MAIL_TOKEN", "required": True}],
        "network": {"egress": ["*.example.com:443"]},
        "spending": {"currency": "EUR", "perAction": 1.5, "perMonth": 20},
        "approvals": [{"action": "send-email", "rule": "ask"}],
    },
    evaluations=[{"path": "AGENTS.md", "kind": "cost", "runner": "true", "requiredForRelease": False}],
    extensions={"com.example": {"any": 1}},
)
REMOVE = object()
ODD_VALUES = [
    REMOVE,
    None,
    True,
    0,
    -1,
    1.5,
    "",
    "x",
    "X Y",
    "../x",
    "/x",
    "C:x",
    "message",
    "schedule",
    "channel",
    [],
    ["x"],
    {},
    {"x": 1},
]


def changed(data, pointer, value):
    """A copy with `value` at `pointer`, which is a tuple or dotted text."""
    keys = [int(key) if key.isdigit() else key for key in pointer.split(".")] if isinstance(pointer, str) else pointer
    result = parent = copy.deepcopy(data)
    for key in keys[:-1]:
        parent = parent[key]
    if value is REMOVE:
        del parent[keys[-1]]
    else:
        parent[keys[-1]] = value
    return result


def every_mutation(data):
    pointers = dict.fromkeys(pointer[:depth] for pointer, _ in leaves(data) for depth in range(1, len(pointer) + 1))
    extra = [((*pointer[:-1], "unknown"), 1) for pointer in pointers if isinstance(pointer[-1], str)]
    return [(pointer, value) for pointer in pointers for value in ODD_VALUES] + list(dict.fromkeys(extra))


def mutated(data):
    return st.sampled_from(every_mutation(data)).map(lambda mutation: changed(data, *mutation))
