"""GitHub Copilot."""

from agentpack.frameworks.framework import Framework

FRAMEWORK = Framework("copilot", ())
