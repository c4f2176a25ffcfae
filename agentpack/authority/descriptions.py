"""The members with which a manifest describes its package. No tool runs them or gives them to a model as orders."""

from collections.abc import Iterator
from typing import Any

from agentpack.core.about import DESCRIPTOR_PATH, GAMESTAGE_PATH
from agentpack.core.jsondata import Pointer, select

# `name` is not among them: settings and rules choose a plugin by it.
_ABOUT = (
    "$schema version description displayName author authors maintainers contributors owner publisher license "
    "homepage repository bugs funding keywords tags category categories icon logo screenshots "
    "documentationUrl supportUrl privacyPolicyUrl termsOfServiceUrl"
)
_STOREFRONT = (
    "displayName shortDescription longDescription developerName category websiteURL privacyPolicyURL "
    "termsOfServiceURL supportURL brandColor brandColorDark composerIcon logo logoDark screenshots"
)
_PYTHON = f"{_ABOUT} classifiers urls"
# A file's name -> its tables -> their descriptive members.
_MANIFESTS = {
    "plugin.json": {"": _ABOUT, "interface": _STOREFRONT},
    "marketplace.json": {"": _ABOUT, "metadata": _ABOUT, "plugins.*": _ABOUT, "interface": _STOREFRONT},
    "gemini-extension.json": {"": _ABOUT},
    "package.json": {"": _ABOUT},
    "pyproject.toml": {"project": _PYTHON, "tool.poetry": _PYTHON},
    "Cargo.toml": {"package": _ABOUT},
    "agentapp.json": {"": "$schema", "application": f"{_ABOUT} name"},
    "APP.md": {"": _ABOUT},
    GAMESTAGE_PATH: {"manifest": "revision", "app": "title summary"},
    DESCRIPTOR_PATH: {"": "agent_version does signatures"},
    # A lock repeats its own package's version. Those of the others are compared as a grant.
    "uv.lock": {"package.*": "version"},
    "package-lock.json": {"": "version", "packages.*": "version license"},
    "npm-shrinkwrap.json": {"": "version", "packages.*": "version license"},
}


def descriptive_members(path: str, data: Any) -> Iterator[Pointer]:
    for table, members in _MANIFESTS.get(path.rpartition("/")[2], {}).items():
        for pointer, _ in select(data, table):
            yield from ((*pointer, member) for member in members.split())
