"""Asks a git server for refs and for one commit. Nothing is checked out, so no hook, filter or attribute applies."""

import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

from agentpack.core import git, limits
from agentpack.core.context import Context
from agentpack.core.errors import AgentpackError, StorageError
from agentpack.core.progress import OBJECTS_STAGE
from agentpack.core.secrets import redact
from agentpack.upstream.address import check_url, checked_ref
from agentpack.upstream.files import Files
from agentpack.upstream.origin import COMMIT

# Most packages then come in one request, while a repository's large files come only if they are needed.
SMALL_FILES = "blob:limit=512k"
NO_FILES = "blob:none"

_REMOTE = "agentpack"
_FETCHED = "refs/agentpack/fetched"
_SHORT_COMMIT = re.compile(r"[0-9a-f]{7,64}")
_NO_LOGIN = re.compile(
    r"could not read (?:Username|Password)|Authentication failed|Permission denied|Repository not found"
    r"|repository '.*' not found|returned error: 40[13]|unable to get password",
    re.IGNORECASE,
)
_NOT_SERVED = re.compile(r"not our ref|unadvertised object|couldn't find remote ref|does not support shallow")
_FETCH = ("fetch", "--progress", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head")


class Repository:
    """What it fetches lasts until `cleanup` closes."""

    def __init__(self, url: str, context: Context, cleanup: ExitStack, login: str | None = None) -> None:
        check_url(url)
        self.url = url
        self.cleanup = cleanup
        self._context = context
        self._commits: dict[str, Commit] = {}
        self._scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        self._settings = {
            f"remote.{_REMOTE}.url": url,
            # The URL is known to be safe, so only the user's own `insteadOf` can lead to another protocol.
            "protocol.allow": "user",
            "protocol.ext.allow": "never",
            "fetch.unpackLimit": "1",
            "fetch.negotiationAlgorithm": "noop",
        }
        # The login is a rewrite too, and must not outrank one of the user's that leads elsewhere.
        if login is not None and not self._is_rewritten():
            with_login = url.replace("://", f"://{quote(login, safe=':%')}@", 1)
            self._settings[f"url.{with_login}.insteadOf"] = url

    def _is_rewritten(self) -> bool:
        with self.explaining():
            return git.run_git(self._scratch, "ls-remote", "--get-url", "--", self.url).strip() != self.url

    @cached_property
    def refs(self) -> dict[str, str]:
        """Each branch and tag by its full name, with its object."""
        arguments = ("ls-remote", "--heads", "--tags", "--refs", "--", self.url)
        with self.explaining():
            listing = git.run_git(self._scratch, *arguments, settings=self._settings, timeout=limits.TIMEOUT.value)
        return {ref: name for name, ref in re.findall(r"(?m)^([0-9a-f]+)\t(refs/.+)$", listing)}

    @property
    def tags(self) -> list[str]:
        return [ref.removeprefix("refs/tags/") for ref in self.refs if ref.startswith("refs/tags/")]

    def full_name(self, ref: str) -> str | None:
        """As in git, a tag comes before a branch of the same name."""
        if ref == "HEAD" or COMMIT.fullmatch(ref):
            return ref
        return next((name for name in (ref, f"refs/tags/{ref}", f"refs/heads/{ref}") if name in self.refs), None)

    def commit_name(self, ref: str) -> str | None:
        """Of the commit that `ref` leads to, without fetching it."""
        if COMMIT.fullmatch(ref):
            return ref
        arguments = ("ls-remote", "--", self.url, ref, f"{ref}^{{}}")
        with self.explaining():
            listing = git.run_git(self._scratch, *arguments, settings=self._settings, timeout=limits.TIMEOUT.value)
        names = {found: name for name, found in re.findall(r"(?m)^([0-9a-f]+)\t(.+)$", listing)}
        # An annotated tag's commit is listed with ^{}.
        wanted = (full + end for full in (ref, f"refs/tags/{ref}", f"refs/heads/{ref}") for end in ("^{}", ""))
        return next((names[name] for name in wanted if name in names), None)

    def commit(self, ref: str, only: str = SMALL_FILES) -> "Commit":
        """`only` says which files come at once."""
        checked_ref(ref)
        if ref not in self._commits:
            with self.explaining():
                self._commits[ref] = self._fetch_commit(ref, only)
        return self._commits[ref]

    def _fetch_commit(self, ref: str, only: str) -> "Commit":
        wanted = self.full_name(ref) or ref
        if self.full_name(ref) is None and not _SHORT_COMMIT.fullmatch(ref) and not ref.startswith("refs/"):
            raise self._gone(ref)
        sample = ref if COMMIT.fullmatch(ref) else next(iter(self.refs.values()), "")
        object_format = "sha256" if len(sample) == 64 else "sha1"
        clone = Path(tempfile.mkdtemp(dir=self._scratch))
        git.run_git(clone, "init", "--quiet", "--bare", "--template=", f"--object-format={object_format}")
        try:
            self.fetch(clone, "--depth=1", f"--filter={only}", _REMOTE, f"{wanted}:{_FETCHED}")
            wanted = _FETCHED
        except git.GitFailed as failure:
            if not _NOT_SERVED.search(failure.details):
                raise
            # A short name, or a server that gives out only whole branches.
            everything = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]
            if wanted == "HEAD" and self.refs:
                everything, wanted = [f"HEAD:{_FETCHED}"], _FETCHED
            self.fetch(clone, f"--filter={NO_FILES}", _REMOTE, *everything)
        try:
            name = git.run_git(clone, "--git-dir=.", "rev-parse", "--verify", f"{wanted}^{{commit}}").strip()
        except git.GitFailed:
            raise self._gone(ref) from None
        if COMMIT.fullmatch(ref) and name != ref and ref not in self.refs.values():
            raise self._gone(ref)
        return Commit(self, clone, name)

    def fetch(self, clone: Path, *arguments: str, objects: Iterable[str] = ()) -> None:
        git.run_git(
            clone,
            "--git-dir=.",
            *_FETCH,
            *arguments,
            settings=self._settings,
            given="".join(f"{name}\n" for name in objects),
            timeout=5 * limits.TIMEOUT.value,
            on_objects=self._report,
        )

    def _report(self, done: int, total: int) -> None:
        if self._context.progress is not None:
            self._context.progress(OBJECTS_STAGE, done, total)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except git.GitMissing:
            message = "git is needed to fetch this, and it is not installed"
            raise StorageError.of("git-missing", message, path=self.url, hint="install git, on the PATH") from None
        except git.GitFailed as failure:
            raise self._explained(failure) from None

    def _explained(self, failure: git.GitFailed) -> AgentpackError:
        if "Host key verification failed" in failure.details:
            message = "ssh does not know this host's key, or the key has changed"
            hint = "connect once with `git ls-remote` and this address, and check the key that ssh shows"
            return StorageError.of("git-login", message, path=self.url, hint=hint)
        if _NO_LOGIN.search(failure.details):
            message = "this repository does not exist, or it is private and git has no login that it accepts"
            hint = "check the address, or log in with a git credential helper (`gh auth setup-git`) or an SSH agent"
            return StorageError.of("git-login", message, path=self.url, hint=hint)
        reason = redact(re.sub(r"://[^/\s]*@", "://", str(failure))).removeprefix("fatal: ")
        hint = "check the address, and that `git ls-remote` can reach it"
        return StorageError.of("git-failed", f"this cannot be fetched: {reason}", path=self.url, hint=hint)

    def _gone(self, ref: str) -> AgentpackError:
        if COMMIT.fullmatch(ref):
            message = f"the repository does not have the commit {ref}; its history may have been rewritten"
            hint = "ask its owner to restore the commit, or move to another one with `agentpack update` or --ref"
            return StorageError.of("commit-gone", message, path=self.url, hint=hint)
        message = (
            "the repository has no default branch" if ref == "HEAD" else f'there is no branch, tag or commit "{ref}"'
        )
        return StorageError.of(
            "ref-unknown", message, path=self.url, hint="`git ls-remote` lists its branches and tags"
        )


