"""From a package's source to an open release, through the user's cache. `sources/opening.py` does the checking."""

import os
import posixpath
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from agentpack.bundle.facts import Pin
from agentpack.bundle.sinks import Extractor, Sink
from agentpack.core import limits
from agentpack.core.context import Context
from agentpack.core.digests import is_digest
from agentpack.core.errors import AgentpackError, CheckFailed, StorageError, UsageError, raise_on_errors
from agentpack.core.findings import Finding
from agentpack.core.ranges import InvalidRange, parse_wanted, resolve_tag, satisfies
from agentpack.core.tree import Tree
from agentpack.core.versions import (
    Version,
    in_order,
    is_long_number,
    is_older,
    is_version,
    is_version_tag,
    tag_for,
    version_in,
)
from agentpack.packages.cached_source import CachedSource
from agentpack.packages.git_plugins import build_plugin
from agentpack.packages.package_policy import policy_for_plugins
from agentpack.registry import signatures
from agentpack.registry.cache import Cache, cache_folder, not_cached
from agentpack.registry.connect import open_store
from agentpack.registry.published import look_up, release_tags, tag_in_range
from agentpack.registry.reference import Reference, is_tag, looks_like_reference, parse_reference
from agentpack.sources import opening
from agentpack.sources.source import TarballSource
from agentpack.trust.policy import Policy
from agentpack.trust.revocations import find_revoked_names, find_revoked_signers
from agentpack.trust.signature_file import lines_about
from agentpack.trust.verification import Intact, Verified

_MOST_PASSED_OVER = 50
# What tells against one release, and may not against the one before it.
_PASSED_OVER = ("release-revoked", "key-revoked", "identity-revoked", "approval-missing")


class Resolved(NamedTuple):
    source: str
    # The manifest's.
    digest: str
    # If this is a version, the release must have that version.
    tag: str | None = None
    # The lock pins it, so it will not meet the gate.
    is_locked: bool = False
    # A warning for each newer release that was not taken.
    passed_over: tuple[Finding, ...] = ()


class Floor(NamedTuple):
    """The locked release, below which an update does not look."""

    version: str
    manifest_digest: str


class Fetcher:
    """Several threads may use it at once. With no sink, a release's files can be read until the block ends."""

    def __init__(self, base: Path, context: Context, *, offline: bool = False) -> None:
        """A relative `oci-layout:` source starts at `base`."""
        self._base = base.absolute()
        self._context = context
        self._offline = offline
        self._cache = Cache(cache_folder())

    def newest(self, source: str, wanted: str | None, policy: Policy | None = None) -> str | None:
        """The newest version of the source's repository that is in the range, whatever tag the source names.

        With a `policy`, it is neither revoked nor without an approval that is required.
        """
        _check_range(wanted)
        reference = self._reference(source)
        for tag in islice(self._tags_in_range(reference, wanted), _MOST_PASSED_OVER):
            if not is_version(tag) or is_long_number(wanted or ""):
                return None
            if policy is None or not _may_pass_over(policy):
                return version_in(tag)
            if self._objection(Resolved(source, self._digest_at(reference, tag), tag), policy) is None:
                return version_in(tag)
        return None

    def resolve_allowed(self, source: str, wanted: str | None, policy: Policy, floor: Floor | None) -> Resolved:
        """As `resolve`, but it passes over what is revoked or unapproved, down to `floor`, with a warning for each.

        If nothing else is left it gives the newest, so that opening it says what is wrong.
        """
        newest = self.resolve(source, wanted)
        reference = self._reference(source)
        if reference.tag or reference.digest or not _may_pass_over(policy):
            return newest
        passed_over: list[Finding] = []
        for tag in islice(self._tags_in_range(reference, wanted), _MOST_PASSED_OVER):
            if floor is not None and is_older(version_in(tag), than=floor.version):
                break
            resolved = Resolved(source, self._digest_at(reference, tag), tag)
            is_floor = floor is not None and floor.manifest_digest == resolved.digest
            objection = None if is_floor else self._objection(resolved, policy)
            if objection is None:
                return resolved._replace(passed_over=tuple(passed_over))
            message = f"{version_in(tag)} was passed over: {objection.message}"
            passed_over.append(replace(objection, severity="warning", message=message))
        return newest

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
            release = stack.enter_context(opening.open_verified(source, policy, or_temporary(sink, stack)))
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
            yield stack.enter_context(opening.open_intact(source, or_temporary(None, stack)))

    def known_signatures(self, resolved: Resolved) -> list[bytes]:
        """From the cache, and from the source if it answers. Nothing has checked them."""
        lines = self._cache.signatures(resolved.digest)
        with suppress(AgentpackError):
            reference = self._reference(resolved.source)
            if not self._is_out_of_reach(reference):
                fetched = signatures.fetch(open_store(reference, self._context), resolved.digest)
                lines.extend(islice(fetched, limits.SIGNATURES.value))
        return lines_about(dict.fromkeys(lines), resolved.digest)

    def known_plugin_signatures(self, pin: Pin) -> list[bytes]:
        if pin.revision is not None:
            return []
        return self.known_signatures(Resolved(pin.source, str(pin.digest)))

    def open_plugin(
        self, pin: Pin, policy: Policy, sink: Sink | None, within: Tree | None = None
    ) -> AbstractContextManager[Intact] | None:
        """Held to the pin and to the policy's rules. `None` if it lies inside the release, whose files are `within`.

        It needs no signature of its own, as the release that pins it vouches for it. But its signer may be revoked.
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
            lines = self._cache.signatures(resolved.digest)
            # They are kept from the first download on, so that a later revocation also holds offline.
            if policy.has_revocations or not self._cache.path("tarballs", resolved.digest).exists():
                lines = self.known_signatures(resolved)
            raise_on_errors(find_revoked_signers(lines, policy_for_plugins(policy)))
            release = stack.enter_context(opening.open_unsigned(source, policy, or_temporary(sink, stack)))
            release = replace(release, signatures=opening.merge_signatures((), lines, release))
            source.keep_signatures(release)
            yield release

    def _objection(self, resolved: Resolved, policy: Policy) -> Finding | None:
        """Any other refusal is no reason to take an older release, and shows when this one is opened."""
        try:
            with ExitStack() as stack:
                self._source(resolved, stack).check_signers(policy)
        except CheckFailed as refusal:
            return next((finding for finding in refusal.findings if finding.code in _PASSED_OVER), None)
        return None

    @contextmanager
    def _open_commit(self, pin: Pin, policy: Policy, sink: Sink | None) -> Iterator[Intact]:
        raise_on_errors(find_revoked_names([str(pin.revision)], policy))
        with ExitStack() as stack:
            bundle = build_plugin(pin, self._cache, self._context, stack, offline=self._offline)
            source = TarballSource(bundle, self._context)
            yield stack.enter_context(opening.open_unsigned(source, policy, or_temporary(sink, stack)))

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

    def _tags_in_range(self, reference: Reference, wanted: str | None) -> Iterator[str]:
        """The newest first. Only the first can be a tag that is no version."""
        tags = self._tags(reference)
        while (tag := self._pick(reference, tags, wanted)) is not None:
            yield tag
            tags = [other for other in tags if other != tag and is_version(other)]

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


def _may_pass_over(policy: Policy) -> bool:
    return policy.requires_approval or policy.has_revocations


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


def or_temporary(sink: Sink | None, cleanup: ExitStack) -> Sink:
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
