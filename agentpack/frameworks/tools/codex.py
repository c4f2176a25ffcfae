"""Codex."""

from agentpack.frameworks.framework import Framework, Marker, Strength

FRAMEWORK = Framework(
    "codex",
    (Marker(Strength.MANIFEST, ".codex-plugin/plugin.json"), Marker(Strength.DOT_FOLDER, ".codex/")),
    {"subagent": (".codex/agents/*.toml",), "tool": (".codex/{hooks.json,rules/*}",)},
    (".codex-plugin/plugin.json", ".codex/{config.toml,config.local.toml,hooks.json}"),
)
