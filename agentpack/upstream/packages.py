"""From what the user asked for to a pinned origin, and from that to a release."""

import json
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from agentpack.builder.derivation import Naming
from agentpack.builder.marketplace import NOTICES, Entry
from agentpack.builder.pipeline import BuildOptions
from agentpack.builder.proposal import slug
from agentpack.core.context import Context
from agentpack.core.digests import digest_of
from agentpack.core.errors import CheckFailed, StorageError, UsageError
from agentpack.core.paths import is_safe_version
from agentpack.core.results import Release
from agentpack.core.secrets import secret_in
from agentpack.registry.cache import Cache, cache_folder, not_cached
from agentpack.upstream.address import Address, checked_path
from agentpack.upstream.archive import UNSOUND, Extracted, OtherFiles, digest_of_archive, extract, new_archive
from agentpack.upstream.building import Built, build, build_for_signing
from agentpack.upstream.contents import package_contents
from agentpack.upstream.discovery import Chooser, NotThere, Option, Package, describe_remote, discover
from agentpack.upstream.files import Files, FolderFiles
from agentpack.upstream.origin import COMMIT, NO_VERSION, Listing, Origin
from agentpack.upstream.remote_entries import address_of
from agentpack.upstream.repository import NO_FILES, SMALL_FILES, Repository
from agentpack.upstream.tags import VersionTag, newest_in, version_tags

__all__ = ["Built", "Chooser", "Found", "Option", "Request", "build_release", "find", "open_built", "versions"]

# They only present a plugin in a list, so a lock does without them.
_STOREFRONT = ("author", "homepage", "repository", "keywords", "interface")
# As a package's name, these would say nothing, and the next repository has the same.
_COMMON_NAMES = ("skills", "agent-skills", "claude-skills", "plugins", "plugin", "skill")


@dataclass(frozen=True)
class Request:
    address: Address
    version: str | None = None
    plugin: str | None = None
    skills: tuple[str, ...] = ()


@dataclass(frozen=True)
class Found:
    origin: Origin
    # The default for the package's name.
    name: str
    version: str
    # The chosen ones, as placing names them.
    skills: tuple[str, ...]
    # The default range to record, if tags decided.
    range: str | None
    # The entry that was chosen.
    plugin: str | None


@dataclass(frozen=True)
class Located:
    address: Address
    files: Files
    package: Package
    tag: VersionTag | None = None


def find(
    request: Request, context: Context, *, offline: bool = False, choose: Chooser | None = None, base: Path = Path()
) -> Found:
    """Asks the source, and leaves the package's files in the cache. Offline, it gives the last answer."""
    request = replace(request, address=replace(request.address, path=checked_path(request.address.path)))
    address, cache = request.address, Cache(cache_folder())
    if address.ref is not None and request.version is not None:
        raise UsageError.of("usage", "a ref and a version range cannot both be given", hint="leave one out")
    if offline and address.kind == "git":
        return _last_answer(request, cache)
    with ExitStack() as cleanup:
        if address.kind == "git":
            located = _in_repository(request, Repository(address.location, context, cleanup, address.login), choose)
        else:
            located = _in_folder(request, base, choose)
        default_range = located.tag.default_range if located.tag and not (address.ref or request.version) else None
        listing = listing_of(located)
        if located.package.folder is None:
            if offline:
                raise not_cached("the marketplace's remote entry", address.location)
            located = in_own_repository(located, request.skills, context, cleanup)
        origin = keep_files(located, name_of(located, base), listing, cache, context, cleanup)
    found = Found(origin, origin.name, origin.version, located.package.skills, default_range, located.package.plugin)
    answer = json.dumps(asdict(found) | {"origin": origin.as_table()}).encode()
    as_recorded = replace(request, version=request.version or found.range, plugin=found.plugin, skills=found.skills)
    for asked in (request, as_recorded) if address.kind == "git" else ():
        cache.keep_answer(_question(asked), answer)
    return found


def versions(request: Request, context: Context) -> list[str]:
    """Oldest first. Empty for a folder, and for a repository with no version tags."""
    address = request.address
    if address.kind == "folder":
        return []
    with ExitStack() as cleanup:
        tags = Repository(address.location, context, cleanup, address.login).tags
    names = [*_tag_names(request), *_name_last_found(request), address.last_name]
    return [tag.version for tag in version_tags(tags, names)]


@contextmanager
def open_built(origin: Origin, context: Context, *, offline: bool = False, base: Path = Path()) -> Iterator[Built]:
    """That very commit, held to the digest of its files, and from the cache if they are there."""
    naming = Naming(app_id=f"{origin.kind}.{origin.name}", version=origin.version)
    with ExitStack() as cleanup:
        extracted = pinned_files(origin, context, cleanup, base, offline=offline)
        yield build(extracted, naming, context, origin.marketplace_entry(), origin.as_source())


def build_release(origin: Origin, options: BuildOptions, context: Context) -> Release:
    """A tarball to sign, in the output folder. Its record names the upstream URL and commit."""
    with ExitStack() as cleanup:
        extracted = pinned_files(origin, context, cleanup, Path(), offline=False)
        return build_for_signing(extracted, origin, options, context, origin.as_source())


