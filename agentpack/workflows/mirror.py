"""`release --workspace --mirror` and its `diff`. The registry alone remembers what an earlier run did."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from agentpack.authority.snapshot import nothing_like
from agentpack.builder.derivation import ChosenVersion
from agentpack.builder.parallel import Attempt, Workers, each_of
from agentpack.builder.pipeline import BuildOptions, Built, Identity, output_folder
from agentpack.core.context import Context
from agentpack.registry.reference import Reference
from agentpack.reports.json_data import side_json
from agentpack.reports.viewing import project_snapshot, record_snapshot, view_published
from agentpack.reports.workspace import MemberDiff
from agentpack.trust.policy import Policy
from agentpack.upstream.mirror import Listed, Mirror
from agentpack.upstream.numbering import Latest, latest_releases, number, require_same_id
from agentpack.workflows.diff_workspace import compared_member, unchanged_member
from agentpack.workflows.release import Publisher, Released


def release_mirror(
    mirror: Mirror, prefix: Reference, publisher: Publisher, options: BuildOptions, context: Context
) -> list[Attempt[Released]]:
    if not publisher.allow_dirty:
        mirror.require_tracked()
    # One bar counts the members, in place of a bar for each transfer.
    publisher = replace(publisher, context=context.without_progress())
    with output_folder(Path(options.output_dir or "dist"), ignoring_itself=True):
        return each_of(mirror.members, partial(_release, mirror, prefix, publisher, options), context)


def diff_mirror(prefix: Reference, mirror: Mirror, policy: Policy, context: Context) -> list[Attempt[MemberDiff]]:
    quiet = context.without_progress()
    return each_of(mirror.members, lambda member, _: _diff(mirror, prefix, policy, quiet, member), context)


def _release(
    mirror: Mirror, prefix: Reference, publisher: Publisher, options: BuildOptions, member: Listed, workers: Workers
) -> Released:
    destination = prefix.below(member.name)
    # As in `published_at`: with the right to push, but without creating a layout.
    latest = latest_releases(destination, publisher.context, writing=destination.host is not None)
    require_same_id(member.app_id, latest)
    for release in latest:
        if mirror.is_source_of(member, release.record) and (found := _if_ours(release, destination, publisher)):
            return found
    fetched = mirror.fetch(member)
    version, same = number(fetched.origin.version, latest, partial(workers.call, fetched.content_digest))
    if same is not None and (found := _if_ours(same, destination, publisher)):
        return found
    local = workers.call(partial(fetched.build, options=options), version)
    return publisher.publish(Built(local, ChosenVersion(version, None, "run it again, or pass --force")), destination)


def _if_ours(release: Latest, destination: Reference, publisher: Publisher) -> Released | None:
    """A record's claims count only if this signer made them."""
    facts = release.record.facts
    found = publisher.unchanged(destination, Identity(facts.application.version, facts.lock.digest, ()))
    return found if found is not None and found.release.record == release.record.to_json() else None


def _diff(mirror: Mirror, prefix: Reference, policy: Policy, context: Context, member: Listed) -> MemberDiff:
    latest = latest_releases(prefix.below(member.name), context)
    require_same_id(member.app_id, latest)
    same = _signed_as_current(mirror, member, latest, policy)
    if same is None:
        fetched = mirror.fetch(member)
        version, same = number(fetched.origin.version, latest, fetched.content_digest)
    if same is not None:
        side = side_json(member.name, record_snapshot(same.published, policy))
        return unchanged_member(member.name, side, side)
    with fetched.project(version) as project:
        new = project_snapshot(project, context)
        if not latest:
            return compared_member(member.name, member.name, "new", nothing_like(new), new, [])
        # What a range installs today.
        with view_published(latest[0].published, policy, context) as old:
            return compared_member(member.name, member.name, "changed", old, new, [])


def _signed_as_current(mirror: Mirror, member: Listed, latest: Sequence[Latest], policy: Policy) -> Latest | None:
    for release in latest:
        if mirror.is_source_of(member, release.record) and record_snapshot(release.published, policy).verdict.signers:
            return release
    return None
