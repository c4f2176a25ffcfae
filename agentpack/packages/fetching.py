"""From a package's source to an open release, through the user's cache. `sources/opening.py` does the checking."""

import os
import posixpath
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from agentpack.bundle.facts import Pin
from agentpack.bundle.sinks import Extractor, Sink
from agentpack.core.context import Context
from agentpack.core.digests import is_digest
from agentpack.core.errors import CheckFailed, StorageError, UsageError
from agentpack.core.ranges import InvalidRange, parse_wanted, resolve_tag, satisfies
from agentpack.core.tree import Tree
from agentpack.core.tuples import NamedTuple
from agentpack.core.versions import Version, in_order, is_long_number, is_version, is_version_tag, tag_for, version_in
from agentpack.packages.cache import Cache, cache_folder, not_cached
from agentpack.packages.cached_source import CachedSource
from agentpack.registry.connect import open_store
from agentpack.registry.published import look_up, release_tags, tag_in_range
from agentpack.registry.reference import Reference, is_tag, looks_like_reference, parse_reference
from agentpack.sources import opening
from agentpack.sources.source import TarballSource
from agentpack.trust.policy import Policy
from agentpack.trust.verification import Intact, Verified


class Resolved(NamedTuple):
    source: str
    # The manifest's.
    digest: str
    # If this is a version, the release must have that version.
    tag: str | None = None
    # The lock pins it, so it will not meet the gate.
    is_locked: bool = False


class Fetcher:
    """Several threads may use it at once. With no sink, a release's files can be read until the block ends."""

    def __init__(self, base: Path, context: Context, *, offline: bool = False) -> None:
        """A relative `oci-layout:` source starts at `base`."""
        self._base = base.absolute()
        self._context = context
        self._offline = offline
        self._cache = Cache(cache_folder())

    def newest(self, source: str, wanted: str | None) -> str | None:
        """The newest version of the source's repository that is in the range, whatever tag the source names."""
        _check_range(wanted)
        reference = self._reference(source)
        tag = self._pick(reference, self._tags(reference), wanted)
        if tag is None or not is_version(tag) or is_long_number(wanted or ""):
            return None
        return version_in(tag)

    def resolve(self, source: str, wanted: str | None) -> Resolved:
        """A tag or a digest in `source` decides. Otherwise it is the newest version in the range."""
        _check_range(wanted)
        reference = self._reference(source)
        tag = reference.tag
        if tag and wanted and is_version_tag(tag) and not satisfies(tag, wanted):
            message = f'the tag {tag} is not in the range "{wanted}"'
            raise UsageError.of("usage", message, path=str(reference), hint="leave out the tag or the range")
        if reference.digest is not None:
            return Resolved(source, reference.digest, tag)
        if tag is None:
            tag = self._tag_in_range(reference, wanted)
        return Resolved(source, self._digest_at(reference, tag), tag)

    @contextmanager
    def open_verified(self, resolved: Resolved, policy: Policy, sink: Sink | None) -> Iterator[Verified]:
        with ExitStack() as stack:
            source = self._source(resolved, stack)
            source.choose_signatures(policy, wants_approval=policy.has_reviewers and not resolved.is_locked)
            release = stack.enter_context(opening.open_verified(source, policy, _or_temporary(sink, stack)))
            if source.asks_for_signatures:
                source.keep_signatures(release)
                # A release that came by a lock's digest can now be found offline by its version, too.
                tag = tag_for(release.contents.record.facts.application.version)
                self._cache.keep_tag(self._reference(resolved.source), tag, resolved.digest)
            yield release

    @contextmanager
    def open_intact(self, resolved: Resolved) -> Iterator[Intact]:
        """For the old side of a diff. It looks at no signature and no policy."""
        with ExitStack() as stack:
            source = self._source(resolved, stack)
            yield stack.enter_context(opening.open_intact(source, _or_temporary(None, stack)))

    def open_plugin(
        self, pin: Pin, policy: Policy, sink: Sink | None, within: Tree | None = None
    ) -> AbstractContextManager[Intact] | None:
        """Held to the pin and to the policy's rules. `None` if it lies inside the release, whose files are `within`.

        It needs no signature of its own, as the release that pins it vouches for it.
        """
        if _lies_inside(pin.source, within):
            return None
        if not is_digest(pin.digest):
            raise _unusable(pin, "the release does not pin it to a digest")
        policy = policy._replace(application=None)
        if pin.revision is not None:
            return self._open_commit(pin, policy, sink)
        if not looks_like_reference(pin.source) or pin.source.startswith(("http://", "https://")):
            raise _unusable(pin, "it is not inside the release, in a registry, or at a pinned git revision")
        return self._open_pinned(Resolved(pin.source, pin.digest), policy, sink)

    @contextmanager
    def _open_pinned(self, resolved: Resolved, policy: Policy, sink: Sink | None) -> Iterator[Intact]:
        with ExitStack() as stack:
            source = self._source(resolved, stack)
            yield stack.enter_context(opening.open_unsigned(source, policy, _or_temporary(sink, stack)))

    @contextmanager
    def _open_commit(self, pin: Pin, policy: Policy, sink: Sink | None) -> Iterator[Intact]:
        # Few releases pin a commit, and the builder is slow to load.
        from agentpack.packages.git_plugins import build_plugin

        with ExitStack() as stack:
            bundle = build_plugin(pin, self._cache, self._context, stack, offline=self._offline)
            source = TarballSource(bundle, self._context)
            yield stack.enter_context(opening.open_unsigned(source, policy, _or_temporary(sink, stack)))

    def _source(self, resolved: Resolved, cleanup: ExitStack) -> CachedSource:
        reference = self._reference(resolved.source)
        if reference.digest not in (None, resolved.digest):
            message = f"this source names another release than the pinned {resolved.digest}"
            raise CheckFailed.of("digest-mismatch", message, path=str(reference), hint="make the two the same")
        wanted = reference._replace(tag=resolved.tag or reference.tag, digest=resolved.digest)
        return CachedSource(wanted, self._cache, self._context, cleanup, offline=self._offline)

    def _reference(self, source: str) -> Reference:
        reference = parse_reference(source)
        if reference.host is not None:
            return reference
        return reference._replace(repository=str(self._base / os.path.expanduser(reference.repository)))

    def _is_out_of_reach(self, reference: Reference) -> bool:
        return self._offline and reference.host is not None

    def _tags(self, reference: Reference) -> list[str]:
        if not self._is_out_of_reach(reference):
            return [tag for tag in release_tags(open_store(reference, self._context)) if is_tag(tag)]
        tags = in_order(self._cache.tags(reference))
        if not tags:
            raise not_cached("any release from this source", str(reference))
        return tags

    def _pick(self, reference: Reference, tags: Sequence[str], wanted: str | None) -> str | None:
        if not self._is_out_of_reach(reference):
            return tag_in_range(open_store(reference, self._context), tags, wanted)
        # The cache has each release under its version, so a commit's tag never stands there alone.
        return resolve_tag(tags, wanted, lambda tag: is_version_tag(tag) or not any(map(is_version_tag, tags)))

    def _tag_in_range(self, reference: Reference, wanted: str | None) -> str:
        tags = self._tags(reference)
        tag = self._pick(reference, tags, wanted)
        if tag is not None:
            return tag
        if self._is_out_of_reach(reference):
            raise not_cached(f'a release in the range "{wanted or "*"}"', str(reference))
        message = f'no release is in the range "{wanted or "*"}"'
        raise StorageError.of("not-found", message, path=str(reference), hint=_what_there_is(tags))

    def _digest_at(self, reference: Reference, tag: str) -> str:
        tagged = reference._replace(tag=tag)
        if self._is_out_of_reach(reference):
            digest = self._cache.tags(reference).get(tag)
            if digest is None:
                raise not_cached("this release", str(tagged))
            return digest
        published = look_up(open_store(tagged, self._context))
        self._cache.keep_manifest(published.manifest)
        self._cache.keep_tag(reference, tag, published.digest)
        return published.digest


