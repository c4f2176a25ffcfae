"""Agent Plugins: a `plugin.json` at the root, with `skills/` and `mcp.json`."""

from agentpack.frameworks.framework import Framework, Marker, Place, Strength
from agentpack.frameworks.layout import (
    AGENT_MANIFEST,
    Layout,
)
from agentpack.frameworks.native import NativeFiles
from agentpack.frameworks.plugins import plugin_manifest
from agentpack.frameworks.readers import Reading
from agentpack.frameworks.servers import read_servers


def _agent_plugin(files: NativeFiles, root: str) -> list[str]:
    schema = str(files.data(f"{root}plugin.json").get("$schema"))
    return [f"{root}plugin.json"] if schema.startswith("https://agent-plugins.org/schemas/") else []


def _read_manifest(reading: Reading) -> None:
    if reading.root.casefold().endswith("-plugin/") and reading.root.split("/")[-2].startswith("."):
        reading.is_declined = True  # A tool's own manifest, for the folder above.
    else:
        plugin_manifest()(reading)


FRAMEWORK = Framework(
    "agent-plugins",
    (Marker(Strength.MANIFEST, _agent_plugin),),
    configs=("plugin.json", "mcp.json"),
    places=(
        Place("plugin.json", _read_manifest),
        Place("mcp.json", read_servers),
    ),
    layout=Layout(manifests=(AGENT_MANIFEST,)),
    rank=1,
    precedence=3,
)
