"""Proposes a manifest, a descriptor and their provenance from what a project's native files say."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from agentpack.core.about import VERSION
from agentpack.core.jsondata import JsonObject, as_object, dig, select, without_none
from agentpack.core.paths import is_safe_version
from agentpack.core.secrets import secret_in
from agentpack.core.secrets.names import is_secret_variable_name
from agentpack.frameworks.globs import find
from agentpack.frameworks.inventory import Inventory
from agentpack.frameworks.servers import Server
from agentpack.frameworks.table import Detection
from agentpack.manifests import descriptor
from agentpack.manifests.agentapp_schema import SCHEMA_URL, SECRET_PATTERN
from agentpack.manifests.descriptor_rules import without_addresses
from agentpack.manifests.identity import is_spdx

_METADATA_FILES = (
    "{,.claude-plugin/,.codex-plugin/,.cursor-plugin/}plugin.json",
    "{gemini-extension.json,agent.json,SKILL.md,package.json,pyproject.toml,.claude-plugin/marketplace.json}",
)
_ENV_EXAMPLE = re.compile(r"(?:^|/)\.env[^/]*(?:example|sample|template)$")
# Licence -> phrases of its text, all of which must be there.
_LICENCE_TEXTS = {
    "Apache-2.0": ("Apache License", "Version 2.0"),
    "MIT": ("Permission is hereby granted, free of charge",),
    "MPL-2.0": ("Mozilla Public License Version 2.0",),
    "BSD-3-Clause": ("Redistribution and use in source", "Neither the name"),
    "BSD-2-Clause": ("Redistribution and use in source",),
    "ISC": ("Permission to use, copy, modify, and/or distribute",),
    "Unlicense": ("free and unencumbered software",),
}


@dataclass(frozen=True)
class Proposal:
    manifest: JsonObject
    # Manifest section -> the files that its values came from.
    sources: dict[str, list[str]]


def propose(inventory: Inventory, framework: Detection, folder_name: str, version: str) -> Proposal:
    """The id has no namespace yet."""
    metadata = _Metadata(inventory, framework)
    name = metadata.first("name", "title") or "".join(filter(str.isprintable, folder_name)).strip() or "agent"
    application = {
        "id": slug(name) or slug(folder_name) or "agent",
        "name": name,
        "version": version,
        "description": metadata.first("description"),
        "license": metadata.first("license", "license.text", accept=is_spdx) or metadata.licence_file(),
    }
    authority, authority_sources = _authority(inventory)
    manifest = {
        "$schema": SCHEMA_URL,
        "application": without_none(application),
        "project": {"framework": {"name": framework.name}},
        # The narrowest boundary is the safe guess.
        "instances": {"privacyDomain": "person", "key": {"name": "user_id"}},
        "authority": authority or None,
    }
    sources = {"application": metadata.used, "project": framework.evidence[:3], "authority": authority_sources}
    return Proposal(without_none(manifest), sources)


def native_version(inventory: Inventory, framework: Detection) -> tuple[str, str] | None:
    """The version, and the file that states it. Beside a plugin's manifest, a package's version is not the plugin's."""
    metadata = _Metadata(inventory, framework)
    own = [path for path in metadata.paths if path.endswith(("plugin.json", "gemini-extension.json"))]
    metadata.paths = own or metadata.paths
    version = metadata.first("version", accept=is_safe_version)
    return None if version is None else (version, metadata.used[0])


def draft_descriptor(application: JsonObject) -> JsonObject | None:
    """`None` if the project does not describe itself, because nothing is invented."""
    sentence = re.split(r"(?<=[.!?])\s+(?=[A-Z])", without_addresses(application.get("description", "")))[0]
    if not sentence:
        return None
    return {"format": descriptor.FORMAT, "agent_version": application["version"], "does": sentence}


def proposed_section(files: list[str], digest: str) -> JsonObject:
    provenance = [
        {"kind": "generated_proposal", "tool": f"agentpack {VERSION}"},
        *({"kind": "repository_evidence", "file": path} for path in dict.fromkeys(files)),
    ]
    return {"status": "proposed", "digest": digest, "provenance": provenance}


def slug(text: str) -> str:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    return re.sub(r"[^a-z0-9]+", "-", plain)[:60].strip("-")


class _Metadata:
    """Looks a value up in the native files, those that identify the framework first."""

    def __init__(self, inventory: Inventory, framework: Detection) -> None:
        self._files = inventory.files
        usual = [path for glob in _METADATA_FILES for path in find(self._files.tree, "", glob)]
        own = [path for path in framework.evidence if path in usual or path in inventory.configs]
        self.paths = own[:1] + usual
        self.used: list[str] = []

    def first(self, *members: str, accept: Callable[[str], bool] = bool) -> str | None:
        for path in self.paths:
            document = self._files.document(path)
            for prefix in ((), ("recipe",), ("project",), ("tool", "poetry"), ("metadata",)):
                for pointer in ((*prefix, *member.split(".")) for member in members):
                    # A recipe's `version` is that of the recipe format.
                    if pointer[-1] == "version" and "title" in self._files.recipe(path):
                        continue
                    value = dig(document.data, *pointer)
                    value = document.unquoted.get(pointer, value) if value is not None else None
                    text = " ".join(value.split()) if isinstance(value, str) else ""
                    if text and accept(text) and not secret_in(text):
                        self.used.append(path)
                        return text
        return None

    def licence_file(self) -> str | None:
        for path in find(self._files.tree, "", "{LICENSE,LICENCE,COPYING}{,.md,.txt}"):
            text = " ".join(self._files.text(path).split())
            for licence, phrases in _LICENCE_TEXTS.items():
                if all(phrase in text for phrase in phrases) and "Commons Clause" not in text:
                    self.used.append(path)
                    return licence
        return None


def _authority(inventory: Inventory) -> tuple[JsonObject, list[str]]:
    needs = sorted(set(_needs(inventory)))
    secrets = sorted({name for kind, name, _ in needs if kind == "secret"})
    hosts = sorted({name for kind, name, _ in needs if kind == "host"})
    # No host found is not "no network": scripts and local servers declare nothing.
    authority = {
        "secrets": [{"name": name} for name in secrets] or None,
        "network": {"egress": hosts} if hosts else None,
    }
    return without_none(authority), [path for _, _, path in needs]


def _needs(inventory: Inventory) -> Iterator[tuple[str, str, str]]:
    for server in inventory.servers:
        yield from (("secret", name, server.path) for name in server.secrets if re.fullmatch(SECRET_PATTERN, name))
        if server.host:
            yield "host", server.host, server.path
    for path, document in inventory.configs.items():
        for _, setting in select(document.data, "settings.*"):
            name = str(dig(setting, "envVar"))
            if re.fullmatch(SECRET_PATTERN, name) and (dig(setting, "sensitive") or is_secret_variable_name(name)):
                yield "secret", name, path
        providers = Server("", path, 1, as_object(dig(document.data, "provider")))
        yield from (("secret", name, path) for name in providers.secrets if re.fullmatch(SECRET_PATTERN, name))
    for path in (path for path in inventory.files.tree.files if _ENV_EXAMPLE.search(path)):
        for name, value in re.findall(r"(?m)^\s*(?:export\s+)?(\w+)\s*=(.*)", inventory.files.text(path)):
            if is_secret_variable_name(name):
                yield "secret", name, path
            elif host := re.match(
                r"""\s*["']?https://(?!your)((?:[a-z0-9-]+\.)+[a-z]{2,}(?::[0-9]{2,4})?)(?:[/"'\s]|$)""", value
            ):
                yield "host", host[1], path
