"""`agentpack build`."""

from pathlib import Path

from agentpack.builder.derivation import Naming
from agentpack.builder.pipeline import BuildOptions, build_project
from agentpack.builder.workspace import find_workspace
from agentpack.cli import options
from agentpack.cli.frame import Outcome, command
from agentpack.cli.outcomes import release_outcome
from agentpack.cli.progress import running
from agentpack.cli.workspaces import release_row, workspace_outcome
from agentpack.core.context import Context
from agentpack.core.text import counted, human_size
from agentpack.workflows.workspace import build_workspace


@command("build")
@options.build_options
@options.registry_options
def build(
    project: Path,
    output_dir: Path | None,
    workspace: bool,
    app_id: str | None,
    namespace: str | None,
    version: str | None,
    locked: bool,
    update: bool,
    run_evals: bool,
    strict: bool,
    single_layer: bool,
    plain_http: bool,
    ca_file: Path | None,
) -> Outcome:
    """Write the release tarball. A manifest is optional."""

    flags = BuildOptions(
        output_dir=output_dir,
        locked=locked,
        update=update,
        run_evals=run_evals,
        strict=strict,
        single_layer=single_layer,
        naming=Naming(app_id, namespace, version),
    )
    with running(plain_http, ca_file) as context:
        if workspace:
            return _build_workspace(project, flags, context)
        release = build_project(project, flags, context).release
    lock = release.record["lock"]
    components = counted(len(release.record["components"]), "component")
    return release_outcome(
        release, "built", f"{counted(lock['files'], 'file')}, {human_size(lock['size'])}, {components}"
    )


def _build_workspace(root: Path, flags: "BuildOptions", context: Context) -> Outcome:

    found = find_workspace(root)
    return workspace_outcome(
        found, build_workspace(found, flags, context), lambda built: release_row("built", built.release)
    )
