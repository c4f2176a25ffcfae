"""Tells whether a member that agentpack does not know looks as if it held servers or hooks."""

import re

from agentpack.core.jsondata import leaves
from agentpack.frameworks.grants import GrantType

_KEYS: dict[GrantType, re.Pattern[str]] = {
    "mcp-server": re.compile(r"(?i)(?:mcp|(?:mcp|context)[_-]?servers?)$"),
    "hook": re.compile(r"(?i)(?<!web)hooks?$"),
}
_STARTS_OR_CONNECTS = re.compile(r"(?i)(?:command|cmd|bash|powershell|script|exec|ur[li]|endpoint)s?$")
_LONGEST_ENDING = 24


def resembled_grants(key: str, value: object) -> frozenset[GrantType]:
    """A key at any depth counts if a command, an address or a further config file stands below it."""
    found: set[GrantType] = set()
    for pointer, leaf in leaves({key: value}):
        keys = [step[-_LONGEST_ENDING:] for step in pointer if isinstance(step, str)]
        is_config_file = isinstance(leaf, str) and leaf.endswith(".json")
        if is_config_file or any(map(_STARTS_OR_CONNECTS.search, keys)):
            found.update(grant_type for grant_type, pattern in _KEYS.items() if any(map(pattern.search, keys)))
    return frozenset(found)