def _in_folder(request: Request, base: Path, choose: Chooser | None) -> Located:
    address = request.address
    if address.ref is not None or request.version is not None:
        hint = "leave out --ref and --version, or name it as git+file:///path"
        raise UsageError.of("usage", "a folder has no refs or versions", path=address.location, hint=hint)
    files = FolderFiles(base / address.location)
    return Located(address, files, discover(files, address.path, request.plugin, request.skills, choose))


def _in_repository(request: Request, repository: Repository, choose: Chooser | None) -> Located:
    address = with_whole_ref(request.address, repository)
    only = NO_FILES if address.path or request.plugin or request.skills else SMALL_FILES

    def at(ref: str, tag: VersionTag | None, plugin: str | None) -> Located:
        files = repository.commit(ref, only)
        return Located(address, files, discover(files, address.path, plugin, request.skills, choose), tag)

    def at_newest(tag: VersionTag | None, plugin: str | None) -> Located:
        if tag is not None:
            try:
                return at(f"refs/tags/{tag.name}", tag, plugin)
            except NotThere:
                # Without a range, it may have been added since the last version.
                if request.version is not None:
                    raise
        return at("HEAD", None, plugin)

    names = _tag_names(request)
    if address.ref is not None:
        located = at(address.ref, None, request.plugin)
        is_tag = not COMMIT.fullmatch(address.ref) and repository.full_name(address.ref) == f"refs/tags/{address.ref}"
        named = version_tags([address.ref] if is_tag else [], [*names, located.package.name, address.last_name])
        return replace(located, tag=named[0] if named else None)

    tag = newest_in(version_tags(repository.tags, [*names, address.last_name]), request.version)
    located = at_newest(tag, request.plugin)
    # Only now is the package's name known, and it may have tags of its own.
    tags = version_tags(repository.tags, [*names, located.package.name, address.last_name])
    own_tag = newest_in(tags, request.version)
    if own_tag is None and request.version is not None:
        newest = ", ".join(tag.version for tag in tags[-5:])
        hint = f"its newest versions are {newest}" if tags else "it has no version tags; name a branch with --ref"
        message = f'no version tag is in the range "{request.version}"'
        raise CheckFailed.of("version-not-found", message, path=address.location, hint=hint)
    return located if own_tag == tag else at_newest(own_tag, located.package.plugin)


def with_whole_ref(address: Address, repository: Repository) -> Address:
    """A page's URL does not show where a branch such as `feature/x` ends and the path begins."""
    ref, path = address.ref, address.path
    while ref is not None and path and repository.full_name(ref) is None:
        step, _, path = path.partition("/")
        ref = f"{ref}/{step}"
    return address if ref is None or repository.full_name(ref) is None else replace(address, ref=ref, path=path)


def _tag_names(request: Request) -> list[str]:
    return [request.plugin or "", posixpath.basename(request.address.path)]


def listing_of(located: Located) -> Listing | None:
    entry, address = located.package.entry, located.address
    return None if entry is None else Listing(address.location, entry.name, located.files.commit, address.path)


def in_own_repository(
    listed: Located, skills: Sequence[str], context: Context, cleanup: ExitStack, locked_commit: str | None = None
) -> Located:
    entry = listed.package.entry
    assert entry is not None
    address = address_of(entry, listed.address)
    repository = Repository(address.location, context, cleanup)
    ref = address.ref or "HEAD"
    if locked_commit is not None and not COMMIT.fullmatch(ref):
        ref = locked_commit
    files = repository.commit(ref, NO_FILES if address.path else SMALL_FILES)
    package = describe_remote(files, address.path, entry, skills)
    if package.folder is None:
        message = "this entry leads to another marketplace's remote entry, which is not followed"
        raise CheckFailed.of("source-invalid", message, path=address.location, hint="name that repository yourself")
    is_tag = address.ref is not None and repository.full_name(address.ref) == f"refs/tags/{address.ref}"
    named = version_tags([str(address.ref)] if is_tag else [], [entry.name])
    return Located(address, files, package, named[0] if named else None)


def name_of(located: Located, base: Path) -> str:
    address, package = located.address, located.package
    if address.kind == "folder":
        address = replace(address, location=(base / address.location).resolve().as_posix())
    if name := slug(package.name):
        return name
    folder = slug(posixpath.basename(package.folder or ""))
    if folder and folder not in _COMMON_NAMES:
        return folder
    name = slug(address.last_name)
    if name in _COMMON_NAMES and address.kind == "git":
        owner = replace(address, location=posixpath.dirname(address.location)).last_name
        return slug(f"{owner}-{name}")
    return name or "package"


