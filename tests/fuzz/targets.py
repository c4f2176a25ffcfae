"""Each target takes any bytes. It may refuse them with agentpack's own errors; anything else is a bug."""

from tests.fuzz import frameworks, packages, releases, trust

TARGETS = releases.TARGETS | trust.TARGETS | packages.TARGETS | frameworks.TARGETS
