"""Where a release comes from."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Protocol

from agentpack.bundle.folder import Folder
from agentpack.bundle.reader import Tarball
from agentpack.bundle.sinks import Extractor, Sink
from agentpack.bundle.stream import PinnedFile
from agentpack.core.about import SIGNATURES_PATH
from agentpack.core.context import Context, PathLike
from agentpack.core.errors import UsageError
from agentpack.registry import signatures
from agentpack.registry.connect import open_store
from agentpack.registry.download import download
from agentpack.registry.published import Published, look_up
from agentpack.registry.reference import looks_like_reference, parse_reference
from agentpack.trust.signature_file import beside, read_signatures
from agentpack.trust.verification import Listing, Reader


class Source(Protocol):
    """Nothing that a source gives is checked. `opening.py` does that."""

    name: str
    # The user's own tarball, if that is what this is.
    bundle: Path | None
    # For a registry: the reference pinned by digest, and how the release is listed there.
    reference: str | None
    listing: Listing | None

    def signatures(self) -> Iterable[bytes]: ...

    def reader(self, sink: Sink) -> AbstractContextManager[Reader]:
        """May be called again, and fetches nothing twice."""


class TarballSource:
    reference: str | None = None
    listing: Listing | None = None

    def __init__(self, path: Path, context: Context) -> None:
        self.name = str(path)
        self.bundle: Path | None = path
        self._path = path
        self._context = context

    @cached_property
    def file(self) -> PinnedFile:
        return PinnedFile(self._path, self._context)

    def signatures(self) -> Iterable[bytes]:
        return read_signatures(beside(self._path))

    def reader(self, sink: Sink) -> AbstractContextManager[Reader]:
        return closing(Tarball(self.file, sink, self.name))


class FolderSource:
    bundle: Path | None = None
    reference: str | None = None
    listing: Listing | None = None

    def __init__(self, path: Path, context: Context) -> None:
        self.name = str(path)
        self.path = path
        self._context = context

    def signatures(self) -> Iterable[bytes]:
        return read_signatures(self.path / SIGNATURES_PATH)

    def reader(self, sink: Sink) -> AbstractContextManager[Reader]:
        # A folder's files can be read where they are, so they need no spool.
        extractor = sink if isinstance(sink, Extractor) else None
        return nullcontext(Folder(self.path, self._context, extractor))


class RegistrySource:
    """Downloads into `staging` at the first read, and takes what layers it can from the `earlier` tarballs."""

    bundle: Path | None = None

    def __init__(self, published: Published, context: Context, staging: Path, earlier: Sequence[Path] = ()) -> None:
        self.name = str(published.reference)
        self.reference: str | None = published.pinned
        self.listing: Listing | None = listing_of(published)
        self.published = published
        self.transferred = 0
        self._context = context
        self._staging = staging
        self._earlier = earlier

    @cached_property
    def file(self) -> PinnedFile:
        tarball, self.transferred = download(self.published, self._staging, self._earlier, self._context)
        return PinnedFile(tarball, self._context)

    def signatures(self) -> Iterable[bytes]:
        return signatures.fetch(self.published.store, self.published.digest)

    def reader(self, sink: Sink) -> AbstractContextManager[Reader]:
        return closing(Tarball(self.file, sink, self.name))


@contextmanager
def find_source(target: PathLike, context: Context, scratch: Path | None = None) -> Iterator[Source]:
    """What a TARGET argument names. A download lies in a temporary folder, in `scratch` if that is given."""
    name = os.fspath(target)
    if os.path.isdir(name):
        yield FolderSource(Path(name), context)
    elif os.path.exists(name):
        yield TarballSource(Path(name), context)
    elif isinstance(target, str) and looks_like_reference(name):
        published = find_published(name, context)
        with tempfile.TemporaryDirectory(dir=scratch) as staging:
            yield RegistrySource(published, context, Path(staging))
    else:
        without_password = re.sub(r"^[^/]*:[^/]*@", "[redacted]@", name)
        hint = "give a tarball, an unpacked folder, host/repository:tag or oci-layout:DIR:tag"
        raise UsageError.of("usage", "there is no such file or folder", path=without_password, hint=hint)


def find_published(reference: str, context: Context) -> Published:
    return look_up(open_store(parse_reference(reference), context))


def listing_of(published: Published) -> Listing:
    return Listing(published.digest, published.config.digest, published.reference.tag)
