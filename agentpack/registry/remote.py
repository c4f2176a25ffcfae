"""One repository in a registry on the network."""

import random
import re
import time
from collections.abc import Iterator

from agentpack.bundle.oci import MANIFEST_TYPE
from agentpack.core import limits
from agentpack.core.context import Context
from agentpack.core.digests import digest_of, is_digest
from agentpack.core.errors import StorageError
from agentpack.core.jsondata import JsonObject, canonical, objects_in, parse_object, texts_in
from agentpack.registry.host import shared_host
from agentpack.registry.http import TransientError, body_chunks, fresh_pauses, pause_after
from agentpack.registry.reference import Reference
from agentpack.registry.store import (
    INDEX_TYPE,
    Blob,
    Withheld,
    blob_missing,
    digest_mismatch,
    fallback_tag,
    readable_manifest,
)
from agentpack.registry.transport import Reply, Repository, Transport

# Distribution answers 404 for a manifest whose type is not asked for by name.
_DOCKER_TYPES = "application/vnd.docker.distribution.manifest"
_ACCEPT = {"Accept": f"{MANIFEST_TYPE}, {INDEX_TYPE}, {_DOCKER_TYPES}.v2+json, {_DOCKER_TYPES}.list.v2+json"}
_NO_REFERRERS_API = (400, 404, 405, 406, 424, 501)
_INDEX_ROUNDS = 12
_QUIET_READS = 2
_SHORTEST_SETTLE = 0.15
# Less than this between two breaks is no progress, or a byte for each connection would go on for good.
_LEAST_PROGRESS = 16 * limits.KIB


