"""Places that several tools share, and the best reading of a tool that has no module."""

import re

from agentpack.core.about import DESCRIPTOR_PATH, PACKAGE_LOCK_PATH, SETTINGS_PATH
from agentpack.frameworks.framework import Framework, Place
from agentpack.frameworks.hooks import hooks, read_hooks
from agentpack.frameworks.imports import read_instructions
from agentpack.frameworks.layout import (
    Dialect,
    Layout,
)
from agentpack.frameworks.members import (
    descriptive,
)
from agentpack.frameworks.packages import PACKAGE_FILES, read_package_file
from agentpack.frameworks.parts import GENERIC, Rule
from agentpack.frameworks.plugins import marketplace, plugin_manifest
from agentpack.frameworks.readers import Reading, Shape, config
from agentpack.frameworks.requests import read_descriptor, read_layer, read_manifest, read_package_lock, read_settings
from agentpack.frameworks.servers import read_servers, servers
from agentpack.frameworks.variables import EDITOR
from agentpack.manifests.app_md.pack import LAYER_FILES
from agentpack.manifests.formats import FILENAMES

_OTHER_TOOL = Shape(
    {
        **descriptive("$schema name version description"),
        "hooks": hooks,
        **dict.fromkeys(("mcpServers", "mcp_servers", "amp.mcpServers"), servers),
    }
)


def _other_tools_config(reading: Reading) -> None:
    """Most tools spell servers and hooks alike. A file with neither is unknown as a whole."""
    text = reading.files.text(reading.path)
    if not re.search(r"(?i)hook|mcp|context.?server|\\u", text):
        reading.is_declined = True
        return
    config(_OTHER_TOOL)(reading)
    has_lookalike = any(unknown.pointer and unknown.could_grant for unknown in reading.unknowns)
    reading.is_declined = not reading.grants and not has_lookalike


def _hook_script(reading: Reading) -> None:
    """Cline runs the file that has an event's name."""
    reading.is_declined = True  # Its content is judged as code.
    name = reading.path.rpartition("/")[2]
    if not name.lower().endswith(".md"):
        reading.top().grant("hook", name, {"path": reading.path}, runs=[reading.path], removal="widened")


FRAMEWORK = Framework(
    GENERIC,
    (),
    {
        "instructions": ("AGENTS.md",),
        "tool": ("tools/{*,*/}",),
        "knowledge": ("knowledge/",),
        "artifact-definition": ("artifacts/{*,*/}",),
        "migration": ("migrations/{*,*/}",),
    },
    (".mcp.json", "hooks/hooks.json"),
    places=(
        Place(".mcp.json", read_servers),
        Place("hooks/hooks.json", read_hooks),
        Place("{,.}crush.json", config(_OTHER_TOOL.plus({"mcp": servers}))),
        Place(".clinerules/hooks/*", _hook_script, is_fallback=True),
        Place("{AGENTS,CLAUDE,GEMINI,QWEN}{,.local,.override}.md", read_instructions, is_fallback=True, kind=Rule),
        Place(PACKAGE_FILES, read_package_file),
        *(Place(name, read_manifest, "top") for name in FILENAMES),
        *(Place(name, read_layer, "top") for name in LAYER_FILES),
        Place(DESCRIPTOR_PATH, read_descriptor, "top"),
        Place(SETTINGS_PATH, read_settings, "top"),
        Place(PACKAGE_LOCK_PATH, read_package_lock),
        Place(".*-plugin/plugin.json", plugin_manifest(), is_fallback=True),
        Place(".*-plugin/marketplace.json", marketplace(), is_fallback=True),
        Place("{hooks.json,hooks/hooks*.json}", read_hooks, is_fallback=True),
        Place(".*/**/*.{json,jsonc,toml,yaml,yml}", _other_tools_config, is_fallback=True),
    ),
    layout=Layout(
        server_files=(".vscode/mcp.json",),
        dialects={".vscode/mcp.json": Dialect(EDITOR)},
        instructions=("AGENTS.md",),
    ),
    rank=99,
    precedence=99,
)
