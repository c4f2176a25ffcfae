"""`agentpack build`."""

from typing import Any

from agentpack.cli import options
from agentpack.cli.frame import Outcome, command
from agentpack.cli.outcomes import release_outcome
from agentpack.cli.progress import progress_bars
from agentpack.core.text import counted, human_size


@command("build")
@options.build_options
@options.registry_options
def build(**arguments: Any) -> Outcome:
    """Write app.lock.json and the release tarball."""
    from agentpack.workflows.build import build as run

    with progress_bars() as progress:
        release = run(**arguments, progress=progress)
    lock = release.record["lock"]
    components = counted(len(release.record["components"]), "component")
    return release_outcome(
        release, "built", f"{counted(lock['files'], 'file')}, {human_size(lock['size'])}, {components}"
    )
