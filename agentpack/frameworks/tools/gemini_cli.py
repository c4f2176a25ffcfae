"""Gemini CLI."""

from agentpack.frameworks.framework import Framework, Marker, Strength

FRAMEWORK = Framework(
    "gemini-cli",
    (Marker(Strength.MANIFEST, "gemini-extension.json"),),
    {
        "instructions": ("GEMINI.md",),
        "agent-skill": ("{,.gemini/}commands/**/*.toml",),
        "subagent": (".gemini/agents/*.md",),
    },
    ("gemini-extension.json", ".gemini/settings.json", "{,.gemini/}policies/*.toml"),
)
