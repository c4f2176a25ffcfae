"""Bundles that `agentpack build` would never write, correctly signed by a trusted key.

They are written with Python's tarfile, which also shows that another program can write the format.
"""

import gzip
import io
import json
import tarfile

from agentpack.core.digests import digest_of
from agentpack.core.jsondata import canonical
from agentpack.trust.envelope import make_line, make_payload
from tests.support.publisher import signatures_of


def entry(name, content=b"", **fields):
    info = tarfile.TarInfo(name)
    info.size, info.mtime, info.mode = len(content), 946_684_800, 0o644
    for field, value in fields.items():
        setattr(info, field, value)
    return info.tobuf(tarfile.PAX_FORMAT) + content + bytes(-len(content) % 512)


class Forgery:
    """Starts as a copy of an honest bundle. Change its parts, then call `write`."""

    def __init__(self, bundle):
        with tarfile.open(bundle) as tar:
            contents = {member.name.partition("/")[2]: tar.extractfile(member).read() for member in tar}
        self.record = json.loads(contents.pop(".agentpack/release.json"))
        self.lock = json.loads(contents.pop("app.lock.json"))
        self.prefix = self.record["application"]["id"]
        self.contents = contents
        self.entries = {path: entry(f"{self.prefix}/{path}", content) for path, content in contents.items()}
        self.path = bundle.parent / "forged" / bundle.name
        self.lock_bytes = self.record_bytes = None
        # What the record says of the lock, where that is not the truth.
        self.lock_facts = {}
        self.end, self.after = bytes(1024), b""

    def file(self, path, content=b"x", *, locked=True, **fields):
        self.entries[path] = entry(f"{self.prefix}/{path}", content, **fields)
        if locked:
            self.lock["files"][path] = {"digest": digest_of(content), "size": len(content)}
        return self

    def link(self, path, target):
        self.entries[path] = entry(f"{self.prefix}/{path}", type=tarfile.SYMTYPE, linkname=target, mode=0o755)
        self.lock["files"][path] = {"link": target}
        return self

    def manifest(self, content):
        """Replaces the manifest, and its digest in the record, but not what the record says of it."""
        self.record["manifest"]["digest"] = digest_of(content)
        return self.file("agentapp.json", content)

    def write(self, key):
        lock = self.lock_bytes or json.dumps(self.lock).encode()
        size = sum(item.get("size", 0) for item in self.lock["files"].values())
        self.record["lock"] = {"digest": digest_of(lock), "files": len(self.lock["files"]), "size": size}
        self.record["lock"] |= self.lock_facts
        record = self.record_bytes or canonical(self.record)
        head = entry(f"{self.prefix}/.agentpack/release.json", record) + entry(f"{self.prefix}/app.lock.json", lock)
        archive = head + b"".join(self.entries[path] for path in sorted(self.entries)) + self.end
        return self.write_bytes(gzip.compress(archive, 1) + self.after, key)

    def write_bytes(self, content, key):
        self.path.parent.mkdir(exist_ok=True)
        self.path.write_bytes(content)
        payload = make_payload(self.record, digest_of(content), len(content), digest_of(b"no manifest"))
        signatures_of(self.path).write_bytes(make_line(key, payload) + b"\n")
        return self.path


def zeros_member(mebibytes):
    """Gzip members that inflate to this many zeros."""
    return gzip.compress(bytes(1 << 20)) * mebibytes


def members_of(bundle):
    with tarfile.open(fileobj=io.BytesIO(bundle.read_bytes())) as tar:
        return tar.getmembers()