class RemoteStore:
    def __init__(self, reference: Reference, context: Context, *, writing: bool) -> None:
        self.reference = reference
        scope = f"repository:{reference.repository}:{'pull,push' if writing else 'pull'}"
        self._host = shared_host(reference.host or "", reference.repository, context)
        self._transport = Transport(self._host, [scope], anonymous_will_do=not writing)
        self._repository = Repository(reference.repository, self._transport.api_host)
        self._lacks_referrers_api = False

    def get_manifest(self, tag_or_digest: str) -> bytes | None:
        reply = self._transport.do_request(self._manifest_url(tag_or_digest), headers=_ACCEPT)
        if reply.status_code == 404:
            return None
        if reply.status_code == 412:
            message = f"the registry's policy withholds {tag_or_digest}{self._host.login.detail(reply.body)}"
            hint = (
                "under Harbor's cosign policy, push this release again with its signature; "
                "otherwise, ask whoever runs the registry about the project's deployment security"
            )
            raise Withheld.of("registry-denied", message, path=str(self.reference), hint=hint)
        self._transport.require(reply, (200,), "reading a manifest")
        expected = tag_or_digest if is_digest(tag_or_digest) else reply.headers.get("Docker-Content-Digest")
        if is_digest(expected) and digest_of(reply.body) != expected:
            raise digest_mismatch(expected)
        return reply.body

    def put_manifest(self, content: bytes) -> None:
        self._put(content, MANIFEST_TYPE)

    def set_tag(self, tag: str, content: bytes, *, may_move: bool) -> bool:
        """The protocol cannot compare and write in one step. Only a registry's own immutable tags close that gap."""
        current = readable_manifest(self, tag) if may_move else self.get_manifest(tag)
        if current == content:
            return True
        if current is not None and not may_move:
            return False
        self._put(content, MANIFEST_TYPE, tag)
        return True

    def has_blob(self, digest: str) -> bool:
        return self._transport.has_blob(digest, self._repository)

    def put_blob(self, blob: Blob, origin: Reference | None = None) -> bool:
        if origin is not None and origin.host == self.reference.host:
            self._transport.authenticator.need_scope(f"repository:{origin.repository}:pull")
            try:
                return self._transport.put_upload(blob, self._repository, origin.repository)
            except StorageError:
                pass  # A mount is only a short cut, which some registries refuse outright.
        return self._transport.put_upload(blob, self._repository)

    def read_blob(self, digest: str, size: int, offset: int = 0) -> Iterator[bytes]:
        """Goes on from where a connection broke, for as long as each attempt gets further."""
        pauses = fresh_pauses()
        while True:
            start = offset
            try:
                for chunk in self._read_from(digest, offset):
                    yield chunk
                    offset += len(chunk)
                    if offset > size:
                        return
                return
            except TransientError as failure:
                if offset == size:
                    return
                if offset - start >= _LEAST_PROGRESS:
                    pauses = fresh_pauses()
                pause_after(failure, pauses)

    def tags(self) -> list[str]:
        first = self._transport.do_request(self._transport.url(self._repository.tags_url()))
        if first.status_code == 404:
            hint = "check the repository's name"
            raise StorageError.of("not-found", "there is no such repository", path=str(self.reference), hint=hint)
        return [tag for page in self._transport.pages(first, "listing tags") for tag in texts_in(page.get("tags"))]

    def referrers(self, subject: str) -> list[JsonObject]:
        # A registry that gained the API after a push still has that push's signatures under the tag alone.
        under_tag = self._fallback_entries(subject)
        # Repositories of one host can differ, so a release never looks unsigned for want of asking.
        if under_tag and self._host.has_referrers_api is False:
            self._lacks_referrers_api = True
            return under_tag
        return self._api_entries(subject) + under_tag

    def is_slow_to_list_referrers(self) -> bool:
        return self._lacks_referrers_api

    def put_referrers(self, subject: str, referrers: list[tuple[JsonObject, bytes]]) -> None:
        unlisted = []
        for entry, content in referrers:
            reply = self._put(content, MANIFEST_TYPE)
            # A gateway may refuse the API of a registry that has it.
            if "OCI-Subject" not in reply.headers or self._lacks_referrers_api:
                unlisted.append(entry)
        if unlisted:
            self._add_to_fallback_tag(subject, unlisted)

    def _add_to_fallback_tag(self, subject: str, additions: list[JsonObject]) -> None:
        """A tag has no compare-and-swap. So write, wait out any writer who read before that, and look again."""
        known: dict[str, JsonObject] = {}
        gone: set[str] = set()
        quiet, settle = 0, _SHORTEST_SETTLE
        for _ in range(_INDEX_ROUNDS * (_QUIET_READS + 1)):
            started = time.monotonic()
            listed = {str(entry.get("digest")): entry for entry in self._fallback_entries(subject)}
            # Whatever was ever seen is put back, in case its own writer has already left.
            known = known | listed | {entry["digest"]: entry for entry in additions}
            gone = {name for name in gone if not self._has_manifest(name)}
            known = {name: entry for name, entry in known.items() if name not in gone}
            quiet = quiet + 1 if known.keys() <= listed.keys() else 0
            if quiet == _QUIET_READS:
                return
            if not quiet:
                try:
                    self._write_fallback_tag(subject, known)
                except StorageError:
                    # Distribution refuses a list that names a manifest which its garbage collection has removed.
                    present = {name: entry for name, entry in known.items() if self._has_manifest(name)}
                    if len(present) == len(known) or not all(entry["digest"] in present for entry in additions):
                        raise
                    # Finding those took time, in which others may have written.
                    gone |= known.keys() - present.keys()
                    continue
                settle = max(settle, min(2 * (time.monotonic() - started), 3))
            time.sleep(settle * random.uniform(1, 1.5))
        raise self._transport.failure("other writers keep replacing the list of signatures", "push again")

    def _write_fallback_tag(self, subject: str, entries: dict[str, JsonObject]) -> None:
        index = {"schemaVersion": 2, "mediaType": INDEX_TYPE, "manifests": list(entries.values())}
        self._put(canonical(index), INDEX_TYPE, fallback_tag(subject))

    def _has_manifest(self, digest: str) -> bool:
        return is_digest(digest) and self.get_manifest(digest) is not None

    def _api_entries(self, subject: str) -> list[JsonObject]:
        url = self._transport.url(f"{self._transport.api_host}/v2/{self.reference.repository}/referrers/{subject}")
        # Harbor 2.7 answers 401 for a path that it does not know, whoever asks.
        first = self._transport.get_if_offered(url, _ACCEPT)
        if first is None or first.status_code in _NO_REFERRERS_API:
            self._lacks_referrers_api = True
            self._host.note_referrers_api(False)
            return []
        self._host.note_referrers_api(True)
        pages = self._transport.pages(first, "listing signatures", _ACCEPT)
        return [entry for page in pages for entry in objects_in(page.get("manifests"))]

    def _fallback_entries(self, subject: str) -> list[JsonObject]:
        reply = self._transport.do_request(self._manifest_url(fallback_tag(subject)), headers=_ACCEPT)
        self._transport.require(reply, (200, 404), "listing signatures")
        try:
            # Some registries answer with the subject itself, which lists nothing.
            return objects_in(parse_object(reply.body).get("manifests")) if reply.status_code == 200 else []
        except ValueError:
            # A gateway's page must not make a signed release look unsigned.
            raise self._transport.failure("the answer to a request for the list of signatures is not JSON") from None

    def _read_from(self, digest: str, offset: int) -> Iterator[bytes]:
        url = self._transport.url(self._repository.get_blob_url(digest))
        response = self._transport.open("GET", url, {"Range": f"bytes={offset}-"} if offset else None)
        if response.status_code not in (200, 206):
            response.close()
            if response.status_code == 416:
                return
            if response.status_code == 404:
                raise blob_missing(self.reference, digest)
            raise self._transport.failure(f"reading a blob failed with status {response.status_code}")
        # A server may ignore the range and start from the beginning.
        start = re.match(r"bytes ([0-9]{1,20})-", response.headers.get("Content-Range", ""))
        skip = offset
        if start and response.status_code == 206:
            skip -= int(start[1])
        for chunk in body_chunks(response):
            if skip < len(chunk):
                yield chunk[max(skip, 0) :]
            skip -= len(chunk)

    def _put(self, content: bytes, media_type: str, tag: str | None = None) -> Reply:
        url = self._manifest_url(tag or digest_of(content))
        reply = self._transport.do_request(url, "PUT", content, {"Content-Type": media_type})
        self._transport.require(reply, (200, 201, 202), f"writing the tag {tag}" if tag else "writing a manifest")
        return reply

    def _manifest_url(self, tag_or_digest: str) -> str:
        return self._transport.url(self._repository.manifest_url(tag_or_digest))
