"""Places that several tools share, and the best reading of a tool that has no module."""

from agentpack.core.about import DESCRIPTOR_PATH, SETTINGS_PATH
from agentpack.frameworks.framework import Framework, Place
from agentpack.frameworks.hooks import hooks, read_hooks
from agentpack.frameworks.members import (
    descriptive,
)
from agentpack.frameworks.packages import PACKAGE_FILES, read_package_file
from agentpack.frameworks.plugins import marketplace, plugin_manifest
from agentpack.frameworks.reading import Reading, Shape, config
from agentpack.frameworks.requests import read_descriptor, read_layer, read_manifest, read_settings
from agentpack.frameworks.servers import read_servers, servers
from agentpack.manifests.app_md.pack import LAYER_FILES
from agentpack.manifests.formats import FILENAMES

GENERIC = "generic"

_OTHER_TOOL = Shape(
    {**descriptive("$schema name version description"), "hooks": hooks, "mcpServers": servers, "mcp_servers": servers}
)


def _other_tools_config(reading: Reading) -> None:
    """Most tools spell servers and hooks alike. A file with neither is unknown as a whole."""
    text = reading.files.text(reading.path)
    if "hooks" not in text and "mcp" not in text.lower() and "\\u" not in text:
        reading.is_declined = True
        return
    config(_OTHER_TOOL)(reading)
    reading.is_declined = not reading.grants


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
        Place(PACKAGE_FILES, read_package_file),
        *(Place(name, read_manifest, "top") for name in FILENAMES),
        *(Place(name, read_layer, "top") for name in LAYER_FILES),
        Place(DESCRIPTOR_PATH, read_descriptor, "top"),
        Place(SETTINGS_PATH, read_settings, "top"),
        Place(".*-plugin/plugin.json", plugin_manifest(), is_fallback=True),
        Place(".*-plugin/marketplace.json", marketplace(), is_fallback=True),
        Place("{hooks.json,hooks/hooks*.json}", read_hooks, is_fallback=True),
        Place(".*/**/*.{json,jsonc,toml,yaml,yml}", _other_tools_config, is_fallback=True),
    ),
)
