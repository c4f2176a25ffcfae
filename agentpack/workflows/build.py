"""`build`: a project folder to `app.lock.json` and a tarball."""

from pathlib import Path

from agentpack.builder.derivation import Naming
from agentpack.builder.pipeline import BuildOptions, build_project
from agentpack.core.context import Context, PathLike
from agentpack.core.errors import disk_errors
from agentpack.core.progress import Progress
from agentpack.core.results import Release


@disk_errors()
def build(
    project: PathLike = ".",
    *,
    output_dir: PathLike | None = None,
    app_id: str | None = None,
    namespace: str | None = None,
    version: str | None = None,
    locked: bool = False,
    update: bool = False,
    run_evals: bool = False,
    strict: bool = False,
    single_layer: bool = False,
    plain_http: bool = False,
    ca_file: PathLike | None = None,
    progress: Progress | None = None,
) -> Release:
    """Write `<output_dir>/<id>-<version>.tar.gz` and, beside a manifest, `app.lock.json`.

    A failed build writes neither. A project with no manifest gets one that is derived from its own files,
    and is only in the tarball.

    Args:
        project: The project's folder.
        output_dir: Where the tarball goes. Default: `<project>/dist`.
        app_id: With no manifest: the application id. Default: the namespace and the project's name.
        namespace: With no manifest: what goes before the name in the id. Default: `local`.
        version: With no manifest: the version. Default: the project's own, else a count of its commits.
        locked: Fail if the project differs from its lock, and leave that file alone.
        update: Resolve every plugin anew.
        run_evals: Run the evaluation suites. This runs the project's code.
        strict: Treat warnings as errors.
        single_layer: Make one OCI layer whatever the size, for a reader such as Flux that takes only the first.
        plain_http: Use HTTP for a registry that is not on loopback.
        ca_file: The CA bundle to hold the registry's certificate to.
        progress: Called with a stage's name, the bytes done and the bytes in all, possibly from another thread.

    Raises:
        CheckFailed: The project has an error, such as a secret in a file that would ship.
        UsageError: There is no such folder, or the arguments contradict each other.
        StorageError: The disk failed.
    """
    context = Context(plain_http=plain_http, ca_file=ca_file, progress=progress)
    options = BuildOptions(
        output_dir=output_dir,
        locked=locked,
        update=update,
        run_evals=run_evals,
        strict=strict,
        single_layer=single_layer,
        naming=Naming(app_id, namespace, version),
    )
    return build_project(Path(project), options, context).release
