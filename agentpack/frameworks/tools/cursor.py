"""Cursor."""

from agentpack.frameworks.framework import Framework

FRAMEWORK = Framework("cursor", ())