def _check_range(wanted: str | None) -> None:
    try:
        parse_wanted(wanted)
    except InvalidRange:
        hint = 'write a range such as "^1.2" or ">=1.2 <2", or the name of a tag'
        raise UsageError.of("usage", f'"{wanted}" is not a version range', hint=hint) from None


def _what_there_is(tags: Sequence[str]) -> str:
    """`tags` are in order."""
    versions = {tag: version for tag in tags if is_version_tag(tag) and (version := Version.parse(tag))}
    releases = [version_in(tag) for tag, version in versions.items() if not version.prerelease]
    if releases:
        return f"the newest is {releases[-1]}, and `agentpack tags` lists them all"
    if versions:
        newest = version_in(list(versions)[-1])
        return f'there are only prereleases, which a range must name: ask for the version "{newest}"'
    return "no tag is a version; `agentpack tags` lists what is there"


def _or_temporary(sink: Sink | None, cleanup: ExitStack) -> Sink:
    if sink is not None:
        return sink
    return Extractor(Path(cleanup.enter_context(tempfile.TemporaryDirectory())))


def _lies_inside(source: str, within: Tree | None) -> bool:
    path = source.removeprefix("file:")
    if ":" in path or path.startswith("/") or path.endswith(".git"):
        return False
    if within is not None:
        return within.resolve(path) is not None
    if posixpath.normpath(path).partition("/")[0] == "..":
        return False
    return not looks_like_reference(source)


def _unusable(pin: Pin, reason: str) -> CheckFailed:
    hint = "ask the publisher to ship it inside the release, or to pin it in a registry or a git repository"
    return CheckFailed.of("plugin-unresolved", f'plugin "{pin.name}" cannot be installed: {reason}', hint=hint)
