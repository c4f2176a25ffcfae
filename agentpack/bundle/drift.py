"""Names every difference between a lock and the files that are really there."""

from collections.abc import Iterator, Mapping

from agentpack.bundle.lock import Entry
from agentpack.core.about import DESCRIPTOR_PATH
from agentpack.core.findings import Finding, error


def drift(locked: Mapping[str, Entry], actual: Mapping[str, Entry]) -> Iterator[Finding]:
    for path in sorted(locked.keys() | actual.keys()):
        if path not in locked:
            yield error("file-added", "this file is not in the lock", path=path)
        elif path not in actual:
            yield error("file-missing", "this file is in the lock, but is missing", path=path)
        elif locked[path] != actual[path]:
            yield changed(path, locked[path], actual[path])


def changed(path: str, locked: Entry, actual: Entry) -> Finding:
    if (locked.link is None) != (actual.link is None):
        message = (
            "this is a file, but the lock has a link" if locked.link else "this is a link, but the lock has a file"
        )
    elif locked.link is not None:
        message = f'this link points to "{actual.link}", but the lock has "{locked.link}"'
    elif locked.digest == actual.digest and locked.size == actual.size:
        message = f"this file is {'' if actual.executable else 'not '}executable, unlike in the lock"
    elif path == DESCRIPTOR_PATH:
        return error("descriptor-mismatch", "this is not the descriptor that the release names", path=path)
    else:
        message = "this file's content differs from the lock"
    return error("file-changed", message, path=path)
