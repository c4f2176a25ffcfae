"""`agentpack build`."""

from pathlib import Path

from agentpack.cli import options
from agentpack.cli.frame import Outcome, command
from agentpack.cli.outcomes import release_outcome
from agentpack.cli.progress import progress_bars
from agentpack.core.text import counted, human_size


@command("build")
@options.build_options
@options.registry_options
def build(
    project: Path,
    output_dir: Path | None,
    locked: bool,
    update: bool,
    run_evals: bool,
    strict: bool,
    plain_http: bool,
    ca_file: Path | None,
) -> Outcome:
    """Write app.lock.json and the release tarball."""
    from agentpack.workflows.build import build as run

    with progress_bars() as progress:
        release = run(
            project,
            output_dir=output_dir,
            locked=locked,
            update=update,
            run_evals=run_evals,
            strict=strict,
            plain_http=plain_http,
            ca_file=ca_file,
            progress=progress,
        )
    lock = release.record["lock"]
    components = counted(len(release.record["components"]), "component")
    return release_outcome(
        release, "built", f"{counted(lock['files'], 'file')}, {human_size(lock['size'])}, {components}"
    )
