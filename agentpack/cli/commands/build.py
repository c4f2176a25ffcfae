"""`agentpack build`."""

from pathlib import Path
from typing import Unpack

from agentpack.builder.pipeline import BuildFlags, BuildOptions
from agentpack.builder.workspace import find_workspace
from agentpack.cli import options
from agentpack.cli.frame import Outcome, command
from agentpack.cli.outcomes import release_outcome
from agentpack.cli.progress import progress_bars, running
from agentpack.cli.workspaces import release_row, workspace_outcome
from agentpack.core.text import counted, human_size
from agentpack.workflows.build import build
from agentpack.workflows.workspace import build_workspace


@command("build")
@options.build_options
@options.registry_options
def build_command(
    project: Path, workspace: bool, plain_http: bool, ca_file: Path | None, **flags: Unpack[BuildFlags]
) -> Outcome:
    """Write the release tarball. A manifest is optional."""

    if workspace:
        with running(plain_http, ca_file) as context:
            found = find_workspace(project)
            attempts = build_workspace(found, BuildOptions.of(**flags), context)
        return workspace_outcome(found, attempts, lambda built: release_row("built", built.release))
    with progress_bars() as progress:
        release = build(project, plain_http=plain_http, ca_file=ca_file, progress=progress, **flags)
    lock = release.record["lock"]
    components = counted(len(release.record["components"]), "component")
    return release_outcome(
        release, "built", f"{counted(lock['files'], 'file')}, {human_size(lock['size'])}, {components}"
    )
