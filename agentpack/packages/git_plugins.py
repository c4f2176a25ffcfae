"""Makes an unsigned release of a plugin that is pinned to a commit, so that it is gated and stored like any other.

The cache keeps the commit's files and not the release, because only the files can be held to the pin again.
"""

from contextlib import ExitStack, suppress
from pathlib import Path

from agentpack.builder.derivation import Naming
from agentpack.builder.pins import GIT_SOURCE
from agentpack.builder.proposal import slug
from agentpack.bundle.facts import Pin
from agentpack.core.context import Context
from agentpack.core.errors import CheckFailed, StorageError
from agentpack.core.paths import is_safe_version
from agentpack.core.versions import is_version
from agentpack.registry.cache import Cache, not_cached
from agentpack.upstream.address import is_server_url
from agentpack.upstream.archive import UNSOUND, Extracted, OtherFiles, extract, new_archive
from agentpack.upstream.building import build
from agentpack.upstream.contents import whole_commit
from agentpack.upstream.origin import COMMIT, NO_VERSION
from agentpack.upstream.repository import Repository


def build_plugin(pin: Pin, cache: Cache, context: Context, cleanup: ExitStack, *, offline: bool) -> Path:
    """The tarball, which lasts until `cleanup` closes. None of the plugin's code is run."""
    name = slug(pin.name) or "plugin"
    extracted = _committed_files(pin, name, cache, context, cleanup, offline=offline)
    return build(extracted, Naming(app_id=f"git.{name}", version=_version_of(pin)), context).bundle


def _committed_files(
    pin: Pin, name: str, cache: Cache, context: Context, cleanup: ExitStack, *, offline: bool
) -> Extracted:
    url, revision = _remote_of(pin)
    digest = str(pin.digest)
    entry = cache.path("commits", digest)
    # Copies in place of links would give the plugin another digest.
    with suppress(*UNSOUND):
        return extract(entry, digest, name, cleanup, may_copy=False)
    if offline:
        raise not_cached(f'the plugin "{pin.name}"', url)
    try:
        commit = Repository(url, context, cleanup).commit(revision)
        archive = new_archive(commit, whole_commit(commit), context, cleanup)
        extracted = extract(archive, digest, name, cleanup, may_copy=False)
    except StorageError as failure:
        cause = failure.findings[0]
        message = f'plugin "{pin.name}" cannot be fetched: {cause.message}'
        raise StorageError.of("plugin-unresolved", message, path=url, hint=cause.hint) from None
    except OtherFiles as other:
        message = f'plugin "{pin.name}" is pinned to {pin.digest}, but its revision has {other}'
        raise CheckFailed.of("plugin-digest-mismatch", message, hint="do not use it; tell the publisher") from None
    cache.keep_file(entry, archive)
    return extracted


def _remote_of(pin: Pin) -> tuple[str, str]:
    """The URL and the revision. A publisher chose them, so they may not lead to a local file or to plain HTTP."""
    found = GIT_SOURCE.fullmatch(pin.source)
    if found is None or not is_server_url(found[1]) or found[1].startswith("http://"):
        reason = "a git source must be an https or ssh URL with no password"
    elif pin.revision is None or not COMMIT.fullmatch(pin.revision):
        reason = "its revision is not the full name of a commit"
    else:
        return found[1], pin.revision
    message = f'plugin "{pin.name}" cannot be installed: {reason}'
    raise CheckFailed.of("plugin-unresolved", message, hint="ask the publisher to pin it anew")


def _version_of(pin: Pin) -> str:
    """A pin's version can also be the range or the branch that was asked for."""
    if pin.version is not None and is_safe_version(pin.version) and is_version(pin.version):
        return pin.version
    return NO_VERSION