def keep_files(
    located: Located, name: str, listing: Listing | None, cache: Cache, context: Context, cleanup: ExitStack
) -> Origin:
    package, files, tag = located.package, located.files, located.tag
    assert package.folder is not None
    folder, entry = checked_path(package.folder), package.entry
    picks = tuple(pick for pick in map(checked_path, package.picks) if files.tree.resolve(posixpath.join(folder, pick)))
    if package.picks and not set(picks) - set(NOTICES):
        message = "none of the paths that this entry lists is in the source"
        raise CheckFailed.of("source-empty", message, path=located.address.location, hint="tell its publisher")
    stated = package.version if is_safe_version(package.version) else None
    archive = new_archive(files, package_contents(files, folder, picks), context, cleanup)
    origin = Origin(
        kind=located.address.kind,
        location=located.address.location,
        commit=files.commit,
        path=folder,
        tag=tag.name if tag else None,
        files_digest=digest_of_archive(archive),
        name=name,
        version=(stated if package.has_manifest else None) or (tag.version if tag else stated) or NO_VERSION,
        picks=picks,
        marketplace=entry.file if entry else None,
        entry=_definition(entry) if entry else None,
        listing=listing,
    )
    cache.keep_file(_entry_of(origin, cache), archive)
    return origin


def _definition(entry: Entry) -> str:
    text = json.dumps({key: value for key, value in entry.as_manifest.items() if key not in _STOREFRONT})
    if secret_in(text):
        message = "this entry holds a secret, which would be copied into your lock"
        hint = "tell its publisher, or take the plugin's own folder with --path"
        raise CheckFailed.of("secret-found", message, path=entry.file, line=entry.line, hint=hint)
    return text


def pinned_files(origin: Origin, context: Context, cleanup: ExitStack, base: Path, *, offline: bool) -> Extracted:
    cache = Cache(cache_folder())
    with suppress(*UNSOUND):
        return extract(_entry_of(origin, cache), origin.files_digest, origin.name, cleanup)
    if offline and origin.commit is not None:
        raise not_cached(f"the commit {origin.commit[:12]}", origin.location)
    if origin.listing is not None:
        files = _as_listed(origin, origin.listing, context, cleanup, base)
    else:
        only = NO_FILES if origin.path or origin.picks else SMALL_FILES
        files = _files_at(origin.location, origin.commit, only, context, cleanup, base)
    archive = new_archive(files, package_contents(files, origin.path, origin.picks), context, cleanup)
    try:
        result = extract(archive, origin.files_digest, origin.name, cleanup)
    except OtherFiles as other:
        message = f"the files are pinned to {origin.files_digest}, but the source has {other}"
        hint = "find out who changed the lock" if origin.commit else "`agentpack update` takes the folder as it is now"
        raise CheckFailed.of("source-changed", message, path=origin.location, hint=hint) from None
    cache.keep_file(_entry_of(origin, cache), archive)
    return result


def _files_at(location: str, commit: str | None, only: str, context: Context, cleanup: ExitStack, base: Path) -> Files:
    if commit is None:
        return FolderFiles(base / location)
    return Repository(location, context, cleanup).commit(commit, only)


def _as_listed(origin: Origin, listing: Listing, context: Context, cleanup: ExitStack, base: Path) -> Files:
    """Follows the marketplace again, which must lead to the very place and entry that the lock has."""
    files = _files_at(listing.location, listing.commit, NO_FILES, context, cleanup, base)
    address = Address("folder" if listing.commit is None else "git", listing.location)
    located = Located(address, files, discover(files, checked_path(listing.path), listing.plugin, (), None))
    if located.package.folder is None:
        located = in_own_repository(located, (), context, cleanup, origin.commit)
    entry = located.package.entry
    listed = (located.address.location, located.files.commit, located.package.folder, entry and _definition(entry))
    if listed != (origin.location, origin.commit, origin.path, origin.entry):
        message = "the lock has another place or entry for this plugin than its marketplace has"
        hint = "find out who changed the lock; `agentpack update` takes what the marketplace has now"
        raise CheckFailed.of("source-changed", message, path=listing.location, hint=hint)
    return located.files


def _entry_of(origin: Origin, cache: Cache) -> Path:
    """Named by the commit and the entry too, so that a lock cannot pass off one's files as another's."""
    listing = origin.listing and asdict(origin.listing)
    place = [origin.location, origin.commit, origin.path, origin.picks]
    key = json.dumps([*place, origin.files_digest, origin.entry, listing])
    return cache.path("commits", digest_of(key.encode()))


def _question(request: Request) -> str:
    address = request.address
    return json.dumps([address.location, address.ref, address.path, request.version, request.plugin, request.skills])


def _last_answer(request: Request, cache: Cache) -> Found:
    try:
        members = json.loads(cache.answer(_question(request)))
        return Found(**members | {"origin": Origin.from_table(members["origin"]), "skills": tuple(members["skills"])})
    except (ValueError, TypeError, KeyError, AttributeError, CheckFailed):
        raise not_cached("this source", request.address.location) from None


def _name_last_found(request: Request) -> list[str]:
    """A plugin's own tags carry its name, which only its files tell."""
    with suppress(StorageError):
        return [_last_answer(request, Cache(cache_folder())).name]
    return []