class Commit(Files):
    commit: str

    def __init__(self, repository: Repository, clone: Path, name: str) -> None:
        self._repository, self._clone, self.commit = repository, clone, name
        listed = []
        for record in git.stream_records(clone, "--git-dir=.", "ls-tree", "-r", "-z", name):
            about, _, path = record.partition("\t")
            mode, _, blob = about.split()
            listed.append((path, mode, blob))
            limits.FILES.check(len(listed))
        self.modes = {path: mode for path, mode, _ in listed}
        self._blobs = {path: blob for path, mode, blob in listed if mode != git.SUBMODULE}
        self.submodules = {path: blob for path, mode, blob in listed if mode == git.SUBMODULE}
        self.repeated = frozenset(path for path, count in Counter(path for path, _, _ in listed).items() if count > 1)
        self._sizes = self._sizes_of_objects()
        self._read_object = repository.cleanup.enter_context(git.object_reader(clone))

    def prefetch(self, paths: Iterable[str]) -> None:
        missing = {self._blobs[path] for path in paths} - self._sizes.keys()
        if not missing:
            return
        with self._repository.explaining():
            try:
                self._repository.fetch(self._clone, f"--filter={NO_FILES}", "--stdin", _REMOTE, objects=sorted(missing))
            except git.GitFailed as failure:
                if not _NOT_SERVED.search(failure.details):
                    raise
                # This server leaves files out, but does not give them out one by one.
                self._repository.fetch(self._clone, "--refetch", "--no-filter", _REMOTE)
            self._sizes = self._sizes_of_objects()
            if not missing <= self._sizes.keys():
                raise git.GitFailed("the server did not send all the files of the commit")

    def size(self, path: str) -> int:
        if self._blobs[path] not in self._sizes:
            self.prefetch([path])
        return self._sizes[self._blobs[path]]

    def chunks(self, path: str) -> Iterator[bytes]:
        self.size(path)
        return self._read_object(self._blobs[path])

    def _sizes_of_objects(self) -> dict[str, int]:
        """Of those that are here. Asking for any other by name would make git fetch it."""
        arguments = ("cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objectname) %(objectsize)")
        lines = git.run_git(self._clone, "--git-dir=.", *arguments).splitlines()
        return {name: int(size) for name, size in map(str.split, lines)}
