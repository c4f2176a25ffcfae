"""Finds a project's manifest and hands it to the module for its format."""

from collections.abc import Callable

from agentpack.core.about import DESCRIPTOR_PATH, GAMESTAGE_PATH, GAMESTAGE_SETTINGS_PATH
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import error
from agentpack.core.jsondata import canonical
from agentpack.core.tree import Tree
from agentpack.manifests import agentapp, gamestage
from agentpack.manifests.app_md import pack, validation
from agentpack.manifests.model import Manifest, Request, Validation

# In order of precedence.
FILENAMES = (*agentapp.FILENAMES, pack.FILENAME, GAMESTAGE_PATH)
# Every file that `load_manifest` and `load_descriptor` may read.
INPUTS = (*FILENAMES, *pack.LAYER_FILES, DESCRIPTOR_PATH)
# Files that their format says are never published.
WITHHELD = (GAMESTAGE_SETTINGS_PATH,)


def find_manifest(tree: Tree) -> str:
    present = [name for name in FILENAMES if tree.is_file(name)]
    if not present:
        raise CheckFailed.of(
            "manifest-missing",
            f"there is no manifest here ({', '.join(FILENAMES)})",
            hint="run `agentpack init` to write one",
        )
    if len(rivals := [name for name in present if name in agentapp.FILENAMES]) > 1:
        message = f"{' and '.join(rivals)} are both the manifest, and a platform could read either"
        raise CheckFailed.of("manifest-ambiguous", message, path=rivals[0], hint="keep one of them")
    return present[0]


def guess_format(path: str, data: object) -> str:
    """The usual name of a manifest that was saved as `path`."""
    if path.lower().endswith(".md"):
        return pack.FILENAME
    return GAMESTAGE_PATH if isinstance(data, dict) and "manifest" in data else agentapp.FILENAMES[0]


def validate_manifest(tree: Tree, path: str, request: Request, read_as: str | None = None) -> Validation:
    try:
        result = _validator(read_as or path)(tree, path, request)
    except CheckFailed as failure:
        return Validation(failure.findings)
    try:
        if result.manifest is not None:
            canonical([result.manifest.requests, dict(result.manifest.sections)])
    except ValueError:
        too_large = error("manifest-invalid", "a number is too large to be signed exactly", path=path)
        return result._replace(findings=(*result.findings, too_large), manifest=None)
    return result


def load_manifest(tree: Tree) -> Manifest:
    """The manifest of a release, which only has to be structurally sound."""
    result = validate_manifest(tree, find_manifest(tree), Request(structure_only=True))
    if result.manifest is None:
        raise CheckFailed(*result.findings)
    return result.manifest


def _validator(filename: str) -> Callable[[Tree, str, Request], Validation]:
    """The rarer formats are loaded only for a project that uses them."""
    if filename == pack.FILENAME:
        return validation.validate
    if filename == GAMESTAGE_PATH:
        return gamestage.validate
    return agentapp.validate
