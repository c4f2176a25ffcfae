"""The version of a mirrored release. Upstream may change its files and keep its number, or state none."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from agentpack.bundle.record import Record, parse_record
from agentpack.core.context import Context
from agentpack.core.errors import CheckFailed, StorageError
from agentpack.core.versions import Version, is_version_tag
from agentpack.registry.connect import open_store
from agentpack.registry.published import Published, listed_blobs, release_tags
from agentpack.registry.reference import Reference
from agentpack.upstream.origin import NO_VERSION


class Latest(NamedTuple):
    version: Version
    published: Published
    record: Record


class Numbered(NamedTuple):
    version: str
    # The release that has this version and content already.
    same: Latest | None = None


def latest_releases(repository: Reference, context: Context, *, writing: bool = False) -> list[Latest]:
    """The newest release that is no pre-release, and then the newest pre-release if that is newer."""
    try:
        store = open_store(repository, context, writing=writing)
        tags = release_tags(store)
    except StorageError as failure:
        if failure.findings[0].code == "not-found":
            return []
        raise
    versions = {tag: version for tag in tags if "." in tag and (version := Version.parse(tag))}
    stable = [tag for tag, version in versions.items() if not version.prerelease]
    latest = []
    for tag in dict.fromkeys(stable[-1:] + list(versions)[-1:]):
        if (manifest := store.get_manifest(tag)) is not None:
            reference = repository._replace(tag=tag)
            published = Published(store, reference, manifest, *listed_blobs(manifest, reference))
            latest.append(Latest(versions[tag], published, parse_record(published.read_record())))
    return latest


def require_same_id(app_id: str, latest: Sequence[Latest]) -> None:
    """A forgotten flag would otherwise publish a whole marketplace under ids that nobody trusts."""
    if latest and (published := latest[0].record.facts.application.id) != app_id:
        message = f"this is published as {published}, and no update crosses to {app_id}"
        hint = "pass the --namespace of the earlier runs, or mirror to another prefix"
        raise CheckFailed.of("namespace-differs", message, hint=hint)


def number(stated: str, latest: Sequence[Latest], content_digest: Callable[[str], str]) -> Numbered:
    """Upstream's own version if that orders after the last release. `content_digest` takes a version."""
    stated = _dotted(stated)
    version = Version.parse(stated)
    assert version is not None
    rivals = [release for release in latest if version.prerelease or not release.version.prerelease]
    if not rivals or rivals[-1].version < version:
        return Numbered(stated)
    last = rivals[-1]
    facts = last.record.facts
    if content_digest(facts.application.version) == facts.lock.digest:
        return Numbered(facts.application.version, last)
    return Numbered(version_after(last.version, version))


def version_after(last: Version, stated: Version) -> str:
    """Counts in a place that upstream does not use, so it stays in the same ranges and before upstream's next."""
    if last.prerelease:
        *start, end = last.prerelease
        is_ours = len(last.prerelease) > len(stated.prerelease) and end.isdigit()
        identifiers = [*start, str(int(end) + 1)] if is_ours else [*start, end, "1"]
        return f"{'.'.join(map(str, last.numbers))}-{'.'.join(identifiers)}"
    numbers = [*last.numbers, *[0] * (len(stated.numbers) + 1 - len(last.numbers))]
    numbers[-1] += 1
    return ".".join(map(str, numbers))


def _dotted(stated: str) -> str:
    """A name such as `nightly` has no order, and a bare number is not always taken for a version."""
    if not is_version_tag(stated):
        return NO_VERSION
    return stated if "." in stated else f"{stated}.0.0"
