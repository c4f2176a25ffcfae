"""Warns of a release that would verify, and yet not work or not be what its author thinks."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from agentpack.builder.installed import check_installed_settings
from agentpack.builder.selection import Selection
from agentpack.builder.startup import check_startup
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import Finding, warning
from agentpack.core.jsondata import as_object, dig
from agentpack.core.paths import is_safe_version
from agentpack.core.secrets import secret_in
from agentpack.core.text import shortened
from agentpack.core.tree import Tree
from agentpack.frameworks.globs import find
from agentpack.frameworks.grant_search import find_grants
from agentpack.frameworks.inventory import Inventory
from agentpack.frameworks.native import NativeFiles
from agentpack.frameworks.places import Places
from agentpack.frameworks.table import FRAMEWORKS
from agentpack.manifests.formats import INPUTS
from agentpack.manifests.model import Manifest

_NATIVE_MANIFESTS = (
    "{plugin.json,.plugin/plugin.json,.*-plugin/plugin.json,.github/plugin/plugin.json,gemini-extension.json}"
)
# Elsewhere, package.json has the version of some tooling.
_PACKAGE_IS_MANIFEST = ("eve",)
_LONGEST_VERSION = 128
_CONFIG_SUFFIXES = (".json", ".jsonc", ".toml", ".yaml", ".yml")
# A key that starts a program, or that points to a file which may lie in no known place.
_STARTING_KEY = re.compile(
    r"""(?:command|cmd|hook|lsp|monitor|helper|terminals)[\w-]{0,32}["']?\s*(?:[:=\]]|\.\w)"""
    r"""|mcpservers"\s*:\s*+(?!\{|"\./\.mcp\.json")""",
    re.IGNORECASE,
)


def advise(selection: Selection, inventory: Inventory, manifest: Manifest | None, *, is_derived: bool) -> list[Finding]:
    """Only warnings. Advice reads within a limit of its own, and ends there without failing the build."""
    files = NativeFiles(selection.tree)
    findings = list(check_installed_settings(selection.root, selection.tree))
    if manifest is not None:
        with suppress(CheckFailed):
            findings += _unusable_versions(files, manifest) if is_derived else _other_versions(files, manifest)
    with suppress(CheckFailed):
        findings += _from_grants(selection, inventory, files, manifest)
    return findings


def _unusable_versions(files: NativeFiles, manifest: Manifest) -> Iterator[Finding]:
    released = manifest.application["version"]
    for path in find(files.tree, "", _NATIVE_MANIFESTS):
        document = files.document(path)
        stated = dig(document.data, "version")
        text = document.unquoted.get(("version",), stated)
        if stated is not None and not (isinstance(text, str) and is_safe_version(text.strip())):
            message = f"this version cannot name a release, so the release is {released}"
            hint = "write it in quotes, with at most 64 letters, digits and . _ + -, such as 1.2.0"
            yield warning("version-unusable", message, path=path, line=document.line("version"), hint=hint)


def _other_versions(files: NativeFiles, manifest: Manifest) -> Iterator[Finding]:
    root = f"{manifest.root}/" if manifest.root else ""
    paths = find(files.tree, root, _NATIVE_MANIFESTS)
    if dig(manifest.framework, "name") in _PACKAGE_IS_MANIFEST:
        paths += find(files.tree, root, "package.json")
    released = manifest.application["version"]
    for path in paths:
        document = files.document(path)
        version = dig(document.data, "version")
        if not isinstance(version, str) or version.strip() in ("", released) or secret_in(version):
            continue
        message = f"{path} has version {shortened(version, _LONGEST_VERSION)}, but {manifest.path} has {released}"
        hint = f"make them the same: the release is signed as {released}"
        yield warning("version-differs", message, path=path, line=document.line("version"), hint=hint)


def _from_grants(
    selection: Selection, inventory: Inventory, files: NativeFiles, manifest: Manifest | None
) -> list[Finding]:
    may_be_empty = manifest is not None and not inventory.components and not _is_content_itself(manifest)
    if not may_be_empty and not _may_start_programs(inventory, files):
        return []
    # Most builds never come here, and loading these takes time.

    granted = find_grants(files)
    findings = check_startup(selection, granted)
    # Every manifest is a request, so a request says nothing about content.
    if may_be_empty and all(grant.type == "request" for grant in granted.grants):
        message = "this release has no instructions, skill, tool, hook or server, so it gives an agent nothing"
        hint = "check the folder, and what `agentpack files` lists"
        findings.append(warning("release-empty", message, hint=hint))
    return findings


def _is_content_itself(manifest: Manifest) -> bool:
    """The other formats define an application, and not just what it is called and requests."""
    return manifest.format != "agentapp" or bool(manifest.entrypoints or manifest.plugins)


def _may_start_programs(inventory: Inventory, files: NativeFiles) -> bool:
    """A quick look that spares most projects the search for grants."""
    definitions = [server.definition for server in inventory.servers]
    definitions += [as_object(header.data) for header in inventory.headers.values()]
    if any(_STARTING_KEY.search(f"{key}:") for definition in definitions for key in definition):
        return True
    paths = {*inventory.configs, *_configs_in_places(files.tree)}
    return any(_STARTING_KEY.search(files.text(path)) for path in sorted(paths))


def _configs_in_places(tree: Tree) -> Iterator[str]:
    for path in tree.paths:
        if path.lower().endswith(_CONFIG_SUFFIXES) and path not in INPUTS and _places().matches(path):
            yield path


@cache
def _places() -> Places:
    """A recipe may have any name, so its place matches every data file. The inventory has found the recipes."""
    places = (place for framework in FRAMEWORKS for place in framework.places)
    return Places(place for place in places if not (place.is_fallback and place.glob.startswith("*.")))
