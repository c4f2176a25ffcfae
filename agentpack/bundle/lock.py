"""`app.lock.json`: every file's hash, and every plugin's pin."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from json.encoder import encode_basestring
from typing import NamedTuple

from agentpack.core import limits
from agentpack.core.about import LOCK_PATH
from agentpack.core.digests import digest_of_sorted_files, is_digest
from agentpack.core.errors import CheckFailed
from agentpack.core.jsondata import JsonObject, dig, parse_object
from agentpack.core.tree import Tree

LOCK_VERSION = 1
# How every lock that this version writes begins.
OPENING = f'{{\n  "lockVersion": {LOCK_VERSION},\n'
_FILES_IN_A_CHUNK = 500


class Entry(NamedTuple):
    digest: str = ""
    size: int = 0
    executable: bool = False
    link: str | None = None


@dataclass(frozen=True)
class Lock:
    files: Mapping[str, Entry]
    plugins: Mapping[str, JsonObject] = field(default_factory=dict)

    @property
    def total_size(self) -> int:
        return sum(entry.size for entry in self.files.values())

    @cached_property
    def links(self) -> dict[str, str]:
        return {path: entry.link for path, entry in self.files.items() if entry.link is not None}

    @property
    def regular_files(self) -> Iterator[str]:
        return (path for path, entry in self.files.items() if entry.link is None)

    def digest_of(self, tree: Tree, path: str) -> str:
        """A file's own digest, or one over a folder's files. Links are followed."""
        real = tree.resolve(path) or ""
        if real in self.files:
            return self.files[real].digest
        start = len(real) + 1 if real else 0
        entries = ((inner[start:], self.files[tree.resolve(inner) or inner]) for inner in tree.under(real))
        return digest_of_sorted_files((name, entry.digest, entry.executable) for name, entry in entries)

    def to_bytes(self) -> bytes:
        return b"".join(self.chunks())

    def chunks(self) -> Iterator[bytes]:
        # By hand, because `json.dumps(indent=2)` takes five times as long on a large project.
        yield f'{OPENING}  "files": {{\n'.encode()
        paths = sorted(self.files)
        for start in range(0, len(paths), _FILES_IN_A_CHUNK):
            if start:
                yield b",\n"
            yield ",\n".join(
                f"    {encode_basestring(path)}: {{\n      {_members(self.files[path])}\n    }}"
                for path in paths[start : start + _FILES_IN_A_CHUNK]
            ).encode()
        plugins = json.dumps(self.plugins, indent=2, sort_keys=True, ensure_ascii=False).replace("\n", "\n  ")
        yield f'\n  }},\n  "plugins": {plugins}\n}}\n'.encode()


def largest_lock(files: int) -> limits.Limit:
    """The limit for a lock of this many files, so that a small release cannot bring a huge one."""
    fitting = limits.DOCUMENT_BYTES.value + files * (4 * limits.PATH_BYTES.value + 256)
    return limits.LOCK_BYTES if fitting >= limits.LOCK_BYTES.value else limits.LOCK_BYTES._replace(default=fitting)


def parse_lock(content: bytes) -> Lock:
    limits.LOCK_BYTES.check(len(content), LOCK_PATH)
    try:
        data = parse_object(content)
    except ValueError as cause:
        raise _invalid(f"it is not valid JSON ({cause})") from None
    version, files, plugins = data.get("lockVersion"), data.get("files"), data.get("plugins", {})
    if type(version) is int and version > LOCK_VERSION:
        message = f"it has lockVersion {version}; this agentpack reads {LOCK_VERSION}"
        raise CheckFailed.of("format-unsupported", message, path=LOCK_PATH, hint="upgrade agentpack")
    if type(version) is not int or version != LOCK_VERSION or not isinstance(files, dict):
        raise _invalid('it needs "lockVersion" and "files"')
    if not isinstance(plugins, dict) or not all(_is_pin(pin) for pin in plugins.values()):
        raise _invalid("a plugin's pin needs a source and a digest")
    limits.FILES.check(len(files), LOCK_PATH)
    return Lock({path: _entry(path, files[path]) for path in sorted(files)}, plugins)


def _members(entry: Entry) -> str:
    if entry.link is not None:
        return f'"link": {encode_basestring(entry.link)}'
    executable = ',\n      "executable": true' if entry.executable else ""
    return f'"digest": "{entry.digest}",\n      "size": {entry.size}{executable}'


def _entry(path: str, item: object) -> Entry:
    if isinstance(item, dict):
        digest, size, executable = item.get("digest"), item.get("size"), item.get("executable", False)
        if "link" in item:
            if isinstance(item["link"], str) and digest is None and size is None:
                limits.PATH_BYTES.check(len(item["link"].encode(errors="replace")), path)
                return Entry(link=item["link"])
        elif is_digest(digest) and type(size) is int and size >= 0 and isinstance(executable, bool):
            return Entry(digest, size, executable)
    raise _invalid(f'the entry for "{path[:200]}" is neither a file nor a link')


def _is_pin(pin: object) -> bool:
    needed = (dig(pin, "source"), dig(pin, "digest"))
    return isinstance(pin, dict) and all(isinstance(text, str) for text in (*needed, pin.get("version", "")))


def _invalid(reason: str) -> CheckFailed:
    return CheckFailed.of("lock-invalid", f"this is no usable lock: {reason}", path=LOCK_PATH)
