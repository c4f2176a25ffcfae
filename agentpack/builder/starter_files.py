"""The files that `init` writes: from a project's native files, or from a template."""

import os
from pathlib import Path

from agentpack.builder.derivation import MANIFEST_PATH, VERSION_OUTSIDE_GIT, Naming, derive, has_manifest
from agentpack.builder.proposal import draft_descriptor, proposed_section, slug
from agentpack.builder.selection import Selection
from agentpack.builder.workspace import member_at
from agentpack.core.about import DESCRIPTOR_PATH, SETTINGS_PATH
from agentpack.core.atomic import write_atomically
from agentpack.core.digests import digest_of
from agentpack.core.errors import CheckFailed, UsageError, raise_on_errors
from agentpack.core.jsondata import canonical, pretty
from agentpack.core.toml_edit import set_table
from agentpack.frameworks.table import Detection
from agentpack.manifests.formats import FILENAMES, load_manifest

_PACKAGE = Path(__file__).resolve().parents[1]
_SETTINGS_HEADER = "# Each section is `proposed` until someone looks at it and runs `agentpack review SECTION`.\n"


def agentpack_files(folder: Path, naming: Naming, framework: str | None) -> tuple[dict[str, bytes], list[Detection]]:
    """The same values that a build would derive."""
    if has_manifest(folder):
        return _missing_descriptor(folder), []
    member = member_at(folder, has_manifest=False)
    selection = member.select() if member else Selection(folder)
    entry = member.entry if member else None
    if member and member.root_settings.workspace:
        naming = naming._replace(namespace=naming.namespace or member.root_settings.workspace.namespace)
    try:
        derived = derive(selection, naming, entry, framework=framework)
    except CheckFailed as failure:
        if failure.findings[0].code != "version-unknown":
            raise
        # The version is written down, and its owner raises it from here on.
        derived = derive(selection, naming._replace(version=VERSION_OUTSIDE_GIT), entry, framework=framework)
    settings = _SETTINGS_HEADER
    for section, content in derived.proposal.manifest.items():
        if section != "$schema":
            proposed = proposed_section(derived.proposal.sources.get(section, []), digest_of(canonical(content)))
            settings = set_table(settings, ("sections", section), proposed)
    files = {
        MANIFEST_PATH: b"",
        SETTINGS_PATH: settings.encode(),
    } | derived.files
    return {name: content for name, content in files.items() if not os.path.lexists(folder / name)}, derived.detections


def _missing_descriptor(folder: Path) -> dict[str, bytes]:
    selection = Selection(folder)
    present = [name for name in FILENAMES if os.path.lexists(folder / name)]
    raise_on_errors(filter(None, (selection.ignored("the manifest", name, name) for name in present)))
    if os.path.lexists(folder / DESCRIPTOR_PATH):
        return {}
    descriptor = draft_descriptor(load_manifest(selection.tree).application)
    return {} if descriptor is None else {DESCRIPTOR_PATH: pretty(descriptor)}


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
