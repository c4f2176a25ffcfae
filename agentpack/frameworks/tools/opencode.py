"""OpenCode."""

from agentpack.frameworks.framework import Framework, Marker, Strength

FRAMEWORK = Framework(
    "opencode",
    (Marker(Strength.MANIFEST, "opencode.{json,jsonc}"), Marker(Strength.DOT_FOLDER, ".opencode/")),
    {
        "agent-skill": (".opencode/command{,s}/**/*.md",),
        "subagent": (".opencode/agent{,s}/**/*.md",),
        "tool": (".opencode/{tool,plugin}{,s}/{*,*/}",),
    },
    ("{,.opencode/}opencode.{json,jsonc}",),
)
