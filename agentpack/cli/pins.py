"""Keeps a PIN out of messages that quote an argument, as click's do when a PKCS#11 URI is in the wrong place."""

import re
from collections.abc import Sequence
from dataclasses import replace

from agentpack.core.findings import Finding

# A PIN can hold any character, so everything after its name goes.
_PIN = r"(?is)(pin[-_]?value=).*"


def has_pin(arguments: Sequence[str]) -> bool:
    """Only then is a message cut. Otherwise a bundle's text could hide the rest of a message about it."""
    return any("=" in argument and re.search(_PIN, argument) for argument in arguments)


def without_pin(text: str) -> str:
    return re.sub(_PIN, r"\1[redacted]", text)


def finding_without_pin(finding: Finding) -> Finding:
    path = finding.path and without_pin(finding.path)
    hint = finding.hint and without_pin(finding.hint)
    return replace(finding, message=without_pin(finding.message), path=path, hint=hint)
