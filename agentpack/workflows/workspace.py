"""`validate`, `build` and `release` for every member of a workspace."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from agentpack.builder.parallel import Attempt, Workers, each_member
from agentpack.builder.pipeline import BuildOptions, Built, Identity, build_project, identify, output_folder
from agentpack.builder.validation import Validated, validate_project
from agentpack.builder.workspace import Member, Workspace
from agentpack.core.context import Context, PathLike
from agentpack.core.errors import UsageError
from agentpack.registry.reference import Reference
from agentpack.workflows.release import Publisher, Released


def validate_workspace(
    workspace: Workspace, context: Context, *, strict: bool, level: str | None, run_evals: bool
) -> list[Attempt[Validated]]:
    work = partial(_validate, strict=strict, level=level, run_evals=run_evals)
    return each_member(workspace, lambda member, workers: workers.run(work, member), context)


def build_workspace(workspace: Workspace, options: BuildOptions, context: Context) -> list[Attempt[Built]]:
    with _shared_output(workspace, options) as shared:
        work = partial(_build, shared, context.plain_http, context.ca_file)
        return each_member(workspace, lambda member, workers: workers.run(work, member), context)


def release_workspace(
    workspace: Workspace, prefix: Reference, publisher: Publisher, options: BuildOptions, context: Context
) -> list[Attempt[Released]]:
    # One bar counts the members, in place of a bar for each transfer.
    publisher = replace(publisher, context=context.without_progress())

    def release(member: Member, workers: Workers) -> Released:
        destination = prefix.below(member.name)
        identity = workers.run(partial(_identify, shared), member)
        found = publisher.unchanged(destination, identity) if identity else None
        return found or publisher.publish(workers.run(build, member), destination)

    with _shared_output(workspace, publisher.build_options(options)) as shared:
        build = partial(_build, shared, context.plain_http, context.ca_file)
        return each_member(workspace, release, context)


@contextmanager
def _shared_output(workspace: Workspace, options: BuildOptions) -> Iterator[BuildOptions]:
    if options.naming.app_id is not None:
        raise UsageError.of("usage", "members cannot share one --id", hint="pass --namespace")
    options.naming.check()
    folder = workspace.root / "dist" if options.output_dir is None else Path(options.output_dir)
    with output_folder(folder, ignoring_itself=True):
        yield replace(options, output_dir=folder)


def _validate(member: Member, *, strict: bool, level: str | None, run_evals: bool) -> Validated:
    result = validate_project(
        member.folder, Context(), level=level, format_version=None, run_evals=run_evals, member=member
    )
    return result.strictly() if strict else result


def _identify(options: BuildOptions, member: Member) -> Identity | None:
    return identify(member, options)


def _build(options: BuildOptions, plain_http: bool, ca_file: PathLike | None, member: Member) -> Built:
    return build_project(member.folder, options, Context(plain_http=plain_http, ca_file=ca_file), member)
