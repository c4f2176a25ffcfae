"""The files that `init` writes: from a project's native files, or from a template."""

import os
from pathlib import Path

from agentpack.builder.proposal import draft_descriptor, propose, proposed_section, slug
from agentpack.builder.selection import Selection
from agentpack.core.about import DESCRIPTOR_PATH, SETTINGS_PATH
from agentpack.core.atomic import write_atomically
from agentpack.core.digests import digest_of
from agentpack.core.errors import CheckFailed, UsageError, raise_on_errors
from agentpack.core.jsondata import canonical, pretty
from agentpack.core.toml_edit import to_toml
from agentpack.frameworks.framework import Strength
from agentpack.frameworks.inventory import take_inventory
from agentpack.frameworks.native import NativeFiles
from agentpack.frameworks.table import Detection, detect
from agentpack.frameworks.tools.generic import GENERIC
from agentpack.manifests import agentapp
from agentpack.manifests.formats import FILENAMES, load_manifest

_PACKAGE = Path(__file__).resolve().parents[1]
_SETTINGS_HEADER = "# Each section is `proposed` until someone looks at it and runs `agentpack review SECTION`.\n\n"


def agentpack_files(
    folder: Path, app_id: str | None, framework: str | None
) -> tuple[dict[str, bytes], list[Detection]]:
    selection = Selection(folder)
    native = NativeFiles(selection.tree)
    files: dict[str, bytes] = {}
    detections: list[Detection] = []
    # An APP.md with no frontmatter is somebody's notes.
    present = [name for name in FILENAMES if os.path.lexists(folder / name)]
    if any(
        not name.endswith(".md") or native.document(name).data is not None or name in native.doubtful
        for name in present
    ):
        raise_on_errors(filter(None, (selection.ignored("the manifest", name, name) for name in present)))
        if os.path.lexists(folder / DESCRIPTOR_PATH):
            return {}, []
        application = load_manifest(native.tree).application
    else:
        detections = detect(native)
        name = framework or (detections[0].name if detections else GENERIC)
        chosen = next((found for found in detections if found.name == name), Detection(name, Strength.MANIFEST, []))
        detections = [chosen, *(found for found in detections if found is not chosen)]
        proposal = propose(take_inventory(native, None), chosen, folder.resolve().name, app_id)
        application = proposal.manifest["application"]
        sections = {
            section: proposed_section(proposal.sources.get(section, []), digest_of(canonical(content)))
            for section, content in proposal.manifest.items()
            if section != "$schema"
        }
        files[agentapp.FILENAMES[0]] = pretty(proposal.manifest)
        files[SETTINGS_PATH] = (_SETTINGS_HEADER + to_toml({"sections": sections})).encode()
    files[DESCRIPTOR_PATH] = pretty(draft_descriptor(application))
    return {name: content for name, content in files.items() if not os.path.lexists(folder / name)}, detections


def template_files(template: str, folder: Path) -> dict[str, bytes]:
    # In the package when installed from a wheel, and beside it in a checkout.
    templates = next(path for path in (_PACKAGE / "templates", _PACKAGE.parent / "templates") if path.is_dir())
    names = sorted(path.name for path in templates.iterdir() if path.is_dir())
    if template not in names:
        raise UsageError.of("usage", f'there is no template "{template}"', hint=f"choose from {', '.join(names)}")
    name = (slug(folder.resolve().name) or "agent").encode()
    files = {
        path.relative_to(templates / template).as_posix(): path.read_bytes().replace(b"__NAME__", name)
        for path in sorted((templates / template).rglob("*"))
        if path.is_file()
    }
    if taken := [path for path in (*files, *FILENAMES) if os.path.lexists(folder / path)]:
        message = f"the template would overwrite or contradict {', '.join(taken)}"
        raise CheckFailed.of("file-exists", message, path=str(folder), hint="use a new folder, or leave out --template")
    return files


def write_new(folder: Path, files: dict[str, bytes]) -> None:
    written: list[str] = []
    try:
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(folder / name, content, overwrite=False)
            written.append(name)
    except BaseException:
        remove_files(folder, written)
        raise


def remove_files(folder: Path, names: list[str]) -> None:
    for name in names:
        (folder / name).unlink(missing_ok=True)
