"""A release's record, lock and files, as checking them leaves them."""

from collections.abc import Callable
from typing import NamedTuple

from agentpack.bundle.lock import Lock
from agentpack.bundle.record import Record
from agentpack.core import limits
from agentpack.core.digests import digest_of
from agentpack.core.errors import CheckFailed
from agentpack.core.tree import Tree
from agentpack.manifests.descriptor import Descriptor
from agentpack.manifests.model import Manifest


class Contents(NamedTuple):
    record: Record
    lock: Lock
    lock_bytes: bytes
    tree: Tree
    manifest: Manifest
    descriptor: Descriptor | None


def open_tree(lock: Lock, read: Callable[[str], bytes], read_head: Callable[[str], bytes]) -> Tree:
    """The lock's files. Each read is held to the lock again, so a later change on disk is never believed."""

    largest = limits.DOCUMENT_BYTES.value

    def read_checked(path: str) -> bytes:
        if lock.files[path].size > largest:
            raise limits.DOCUMENT_BYTES.exceeded(path)
        try:
            content = read(path)
        except (FileNotFoundError, NotADirectoryError):
            raise CheckFailed.of("file-missing", "this file is in the lock, but is missing", path=path) from None
        except PermissionError:
            raise CheckFailed.of("disk-error", "you may not read this file", path=path) from None
        if digest_of(content) != lock.files[path].digest:
            raise CheckFailed.of("file-changed", "this file's content differs from the lock", path=path)
        return content

    return Tree(lock.regular_files, lock.links, read_checked, read_head)
