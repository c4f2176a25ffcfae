"""Reads `APP.md` and lays its layer files over it. Where the two disagree, the file wins."""

import re
from typing import Any, NamedTuple

from agentpack.core.digests import digest_of
from agentpack.core.documents import Document, read_document
from agentpack.core.errors import CheckFailed, UsageError
from agentpack.core.findings import Finding
from agentpack.core.jsondata import JsonObject, as_list, as_object, dig, objects_in, select_texts, texts_in
from agentpack.core.tree import Tree

FILENAME = "APP.md"
STANDARD_VERSION = "0.8.0"
KNOWN_VERSIONS = tuple(f"0.{minor}.0" for minor in range(3, 11))
PRODUCT_TYPES = ("agent-app", "workflow-app", "domain-app", "customer-app")

# File -> the frontmatter members that it may set.
_LAYERS = {
    "app.capabilities.yaml": ("capabilities",),
    "app.entries.yaml": ("entries",),
    "app.permissions.yaml": ("permissions", "policy"),
    "app.errors.yaml": ("errors",),
    "app.i18n.yaml": ("i18n",),
    "app.signature.yaml": ("signature",),
    "app.runtime.yaml": ("agentRuntime",),
    "app.requirements.yaml": ("requirements",),
    "app.boundary.yaml": ("boundary",),
    "app.integrations.yaml": ("integrations",),
    "app.operations.yaml": ("operations",),
    "app.install.yaml": ("install",),
}
# These files are their member as a whole; the others hold it under its name.
_WHOLE_FILES = ("app.requirements.yaml", "app.boundary.yaml")
LAYER_FILES = tuple(_LAYERS)


class Pack(NamedTuple):
    tree: Tree
    front: Document
    digest: str
    properties: JsonObject
    # The layer file that set each member, where one did.
    origins: dict[str, Document]
    findings: tuple[Finding, ...]

    def get(self, *keys: str) -> Any:
        return dig(self.properties, *keys)

    def items(self, member: str) -> list[JsonObject]:
        return objects_in(self.properties.get(member))

    @property
    def is_product(self) -> bool:
        return self.get("appType") in PRODUCT_TYPES

    @property
    def capabilities(self) -> list[str]:
        """Every host capability that any part of the pack asks for."""
        named = [name for _, name in select_texts(self.properties, "entries.*.requiredCapabilities.*")]
        for listing in (self.get("requires", "capabilities"), self.get("capabilities")):
            named += list(listing) if isinstance(listing, dict) else texts_in(listing)
        return sorted(set(named))

    def source_of(self, member: str) -> Document:
        return self.origins.get(member, self.front)

    def error(self, code: str, message: str, member: str, *rest: str | int, hint: str | None = None) -> Finding:
        return self.source_of(member).error(code, message, member, *rest, hint=hint)

    def warning(self, code: str, message: str, member: str, *rest: str | int) -> Finding:
        return self.source_of(member).warning(code, message, member, *rest)


def read_pack(tree: Tree, path: str = FILENAME) -> Pack:
    if not tree.is_file(path):
        raise CheckFailed.of("manifest-missing", "this folder has no APP.md", path=path, hint="give the app's folder")
    content = tree.read(path)
    front = read_document(path, content, "md")
    properties = dict(as_object(front.data))
    for member in ("name", "version", "manifestVersion", "displayName", "description"):
        if properties.get(member) is not None:
            properties[member] = front.unquoted.get((member,), properties[member])
    origins, findings = {}, list(front.findings)
    for name in (name for name in _LAYERS if tree.is_file(name)):
        try:
            layer = read_document(name, tree.read(name))
        except CheckFailed as failure:
            findings += failure.findings
            continue
        findings += layer.findings
        for member in _LAYERS[name]:
            value = layer.data if name in _WHOLE_FILES else dig(layer.data, member)
            if value is not None:
                properties[member] = _overlay(properties.get(member), value)
                origins[member] = layer
    return Pack(tree, front, digest_of(content), properties, origins, tuple(findings))


def layer_members(name: str) -> tuple[str, ...]:
    """The top-level members that count in a layer file. None, for a file that is its member as a whole."""
    return () if name in _WHOLE_FILES else _LAYERS.get(name, ())


def full_version(text: str) -> str:
    """`0.8` as `0.8.0`."""
    found = re.fullmatch(r"(0\.[0-9]+)(\.[0-9]+)?", text)
    if found is None or f"{found[1]}.0" not in KNOWN_VERSIONS:
        raise UsageError.of("usage", f'there is no Agent App version "{text}"', hint="give one from 0.3 to 0.10")
    return f"{found[1]}.0"


def is_from(version: str, first: str) -> bool:
    return version in KNOWN_VERSIONS[KNOWN_VERSIONS.index(first) :]


def _overlay(below: Any, above: Any) -> Any:
    """What only the frontmatter states stays, so a layer file cannot hide a request from a reviewer."""
    if isinstance(below, dict) and isinstance(above, dict):
        return below | {key: _overlay(below.get(key), value) for key, value in above.items()}
    if isinstance(above, list) and as_list(below) and all(isinstance(dig(item, "key"), str) for item in below):
        earlier = {item["key"]: item for item in below}
        later = {str(dig(item, "key")) for item in above}
        merged = [_overlay(earlier.get(str(dig(item, "key"))), item) for item in above]
        return merged + [item for item in below if item["key"] not in later]
    return above
