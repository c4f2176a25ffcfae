"""`init`: write what a project lacks, from its native files or from a template. It never overwrites."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from agentpack.builder.derivation import VERSION_OUTSIDE_GIT, Naming
from agentpack.builder.selection import Selection
from agentpack.builder.starter_files import agentpack_files, remove_files, template_files, write_new
from agentpack.core.about import DESCRIPTOR_PATH, SETTINGS_PATH
from agentpack.core.atomic import making_folder
from agentpack.core.errors import UsageError
from agentpack.core.findings import Finding, info, warning
from agentpack.core.schema import suggestion
from agentpack.frameworks.table import FRAMEWORKS, Detection
from agentpack.manifests.formats import FILENAMES


@dataclass(frozen=True)
class Initialised:
    # The chosen framework first, then the runners-up. Empty if a manifest was there already.
    detections: list[Detection]
    written: list[str]
    findings: list[Finding]


def init(
    folder: Path, *, app_id: str | None, namespace: str | None, framework: str | None, template: str | None
) -> Initialised:
    naming = Naming(app_id, namespace, VERSION_OUTSIDE_GIT if template else None)
    naming.check()
    if framework is not None and not framework.strip():
        raise UsageError.of("usage", "--framework needs a name")
    starters = template_files(template, folder) if template else {}
    if not starters and not folder.is_dir():
        raise UsageError.of(
            "usage", "there is no such folder", path=str(folder), hint="--template starts a new project"
        )
    with making_folder(folder):
        write_new(folder, starters)
        try:
            files, detections = agentpack_files(folder, naming, framework)
            write_new(folder, files)
        except BaseException:
            remove_files(folder, list(starters))
            raise
    findings = [
        info("file-kept", "this is there already, and was left as it is", path=name)
        for name in (*FILENAMES, DESCRIPTOR_PATH, SETTINGS_PATH)
        if name not in files and os.path.lexists(folder / name)
    ]
    selection = Selection(folder)
    findings += selection.check_agent_ships(has_components=False)
    hidden = (selection.ignored("this", name, name) for name in files if name != SETTINGS_PATH)
    findings += [replace(finding, severity="warning") for finding in hidden if finding]
    known = [known.name for known in FRAMEWORKS]
    if framework is not None and framework not in known:
        findings.append(
            warning(
                "framework-unknown",
                f'"{framework}" is not one of {", ".join(known)}',
                hint=suggestion(framework, known),
            )
        )
    return Initialised(detections, [*starters, *files], findings)
